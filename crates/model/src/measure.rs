//! What a query computes, and the states that a view keeps to compute it.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Key;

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
}

impl Statistic {
    /// The smallest mergeable state that yields it.
    pub fn state(self) -> StateKind {
        match self {
            Self::Value => StateKind::Value,
            Self::Count => StateKind::Count,
            Self::Sum | Self::Avg => StateKind::Sum,
            Self::Min => StateKind::Min,
            Self::Max => StateKind::Max,
            Self::Variance | Self::StdDev => StateKind::Moments,
            Self::Quantile(_) => StateKind::Values,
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
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Accuracy {
    #[default]
    Exact,
    Relative {
        error: Real,
        failure_probability: Option<Real>,
    },
    Rank {
        error: Real,
        failure_probability: Option<Real>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Measure {
    pub statistic: Statistic,
    /// The column or expression that is measured; `None` for a sample's value or a whole row.
    pub input: Option<Key>,
    pub accuracy: Accuracy,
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
}

impl StateKind {
    pub fn yields(self, statistic: Statistic) -> bool {
        match (self, statistic) {
            (Self::Quantile(kept), Statistic::Quantile(wanted)) => kept == wanted,
            (Self::Sum | Self::Moments | Self::Values | Self::Counter, Statistic::Count) => true,
            _ => self == statistic.state(),
        }
    }
}

impl fmt::Display for StateKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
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
