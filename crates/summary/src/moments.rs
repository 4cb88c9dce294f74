//! Variance, kept about the mean so that large values do not cancel.

use bytemuck::{Pod, Zeroable};
use panewise_model::Statistic;

use crate::ABSENT;
use crate::cell::{Cell, plain_encoding};

#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Moments {
    count: f64,
    /// The first value. The mean is kept relative to it, which keeps its low digits.
    origin: f64,
    mean: f64,
    squared_deviations: f64,
}

impl Cell for Moments {
    /// Welford's update.
    #[inline]
    fn add(&mut self, value: f64) {
        if self.count == 0.0 {
            self.origin = value;
        }
        let value = value - self.origin;
        let deviation = value - self.mean;
        self.count += 1.0;
        self.mean += deviation / self.count;
        self.squared_deviations += deviation * (value - self.mean);
    }

    /// Chan's formula.
    #[inline]
    fn merge(&mut self, later: &Self) {
        if self.count == 0.0 {
            *self = *later;
        } else if later.count != 0.0 {
            let apart = (later.origin - self.origin) + (later.mean - self.mean);
            let share = later.count / (self.count + later.count);
            self.squared_deviations +=
                later.squared_deviations + apart * apart * self.count * share;
            self.mean += apart * share;
            self.count += later.count;
        }
    }

    #[inline]
    fn finish(&mut self, statistic: Statistic) -> f64 {
        match statistic {
            _ if self.count == 0.0 => ABSENT,
            Statistic::Count => self.count,
            Statistic::StdDev => (self.squared_deviations / self.count).sqrt(),
            _ => self.squared_deviations / self.count,
        }
    }

    plain_encoding!();
}
