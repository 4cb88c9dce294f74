//! The states that a view keeps: what each yields, and how it merges.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Key, Measure, Nulls, Real, Statistic};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum StateKind {
    /// One series' value at a step. It can be folded into any other state.
    Value,
    Count,
    /// With its count.
    Sum,
    Min,
    Max,
    /// Count, mean and squared deviations.
    Moments,
    /// Every value.
    Values,
    /// A finished quantile: small and quick to read, but it merges with nothing.
    Quantile(Real),
    /// First and last sample, count and reset correction. Merges only within a series, in time order.
    Counter,
    IntegerSum,
    Least,
    Greatest,
    Earliest(Nulls),
    Newest(Nulls),
    /// Every different value.
    Distinct,
    /// Every quantile, within a relative error.
    DdSketch {
        error: Real,
    },
    /// A distinct count, from 2^`precision` registers.
    HyperLogLog {
        precision: u8,
    },
    /// Every quantile, within a rank error that shrinks as `k` grows.
    Kll {
        k: u16,
    },
    /// How often each different value came.
    Frequencies,
    /// The most frequent values, each undercounted by less than a `counters`-th of all values.
    FrequentItems {
        counters: u32,
    },
}

impl StateKind {
    /// Whether it yields the measure's statistic within its accuracy.
    pub fn meets(self, measure: &Measure) -> bool {
        self.yields(measure.statistic) || self.is_sketch() && self.implies(measure.state())
    }

    /// Whether it answers all that `other` does, at least as accurately.
    pub fn implies(self, other: Self) -> bool {
        match (self, other) {
            (Self::DdSketch { error }, Self::DdSketch { error: allowed }) => {
                error.get() <= allowed.get()
            }
            (Self::HyperLogLog { precision }, Self::HyperLogLog { precision: needed }) => {
                precision >= needed
            }
            (Self::Kll { k }, Self::Kll { k: needed }) => k >= needed,
            (Self::FrequentItems { counters }, Self::FrequentItems { counters: needed }) => {
                counters >= needed
            }
            (Self::Values, Self::Quantile(_) | Self::DdSketch { .. } | Self::Kll { .. })
            | (Self::Distinct, Self::HyperLogLog { .. })
            | (Self::Frequencies, Self::FrequentItems { .. }) => true,
            (_, Self::Count) => self.yields(Statistic::Count),
            _ => self == other,
        }
    }

    /// Whether reads of these states are quicker from a window's panes merged once for all of them.
    /// Plain states merge as quickly as that is read, and lists of values do not shrink by it.
    pub fn gain_by_stretches(mut kinds: impl Iterator<Item = Self> + Clone) -> bool {
        kinds.clone().any(Self::is_sketch) && !kinds.any(Self::lists_values)
    }

    /// Whether it keeps every value, or every different one, and so grows without a bound.
    pub fn lists_values(self) -> bool {
        matches!(self, Self::Values | Self::Distinct | Self::Frequencies)
    }

    pub fn is_sketch(self) -> bool {
        matches!(
            self,
            Self::DdSketch { .. }
                | Self::Kll { .. }
                | Self::HyperLogLog { .. }
                | Self::FrequentItems { .. }
        )
    }

    /// Whether one group's states of adjacent windows give that of their union, with no more error.
    pub fn merges_across_time(self) -> bool {
        !matches!(self, Self::Value | Self::Quantile(_))
    }

    /// Whether several groups' states of one window give that of their union, with no more error.
    pub fn merges_across_keys(self) -> bool {
        !matches!(self, Self::Quantile(_) | Self::Counter)
    }

    /// Whether it yields the statistic exactly.
    pub fn yields(self, statistic: Statistic) -> bool {
        match (self, statistic) {
            (Self::Quantile(kept), Statistic::Quantile(wanted)) => kept == wanted,
            (Self::Sum | Self::Moments | Self::Values | Self::Counter, Statistic::Count) => true,
            (Self::DdSketch { .. } | Self::Kll { .. }, Statistic::Count) => true,
            _ => self == statistic.state(),
        }
    }
}

impl fmt::Display for StateKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::IntegerSum => f.write_str("integer sum"),
            Self::DdSketch { error } => write!(f, "DDSketch ({error:?})"),
            Self::HyperLogLog { precision } => write!(f, "HyperLogLog (2^{precision})"),
            Self::Kll { k } => write!(f, "KLL ({k})"),
            Self::FrequentItems { counters } => write!(f, "frequent items ({counters})"),
            _ => f.write_str(&format!("{self:?}").to_lowercase()),
        }
    }
}

/// One column of a view.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct State {
    pub kind: StateKind,
    /// As in [`Measure::input`].
    pub input: Option<Key>,
}

impl From<StateKind> for State {
    fn from(kind: StateKind) -> Self {
        Self { kind, input: None }
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.input {
            Some(input) => write!(f, "{} of {input}", self.kind),
            None => self.kind.fmt(f),
        }
    }
}
