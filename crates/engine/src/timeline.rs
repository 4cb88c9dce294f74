//! A source's own clock, and the horizons that trail it.

use panewise_model::{Duration, Grid, Span, Spans, Timestamp};
use serde::{Deserialize, Serialize};

/// The horizons move only forward and only when a commit is applied, so replay moves them alike.
#[derive(Clone, Serialize, Deserialize)]
pub struct Timeline {
    /// From the oldest sample ever stored to the newest.
    pub data: Span,
    /// Every timestamp is a multiple of this.
    pub resolution: Duration,
    /// The newest timestamp, but never past the wall clock.
    pub clock: Timestamp,
    /// What lies before this has outlived the retention, and counts as deleted.
    pub expired_before: Timestamp,
    /// Where raw data was dropped in favour of views. It still counts.
    pub not_retained: Span,
    /// Where samples were refused for being too late.
    pub incomplete: Spans,
}

impl Default for Timeline {
    fn default() -> Self {
        Self {
            data: Span::EMPTY,
            resolution: Duration::from_millis(1),
            clock: Timestamp::MIN,
            expired_before: Timestamp::MIN,
            not_retained: Span::EMPTY,
            incomplete: Spans::default(),
        }
    }
}

impl Timeline {
    pub fn advance(&mut self, written: Span, wall_clock: Timestamp, retention: Duration) {
        self.data = self.data.hull(written);
        self.clock = self.clock.max(self.data.last().min(wall_clock));
        self.expired_before = self.expired_before.max(self.clock - retention);
        self.incomplete.remove(Span::before(self.expired_before));
    }

    /// Marks the whole second, which bounds how many spans a stream of refusals can make.
    pub fn mark_incomplete(&mut self, time: Timestamp) {
        let seconds = Grid::new(Duration::from_secs(1), Duration::TICK);
        self.incomplete.insert(seconds.span(seconds.slots_touching(Span::inclusive(time, time))));
    }

    /// From the retention's horizon to the clock.
    pub fn past(&self) -> Span {
        Span::inclusive(self.expired_before, self.clock)
    }

    /// Where samples that count may lie.
    pub fn retained(&self) -> Span {
        self.data.intersect(Span::since(self.expired_before))
    }

    /// Where samples that no longer count may lie.
    pub fn expired(&self) -> Span {
        self.data.intersect(Span::before(self.expired_before))
    }

    /// Whether samples in `span` may have expired, or been refused for being too late.
    pub fn has_lost(&self, span: Span) -> bool {
        self.expired().overlaps(span) || self.incomplete.overlaps(span)
    }

    /// A cell that straddles the retention's horizon holds expired samples. Raw data can leave them
    /// out; without it they stay until the whole cell has expired.
    pub fn cuts_exactly(&self) -> bool {
        self.dropped().is_empty()
    }

    /// Whether a timestamp that counts can lie in `span`.
    pub fn may_hold(&self, span: Span) -> bool {
        let (ticks, span) =
            (Grid::new(self.resolution, Duration::ZERO), span.intersect(self.retained()));
        span.contains(ticks.point(ticks.next_slot(span.start)))
    }

    /// The longest span that can hold just the same timestamps: in seconds, `<= 59` is `< 60`, and
    /// an end after the newest one is no end.
    pub fn widest_equal(&self, span: Span) -> Span {
        let (ticks, span) = (Grid::new(self.resolution, Duration::ZERO), span.intersect(Span::ALL));
        Span::new(
            ticks.point(ticks.next_slot(span.start) - 1) + Duration::TICK,
            if span.end >= self.data.end {
                Timestamp::MAX
            } else {
                ticks.point(ticks.next_slot(span.end))
            },
        )
    }

    /// The part of [`Self::retained`] where a metric's samples can still be read.
    pub fn raw(&self) -> Span {
        self.retained().intersect(Span::since(self.not_retained.end))
    }

    /// The part of [`Self::retained`] that only views know.
    pub fn dropped(&self) -> Span {
        self.retained().intersect(self.not_retained)
    }
}
