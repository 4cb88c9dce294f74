//! Sums whose value hardly depends on the order of their terms.

use bytemuck::{Pod, Zeroable};
use panewise_model::Statistic;
use serde::{Deserialize, Serialize};

use crate::ABSENT;
use crate::cell::{Cell, plain_encoding};

/// 2^64. No count of terms up to `HUGE` can overflow, nor any of larger terms divided by this.
const SCALE: f64 = 18_446_744_073_709_551_616.0;
const HUGE: f64 = f64::MAX / SCALE;

#[derive(Clone, Copy, Debug, Default, Pod, Zeroable, Serialize, Deserialize)]
#[repr(C)]
pub struct Sum {
    rounded: f64,
    /// What rounding has taken from `rounded`.
    lost: f64,
    /// Huge and non-finite terms, divided by `SCALE`, so that an average never overflows.
    huge: f64,
    count: f64,
}

impl Sum {
    /// Knuth's error-free addition.
    #[inline]
    fn add_ordinary(&mut self, term: f64) {
        let sum = self.rounded + term;
        let taken = sum - self.rounded;
        self.lost += (self.rounded - (sum - taken)) + (term - taken);
        self.rounded = sum;
    }

    #[inline]
    pub fn total(&self) -> f64 {
        self.huge * SCALE + (self.rounded + self.lost)
    }
}

impl Cell for Sum {
    #[inline]
    fn add(&mut self, value: f64) {
        if value.abs() <= HUGE {
            self.add_ordinary(value);
        } else {
            self.huge += value / SCALE;
        }
        self.count += 1.0;
    }

    #[inline]
    fn merge(&mut self, later: &Self) {
        self.add_ordinary(later.rounded);
        self.lost += later.lost;
        self.huge += later.huge;
        self.count += later.count;
    }

    /// What large terms have rounded away stays lost when they leave. So a sum that shrinks into
    /// a lower band of 16 binary digits is spoiled, unless nothing at all is left.
    fn retract(&mut self, gone: &Self) -> bool {
        let band = |value: f64| (value.abs().to_bits() >> 52) / 16;
        let before = band(self.total()).max(band(gone.total()));
        self.merge(&Self {
            rounded: -gone.rounded,
            lost: -gone.lost,
            huge: 0.0,
            count: -gone.count,
        });
        let keeps_precision = match self.count {
            0.0 => self.total() == 0.0,
            _ => band(self.total()) >= before,
        };
        keeps_precision && gone.huge == 0.0 && self.huge == 0.0
    }

    #[inline]
    fn finish(&mut self, statistic: Statistic) -> f64 {
        let value = match statistic {
            Statistic::Count => self.count,
            Statistic::Avg => {
                self.huge / self.count * SCALE + (self.rounded + self.lost) / self.count
            }
            _ => self.total(),
        };
        if self.count == 0.0 { ABSENT } else { value }
    }

    plain_encoding!();
}
