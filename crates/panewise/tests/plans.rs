//! Random plans, executed, against plain evaluation; and plans that follow the data.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch, TimestampMillisecondArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type, Int64Type};
use panewise::replan::{Replanner, Site};
use panewise::workload::Planned;
use panewise_engine::*;
use panewise_model::workload::{ByteSize, Deployment, TableStatistics};
use panewise_model::*;
use panewise_planner::{Plan, Query, Statistics};
use rand::prelude::*;
use tempfile::TempDir;

const KEYS: [&str; 3] = ["a", "b", "c"];

fn at(secs: i64) -> Timestamp {
    Timestamp::from_secs(1_700_002_800 + secs)
}

fn open(directory: &TempDir, raw_data_retained: bool) -> Arc<Engine> {
    let settings = Settings { raw_data_retained, ..Settings::default() };
    let clock = Arc::new(ManualClock::new(at(1_000_000)));
    Arc::new(Engine::open(directory.path(), settings, clock).unwrap())
}

fn pick<T: Copy>(random: &mut StdRng, options: &[T]) -> T {
    *options.choose(random).unwrap()
}

fn repeating(number: usize, leaf: Aggregation, every: i64) -> Query {
    let every = Duration::from_secs(every);
    let leaves = vec![(leaf, Schedule::Every(Grid::new(every, Duration::ZERO)))];
    Query { name: format!("q{number}"), leaves, every: Some(every), points: 1, max_latency: None }
}

fn due(queries: &[Query], time: Timestamp) -> impl Iterator<Item = Leaf<'_>> {
    let leaves = queries.iter().flat_map(|query| &query.leaves);
    let leaves = leaves.filter(move |(_, at)| Grid::new(at.step(), Duration::ZERO).contains(time));
    leaves.map(move |(aggregation, _)| Leaf { aggregation, steps: Steps::at(time) })
}

/// Declared statistics decide the plan's shape, so they need not be those of the data.
fn random_plan(random: &mut StdRng, queries: &[Query], raw_data_retained: bool) -> Plan {
    let distinct = KEYS.map(|key| (key.to_owned(), pick(random, &[2, 10, 50]))).into();
    let known = TableStatistics { rows_per_second: Some(pick(random, &[1e3, 1e6])), distinct };
    let statistics = Statistics { tables: [("t".into(), known)].into(), ..Statistics::default() };
    let budget = if raw_data_retained { pick(random, &[1 << 22, u64::MAX]) } else { u64::MAX };
    let memory_budget = ByteSize::from_bytes(budget);
    let deployment = Deployment { raw_data_retained, memory_budget, ..Deployment::default() };
    panewise_planner::plan(queries, &statistics, &deployment).unwrap()
}

/// A time, the three keys and a value.
type Row = (Timestamp, [i64; 3], i64);

fn record_batch(rows: &[Row]) -> RecordBatch {
    let column = |value: &dyn Fn(&Row) -> i64| -> ArrayRef {
        Arc::new(Int64Array::from_iter_values(rows.iter().map(value)))
    };
    let times = TimestampMillisecondArray::from_iter_values(rows.iter().map(|row| row.0.millis()));
    let keys = (0..KEYS.len()).map(|key| (KEYS[key], column(&|row| row.1[key])));
    let others = [("ts", Arc::new(times) as ArrayRef), ("x", column(&|row| row.2))];
    RecordBatch::try_from_iter(others.into_iter().chain(keys)).unwrap()
}

fn table_leaf(random: &mut StdRng) -> Aggregation {
    let (error, failure_probability) = (pick(random, &[0.1, 0.2]).into(), Some(1e-6.into()));
    let [relative, rank] = [
        Accuracy::Relative { error, failure_probability },
        Accuracy::Rank { error, failure_probability },
    ];
    let p90 = Statistic::Quantile(0.9.into());
    let exact = [Statistic::Count, Statistic::Avg].map(|statistic| (statistic, Accuracy::Exact));
    let sketched = [(Statistic::Distinct, relative), (p90, relative), (p90, rank)];
    let (statistic, accuracy) = pick(random, &[&exact[..], &sketched].concat());
    let window = Duration::from_secs(pick(random, &[20, 60, 300]));
    Aggregation {
        source: Source::Table("t".into()),
        filter: Filter::default(),
        window: Window { start: Bound::Relative(-window), end: Bound::Absent },
        bucket: None,
        per_series: None,
        keys: Keys::by(KEYS.into_iter().filter(|_| random.random_bool(0.4))),
        measures: vec![Measure { statistic, input: Some("x".into()), accuracy }],
    }
}

/// The least and the greatest answer that meet the measure's target.
fn allowed(measure: &Measure, mut values: Vec<i64>) -> [f64; 2] {
    values.sort_unstable();
    let quantile = |q: f64| {
        let rank = q.clamp(0.0, 1.0) * (values.len() - 1) as f64;
        let [below, above] = [rank.floor(), rank.ceil()].map(|rank| values[rank as usize] as f64);
        below + (above - below) * rank.fract()
    };
    let error = measure.accuracy.error().unwrap_or(0.0) + 1e-9;
    let exact = match (measure.statistic, measure.accuracy) {
        (Statistic::Quantile(q), Accuracy::Rank { .. }) => {
            return [-error, error].map(|by| quantile(q.get() + by));
        }
        (Statistic::Quantile(q), _) => quantile(q.get()),
        (Statistic::Distinct, _) => BTreeSet::from_iter(&values).len() as f64,
        (Statistic::Avg, _) => values.iter().sum::<i64>() as f64 / values.len() as f64,
        _ => values.len() as f64,
    };
    [exact * (1.0 - error), exact * (1.0 + error)]
}

fn check_table(engine: &Engine, rows: &[Row], leaf: Leaf<'_>) {
    let Aggregation { window, keys, measures, .. } = leaf.aggregation;
    let mut groups = BTreeMap::<Vec<i64>, Vec<i64>>::new();
    for row in rows.iter().filter(|row| window.at(leaf.steps.first).contains(row.0)) {
        let kept = KEYS.iter().zip(row.1).filter(|(key, _)| keys.keeps(key));
        groups.entry(kept.map(|(_, value)| value).collect()).or_default().push(row.2);
    }
    let answer = engine.read_tables(&[leaf], &[]).unwrap().answers.remove(0);
    let values = cast(&answer.measures[0], &DataType::Float64).unwrap();
    assert_eq!(answer.rows, groups.len(), "{}", leaf.aggregation);
    for (row, found) in values.as_primitive::<Float64Type>().values().iter().enumerate() {
        let group: Vec<_> =
            answer.keys.iter().map(|key| key.as_primitive::<Int64Type>().value(row)).collect();
        let [least, most] = allowed(&measures[0], groups.remove(&group).unwrap());
        assert!(
            (least..=most).contains(found),
            "{}: {found} is not in {least}..{most}",
            leaf.aggregation
        );
    }
}

#[test]
fn random_plans_over_a_table_answer_within_their_targets() {
    let mut filled_from_others = 0;
    for seed in 0..8 {
        let (random, raw_data_retained) = (&mut StdRng::seed_from_u64(seed), seed % 2 == 0);
        let queries = (0..8)
            .map(|number| repeating(number, table_leaf(random), pick(random, &[20, 60, 120])));
        let queries: Vec<_> = queries.collect();
        let (plan, directory) =
            (random_plan(random, &queries, raw_data_retained), TempDir::new().unwrap());
        filled_from_others += plan.views.iter().filter(|view| view.filled_from.is_some()).count();
        let mut engine = open(&directory, raw_data_retained);
        let definition = TableDefinition {
            schema: record_batch(&[]).schema(),
            time_column: Some(0),
            retention: None,
            changes: Default::default(),
        };
        engine.create_table("t", definition).unwrap();
        engine.install(&plan, &[]).unwrap();
        let mut rows = Vec::new();
        for secs in (20..=480).step_by(20) {
            let first = rows.len();
            for _ in 0..100 {
                let delay = pick(random, &[20_000, 20_000, 20_000, 200_000]);
                let time = at(secs) - Duration::from_millis(random.random_range(1..delay));
                rows.push((
                    time,
                    KEYS.map(|_| random.random_range(0..2)),
                    random.random_range(1..2_000),
                ));
            }
            engine.insert("t", vec![record_batch(&rows[first..])], None).unwrap();
            match random.random_range(0..12) {
                0 => {
                    drop(engine);
                    engine = open(&directory, raw_data_retained);
                    engine.install(&plan, &[]).unwrap();
                }
                1 => engine.checkpoint().unwrap(),
                2..6 => engine.maintain().unwrap(),
                _ => {}
            }
            due(&queries, at(secs)).for_each(|leaf| check_table(&engine, &rows, leaf));
        }
    }
    assert!(filled_from_others >= 8, "{filled_from_others}");
}

/// One sample of each series. Its labels `a` and `b` have so many values each.
fn scrape(engine: &Engine, series: usize, values: usize, secs: i64) {
    let mut request = WriteRequest::default();
    for number in 0..series {
        let [a, b, c] =
            [number % values, number / values % values, number].map(|it| it.to_string());
        let labels = Labels::from_pairs([(METRIC_NAME, "m"), ("a", &a), ("b", &b), ("c", &c)]);
        request.push(&labels, &[(at(secs), ((secs * (number as i64 + 1)) % 997) as f64)]);
    }
    engine.write(Batch::from_remote_write(request.finish()).unwrap()).unwrap();
}

fn metric_leaf(random: &mut StdRng) -> Aggregation {
    use {SeriesFunction::*, Statistic::*};
    let filter = random
        .random_bool(0.3)
        .then(|| Predicate::Key("a".into(), Test::Equals(pick(random, &["0", "1"]).into())));
    Aggregation {
        source: Source::Metric("m".into()),
        filter: filter.into_iter().collect(),
        window: Window::trailing(Duration::from_secs(pick(random, &[60, 900])), Duration::ZERO),
        bucket: None,
        per_series: Some(pick(random, &[Rate, Rate, OverTime(Sum)])),
        keys: Keys::by(KEYS.into_iter().filter(|_| random.random_bool(0.4))),
        measures: vec![pick(random, &[Sum, Avg, Count, StdDev, Quantile(0.5.into())]).into()],
    }
}

#[test]
fn random_plans_over_a_metric_answer_as_raw_data_does() {
    for seed in 0..6 {
        let (random, raw_data_retained) = (&mut StdRng::seed_from_u64(seed), seed % 2 == 0);
        let queries = (0..8)
            .map(|number| repeating(number, metric_leaf(random), pick(random, &[20, 30, 60])));
        let queries: Vec<_> = queries.collect();
        let directories = [(); 2].map(|()| TempDir::new().unwrap());
        let engines = [open(&directories[0], raw_data_retained), open(&directories[1], true)];
        engines[0].install(&random_plan(random, &queries, raw_data_retained), &[]).unwrap();
        for (secs, engine) in
            (20..=2_000).step_by(20).flat_map(|secs| engines.iter().map(move |it| (secs, it)))
        {
            scrape(engine, 8, 2, secs);
        }
        for leaf in
            [120, 600, 990, 1_980, 2_000].into_iter().flat_map(|secs| due(&queries, at(secs)))
        {
            let [found, expected] =
                [0, 1].map(|side| engines[side].read(&[leaf], &[]).unwrap().answers.remove(0));
            let is_close = |(a, b): (&f64, &f64)| (a - b).abs() <= 1e-9 * b.abs().max(1.0);
            assert_eq!(found.groups, expected.groups);
            assert!(
                found.measures[0].iter().zip(&expected.measures[0]).all(is_close),
                "{}",
                leaf.aggregation
            );
        }
    }
}

const TWO_GROUPINGS: &str = "
queries:
- {name: a, promql: 'sum by (a) (rate(m[1m]))', every: 15s}
- {name: b, promql: 'sum by (b) (rate(m[1m]))', every: 15s}
";

#[test]
fn the_plan_follows_the_data_once_that_has_settled_and_survives_a_restart() {
    let directory = TempDir::new().unwrap();
    let start = || {
        let (engine, declared) =
            (open(&directory, true), Planned::parse("workload", TWO_GROUPINGS).unwrap());
        (Replanner::start(engine.clone(), declared, Vec::new()).unwrap(), engine)
    };
    let (replanner, engine) = start();
    let groups_after = |series, values, secs| {
        scrape(&engine, series, values, secs);
        replanner.follow_statistics().unwrap();
        Vec::from_iter(replanner.plan().views.iter().map(|view| view.groups))
    };
    let assumed = groups_after(100, 2, 15);
    assert_eq!(groups_after(5_000, 2, 30), assumed, "the series are still growing");
    assert_eq!(groups_after(5_000, 2, 45), [4], "the two groupings share a small view");
    assert_eq!(groups_after(500, 3, 60), [4]);
    assert_eq!(groups_after(500, 3, 75), [4], "a small drift changes nothing");
    groups_after(2_500, 50, 90);
    assert_eq!(groups_after(2_500, 50, 105), [50, 50], "a shared view would now be large");

    let views = engine.views();
    drop((replanner, engine));
    assert_eq!(start().1.views(), views);
}
