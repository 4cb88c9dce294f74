//! SQL in the default dialect, answered in JSON.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use panewise_engine::TableError;
use panewise_model::Timestamp;
use panewise_model::workload::DeclaredQuery;
use panewise_sql::{Dialect, Error, Outcome, Session};
use serde_json::{Value, json};
use tokio::runtime::Handle;

use super::App;
use super::failure::{Failure, Kind};
use super::native::now;
use super::provenance::{set_error_bound, set_route};
use crate::service::Service;
use crate::workload;

const MAX_STATEMENT_BYTES: usize = 64 << 20;

pub fn routes() -> Router<Arc<App>> {
    Router::new().route("/panewise/v1/sql", post(statement))
}

async fn statement(State(app): State<Arc<App>>, request: Request) -> Result<Response, Failure> {
    let mut ticket = app.admission.reads.enter()?;
    let (head, body) = request.into_parts();
    let body = ticket.receive(body, MAX_STATEMENT_BYTES).await?;
    let sql = str::from_utf8(&body)
        .map_err(|_| Failure::new(Kind::Invalid, "the statement is not UTF-8"))?;
    let right = super::access::right(&head.extensions);
    let session = Session { right, ..Session::new(Dialect::Postgres, now(&app, &head.headers)?) };
    let outcome = app.service.database.execute(sql.trim_start_matches('\u{feff}'), &[], &session);
    ticket.run(|| Ok(reply(Handle::current().block_on(outcome)?, &[]))).await
}

/// Blocks, on a thread of the runtime.
pub fn declared(
    service: &Service,
    query: &DeclaredQuery,
    time: Timestamp,
) -> Result<Response, Failure> {
    let (sql, session) =
        (query.sql.as_deref().unwrap_or_default(), Session::new(workload::dialect(query), time));
    let outcome =
        service.database.execute_declared(sql, &session, query.accuracy.map(|target| target.0));
    let fields = [("name", query.name.as_str().into()), ("time", time.secs_f64().into())];
    Ok(reply(Handle::current().block_on(outcome)?, &fields))
}

fn reply(outcome: Outcome, more_fields: &[(&str, Value)]) -> Response {
    let rows = match outcome {
        Outcome::Rows(rows) => rows,
        Outcome::Done { tag, rows } => {
            return Json(json!({"columns": [], "rows": [], "command": tag, "rows_affected": rows}))
                .into_response();
        }
    };
    let mut body = Vec::with_capacity(4096);
    rows.write_json(&mut body);
    body.pop();
    more_fields
        .iter()
        .for_each(|(name, value)| body.extend(format!(r#","{name}":{value}"#).bytes()));
    body.push(b'}');
    let mut response = ([(CONTENT_TYPE, "application/json")], body).into_response();
    set_route(response.headers_mut(), rows.route);
    set_error_bound(response.headers_mut(), rows.error_bound);
    response
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::Read(error) => error.into(),
            Error::Table(TableError::Storage(error)) => {
                panewise_engine::WriteError::from(error).into()
            }
            Error::ReadOnly => Self::new(Kind::Forbidden, error),
            Error::Execution(_) | Error::Limit(_) => Self::new(Kind::Unanswerable, error),
            _ => Self::new(Kind::Invalid, error),
        }
    }
}
