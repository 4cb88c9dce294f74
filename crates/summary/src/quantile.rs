//! Exact quantiles.

use panewise_model::Statistic;
use serde::{Deserialize, Serialize};

use crate::cell::{Cell, float_scalar, serde_encoding};
use crate::quantiles::{continuous_quantile, continuous_share};
use crate::{ABSENT, Samples, Scalar};

/// The `q`-quantile, interpolated between ranks, with NaN below every number. Reorders `values`.
///
/// `q` below 0 gives −∞ and above 1 gives +∞.
pub fn quantile(values: &mut [f64], q: f64) -> f64 {
    let count = values.len();
    sample_quantile(count as u64, q, |lower| {
        let lower = lower as usize;
        if lower + 2 >= count {
            // High quantiles of few values are the usual case, and need only the two largest.
            let (second, largest) = two_largest(values);
            [if lower + 1 == count { largest } else { second }, largest]
        } else {
            let (_, below, rest) =
                values.select_nth_unstable_by_key(lower, |value| order_key(*value));
            let above = rest.iter().copied().min_by_key(|value| order_key(*value));
            [*below, above.unwrap_or(*below)]
        }
    })
}

/// For a `q` that is not between 0 and 1, the quantile of any values: NaN, −∞ or +∞.
#[inline]
pub fn quantile_out_of_range(q: f64) -> Option<f64> {
    if (0.0..=1.0).contains(&q) {
        return None;
    }
    Some(if q.is_nan() { f64::NAN } else { f64::INFINITY.copysign(q) })
}

/// `around` gives the values at a rank and at the next, or twice the last.
#[inline]
pub fn sample_quantile(count: u64, q: f64, around: impl FnOnce(u64) -> [f64; 2]) -> f64 {
    if count == 0 {
        return ABSENT;
    }
    if let Some(value) = quantile_out_of_range(q) {
        return value;
    }
    let rank = q * (count - 1) as f64;
    let lower = rank as u64;
    let ([below, above], weight) = (around(lower), rank - lower as f64);
    below * (1.0 - weight) + above * weight
}

/// An integer that orders as the value does.
#[inline]
pub fn order_key(value: f64) -> i64 {
    if value.is_nan() { i64::MIN } else { flip_negative(value.to_bits() as i64) }
}

#[inline]
pub fn from_order_key(key: i64) -> f64 {
    f64::from_bits(flip_negative(key) as u64)
}

/// Makes a float's bits order as the float does. It is its own inverse, and maps `i64::MIN` to a NaN.
#[inline]
fn flip_negative(bits: i64) -> i64 {
    bits ^ ((bits >> 63) & i64::MAX)
}

fn two_largest(values: &[f64]) -> (f64, f64) {
    let keys = values.iter().map(|value| order_key(*value));
    let (second, largest) = keys.fold((i64::MIN, i64::MIN), |(second, largest), key| {
        (second.max(key.min(largest)), largest.max(key))
    });
    (from_order_key(second), from_order_key(largest))
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Values(Vec<f64>);

impl Cell for Values {
    #[inline]
    fn add(&mut self, value: f64) {
        self.0.push(value);
    }

    fn add_samples(&mut self, samples: Samples<'_>) {
        self.0.extend_from_slice(samples.values);
    }

    fn merge(&mut self, later: &Self) {
        self.0.extend_from_slice(&later.0);
    }

    fn finish(&mut self, statistic: Statistic) -> f64 {
        match statistic {
            Statistic::Quantile(q) => quantile(&mut self.0, q.get()),
            _ if self.0.is_empty() => ABSENT,
            _ => self.0.len() as f64,
        }
    }

    fn finish_scalar(&mut self, statistic: Statistic) -> Scalar {
        match continuous_share(statistic, self.0.len() as u64) {
            Some(q) => continuous_quantile(&mut self.0, q).map_or(Scalar::Null, Scalar::Float),
            None => float_scalar(self.finish(statistic)),
        }
    }

    fn heap_bytes(&self) -> usize {
        self.0.capacity() * 8
    }

    serde_encoding!();
}
