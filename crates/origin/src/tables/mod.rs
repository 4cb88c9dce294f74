//! What all origins with tables share: which queries repeat, their tiles, and what those may cost.
//!
//! A view holds one query's partial states for aligned tiles of time. The origin computes them from
//! the query's own expressions, so Panewise only ever adds numbers and compares keys as text.

mod report;
mod rows;
mod tiles;
mod upkeep;
mod view;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use foldhash::HashMap;
use panewise_engine::Clock;
use panewise_model::{Duration, Span, Spans, Timestamp};
use parking_lot::Mutex;

pub use self::report::{Observation, Probed, Report};
pub use self::rows::{
    Key, Number, Print, ROUNDED_BITS, Rows, SLOT_BITS, State, distinct_precision,
};
pub use self::upkeep::Memory;
use self::view::View;
use crate::OriginError;

const MOST_QUERIES: usize = 4_096;
const MOST_QUERY_BYTES: usize = 32 << 10;

/// One database with tables. Times that it is asked for are in order, and do not overlap.
pub trait System: Send + Sync + 'static {
    /// How to compute one query's partial states, and its answer from them.
    type Plan: Send + Sync;
    /// What it remembers of a table, to tell what has changed since.
    type Watch: Default + Send;

    /// [`OriginError::Unsuited`] if the answer from partial states might not be the origin's own.
    fn plan(&self, query: &Query) -> impl Future<Output = Result<Self::Plan>> + Send;

    /// The partial states and the fingerprint of each slot of `width` that has rows.
    fn fill(
        &self,
        plan: &Self::Plan,
        spans: &[Span],
        width: Duration,
    ) -> impl Future<Output = Result<BTreeMap<i64, (Rows, Print)>>> + Send;

    /// Only the fingerprints.
    fn prints(
        &self,
        selection: &Selection,
        spans: &[Span],
        width: Duration,
    ) -> impl Future<Output = Result<BTreeMap<i64, Print>>> + Send;

    /// Since the last call that succeeded.
    fn changes(
        &self,
        source: &Source,
        watch: &mut Self::Watch,
    ) -> impl Future<Output = Result<Changes>> + Send;

    /// Says how the results from `rows` differ from those that the origin has for `spans`.
    fn audit(
        &self,
        plan: &Self::Plan,
        spans: &[Span],
        rows: Rows,
    ) -> impl Future<Output = Result<Option<String>>> + Send;
}

pub type Result<T, E = OriginError> = std::result::Result<T, E>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Source {
    /// As the query wrote it. It may be an alias, or a pattern of indices.
    pub table: String,
    pub time: String,
}

/// The rows that a query reads, at any time. Queries over the same rows are checked together.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Selection {
    pub source: Source,
    pub filter: String,
}

/// A request without its time bounds.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Query {
    pub selection: Selection,
    pub text: String,
    /// Whether its bounds were read as if the origin's time zone were UTC.
    pub assumes_utc: bool,
}

/// Rows of `inner` surely pass the request's bounds.
#[derive(Clone, Debug)]
pub struct Asked {
    pub query: Query,
    pub inner: Span,
}

#[derive(Default)]
pub struct Changes {
    /// Plans and tiles hold only while it stays the same.
    pub schema: String,
    pub dirty: Spans,
    /// Times that may have changed, in a way that fingerprints would show.
    pub suspect: Spans,
    /// How long a change may take to be reported.
    pub lag: Duration,
    /// Whether it places nearly every change in time, so that any other must be found as quickly.
    pub is_prompt: bool,
}

/// The tiles for one request, and the times that the origin must still read.
pub struct Pinned<P> {
    pub plan: Arc<P>,
    tiles: Vec<Arc<Rows>>,
    /// The first and the last go on for ever, so the request's own bounds must end them.
    pub gaps: Vec<Span>,
    /// The answer holds every change before this.
    pub as_of: Timestamp,
    /// Of requests like this one.
    pub reads_per_second: f64,
    /// In the first of the tiles.
    pub first_rows_per_second: f64,
}

#[derive(Clone, Copy)]
pub enum Outcome {
    Served(std::time::Duration),
    Forwarded(std::time::Duration),
    /// The origin refused what was made of its tiles.
    Failed,
}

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
    pub recent_fills: crate::RecentFills,
}

#[derive(Clone, Copy)]
pub struct Budget {
    /// The origin's time that may go into views beyond what they spare it, in seconds a second.
    pub allowance: f64,
    pub memory_bytes: usize,
}

pub struct Tables<S: System> {
    pub(crate) system: S,
    pub tally: Tally,
    views: Mutex<HashMap<Query, View<S::Plan>>>,
    budget: Budget,
    clock: Arc<dyn Clock>,
    observer: Option<report::Observer>,
}

impl<S: System> Tables<S> {
    pub fn new(system: S, budget: Budget, clock: Arc<dyn Clock>) -> Self {
        Self {
            system,
            tally: Tally::default(),
            views: Mutex::default(),
            budget,
            clock,
            observer: None,
        }
    }

    pub(crate) fn now(&self) -> Timestamp {
        self.clock.now()
    }

    /// Counts the request as demand, and pins its tiles if they hold enough of it.
    pub fn pin(&self, asked: &Asked) -> Option<Pinned<S::Plan>> {
        let (mut views, now) = (self.views.lock(), self.now());
        let bytes = asked.query.text.len() + asked.query.selection.filter.len();
        if !views.contains_key(&asked.query)
            && views.len() < MOST_QUERIES
            && bytes <= MOST_QUERY_BYTES
        {
            views.insert(asked.query.clone(), View::default());
        }
        views.get_mut(&asked.query)?.pin(asked, now)
    }

    pub fn note(&self, asked: &Asked, outcome: Outcome) {
        match outcome {
            Outcome::Served(_) => count(&self.tally.served),
            Outcome::Failed => count(&self.tally.failures),
            Outcome::Forwarded(_) => {}
        }
        self.with_view(&asked.query, |view| view.note(asked, outcome, self.now()));
    }

    pub fn memory_bytes(&self) -> usize {
        self.views.lock().values().map(|view| view.tiles.heap_bytes()).sum()
    }

    fn with_view<T>(&self, query: &Query, work: impl FnOnce(&mut View<S::Plan>) -> T) -> Option<T> {
        self.views.lock().get_mut(query).map(work)
    }
}

impl<P> Pinned<P> {
    pub fn rows(&self) -> Result<Rows> {
        Rows::merged(&self.tiles)
    }
}

pub fn count(counter: &AtomicU64) {
    counter.fetch_add(1, Ordering::Relaxed);
}

pub fn unsuited(cause: impl Into<String>) -> OriginError {
    OriginError::Unsuited(cause.into())
}

pub fn unusable(cause: impl ToString) -> OriginError {
    OriginError::Unusable(cause.to_string())
}

/// Within a share of `exact`, or within what rounding leaves of a sum that cancels.
pub fn is_near(found: f64, exact: f64, tolerance: f64) -> bool {
    (found - exact).abs() <= tolerance * exact.abs() + 1e-9 || (found.is_nan() && exact.is_nan())
}
