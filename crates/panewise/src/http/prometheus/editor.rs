//! What Grafana and other query editors ask for beside series and their labels.

use axum::response::Response;
use panewise_engine::Route;
use serde_json::{Value, json};

use super::Envelope;
use super::params::Params;
use crate::http::App;
use crate::http::failure::Failure;

pub fn descriptions(app: &App, params: &Params) -> Result<Response, Failure> {
    // Unlike the other limits, zero means none and a negative one means all.
    let limit = params.optional("limit", |text| {
        text.parse::<i64>().map_err(|_| format!("{text:?} is not a count"))
    })?;
    let limit = limit.and_then(|limit| usize::try_from(limit).ok()).unwrap_or(usize::MAX);
    reply(&app.intake.descriptions.to_json(params.optional("metric", Ok)?, limit))
}

pub fn format_query(_: &App, params: &Params) -> Result<Response, Failure> {
    reply(&panewise_promql::format(params.required("query", Ok)?)?.into())
}

/// Exemplars are not stored, so the answer is that of a Prometheus without exemplar storage.
pub fn exemplars(app: &App, params: &Params) -> Result<Response, Failure> {
    app.service.promql.get(params.required("query", Ok)?)?;
    reply(&json!([]))
}

// Panewise neither evaluates rules nor scrapes. Grafana reports an error unless it is told so.

pub fn rules(_: &App, _: &Params) -> Result<Response, Failure> {
    reply(&json!({"groups": []}))
}

pub fn alerts(_: &App, _: &Params) -> Result<Response, Failure> {
    reply(&json!({"alerts": []}))
}

pub fn targets(_: &App, _: &Params) -> Result<Response, Failure> {
    reply(&json!({"activeTargets": [], "droppedTargets": []}))
}

fn reply(data: &Value) -> Result<Response, Failure> {
    Ok(Envelope::success().data(Route::Raw, |out| out.extend(data.to_string().bytes())))
}
