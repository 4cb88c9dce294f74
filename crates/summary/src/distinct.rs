//! Distinct counts, exact or from a HyperLogLog.

use indexmap::IndexSet;
use panewise_model::{StateKind, Statistic, Timestamp};
use serde::{Deserialize, Serialize};

use crate::Scalar;
use crate::cell::{Cell, serde_encoding};
use crate::hyperloglog::HyperLogLog;
use crate::scalar::Lookup;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Distinct {
    precision: Option<u8>,
    seen: Option<Box<Seen>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Seen {
    Values(IndexSet<Scalar, foldhash::fast::RandomState>),
    Sketch(HyperLogLog),
}

impl Distinct {
    /// Exact, unless `kind` is a sketch.
    pub fn new(kind: StateKind) -> Self {
        let precision = match kind {
            StateKind::HyperLogLog { precision } => Some(precision),
            _ => None,
        };
        Self { precision, seen: None }
    }

    #[inline]
    pub fn add(&mut self, value: Scalar<&str>) {
        let seen = self.seen.get_or_insert_with(|| {
            let sketch = self.precision.map(HyperLogLog::new);
            Box::new(sketch.map_or_else(|| Seen::Values(IndexSet::default()), Seen::Sketch))
        });
        match &mut **seen {
            Seen::Sketch(sketch) => sketch.add(value.stable_hash()),
            Seen::Values(values) if values.contains(&Lookup(value)) => {}
            Seen::Values(values) => drop(values.insert(value.owned())),
        }
    }

    /// For a value that was hashed elsewhere. Only a sketch can take it, and then no other values.
    pub fn add_hash(&mut self, hash: u64) {
        let Some(precision) = self.precision else { return };
        let seen =
            self.seen.get_or_insert_with(|| Seen::Sketch(HyperLogLog::new(precision)).into());
        if let Seen::Sketch(sketch) = &mut **seen {
            sketch.add(hash);
        }
    }

    /// Takes one of the same precision.
    pub fn merge(&mut self, other: &Self) {
        match (self.seen.as_deref_mut(), other.seen.as_deref()) {
            (_, None) => {}
            (None, _) => self.seen.clone_from(&other.seen),
            (_, Some(Seen::Values(values))) => {
                values.iter().for_each(|value| self.add(value.borrowed()))
            }
            (Some(Seen::Sketch(sketch)), Some(Seen::Sketch(other))) => sketch.merge(other),
            (Some(Seen::Values(_)), Some(Seen::Sketch(_))) => {
                unreachable!("a sketch cannot become exact")
            }
        }
    }

    pub fn count(&self) -> u64 {
        match self.seen.as_deref() {
            None => 0,
            Some(Seen::Values(values)) => values.len() as u64,
            Some(Seen::Sketch(sketch)) => sketch.estimate(),
        }
    }

    pub fn heap_bytes(&self) -> usize {
        match self.seen.as_deref() {
            None => 0,
            Some(Seen::Values(values)) => {
                let typical_text = values.first().map_or(0, Scalar::heap_bytes);
                size_of::<Seen>()
                    + values.capacity() * (size_of::<Scalar>() + 24)
                    + values.len() * typical_text
            }
            Some(Seen::Sketch(sketch)) => size_of::<Seen>() + sketch.heap_bytes(),
        }
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        crate::cell::to_bytes(self)
    }

    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        postcard::from_bytes(bytes).ok()
    }
}

impl Cell for Distinct {
    fn empty(kind: StateKind) -> Self {
        Self::new(kind)
    }

    #[inline]
    fn add(&mut self, value: f64) {
        Self::add(self, Scalar::of_sample(value));
    }

    #[inline]
    fn add_scalar(&mut self, _: Timestamp, value: Scalar<&str>) {
        Self::add(self, value);
    }

    fn merge(&mut self, later: &Self) {
        Self::merge(self, later);
    }

    fn finish_scalar(&mut self, _: Statistic) -> Scalar {
        if self.seen.is_some() { Scalar::Integer(self.count().into()) } else { Scalar::Null }
    }

    fn heap_bytes(&self) -> usize {
        Self::heap_bytes(self)
    }

    serde_encoding!();
}
