//! Native histograms in every kind of view, against the same queries over raw data.

use panewise_engine::{Route, Settings};
use panewise_model::{
    Closed, Duration, Filter, Keys, Labels, Layout, METRIC_NAME, Source, StateKind, Steps,
    Timestamp, View,
};
use panewise_promql::{Query, fill_derived_views};
use panewise_summary::{ABSENT, CUSTOM_SCHEMA, Hint, HistogramParts};
use rand::prelude::*;

use crate::database::{Database, Outcome, When, step_views};
use crate::runner::same_series;
use crate::script::Series;
use crate::value::Value;

const SAMPLES: i64 = 160;
const INTERVAL: Duration = Duration::from_secs(15);
const STEPS: Steps = Steps { first: Timestamp::EPOCH, step: Duration::from_mins(1), count: 41 };

/// The first seven can be answered from panes too.
const QUERIES: [&str; 16] = [
    "histogram_quantile(0.9, sum by (a) (rate(h[5m])))",
    "increase(h[3m])",
    "delta(h[2m])",
    "avg by (a) (last_over_time(h[1m]))",
    "avg_over_time(h[2m])",
    "sum by (a) (count_over_time(h[2m]))",
    "max by (a) (max_over_time(h[2m]))",
    "h",
    "sum by (a) (h)",
    r#"sum(irate(h{a="0"}[1m]))"#,
    "count(rate(h[1m]))",
    "quantile by (a) (0.5, h)",
    "stddev(h)",
    "sum by (a) (resets(h[4m]))",
    "changes(h[1m])",
    "histogram_count(sum by (a) (h))",
];

/// Series of group 0 are plain exponential counters. Later groups change their buckets and types.
fn random_series(number: usize, random: &mut StdRng) -> Series {
    let (group, name) = (number % 3, number.to_string());
    let labels = Labels::from_pairs([(METRIC_NAME, "h"), ("a", &group.to_string()), ("s", &name)]);
    let (mut parts, mut is_float, mut points) = (HistogramParts::default(), false, Vec::new());
    for sample in 0..SAMPLES {
        if sample == 0 || random.random_ratio(1, 25) {
            let is_custom = group == 1 || group == 2 && random.random_ratio(1, 4);
            let bounds =
                [1.0, 2.0, 5.0, 8.0, 9.0].into_iter().filter(|_| random.random_ratio(4, 5));
            parts = HistogramParts {
                custom_bounds: bounds.filter(|_| is_custom).collect(),
                ..Default::default()
            };
            parts.schema = if is_custom { CUSTOM_SCHEMA.into() } else { random.random_range(0..3) };
            parts.zero_threshold =
                if is_custom { 0.0 } else { *[0.001, 0.5].choose(random).unwrap() };
            parts.is_gauge = group == 2 && random.random_ratio(1, 5);
            is_float = group == 2 && random.random_ratio(1, 3);
        }
        let is_custom = parts.schema == i32::from(CUSTOM_SCHEMA);
        let indices = if is_custom { 0..=parts.custom_bounds.len() as i32 } else { -2..=9 };
        let index = random.random_range(indices);
        let is_negative = !is_custom && random.random_ratio(1, 4);
        let side = if is_negative { &mut parts.negative } else { &mut parts.positive };
        match side.binary_search_by_key(&index, |(index, _)| *index) {
            Ok(position) => side[position].1 += 1.0,
            Err(position) => side.insert(position, (index, 1.0)),
        }
        (parts.count, parts.sum) = (parts.count + 1.0, parts.sum + random.random::<f64>());
        let value = match random.random_range(0..30) {
            0 => continue,
            1 => Value::Float(ABSENT),
            _ if is_float => Value::Float(parts.count),
            _ => Value::Histogram(parts.clone(), None),
        };
        points.push((Timestamp::EPOCH + INTERVAL * sample, value));
    }
    (labels, points)
}

/// Writes every few minutes, with some samples one write late, and restarts now and then.
fn fill(mut database: Database, series: &[Series], seed: u64) -> Database {
    let mut random = StdRng::seed_from_u64(seed);
    let mut writes = vec![Vec::new(); SAMPLES as usize / 10 + 1];
    for (labels, points) in series {
        for point in points {
            let due = (point.0 - Timestamp::EPOCH).micros() / (INTERVAL * 10).micros();
            let write = due as usize + usize::from(random.random_ratio(1, 10));
            writes[write].push((labels.clone(), vec![point.clone()]));
        }
    }
    for write in writes {
        database.write(&write);
        match random.random_range(0..8) {
            0 => database.engine.checkpoint().unwrap(),
            1 => database = database.restarted(),
            _ => {}
        }
    }
    database.engine.checkpoint().unwrap();
    database.restarted()
}

/// Which samples follow a reset shows only inside a pane, and no reply has the hints.
fn without_hints(outcome: &Outcome) -> Vec<Series> {
    let mut series = outcome.series.clone();
    for (_, value) in series.iter_mut().flat_map(|(_, points)| points) {
        if let Value::Histogram(_, hint) = value {
            hint.take_if(|hint| *hint != Hint::Gauge);
        }
    }
    series
}

fn assert_agree(query: &str, raw: &Outcome, viewed: &Outcome) {
    let agree = same_series(&without_hints(raw), &viewed.series);
    assert!(agree && !raw.series.is_empty(), "{query}\n{}\n{}", raw.json, viewed.json);
    let annotations = |outcome: &Outcome| {
        let mut all = [&outcome.warnings[..], &outcome.infos[..]].concat();
        all.sort();
        all
    };
    assert_eq!(annotations(raw), annotations(viewed), "{query}");
    assert_eq!(viewed.route, Route::Summary, "{query}");
}

#[test]
fn views_agree_with_raw_data_and_outlive_it() {
    let of_query = |query: &&str| step_views(&Query::parse(query).unwrap(), STEPS.into());
    let steps: Vec<_> = QUERIES.iter().flat_map(of_query).collect();
    let of_each_series = |view: &View| {
        let states = vec![StateKind::Value.into()];
        let view = View { keys: Keys::Series, states, filter: Filter::default(), ..view.clone() };
        view.layout.per_series().map(|_| view)
    };
    let panes = View {
        source: Source::Metric("h".into()),
        filter: Filter::default(),
        keys: Keys::Series,
        layout: Layout::Panes { width: INTERVAL, closed: Closed::End },
        states: [StateKind::Counter, StateKind::Sum, StateKind::Max].map(Into::into).to_vec(),
    };
    let series_steps = steps.iter().filter_map(of_each_series).collect();
    let plans =
        [(steps, &QUERIES[..]), (series_steps, &QUERIES[7..]), (vec![panes], &QUERIES[..7])];
    for seed in 0..3 {
        let mut random = StdRng::seed_from_u64(seed);
        let series: Vec<_> = (0..9).map(|number| random_series(number, &mut random)).collect();
        let raw = Database::new();
        raw.write(&series);
        for (plan, (views, queries)) in (0..).zip(&plans) {
            let raw_data_retained = (seed + plan).is_multiple_of(3);
            let viewed = Database::with(Settings { raw_data_retained, ..Database::settings() });
            viewed.engine.set_views(views).unwrap();
            let viewed = fill(viewed, &series, seed);
            for query in *queries {
                let [raw, viewed] = [&raw, &viewed].map(|side| side.ask(query, When::Range(STEPS)));
                assert_agree(query, &raw.unwrap(), &viewed.unwrap());
            }
            let samples = viewed.ask("h[5m]", When::at(300));
            assert_eq!(samples.is_ok(), raw_data_retained);
        }
    }
}

#[test]
fn a_view_over_a_join_holds_its_floats_and_leaves_its_histograms_to_raw_data() {
    let lines = ["h _x19 {{count:1 buckets:[1]}}+{{count:1 buckets:[1]}}x21", r#"o{w="1"} 1x40"#];
    let join = "rate(h[5m]) * on () group_left (w) o";
    let (raw, viewed) = (Database::new(), Database::new());
    [&raw, &viewed].iter().for_each(|side| side.load(60, &lines));
    for (query, route) in [
        (format!("sum by (w) (histogram_count({join}))"), Route::Summary),
        (format!("sum by (w) ({join})"), Route::Raw),
        (format!("max by (w) ({join} or o)"), Route::Raw),
    ] {
        viewed.engine.set_views(&step_views(&Query::parse(&query).unwrap(), STEPS.into())).unwrap();
        fill_derived_views(&viewed.engine).unwrap();
        let [raw, viewed] =
            [&raw, &viewed].map(|side| side.ask(&query, When::Range(STEPS)).unwrap());
        assert!(!raw.series.is_empty() && same_series(&raw.series, &viewed.series), "{query}");
        assert_eq!((raw.infos, route), (viewed.infos, viewed.route), "{query}");
    }
}

#[test]
fn histograms_expire_as_floats_do() {
    let query = "histogram_count(sum(sum_over_time(h[1h])))";
    let retention = Duration::from_mins(10);
    let mut database = Database::with(Settings { retention, ..Database::settings() });
    database.engine.set_views(&step_views(&Query::parse(query).unwrap(), STEPS.into())).unwrap();
    database.load(60, &["h {{count:1 buckets:[1]}}x9"]);
    database.engine.checkpoint().unwrap();
    database.load(60, &["h _x10 {{count:100 buckets:[100]}}x5"]);
    for _ in 0..2 {
        assert_eq!(database.ask(query, When::at(900)).unwrap().series[0].1[0].1.float(), 605.0);
        database.engine.checkpoint().unwrap();
        database = database.restarted();
    }
}

#[test]
fn histograms_are_written_as_prometheus_writes_them() {
    let database = Database::new();
    let exponential =
        "{{schema:1 count:6 sum:-1.5 z_bucket:1 z_bucket_w:0.8 buckets:[2] n_buckets:[0 3]}}";
    let custom = "{{schema:-53 count:3 sum:7 custom_values:[1 2] buckets:[1 0 2]}}";
    database.load(1, &[&format!("m {exponential} 4 {custom} {{{{}}}}")]);
    let exponential = r#"{"count":"6","sum":"-1.5","buckets":[[1,"-1.414213562373095","-1","3"],[3,"-0.8","0.8","1"],[0,"0.8","1","2"]]}"#;
    let custom = r#"{"count":"3","sum":"7","buckets":[[3,"-Inf","1","1"],[0,"2","+Inf","2"]]}"#;
    let reply = |kind: &str, fields: String| {
        format!(r#"{{"resultType":"{kind}","result":[{{"metric":{{"__name__":"m"}},{fields}}}]}}"#)
    };
    let instant = reply("vector", format!(r#""histogram":[0,{exponential}]"#));
    assert_eq!(database.ask("m", When::at(0)).unwrap().json, instant);
    let histograms = format!(r#"[[0,{exponential}],[2,{custom}],[3,{{"count":"0","sum":"0"}}]]"#);
    let matrix = reply("matrix", format!(r#""values":[[1,"4"]],"histograms":{histograms}"#));
    let steps = Steps { step: Duration::from_secs(1), count: 4, ..STEPS };
    assert_eq!(database.ask("m", When::Range(steps)).unwrap().json, matrix);
    assert_eq!(database.ask("m[1m]", When::at(3)).unwrap().json, matrix);
}

#[test]
fn annotations_point_at_their_expression() {
    let database = Database::new();
    database.load(1, &["h {{count:1 buckets:[1]}}", "f 1"]);
    for (query, place) in [
        ("min(h)", "1:5"),
        ("min by (on) ((h))", "1:15"),
        ("f offset -(1s + 1s) @ end() > bool on (a) group_left (b) -f + min(h)", "1:67"),
        ("f{a=')'} # (\n  or on () topk(-1 + 2,\n\th)", "3:2"),
        ("time() + f * ignoring (a) group_left f or f - h", "1:43"),
        ("count_over_time((f and f / h)[1m:step() + 1s])", "1:24"),
    ] {
        let infos = database.ask(query, When::at(0)).unwrap().infos;
        assert!(
            infos.len() == 1 && infos[0].ends_with(&format!("({place})")),
            "{query}: {infos:?}"
        );
    }
    let many = When::Range(Steps { count: 13, ..STEPS });
    let warnings = database.ask("quantile(time() + 2, f)", many).unwrap().warnings;
    assert_eq!(warnings[10..], ["3 more warning annotations omitted"]);
}
