//! The documents of a search's range that no tile holds, fetched so that the next searches can share them.
//!
//! A range that follows the clock loses documents at its start and gains none that the origin already
//! had. So the first seconds come millisecond by millisecond, with proof that none lie just past the end.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::http::{HeaderMap, HeaderValue};
use panewise_model::{Duration, Span, Spans, Timestamp};
use parking_lot::Mutex;
use serde_json::{Value as Json, json};

use super::plan::{Plan, range_test, search_at, whole};
use crate::freshness::UNSETTLED_BOUND;
use crate::tables::{Pinned, Result, Rows, Selection, unusable};

/// How far a later range may have moved.
const SLIDE: Duration = UNSETTLED_BOUND;
/// With more documents in a slide, their buckets would cost more than the searches that they spare.
const MOST_SLIDING: f64 = 2_000.0;
const FEWEST_SHARERS: f64 = 2.0;
const MOST_KEPT: usize = 16;

/// What is asked of the origin.
#[derive(Clone)]
pub struct Wanted {
    selection: Selection,
    range: Span,
    gaps: Vec<Span>,
    is_shared: bool,
    pub as_of: Timestamp,
}

pub struct Edges {
    pub wanted: Wanted,
    fixed: Rows,
    /// By the millisecond.
    sliding: BTreeMap<Timestamp, Rows>,
    is_empty_beyond: bool,
    pub shards: String,
    /// The request's `Accept`, and the reply's headers that a request with the same needs.
    pub accepted: Option<HeaderValue>,
    pub headers: HeaderMap,
}

#[derive(Default)]
pub struct Recent(Mutex<Vec<Arc<Edges>>>);

impl Wanted {
    pub fn new(range: Span, pinned: &Pinned<Plan>, now: Timestamp) -> Self {
        let is_shared = pinned.reads_per_second * SLIDE.secs_f64() >= FEWEST_SHARERS
            && pinned.first_rows_per_second * SLIDE.secs_f64() <= MOST_SLIDING
            && range.start + SLIDE <= range.end;
        let gaps = pinned.gaps.iter().map(|gap| gap.intersect(range)).filter(|gap| !gap.is_empty());
        Self {
            selection: pinned.selection.clone(),
            range,
            gaps: gaps.collect(),
            is_shared,
            as_of: now,
        }
    }

    /// The sliding start, the rest of the range, and what lies just past it.
    fn parts(&self) -> [Span; 3] {
        let Span { start, end } = self.range;
        let beyond = (end + SLIDE).min(Timestamp::MAX);
        [Span::new(start, start + SLIDE), Span::new(start + SLIDE, end), Span::new(end, beyond)]
    }

    pub fn search(&self, Plan { aggs, .. }: &Plan) -> String {
        let selection = &self.selection;
        if !self.is_shared {
            return search_at(selection, &self.gaps, aggs);
        }
        let [sliding, fixed, beyond] = self.parts().map(|span| range_test(selection, span));
        let each =
            json!({"field": selection.source.time, "fixed_interval": "1ms", "min_doc_count": 1});
        let aggs = json!({
            "sliding": {"filter": sliding, "aggs": {"each": {"date_histogram": each, "aggs": aggs}}},
            "fixed": {"filter": fixed, "aggs": aggs},
            "beyond": {"filter": beyond},
        });
        let spans = Spans::from_iter(self.gaps.iter().copied().chain([self.parts()[2]]));
        search_at(selection, &Vec::from_iter(spans.within(Span::ALL)), &aggs)
    }

    pub fn read(
        self,
        plan: &Plan,
        reply: &Json,
        accepted: Option<HeaderValue>,
        headers: HeaderMap,
    ) -> Result<Arc<Edges>> {
        let (found, mut fixed, mut sliding) = (whole(reply)?, Rows::default(), BTreeMap::new());
        plan.read(if self.is_shared { &found["fixed"] } else { found }, &mut fixed)?;
        if self.is_shared {
            let buckets = found["sliding"]["each"]["buckets"].as_array();
            for bucket in buckets.ok_or_else(|| unusable("buckets are missing"))? {
                let millis = bucket["key"].as_i64().ok_or_else(|| unusable("a time is missing"))?;
                plan.read(bucket, sliding.entry(Timestamp::from_millis(millis)).or_default())?;
            }
        }
        let (is_empty_beyond, shards) =
            (found["beyond"]["doc_count"] == 0, reply["_shards"].to_string());
        let edges =
            Edges { wanted: self, fixed, sliding, is_empty_beyond, shards, accepted, headers };
        let edges = Arc::new(edges);
        if edges.wanted.is_shared {
            let mut recent = plan.recent.0.lock();
            recent.retain(|other| other.is_fresh(edges.wanted.as_of));
            recent.truncate(MOST_KEPT - 1);
            recent.insert(0, Arc::clone(&edges));
        }
        Ok(edges)
    }
}

impl Recent {
    pub fn find(&self, wanted: &Wanted, suits: impl Fn(&Edges) -> bool) -> Option<Arc<Edges>> {
        self.0.lock().iter().find(|edges| edges.hold(wanted) && suits(edges)).cloned()
    }
}

impl Edges {
    fn is_fresh(&self, now: Timestamp) -> bool {
        (Duration::ZERO..UNSETTLED_BOUND).contains(&(now - self.wanted.as_of))
    }

    fn hold(&self, Wanted { selection, range, gaps, as_of, .. }: &Wanted) -> bool {
        let ([sliding, _, beyond], mut moved) =
            (self.wanted.parts(), Spans::from_iter(self.wanted.gaps.iter().copied()));
        moved.insert(Span::new(beyond.start, range.end));
        let last_end = if self.is_empty_beyond { beyond.end } else { beyond.start };
        self.is_fresh(*as_of)
            && self.wanted.selection == *selection
            && (sliding.start..=sliding.end).contains(&range.start)
            && (beyond.start..=last_end).contains(&range.end)
            && moved.within(*range).eq(gaps.iter().copied())
    }

    /// For a range that they hold, which starts then.
    pub fn add_to(&self, rows: &mut Rows, start: Timestamp) -> Result<()> {
        let sliding = self.sliding.range(start..).map(|(_, rows)| rows);
        sliding.chain([&self.fixed]).try_for_each(|more| rows.merge(more))
    }
}
