//! What all origins with tables share: which queries repeat, their tiles, and what those may cost.
//!
//! A view holds one query's partial states for aligned tiles of time. The origin computes them from
//! the query's own expressions, so Panewise only ever adds numbers and compares keys as text.

mod query;
mod report;
mod rows;
mod tiles;
mod upkeep;
mod variables;
mod view;

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use panewise_engine::Clock;
use panewise_model::{Duration, Span, Spans, Timestamp};
use parking_lot::Mutex;

pub use self::query::{Asked, Comparable, Literal, Query, Selection, Source, Test, Whole};
pub use self::report::{Observation, Probed, Report};
pub use self::rows::{
    Key, Number, Print, ROUNDED_BITS, Rows, SLOT_BITS, State, distinct_precision,
};
pub use self::upkeep::Memory;
pub use self::variables::{Measurement, SAMPLED_ROWS};
use self::variables::{Narrowing, Variables};
use self::view::View;
use crate::{OriginError, Tally, count};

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

    /// [`OriginError::Unsuited`] if the plan no longer holds, for a cause that [`Changes::schema`] misses.
    fn confirm(&self, _plan: &Self::Plan) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }

    /// A value of one of the lifted columns as tiles have it; `None` if only the origin can tell.
    fn key_text(plan: &Self::Plan, column: usize, value: &Literal) -> Option<String>;

    /// From at most [`SAMPLED_ROWS`] of those in `span`.
    fn measure(
        &self,
        source: &Source,
        column: &str,
        span: Span,
    ) -> impl Future<Output = Result<Measurement>> + Send;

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
        selection: &Selection,
        spans: &[Span],
        rows: Rows,
    ) -> impl Future<Output = Result<Option<String>>> + Send;
}

pub type Result<T, E = OriginError> = std::result::Result<T, E>;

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
    /// The request's own, with all its tests.
    pub selection: Selection,
    tiles: Vec<Arc<Rows>>,
    narrowing: Narrowing,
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
    variables: Mutex<Variables>,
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
            variables: Mutex::default(),
            budget,
            clock,
            observer: None,
        }
    }

    pub(crate) fn now(&self) -> Timestamp {
        self.clock.now()
    }

    /// Counts the request as demand, and pins its tiles if they hold enough of it.
    ///
    /// A view of all values of its variables may be unfilled or may not pay, and then it needs its own.
    pub fn pin(&self, asked: &mut Asked) -> Option<Pinned<S::Plan>> {
        let Query { selection: Selection { filter, tests, .. }, text, .. } = &asked.query;
        let tested: usize = tests.iter().map(|test| test.text.len()).sum();
        if text.len() + filter.len() + tested > MOST_QUERY_BYTES {
            return None;
        }
        let shared = self.shared_query(asked);
        let pinned = shared.as_ref().and_then(|query| self.pin_view(query, asked));
        asked.shared = shared.map(|query| (Box::new(query), pinned.is_some()));
        pinned.or_else(|| self.pin_view(&asked.query, asked))
    }

    fn pin_view(&self, query: &Query, asked: &Asked) -> Option<Pinned<S::Plan>> {
        let (mut views, now) = (self.views.lock(), self.now());
        if !views.contains_key(query) && views.len() < MOST_QUERIES {
            views.insert(query.clone(), View::default());
        }
        let narrow = |plan: &_| Narrowing::of::<S>(plan, &query.lifted, &asked.query.selection);
        views.get_mut(query)?.pin(asked, narrow, now)
    }

    pub fn note(&self, asked: &Asked, outcome: Outcome) {
        match outcome {
            Outcome::Served(_) => count(&self.tally.served),
            Outcome::Failed => count(&self.tally.failures),
            Outcome::Forwarded(_) => {}
        }
        let note = |query: &Query, outcome| {
            self.with_view(query, |view| view.note(asked, outcome, self.now())).flatten()
        };
        match &asked.shared {
            Some((shared, true)) if matches!(outcome, Outcome::Failed) => {
                self.with_view(shared, |view| view.decline(&asked.query.selection, self.now()));
            }
            Some((shared, true)) => _ = note(shared, outcome),
            // It is lent what the request would cost without any view.
            Some((shared, false)) => {
                note(&asked.query, outcome).map(|took| note(shared, Outcome::Forwarded(took)));
            }
            None => _ = note(&asked.query, outcome),
        }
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
        Rows::merged(&self.tiles, &self.narrowing)
    }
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
