//! Adding, scaling and comparing histograms. Those of different layouts meet in a coarser one.

use super::bounds::{ORIGIN, coarser, index_of, outer_bound};
use super::{Hint, Histogram, HistogramBuf};

/// Exponential buckets met custom ones, and no layout holds both.
#[derive(Clone, Copy, Debug)]
pub struct MixedSchemas;

impl Hint {
    /// The hint of a sum.
    pub fn and(self, other: Self) -> Self {
        match (self, other) {
            _ if self == other => self,
            (Self::Gauge, _) | (_, Self::Gauge) => Self::Gauge,
            _ => Self::Unknown,
        }
    }

    pub fn contradicts(self, other: Self) -> bool {
        matches!((self, other), (Self::Reset, Self::NotReset) | (Self::NotReset, Self::Reset))
    }
}

impl HistogramBuf {
    /// Says whether custom bounds differed, so that only those of both were kept.
    pub fn add(&mut self, other: Histogram<'_>) -> Result<bool, MixedSchemas> {
        self.hint = self.hint.and(other.hint);
        self.add_times(1.0, other)
    }

    /// As [`Self::add`].
    pub fn subtract(&mut self, other: Histogram<'_>) -> Result<bool, MixedSchemas> {
        self.hint = Hint::Gauge;
        self.add_times(-1.0, other)
    }

    fn add_times(&mut self, sign: f64, other: Histogram<'_>) -> Result<bool, MixedSchemas> {
        let reconciled = self.bounds != other.bounds;
        if self.borrowed().has_layout_of(other) {
            self.merge_buckets(sign, other);
        } else {
            let layout = common_layout(self.borrowed(), other)?;
            if !self.borrowed().has_layout_of(layout.borrowed()) {
                *self = self.borrowed().coarsened(layout.borrowed());
            }
            self.merge_buckets(sign, other.coarsened(layout.borrowed()).borrowed());
        }
        self.count += sign * other.count;
        self.sum += sign * other.sum;
        self.drop_empty_buckets();
        Ok(reconciled)
    }

    fn merge_buckets(&mut self, sign: f64, other: Histogram<'_>) {
        if self.keys == other.keys {
            return self.counts.iter_mut().zip(other.counts).for_each(|(a, b)| *a += sign * b);
        }
        let (mut at, mut missing) = (0, 0);
        for (key, count) in other.entries() {
            at += self.keys[at..].iter().take_while(|own| **own < key).count();
            if self.keys.get(at) == Some(&key) {
                self.counts[at] += sign * count;
            } else {
                missing += 1;
            }
        }
        // From the back, so that each bucket moves once.
        let mut unmoved = self.keys.len();
        self.keys.resize(unmoved + missing, 0);
        self.counts.resize(unmoved + missing, 0.0);
        for (key, count) in other.entries().rev() {
            if missing == 0 {
                break;
            }
            while unmoved > 0 && self.keys[unmoved - 1] > key {
                unmoved -= 1;
                self.keys[unmoved + missing] = self.keys[unmoved];
                self.counts[unmoved + missing] = self.counts[unmoved];
            }
            if unmoved == 0 || self.keys[unmoved - 1] != key {
                missing -= 1;
                self.keys[unmoved + missing] = key;
                self.counts[unmoved + missing] = sign * count;
            }
        }
    }

    pub fn multiply(&mut self, factor: f64) {
        self.scale(factor, |count| count * factor);
    }

    /// Dividing by zero leaves only the zero bucket.
    pub fn divide(&mut self, divisor: f64) {
        if divisor == 0.0 {
            let zero_count = self.borrowed().zero_count();
            self.clear_buckets();
            if !self.is_custom() {
                self.keys.push(0);
                self.counts.push(zero_count);
            }
        }
        self.scale(divisor, |count| count / divisor);
    }

    #[inline]
    fn scale(&mut self, by: f64, scaled: impl Fn(f64) -> f64) {
        (self.count, self.sum) = (scaled(self.count), scaled(self.sum));
        self.counts.iter_mut().for_each(|count| *count = scaled(*count));
        self.drop_empty_buckets();
        if by < 0.0 {
            self.hint = Hint::Gauge;
        }
    }
}

impl Histogram<'_> {
    /// Whether a counter cannot have come from `previous` to this by observing more.
    pub fn follows_reset(self, previous: Histogram<'_>) -> bool {
        if self.count < previous.count {
            return true;
        }
        if self.has_layout_of(previous) {
            return self.has_bucket_below(previous);
        }
        let Ok(layout) = common_layout(self, previous) else { return true };
        let coarsened = |histogram: Histogram<'_>| histogram.coarsened(layout.borrowed());
        // Without a restart, exponential buckets only ever get coarser.
        (layout.schema, layout.zero_threshold) != (self.schema, self.zero_threshold)
            || coarsened(self).borrowed().has_bucket_below(coarsened(previous).borrowed())
    }

    #[inline]
    fn has_bucket_below(self, other: Histogram<'_>) -> bool {
        if self.keys == other.keys {
            return self.counts.iter().zip(other.counts).fold(false, |any, (a, b)| any | (a < b));
        }
        let mut own = self.entries().peekable();
        other.entries().any(|(key, count)| {
            while own.next_if(|(own, _)| *own < key).is_some() {}
            own.next_if(|(own, _)| *own == key).is_none_or(|(_, own)| own < count)
        })
    }

    /// The least zero threshold from `threshold` on that divides none of its buckets.
    fn fitting_threshold(self, threshold: f64) -> f64 {
        let swallowed = self.keys.iter().filter(|key| self.is_swallowed(**key, threshold));
        swallowed.map(|key| outer_bound(index_of(*key), self.schema)).fold(threshold, f64::max)
    }

    fn is_swallowed(self, key: i32, threshold: f64) -> bool {
        threshold > self.zero_threshold
            && key != 0
            && outer_bound(index_of(key) - 1, self.schema) < threshold
    }

    /// The same observations in the buckets of `layout`, each of which holds whole ones of its own.
    fn coarsened(self, layout: Histogram<'_>) -> HistogramBuf {
        let mut coarse = self.with(layout.bounds.to_vec(), Vec::new(), Vec::new());
        (coarse.schema, coarse.zero_threshold) = (layout.schema, layout.zero_threshold);
        coarse.keys.reserve(self.keys.len());
        coarse.counts.reserve(self.keys.len());
        let schemas = (self.schema - layout.schema) as u32;
        for (key, count) in self.entries() {
            let key = if self.is_custom() {
                let upper = self.bucket(key).upper;
                ORIGIN + layout.bounds.partition_point(|bound| *bound < upper) as i32
            } else if self.is_swallowed(key, layout.zero_threshold) {
                0
            } else {
                key.signum() * (ORIGIN + coarser(index_of(key).into(), schemas) as i32)
            };
            coarse.push_bucket(key, count);
        }
        coarse
    }
}

/// An empty histogram with the finest layout that holds both.
fn common_layout(a: Histogram<'_>, b: Histogram<'_>) -> Result<HistogramBuf, MixedSchemas> {
    if a.is_custom() != b.is_custom() {
        return Err(MixedSchemas);
    }
    let mut zero_threshold = a.zero_threshold.max(b.zero_threshold);
    loop {
        let fitting = b.fitting_threshold(a.fitting_threshold(zero_threshold));
        if std::mem::replace(&mut zero_threshold, fitting) == fitting {
            break;
        }
    }
    let shared = |bound: &f64| b.bounds.get(b.bounds.partition_point(|b| b < bound)) == Some(bound);
    let bounds = a.bounds.iter().copied().filter(shared).collect();
    Ok(HistogramBuf {
        schema: a.schema.min(b.schema),
        zero_threshold,
        bounds,
        ..Default::default()
    })
}
