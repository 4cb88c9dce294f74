//! What a track's fetches cost the origin, and how much upkeep its requests pay for.

use panewise_engine::Supply;
use panewise_model::{Duration, Span, Timestamp};
use panewise_summary::is_absent;

use super::{FETCH_SECS, FEW_SLOTS, Track, Upkeep};
use crate::freshness::{OLD_BOUND, RECENT, RECENT_BOUND, UNSETTLED, UNSETTLED_BOUND};

/// Costs are estimates, and doing no harm matters more than a marginal gain.
pub const MARGIN: f64 = 1.25;
/// One slow fetch of the newest slots may have met a busy moment, so this many are waited for.
const FEWEST_FETCHES: u8 = 3;
const TRIAL_SHARE: f64 = 0.25;
const MOST_POINTS: usize = 1 << 20;

/// A slow request may only have waited for its turn, so estimates rise slower than they fall.
pub fn blend(known_secs: Option<f64>, secs: f64) -> f64 {
    known_secs.map_or(secs, |known| secs.min(known * 0.8 + secs * 0.2))
}

impl Track {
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

    pub(super) fn slots_at_once(&self) -> i64 {
        // The first fetch is small, since nothing is known of the number of groups.
        let Some(base) = self.base_secs else { return FEW_SLOTS };
        let by_size = (MOST_POINTS / self.recording.group_count().max(1)) as i64;
        let per_slot = self.secs_per_slot.unwrap_or(base / 32.0);
        let by_time = (FETCH_SECS.max(base * 8.0) / per_slot) as i64;
        by_size.min(by_time).min(self.most_slots).max(FEW_SLOTS)
    }

    /// Takes the origin's time for a fetch that succeeded.
    pub fn note_fetch(&mut self, supply: Supply<'_>, secs: f64, now: Timestamp) {
        self.backoff.succeed();
        self.measured = now;
        // Slots from before the origin's data cost nothing, and say nothing of the others.
        let has_values = |slot: &usize| {
            supply.values.iter().skip(*slot).step_by(supply.slots).any(|it| !is_absent(*it))
        };
        let slots = match (0..supply.slots).filter(has_values).count() {
            0 if self.recording.group_count() > 0 => return,
            0 => supply.slots,
            some => some,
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
}
