//! The one form that every front end lowers its queries to.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Bucket, Filter, Keys, Measure, SeriesFunction, Window};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Source {
    Metric(String),
    /// Every metric whose series pass the filter, which may test the name. It has no views.
    AnyMetric,
    Table(String),
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Metric(name) | Self::Table(name) => f.write_str(name),
            Self::AnyMetric => f.write_str("any metric"),
        }
    }
}

/// Filter a source, cut a window out of it, optionally reduce each series, and measure each group.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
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
