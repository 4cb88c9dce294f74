//! What `rate`, `increase` and `delta` need to know of a window.

use bytemuck::{Pod, Zeroable};
use panewise_model::{SeriesFunction, Span, Statistic, Timestamp};
use serde::{Deserialize, Serialize};

use crate::cell::{Cell, plain_encoding};
use crate::{ABSENT, Samples};

#[derive(Clone, Copy, Debug, Default, Pod, Zeroable, Serialize, Deserialize)]
#[repr(C)]
pub struct Counter {
    count: u64,
    first_micros: i64,
    first: f64,
    last_micros: i64,
    last: f64,
    /// The sum of the values just before each reset.
    correction: f64,
}

/// Each reset: the position after it, and the value that it lost.
#[inline]
pub fn resets(values: &[f64]) -> impl Iterator<Item = (usize, f64)> {
    (1..values.len()).filter(|at| values[*at] < values[at - 1]).map(|at| (at, values[at - 1]))
}

impl Counter {
    #[inline]
    pub fn new(samples: Samples<'_>, correction: f64) -> Self {
        let Some(last) = samples.len().checked_sub(1) else { return Self::default() };
        Self {
            count: samples.len() as u64,
            first_micros: samples.times[0].micros(),
            first: samples.values[0],
            last_micros: samples.times[last].micros(),
            last: samples.values[last],
            correction,
        }
    }

    pub fn len(&self) -> u64 {
        self.count
    }

    pub fn last_time(&self) -> Option<Timestamp> {
        (self.count > 0).then(|| Timestamp::from_micros(self.last_micros))
    }

    /// The value of a function whose pane state is a counter, given all of `window`'s samples.
    #[inline(always)]
    pub fn apply(&self, function: SeriesFunction, window: Span) -> f64 {
        match function {
            SeriesFunction::Last if self.count > 0 => self.last,
            _ if self.count < 2 => ABSENT,
            _ => {
                let lost = if function == SeriesFunction::Delta { 0.0 } else { self.correction };
                let change = self.last - self.first + lost;
                change * self.stretch(function, window, change)
            }
        }
    }

    /// The factor that stretches the sampled `change` to the window's ends, or by half an interval
    /// where the series seems to start or stop inside it. A counter is never stretched below zero.
    #[inline(always)]
    pub fn stretch(&self, function: SeriesFunction, window: Span, change: f64) -> f64 {
        let is_counter = function != SeriesFunction::Delta;
        let (first, last) =
            (Timestamp::from_micros(self.first_micros), Timestamp::from_micros(self.last_micros));
        let sampled = (last - first).secs_f64();
        let interval = sampled / (self.count - 1) as f64;
        let reach = |gap: f64| if gap >= interval * 1.1 { interval / 2.0 } else { gap };

        let mut before = reach((first - (window.last() - window.length())).secs_f64());
        if is_counter && change > 0.0 && self.first >= 0.0 {
            before = before.min(sampled * (self.first / change));
        }
        let after = reach((window.last() - last).secs_f64());
        let mut stretch = (sampled + before + after) / sampled;
        if function == SeriesFunction::Rate {
            stretch /= window.length().secs_f64();
        }
        stretch
    }
}

impl Cell for Counter {
    /// A value without a time can only be counted.
    fn add(&mut self, _: f64) {
        self.count += 1;
    }

    fn add_samples(&mut self, samples: Samples<'_>) {
        self.merge(&Self::new(samples, resets(samples.values).map(|(_, lost)| lost).sum()));
    }

    #[inline]
    fn merge(&mut self, later: &Self) {
        if self.count == 0 {
            *self = *later;
        } else if later.count > 0 {
            self.correction +=
                later.correction + if later.first < self.last { self.last } else { 0.0 };
            self.count += later.count;
            (self.last_micros, self.last) = (later.last_micros, later.last);
        }
    }

    fn finish(&mut self, _: Statistic) -> f64 {
        if self.count == 0 { ABSENT } else { self.count as f64 }
    }

    plain_encoding!();
}
