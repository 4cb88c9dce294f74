//! Panewise's own routes: the plan, the workload, and declared queries by name.

use std::sync::Arc;

use axum::extract::rejection::PathRejection;
use axum::extract::{Path, State};
use axum::http::header::CONTENT_TYPE;
use axum::http::{Extensions, HeaderMap};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use panewise_engine::Engine;
use panewise_model::header::TIME;
use panewise_model::workload::DeclaredQuery;
use panewise_model::{Duration, Grid, Source, Steps, Timestamp};

use super::App;
use super::admission::Admission;
use super::failure::{Failure, Kind};
use super::prometheus::{Envelope, range_steps};
use crate::service::Service;

pub fn routes() -> Router<Arc<App>> {
    Router::new()
        .route("/panewise/v1/plan", get(plan))
        .route("/panewise/v1/workload", get(workload))
        .route(crate::backup::PATH, get(backup))
        .route("/panewise/v1/queries/{*name}", get(declared_query))
}

/// The value of `now()`: the request's own, or the wall clock.
pub fn now(app: &App, headers: &HeaderMap) -> Result<Timestamp, Failure> {
    let Some(pinned) = headers.get(TIME) else { return Ok(app.service.engine.now()) };
    let time = pinned
        .to_str()
        .ok()
        .and_then(|text| chrono::DateTime::parse_from_rfc3339(text.trim()).ok());
    let invalid = || {
        Failure::new(
            Kind::Invalid,
            format!("X-Panewise-Time {pinned:?} is not in RFC 3339, as 2026-01-31T12:00:00Z is"),
        )
    };
    time.map(|time| Timestamp::from_micros(time.timestamp_micros())).ok_or_else(invalid)
}

async fn plan(State(app): State<Arc<App>>) -> Response {
    Json(app.service.replanner.plan()).into_response()
}

async fn workload(State(app): State<Arc<App>>) -> Result<Response, Failure> {
    export(&app.service, &app.admission).await
}

async fn backup(State(app): State<Arc<App>>, caller: Extensions) -> Result<Response, Failure> {
    super::backup::send(&app.service, &caller)
}

pub async fn export(service: &Service, admission: &Admission) -> Result<Response, Failure> {
    let export = || service.export().map_err(|error| Failure::new(Kind::Internal, error));
    let yaml = admission.reads.enter()?.run(export).await?;
    Ok(([(CONTENT_TYPE, "application/yaml")], yaml).into_response())
}

async fn declared_query(
    State(app): State<Arc<App>>,
    name: Result<Path<String>, PathRejection>,
) -> Result<Response, Failure> {
    let Path(name) = name.map_err(|rejection| Failure::new(Kind::Invalid, rejection))?;
    app.admission.reads.enter()?.run(|| evaluate(&app.service, &name)).await
}

fn evaluate(service: &Service, name: &str) -> Result<Response, Failure> {
    let (engine, planned) = (&service.engine, service.replanner.declared());
    let unknown = || Failure::new(Kind::NotFound, format!("no declared query is named {name:?}"));
    let (declared, lowered) = planned.query(name).ok_or_else(unknown)?;
    let time = latest_evaluation(engine, declared, &lowered.sources);
    if let Some(search) = &declared.elastic {
        return Ok(super::elastic::declared(service, declared, search, time));
    }
    let Some(query) = &lowered.promql else {
        #[cfg(feature = "sql")]
        return super::sql::declared(service, declared, time);
        #[cfg(not(feature = "sql"))]
        return Err(unknown());
    };
    let reply = match range_at(declared, time)? {
        Some(steps) => query.range(engine, steps)?,
        None => query.instant(engine, time)?,
    };
    let envelope = Envelope::success().field("name", name).field("time", time.secs_f64());
    Ok(envelope.reply(reply))
}

/// A range query's points up to `time`.
pub(super) fn range_at(
    declared: &DeclaredQuery,
    time: Timestamp,
) -> Result<Option<Steps>, Failure> {
    let Some((range, step)) = declared.range.zip(declared.step) else { return Ok(None) };
    let grid = Grid::new(step, declared.phase);
    let last = grid.floor(time);
    range_steps(grid.point(grid.next_slot(last - range)), last, step).map(Some)
}

/// The last scheduled time that the query's data has reached.
fn latest_evaluation(engine: &Engine, declared: &DeclaredQuery, sources: &[Source]) -> Timestamp {
    let every = declared.every.unwrap_or(Duration::from_millis(1));
    let schedule = Grid::new(every, declared.phase);
    let newest = sources.iter().filter_map(|source| engine.source_clock(source)).max();
    schedule.floor(newest.unwrap_or_else(|| engine.now()))
}
