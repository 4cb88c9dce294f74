//! Views over joins, compared with evaluation over raw data.

use panewise_engine::Route;
use panewise_model::{Duration, Filter, Grid, Keys, Labels, Schedule, Steps, Timestamp, View};
use panewise_promql::{Query, fill_derived_views};
use rand::prelude::*;

use crate::database::{Database, When, step_views};
use crate::runner::same_series;
use crate::value::Value;

const STEP: Duration = Duration::from_secs(15);
const JOIN: &str =
    r#"sum by (w) (rate(cpu{ns="a"}[1m]) * on (ns, pod) group_left (w) owner{ns="a"})"#;

fn schedule() -> Schedule {
    Schedule::Every(Grid::new(STEP, Duration::ZERO))
}

fn first_leaf(query: &str) -> (String, String) {
    let (leaf, _) = Query::parse(query).unwrap().readers(schedule()).swap_remove(0);
    (leaf.source.to_string(), leaf.filter.to_string())
}

/// With every filter turned into keys, so that they serve any value of it.
fn lifted_views(query: &str) -> Vec<View> {
    let lift = |view: View| {
        let filtered = Keys::by(view.filter.tests().map(|(label, _)| label.as_str()));
        View { keys: view.keys.union(&filtered), filter: Filter::default(), ..view }
    };
    step_views(&Query::parse(query).unwrap(), schedule()).into_iter().map(lift).collect()
}

#[test]
fn a_matcher_is_lifted_only_where_its_label_passes_through() {
    for (query, lifted) in [
        (JOIN, r#"{ns="a"}"#),
        (r#"sum(a{x="1"} * on (y) group_left b{z="2"})"#, r#"{x="1"}"#),
        (r#"sum(a{x="1"} * on (y) group_left (x, z) b{z="2"})"#, r#"{z="2"}"#),
        (r#"sum(a{x="1"} / on (y) b)"#, ""),
        (r#"sum(a{x="1"} or b)"#, ""),
        (r#"sum(a{x="1"} or b{x="1"})"#, r#"{x="1"}"#),
        (r#"sum(a unless b{x="1"})"#, ""),
        (r#"sum(a{x="1"} * on () group_left topk(1, b{y="1"}))"#, r#"{x="1"}"#),
        (r#"sum(label_replace(a{x="1", y="1"}, "x", "2", "", ""))"#, r#"{y="1"}"#),
        (r#"sum(a / scalar(b{x="1"}))"#, ""),
    ] {
        assert_eq!(first_leaf(query).1, lifted, "{query}");
    }
}

#[test]
fn every_value_of_a_variable_has_the_same_source() {
    let (source, _) = first_leaf(JOIN);
    assert_eq!(
        source,
        r#"(rate(cpu{ns=~".*"}[1m]) * on (ns, pod) group_left (w) owner{ns=~".*"})"#
    );
    for matcher in [r#"ns=~"b|c""#, r#"ns=~".*""#] {
        assert_eq!(first_leaf(&JOIN.replace(r#"ns="a""#, matcher).replace(", ", ",")).0, source);
    }
}

#[test]
fn a_duplicate_in_another_namespace_fails_only_the_queries_that_select_it() {
    let database = Database::new();
    database.engine.set_views(&lifted_views(JOIN)).unwrap();
    database.load(15, &[r#"cpu{ns="a", pod="p"} 0+15x8"#, r#"owner{ns="a", pod="p", w="1"} 1x8"#]);
    database.load(15, &[r#"cpu{ns="b", pod="q"} 0+15x8"#, r#"owner{ns="b", pod="q", w="1"} 1x8"#]);
    fill_derived_views(&database.engine).unwrap();
    let of_b = JOIN.replace(r#""a""#, r#""b""#);
    assert_eq!(database.ask(&of_b, When::at(120)).unwrap().route, Route::Summary);

    database.load(15, &[r#"owner{ns="b", pod="q", w="2"} 1x8"#]);
    fill_derived_views(&database.engine).unwrap();
    assert!(
        database.ask(&of_b, When::at(120)).unwrap_err().to_string().contains("duplicate series")
    );
    assert!(
        (database.ask(JOIN, When::at(120)).unwrap().series[0].1[0].1.float() - 1.0).abs() < 1e-9
    );
}

fn random_expression(random: &mut StdRng, depth: usize) -> String {
    let mut pick = |choices: &[&'static str]| *choices.choose(random).unwrap();
    let matchers = pick(&["", "{ns=$}", "{ns=$}", r#"{ns=$, pod!="1"}"#, r#"{pod=~"0|2"}"#]);
    let shape = match depth {
        0 => pick(&[
            "cpu%",
            "rate(cpu%[1m])",
            "mem% offset 30s",
            "-mem%",
            "max_over_time(mem%[45s:15s])",
        ]),
        _ => pick(&[
            "(@ * on (ns, pod) group_left (w) owner%)",
            "(owner% * on (ns, pod) group_right (w) @)",
            "(@ / on (pod) group_left sum by (pod) (@))",
            "(@ - on (ns) group_left max by (ns) (@))",
            "(@ + @)",
            "(@ > bool ignoring (w) @)",
            "(@ or @)",
            "(@ or on (pod) @)",
            "(@ unless on (ns, pod) @ > 50)",
            "(@ and on (pod) @ < 50)",
            "(-2 ^ clamp(@, 0, 1) ^ 0)",
            r#"label_replace(@ + 0, "w", "x$1", "ns", "(.*)")"#,
            "(@ / scalar(count(@)))",
        ]),
    };
    let pieces: Vec<_> = shape.split('@').map(|piece| piece.replace('%', matchers)).collect();
    pieces
        .into_iter()
        .reduce(|text, piece| text + &random_expression(random, depth - 1) + &piece)
        .unwrap()
}

#[test]
fn views_of_random_joins_equal_raw_evaluation_under_late_writes() {
    let (mut asked, mut from_views) = (0, 0);
    for seed in 0..12 {
        let random = &mut StdRng::seed_from_u64(seed);
        let query = |random: &mut StdRng| {
            let operator =
                ["sum by (w)", "count", "avg by (ns)", "max without (pod)", "stddev by (w)"];
            let (operator, depth) = (operator.choose(random).unwrap(), random.random_range(1..3));
            format!("{operator} ({})", random_expression(random, depth)).replace("ns=$", "ns=VALUE")
        };
        let queries: Vec<_> = (0..6).map(|_| query(random)).collect();
        let with = |query: &str, value: &str| query.replace("=VALUE", value);
        let mut views: Vec<_> =
            queries.iter().flat_map(|q| lifted_views(&with(q, r#"="0""#))).collect();
        views.extend(step_views(&Query::parse(&with(&queries[0], r#"="1""#)).unwrap(), schedule()));
        let (raw, viewed) = (Database::new(), Database::new());
        viewed.engine.set_views(&views).unwrap();

        let mut scrapes: Vec<i64> = (0..48).collect();
        scrapes.swap(random.random_range(0..20), random.random_range(20..48));
        for scrapes in scrapes.chunks(12) {
            let mut series = Vec::new();
            for (metric, pod) in
                ["cpu", "mem", "owner"].into_iter().flat_map(|m| (0..6).map(move |pod| (m, pod)))
            {
                let (ns, name) = ((pod % 2).to_string(), (pod / 2).to_string());
                let w = if metric == "owner" { (pod % 3).to_string() } else { String::new() };
                let labels = [("__name__", metric), ("ns", &ns), ("pod", &name), ("w", &w)];
                let alive = scrapes.iter().filter(|scrape| (**scrape + pod * 9) % 60 < 35);
                let point = |scrape: &i64| {
                    (Timestamp::from_secs(scrape * 15 + pod), random.random_range(1..100) as f64)
                };
                series.push((
                    Labels::from_pairs(labels),
                    alive.map(point).map(|(time, float)| (time, Value::Float(float))).collect(),
                ));
            }
            raw.write(&series);
            viewed.write(&series);
            for round in 0..2 {
                for query in &queries {
                    let query =
                        with(query, [r#"="0""#, r#"="1""#, r#"=~".*""#].choose(random).unwrap());
                    let when =
                        When::Range(Steps { first: Timestamp::EPOCH, step: STEP, count: 50 });
                    match (raw.ask(&query, when), viewed.ask(&query, when)) {
                        (Ok(expected), Ok(found)) => {
                            assert!(
                                same_series(&expected.series, &found.series),
                                "{seed}: {query}"
                            );
                            asked += round;
                            from_views += round * usize::from(found.route != Route::Raw);
                        }
                        (expected, found) => {
                            assert!(expected.is_err() && found.is_err(), "{seed}: {query}")
                        }
                    }
                }
                fill_derived_views(&viewed.engine).unwrap();
            }
        }
    }
    assert!(from_views * 2 > asked, "only {from_views} of {asked} came from views");
}
