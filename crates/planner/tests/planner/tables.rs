//! Leaves over tables.

use panewise_model::workload::TableStatistics;
use panewise_model::*;
use panewise_planner::{Query, Statistics, Supply};

use crate::build::*;

/// A count and an average latency of the rows with `ts >= now() - window`.
pub fn recent(keys: &[&str], window: i64) -> Aggregation {
    let latency = Measure { input: Some("latency".into()), ..Statistic::Avg.into() };
    Aggregation {
        source: Source::Table("requests".into()),
        window: Window { start: Bound::Relative(-secs(window)), end: Bound::Absent },
        per_series: None,
        measures: vec![Statistic::Count.into(), latency],
        ..rate(keys, window)
    }
}

pub fn table_statistics() -> Statistics {
    let distinct = [("a".into(), 3), ("b".into(), 20), ("c".into(), 100)].into();
    let known = TableStatistics { rows_per_second: Some(1e5), distinct };
    Statistics { tables: [("requests".into(), known)].into(), ..Statistics::default() }
}

#[test]
fn coarser_views_are_filled_from_a_finer_one_and_kept_only_while_they_are_read() {
    let queries =
        [&["a", "b", "c"][..], &["a"]].map(|keys| query(&keys.concat(), recent(keys, 300), 10, 0));
    let plan = panewise_planner::plan(&queries, &table_statistics(), &deployment(false)).unwrap();
    let [fine, coarse] =
        ["abc", "a"].map(|name| plan.views.iter().find(|it| it.readers == [name]).unwrap());
    assert_eq!((&fine.filled_from, coarse.filled_from.as_ref()), (&None, Some(&fine.id)));
    assert_eq!((fine.reach_ms, coarse.reach_ms), (None, Some(310_000)));
}

#[test]
fn a_short_window_that_is_seldom_read_is_built_at_query_time() {
    let supply = |every| {
        let queries = [query("minute", recent(&["a", "b", "c"], 60), every, 0)];
        let plan = panewise_planner::plan(&queries, &table_statistics(), &deployment(true));
        plan.unwrap().queries[0].leaves[0].supply
    };
    assert_eq!([supply(60), supply(86_400)], [Supply::View, Supply::RawData]);
}

#[test]
fn windows_buckets_and_groupings_share_one_view() {
    let bucket = Some(Bucket::Fixed(Grid::new(secs(120), Duration::ZERO)));
    let queries = [
        query("regions", recent(&["region"], 300), 300, 0),
        query("graph", Aggregation { bucket, ..recent(&["service"], 3_600) }, 600, 0),
    ];
    let known = TableStatistics { rows_per_second: Some(2e6), ..TableStatistics::default() };
    let statistics =
        Statistics { tables: [("requests".into(), known)].into(), ..Statistics::default() };
    let plan = panewise_planner::plan(&queries, &statistics, &deployment(false)).unwrap();
    let folded = plan.views.iter().filter(|planned| planned.filled_from.is_none());
    let folded: Vec<_> = folded.map(|planned| planned.view.to_string()).collect();
    assert_eq!(folded, ["requests: 1m panes, count and sum of latency by (region, service)"]);
    assert_eq!(view_of(&plan, 0).layout, Layout::Panes { width: secs(60), closed: Closed::Start });
}

#[test]
fn raw_data_supplies_the_edges_of_an_inclusive_window() {
    let mut leaf = recent(&["region"], 86_400);
    leaf.window.end = Bound::Relative(Duration::ZERO).just_after();
    let plan = plan(&[query("day", leaf, 30, 0)], true);
    assert_eq!(plan.queries[0].leaves[0].supply, Supply::ViewAndRawEdges);
    assert!(plan.views[0].shape.width_ms >= 1_000);
}

#[test]
fn a_predicate_is_lifted_only_if_its_columns_are_known_to_have_few_values() {
    let opaque = |text: &str| -> Query {
        let predicate = Predicate::Opaque { expression: text.into(), reads: ["a".into()].into() };
        query(
            text,
            Aggregation { filter: Filter::from_iter([predicate]), ..recent(&[], 300) },
            60,
            0,
        )
    };
    let queries = [opaque("a = 1"), opaque("a = 2")];
    let filters: Vec<_> =
        plan(&queries, false).views.iter().map(|view| view.shape.filter.join("")).collect();
    assert_eq!(filters, ["a = 1", "a = 2"]);

    let known =
        TableStatistics { distinct: [("a".into(), 4)].into(), ..TableStatistics::default() };
    let statistics =
        Statistics { tables: [("requests".into(), known)].into(), ..Statistics::default() };
    let plan = panewise_planner::plan(&queries, &statistics, &deployment(false)).unwrap();
    assert_eq!(views(&plan), ["requests: 1m panes, count and sum of latency by (a)"]);
}

#[test]
fn a_window_that_is_open_at_its_start_gets_panes_that_are() {
    let leaf =
        Aggregation { window: Window::trailing(secs(300), Duration::ZERO), ..recent(&[], 300) };
    let plan = plan(&[query("recent", leaf, 300, 0)], false);
    assert_eq!(view_of(&plan, 0).layout, Layout::Panes { width: secs(300), closed: Closed::End });
}

#[test]
fn panes_are_not_so_wide_that_their_edges_take_most_of_a_read() {
    let queries = [query("day", recent(&["a", "b", "c"], 86_400), 10, 0)];
    let mut statistics = table_statistics();
    statistics.tables.values_mut().for_each(|table| table.rows_per_second = Some(2e3));
    let plan = panewise_planner::plan(&queries, &statistics, &deployment(true)).unwrap();
    assert!(plan.views[0].shape.width_ms < 600_000, "{:?}", views(&plan));
}
