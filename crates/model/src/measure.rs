//! What a query computes, and the states that a view keeps to compute it.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Key, sketch};

/// A float compared by its bits, so that it can be part of an identity.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Real(u64);

impl Real {
    #[inline]
    pub fn get(self) -> f64 {
        f64::from_bits(self.0)
    }
}

impl From<f64> for Real {
    fn from(value: f64) -> Self {
        Self(value.to_bits())
    }
}

impl fmt::Debug for Real {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.get(), f)
    }
}

/// A reduction of many values to one, in any order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Statistic {
    /// The per-series function's own value. Only with [`crate::Keys::Series`].
    Value,
    Count,
    Sum,
    Avg,
    /// NaN only if every value is.
    Min,
    Max,
    /// Of the population.
    Variance,
    StdDev,
    /// Interpolated between the two nearest ranks.
    Quantile(Real),
    /// Exact, over integers and unscaled decimals.
    IntegerSum,
    /// Over a column of any type, in SQL's order: NaN is above every number.
    Least,
    Greatest,
    /// The value in the row with the earliest time; of several such rows, the least value.
    Earliest(Nulls),
    /// The value in the row with the latest time; of several such rows, the greatest value.
    Newest(Nulls),
    /// How many different values there are.
    Distinct,
    /// So many of the most frequent values, as a list. Of equally frequent ones, the least first.
    Frequent(u32),
    /// A quantile as a t-digest has it: each value lies in the middle of its share of the ranks.
    MidQuantile(Real),
}

/// Whether a row whose value is NULL can be the earliest or newest. Other statistics skip it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Nulls {
    Skipped,
    Respected,
}

impl Statistic {
    /// The smallest mergeable state that yields it exactly.
    pub fn state(self) -> StateKind {
        match self {
            Self::Value => StateKind::Value,
            Self::Count => StateKind::Count,
            Self::Sum | Self::Avg => StateKind::Sum,
            Self::Min => StateKind::Min,
            Self::Max => StateKind::Max,
            Self::Variance | Self::StdDev => StateKind::Moments,
            Self::Quantile(_) | Self::MidQuantile(_) => StateKind::Values,
            Self::IntegerSum => StateKind::IntegerSum,
            Self::Least => StateKind::Least,
            Self::Greatest => StateKind::Greatest,
            Self::Earliest(nulls) => StateKind::Earliest(nulls),
            Self::Newest(nulls) => StateKind::Newest(nulls),
            Self::Distinct => StateKind::Distinct,
            Self::Frequent(_) => StateKind::Frequencies,
        }
    }
}

impl fmt::Display for Statistic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// A function of one series' samples in a window, applied before grouping.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum SeriesFunction {
    /// The newest sample, or nothing if that is a stale marker. The others skip stale markers.
    Latest,
    /// The time of [`Self::Latest`], in seconds.
    LatestTime,
    First,
    Last,
    OverTime(Statistic),
    Rate,
    Increase,
    Delta,
    /// From the last two samples.
    InstantRate,
    InstantDelta,
    Changes,
    Resets,
    /// The least-squares slope, a second.
    Slope,
    /// The least-squares line, this many seconds after the window's end.
    Predict(Real),
}

impl SeriesFunction {
    /// To the others, a stale marker is no sample.
    pub fn reads_stale_markers(self) -> bool {
        matches!(self, Self::Latest | Self::LatestTime)
    }

    /// The state whose panes, merged in time order, yield the function's value.
    pub fn pane_state(self) -> Option<StateKind> {
        match self {
            Self::OverTime(statistic) => Some(statistic.state()),
            Self::Rate | Self::Increase | Self::Delta | Self::Last => Some(StateKind::Counter),
            _ => None,
        }
    }
}

impl fmt::Display for SeriesFunction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::OverTime(statistic) => write!(f, "{statistic} over time"),
            Self::LatestTime => f.write_str("latest time"),
            Self::InstantRate => f.write_str("instant rate"),
            Self::InstantDelta => f.write_str("instant delta"),
            _ => f.write_str(&format!("{self:?}").to_lowercase()),
        }
    }
}

/// The error that an answer may have. An exact state meets every target.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub enum Accuracy {
    #[default]
    Exact,
    /// A share of the true value.
    Relative { error: Real, failure_probability: Option<Real> },
    /// A share of the number of values: how far a quantile's rank may be off, or how much more
    /// frequent than a listed value one that was left out may be.
    Rank { error: Real, failure_probability: Option<Real> },
}

impl Accuracy {
    pub fn error(self) -> Option<f64> {
        match self {
            Self::Exact => None,
            Self::Relative { error, .. } | Self::Rank { error, .. } => Some(error.get()),
        }
    }

    /// What a function that is approximate by definition gets, unless its query says otherwise.
    pub fn default_for(statistic: Statistic) -> Self {
        match statistic {
            Statistic::Quantile(_) | Statistic::MidQuantile(_) => {
                Self::Relative { error: 0.01.into(), failure_probability: None }
            }
            Statistic::Distinct => Self::Relative {
                error: 0.02.into(),
                failure_probability: Some(sketch::FAILURE_PROBABILITY.into()),
            },
            Statistic::Frequent(_) => Self::Rank { error: 0.001.into(), failure_probability: None },
            _ => Self::Exact,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Measure {
    pub statistic: Statistic,
    /// The column or expression that is measured; `None` for a sample's value or a whole row.
    pub input: Option<Key>,
    /// Above a per-series quantile it is that quantile's, and the statistic adds no error.
    pub accuracy: Accuracy,
}

impl Measure {
    /// The smallest mergeable state that meets its accuracy.
    pub fn state(&self) -> StateKind {
        sketch::smallest(self.statistic, self.accuracy).unwrap_or(self.statistic.state())
    }

    /// The smallest state whose panes, kept by series, yield `function` within its accuracy.
    pub fn pane_state(&self, function: SeriesFunction) -> Option<StateKind> {
        let sketch = match function {
            SeriesFunction::OverTime(statistic) => sketch::smallest(statistic, self.accuracy),
            _ => None,
        };
        sketch.or(function.pane_state())
    }
}

impl From<Statistic> for Measure {
    fn from(statistic: Statistic) -> Self {
        Self { statistic, input: None, accuracy: Accuracy::Exact }
    }
}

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
        let lists = |kind| matches!(kind, Self::Values | Self::Distinct | Self::Frequencies);
        kinds.clone().any(Self::is_sketch) && !kinds.any(lists)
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
