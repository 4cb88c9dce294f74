//! The most frequent values: exact counts while the values are few, then Misra and Gries's summary.
//!
//! Once it holds twice its counters, it keeps the largest and takes the next count off each. That
//! takes as much off more than `counters` values, so over any merges a count is short by less than
//! a `counters`-th of the total. Nothing is random, so the bound never fails.

use std::cmp::Reverse;

use indexmap::IndexMap;
use panewise_model::{StateKind, Statistic, Timestamp};
use serde::{Deserialize, Serialize};

use crate::Scalar;
use crate::cell::{Cell, serde_encoding};
use crate::scalar::Lookup;

type Counts = IndexMap<Scalar, u64, foldhash::fast::RandomState>;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Frequent {
    counters: Option<u32>,
    counts: Option<Box<Counts>>,
}

impl Frequent {
    /// Exact, unless `kind` is a sketch.
    pub fn new(kind: StateKind) -> Self {
        let counters = match kind {
            StateKind::FrequentItems { counters } => Some(counters),
            _ => None,
        };
        Self { counters, counts: None }
    }

    /// Takes the value `weight` times.
    #[inline]
    pub fn add(&mut self, value: Scalar<&str>, weight: u64) {
        let counts = self.counts.get_or_insert_default();
        if let Some(count) = counts.get_mut(&Lookup(value)) {
            *count = count.saturating_add(weight);
            return;
        }
        counts.insert(value.owned(), weight);
        let counters = self.counters.map(|counters| counters as usize);
        if let Some(counters) = counters.filter(|counters| counts.len() > 2 * counters) {
            keep_largest(counts, counters);
        }
    }

    /// Takes one of the same kind.
    pub fn merge(&mut self, other: &Self) {
        match (&self.counts, &other.counts) {
            (_, None) => {}
            (None, counts) => self.counts.clone_from(counts),
            (_, Some(more)) => more.iter().for_each(|(value, n)| self.add(value.borrowed(), *n)),
        }
    }

    /// At most `k` values, most frequent first, each with a lower bound on its count.
    pub fn top(&self, k: u32) -> Vec<(&Scalar, u64)> {
        let counts = self.counts.iter().flat_map(|counts| counts.iter());
        let mut ranked: Vec<_> = counts.map(|(value, count)| (Reverse(*count), value)).collect();
        if (k as usize) < ranked.len() {
            ranked.select_nth_unstable(k as usize);
            ranked.truncate(k as usize);
        }
        ranked.sort_unstable();
        ranked.into_iter().map(|(Reverse(count), value)| (value, count)).collect()
    }

    pub fn heap_bytes(&self) -> usize {
        self.counts.as_ref().map_or(0, |counts| {
            let typical_text = counts.first().map_or(0, |(value, _)| value.heap_bytes());
            size_of::<Counts>()
                + counts.capacity() * (size_of::<Scalar>() + 24)
                + counts.len() * typical_text
        })
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        crate::cell::to_bytes(self)
    }

    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        postcard::from_bytes(bytes).ok()
    }
}

/// Counts that fall to zero stay while there is room, so that a list is never short.
#[cold]
fn keep_largest(counts: &mut Counts, counters: usize) {
    let mut sizes: Vec<_> = counts.values().map(|count| Reverse(*count)).collect();
    let (larger, &mut Reverse(cut), _) = sizes.select_nth_unstable(counters);
    let mut room = larger.iter().filter(|Reverse(count)| *count == cut).count();
    counts.retain(|_, count| {
        let fills_room = *count == cut && room > 0;
        room -= usize::from(fills_room);
        *count = count.saturating_sub(cut);
        *count > 0 || fills_room
    });
}

impl Cell for Frequent {
    fn empty(kind: StateKind) -> Self {
        Self::new(kind)
    }

    #[inline]
    fn add(&mut self, value: f64) {
        Self::add(self, Scalar::of_sample(value), 1);
    }

    #[inline]
    fn add_scalar(&mut self, _: Timestamp, value: Scalar<&str>) {
        Self::add(self, value, 1);
    }

    fn merge(&mut self, later: &Self) {
        Self::merge(self, later);
    }

    /// The length of the list.
    fn finish_scalar(&mut self, statistic: Statistic) -> Scalar {
        match (statistic, &self.counts) {
            (Statistic::Frequent(k), Some(counts)) => {
                Scalar::Integer(counts.len().min(k as usize) as i128)
            }
            _ => Scalar::Null,
        }
    }

    fn heap_bytes(&self) -> usize {
        Self::heap_bytes(self)
    }

    serde_encoding!();
}
