//! Quantiles and fractions of classic histograms, whose buckets are series with an `le` label.

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use panewise_model::{Labels, LabelsRef, Steps};
use panewise_summary::{ABSENT, is_absent};

use super::{Evaluated, Evaluation};
use crate::matrix::Matrix;
use crate::tree::Estimate;

const BOUND_LABEL: &str = "le";
/// Counts this close, relative to their sum, differ only by rounding.
const SMALL_DELTA: f64 = 1e-12;

#[derive(Clone, Copy)]
struct Bucket {
    bound: f64,
    /// Where its row starts among the matrix's values.
    start: usize,
}

impl Evaluation {
    pub(super) fn histogram(
        &mut self,
        estimate: &Estimate,
        input: Matrix,
        steps: Steps,
    ) -> Evaluated {
        match estimate {
            Estimate::Quantile(q) => {
                let q = self.scalar(q, steps)?;
                estimate_each(input, make_monotonic, |histogram, step| histogram.quantile(q[step]))
            }
            Estimate::Fraction { lower, upper } => {
                let (lower, upper) = (self.scalar(lower, steps)?, self.scalar(upper, steps)?);
                let fraction =
                    |histogram: Histogram<'_>, step| histogram.fraction(lower[step], upper[step]);
                estimate_each(input, |_, _| (), fraction)
            }
        }
    }
}

/// `repair` sees each bucket's row in order of bound, with a row of its own to carry along.
fn estimate_each(
    mut input: Matrix,
    repair: impl Fn(&mut [f64], &mut [f64]),
    estimate: impl Fn(Histogram<'_>, usize) -> f64,
) -> Evaluated {
    let width = input.width;
    let histograms = histograms(&input);
    let mut out = Matrix::with_capacity(histograms.len(), width)?;
    let (mut carried, mut present) = (vec![ABSENT; width], Vec::new());
    for (labels, mut buckets) in histograms {
        sort_and_coalesce(&mut buckets, &mut input);
        carried.fill(ABSENT);
        let mut has_gaps = false;
        for bucket in &buckets {
            let row = &mut input.values[bucket.start..][..width];
            has_gaps |= row.iter().fold(false, |found, count| found | count.is_nan());
            repair(row, &mut carried);
        }
        for (step, out) in out.push(labels)?.iter_mut().enumerate() {
            let counts = &input.values[step..];
            let mut buckets = buckets.as_slice();
            if has_gaps {
                present.clear();
                present.extend(buckets.iter().filter(|bucket| !is_absent(counts[bucket.start])));
                buckets = &present;
            }
            if !buckets.is_empty() {
                *out = estimate(Histogram { buckets, counts }, step);
            }
        }
    }
    out.without_name()
}

/// Series whose bound is missing or is no number belong to no histogram.
fn histograms(input: &Matrix) -> IndexMap<Labels, Vec<Bucket>, RandomState> {
    let mut histograms: IndexMap<Labels, Vec<Bucket>, RandomState> = IndexMap::default();
    let mut buffer = String::new();
    for (row, labels) in input.labels.iter().enumerate() {
        let Ok(bound) = labels.get(BOUND_LABEL).parse() else { continue };
        let bucket = Bucket { bound, start: row * input.width };
        let rest =
            LabelsRef::encode(labels.iter().filter(|(name, _)| *name != BOUND_LABEL), &mut buffer);
        match histograms.get_mut(&rest) {
            Some(buckets) => buckets.push(bucket),
            None => drop(histograms.insert(rest.to_labels(), vec![bucket])),
        }
    }
    histograms
}

/// Adds up buckets whose bounds are spellings of one number, such as `1` and `1.0`.
fn sort_and_coalesce(buckets: &mut Vec<Bucket>, input: &mut Matrix) {
    buckets.sort_by(|a, b| a.bound.total_cmp(&b.bound));
    buckets.dedup_by(|repeat, kept| {
        if repeat.bound != kept.bound {
            return false;
        }
        for step in 0..input.width {
            let more = input.values[repeat.start + step];
            let count = &mut input.values[kept.start + step];
            if !is_absent(more) {
                *count = if is_absent(*count) { more } else { *count + more };
            }
        }
        true
    });
}

/// Gives a bucket the count of the one below where it is smaller, or larger only by rounding.
#[inline]
fn make_monotonic(row: &mut [f64], below: &mut [f64]) {
    for (count, below) in row.iter_mut().zip(below) {
        let size = count.abs() + below.abs();
        let tolerance = SMALL_DELTA * if size < f64::MAX { size } else { f64::MAX };
        // False if either is absent, as that is a NaN.
        let level = *count - *below < tolerance;
        *count = if level { *below } else { *count };
        *below = if is_absent(*count) { *below } else { *count };
    }
}

/// The cumulative buckets that one histogram has at one step: at least one, in order.
#[derive(Clone, Copy)]
struct Histogram<'a> {
    buckets: &'a [Bucket],
    counts: &'a [f64],
}

impl Histogram<'_> {
    #[inline]
    fn count(self, bucket: usize) -> f64 {
        self.counts[self.buckets[bucket].start]
    }

    /// `None` without observations, or without the `+Inf` bucket that counts them all.
    #[inline]
    fn total(self) -> Option<f64> {
        let last = self.buckets.len() - 1;
        let total = self.count(last);
        (self.buckets[last].bound == f64::INFINITY && total != 0.0).then_some(total)
    }

    /// Observations are taken to lie evenly in their bucket, and a positive first one starts at 0.
    #[inline]
    fn quantile(self, q: f64) -> f64 {
        if !(0.0..=1.0).contains(&q) {
            return if q.is_nan() { f64::NAN } else { f64::INFINITY.copysign(q) };
        }
        let last = self.buckets.len() - 1;
        let Some(total) = self.total().filter(|_| last > 0) else { return f64::NAN };
        let rank = q * total;
        // Written out because NaN counts make the result depend on which buckets are probed.
        let (mut found, mut end) = (0, last);
        while found < end {
            let middle = found.midpoint(end);
            if self.count(middle) >= rank {
                end = middle;
            } else {
                found = middle + 1;
            }
        }
        let bound = self.buckets[found].bound;
        let (start, below) = match found {
            _ if found == last => return self.buckets[last - 1].bound,
            0 if bound <= 0.0 => return bound,
            0 => (0.0, 0.0),
            _ => (self.buckets[found - 1].bound, self.count(found - 1)),
        };
        start + (bound - start) * ((rank - below) / (self.count(found) - below))
    }

    fn fraction(self, lower: f64, upper: f64) -> f64 {
        match self.total().filter(|_| !lower.is_nan() && !upper.is_nan()) {
            None => f64::NAN,
            Some(_) if lower >= upper => 0.0,
            Some(total) => {
                let rank = |value| self.rank(value).filter(|rank| *rank <= total || rank.is_nan());
                (rank(upper).unwrap_or(total) - rank(lower).unwrap_or(total)) / total
            }
        }
    }

    /// How many observations lie below `value`; `None` if it is past every bucket.
    fn rank(self, value: f64) -> Option<f64> {
        let mut start = if self.buckets[0].bound > 0.0 { 0.0 } else { f64::NEG_INFINITY };
        let mut below = 0.0;
        for (position, Bucket { bound, .. }) in self.buckets.iter().enumerate() {
            let count = self.count(position);
            if value <= start {
                return Some(below);
            } else if value < *bound && start == f64::NEG_INFINITY {
                return Some(count);
            } else if value < *bound {
                return Some(below + (count - below) * (value - start) / (bound - start));
            }
            (start, below) = (*bound, count);
        }
        None
    }
}
