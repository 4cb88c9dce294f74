//! What one recording rule for each panel would have written, had it run all along.

use std::collections::BTreeMap;

use bytes::Bytes;
use panewise::answer::Answer;
use panewise::synthetic::{PANELS, Panel, SCRAPE_INTERVAL, Scrapes};
use panewise_engine::WriteRequest;
use panewise_model::{Labels, METRIC_NAME, Timestamp};
use panewise_summary::ABSENT as STALE_MARKER;

use super::Load;

pub fn recorded_name(panel: &Panel) -> String {
    format!("panel:{}", panel.name)
}

/// Turns each refresh's answers into writes that take the place of `scraped`.
pub fn record(scraped: &Load, refreshes: &[Vec<Answer>]) -> Load {
    let mut evaluations: BTreeMap<Timestamp, BTreeMap<Labels, f64>> = BTreeMap::new();
    for (panel, answer) in refreshes.iter().flat_map(|answers| PANELS.iter().zip(answers)) {
        for (labels, points) in &answer.0 {
            let labels = labels.with(METRIC_NAME, &recorded_name(panel));
            for (time, value) in points {
                evaluations.entry(*time).or_default().insert(labels.clone(), *value);
            }
        }
    }
    let nothing = BTreeMap::new();
    let at = |time| evaluations.get(&time).unwrap_or(&nothing);
    let replace = |Scrapes { end, .. }: &Scrapes| {
        let body = evaluation(*end, at(*end), at(*end - SCRAPE_INTERVAL));
        Scrapes { connections: vec![vec![body]], end: *end }
    };
    Load {
        instances: scraped.instances,
        series: evaluations.values().map(BTreeMap::len).max().unwrap_or(0),
        history: scraped.history.iter().map(replace).collect(),
        live: scraped.live.iter().map(replace).collect(),
    }
}

/// A rule marks stale the series that it no longer yields.
fn evaluation(
    time: Timestamp,
    now: &BTreeMap<Labels, f64>,
    before: &BTreeMap<Labels, f64>,
) -> Bytes {
    let mut request = WriteRequest::default();
    for (labels, value) in now {
        request.push(labels, &[(time, *value)]);
    }
    for labels in before.keys().filter(|labels| !now.contains_key(*labels)) {
        request.push(labels, &[(time, STALE_MARKER)]);
    }
    request.finish()
}
