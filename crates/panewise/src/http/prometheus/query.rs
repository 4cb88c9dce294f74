//! Instant and range queries.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use axum::response::Response;
use panewise_engine::Deadline;
use panewise_model::{Duration, Steps, Timestamp};
use panewise_promql::{Query, Reply};

use super::Envelope;
use super::params::{self, Params, invalid};
use crate::activity::{Answered, Language, Reads};
use crate::http::admission::{BRIEF, as_limit};
use crate::http::failure::{Failure, Kind};
use crate::learn::{Asked, Sighting};
use crate::service::Service;

/// Counted after the first point, as Prometheus counts them.
const MAX_POINTS: usize = 11_000;
const LOOKBACK: Duration = Duration::from_mins(5);

pub fn instant(service: &Service, params: &Params) -> Result<Response, Failure> {
    let time = requested_time(params, service.engine.now())?;
    answer(service, params, Steps::at(time), |_, query| query.instant(&service.engine, time))
}

pub fn range(service: &Service, params: &Params) -> Result<Response, Failure> {
    let steps = requested_steps(params)?;
    answer(service, params, steps, |text, query| {
        service.spellings.range(text, query, &service.engine, steps)
    })
}

/// Whether the same query took next to no time when it was last asked.
pub fn was_brief(service: &Service, params: &Params) -> bool {
    let query = params.all("query").next().and_then(|text| service.promql.known(text));
    query.is_some_and(|query| query.was_brief.load(Ordering::Relaxed))
}

pub fn requested_time(params: &Params, now: Timestamp) -> Result<Timestamp, Failure> {
    Ok(params.optional("time", params::time)?.unwrap_or(Timestamp::from_millis(now.millis())))
}

pub fn requested_steps(params: &Params) -> Result<Steps, Failure> {
    let start = params.required("start", params::time)?;
    let end = params.required("end", params::time)?;
    range_steps(start, end, params.required("step", params::duration)?)
}

fn answer(
    service: &Service,
    params: &Params,
    steps: Steps,
    evaluate: impl FnOnce(&str, &Arc<Query>) -> Result<Reply, panewise_promql::Error>,
) -> Result<Response, Failure> {
    if let Some(limit) = params.optional("timeout", params::duration)?.and_then(as_limit) {
        Deadline::current().shorten(limit);
    }
    let (query, started) = (query(service, params)?, Instant::now());
    query.was_brief.store(false, Ordering::Relaxed);
    let text = params.required("query", Ok)?;
    let (reply, took) = (evaluate(text, &query)?, started.elapsed());
    service.observe(Sighting { query: Asked::Promql(text), steps, took, route: reply.route });
    let (via, error_bound) = (reply.route.into(), reply.error_bound);
    let response = Envelope::success().reply(reply);
    query.was_brief.store(started.elapsed() < BRIEF, Ordering::Relaxed);
    service.activity.note(&Answered {
        language: Language::Promql,
        text,
        reads: Reads::Promql(query),
        steps,
        via,
        took: started.elapsed(),
        error_bound,
        obstacle: None,
    });
    Ok(response)
}

pub fn range_steps(start: Timestamp, end: Timestamp, step: Duration) -> Result<Steps, Failure> {
    if end < start {
        return Err(invalid("end", "it is before the start"));
    }
    if step <= Duration::ZERO {
        return Err(invalid("step", "it must be at least a millisecond"));
    }
    let steps = Steps::between(start, end, step);
    if steps.count > MAX_POINTS + 1 {
        let cause = "the range has more than 11,000 points a series: use a longer step";
        return Err(Failure::new(Kind::Invalid, cause));
    }
    Ok(steps)
}

fn query(service: &Service, params: &Params) -> Result<Arc<Query>, Failure> {
    // Both change Prometheus's answer, so to ignore them would be to answer another question.
    let lookback = params.optional("lookback_delta", params::duration)?;
    if lookback.is_some_and(|lookback| lookback > Duration::ZERO && lookback != LOOKBACK) {
        return Err(invalid("lookback_delta", format!("only {LOOKBACK} is supported")));
    }
    if params.limit()?.is_some() {
        return Err(invalid("limit", "it is not supported on queries"));
    }
    Ok(service.promql.get(params.required("query", Ok)?)?)
}
