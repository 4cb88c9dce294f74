//! One expression's values on one grid, as the origin gave them, and which are due for a fetch.

mod cost;

use std::ops::Range;
use std::sync::Arc;

use panewise_engine::{Recording, StorageError, Supply};
use panewise_model::{
    Derived, Duration, Filter, Grid, Keys, Layout, SeriesFunction, Source, Span, Spans, StateKind,
    Timestamp, View,
};

pub use self::cost::{MARGIN, blend};
use super::fingerprint::Selector;
use crate::backoff::Backoff;
use crate::freshness::{Freshness, RECENT_BOUND, UNSETTLED_BOUND};

/// A fetch of this many slots costs about what one of a single slot does.
pub const FEW_SLOTS: i64 = 12;
/// A longer fill is cut up, so that it neither holds up other tracks nor exceeds the origin's limits.
const FETCH_SECS: f64 = 3.0;
const MOST_SLOTS: i64 = 4_096;
const LEAST_LEAD: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TrackId {
    pub source: Arc<Derived>,
    pub grid: Grid,
    /// If a slot depends only on these series' samples in a window of this length.
    pub samples: Option<(Selector, Duration)>,
}

impl TrackId {
    pub fn new(expression: String, grid: Grid) -> Self {
        Self {
            source: Arc::new(Derived { expression, metrics: Default::default() }),
            grid,
            samples: None,
        }
    }

    /// The expression is the source, so a slot depends on no other time than its own.
    pub const WINDOW: Duration = Duration::from_millis(1);

    fn view(&self) -> View {
        let per_series = Some(SeriesFunction::Latest);
        View {
            source: Source::Derived(Arc::clone(&self.source)),
            filter: Filter::default(),
            keys: Keys::Series,
            layout: Layout::Steps { grid: self.grid, window: Self::WINDOW, per_series },
            states: vec![StateKind::Value.into()],
        }
    }
}

/// How much is done for a track before requests come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Upkeep {
    #[default]
    None,
    /// Each request fetches the unsettled slots itself.
    History,
    Whole,
}

/// What the expected requests need of a track.
#[derive(Default)]
pub struct Want {
    pub slots: Spans,
    pub repeats: bool,
    /// The origin's time that they would take, a second.
    pub spared: f64,
    /// What a slot costs when a request has the origin compute it.
    pub secs_per_slot: f64,
}

pub type Turn = Arc<tokio::sync::Mutex<()>>;

pub struct Track {
    pub recording: Recording,
    pub freshness: Freshness,
    pub want: Want,
    pub upkeep: Upkeep,
    /// Requests for it repeat, and yet pay for no upkeep.
    pub is_declined: bool,
    /// If a fingerprint rechecks its recent slots: what that costs, as a share of fetching them.
    pub recheck_share: Option<f64>,
    /// When one last did.
    pub checked: Timestamp,
    /// Sums this large may have overflowed, where the origin's average would not.
    pub has_huge_values: bool,
    /// Held while a request or the upkeep fetches the newest slots, so that the others wait for it.
    pub turn: Turn,
    base_secs: Option<f64>,
    secs_per_slot: Option<f64>,
    measured: Timestamp,
    small_fetches: u8,
    most_slots: i64,
    backoff: Backoff,
}

impl Track {
    pub fn new(id: &TrackId) -> Self {
        Self {
            recording: Recording::new(id.view()),
            freshness: Freshness::default(),
            want: Want::default(),
            upkeep: Upkeep::None,
            is_declined: false,
            recheck_share: None,
            checked: Timestamp::MIN,
            has_huge_values: false,
            turn: Arc::default(),
            base_secs: None,
            secs_per_slot: None,
            measured: Timestamp::MIN,
            small_fetches: 0,
            most_slots: MOST_SLOTS,
            backoff: Backoff::default(),
        }
    }

    /// The slots among those of `span` that are past their bound at `time`, in order.
    fn stale(&self, span: Span, time: Timestamp) -> Vec<Range<i64>> {
        let grid = self.recording.grid();
        let stale = self.freshness.stale(span, time);
        let slots =
            stale.within(span).map(|span| grid.next_slot(span.start)..grid.next_slot(span.end));
        slots.filter(|slots| !slots.is_empty()).collect()
    }

    /// From the first slot of `span` that is past its bound to the last.
    pub fn lacking(&self, span: Span, now: Timestamp) -> Option<Range<i64>> {
        self.stale(span, now).into_iter().reduce(|first, last| first.start..last.end)
    }

    pub fn is_paused(&self, now: Timestamp) -> bool {
        self.backoff.is_paused(now)
    }

    /// The wanted slots inside `part` that must be fetched now, if they are to stay within their
    /// bound: the newest of them, and with them the neighbours that would soon follow. The fetch
    /// may have to wait so long for another to end.
    fn due(
        &self,
        part: Span,
        now: Timestamp,
        bound: Duration,
        horizon: Timestamp,
        wait_secs: f64,
    ) -> Option<Range<i64>> {
        self.want.slots.within(part).rev().find_map(|wanted| {
            let soon = self.stale(wanted, horizon);
            let run = soon.last().map_or(0, |slots| slots.end - slots.start);
            let lead = LEAST_LEAD
                + Duration::from_millis(((1.5 * self.fetch_secs(run) + wait_secs) * 1e3) as i64);
            let newest = self.stale(
                wanted,
                horizon.min(now + lead.min(Duration::from_micros(bound.micros() / 2))),
            );
            let newest = newest.last()?;
            let with_neighbours = soon.into_iter().find(|slots| slots.contains(&newest.start))?;
            let start = with_neighbours.start.max(newest.end - self.slots_at_once());
            Some(start..with_neighbours.end.min(start + self.slots_at_once()))
        })
    }

    /// Of the settled slots. What the last check has vouched for is left to the next.
    pub fn due_history(&self, end: Timestamp, now: Timestamp) -> Option<Range<i64>> {
        let vouched_until = Some(self.checked + RECENT_BOUND).filter(|it| *it > now + LEAST_LEAD);
        let horizon = vouched_until.unwrap_or(now + RECENT_BOUND);
        self.due(Span::before(end), now, RECENT_BOUND, horizon, 2.0 * FETCH_SECS)
    }

    /// Of the newest slots, with those just before that the last check could not vouch for.
    /// That costs next to nothing more, and spares them a fetch of their own.
    pub fn due_tail(&self, start: Timestamp, now: Timestamp, wait_secs: f64) -> Option<Range<i64>> {
        let slots =
            self.due(Span::since(start), now, UNSETTLED_BOUND, now + UNSETTLED_BOUND, wait_secs)?;
        let grid = self.recording.grid();
        let is_unvouched = |slot: &i64| {
            self.freshness.as_of(grid.point(*slot)).is_some_and(|it| it < self.checked)
        };
        let first = (slots.end - 2 * FEW_SLOTS..slots.start).find(is_unvouched);
        Some(first.unwrap_or(slots.start)..slots.end)
    }

    /// Keeps the slots, but for those that a later fetch has brought meanwhile.
    pub fn store(&mut self, supply: Supply<'_>, as_of: Timestamp) -> Result<(), StorageError> {
        let grid = self.recording.grid();
        let slots: Vec<_> = (supply.first_slot..).take(supply.slots).collect();
        let is_news =
            |slot: &i64| self.freshness.as_of(grid.point(*slot)).is_none_or(|kept| kept <= as_of);
        let runs = slots.chunk_by(|a, b| is_news(a) == is_news(b)).filter(|run| is_news(&run[0]));
        for run in runs.map(|run| run[0]..run[run.len() - 1] + 1).collect::<Vec<_>>() {
            self.recording.supply(run.clone(), supply)?;
            self.freshness.record(grid.span(run), as_of);
        }
        self.has_huge_values |= supply.values.iter().any(|value| value.abs() > 1e300);
        Ok(())
    }

    /// If the origin refused that many slots, the next fetches ask for fewer.
    pub fn back_off(&mut self, now: Timestamp, refused_slots: Option<i64>) {
        self.backoff.fail(now);
        if let Some(slots) = refused_slots.filter(|slots| *slots > FEW_SLOTS) {
            self.most_slots = slots / 2;
        }
    }

    /// Frees its memory, and leaves it empty for a while.
    pub fn evict(&mut self, now: Timestamp) {
        self.recording = Recording::new(self.recording.view().clone());
        self.freshness = Freshness::default();
        self.backoff.pause_longest(now);
    }

    /// Drops what is past its bound. Says whether anything is left or wanted.
    pub fn tidy(&mut self, now: Timestamp) -> Result<bool, StorageError> {
        self.freshness.forget_expired(now);
        self.recording.retain(|tile| self.freshness.holds_any_of(tile))?;
        Ok(!self.freshness.is_empty() || !self.want.slots.is_empty() || self.is_paused(now))
    }
}
