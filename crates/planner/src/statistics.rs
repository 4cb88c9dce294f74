//! How much data a filter passes and how many groups it falls into.

use std::collections::BTreeMap;

use panewise_model::workload::{Metrics, TableStatistics, Workload};
use panewise_model::{Duration, Filter, Key, Keys, Predicate, Source, Test};

const ASSUMED_SERIES: u64 = 1_000;
const ASSUMED_ROWS_PER_SECOND: f64 = 1_000.0;
/// Keeps every cost finite.
const MOST_ROWS_PER_SECOND: f64 = 1e15;
const ASSUMED_DISTINCT: f64 = 10.0;
/// The share of a key's values that a regular expression is taken to match.
const MATCHED_SHARE: f64 = 0.25;
const OPAQUE_SHARE: f64 = 0.5;
/// A table is taken to have no more live groups than it gets rows in this many seconds.
const GROUP_HORIZON_SECS: f64 = 3_600.0;

/// What is known of the data. Whatever is left out is assumed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Statistics {
    pub metrics: Metrics,
    pub tables: BTreeMap<String, TableStatistics>,
    /// The data lies in an origin, which fills a metric's views with finished values at steps.
    pub at_origin: bool,
}

impl From<&Workload> for Statistics {
    fn from(workload: &Workload) -> Self {
        let tables = workload.tables.iter().map(|t| (t.name.clone(), t.statistics.clone()));
        Self { metrics: workload.metrics.clone(), tables: tables.collect(), at_origin: false }
    }
}

impl Statistics {
    /// The largest factor by which a figure differs from the other's. What is left out is assumed.
    pub fn drift(&self, other: &Self) -> f64 {
        let sources = [self, other].into_iter().flat_map(|statistics| {
            let metrics = statistics.metrics.statistics.keys().cloned().map(Source::Metric);
            metrics.chain(statistics.tables.keys().cloned().map(Source::Table))
        });
        let factor = |a: f64, b: f64| if a == b { 1.0 } else { (a / b).max(b / a) };
        let (all, mut drift) = (Filter::default(), 1.0_f64);
        for source in sources {
            let [ours, theirs] = [self, other].map(|them| them.population(&source, &all));
            drift = drift.max(factor(ours.series, theirs.series));
            drift = drift.max(factor(ours.per_second, theirs.per_second));
            for key in ours.distinct.into_iter().chain(theirs.distinct).flat_map(BTreeMap::keys) {
                let key = key.as_str().into();
                drift = drift.max(factor(ours.values(&key), theirs.values(&key)));
            }
        }
        drift
    }

    /// Whether a predicate may become keys. A column may have a value for every row, so it must be
    /// known not to; a label has at most one for every series.
    pub(crate) fn can_lift(&self, source: &Source, predicate: &Predicate) -> bool {
        let Source::Table(name) = source else { return true };
        let known = |key: &Key| {
            self.tables.get(name).is_some_and(|table| table.distinct.contains_key(key.as_str()))
        };
        predicate.keys().all(known)
    }

    pub(crate) fn population<'a>(&'a self, source: &Source, filter: &'a Filter) -> Population<'a> {
        let (series, per_second, distinct) = if let Source::Table(name) = source {
            let known = self.tables.get(name);
            let rows = known.and_then(|table| table.rows_per_second).filter(|rows| !rows.is_nan());
            (
                0.0,
                rows.map_or(ASSUMED_ROWS_PER_SECOND, |rows| rows.clamp(0.0, MOST_ROWS_PER_SECOND)),
                known.map(|t| &t.distinct),
            )
        } else {
            // A join has about as many series as its larger side.
            let known = source.metrics().filter_map(|name| self.metrics.statistics.get(name));
            let known = known.max_by_key(|metric| metric.series);
            let series = known.and_then(|metric| metric.series).unwrap_or(ASSUMED_SERIES);
            let series = series.max(1) as f64;
            let interval = known.and_then(|metric| metric.scrape_interval);
            let interval = interval.unwrap_or(self.metrics.scrape_interval).max(Duration::TICK);
            (series, series / interval.secs_f64(), known.map(|metric| &metric.distinct))
        };
        let all = Population { series, per_second, passing_share: 1.0, distinct, filter };
        let share: f64 = filter.predicates().map(|predicate| all.share(predicate)).product();
        // A filter that somebody declared passes at least one series.
        let share = if series > 0.0 { share.max(1.0 / series) } else { share };
        Population {
            series: series * share,
            per_second: per_second * share,
            passing_share: share,
            ..all
        }
    }
}

/// The part of a source that passes a filter. Keys are taken to be uniform and independent.
#[derive(Clone, Copy)]
pub(crate) struct Population<'a> {
    /// Zero for a table.
    pub series: f64,
    /// Samples or rows.
    pub per_second: f64,
    pub passing_share: f64,
    distinct: Option<&'a BTreeMap<String, u64>>,
    filter: &'a Filter,
}

impl Population<'_> {
    pub fn is_table(self) -> bool {
        self.series == 0.0
    }

    pub fn groups(self, keys: &Keys) -> f64 {
        let most = if self.is_table() { self.per_second * GROUP_HORIZON_SECS } else { self.series };
        let groups = match keys {
            Keys::By(kept) => kept.iter().map(|key| self.passing_values(key)).product(),
            Keys::Without(dropped) => {
                most / dropped.iter().map(|key| self.passing_values(key)).product::<f64>()
            }
            Keys::Series => most,
        };
        groups.min(most).max(1.0)
    }

    pub fn known_values(self, key: &Key) -> Option<f64> {
        Some(*self.distinct?.get(key.as_str())?.max(&1) as f64)
    }

    fn values(self, key: &Key) -> f64 {
        self.known_values(key).unwrap_or(ASSUMED_DISTINCT)
    }

    fn passing_values(self, key: &Key) -> f64 {
        let tests = self.filter.predicates().filter(|predicate| predicate.keys().eq([key]));
        (self.values(key) * tests.map(|test| self.share(test)).product::<f64>()).max(1.0)
    }

    fn share(self, predicate: &Predicate) -> f64 {
        let Predicate::Key(key, test) = predicate else { return OPAQUE_SHARE };
        let one_value = 1.0 / self.values(key);
        one_value.max(match test {
            Test::Equals(_) => one_value,
            Test::Differs(_) => 1.0 - one_value,
            Test::Matches(_) => MATCHED_SHARE,
            Test::Mismatches(_) => 1.0 - MATCHED_SHARE,
        })
    }
}
