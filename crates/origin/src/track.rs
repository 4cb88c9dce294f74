//! One expression's values on one grid, as the origin gave them, and what it costs to keep them.

use std::ops::Range;
use std::sync::Arc;

use panewise_engine::{Recording, StorageError, Supply};
use panewise_model::{
    Derived, Duration, Filter, Grid, Keys, Layout, SeriesFunction, Source, Span, Spans, StateKind,
    Timestamp, View,
};
use panewise_summary::is_absent;

use crate::freshness::{Freshness, OLD_BOUND, RECENT, RECENT_BOUND, UNSETTLED, UNSETTLED_BOUND};
use crate::prometheus::Selector;

/// A fetch of this many slots costs about what one of a single slot does.
pub const FEW_SLOTS: i64 = 12;
/// A longer fill is cut up, so that it neither holds up other tracks nor exceeds the origin's limits.
const FETCH_SECS: f64 = 3.0;
const MOST_SLOTS: i64 = 4_096;
const MOST_POINTS: usize = 1 << 20;
const LEAST_LEAD: Duration = Duration::from_secs(1);
const LONGEST_BACKOFF: Duration = Duration::from_mins(5);
/// Costs are estimates, and doing no harm matters more than a marginal gain.
pub const MARGIN: f64 = 1.25;
/// One slow fetch of the newest slots may have met a busy moment, so this many are waited for.
const FEWEST_FETCHES: u8 = 3;
const TRIAL_SHARE: f64 = 0.25;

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
    backoff: Duration,
    resumes: Timestamp,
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
            backoff: Duration::ZERO,
            resumes: Timestamp::MIN,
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
        now < self.resumes
    }

    /// The origin's time for a fetch, as far as it is known.
    pub fn fetch_secs(&self, slots: i64) -> f64 {
        let per_slot = self.secs_per_slot.unwrap_or(self.want.secs_per_slot);
        self.base_secs.unwrap_or(0.0) + per_slot * (slots - FEW_SLOTS).max(0) as f64
    }

    /// Settles on the most that costs the origin less than it is spared, plus `free` seconds a second.
    pub fn choose_upkeep(&mut self, now: Timestamp, free: f64) {
        let budget = (self.want.spared + free) / MARGIN;
        self.upkeep = self.affordable_upkeep(now, budget);
        self.is_declined = self.want.repeats && self.upkeep == Upkeep::None;
        // Fetches that were slow may have met a busy moment. Trying again takes a part of the budget.
        let trial_secs = self.fetch_secs(self.wanted_slots(Span::ALL));
        if self.upkeep == Upkeep::None
            && (now - self.measured).secs_f64() * budget * TRIAL_SHARE > trial_secs
        {
            (self.base_secs, self.secs_per_slot) = (None, None);
        }
    }

    pub fn wanted_slots(&self, part: Span) -> i64 {
        let secs: f64 = self.want.slots.within(part).map(|span| span.length().secs_f64()).sum();
        (secs / self.recording.grid().step().secs_f64()).ceil() as i64
    }

    fn affordable_upkeep(&self, now: Timestamp, budget: f64) -> Upkeep {
        let step = self.recording.grid().step();
        let renewing = |part: Span, bound: Duration| {
            let slots = self.wanted_slots(part);
            if slots == 0 { 0.0 } else { self.fetch_secs(slots) / bound.secs_f64() }
        };
        let refetching = renewing(Span::since(now - RECENT), RECENT_BOUND);
        // The newest slots are fetched once more, since no check came before their last fetch.
        let checking = |share| refetching * share + self.fetch_secs(0) / RECENT_BOUND.secs_f64();
        let history = self.recheck_share.map_or(refetching, checking)
            + renewing(Span::before(now - RECENT), OLD_BOUND);
        // A long step has an unsettled slot for only a part of the time.
        let unsettled_share = ((UNSETTLED + UNSETTLED_BOUND).secs_f64() / step.secs_f64()).min(1.0);
        let tail = renewing(Span::since(now - UNSETTLED - step), UNSETTLED_BOUND) * unsettled_share;
        let tail = if self.small_fetches < FEWEST_FETCHES { tail.min(budget / 2.0) } else { tail };
        match budget {
            _ if !self.want.repeats => Upkeep::None,
            budget if history + tail <= budget => Upkeep::Whole,
            budget if history <= budget => Upkeep::History,
            _ => Upkeep::None,
        }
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

    fn slots_at_once(&self) -> i64 {
        // The first fetch is small, since nothing is known of the number of groups.
        let Some(base) = self.base_secs else { return FEW_SLOTS };
        let by_size = (MOST_POINTS / self.recording.group_count().max(1)) as i64;
        let per_slot = self.secs_per_slot.unwrap_or(base / 32.0);
        let by_time = (FETCH_SECS.max(base * 8.0) / per_slot) as i64;
        by_size.min(by_time).min(self.most_slots).max(FEW_SLOTS)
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

    /// Takes the origin's time for a fetch that succeeded.
    pub fn note_fetch(&mut self, supply: Supply<'_>, secs: f64, now: Timestamp) {
        (self.backoff, self.measured) = (Duration::ZERO, now);
        // Slots from before the origin's data cost nothing, and say nothing of the others.
        let has_values = |slot: &usize| {
            supply.values.iter().skip(*slot).step_by(supply.slots).any(|it| !is_absent(*it))
        };
        let slots = match (0..supply.slots).filter(has_values).count() {
            0 if self.recording.group_count() > 0 => return,
            0 => supply.slots,
            some => some,
        };
        // A slow fetch may only have waited for its turn, so estimates rise slower than they fall.
        let blend = |known: Option<f64>, new: f64| {
            known.map_or(new, |known| new.min(known * 0.8 + new * 0.2))
        };
        match slots as i64 - FEW_SLOTS {
            ..=0 => {
                self.base_secs = Some(blend(self.base_secs, secs));
                self.small_fetches = self.small_fetches.saturating_add(1);
            }
            more if more >= FEW_SLOTS => {
                let per_slot = (secs - self.base_secs.unwrap_or(0.0)).max(0.0) / more as f64;
                self.secs_per_slot = Some(blend(self.secs_per_slot, per_slot));
            }
            _ => {}
        }
    }

    /// If the origin refused that many slots, the next fetches ask for fewer.
    pub fn back_off(&mut self, now: Timestamp, refused_slots: Option<i64>) {
        self.backoff = (self.backoff * 2).clamp(Duration::from_secs(1), LONGEST_BACKOFF);
        self.resumes = now + self.backoff;
        if let Some(slots) = refused_slots.filter(|slots| *slots > FEW_SLOTS) {
            self.most_slots = slots / 2;
        }
    }

    /// Frees its memory, and leaves it empty for a while.
    pub fn evict(&mut self, now: Timestamp) {
        self.recording = Recording::new(self.recording.view().clone());
        self.freshness = Freshness::default();
        self.resumes = now + LONGEST_BACKOFF;
    }

    /// Drops what is past its bound. Says whether anything is left or wanted.
    pub fn tidy(&mut self, now: Timestamp) -> Result<bool, StorageError> {
        self.freshness.forget_expired(now);
        self.recording.retain(|tile| self.freshness.holds_any_of(tile))?;
        Ok(!self.freshness.is_empty() || !self.want.slots.is_empty() || self.is_paused(now))
    }
}
