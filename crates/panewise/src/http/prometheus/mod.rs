//! The Prometheus HTTP API, with remote write and OTLP.

mod editor;
mod envelope;
mod metadata;
mod otlp;
mod params;
mod query;
mod write;

use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::response::Response;
use axum::routing::{MethodRouter, get, post};

pub use self::envelope::{Envelope, in_envelope};
pub use self::params::{MAX_FORM_BYTES, Params};
pub use self::query::{range_steps, requested_steps, requested_time};
pub use self::write::receive_write;
use super::App;
use super::failure::{Failure, Kind};
use crate::service::Service;

pub fn write_routes() -> Router<Arc<App>> {
    Router::new()
        .route("/api/v1/write", post(write::remote_write))
        .route("/api/v1/otlp/v1/metrics", post(otlp::metrics))
}

pub fn read_routes() -> Router<Arc<App>> {
    Router::new()
        .route("/api/v1/query", querying(query::instant))
        .route("/api/v1/query_range", querying(query::range))
        .route("/api/v1/series", reading(metadata::series))
        .route("/api/v1/labels", reading(metadata::label_names))
        .route("/api/v1/label/{name}/values", reading(metadata::label_values))
        .route("/api/v1/status/buildinfo", reading(metadata::build_info))
        .route("/api/v1/metadata", reading_app(editor::descriptions))
        .route("/api/v1/format_query", reading_app(editor::format_query))
        .route("/api/v1/query_exemplars", reading_app(editor::exemplars))
        .route("/api/v1/rules", reading_app(editor::rules))
        .route("/api/v1/alerts", reading_app(editor::alerts))
        .route("/api/v1/targets", reading_app(editor::targets))
}

type Answer = fn(&Service, &Params) -> Result<Response, Failure>;

fn querying(answer: Answer) -> MethodRouter<Arc<App>> {
    serving(move |app, params| answer(&app.service, params), query::was_brief)
}

fn reading(answer: Answer) -> MethodRouter<Arc<App>> {
    serving(move |app, params| answer(&app.service, params), |_, _| false)
}

fn reading_app(answer: fn(&App, &Params) -> Result<Response, Failure>) -> MethodRouter<Arc<App>> {
    serving(answer, |_, _| false)
}

/// Serves a blocking function of the request's parameters by GET and by POST.
fn serving(
    answer: impl Fn(&App, &Params) -> Result<Response, Failure> + Copy + Send + Sync + 'static,
    is_brief: fn(&Service, &Params) -> bool,
) -> MethodRouter<Arc<App>> {
    let handler = move |State(app): State<Arc<App>>, request: Request| async move {
        let mut ticket = app.admission.reads.enter()?;
        let params = Params::receive(request, &mut ticket).await?;
        let work = || answer(&app, &params);
        match is_brief(&app.service, &params) {
            true => ticket.run_brief(work).await,
            false => ticket.run(work).await,
        }
    };
    get(handler).post(handler)
}

impl From<panewise_promql::Error> for Failure {
    fn from(error: panewise_promql::Error) -> Self {
        use panewise_promql::Error;
        match error {
            Error::Invalid(..) => Self::new(Kind::Invalid, error),
            Error::Execution(..) => Self::new(Kind::Unanswerable, error),
            Error::Read(error) => error.into(),
        }
    }
}
