//! Evenly spaced instants: endless grids, the steps of one request, and schedules.

use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::{Duration, Span, Timestamp};

/// The instants `phase + k × step`, counted from the epoch. Slot `k` runs from point `k` to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Grid {
    step: Duration,
    phase: Duration,
}

impl Grid {
    /// A step shorter than a tick is taken as one tick.
    pub fn new(step: Duration, phase: Duration) -> Self {
        let step = step.max(Duration::TICK);
        let phase = Duration::from_micros(phase.micros().rem_euclid(step.micros()));
        Self { step, phase }
    }

    pub fn step(self) -> Duration {
        self.step
    }

    pub fn phase(self) -> Duration {
        self.phase
    }

    #[inline]
    pub fn point(self, slot: i64) -> Timestamp {
        Timestamp::EPOCH + self.phase + self.step * slot
    }

    /// The slot that holds `time`.
    #[inline]
    pub fn slot(self, time: Timestamp) -> i64 {
        (time - self.phase).micros().div_euclid(self.step.micros())
    }

    /// The first slot that starts at or after `time`.
    #[inline]
    pub fn next_slot(self, time: Timestamp) -> i64 {
        self.slot(time - Duration::TICK) + 1
    }

    /// The last point at or before `time`.
    pub fn floor(self, time: Timestamp) -> Timestamp {
        self.point(self.slot(time))
    }

    pub fn contains(self, time: Timestamp) -> bool {
        self.floor(time) == time
    }

    /// The slots that lie wholly inside `span`.
    pub fn slots_within(self, span: Span) -> Range<i64> {
        self.next_slot(span.start)..self.slot(span.end)
    }

    /// The slots that share an instant with a span that is not empty.
    pub fn slots_touching(self, span: Span) -> Range<i64> {
        self.slot(span.start)..self.next_slot(span.end)
    }

    pub fn span(self, slots: Range<i64>) -> Span {
        Span::new(self.point(slots.start), self.point(slots.end))
    }

    /// The coarsest grid that holds every point of both.
    pub fn union(self, other: Self) -> Self {
        Self::new(self.step.gcd(other.step).gcd(self.phase - other.phase), self.phase)
    }
}

impl fmt::Display for Grid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "every {}", self.step)?;
        if self.phase != Duration::ZERO {
            write!(f, " at phase {}", self.phase)?;
        }
        Ok(())
    }
}

/// The evaluation times of one request: `count` instants from `first`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Steps {
    pub first: Timestamp,
    pub step: Duration,
    pub count: usize,
}

impl Steps {
    pub fn at(time: Timestamp) -> Self {
        Self { first: time, step: Duration::ZERO, count: 1 }
    }

    /// From `first` to at most `last`; none if `last` is earlier.
    pub fn between(first: Timestamp, last: Timestamp, step: Duration) -> Self {
        let whole_steps = (last - first).micros().div_euclid(step.micros().max(1));
        let count = usize::try_from(whole_steps.saturating_add(1)).unwrap_or(0);
        Self { first, step, count }
    }

    #[inline]
    pub fn time(self, index: usize) -> Timestamp {
        self.first + self.step * index as i64
    }

    pub fn last(self) -> Timestamp {
        self.time(self.count.saturating_sub(1))
    }

    /// The grid that holds them, if the step is not zero.
    pub fn grid(self) -> Grid {
        Grid::new(self.step, self.first - Timestamp::EPOCH)
    }

    /// Those at some positions.
    pub fn part(self, positions: Range<usize>) -> Self {
        Self { first: self.time(positions.start), count: positions.len(), ..self }
    }

    pub fn times(self) -> impl ExactSizeIterator<Item = Timestamp> + Clone {
        (0..self.count).map(move |index| self.time(index))
    }
}

/// Where evaluation times lie, whether a workload declared them or a request brought them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Schedule {
    Once(Timestamp),
    Every(Grid),
}

impl Schedule {
    /// One of the times.
    pub fn anchor(self) -> Timestamp {
        match self {
            Self::Once(time) => time,
            Self::Every(grid) => grid.point(0),
        }
    }

    /// The distance between the times; zero for a single one.
    pub fn step(self) -> Duration {
        match self {
            Self::Once(_) => Duration::ZERO,
            Self::Every(grid) => grid.step(),
        }
    }
}

impl From<Steps> for Schedule {
    fn from(steps: Steps) -> Self {
        if steps.count > 1 { Self::Every(steps.grid()) } else { Self::Once(steps.first) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn grid(step: i64, phase: i64) -> Grid {
        Grid::new(Duration::from_secs(step), Duration::from_secs(phase))
    }

    #[test]
    fn slots_round_the_same_way_before_the_epoch() {
        let span = Span::new(Timestamp::from_secs(-24), Timestamp::from_secs(5));
        assert_eq!(grid(10, 5).slots_within(span), -2..0);
        assert_eq!(grid(10, 5).slots_touching(span), -3..0);
    }

    #[test]
    fn a_union_holds_both_phases() {
        assert_eq!(grid(10, 0).union(grid(15, 0)), grid(5, 0));
        assert_eq!(grid(60, 7).union(grid(60, 37)), grid(30, 7));
    }
}
