//! Sightings on their way to the learner. This is all of learning that a request waits for.

use std::collections::HashMap;
use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use panewise_engine::Route;
use panewise_model::{Aggregation, Schedule, Steps};
use parking_lot::Mutex;

/// A query that is quicker than this from raw data needs no view.
pub const SLOW: std::time::Duration = std::time::Duration::from_millis(1);
const MAX_TEXT_BYTES: usize = 64 << 10;
// Between two rounds of learning. Further queries go unseen.
const MAX_QUERIES: usize = 4_096;
const MAX_BYTES: usize = 4 << 20;

/// One answered request.
pub struct Sighting<'a> {
    pub query: Asked<'a>,
    /// For SQL, the value of `now()`.
    pub steps: Steps,
    pub took: std::time::Duration,
    /// [`Route::Raw`] also for what an origin answered.
    pub route: Route,
}

#[derive(Clone, Copy)]
pub enum Asked<'a> {
    Promql(&'a str),
    /// SQL, or a search with the JSON of its `index` and `body` as its text. Its bounds make each
    /// text new, so it comes with its leaves instead of being lowered again.
    OverTables {
        text: &'a str,
        leaves: &'a [Aggregation],
    },
}

/// The sightings of one text on one grid.
pub(super) struct Seen {
    pub text: String,
    pub sql_leaves: Option<Vec<Aggregation>>,
    pub count: u32,
    pub slow_count: u32,
    // Of the latest.
    pub steps: Steps,
    pub took: std::time::Duration,
    pub route: Route,
}

#[derive(Default)]
pub(super) struct Inbox {
    hasher: RandomState,
    /// With the bytes of their texts.
    seen: Mutex<(HashMap<u64, Seen, RandomState>, usize)>,
}

impl Inbox {
    pub fn put(&self, Sighting { query, steps, took, route }: Sighting<'_>) {
        let (text, sql_leaves) = match query {
            Asked::Promql(text) => (text, None),
            Asked::OverTables { text, leaves } => (text, Some(leaves)),
        };
        let is_slow = took > SLOW;
        if (route == Route::Raw && !is_slow) || text.len() > MAX_TEXT_BYTES {
            return;
        }
        let key = self.hasher.hash_one((text, (steps.count > 1).then(|| Schedule::from(steps))));
        let (seen, bytes) = &mut *self.seen.lock();
        if (seen.len() >= MAX_QUERIES || *bytes >= MAX_BYTES) && !seen.contains_key(&key) {
            return;
        }
        let seen = seen.entry(key).or_insert_with(|| {
            *bytes += text.len();
            let (text, sql_leaves) = (text.to_owned(), sql_leaves.map(<[_]>::to_vec));
            Seen { text, sql_leaves, count: 0, slow_count: 0, steps, took, route }
        });
        seen.count = seen.count.saturating_add(1);
        seen.slow_count = seen.slow_count.saturating_add(is_slow.into());
        (seen.steps, seen.took, seen.route) = (steps, took, route);
    }

    /// In the order of their texts, so that learning is repeatable.
    pub fn take(&self) -> Vec<Seen> {
        let (seen, _) = std::mem::take(&mut *self.seen.lock());
        let mut seen = Vec::from_iter(seen.into_values());
        seen.sort_unstable_by(|a, b| a.text.cmp(&b.text));
        seen
    }
}
