//! The value at any rank, within a relative error. It never fails.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use datasketches::ddsketch::{self, DdSketchBuilder, MappingKind, StoreKind};
use serde::{Deserialize, Serialize};

use crate::quantile::{from_order_key, order_key};

/// The magnitudes that go into buckets. The library skips the infinities, and rounds the tiniest
/// values and −0 to 0.
const ORDINARY: RangeInclusive<f64> = 1e-300..=1e300;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DdSketch {
    ordinary: Buckets,
    /// How many of the ordinary values are negative.
    negatives: u64,
    /// The ordinary values on either side of zero. Between estimates of them, an interpolation
    /// could be off by any share of its result.
    next_to_zero: [f64; 2],
    /// How often each other value came, by its order key.
    unusual: BTreeMap<i64, u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "serde_bytes::ByteBuf", into = "serde_bytes::ByteBuf")]
struct Buckets(ddsketch::DdSketch);

impl DdSketch {
    pub fn new(error: f64) -> Option<Self> {
        // A store that collapses buckets would lose the guarantee at one end.
        let builder = DdSketchBuilder::new(error).store(StoreKind::UnboundedDense);
        Some(Self {
            ordinary: Buckets(builder.mapping(MappingKind::Cubic).build().ok()?),
            negatives: 0,
            next_to_zero: [f64::NEG_INFINITY, f64::INFINITY],
            unusual: BTreeMap::new(),
        })
    }

    /// Takes anything but NaN.
    #[inline]
    pub fn add(&mut self, value: f64) {
        if !ORDINARY.contains(&value.abs()) {
            *self.unusual.entry(order_key(value)).or_default() += 1;
            return;
        }
        self.ordinary.0.update(value);
        let [below, above] = &mut self.next_to_zero;
        if value < 0.0 {
            self.negatives += 1;
            *below = below.max(value);
        } else if value < *above {
            *above = value;
        }
    }

    /// Takes one of the same error.
    pub fn merge(&mut self, other: &Self) {
        self.ordinary.0.merge(&other.ordinary.0).expect("sketches of one error merge");
        self.negatives += other.negatives;
        let ([below, above], [other_below, other_above]) = (self.next_to_zero, other.next_to_zero);
        self.next_to_zero = [below.max(other_below), above.min(other_above)];
        for (key, count) in &other.unusual {
            *self.unusual.entry(*key).or_default() += count;
        }
    }

    pub fn count(&self) -> u64 {
        self.ordinary.0.total_weight() + self.unusual.values().sum::<u64>()
    }

    /// Takes a rank below [`Self::count`].
    pub fn nth(&self, mut rank: u64) -> f64 {
        for (key, count) in &self.unusual {
            let value = from_order_key(*key);
            let ordinary_below = match value {
                ..-1.0 => 0,
                1.0.. => self.ordinary.0.total_weight(),
                _ => self.negatives,
            };
            match rank.checked_sub(ordinary_below) {
                None => break,
                Some(past) if past < *count => return value,
                Some(_) => rank -= count,
            }
        }
        self.nth_ordinary(rank)
    }

    fn nth_ordinary(&self, rank: u64) -> f64 {
        let (Buckets(buckets), [below, above]) = (&self.ordinary, self.next_to_zero);
        // The library rounds ranks down, so aim between this one and the next.
        let aimed = ((rank as f64 + 0.5) / (buckets.total_weight() - 1) as f64).min(1.0);
        let estimate = buckets.quantile(if rank == 0 { 0.0 } else { aimed });
        let estimate = estimate.ok().flatten().unwrap_or(f64::NAN);
        match rank {
            _ if rank + 1 == self.negatives => below,
            _ if rank == self.negatives => above,
            _ if rank < self.negatives => estimate.min(below),
            _ => estimate.max(above),
        }
    }

    pub fn heap_bytes(&self) -> usize {
        self.ordinary.0.estimated_size() + self.unusual.len() * 32
    }
}

impl From<Buckets> for serde_bytes::ByteBuf {
    fn from(Buckets(sketch): Buckets) -> Self {
        sketch.serialize().into()
    }
}

impl TryFrom<serde_bytes::ByteBuf> for Buckets {
    type Error = datasketches::error::Error;

    fn try_from(bytes: serde_bytes::ByteBuf) -> Result<Self, Self::Error> {
        ddsketch::DdSketch::deserialize(&bytes).map(Self)
    }
}
