//! Notes, for the console, a query that went to Prometheus without a look at the views.

use std::time::Duration;

use axum::http::request::Parts;
use panewise_engine::views_are_bypassed;
use panewise_model::{Steps, Timestamp};

use super::prometheus::{Params, requested_steps};
use crate::activity::{Answered, Language, Obstacle, Reads, Via};
use crate::front::Front;

const LONGEST_NAME: usize = 64;

pub fn note(front: &Front, head: &Parts, form: &[u8], is_alert: bool, took: Duration) {
    let is_instant = match head.uri.path() {
        "/api/v1/query" => true,
        "/api/v1/query_range" => false,
        _ => return,
    };
    let Ok(params) = Params::of(head, form) else { return };
    let mut text = params.required("query", Ok).unwrap_or_default();
    let mut steps = requested_steps(&params).ok().filter(|_| !is_instant);
    // No fill has the time of an instant query, or the headers that name an alert's rule.
    let (mut headers, mut pairs) = (head.headers.clone(), params.pairs().to_vec());
    pairs.retain(|(name, _)| !is_instant || name != "time");
    for name in head.headers.keys().filter(|name| is_alert && name.as_str().starts_with("x-rule-"))
    {
        headers.remove(name);
    }
    let obstacle = match front.origin.upstream.identity.difference(&headers, &pairs) {
        Some(name) => {
            (text, steps) = ("", None);
            Obstacle::Differs(name[..name.floor_char_boundary(LONGEST_NAME)].to_owned())
        }
        _ if is_alert => Obstacle::Alert,
        _ if views_are_bypassed() => Obstacle::Bypassed,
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
