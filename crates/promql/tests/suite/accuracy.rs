//! Targets for a query's result, and the sketches that they allow below it.

use panewise_engine::Route;
use panewise_model::{
    Accuracy, Closed, Duration, Grid, Keys, Layout, Schedule, StateKind, Timestamp, View,
};
use panewise_promql::{Declared, Query, QueryCache};

use crate::database::{Database, Outcome, When, read_back, step_views};
use crate::runner::same_series;
use crate::value::Value;

fn relative(error: f64) -> Accuracy {
    Accuracy::Relative { error: error.into(), failure_probability: None }
}

fn rank(error: f64) -> Accuracy {
    Accuracy::Rank { error: error.into(), failure_probability: None }
}

/// For each leaf that a sketch can serve, the view with the smallest one.
fn sketch_views(query: &Query) -> Vec<View> {
    let minute = Duration::from_mins(1);
    let schedule = Schedule::Every(Grid::new(minute, Duration::ZERO));
    let leaves = query.readers(schedule).into_iter().zip(step_views(query, schedule));
    let views = leaves.map(|((leaf, _), steps)| {
        let measure = &leaf.measures[0];
        match leaf.per_series.and_then(|function| measure.pane_state(function)) {
            Some(kind) if kind.is_sketch() => {
                let layout = Layout::Panes { width: minute, closed: Closed::End };
                View { layout, keys: Keys::Series, states: vec![kind.into()], ..steps }
            }
            _ => View { states: vec![measure.state().into()], ..steps },
        }
    });
    views.filter(|view| view.states[0].kind.is_sketch()).collect()
}

fn sketches(text: &str, target: Accuracy) -> Vec<StateKind> {
    let views = sketch_views(&Query::parse_within(text, target).unwrap());
    views.iter().flat_map(View::kinds).collect()
}

/// The answer at two minutes from the query's sketches and its bound, then the exact answer.
fn ask(text: &str, target: Accuracy, lines: &[String]) -> (Outcome, Option<f64>, Outcome) {
    let (database, query) = (Database::new(), Query::parse_within(text, target).unwrap());
    database.engine.set_views(&sketch_views(&query)).unwrap();
    database.load(1, &lines.iter().map(String::as_str).collect::<Vec<_>>());
    let reply = query.instant(&database.engine, Timestamp::from_secs(120)).unwrap();
    (read_back(&reply), reply.error_bound, database.ask(text, When::at(120)).unwrap())
}

fn floats(outcome: &Outcome) -> Vec<f64> {
    let float = |value: &Value| if let Value::Float(float) = value { *float } else { panic!() };
    outcome.series.iter().map(|(_, points)| float(&points[0].1)).collect()
}

/// A series for each value, which it has from 119 s on.
fn spread(values: impl Iterator<Item = String>) -> Vec<String> {
    values.enumerate().map(|(n, value)| format!("m{{n=\"{n}\"}} _x119 {value} {value}")).collect()
}

#[test]
fn an_estimate_goes_only_where_a_rule_keeps_the_target() {
    // Whether a sketch serves a quantile within a relative error, one within a rank error, and a
    // distinct count.
    for (query, expected) in [
        ("X", [true, true, true]),
        (r#"sort_desc(label_replace(X, "a", "b", "", ""))"#, [true, true, true]),
        ("(X and up) or other", [true, true, true]),
        ("last_over_time((X)[5m:1m])", [true, true, true]),
        ("-X * 1000 / up", [true, false, true]),
        ("1 / scalar(X)", [true, false, true]),
        ("clamp_min(X, 1)", [true, false, true]),
        ("max(X)", [true, false, true]),
        ("min_over_time((X)[5m:1m])", [true, false, true]),
        ("X + 1", [false, false, true]),
        ("avg(X)", [false, false, true]),
        ("X + up", [false; 3]),
        ("X - 1", [false; 3]),
        ("X > 5", [false; 3]),
        ("X > bool 5", [false; 3]),
        ("X and X > 5", [false; 3]),
        ("X * round(X)", [false; 3]),
        ("topk(3, X)", [false; 3]),
        ("quantile(0.5, X)", [false; 3]),
        ("stddev(X)", [false; 3]),
        ("X ^ 2", [false; 3]),
        ("clamp_min(up, scalar(X))", [false; 3]),
        ("deriv((X)[5m:1m])", [false; 3]),
    ] {
        let sketched = |x, target| !sketches(&query.replace('X', x), target).is_empty();
        for quantile in ["quantile_over_time(0.9, m[5m])", "quantile by (job) (0.9, m)"] {
            let found = [
                sketched(quantile, relative(0.1)),
                sketched(quantile, rank(0.1)),
                sketched(r#"count(count_values("v", m))"#, relative(0.1)),
            ];
            assert_eq!(found, expected, "{query} of {quantile}");
            assert!(!sketched(quantile, Accuracy::Exact));
        }
    }
}

#[test]
fn a_quotient_splits_the_error_and_a_maximum_the_failure_probability() {
    let ratio = "quantile_over_time(0.99, m[2m]) / quantile_over_time(0.5, m[2m])";
    let [StateKind::DdSketch { error }, _] = sketches(ratio, relative(0.2))[..] else { panic!() };
    assert!((1.19..=1.2).contains(&((1.0 + error.get()) / (1.0 - error.get()))));
    let (found, bound, exact) = ask(ratio, relative(0.2), &["m 1+7x120".into()]);
    assert_eq!((found.route, bound, exact.route), (Route::Summary, Some(0.2), Route::Raw));
    let off = (floats(&found)[0] / floats(&exact)[0] - 1.0).abs();
    assert!(off > 0.0 && off <= 0.2, "{off}");

    let each = r#"count by (job) (count_values by (job) ("v", m))"#;
    let registers = |precision| [StateKind::HyperLogLog { precision }];
    assert_eq!(sketches(each, relative(0.1)), registers(10));
    assert_eq!(sketches(&format!("max({each})"), relative(0.1)), registers(13));
}

#[test]
fn unusual_floats_and_quantiles_come_out_of_sketches_as_the_language_defines() {
    for values in [["-3", "-1", "-2"], ["-0", "-0", "1"], ["NaN", "1", "1"], ["-Inf", "2", "Inf"]] {
        let runs = values.map(|value| [value; 40].join(" ")).join(" ");
        let over_time = ("quantile_over_time(Q, m[2m])", vec![format!("m _ {runs}")]);
        let across = ("quantile(Q, m)", spread((0..120).map(|n| values[n % 3].to_owned())));
        for (query, lines) in [over_time, across] {
            for (q, target) in ["-0.1", "0.1", "0.5", "0.9", "1.1", "NaN"]
                .into_iter()
                .zip([relative(0.1), rank(0.1)].repeat(3))
            {
                let (found, bound, exact) = ask(&query.replace('Q', q), target, &lines);
                let (found, exact) = (floats(&found)[0], floats(&exact)[0]);
                let is_same =
                    found.to_string() == exact.to_string() || (found / exact - 1.0).abs() <= 0.1;
                assert!(
                    is_same && bound == Some(0.1),
                    "{q} in {query} of {values:?}: {found}, not {exact}"
                );
            }
        }
    }
}

#[test]
fn top_k_of_negative_values_stays_exact() {
    let lines =
        ["m{n=\"a\"} -1x120", "m{n=\"b\"} -3x120", "m{n=\"c\"} 60x60 -61x59"].map(String::from);
    let query = "topk(2, sum by (n) (sum_over_time(m[2m])))";
    let (found, bound, _) = ask(query, rank(0.1), &lines);
    assert_eq!((floats(&found), bound), (vec![-60.0, -120.0], None));
}

#[test]
fn the_different_and_the_most_frequent_values_of_samples_come_from_sketches() {
    let common = [("-0", 200), ("Inf", 150), ("1e21", 100), ("NaN", 50)];
    let common = common.into_iter().flat_map(|(value, count)| vec![value.to_owned(); count]);
    let lines = spread((0..500).map(|rare| rare.to_string()).chain(common));

    let (found, bound, exact) = ask(r#"count(count_values("v", m))"#, relative(0.1), &lines);
    assert_eq!((found.route, bound, floats(&exact)), (Route::Summary, Some(0.1), vec![504.0]));
    assert!((floats(&found)[0] - 504.0).abs() <= 50.4, "{found:?}");

    let (found, bound, exact) = ask(r#"topk(4, count_values("v", m))"#, rank(0.02), &lines);
    assert_eq!((found.route, bound), (Route::Summary, Some(0.02)));
    assert!(
        found.series.iter().map(|it| &it.0).eq(exact.series.iter().map(|it| &it.0)),
        "{found:?}"
    );
    let short = floats(&exact).into_iter().zip(floats(&found)).map(|(exact, found)| exact - found);
    assert!(short.into_iter().all(|short| (0.0..=20.0).contains(&short)), "{found:?}");
}

#[test]
fn histograms_among_counted_values_make_the_answer_exact() {
    let lines = spread(["1", "1", "{{count:1}}", "{{count:2}}"].map(String::from).into_iter());
    for (query, target) in [
        (r#"count(count_values("v", m))"#, relative(0.1)),
        (r#"topk(3, count_values("v", m))"#, rank(0.1)),
    ] {
        let (found, bound, exact) = ask(query, target, &lines);
        assert_eq!((found.json, bound), (exact.json, None));
    }
}

#[test]
fn a_declared_target_holds_for_whoever_asks_that_query_and_no_other() {
    let (database, cache) = (Database::new(), QueryCache::default());
    let (text, varying) = (r#"quantile by (a) (0.5, m{job="x"})"#, ["job".to_owned()]);
    let accuracy = relative(0.1);
    let views =
        sketch_views(&Query::parse_within("quantile by (a, job) (0.5, m)", accuracy).unwrap());
    database.engine.set_views(&views).unwrap();
    database.load(60, &[r#"m{job="x"} 1 2"#, r#"m{job="y"} 3 4"#]);
    let bound = |text| {
        let reply = cache.get(text).unwrap().instant(&database.engine, Timestamp::from_secs(60));
        assert!(same_series(
            &read_back(reply.as_ref().unwrap()).series,
            &database.ask(text, When::at(60)).unwrap().series
        ));
        reply.unwrap().error_bound
    };
    assert_eq!(bound(text), None);
    cache.declare(&[Declared { text, varying: &varying, accuracy }]);
    assert_eq!(bound(text), Some(0.1));
    assert_eq!(bound("quantile(.5,m{job=~'x|y'}) BY (a)"), Some(0.1));
    assert_eq!(bound(r#"quantile by (a) (0.6, m{job="x"})"#), None);
    assert_eq!(bound(r#"quantile by (a) (0.5, m{job="x", a=""})"#), None);
}
