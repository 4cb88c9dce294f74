//! Every quantile of some values: the values while they are few, then a DDSketch or a KLL.

use panewise_model::{StateKind, Statistic};
use serde::{Deserialize, Serialize};

use crate::cell::{Cell, float_scalar, serde_encoding};
use crate::ddsketch::DdSketch;
use crate::kll::Kll;
use crate::quantile::{quantile, sample_quantile};
use crate::scalar::canonical;
use crate::{ABSENT, Samples, Scalar};

/// A sketch of values that span four orders of magnitude has about this many buckets, over its error.
const BUCKETS_TIMES_ERROR: f64 = 5.0;
/// A KLL holds about this many values, times its `k`.
const KEPT_OVER_K: usize = 3;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Quantiles {
    family: Family,
    /// Empty once there is a sketch.
    values: Vec<f64>,
    sketch: Option<Box<Sketch>>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
enum Family {
    #[default]
    Exact,
    Relative(f64),
    Rank(u16),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Sketch {
    numbers: Numbers,
    /// Counted apart, since samples rank them lowest and columns highest.
    nans: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Numbers {
    Relative(DdSketch),
    Rank(Kll),
}

impl Quantiles {
    /// Exact, unless `kind` is a sketch.
    pub fn new(kind: StateKind) -> Self {
        let family = match kind {
            StateKind::DdSketch { error } => Family::Relative(error.get()),
            StateKind::Kll { k } => Family::Rank(k),
            _ => Family::Exact,
        };
        Self { family, ..Self::default() }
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
        let numbers = match self.family {
            Family::Relative(error) if self.values.len() as f64 * error > BUCKETS_TIMES_ERROR => {
                DdSketch::new(error).map(Numbers::Relative)
            }
            Family::Rank(k) if self.values.len() > usize::from(k) * KEPT_OVER_K => {
                Kll::new(k, &self.values).map(Numbers::Rank)
            }
            _ => return,
        };
        if let Some(numbers) = numbers {
            self.start_sketch(Box::new(Sketch { numbers, nans: 0 }));
        }
    }

    fn start_sketch(&mut self, mut sketch: Box<Sketch>) {
        std::mem::take(&mut self.values).into_iter().for_each(|value| sketch.add(value));
        self.sketch = Some(sketch);
    }

    /// Takes one of the same kind.
    pub fn merge(&mut self, other: &Self) {
        match (&mut self.sketch, &other.sketch) {
            (_, None) => self.add_all(&other.values),
            (None, Some(other)) => self.start_sketch(other.clone()),
            (Some(sketch), Some(other)) => sketch.merge(other),
        }
    }

    /// Of a column, as [`continuous_quantile`] defines it.
    pub fn quantile(&mut self, q: f64) -> Option<f64> {
        match &self.sketch {
            Some(sketch) => interpolate(sketch.count(), q, |rank| sketch.around(rank, 0)),
            None => continuous_quantile(&mut self.values, q),
        }
    }

    pub fn heap_bytes(&self) -> usize {
        let sketch = self.sketch.as_ref().map_or(0, |sketch| match &sketch.numbers {
            Numbers::Relative(numbers) => size_of::<Sketch>() + numbers.heap_bytes(),
            Numbers::Rank(numbers) => size_of::<Sketch>() + numbers.heap_bytes(),
        });
        self.values.capacity() * 8 + sketch
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        crate::cell::to_bytes(self)
    }

    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        postcard::from_bytes(bytes).ok()
    }
}

/// SQL's `percentile_cont`: NaN ranks highest, and a whole rank ignores the value after it.
pub fn continuous_quantile(values: &mut [f64], q: f64) -> Option<f64> {
    let order = |a: &f64, b: &f64| canonical(*a).total_cmp(&canonical(*b));
    interpolate(values.len() as u64, q, |rank| {
        let (_, below, rest) = values.select_nth_unstable_by(rank as usize, order);
        [*below, rest.iter().copied().min_by(order).unwrap_or(*below)]
    })
}

/// Where among `count` values [`continuous_quantile`] finds the statistic, if it is a quantile.
pub fn continuous_share(statistic: Statistic, count: u64) -> Option<f64> {
    match statistic {
        Statistic::Quantile(q) => Some(q.get()),
        Statistic::MidQuantile(q) => {
            Some((q.get() * count as f64 - 0.5) / (count.max(2) - 1) as f64)
        }
        _ => None,
    }
}

fn interpolate(count: u64, q: f64, around: impl FnOnce(u64) -> [f64; 2]) -> Option<f64> {
    let rank = q.clamp(0.0, 1.0) * count.checked_sub(1)? as f64;
    let [below, above] = around(rank as u64);
    Some(if rank.fract() == 0.0 { below } else { below + (above - below) * rank.fract() })
}

impl Sketch {
    #[inline]
    fn add(&mut self, value: f64) {
        match &mut self.numbers {
            _ if value.is_nan() => self.nans += 1,
            Numbers::Relative(numbers) => numbers.add(value),
            Numbers::Rank(numbers) => numbers.add(value),
        }
    }

    fn merge(&mut self, other: &Self) {
        self.nans += other.nans;
        match (&mut self.numbers, &other.numbers) {
            (Numbers::Relative(numbers), Numbers::Relative(more)) => numbers.merge(more),
            (Numbers::Rank(numbers), Numbers::Rank(more)) => numbers.merge(more),
            _ => unreachable!("states of different kinds never meet"),
        }
    }

    fn count(&self) -> u64 {
        self.nans
            + match &self.numbers {
                Numbers::Relative(numbers) => numbers.count(),
                Numbers::Rank(numbers) => numbers.count(),
            }
    }

    /// The values at a rank and at the next, if so many NaNs come first and the rest last.
    fn around(&self, rank: u64, nans_first: u64) -> [f64; 2] {
        let count = self.count();
        let among_numbers = [rank, (rank + 1).min(count - 1)]
            .map(|rank| rank.checked_sub(nans_first).filter(|rank| *rank < count - self.nans));
        let read = |nth: &dyn Fn(u64) -> f64| among_numbers.map(|rank| rank.map_or(f64::NAN, nth));
        match &self.numbers {
            Numbers::Relative(numbers) => read(&|rank| numbers.nth(rank)),
            Numbers::Rank(numbers) => read(&numbers.ranked()),
        }
    }
}

impl Cell for Quantiles {
    fn empty(kind: StateKind) -> Self {
        Self::new(kind)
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

    fn add_samples(&mut self, samples: Samples<'_>) {
        self.add_all(samples.values);
    }

    fn merge(&mut self, later: &Self) {
        Self::merge(self, later);
    }

    fn finish(&mut self, statistic: Statistic) -> f64 {
        match (statistic, &self.sketch) {
            (Statistic::Quantile(q), Some(sketch)) => {
                sample_quantile(sketch.count(), q.get(), |rank| sketch.around(rank, sketch.nans))
            }
            (Statistic::Quantile(q), None) => quantile(&mut self.values, q.get()),
            (_, Some(sketch)) => sketch.count() as f64,
            (_, None) if self.values.is_empty() => ABSENT,
            (_, None) => self.values.len() as f64,
        }
    }

    fn finish_scalar(&mut self, statistic: Statistic) -> Scalar {
        let count = self.sketch.as_ref().map_or(self.values.len() as u64, |sketch| sketch.count());
        match continuous_share(statistic, count) {
            Some(q) => self.quantile(q).map_or(Scalar::Null, Scalar::Float),
            None => float_scalar(self.finish(statistic)),
        }
    }

    fn heap_bytes(&self) -> usize {
        Self::heap_bytes(self)
    }

    serde_encoding!();
}
