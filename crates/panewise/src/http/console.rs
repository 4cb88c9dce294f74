//! The console's pages and data, `/metrics`, and the layer that tells them who asks.

use std::sync::Arc;

use axum::extract::rejection::JsonRejection;
use axum::extract::{Path, Request, State};
use axum::http::HeaderValue;
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use axum::middleware::{Next, from_fn_with_state, map_response};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get, post};
use axum::{Json, Router};
use serde_json::Value;
use tokio::sync::Semaphore;

use super::access::Access;
use super::failure::{Failure, Kind, Wording};
use super::prometheus::in_envelope;
use super::router::{guard, wrong_method};
use crate::activity::{Activity, Caller, QueryId};
use crate::console::Console;
use crate::console::chart::Chart;
use crate::console::graph::Graph;

/// Nothing from elsewhere, nothing inline, and no way for a script to turn text into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
const SVG: &str = "image/svg+xml";
const ROOT: &str = "/panewise/console";

macro_rules! files {
    ($($kind:expr => [$($name:literal),+]),+) => {
        [$($(($name, $kind, include_str!(concat!("../../console/", $name)))),+),+]
    };
}

struct App {
    console: Arc<Console>,
    /// Its own, so that it can be looked at while reads are overloaded, and never adds to that.
    turns: Semaphore,
}

type Shared = State<Arc<App>>;

/// Adds the console to a server's routes.
pub fn beside(routes: Router, console: Arc<Console>, access: Arc<Access>) -> Router {
    let files = files! {
        SVG => ["icon.svg"],
        "text/css; charset=utf-8" => ["base.css", "pages.css"],
        "text/javascript; charset=utf-8" => [
            "main.js", "api.js", "dom.js", "format.js", "widgets.js", "chart.js", "overview.js",
            "queries.js", "plan.js", "graph.js", "views.js", "explore.js", "answers.js"
        ]
    };
    let index = include_str!("../../console/index.html");
    let mut own = Router::new()
        .route("/", get(([(CONTENT_TYPE, "text/html; charset=utf-8")], index)))
        .route("/metrics", get(metrics))
        .route(&format!("{ROOT}/about"), data(Console::about))
        .route(&format!("{ROOT}/overview"), get(overview))
        .route(&format!("{ROOT}/queries"), data(Console::queries))
        .route(&format!("{ROOT}/queries/{{id}}"), get(query))
        .route(&format!("{ROOT}/plan"), data(Console::plan))
        .route(&format!("{ROOT}/views"), data(Console::views))
        .route(&format!("{ROOT}/chart"), post(chart))
        .route(&format!("{ROOT}/graph"), post(graph));
    for (name, kind, text) in files {
        own = own.route(&format!("{ROOT}/{name}"), get(([(CONTENT_TYPE, kind)], text)));
    }
    let activity = Arc::clone(console.activity());
    let own = own
        .method_not_allowed_fallback(wrong_method)
        .route_layer(from_fn_with_state((access, in_envelope as Wording), guard))
        .route_layer(map_response(with_policy))
        .with_state(Arc::new(App { console, turns: Semaphore::new(2) }));
    attended(routes.merge(own), activity)
}

/// Makes each request's caller known to whatever answers it, and counts the failures.
pub fn attended(routes: Router, activity: Arc<Activity>) -> Router {
    routes.layer(from_fn_with_state(activity, attend))
}

async fn attend(
    State(activity): State<Arc<Activity>>,
    mut request: Request,
    next: Next,
) -> Response {
    let caller = Caller::of(request.headers_mut());
    let is_console = caller.is_console;
    let (mut response, asked) = caller.attend(next.run(request)).await;
    if response.status().as_u16() >= 400 {
        activity.note_failure(response.status().is_server_error());
    }
    if let Some(Ok(id)) = asked.filter(|_| is_console).map(|id| format!("{:016x}", id.0).try_into())
    {
        response.headers_mut().insert("x-panewise-query", id);
    }
    response
}

async fn with_policy(mut response: Response) -> Response {
    for (name, value) in [
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (REFERRER_POLICY, "no-referrer"),
        (CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

impl App {
    async fn run<T>(&self, work: impl FnOnce(&Console) -> T) -> T {
        // It is never closed.
        let _turn = self.turns.acquire().await;
        tokio::task::block_in_place(|| work(&self.console))
    }
}

fn data(read: fn(&Console) -> Value) -> MethodRouter<Arc<App>> {
    get(move |State(app): Shared| async move {
        app.run(|console| Json(read(console)).into_response()).await
    })
}

async fn overview(State(app): Shared) -> Json<Value> {
    let health = app.console.health().await;
    Json(app.run(|console| console.overview(health.as_ref())).await)
}

async fn metrics(State(app): Shared) -> Result<Response, Failure> {
    let health = app.console.health().await;
    let text = app.run(|console| console.metrics(health.as_ref())).await;
    let text = text.map_err(|error| Failure::new(Kind::Internal, error))?;
    Ok(([(CONTENT_TYPE, OPEN_METRICS)], text).into_response())
}

async fn query(State(app): Shared, Path(id): Path<String>) -> Result<Json<Value>, Failure> {
    let id = u64::from_str_radix(&id, 16).ok().map(QueryId);
    let unknown = || Failure::new(Kind::NotFound, "that query is not among the recent ones");
    app.run(|console| console.query(id?)).await.map(Json).ok_or_else(unknown)
}

async fn chart(
    State(app): Shared,
    chart: Result<Json<Chart>, JsonRejection>,
) -> Result<Response, Failure> {
    let Json(chart) = chart.map_err(invalid)?;
    let svg = app.run(|_| chart.draw()).await.map_err(invalid)?;
    Ok(([(CONTENT_TYPE, SVG)], svg).into_response())
}

async fn graph(
    State(app): Shared,
    graph: Result<Json<Graph>, JsonRejection>,
) -> Result<Json<Vec<f64>>, Failure> {
    let Json(graph) = graph.map_err(invalid)?;
    app.run(|_| graph.place()).await.map(Json).map_err(invalid)
}

fn invalid(cause: impl ToString) -> Failure {
    Failure::new(Kind::Invalid, cause)
}
