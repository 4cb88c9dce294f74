//! A value whose rank is near any wanted one, with high probability.

use datasketches::common::SearchCriteria;
use datasketches::kll::KllSketch;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::quantile::{from_order_key, order_key};

/// Holds order keys. Its coin is seeded from its data: the same data gives the same answer, and
/// sketches of different data do not all err to one side.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "serde_bytes::ByteBuf", into = "serde_bytes::ByteBuf")]
pub struct Kll(KllSketch<i64>);

impl Kll {
    pub fn new(k: u16, seed: &[f64]) -> Option<Self> {
        Some(Self(KllSketch::new(k).ok()?.with_random_seed(xxh3_64(bytemuck::cast_slice(seed)))))
    }

    /// Takes anything but NaN.
    #[inline]
    pub fn add(&mut self, value: f64) {
        self.0.update(order_key(value));
    }

    pub fn merge(&mut self, other: &Self) {
        self.0.merge(&other.0);
    }

    pub fn count(&self) -> u64 {
        self.0.total_weight()
    }

    /// Sorts once, for any number of ranks below [`Self::count`].
    pub fn ranked(&self) -> impl Fn(u64) -> f64 {
        let (sorted, count) = (self.0.sorted_view(), self.count() as f64);
        move |rank| {
            let key = sorted.quantile((rank as f64 + 0.5) / count, SearchCriteria::Inclusive);
            key.ok().flatten().map_or(f64::NAN, from_order_key)
        }
    }

    pub fn heap_bytes(&self) -> usize {
        self.0.estimated_size()
    }
}

impl From<Kll> for serde_bytes::ByteBuf {
    fn from(Kll(sketch): Kll) -> Self {
        sketch.serialize().into()
    }
}

impl TryFrom<serde_bytes::ByteBuf> for Kll {
    type Error = datasketches::error::Error;

    fn try_from(bytes: serde_bytes::ByteBuf) -> Result<Self, Self::Error> {
        Ok(Self(KllSketch::deserialize(&bytes)?.with_random_seed(xxh3_64(&bytes))))
    }
}
