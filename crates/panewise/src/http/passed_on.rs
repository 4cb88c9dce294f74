//! Notes, for the console, the queries that went on to an origin.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::http::HeaderMap;
use axum::http::request::Parts;
use panewise_engine::{Clock, Route, SystemClock, views_are_bypassed};
use panewise_model::{Steps, Timestamp};
use panewise_origin::tables::{self, Observation};
use panewise_origin::{Identity, OriginError, Relayed, Upstream};

use super::prometheus::{Params, requested_steps};
use crate::activity::{Activity, Answered, Caller, Language, Obstacle, Reads, Via};
use crate::front::Front;
use crate::learn::{Asked, Sighting};
use crate::service::Service;

const LONGEST_NAME: usize = 64;

/// One that went to Prometheus without a look at the views.
pub fn note(front: &Front, head: &Parts, form: &[u8], took: Duration) {
    let is_instant = match head.uri.path() {
        "/api/v1/query" => true,
        "/api/v1/query_range" => false,
        _ => return,
    };
    let Ok(params) = Params::of(head, form) else { return };
    let mut text = params.required("query", Ok).unwrap_or_default();
    let mut steps = requested_steps(&params).ok().filter(|_| !is_instant);
    let pairs = if is_instant { params.pairs_but_time() } else { params.pairs().to_vec() };
    let obstacle = match of_request(&front.origin.upstream.identity, &head.headers, &pairs) {
        Some(differs @ Obstacle::Differs(_)) => {
            (text, steps) = ("", None);
            differs
        }
        Some(obstacle) => obstacle,
        _ if is_instant => Obstacle::Instant,
        _ if front.service.get().is_none() => Obstacle::NoDirectory,
        _ => Obstacle::Unsupported,
    };
    front.activity.note(&Answered {
        language: Language::Promql,
        text,
        reads: Reads::NOTHING,
        steps: steps.unwrap_or(Steps::at(Timestamp::EPOCH)),
        via: Via::Origin,
        took,
        error_bound: None,
        obstacle: Some(obstacle),
    });
}

fn of_request(
    fills: &Identity,
    headers: &HeaderMap,
    params: &[(String, String)],
) -> Option<Obstacle> {
    let (is_alert, mut headers) = (super::handover::is_alert(headers), Cow::Borrowed(headers));
    if is_alert {
        // These name its rule, and no fill has them.
        let naming = headers.keys().filter(|name| name.as_str().starts_with("x-rule-"));
        for name in Vec::from_iter(naming.cloned()) {
            headers.to_mut().remove(name);
        }
    }
    match fills.difference(&headers, params) {
        Some(name) => {
            Some(Obstacle::Differs(name[..name.floor_char_boundary(LONGEST_NAME)].into()))
        }
        None if is_alert => Some(Obstacle::Alert),
        None => views_are_bypassed().then_some(Obstacle::Bypassed),
    }
}

/// One that an origin with tables has a view for, or may come to have.
pub fn note_candidate(
    activity: &Activity,
    service: Option<&Service>,
    language: Language,
    seen: Observation<'_>,
) {
    let Observation { text, parts, is_served, took, error_bound } = seen;
    let steps = Steps::at(SystemClock.now());
    if let Some(service) = service {
        let leaves = &Vec::from_iter(parts.iter().map(tables::Asked::leaf));
        let route = if is_served { Route::Mixed } else { Route::Raw };
        service.observe(Sighting { query: Asked::OverTables { text, leaves }, steps, took, route });
    }
    let reads = parts.first().map_or(Reads::NOTHING, |asked| Reads::Tiles(Cow::Borrowed(asked)));
    let via = if is_served { Via::Mixed } else { Via::Origin };
    activity.note(&Answered {
        language,
        text,
        reads,
        steps,
        via,
        took,
        error_bound,
        obstacle: None,
    });
}

/// Notes a panel's other requests to such an origin. They may be any statement, so no text is kept.
#[derive(Clone)]
pub struct Noting {
    language: Language,
    fills: Arc<Identity>,
    activity: Arc<Activity>,
}

impl Noting {
    pub fn new(language: Language, upstream: &Upstream, activity: &Arc<Activity>) -> Self {
        Self { language, fills: upstream.identity.clone().into(), activity: Arc::clone(activity) }
    }

    pub fn obstacle(&self, headers: &HeaderMap) -> Obstacle {
        of_request(&self.fills, headers, &self.fills.params).unwrap_or(Obstacle::NoAggregation)
    }

    pub async fn around(
        &self,
        obstacle: Obstacle,
        relaying: impl Future<Output = Result<Relayed, OriginError>>,
    ) -> Result<Relayed, OriginError> {
        let started = Instant::now();
        let relayed = relaying.await?;
        if relayed.response.status().is_success() && Caller::is_unnoted() {
            self.activity.note(&Answered {
                language: self.language,
                text: "",
                reads: Reads::NOTHING,
                steps: Steps::at(Timestamp::EPOCH),
                via: Via::Origin,
                took: started.elapsed(),
                error_bound: None,
                obstacle: Some(obstacle),
            });
        }
        Ok(relayed)
    }
}
