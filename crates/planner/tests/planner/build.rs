//! Short ways to write leaves, queries and deployments.

use panewise_model::workload::{Deployment, MetricStatistics};
use panewise_model::*;
use panewise_planner::{Plan, Query, Statistics};

pub fn secs(secs: i64) -> Duration {
    Duration::from_secs(secs)
}

pub fn equals(key: &str, value: &str) -> Filter {
    Filter::from_iter([Predicate::Key(key.into(), Test::Equals(value.into()))])
}

/// `sum by (keys) (rate(m[window]))`
pub fn rate(keys: &[&str], window: i64) -> Aggregation {
    Aggregation {
        source: Source::Metric("m".into()),
        filter: Filter::default(),
        window: Window::trailing(secs(window), Duration::ZERO),
        bucket: None,
        per_series: Some(SeriesFunction::Rate),
        keys: Keys::by(keys.iter().copied()),
        measures: vec![Statistic::Sum.into()],
    }
}

/// `sum_over_time(m[window])`
pub fn sum_over_time(window: i64) -> Aggregation {
    Aggregation {
        per_series: Some(SeriesFunction::OverTime(Statistic::Sum)),
        keys: Keys::Series,
        measures: vec![Statistic::Value.into()],
        ..rate(&[], window)
    }
}

/// An instant query, evaluated at `phase + k × every`.
pub fn query(name: &str, leaf: Aggregation, every: i64, phase: i64) -> Query {
    Query {
        name: name.to_owned(),
        leaves: vec![(leaf, Schedule::Every(Grid::new(secs(every), secs(phase))))],
        every: Some(secs(every)),
        points: 1,
        max_latency: None,
    }
}

pub fn deployment(raw_data_retained: bool) -> Deployment {
    Deployment { raw_data_retained, ..Deployment::default() }
}

pub fn statistics(series: u64, distinct: &[(&str, u64)]) -> Statistics {
    let distinct = distinct.iter().map(|(key, values)| (key.to_string(), *values)).collect();
    let mut statistics = Statistics::default();
    let known = MetricStatistics { series: Some(series), scrape_interval: None, distinct };
    statistics.metrics.statistics.insert("m".into(), known);
    statistics
}

pub fn plan(queries: &[Query], raw_data_retained: bool) -> Plan {
    panewise_planner::plan(queries, &Statistics::default(), &deployment(raw_data_retained)).unwrap()
}

pub fn views(plan: &Plan) -> Vec<String> {
    plan.views.iter().map(|planned| planned.view.to_string()).collect()
}

/// The view of a query with one leaf.
pub fn view_of(plan: &Plan, query: usize) -> &View {
    let id = &plan.queries[query].views[0];
    &plan.views.iter().find(|view| view.id == *id).unwrap().view
}
