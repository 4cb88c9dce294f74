//! Which values each bucket holds.
//!
//! Prometheus numbers positive and negative buckets apart. A key numbers all of them in the order
//! of their values, with the zero bucket at 0, so that arithmetic is one merge of sorted lists.

use std::sync::LazyLock;

use super::Histogram;

pub const FINEST_SCHEMA: i8 = 8;
/// The key of the positive bucket with index 0. Indices are smaller than this in size.
pub const ORIGIN: i32 = 1 << 28;

/// The bounds of the finest schema from 1 up to 2.
static OCTAVE: LazyLock<[f64; 256]> = LazyLock::new(|| {
    // Each schema's growth, rounded and multiplied as in Prometheus, so that replies spell the same bounds.
    const HALF_GROWTH: [f64; 8] = [
        0.707_106_781_186_547_5,
        0.594_603_557_501_360_5,
        0.545_253_866_332_628_8,
        0.522_136_891_213_706_9,
        0.510_948_574_327_058_3,
        0.505_444_643_025_850_2,
        0.502_714_950_556_401_4,
        0.501_355_637_525_101_3,
    ];
    let mut bounds = [1.0; 256];
    for at in 1..256usize {
        let level = at.trailing_zeros() as usize;
        bounds[at] = bounds[at - (1 << level)] * (2.0 * HALF_GROWTH[7 - level]);
    }
    bounds
});

#[derive(Clone, Copy, Debug)]
pub struct Bucket {
    pub lower: f64,
    pub upper: f64,
    pub holds_lower: bool,
    pub holds_upper: bool,
}

#[inline]
pub fn index_of(key: i32) -> i32 {
    key.abs() - ORIGIN
}

/// The index that a bucket falls into, so many schemas lower.
#[inline]
pub fn coarser(index: i64, schemas: u32) -> i64 {
    ((index - 1) >> schemas) + 1
}

/// The bound of an exponential bucket that lies farther from zero.
pub fn outer_bound(index: i32, schema: i8) -> f64 {
    let finest = i64::from(index) << (FINEST_SCHEMA - schema);
    // The bucket after this one is for infinity.
    if finest == 1024 * 256 {
        return f64::MAX;
    }
    let exponent = (finest >> 8).clamp(-1200, 1200);
    let power = |exponent: i64| f64::from_bits(((1023 + exponent) as u64) << 52);
    OCTAVE[(finest & 255) as usize] * power(exponent / 2) * power(exponent - exponent / 2)
}

impl<'a> Histogram<'a> {
    pub fn bucket(self, key: i32) -> Bucket {
        let index = index_of(key);
        let outer = |index| outer_bound(index, self.schema);
        let custom = |index: i32| self.bounds.get(usize::try_from(index).ok()?).copied();
        let (lower, upper, holds_lower) = match key {
            _ if self.is_custom() => (
                custom(index - 1).unwrap_or(f64::NEG_INFINITY),
                custom(index).unwrap_or(f64::INFINITY),
                index == 0,
            ),
            0 => (-self.zero_threshold, self.zero_threshold, true),
            1.. => (outer(index - 1), outer(index), false),
            _ => (-outer(index), -outer(index - 1), true),
        };
        Bucket { lower, upper, holds_lower, holds_upper: key >= 0 }
    }

    /// Without the part of the bucket that the zero bucket covers.
    pub fn clipped_bucket(self, key: i32) -> Bucket {
        let (mut bucket, threshold) = (self.bucket(key), self.zero_threshold);
        if 0.0 < bucket.lower && bucket.lower < threshold {
            bucket.lower = threshold;
        } else if -threshold < bucket.upper && bucket.upper < 0.0 {
            bucket.upper = -threshold;
        }
        bucket
    }

    /// The entries that Prometheus shows and estimates from: the zero bucket only above zero.
    #[inline]
    pub fn shown_entries(self) -> impl DoubleEndedIterator<Item = (i32, f64)> + Clone + 'a {
        self.entries().filter(|(key, count)| *key != 0 || *count > 0.0)
    }

    pub fn zero_count(self) -> f64 {
        self.keys.binary_search(&0).map_or(0.0, |position| self.counts[position])
    }

    /// The positive buckets, or the custom ones, by Prometheus's indices in ascending order.
    pub fn positive(self) -> impl Iterator<Item = (i32, f64)> + 'a {
        self.entries().filter(|(key, _)| *key > 0).map(|(key, count)| (index_of(key), count))
    }

    pub fn negative(self) -> impl Iterator<Item = (i32, f64)> + 'a {
        self.entries().rev().filter(|(key, _)| *key < 0).map(|(key, count)| (index_of(key), count))
    }
}
