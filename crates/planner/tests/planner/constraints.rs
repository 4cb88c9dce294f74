//! The memory budget, latency limits, and life without raw data.

use panewise_model::workload::{ByteSize, Deployment, Prices};
use panewise_model::*;
use panewise_planner::{Plan, PlanError, Query, Stages, Statistics, Supply};

use crate::build::*;

fn hour_panel(name: &str, leaf: Aggregation) -> Query {
    Query { points: 241, ..query(name, leaf, 15, 0) }
}

fn within_a_mebibyte(queries: &[Query], raw_data_retained: bool) -> Result<Plan, PlanError> {
    let memory_budget = ByteSize::from_bytes(1 << 20);
    let deployment = Deployment { memory_budget, ..deployment(raw_data_retained) };
    panewise_planner::plan(queries, &Statistics::default(), &deployment)
}

fn small_and_large() -> [Query; 2] {
    [hour_panel("small", rate(&["a"], 60)), hour_panel("large", sum_over_time(60))]
}

#[test]
fn a_repeating_query_gets_a_view_however_small_or_rare() {
    let queries = [query("daily", sum_over_time(60), 86_400, 0)];
    let plan = panewise_planner::plan(&queries, &statistics(1, &[]), &deployment(true)).unwrap();
    assert_eq!(plan.queries[0].views, ["v1"]);
}

#[test]
fn with_raw_data_a_view_that_does_not_fit_is_left_out() {
    let plan = within_a_mebibyte(&small_and_large(), true).unwrap();
    let supplies: Vec<_> = plan.queries.iter().map(|query| query.leaves[0].supply).collect();
    assert_eq!(supplies, [Supply::View, Supply::RawData]);
}

#[test]
fn without_raw_data_a_view_that_does_not_fit_is_an_error() {
    let error = within_a_mebibyte(&small_and_large(), false).unwrap_err();
    assert!(matches!(error, PlanError::OverBudget { .. }), "{error}");
    assert_eq!(error.query(), "large");
    assert!(error.fix().contains("raise `memory_budget`"));
}

#[test]
fn the_head_stands_in_for_a_view_that_does_not_fit() {
    let deployment = Deployment { memory_budget: ByteSize::from_bytes(1), ..deployment(false) };
    let queries = [query("recent", rate(&["a"], 60), 15, 0)];
    let plan = panewise_planner::plan(&queries, &Statistics::default(), &deployment).unwrap();
    assert_eq!(plan.queries[0].leaves[0].supply, Supply::Head);
}

#[test]
fn a_leaf_that_nothing_can_answer_is_marked() {
    let any = Aggregation { source: Source::AnyMetric, ..sum_over_time(3_600) };
    let plan = plan(&[query("any", any, 15, 0)], false);
    assert_eq!(plan.queries[0].leaves[0].supply, Supply::Unavailable);
}

#[test]
fn a_latency_limit_buys_a_view_of_its_own_or_is_an_error() {
    let statistics = statistics(1_000_000, &[("a", 100), ("b", 100)]);
    let limited_to = |max_latency| {
        let total = Query { max_latency, ..query("total", rate(&["a"], 60), 15, 0) };
        let queries = [total, query("fine", rate(&["a", "b"], 60), 15, 0)];
        panewise_planner::plan(&queries, &statistics, &deployment(true))
    };
    assert_eq!(limited_to(None).unwrap().views.len(), 1);
    assert_eq!(limited_to(Some(Duration::from_micros(100))).unwrap().views.len(), 2);
    let error = limited_to(Some(Duration::TICK)).unwrap_err();
    assert!(matches!(error, PlanError::TooSlow { .. }), "{error}");
    assert_eq!(error.query(), "total");
}

#[test]
fn running_views_stay_until_others_are_much_better_or_a_reader_lacks_one() {
    let pair = [hour_panel("a", rate(&["a"], 60)), hour_panel("b", rate(&["b"], 60))];
    let replan = |queries: &[Query], values, running: &[View]| {
        let (statistics, deployment) =
            (statistics(100_000, &[("a", values), ("b", values)]), deployment(true));
        let plan = Stages::run(queries, &statistics, &deployment, running).unwrap().plan();
        Vec::from_iter(plan.views.into_iter().map(|planned| planned.view))
    };
    let shared = replan(&pair, 2, &[]);
    let first_apart = (2..).find(|values| replan(&pair, *values, &[]) != shared).unwrap();
    assert_eq!(replan(&pair, first_apart, &shared), shared);
    assert_eq!(replan(&pair, 100, &shared).len(), 2);
    let more = [&pair[..], &[query("new", sum_over_time(60), 3_600, 0)]].concat();
    assert_eq!(replan(&more, 2, &shared).len(), 2);
}

#[test]
fn prices_scale_the_cost() {
    let cost = |factor: f64| {
        let [vcpu, memory_gib, disk_gib] =
            [1.1244e-5, 1.235e-6, 3.08e-8].map(|it| Some(it * factor));
        let deployment =
            Deployment { prices: Prices { vcpu, memory_gib, disk_gib }, ..deployment(true) };
        let plan = panewise_planner::plan(&small_and_large(), &Statistics::default(), &deployment)
            .unwrap();
        assert_eq!(plan.views.len(), 2);
        plan.cost_per_second
    };
    let listed = plan(&small_and_large(), true).cost_per_second;
    assert_eq!([cost(0.0), cost(1.0), cost(2.0)], [0.0, listed, listed * 2.0]);
}
