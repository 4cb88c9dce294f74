//! The size of one cell and the work on it, given how many values it has taken.

use panewise_model::{Key, StateKind};

use super::seen;
use super::units::{Effort, StateBytes, StateTimes, state_bytes, state_times};
use crate::statistics::Population;

#[derive(Clone, Copy, Debug)]
pub(super) struct Cell {
    times: StateTimes,
    sizes: StateBytes,
    /// How many different values there are, if it keeps each only once.
    different: f64,
}

impl Cell {
    pub fn new(kind: StateKind, input: Option<&Key>, data: Population<'_>) -> Self {
        use StateKind::{Distinct, Frequencies, FrequentItems, HyperLogLog, Quantile, Values};
        let is_set =
            matches!(kind, Distinct | HyperLogLog { .. } | Frequencies | FrequentItems { .. });
        let different = input.filter(|_| is_set).and_then(|input| data.known_values(input));
        let mut times = state_times(kind);
        if let Quantile(_) = kind {
            let gathered = state_times(Values);
            times.fold = gathered.fold + gathered.finish.value;
        }
        Self { times, sizes: state_bytes(kind), different: different.unwrap_or(f64::INFINITY) }
    }

    pub fn fold_ns(self) -> f64 {
        self.times.fold
    }

    pub fn empty_bytes(self) -> f64 {
        self.sizes.empty
    }

    /// What it holds beyond its empty size.
    pub fn grown_bytes(self, values: f64) -> f64 {
        (seen(self.different, values) * self.sizes.value).min(self.sizes.full)
    }

    /// Of merging it into another.
    pub fn merge_ns(self, values: f64) -> f64 {
        self.ns(self.times.merge, values)
    }

    pub fn finish_ns(self, values: f64) -> f64 {
        self.ns(self.times.finish, values)
    }

    /// A cell that has taken nothing costs no more than a plain one.
    fn ns(self, effort: Effort, values: f64) -> f64 {
        if self.sizes.full == 0.0 {
            return effort.cell;
        }
        let listed = seen(self.different, values) * effort.value;
        let full = if self.sizes.full.is_finite() { self.sizes.full * effort.byte } else { listed };
        (effort.cell * values.min(1.0)).max(state_times(StateKind::Count).merge.cell)
            + listed.min(full)
    }
}
