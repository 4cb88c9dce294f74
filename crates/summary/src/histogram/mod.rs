//! Native histograms: their values, their arithmetic, and the states that fold them.
//!
//! A histogram travels through columns of floats as a handle into a [`Histograms`], so all that
//! deals only with times and presence treats both types alike.

mod arithmetic;
mod bounds;
mod cell;
mod column;
mod counter;
mod function;
mod notes;
mod parted;
mod parts;
mod pool;
mod sum;

use serde::{Deserialize, Serialize};

pub use self::arithmetic::MixedSchemas;
pub use self::bounds::Bucket;
pub use self::cell::Finisher;
pub(crate) use self::column::HistogramColumn;
pub use self::function::AnyEvaluator;
pub use self::notes::{Note, Notes};
pub use self::parted::Parted;
pub use self::parts::{HistogramParts, InvalidHistogram};
pub use self::pool::{AnySamples, AnySamplesBuf, Histograms, is_histogram, unlike_a_handle};

/// The schema of histograms whose buckets have bounds of their own.
pub const CUSTOM_SCHEMA: i8 = -53;

/// How a histogram relates to the sample before it. Only [`Self::Gauge`] is stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Hint {
    #[default]
    NotReset,
    Reset,
    Unknown,
    Gauge,
}

pub type Histogram<'a> = HistogramIn<&'a [i32], &'a [f64]>;
pub type HistogramBuf = HistogramIn<Vec<i32>, Vec<f64>>;

/// A histogram whose columns lie in storage of some type.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct HistogramIn<Keys, Floats> {
    pub count: f64,
    pub sum: f64,
    pub hint: Hint,
    /// Each bucket is 2^2^-`schema` times as wide as the one before, or [`CUSTOM_SCHEMA`].
    pub schema: i8,
    pub zero_threshold: f64,
    /// The upper bounds of all custom buckets but the last.
    pub bounds: Floats,
    /// The buckets that are not empty, from the lowest: negative ones, the zero bucket, positive ones.
    pub keys: Keys,
    pub counts: Floats,
}

impl<Keys, Floats> HistogramIn<Keys, Floats> {
    #[inline]
    pub fn is_custom(&self) -> bool {
        self.schema == CUSTOM_SCHEMA
    }

    #[inline]
    pub fn is_gauge(&self) -> bool {
        self.hint == Hint::Gauge
    }

    #[inline]
    fn with<K, F>(&self, bounds: F, keys: K, counts: F) -> HistogramIn<K, F> {
        let Self { count, sum, hint, schema, zero_threshold, .. } = *self;
        HistogramIn { count, sum, hint, schema, zero_threshold, bounds, keys, counts }
    }
}

impl<'a> Histogram<'a> {
    pub fn to_buf(self) -> HistogramBuf {
        self.with(self.bounds.to_vec(), self.keys.to_vec(), self.counts.to_vec())
    }

    /// Each bucket's key and count.
    #[inline]
    pub fn entries(self) -> impl DoubleEndedIterator<Item = (i32, f64)> + Clone + 'a {
        self.keys.iter().copied().zip(self.counts.iter().copied())
    }

    /// Whether equal keys mean equal buckets.
    #[inline]
    pub fn has_layout_of(self, other: Histogram<'_>) -> bool {
        (self.schema, self.zero_threshold, self.bounds)
            == (other.schema, other.zero_threshold, other.bounds)
    }

    /// Bit for bit, whatever the hints.
    pub fn is_same(self, other: Histogram<'_>) -> bool {
        let bits = bytemuck::cast_slice::<f64, u64>;
        self.has_layout_of(other)
            && bits(&[self.count, self.sum]) == bits(&[other.count, other.sum])
            && self.keys == other.keys
            && bits(self.counts) == bits(other.counts)
    }
}

impl HistogramBuf {
    #[inline]
    pub fn borrowed(&self) -> Histogram<'_> {
        self.with(&self.bounds[..], &self.keys[..], &self.counts[..])
    }

    /// Becomes a copy of `source`, in the memory that it has.
    #[inline]
    pub fn assign(&mut self, source: Histogram<'_>) {
        let Self { mut bounds, mut keys, mut counts, .. } = std::mem::take(self);
        source.bounds.clone_into(&mut bounds);
        source.keys.clone_into(&mut keys);
        source.counts.clone_into(&mut counts);
        *self = source.with(bounds, keys, counts);
    }

    /// Takes keys that never fall, and joins equal ones.
    #[inline]
    pub fn push_bucket(&mut self, key: i32, count: f64) {
        match self.counts.last_mut() {
            Some(last) if self.keys.last() == Some(&key) => *last += count,
            _ if count == 0.0 => {}
            _ => {
                self.keys.push(key);
                self.counts.push(count);
            }
        }
    }

    pub fn clear_buckets(&mut self) {
        self.keys.clear();
        self.counts.clear();
    }

    #[inline]
    pub fn drop_empty_buckets(&mut self) {
        if self.counts.contains(&0.0) {
            let mut counts = self.counts.iter();
            self.keys.retain(|_| counts.next() != Some(&0.0));
            self.counts.retain(|count| *count != 0.0);
        }
    }

    pub fn heap_bytes(&self) -> usize {
        (self.bounds.capacity() + self.counts.capacity()) * 8 + self.keys.capacity() * 4
    }
}
