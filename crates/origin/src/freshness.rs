//! When each slot was fetched, and so until when it may stand for the origin's answer.

use panewise_model::{Duration, Span, Spans, Timestamp};
use rangemap::RangeMap;

/// Samples this recent may still be on their way to the origin.
pub const UNSETTLED: Duration = Duration::from_mins(1);
pub const RECENT: Duration = Duration::from_mins(120);

/// How long a fetch holds for slots that were unsettled then, for recent ones, and for the rest.
pub const UNSETTLED_BOUND: Duration = Duration::from_secs(10);
pub const RECENT_BOUND: Duration = Duration::from_mins(1);
pub const OLD_BOUND: Duration = Duration::from_mins(60);

/// The time at which the fetch of each slot started.
#[derive(Default)]
pub struct Freshness(RangeMap<Timestamp, Timestamp>);

impl Freshness {
    pub fn record(&mut self, slots: Span, as_of: Timestamp) {
        if !slots.is_empty() {
            self.0.insert(slots.into(), as_of);
        }
    }

    pub fn withdraw(&mut self, slots: Span) {
        if !slots.is_empty() {
            self.0.remove(slots.into());
        }
    }

    pub fn as_of(&self, slot: Timestamp) -> Option<Timestamp> {
        self.0.get(&slot).copied()
    }

    /// The parts of `slots` that were never fetched, or are past their bound at `time`.
    pub fn stale(&self, slots: Span, time: Timestamp) -> Spans {
        let mut stale = Spans::from_iter([slots]);
        let fetches = (!slots.is_empty()).then(|| self.0.overlapping(slots.start..slots.end));
        for (part, as_of) in fetches.into_iter().flatten() {
            let holds_before = match time - *as_of {
                // The wall clock was set back, so the fetch's age is unknown.
                age if age < Duration::ZERO || age > OLD_BOUND => Timestamp::MIN,
                age if age > RECENT_BOUND => (time - RECENT).min(*as_of - UNSETTLED),
                age if age > UNSETTLED_BOUND => *as_of - UNSETTLED,
                _ => Timestamp::MAX,
            };
            stale.remove(Span::new(part.start, part.end.min(holds_before)));
        }
        stale
    }

    pub fn forget_expired(&mut self, now: Timestamp) {
        for span in self.stale(Span::ALL, now).within(Span::ALL) {
            self.withdraw(span);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn holds_any_of(&self, slots: Span) -> bool {
        self.0.overlaps(&slots.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn newer_slots_go_stale_sooner() {
        let at = Timestamp::from_secs;
        let (all, mut freshness) = (Span::new(at(0), at(20_010)), Freshness::default());
        freshness.record(all, at(20_000));
        let stale_from = |secs| freshness.stale(all, at(secs)).within(all).next().map(|s| s.start);
        assert_eq!(stale_from(20_010), None);
        assert_eq!(stale_from(20_011), Some(at(19_940)));
        assert_eq!(stale_from(20_061), Some(at(12_861)));
        assert_eq!(stale_from(23_601), Some(at(0)));
        assert_eq!(stale_from(19_999), Some(at(0)));
    }
}
