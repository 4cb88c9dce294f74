//! A table's exact columns, for `panewise load` to check files against.

use std::sync::Arc;

use axum::Router;
use axum::extract::{RawQuery, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use panewise_sql::arrow::ipc::writer::StreamWriter;

use super::App;
use super::failure::{Failure, Kind};

pub fn routes() -> Router<Arc<App>> {
    Router::new().route("/panewise/v1/schema", get(schema))
}

/// An Arrow stream without rows, or no content if there is no such table.
async fn schema(
    State(app): State<Arc<App>>,
    RawQuery(query): RawQuery,
) -> Result<Response, Failure> {
    let query = query.unwrap_or_default();
    let named = form_urlencoded::parse(query.as_bytes()).find(|(name, _)| name == "table");
    let (_, name) =
        named.ok_or_else(|| Failure::new(Kind::Invalid, "give the parameter `table`"))?;
    let Some(table) = app.service.engine.table(&name) else {
        return Ok(StatusCode::NO_CONTENT.into_response());
    };
    let stream =
        StreamWriter::try_new(Vec::new(), &table.schema).and_then(StreamWriter::into_inner);
    let stream = stream.map_err(|error| Failure::new(Kind::Internal, error))?;
    Ok(([(CONTENT_TYPE, "application/vnd.apache.arrow.stream")], stream).into_response())
}
