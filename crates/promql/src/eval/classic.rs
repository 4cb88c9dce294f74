//! What is read off one classic histogram.

use panewise_summary::{is_absent, quantile_out_of_range};

/// Counts this close, relative to their sum, differ only by rounding.
const SMALL_DELTA: f64 = 1e-12;

#[derive(Clone, Copy)]
pub struct Bucket {
    pub bound: f64,
    /// Where its row starts among the matrix's values.
    pub start: usize,
}

/// Gives a bucket the count of the one below where it is smaller, or larger only by rounding.
/// Says whether any was smaller by more than rounding.
#[inline]
pub fn make_monotonic(row: &mut [f64], below: &mut [f64]) -> bool {
    let mut fell = false;
    for (count, below) in row.iter_mut().zip(below) {
        let size = count.abs() + below.abs();
        let tolerance = SMALL_DELTA * if size < f64::MAX { size } else { f64::MAX };
        // False if either is absent, as that is a NaN.
        let level = *count - *below < tolerance;
        fell |= *below - *count > tolerance;
        *count = if level { *below } else { *count };
        *below = if is_absent(*count) { *below } else { *count };
    }
    fell
}

/// The cumulative buckets that one histogram has at one step: at least one, in order.
#[derive(Clone, Copy)]
pub struct Classic<'a> {
    pub buckets: &'a [Bucket],
    pub counts: &'a [f64],
}

impl Classic<'_> {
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
    pub fn quantile(self, q: f64) -> f64 {
        if let Some(value) = quantile_out_of_range(q) {
            return value;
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

    pub fn fraction(self, lower: f64, upper: f64) -> f64 {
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
