//! Sizes sketches for a target. Where no size meets it, the caller falls back on an exact state.

use crate::{Accuracy, Real, StateKind, Statistic};

/// For a target that names none.
pub const FAILURE_PROBABILITY: f64 = 0.01;

/// Finer buckets would take more memory than the values that they stand for.
const FINEST_QUANTILES: f64 = 1e-4;
/// With few registers the error is far from normal. The largest sketch takes 2 MiB.
const PRECISIONS: std::ops::RangeInclusive<u8> = 10..=21;
/// A merged HyperLogLog's standard error, times the root of its number of registers.
const STANDARD_ERROR: f64 = 1.04;
/// The library's empirical fit: in 99% of trials a KLL's rank error is below 2.296 / k^0.9723.
const KLL_FIT: (f64, f64) = (2.296, 0.9723);
const DEVIATIONS_AT_99_PERCENT: f64 = 2.576;
/// The fit was not made for the very smallest sketches.
const LEAST_K: f64 = 32.0;
const MOST_COUNTERS: f64 = 1e6;

/// The probability with which a target may be missed.
pub fn chance(given: Option<Real>) -> f64 {
    given.map_or(FAILURE_PROBABILITY, Real::get)
}

/// The smallest sketch that yields the statistic within the target.
pub fn smallest(statistic: Statistic, target: Accuracy) -> Option<StateKind> {
    match (statistic, target) {
        (Statistic::Quantile(_) | Statistic::MidQuantile(_), Accuracy::Relative { error, .. }) => {
            values_within(error.get())
        }
        (
            Statistic::Quantile(_) | Statistic::MidQuantile(_),
            Accuracy::Rank { error, failure_probability },
        ) => ranks_within(error.get(), chance(failure_probability)),
        (Statistic::Distinct, Accuracy::Relative { error, failure_probability }) => {
            distinct_within(error.get(), chance(failure_probability))
        }
        (Statistic::Frequent(k), Accuracy::Rank { error, .. }) => {
            let counters = error.get().recip().ceil().max(k.into());
            let sketch = StateKind::FrequentItems { counters: counters as u32 };
            (counters <= MOST_COUNTERS).then_some(sketch)
        }
        _ => None,
    }
}

fn values_within(error: f64) -> Option<StateKind> {
    (error >= FINEST_QUANTILES).then(|| StateKind::DdSketch { error: error.min(0.5).into() })
}

/// The error is a sum of fair coin flips, so its tails fall as those of a normal error do.
fn ranks_within(error: f64, failure_probability: f64) -> Option<StateKind> {
    let deviations = (-2.0 * failure_probability.min(FAILURE_PROBABILITY).ln()).sqrt();
    let (factor, exponent) = KLL_FIT;
    let k = (factor * deviations / DEVIATIONS_AT_99_PERCENT / error).powf(exponent.recip());
    u16::try_from(k.ceil().max(LEAST_K) as u64).ok().map(|k| StateKind::Kll { k })
}

fn distinct_within(error: f64, failure_probability: f64) -> Option<StateKind> {
    let suffices = |precision: &u8| {
        let deviations = error * f64::from(1u32 << precision).sqrt() / STANDARD_ERROR;
        normal_tails(deviations) <= failure_probability
    };
    PRECISIONS.into_iter().find(suffices).map(|precision| StateKind::HyperLogLog { precision })
}

/// Mills's upper bound on the probability of a normal error beyond `deviations`, either way.
fn normal_tails(deviations: f64) -> f64 {
    (2.0 / std::f64::consts::PI).sqrt() * (-deviations * deviations / 2.0).exp() / deviations.abs()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tighter_target_takes_more_registers_and_at_last_the_exact_state() {
        let precision = |precision| Some(StateKind::HyperLogLog { precision });
        assert_eq!(distinct_within(0.05, 0.05), precision(11));
        assert_eq!(distinct_within(0.02, 0.01), precision(15));
        assert_eq!(distinct_within(0.0001, 0.01), None);
    }
}
