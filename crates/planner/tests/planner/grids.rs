//! Intervals, phases and offsets.

use panewise_model::*;
use panewise_planner::{Plan, Query, Statistics};

use crate::build::*;

fn refusal_of_panes(plan: &Plan, query: usize, width: i64) -> Option<Reason> {
    let mut rejected = plan.queries[query].rejected.iter();
    rejected.find(|r| r.kind == "panes" && r.width_ms == width * 1_000).map(|r| r.reason)
}

fn assert_exact(plan: &Plan, queries: &[Query]) {
    for (position, query) in queries.iter().enumerate() {
        let (leaf, schedule) = &query.leaves[0];
        let read = serves(view_of(plan, position), leaf, *schedule, Edges::Refused);
        assert_eq!(read.err(), None, "{}", query.name);
    }
}

#[test]
fn readers_every_10s_and_15s_refuse_each_others_panes() {
    for leaf in [rate(&["job"], 60), sum_over_time(60)] {
        let queries = [query("ten", leaf.clone(), 10, 0), query("fifteen", leaf, 15, 0)];
        let plan = plan(&queries, false);
        assert_exact(&plan, &queries);
        assert_eq!(refusal_of_panes(&plan, 0, 15), Some(Reason::PanesOffInterval));
        assert_eq!(refusal_of_panes(&plan, 1, 10), Some(Reason::PanesOffInterval));
        let widths: Vec<_> = plan.views.iter().map(|view| view.shape.width_ms).collect();
        assert!(widths == [10_000, 15_000] || widths == [5_000], "{widths:?}");
    }
}

#[test]
fn panes_as_wide_as_the_window_are_refused_off_phase_and_off_interval() {
    let phased = query("phased", sum_over_time(20), 20, 5);
    let queries = [phased, query("slower", sum_over_time(20), 30, 0)];
    for raw_data_retained in [false, true] {
        let plan = plan(&queries, raw_data_retained);
        assert_exact(&plan, &queries);
        assert_eq!(refusal_of_panes(&plan, 0, 20), Some(Reason::PanesOffPhase));
        assert_eq!(refusal_of_panes(&plan, 1, 20), Some(Reason::PanesOffInterval));
        assert_eq!(refusal_of_panes(&plan, 0, 5), None);
        assert_eq!(refusal_of_panes(&plan, 1, 10), None);
    }
}

#[test]
fn offsets_and_phases_meet_on_one_grid() {
    let shifted = Aggregation { window: Window::trailing(secs(60), secs(7)), ..rate(&["a"], 60) };
    let queries = [query("plain", rate(&["a"], 60), 30, 0), query("shifted", shifted, 60, 37)];
    assert_eq!(views(&plan(&queries, true)), ["m: rate [1m] every 30s, sum by (a)"]);
}

#[test]
fn long_windows_over_dense_samples_share_panes_of_counters() {
    let queries = [query("1h", rate(&["a"], 3_600), 60, 0), query("6h", rate(&[], 21_600), 60, 0)];
    let mut dense = statistics(10_000, &[]);
    dense.metrics.scrape_interval = Duration::from_millis(10);
    let plan = panewise_planner::plan(&queries, &dense, &deployment(true)).unwrap();
    assert_eq!(views(&plan), ["m: 1m panes, counter by series"]);
    assert!(plan.vcpus * 50.0 < plan.vcpus_without_views);
}

#[test]
fn an_origin_gets_steps_where_panes_would_be_cheaper() {
    let queries =
        [query("a", sum_over_time(86_400), 3_600, 0), query("b", sum_over_time(7_200), 3_600, 0)];
    for (at_origin, kind) in [(false, "panes"), (true, "steps")] {
        let statistics = Statistics { at_origin, ..Statistics::default() };
        let plan = panewise_planner::plan(&queries, &statistics, &deployment(false)).unwrap();
        assert!(plan.views.iter().all(|view| view.shape.kind == kind), "{:?}", views(&plan));
    }
}
