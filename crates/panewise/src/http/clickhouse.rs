//! ClickHouse's HTTP interface, which the SQL crate speaks.

use std::sync::Arc;

use axum::Router;
use axum::body::{Body, HttpBody};
use axum::extract::{Request, State};
use axum::http::Method;
use axum::response::Response;
use axum::routing::get;
use panewise_model::Right;
use panewise_sql::clickhouse::{self, Exception};
use tokio::runtime::Handle;

use super::App;
use super::failure::{Failure, Kind};

const MAX_BODY_BYTES: usize = 256 << 20;
/// No query is longer, so a longer body holds rows.
const MAX_QUERY_BYTES: u64 = 256 << 10;

pub fn routes() -> Router<Arc<App>> {
    Router::new()
        .route("/clickhouse", get(statement).post(statement))
        .route("/clickhouse/", get(statement).post(statement))
}

pub fn as_exception(failure: &Failure) -> Response {
    let mut exception = Exception::new(failure.kind.status(), &failure.cause);
    if failure.kind == Kind::Stopped {
        exception = exception.coded(159, "TIMEOUT_EXCEEDED");
    }
    exception.into_response().map(Body::from)
}

async fn statement(State(app): State<Arc<App>>, request: Request) -> Result<Response, Failure> {
    let (mut head, body) = request.into_parts();
    if super::access::right(&head.extensions) == Right::Read {
        // In this protocol a GET can only read, whatever its settings say.
        head.method = Method::GET;
    }
    let now = super::native::now(&app, &head.headers)?;
    let is_short = body.size_hint().upper().is_some_and(|bytes| bytes <= MAX_QUERY_BYTES);
    let mut ticket = if is_short { &app.admission.reads } else { &app.admission.writes }.enter()?;
    let request = Request::from_parts(head, ticket.receive(body, MAX_BODY_BYTES).await?);
    let reply = clickhouse::handle(&app.service.database, request, now);
    ticket.run(|| Ok(Handle::current().block_on(reply).map(Body::from))).await
}
