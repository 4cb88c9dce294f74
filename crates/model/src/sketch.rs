//! Sizes sketches for a target. Where no size meets it, the caller falls back on an exact state.

use crate::StateKind;

/// For a target that names none.
pub const FAILURE_PROBABILITY: f64 = 0.01;

/// Finer buckets would take more memory than the values that they stand for.
const FINEST_QUANTILES: f64 = 1e-4;
/// With few registers the error is far from normal; the upper end is the library's.
const PRECISIONS: std::ops::RangeInclusive<u8> = 10..=21;
/// A merged HyperLogLog's standard error, times the root of its number of registers.
const STANDARD_ERROR: f64 = 1.04;

pub fn quantiles_within(error: f64) -> Option<StateKind> {
    (error >= FINEST_QUANTILES).then(|| StateKind::DdSketch { error: error.min(0.5).into() })
}

pub fn distinct_within(error: f64, failure_probability: Option<f64>) -> Option<StateKind> {
    let suffices = |precision: &u8| {
        let deviations = error * f64::from(1u32 << precision).sqrt() / STANDARD_ERROR;
        normal_tails(deviations) <= failure_probability.unwrap_or(FAILURE_PROBABILITY)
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
        assert_eq!(distinct_within(0.05, Some(0.05)), precision(11));
        assert_eq!(distinct_within(0.02, None), precision(15));
        assert_eq!(distinct_within(0.0001, None), None);
    }
}
