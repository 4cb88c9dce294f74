//! What a query computes, and how accurately.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Key, StateKind, sketch};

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
