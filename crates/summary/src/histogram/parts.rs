//! A histogram as a sender describes it, and the checks that it must pass.

use super::bounds::{FINEST_SCHEMA, ORIGIN, coarser};
use super::{CUSTOM_SCHEMA, Hint, HistogramBuf};

#[derive(Clone, Debug, Default)]
pub struct HistogramParts {
    pub count: f64,
    pub sum: f64,
    pub is_gauge: bool,
    /// From -4 to 52, or [`CUSTOM_SCHEMA`]. Buckets finer than those of schema 8 are joined.
    pub schema: i32,
    pub zero_threshold: f64,
    pub zero_count: f64,
    /// Each bucket's index and count, by ascending index. Bucket `i` ends at 2^(`i` × 2^-`schema`).
    pub positive: Vec<(i32, f64)>,
    pub negative: Vec<(i32, f64)>,
    /// With the custom schema, positive bucket `i` ends at bound `i`, and one more at infinity.
    pub custom_bounds: Vec<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidHistogram {
    #[error("its schema is neither -53 nor between -4 and 52")]
    Schema,
    #[error("a count or its zero threshold is negative")]
    Negative,
    #[error("its spans do not match its buckets, overlap, or reach too far")]
    Spans,
    #[error("its custom bounds do not ascend, or end with +Inf")]
    Bounds,
    #[error("it mixes custom bounds with a zero bucket, negative buckets or an exponential schema")]
    MixedSchemas,
    #[error("its count is not the sum of its buckets")]
    Count,
    #[error("it is larger than 1 MiB")]
    TooLarge,
}

impl HistogramParts {
    pub fn build(&self) -> Result<HistogramBuf, InvalidHistogram> {
        let mut histogram = HistogramBuf::default();
        self.build_into(&mut histogram).map(|()| histogram)
    }

    pub fn build_into(&self, histogram: &mut HistogramBuf) -> Result<(), InvalidHistogram> {
        self.check()?;
        let schema = self.schema.min(FINEST_SCHEMA.into());
        // These two can become values of a column, where some NaNs have a meaning.
        [histogram.count, histogram.sum] =
            [self.count, self.sum].map(|total| if total.is_nan() { f64::NAN } else { total });
        histogram.hint = if self.is_gauge { Hint::Gauge } else { Hint::NotReset };
        histogram.schema = schema as i8;
        histogram.zero_threshold = self.zero_threshold;
        histogram.bounds.clone_from(&self.custom_bounds);
        histogram.clear_buckets();
        let key = |index: i32| match coarser(index.into(), (self.schema - schema) as u32) {
            index if index.abs() < ORIGIN.into() => Ok(ORIGIN + index as i32),
            _ => Err(InvalidHistogram::Spans),
        };
        for (index, count) in self.negative.iter().rev() {
            histogram.push_bucket(-key(*index)?, *count);
        }
        histogram.push_bucket(0, self.zero_count);
        for (index, count) in &self.positive {
            histogram.push_bucket(key(*index)?, *count);
        }
        Ok(())
    }

    fn check(&self) -> Result<(), InvalidHistogram> {
        let require = |holds: bool, otherwise| holds.then_some(()).ok_or(otherwise);
        let (sides, bounds) = ([&self.negative, &self.positive], &self.custom_bounds);
        let mut counts = sides.into_iter().flatten().map(|(_, count)| count);
        let negative = self.count < 0.0 || self.zero_count < 0.0 || counts.any(|n| *n < 0.0);
        require(!negative && self.zero_threshold >= 0.0, InvalidHistogram::Negative)?;
        let ascend = sides.iter().all(|side| side.is_sorted_by(|a, b| a.0 < b.0));
        require(ascend, InvalidHistogram::Spans)?;
        if self.schema != i32::from(CUSTOM_SCHEMA) {
            require((-4..=52).contains(&self.schema), InvalidHistogram::Schema)?;
            return require(bounds.is_empty(), InvalidHistogram::MixedSchemas);
        }
        let only_positive =
            self.negative.is_empty() && self.zero_count == 0.0 && self.zero_threshold == 0.0;
        require(only_positive, InvalidHistogram::MixedSchemas)?;
        let ends_finite = bounds.last().is_none_or(|last| *last < f64::INFINITY);
        require(bounds.is_sorted_by(|a, b| a < b) && ends_finite, InvalidHistogram::Bounds)?;
        let bounded =
            |(index, _): &(i32, f64)| (0..=bounds.len() as i64).contains(&(*index).into());
        require(self.positive.iter().all(bounded), InvalidHistogram::Spans)
    }
}
