//! The time without views of the queries that have only ever been answered from them.

use std::cmp::Reverse;

use panewise_model::{Duration, Timestamp};
use panewise_origin::Asked;
use panewise_planner::Query;

use super::{Console, Subject};
use crate::activity::{Baseline, Entry, Reads};
use crate::service::Service;

const MOST_AT_ONCE: usize = 256;
/// Data grows, and an origin's audits time it anew.
const HOLDS: Duration = Duration::from_mins(5);

impl Console {
    pub(super) fn complete_baselines(&self, now: Timestamp) {
        let is_in_front = self.front().is_some();
        let mut entries = self.activity().entries();
        entries.retain(|(entry, baseline)| {
            let is_old = |known: Baseline| {
                (is_in_front || !known.is_measured) && entry.last_seen - known.as_of > HOLDS
            };
            entry.accelerated > 1 && entry.example.is_whole && baseline.is_none_or(is_old)
        });
        entries.sort_unstable_by_key(|(entry, _)| Reverse(entry.last_seen));
        let entries = Vec::from_iter(entries.into_iter().take(MOST_AT_ONCE).map(|(it, _)| it));
        let all_secs = match &self.subject {
            Subject::Standalone(service) => estimates(service, &entries),
            // Each query is forwarded, and so timed, before it has a view.
            Subject::BeforeTables { .. } => return,
            Subject::InFront(front) => Vec::from_iter(
                entries.iter().map(|entry| front.origin.origin_secs(&asked_of_origin(entry)?)),
            ),
        };
        for (entry, secs) in entries.iter().zip(all_secs) {
            if let Some(secs) = secs {
                self.activity().set_baseline(entry, Baseline::new(secs, is_in_front, now));
            }
        }
    }
}

pub(super) fn asked_of_origin(Entry { example, .. }: &Entry) -> Option<Asked<'_>> {
    let Reads::Promql(query) = &example.reads else { return None };
    Some(Asked { text: &example.text, query, steps: example.steps })
}

/// The planner's cost of the scans, spread over all cores, which errs on the side of less saved.
fn estimates(service: &Service, entries: &[Entry]) -> Vec<Option<f64>> {
    let declared = service.replanner.declared();
    let deployment = &declared.workload.deployment;
    if entries.is_empty() || !deployment.raw_data_retained {
        return Vec::new();
    }
    let queries = Vec::from_iter(entries.iter().map(|Entry { example, .. }| Query {
        name: String::new(),
        leaves: example.reads.readers(example.steps),
        every: None,
        points: example.steps.count as u64,
        max_latency: None,
    }));
    let sources = queries.iter().flat_map(|query| &query.leaves).map(|(leaf, _)| &leaf.source);
    let statistics = service.replanner.statistics(&declared, sources.collect());
    let cores = std::thread::available_parallelism().map_or(1, usize::from) as f64;
    let estimate = |query: &Query| {
        let plan = panewise_planner::plan(std::slice::from_ref(query), &statistics, deployment);
        Some(plan.ok()?.queries.first()?.latency_ms_without_views / 1e3 / cores)
    };
    queries.iter().map(estimate).collect()
}
