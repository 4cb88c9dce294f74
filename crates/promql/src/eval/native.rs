//! What is read off one native histogram.
//!
//! Observations are taken to lie evenly in a custom bucket and in the zero bucket, and evenly on a
//! logarithmic scale in an exponential one.

use panewise_summary::{Bucket, Histogram, HistogramBuf, quantile_out_of_range};

use crate::annotation::Info;
use crate::tree::Kept;

/// A value, and what there is to say about it, given the metric's name.
pub type Estimated = (f64, Option<fn(String) -> Info>);

#[derive(Clone, Copy)]
struct Interval {
    lower: f64,
    upper: f64,
    is_linear: bool,
}

impl Interval {
    /// The zero bucket ends at zero on a side that has no other buckets.
    fn of(histogram: Histogram<'_>, key: i32, Bucket { lower, upper, .. }: Bucket) -> Self {
        let interval = Self { lower, upper, is_linear: key == 0 || histogram.is_custom() };
        match (histogram.keys.first() < Some(&0), histogram.keys.last() > Some(&0)) {
            (false, true) if key == 0 => Self { lower: 0.0, ..interval },
            (true, false) if key == 0 => Self { upper: 0.0, ..interval },
            _ => interval,
        }
    }

    fn clipped(histogram: Histogram<'_>, key: i32) -> Self {
        Self::of(histogram, key, histogram.clipped_bucket(key))
    }

    /// The value that this share of its observations lies below.
    fn at(self, share: f64) -> f64 {
        let (lower, upper) = (self.lower.abs().log2(), self.upper.abs().log2());
        match self.lower > 0.0 {
            _ if self.is_linear => self.lower + (self.upper - self.lower) * share,
            true => (lower + (upper - lower) * share).exp2(),
            false => -(upper + (lower - upper) * (1.0 - share)).exp2(),
        }
    }

    /// The inverse of [`Self::at`].
    fn share_below(self, value: f64) -> f64 {
        let scaled = |value: f64| if self.is_linear { value } else { value.abs().log2() };
        (scaled(value) - scaled(self.lower)) / (scaled(self.upper) - scaled(self.lower))
    }

    fn middle(self) -> f64 {
        if self.is_linear {
            (self.lower + self.upper) / 2.0
        } else {
            (self.lower * self.upper).sqrt().copysign(self.upper)
        }
    }
}

/// An observed NaN is in the count and the sum, but in no bucket.
fn in_buckets(histogram: Histogram<'_>) -> f64 {
    let counts = histogram.shown_entries().map(|(_, count)| count);
    if histogram.sum.is_nan() {
        counts.fold(0.0, |sum, count| sum + count)
    } else {
        histogram.count
    }
}

pub fn quantile(histogram: Histogram<'_>, q: f64) -> Estimated {
    if let Some(value) = quantile_out_of_range(q) {
        return (value, None);
    } else if histogram.count == 0.0 {
        return (f64::NAN, None);
    }
    let upwards = q < 0.5 || histogram.sum.is_nan();
    let rank = if upwards { q } else { 1.0 - q } * histogram.count;
    let (mut entries, mut passed, mut found) = (histogram.shown_entries(), 0.0, None);
    while let Some((key, count)) = if upwards { entries.next() } else { entries.next_back() } {
        (passed, found) = (passed + count, Some((key, count)));
        if passed >= rank {
            break;
        }
    }
    let (key, count) = found.unwrap_or_default();
    let nowhere = Interval { lower: 0.0, upper: 0.0, is_linear: true };
    let mut bucket = found.map_or(nowhere, |_| Interval::clipped(histogram, key));
    match (bucket.lower == f64::NEG_INFINITY, bucket.upper == f64::INFINITY) {
        _ if !histogram.is_custom() => {}
        (true, _) if bucket.upper <= 0.0 => return (bucket.upper, None),
        (true, _) => bucket.lower = 0.0,
        (false, true) => return (bucket.lower, None),
        (false, false) => {}
    }
    let passed = if passed > histogram.count { histogram.count } else { passed };
    if passed < rank && histogram.sum.is_nan() {
        return (f64::NAN, Some(Info::QuantileIsNan));
    } else if passed < rank {
        return (bucket.upper, None);
    }
    let below = if upwards { rank - (passed - count) } else { passed - rank };
    let is_skewed = in_buckets(histogram) < histogram.count;
    (bucket.at(below / count), is_skewed.then_some(Info::QuantileIsSkewed as _))
}

pub fn fraction(histogram: Histogram<'_>, lower: f64, upper: f64) -> Estimated {
    if histogram.count == 0.0 || lower.is_nan() || upper.is_nan() {
        return (f64::NAN, None);
    } else if lower >= upper {
        return (0.0, None);
    }
    let total = in_buckets(histogram);
    let rank = |value| rank(histogram, value).filter(|rank| *rank <= total || rank.is_nan());
    let between = rank(upper).unwrap_or(total) - rank(lower).unwrap_or(total);
    (between / histogram.count, (total < histogram.count).then_some(Info::FractionLacksNans as _))
}

/// How many observations lie below `value`; `None` if it is past every bucket.
fn rank(histogram: Histogram<'_>, value: f64) -> Option<f64> {
    let mut below = 0.0;
    for (key, count) in histogram.shown_entries() {
        let mut bucket = Interval::clipped(histogram, key);
        if histogram.is_custom() && bucket.lower <= 0.0 && bucket.upper >= 0.0 {
            bucket.lower = 0.0;
        }
        if value <= bucket.lower {
            return Some(below);
        } else if value < bucket.upper && bucket.lower == f64::NEG_INFINITY {
            return Some(count);
        } else if value < bucket.upper {
            return Some(below + count * bucket.share_below(value));
        }
        below += count;
    }
    None
}

pub fn variance(histogram: Histogram<'_>) -> f64 {
    let mean = histogram.sum / histogram.count;
    let squares = histogram.shown_entries().map(|(key, count)| {
        let middle = if key == 0 { 0.0 } else { Interval::clipped(histogram, key).middle() };
        count * (middle - mean) * (middle - mean)
    });
    squares.fold(0.0, |sum, square| sum + square) / histogram.count
}

/// Keeps the observations on one side of `limit`. If any go, the sum is estimated from the buckets.
pub fn trim(histogram: Histogram<'_>, kept: Kept, limit: f64, out: &mut HistogramBuf) {
    out.assign(histogram);
    let (mut total, mut sum, mut changed) = (0.0, 0.0, false);
    for (key, count) in histogram.keys.iter().zip(&mut out.counts) {
        if *key != 0 || *count > 0.0 {
            let bucket = Interval::of(histogram, *key, histogram.bucket(*key));
            let (share, typical) = trim_bucket(bucket, kept, limit);
            changed |= share != 1.0;
            *count = if share == 0.0 { 0.0 } else { *count * share };
            total += *count;
            sum += *count * typical;
        }
    }
    if changed {
        (out.count, out.sum) = (total, sum);
        out.drop_empty_buckets();
    }
}

/// The share of a bucket that stays, and a typical value of that part.
fn trim_bucket(bucket: Interval, kept: Kept, limit: f64) -> (f64, f64) {
    let Interval { lower, upper, .. } = bucket;
    let (stays_whole, stays_in_part) = match kept {
        Kept::Below => (upper <= limit, lower < limit),
        Kept::Above => (lower >= limit, upper > limit),
    };
    let from_zero = Interval { lower: 0.0, ..bucket };
    // Little is known of an unbounded bucket, but a positive first one is taken to start at zero.
    match (lower.is_finite(), upper.is_finite(), kept) {
        (true, true, _) if stays_whole => (1.0, bucket.middle()),
        (true, false, _) if stays_whole => (1.0, lower),
        (false, true, _) if stays_whole => (1.0, upper.min(upper / 2.0)),
        (false, false, _) if stays_whole => (1.0, 0.0),
        _ if !stays_in_part => (0.0, 0.0),
        (true, true, Kept::Below) => {
            (bucket.share_below(limit), Interval { upper: limit, ..bucket }.middle())
        }
        (true, true, Kept::Above) => {
            (1.0 - bucket.share_below(limit), Interval { lower: limit, ..bucket }.middle())
        }
        (false, true, _) if upper > 0.0 && limit >= 0.0 => trim_bucket(from_zero, kept, limit),
        (false, true, Kept::Below) if upper <= 0.0 => (1.0, limit),
        (true, false, Kept::Above) => (1.0, limit),
        _ => (0.0, 0.0),
    }
}
