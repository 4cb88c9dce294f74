//! Exact sums of integers, whatever the order of their terms.

use bytemuck::{Pod, Zeroable};
use panewise_model::{Statistic, Timestamp};

use crate::Scalar;
use crate::cell::{Cell, plain_encoding};

#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct IntegerSum {
    wrapped: i128,
    /// How often `wrapped` has overflowed upward, less how often downward.
    wraps: i64,
    count: u64,
}

impl IntegerSum {
    #[inline]
    fn add_term(&mut self, term: i128) {
        let (sum, overflowed) = self.wrapped.overflowing_add(term);
        self.wrapped = sum;
        if overflowed {
            self.wraps += term.signum() as i64;
        }
    }
}

impl Cell for IntegerSum {
    #[inline]
    fn add_scalar(&mut self, _: Timestamp, value: Scalar<&str>) {
        if let Scalar::Integer(term) = value {
            self.add_term(term);
            self.count += 1;
        }
    }

    #[inline]
    fn merge(&mut self, later: &Self) {
        self.add_term(later.wrapped);
        self.wraps += later.wraps;
        self.count = self.count.wrapping_add(later.count);
    }

    fn retract(&mut self, gone: &Self) -> bool {
        let (difference, overflowed) = self.wrapped.overflowing_sub(gone.wrapped);
        self.wrapped = difference;
        self.wraps -= gone.wraps + if overflowed { gone.wrapped.signum() as i64 } else { 0 };
        self.count = self.count.wrapping_sub(gone.count);
        true
    }

    /// An infinity if the sum does not fit.
    fn finish_scalar(&mut self, _: Statistic) -> Scalar {
        match (self.count, self.wraps) {
            (0, _) => Scalar::Null,
            (_, 0) => Scalar::Integer(self.wrapped),
            (_, wraps) => Scalar::Float(f64::INFINITY * wraps as f64),
        }
    }

    plain_encoding!();
}
