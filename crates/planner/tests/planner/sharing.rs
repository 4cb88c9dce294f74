//! Roll-ups, lifted filters and shared states.

use panewise_model::*;
use panewise_planner::{Query, Supply};

use crate::build::*;

fn filtered(key: &str, value: &str) -> Aggregation {
    Aggregation { filter: equals(key, value), ..rate(&["a"], 60) }
}

fn measuring(statistic: Statistic) -> Aggregation {
    Aggregation { measures: vec![statistic.into()], ..rate(&["a"], 60) }
}

fn views_over_many_series(queries: &[Query]) -> Vec<String> {
    let statistics = statistics(100_000, &[("a", 5), ("b", 5), ("c", 20), ("user", 50_000)]);
    views(&panewise_planner::plan(queries, &statistics, &deployment(true)).unwrap())
}

#[test]
fn a_view_never_serves_a_filter_on_a_key_that_it_dropped() {
    let once = Query { every: None, ..query("filtered", filtered("c", "x"), 60, 0) };
    let plan = plan(&[query("fine", rate(&["a", "b"], 60), 60, 0), once], true);
    assert_eq!(views(&plan), ["m: rate [1m] every 1m, sum by (a, b)"]);
    let filtered = &plan.queries[1];
    assert_eq!(filtered.leaves[0].supply, Supply::RawData);
    assert_eq!(filtered.rejected[0].id.as_deref(), Some("v1"));
    assert_eq!(filtered.rejected[0].reason, Reason::FilterOffKeys);
}

#[test]
fn groupings_share_a_parent_that_nobody_asked_for() {
    let queries = [query("a", rate(&["a"], 60), 15, 0), query("b", rate(&["b"], 60), 15, 0)];
    assert_eq!(views_over_many_series(&queries), ["m: rate [1m] every 15s, sum by (a, b)"]);
}

#[test]
fn measures_share_one_view() {
    let statistics = [Statistic::Avg, Statistic::Count, Statistic::Max];
    let queries = statistics.map(|s| query(&s.to_string(), measuring(s), 15, 0));
    assert_eq!(views_over_many_series(&queries), ["m: rate [1m] every 15s, sum and max by (a)"]);
}

#[test]
fn a_filter_is_lifted_once_two_of_its_values_are_declared() {
    let queries = ["x", "y"].map(|value| query(value, filtered("c", value), 15, 0));
    let alone = views_over_many_series(&queries[..1]);
    assert_eq!(alone, [r#"m{c="x"}: rate [1m] every 15s, sum by (a)"#]);
    assert_eq!(views_over_many_series(&queries), ["m: rate [1m] every 15s, sum by (a, c)"]);
}

#[test]
fn a_filter_on_a_key_with_very_many_values_stays() {
    let queries = ["x", "y"].map(|value| query(value, filtered("user", value), 15, 0));
    let views = views_over_many_series(&queries);
    assert!(views.len() == 2 && views.iter().all(|view| view.contains("{user=")), "{views:?}");
}

#[test]
fn quantiles_are_kept_finished() {
    let quantile = |rank: f64| measuring(Statistic::Quantile(rank.into()));
    let queries = [query("p50", quantile(0.5), 15, 0), query("p99", quantile(0.99), 15, 0)];
    let expected = "m: rate [1m] every 15s, quantile(0.5) and quantile(0.99) by (a)";
    assert_eq!(views_over_many_series(&queries), [expected]);
}

#[test]
fn many_finished_quantiles_share_one_view() {
    let quantile = |rank: f64| measuring(Statistic::Quantile(rank.into()));
    let queries = [0.5, 0.75, 0.9, 0.95, 0.99].map(|q| query(&q.to_string(), quantile(q), 15, 0));
    let views = views_over_many_series(&queries);
    assert!(views.len() == 1 && views[0].matches("quantile(").count() == 5, "{views:?}");
}

#[test]
fn a_query_asked_once_uses_a_view_but_gets_none_of_its_own() {
    let once = Query { every: None, ..query("once", rate(&[], 60), 60, 0) };
    assert!(plan(std::slice::from_ref(&once), true).views.is_empty());
    let plan = plan(&[once, query("repeating", rate(&["a"], 60), 30, 0)], true);
    assert_eq!(plan.queries[0].views, ["v1"]);
}
