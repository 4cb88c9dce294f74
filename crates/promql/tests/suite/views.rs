//! Answers that summaries are known to get wrong, each checked over raw data and from a view.

use panewise_engine::Route;
use panewise_model::{
    Closed, Duration, Filter, Grid, Keys, Layout, Schedule, Source, StateKind, Steps, Timestamp,
    View,
};
use panewise_promql::Query;

use crate::database::{Database, When, step_views};
use crate::runner::same_series;
use crate::script;

/// The same samples without views and with them.
struct Pair {
    raw: Database,
    viewed: Database,
}

impl Pair {
    fn new(views: &[View]) -> Self {
        let viewed = Database::new();
        viewed.engine.set_views(views).unwrap();
        Self { raw: Database::new(), viewed }
    }

    fn load(&self, interval_secs: i64, lines: &[&str]) {
        self.raw.load(interval_secs, lines);
        self.viewed.load(interval_secs, lines);
    }

    #[track_caller]
    fn expect_route(&self, route: Route, query: &str, when: When, lines: &[&str]) {
        let Steps { first, step, .. } = when.steps();
        let expected: Vec<_> =
            lines.iter().map(|line| script::series(line, first, step).unwrap()).collect();
        for (database, route) in [(&self.raw, Route::Raw), (&self.viewed, route)] {
            let outcome = database.ask(query, when).unwrap();
            assert!(same_series(&expected, &outcome.series), "{query}: {outcome:?}");
            assert_eq!(outcome.route, route, "{query}");
        }
    }

    #[track_caller]
    fn expect(&self, query: &str, secs: i64, lines: &[&str]) {
        self.expect_route(Route::Summary, query, When::at(secs), lines);
    }
}

/// The step views of a query that is asked every so many seconds.
fn steps(query: &str, every_secs: i64) -> Vec<View> {
    let grid = Grid::new(Duration::from_secs(every_secs), Duration::ZERO);
    step_views(&Query::parse(query).unwrap(), Schedule::Every(grid))
}

fn panes(width_secs: i64, keys: Keys, state: StateKind) -> Vec<View> {
    let layout = Layout::Panes { width: Duration::from_secs(width_secs), closed: Closed::End };
    let (source, states) = (Source::Metric("m".into()), vec![state.into()]);
    vec![View { source, filter: Filter::default(), keys, layout, states }]
}

#[test]
fn points_lie_on_the_steps_of_the_request_and_not_on_those_of_a_view() {
    let pair = Pair::new(&steps("sum(m)", 60));
    pair.load(1, &["m 0+1x130"]);
    let from = |secs| {
        let step = Duration::from_secs(60);
        When::Range(Steps { first: Timestamp::from_secs(secs), step, count: 3 })
    };
    pair.expect_route(Route::Raw, "sum(m)", from(7), &["{} 7 67 127"]);
    pair.expect_route(Route::Summary, "sum(m)", from(0), &["{} 0 60 120"]);
}

#[test]
fn a_window_leaves_out_the_sample_at_its_start() {
    let query = "count_over_time(m[5m])";
    for views in [steps(query, 60), panes(60, Keys::Series, StateKind::Count)] {
        let pair = Pair::new(&views);
        pair.load(60, &["m 1x5"]);
        pair.expect(query, 300, &["{} 5"]);
    }
}

fn assert_increase(samples: &str, expected: &str) {
    let query = "increase(m[1m])";
    for views in [steps(query, 15), panes(30, Keys::Series, StateKind::Counter)] {
        let pair = Pair::new(&views);
        pair.load(15, &[samples]);
        pair.expect(query, 60, &[expected]);
    }
}

#[test]
fn increase_counts_through_a_reset_between_two_panes() {
    assert_increase("m _ 10 20 5 15", "{} 33.3333333");
}

#[test]
fn a_series_that_starts_late_is_stretched_by_half_an_interval() {
    assert_increase("m _ _ _ 10 20", "{} 15");
}

#[test]
fn a_stale_marker_ends_a_series_and_is_no_sample() {
    let count = r#"count_over_time(m{s="b"}[1m])"#;
    let pair = Pair::new(&[steps("sum(m)", 1), steps(count, 1)].concat());
    pair.load(15, &[r#"m{s="a"} 1"#, r#"m{s="b"} 2 stale"#]);
    pair.expect("sum(m)", 14, &["{} 3"]);
    pair.expect("sum(m)", 20, &["{} 1"]);
    pair.expect("sum(m)", 299, &["{} 1"]);
    pair.expect("sum(m)", 300, &[]);
    pair.expect(count, 20, &[r#"{s="b"} 1"#]);
}

#[test]
fn a_series_without_a_label_passes_a_negative_matcher_on_it() {
    let pair = Pair::new(&steps("sum by (zone) (m)", 15));
    pair.load(15, &[r#"m{zone="a"} 1"#, "m 2"]);
    pair.expect(r#"sum(m{zone!="a"})"#, 0, &["{} 2"]);
}

#[test]
fn an_average_of_averages_weighs_each_series_equally() {
    let query = "avg(avg_over_time(m[1m]))";
    for (views, route) in [
        (steps(query, 60), Route::Summary),
        (panes(60, Keys::Series, StateKind::Sum), Route::Summary),
        (panes(60, Keys::by([]), StateKind::Sum), Route::Raw),
    ] {
        let pair = Pair::new(&views);
        pair.load(30, &[r#"m{s="a"} _ 1 3"#, r#"m{s="b"} _ 10"#]);
        pair.expect_route(route, query, When::at(60), &["{} 6"]);
    }
}

#[test]
fn a_late_sample_changes_a_window_that_was_already_read() {
    let query = "sum(sum_over_time(m[1m]))";
    for views in [steps(query, 60), panes(60, Keys::by([]), StateKind::Sum)] {
        let pair = Pair::new(&views);
        pair.load(20, &["m _ 1 _ 2 _ _ _ _ _ 9"]);
        pair.expect(query, 60, &["{} 3"]);
        pair.expect(query, 120, &[]);
        pair.load(20, &["m _ _ 4 _ _ 4"]);
        pair.expect(query, 60, &["{} 7"]);
        pair.expect(query, 120, &["{} 4"]);
    }
}

#[test]
fn a_view_does_not_serve_a_filter_on_a_label_that_it_dropped() {
    let pair = Pair::new(&steps("sum by (a, b) (m)", 15));
    pair.load(15, &[r#"m{a="1", b="1", c="x"} 1"#, r#"m{a="1", b="1", c="y"} 2"#]);
    pair.expect_route(Route::Raw, r#"sum by (a) (m{c="x"})"#, When::at(0), &[r#"{a="1"} 1"#]);
    pair.expect(r#"sum by (a) (m{b="1"})"#, 0, &[r#"{a="1"} 3"#]);
}

#[test]
fn unusual_floats_and_quantiles_come_out_as_the_language_defines() {
    for (values, query, expected) in [
        (["-3", "-1", "-2"], "max(m)", "-1"),
        (["-3", "-1", "-2"], "quantile(0.25, m)", "-2.5"),
        (["-3", "-1", "-2"], "quantile(-0.1, m)", "-Inf"),
        (["-3", "-1", "-2"], "quantile(1.1, m)", "+Inf"),
        (["-3", "-1", "-2"], "quantile(NaN, m)", "NaN"),
        (["-3", "-1", "-2"], "sum(topk(2, m))", "-3"),
        (["-3", "-1", "-2"], "min(quantile_over_time(2, m[1m]))", "+Inf"),
        (["-0", "1", "2"], "1 / min(m)", "-Inf"),
        (["NaN", "1", "2"], "min(m)", "1"),
        (["NaN", "1", "2"], "max(max_over_time(m[1m]))", "2"),
        (["NaN", "1", "2"], "count(m)", "3"),
        (["NaN", "1", "2"], "sum(m)", "NaN"),
        (["NaN", "1", "2"], "quantile(0.75, m)", "1.5"),
        (["NaN", "1", "2"], "sum(bottomk(2, m))", "3"),
        (["NaN", "NaN", "NaN"], "max(m)", "NaN"),
        (["Inf", "1", "2"], "avg(m)", "+Inf"),
        (["Inf", "1", "2"], "stddev(m)", "NaN"),
        (["Inf", "-Inf", "2"], "sum(m)", "NaN"),
        (["1e308", "1e308", "1e308"], "avg(m)", "1e308"),
        (["1e100", "1", "-1e100"], "sum(m)", "1"),
    ] {
        let pair = Pair::new(&steps(query, 15));
        let lines: Vec<_> =
            (0..).zip(values).map(|(s, value)| format!("m{{s=\"{s}\"}} {value}")).collect();
        pair.load(15, &lines.iter().map(String::as_str).collect::<Vec<_>>());
        pair.expect(query, 0, &[expected]);
    }
}
