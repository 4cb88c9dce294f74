//! The routes in front of Prometheus: a few of Panewise's own, and all else to views or the origin.

mod head;

use std::collections::HashSet;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use axum::body::{Body, HttpBody, to_bytes};
use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::http::{Extensions, HeaderValue, Method};
use axum::middleware::from_fn_with_state;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use bytes::Bytes;
use futures::FutureExt;
use panewise_engine::Route;
use panewise_model::header::{AS_OF, ROUTE};
use panewise_origin::{Forwarded, OriginError, Payload};
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::access::{self, Access};
use super::admission::Admission;
use super::failure::{Failure, Kind, Wording};
use super::handover::hand_over;
use super::native;
use super::prometheus::{Envelope, MAX_FORM_BYTES, Params, in_envelope, requested_steps};
use super::router::{guard, probes};
use crate::front::{Front, RangeQuery, Served};
use crate::ingest::Intake;
use crate::service::Service;

const RANGE_PATH: &str = "/api/v1/query_range";
/// Their requests only read, also by POST.
const READ_PATHS: [&str; 4] = [RANGE_PATH, head::INSTANT_PATH, "/api/v1/labels", "/api/v1/series"];
/// With a read-only token, these may be called too.
const QUERY_CALLS: [&str; 8] = [
    "query",
    "query_range",
    "query_exemplars",
    "labels",
    "series",
    "format_query",
    "parse_query",
    "read",
];
const LISTING_CALLS: [&str; 4] = ["metadata", "rules", "alerts", "targets"];
const MOST_NOTED_DIFFERENCES: usize = 32;

struct App {
    front: Arc<Front>,
    access: Arc<Access>,
    admission: Admission,
    /// One audit runs at a time.
    auditing: Arc<Semaphore>,
    /// The headers and parameters that have kept requests from views, each logged once.
    differences: Mutex<HashSet<String>>,
}

pub fn routes(front: Arc<Front>, access: Arc<Access>, admission: Admission) -> Router {
    let guard = from_fn_with_state((Arc::clone(&access), in_envelope as Wording), guard);
    let (auditing, differences) = (Arc::new(Semaphore::new(1)), Mutex::default());
    let writes = front.held.clone().map_or_else(Router::new, |held| {
        let intake = Arc::new(Intake::holding(held));
        Router::new()
            .route("/api/v1/write", post(move |app, request| head::write(app, request, intake)))
    });
    let plan =
        async |State(app): State<Arc<App>>| app.service().map(|it| Json(it.replanner.plan()));
    let workload =
        async |State(app): State<Arc<App>>| native::export(app.service()?, &app.admission).await;
    let backup = async |State(app): State<Arc<App>>, caller: Extensions| {
        super::backup::send(app.service()?, &caller)
    };
    Router::new()
        .route(crate::backup::PATH, get(backup))
        .route("/panewise/v1/plan", get(plan))
        .route("/panewise/v1/workload", get(workload))
        .merge(writes)
        .fallback(relay)
        .layer(guard)
        .merge(probes())
        .with_state(Arc::new(App { front, access, admission, auditing, differences }))
}

async fn relay(State(app): State<Arc<App>>, request: Request) -> Result<Response, Failure> {
    let (mut head, body) = request.into_parts();
    let upstream = &app.front.origin.upstream;
    let has_token = matches!(*app.access, Access::Token(_));
    if has_token && !is_query(&head) {
        access::require_write(&head.extensions, head.uri.path())?;
    }
    let bypasses = !hand_over(&mut head.headers, has_token.then_some(&upstream.identity.headers));
    let only_reads = head.method == Method::GET
        || (head.method == Method::POST && READ_PATHS.contains(&head.uri.path()));
    let is_short = body.size_hint().upper().is_some_and(|length| length <= MAX_FORM_BYTES as u64);
    if !only_reads || !is_short {
        return app
            .relayed(upstream.forward(&head, Payload::Streamed(body)).await.map(|it| it.response));
    }
    let form = app.admission.reads.enter()?.receive(body, MAX_FORM_BYTES).await?;
    let instant = app.instant_query(&head, &form).filter(|_| !bypasses);
    if let Some(instant) = &instant
        && let Ok(Some(response)) =
            AssertUnwindSafe(app.serve_instant(instant)).catch_unwind().await
    {
        return Ok(response);
    }
    let Some(range) = app.range_query(&head, &form).filter(|_| !bypasses) else {
        let started = Instant::now();
        let forwarded = upstream.forward(&head, Payload::Repeatable(form.clone())).await;
        if forwarded.as_ref().is_ok_and(|it| it.response.status().is_success()) {
            super::passed_on::note(&app.front, &head, &form, started.elapsed());
            if let (Some(instant), Ok(Forwarded { origin_time: Some(took), .. })) =
                (instant, &forwarded)
            {
                app.front.origin.note_spared_time(&instant.text, *took);
            }
        }
        return app.relayed(forwarded.map(|it| it.response));
    };

    let started = Instant::now();
    // Whatever goes wrong with the views, the origin can still answer.
    let from_views = AssertUnwindSafe(app.serve(&range)).catch_unwind().await.ok().flatten();
    let Some((reply, served, wants_audit)) = from_views else {
        let forwarded = app.front.forward_range(&head, form, &range).await;
        if forwarded.as_ref().is_ok_and(|it| it.response.status().is_success()) {
            app.front.observe(&range, started.elapsed(), Route::Raw);
        }
        return app.relayed(forwarded.map(|it| it.response));
    };
    if app.front.is_shadow {
        return app.relayed(app.front.audit(head, form, &range, &served).await);
    }
    app.front.origin.tally.served.fetch_add(1, Ordering::Relaxed);
    let response = Response::from_parts(reply, Body::from(served.body.clone()));
    if let Some(turn) =
        wants_audit.then(|| Arc::clone(&app.auditing).try_acquire_owned().ok()).flatten()
    {
        tokio::spawn(async move {
            app.front.anticipate_zooms(&range);
            if let Err(error) = app.front.audit(head, form, &range, &served).await {
                tracing::debug!("an audit is put off: {error}");
            }
            drop(turn);
        });
    }
    Ok(response)
}

/// A list of what is known to only read, since some origins delete by GET.
fn is_query(head: &Parts) -> bool {
    let is_label = |name: &str| {
        name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte))
    };
    match (head.method.as_str(), Vec::from_iter(head.uri.path().split('/')).as_slice()) {
        ("GET" | "POST", ["", "api", "v1", call]) if QUERY_CALLS.contains(call) => true,
        ("GET", ["", "api", "v1", "label", name, "values"]) => is_label(name),
        ("GET", ["", "api", "v1", call]) => LISTING_CALLS.contains(call),
        ("GET", ["", "api", "v1", "status", "buildinfo"] | ["", "federate"]) => true,
        _ => false,
    }
}

impl App {
    fn service(&self) -> Result<&Service, Failure> {
        let closed =
            || Failure::new(Kind::Unavailable, "the data directory is not open: see the log");
        self.front.service.get().map(Arc::as_ref).ok_or_else(closed)
    }

    /// `None` unless views may answer the request, and it may be learned from.
    fn range_query(&self, head: &Parts, form: &[u8]) -> Option<RangeQuery> {
        // Prometheus ignores the body of a GET.
        let is_plain =
            head.uri.path() == RANGE_PATH && (head.method == Method::POST || form.is_empty());
        self.front.service.get().filter(|_| is_plain)?;
        let params = Params::of(head, form).ok()?;
        if let Some(name) =
            self.front.origin.upstream.identity.difference(&head.headers, params.pairs())
        {
            let mut noted = self.differences.lock();
            if noted.len() < MOST_NOTED_DIFFERENCES && noted.insert(name.to_owned()) {
                tracing::info!("requests that differ from the fills in {name:?} are forwarded");
            }
            return None;
        }
        let text = params.required("query", Ok).ok()?;
        let (query, steps) = (self.front.promql.get(text).ok()?, requested_steps(&params).ok()?);
        Some(RangeQuery { text: text.to_owned(), query, steps })
    }

    /// The reply, and whether it is to be audited.
    async fn serve(
        &self,
        range: &RangeQuery,
    ) -> Option<(axum::http::response::Parts, Served, bool)> {
        let started = Instant::now();
        let pinned = self.front.origin.answer(&range.asked(), !self.front.is_shadow).await?;
        let (as_of, wants_audit) = (pinned.as_of, pinned.wants_audit);
        let evaluate = || {
            Ok(pinned.evaluate().map(|reply| (reply.route, Envelope::success().reply(reply)))?)
        };
        let (route, response) = self.admission.reads.enter().ok()?.run(evaluate).await.ok()?;
        let (mut head, body) = response.into_parts();
        head.headers.insert(AS_OF, HeaderValue::try_from(as_of.to_string()).ok()?);
        let body: Bytes = to_bytes(body, usize::MAX).await.ok()?;
        let served = Served { body, as_of, took: started.elapsed() };
        self.front.observe(range, served.took, route);
        Some((head, served, wants_audit))
    }

    fn relayed(&self, outcome: Result<Response, OriginError>) -> Result<Response, Failure> {
        self.front.origin.tally.forwarded.fetch_add(1, Ordering::Relaxed);
        outcome.map(|response| ([(ROUTE, "origin")], response).into_response()).map_err(failure)
    }
}

pub fn failure(error: OriginError) -> Failure {
    let is_invalid = matches!(error, OriginError::OutsidePath);
    Failure::new(if is_invalid { Kind::Invalid } else { Kind::Unavailable }, error)
}
