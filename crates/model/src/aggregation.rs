//! The one form that every front end lowers its queries to.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Bucket, Filter, Key, Keys, Measure, Predicate, SeriesFunction, Window};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Source {
    Metric(String),
    /// Every metric whose series pass the filter, which may test the name. It has no views.
    AnyMetric,
    Table(String),
    /// Its views are step views. A leaf's window is how far back the expression reads, and its
    /// per-series function is [`SeriesFunction::Latest`]: the expression's value at the step.
    Derived(Arc<Derived>),
}

/// An expression that has series at each step, which only its front end or an origin can evaluate.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Derived {
    /// In canonical form.
    pub expression: String,
    /// The metrics that it reads.
    pub metrics: BTreeSet<String>,
}

impl Source {
    /// The metrics that it names.
    pub fn metrics(&self) -> impl Iterator<Item = &String> {
        let (one, several) = match self {
            Self::Metric(name) => (Some(name), None),
            Self::Derived(derived) => (None, Some(&derived.metrics)),
            Self::AnyMetric | Self::Table(_) => (None, None),
        };
        one.into_iter().chain(several.into_iter().flatten())
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Metric(name) | Self::Table(name) => f.write_str(name),
            Self::AnyMetric => f.write_str("any metric"),
            Self::Derived(derived) => write!(f, "({})", derived.expression),
        }
    }
}

/// Filter a source, cut a window out of it, optionally reduce each series, and measure each group.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Aggregation {
    pub source: Source,
    pub filter: Filter,
    pub window: Window,
    pub bucket: Option<Bucket>,
    /// Without one, the measures take every sample or row in the window.
    pub per_series: Option<SeriesFunction>,
    pub keys: Keys,
    pub measures: Vec<Measure>,
}

impl Aggregation {
    /// The leaf to plan for, when requests test these keys against values of their own.
    ///
    /// Series count as tested even where no test is left, since `=~".*"` leaves none. A table may
    /// lack the column, so there only the predicates that the leaf has can vary.
    pub fn with_varying(self, varying: &[Key]) -> Self {
        let (lifted, fixed): (Vec<_>, Vec<_>) = (self.filter.predicates())
            .partition(|predicate| predicate.keys().any(|key| varying.contains(key)));
        let untested = if matches!(self.source, Source::Table(_)) { &[] } else { varying };
        let keys = lifted.into_iter().flat_map(Predicate::keys).chain(untested);
        let filter = keys.cloned().map(Predicate::Varies).chain(fixed.into_iter().cloned());
        Self { filter: filter.collect(), ..self }
    }
}

impl fmt::Display for Aggregation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let statistics: Vec<_> = self.measures.iter().map(|m| m.statistic.to_string()).collect();
        write!(f, "{} {} of ", statistics.join(", "), self.keys)?;
        if let Some(function) = self.per_series {
            write!(f, "{function} of ")?;
        }
        write!(f, "{}{}{}", self.source, self.filter, self.window)
    }
}
