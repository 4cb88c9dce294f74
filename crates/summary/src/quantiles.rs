//! Every quantile of a column: its values while they are few, then a DDSketch.

use datasketches::ddsketch::{DdSketch, DdSketchBuilder, MappingKind, StoreKind};
use panewise_model::{StateKind, Statistic};
use serde::{Deserialize, Serialize};

use crate::ABSENT;
use crate::cell::{Cell, serde_encoding};
use crate::scalar::canonical;

/// A sketch of values that span four orders of magnitude has about this many buckets, over its error.
const BUCKETS_TIMES_ERROR: f64 = 5.0;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Quantiles {
    error: Option<f64>,
    /// Empty once there is a sketch.
    values: Vec<f64>,
    sketch: Option<Box<Sketch>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Sketch {
    finite: Finite,
    /// What the sketch would skip: −∞, +∞ and NaN.
    others: [u64; 3],
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "serde_bytes::ByteBuf", into = "serde_bytes::ByteBuf")]
struct Finite(DdSketch);

impl Quantiles {
    /// Exact without a relative error.
    pub fn new(error: Option<f64>) -> Self {
        Self { error, ..Self::default() }
    }

    pub fn add_all(&mut self, values: &[f64]) {
        match &mut self.sketch {
            Some(sketch) => values.iter().for_each(|value| sketch.add(*value)),
            None => {
                self.values.extend_from_slice(values);
                self.sketch_if_smaller();
            }
        }
    }

    #[inline]
    fn sketch_if_smaller(&mut self) {
        if let Some(error) =
            self.error.filter(|error| self.values.len() as f64 * error > BUCKETS_TIMES_ERROR)
        {
            self.start_sketch(Sketch::new(error));
        }
    }

    fn start_sketch(&mut self, sketch: Option<Box<Sketch>>) {
        if let Some(mut sketch) = sketch {
            std::mem::take(&mut self.values).into_iter().for_each(|value| sketch.add(value));
            self.sketch = Some(sketch);
        }
    }

    /// Takes one of the same error.
    pub fn merge(&mut self, other: &Self) {
        match (&mut self.sketch, &other.sketch) {
            (_, None) => self.add_all(&other.values),
            (None, sketch) => self.start_sketch(sketch.clone()),
            (Some(sketch), Some(other)) => {
                sketch.finite.0.merge(&other.finite.0).expect("sketches of one error merge");
                sketch.others.iter_mut().zip(other.others).for_each(|(count, more)| *count += more);
            }
        }
    }

    /// Interpolated between the two nearest ranks, each within the error. NaN ranks highest.
    pub fn quantile(&mut self, q: f64) -> Option<f64> {
        match &self.sketch {
            Some(sketch) => interpolate(sketch.count(), q, |rank| sketch.nth(rank)),
            None => continuous_quantile(&mut self.values, q),
        }
    }

    pub fn heap_bytes(&self) -> usize {
        self.values.capacity() * 8
            + self.sketch.as_ref().map_or(0, |sketch| sketch.finite.0.estimated_size())
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        crate::cell::to_bytes(self)
    }

    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        postcard::from_bytes(bytes).ok()
    }
}

/// SQL's `percentile_cont`, which differs from [`crate::quantile`] on NaN and the infinities.
pub fn continuous_quantile(values: &mut [f64], q: f64) -> Option<f64> {
    interpolate(values.len() as u64, q, |rank| {
        *values
            .select_nth_unstable_by(rank as usize, |a, b| canonical(*a).total_cmp(&canonical(*b)))
            .1
    })
}

fn interpolate(count: u64, q: f64, mut nth: impl FnMut(u64) -> f64) -> Option<f64> {
    let rank = q.clamp(0.0, 1.0) * count.checked_sub(1)? as f64;
    let below = nth(rank as u64);
    Some(if rank.fract() == 0.0 {
        below
    } else {
        below + (nth(rank as u64 + 1) - below) * rank.fract()
    })
}

impl Sketch {
    fn new(error: f64) -> Option<Box<Self>> {
        // A store that collapses buckets would lose the guarantee at one end.
        let builder = DdSketchBuilder::new(error).store(StoreKind::UnboundedDense);
        let finite = builder.mapping(MappingKind::Cubic).build().ok()?;
        Some(Box::new(Self { finite: Finite(finite), others: [0; 3] }))
    }

    #[inline]
    fn add(&mut self, value: f64) {
        if value.is_finite() {
            self.finite.0.update(value);
        } else {
            self.others[if value.is_nan() { 2 } else { usize::from(value > 0.0) }] += 1;
        }
    }

    fn count(&self) -> u64 {
        self.finite.0.total_weight() + self.others.iter().sum::<u64>()
    }

    fn nth(&self, rank: u64) -> f64 {
        let ([below, above, _], finite) = (self.others, self.finite.0.total_weight());
        match rank.checked_sub(below) {
            None => f64::NEG_INFINITY,
            Some(rank) if rank < finite => {
                // The library rounds ranks down, so aim between this one and the next.
                let q = if rank == 0 {
                    0.0
                } else {
                    ((rank as f64 + 0.5) / (finite - 1) as f64).min(1.0)
                };
                self.finite.0.quantile(q).ok().flatten().unwrap_or(f64::NAN)
            }
            Some(rank) if rank < finite + above => f64::INFINITY,
            Some(_) => f64::NAN,
        }
    }
}

impl Cell for Quantiles {
    fn empty(kind: StateKind) -> Self {
        Self::new(if let StateKind::DdSketch { error } = kind { Some(error.get()) } else { None })
    }

    #[inline]
    fn add(&mut self, value: f64) {
        match &mut self.sketch {
            Some(sketch) => sketch.add(value),
            None => {
                self.values.push(value);
                self.sketch_if_smaller();
            }
        }
    }

    fn merge(&mut self, later: &Self) {
        Self::merge(self, later);
    }

    fn finish(&mut self, statistic: Statistic) -> f64 {
        let Statistic::Quantile(q) = statistic else { return ABSENT };
        self.quantile(q.get()).map_or(ABSENT, canonical)
    }

    fn heap_bytes(&self) -> usize {
        Self::heap_bytes(self)
    }

    serde_encoding!();
}

impl From<Finite> for serde_bytes::ByteBuf {
    fn from(Finite(sketch): Finite) -> Self {
        sketch.serialize().into()
    }
}

impl TryFrom<serde_bytes::ByteBuf> for Finite {
    type Error = datasketches::error::Error;

    fn try_from(bytes: serde_bytes::ByteBuf) -> Result<Self, Self::Error> {
        DdSketch::deserialize(&bytes).map(Self)
    }
}
