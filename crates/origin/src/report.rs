//! What any origin tells of its work, for people to look at.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering};

use panewise_model::{Span, Timestamp};
use parking_lot::Mutex;

const REMEMBERED_FILLS: usize = 100;

#[derive(Default)]
pub struct Tally {
    pub served: AtomicU64,
    pub forwarded: AtomicU64,
    pub fills: AtomicU64,
    pub checks: AtomicU64,
    pub failures: AtomicU64,
    pub upkeep_micros: AtomicU64,
    pub audits: AtomicU64,
    pub mismatches: AtomicU64,
    pub recent_fills: RecentFills,
}

pub fn count(counter: &AtomicU64) {
    counter.fetch_add(1, Ordering::Relaxed);
}

#[derive(Clone)]
pub struct FillRecord {
    pub at: Timestamp,
    pub expression: String,
    pub slots: Span,
    pub took: std::time::Duration,
    pub error: Option<String>,
}

#[derive(Default)]
pub struct RecentFills(Mutex<VecDeque<FillRecord>>);

impl RecentFills {
    pub(crate) fn note(&self, record: FillRecord) {
        let mut fills = self.0.lock();
        fills.truncate(REMEMBERED_FILLS - 1);
        fills.push_front(record);
    }

    /// Newest first.
    pub fn list(&self) -> Vec<FillRecord> {
        self.0.lock().iter().cloned().collect()
    }
}

/// How far a query has come on its way to being answered from views.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Standing {
    NotRepeating,
    Mismatched,
    /// No view can stand for the origin's answer to it.
    Unrecordable,
    /// Its view was given up for now, for this cause.
    GivenUp(String),
    AwaitingViews,
    /// After a failed fill, or for lack of memory.
    Paused,
    NotWorthUpkeep,
    KeptUp,
}
