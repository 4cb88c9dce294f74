//! Random workloads, as leaves: dashboards over metrics, and roll-ups over tables.

use panewise_model::workload::{MetricStatistics, TableStatistics};
use panewise_model::*;
use panewise_planner::{Query, Statistics};
use rand::prelude::*;

const KEYS: [&str; 6] = ["region", "service", "route", "status", "zone", "version"];

#[derive(Clone, Copy)]
pub struct Shape {
    pub name: &'static str,
    /// Of the sources.
    pub table_share: f64,
    pub most_queries_a_source: usize,
}

pub const SHAPES: [Shape; 4] = [
    Shape { name: "dashboards", table_share: 0.0, most_queries_a_source: 30 },
    Shape { name: "roll-ups", table_share: 1.0, most_queries_a_source: 60 },
    Shape { name: "mixed", table_share: 0.3, most_queries_a_source: 60 },
    Shape { name: "few sources", table_share: 0.3, most_queries_a_source: 600 },
];

#[derive(Clone, Default)]
pub struct Input {
    pub queries: Vec<Query>,
    pub statistics: Statistics,
}

fn pick<T: Copy>(random: &mut StdRng, options: &[T]) -> T {
    options[random.random_range(0..options.len())]
}

/// Each order of magnitude is as likely as the next.
fn between(random: &mut StdRng, least: f64, most: f64) -> f64 {
    random.random_range(least.ln()..most.ln()).exp()
}

pub fn generate(shape: Shape, count: usize, seed: u64) -> Input {
    let (random, mut input) = (&mut StdRng::seed_from_u64(seed), Input::default());
    while input.queries.len() < count {
        let name = format!("source_{}", input.queries.len());
        let keys = &KEYS[..random.random_range(3..=KEYS.len())];
        let distinct = keys.iter().map(|key| (key.to_string(), between(random, 2.0, 200.0) as u64));
        let distinct = distinct.collect();
        let is_table = random.random_bool(shape.table_share);
        if is_table {
            let rows_per_second = Some(between(random, 1e2, 1e6));
            input
                .statistics
                .tables
                .insert(name.clone(), TableStatistics { rows_per_second, distinct });
        } else {
            let series = Some(between(random, 1e2, 1e6) as u64);
            let known = MetricStatistics { series, scrape_interval: None, distinct };
            input.statistics.metrics.statistics.insert(name.clone(), known);
        }
        let queries = random.random_range(1..=shape.most_queries_a_source);
        for _ in 0..queries.min(count - input.queries.len()) {
            let draw = if is_table { roll_up } else { panel };
            let query = draw(random, &name, keys);
            input.queries.push(Query { name: format!("q{}", input.queries.len()), ..query });
        }
    }
    input
}

fn some_keys(random: &mut StdRng, keys: &[&str]) -> Keys {
    let count = pick(random, &[0, 1, 1, 1, 2, 2, 3]);
    Keys::by((0..count).map(|_| pick(random, keys)))
}

fn repeating(leaf: Aggregation, step: i64, every: i64, points: u64) -> Query {
    let schedule = Schedule::Every(Grid::new(Duration::from_secs(step), Duration::ZERO));
    let every = Some(Duration::from_secs(every));
    Query { name: String::new(), leaves: vec![(leaf, schedule)], every, points, max_latency: None }
}

fn panel(random: &mut StdRng, metric: &str, keys: &[&str]) -> Query {
    use {SeriesFunction::*, Statistic::*};
    let p99 = Quantile(0.99.into());
    let function =
        pick(random, &[Rate, Rate, Rate, Increase, Latest, OverTime(Max), OverTime(p99)]);
    let window = if function == Latest { 300 } else { pick(random, &[60, 300, 300, 900, 3_600]) };
    let filter = (0..pick(random, &[0, 0, 1, 1, 2])).map(|_| {
        Predicate::Key(
            pick(random, keys).into(),
            Test::Equals(pick(random, &["a", "b", "c"]).into()),
        )
    });
    let leaf = Aggregation {
        source: Source::Metric(metric.to_owned()),
        filter: filter.collect(),
        window: Window::trailing(Duration::from_secs(window), Duration::ZERO),
        bucket: None,
        per_series: Some(function),
        keys: some_keys(random, keys),
        measures: vec![pick(random, &[Sum, Sum, Sum, Avg, Max, Count, p99]).into()],
    };
    let step = pick(random, &[15, 30, 60, 60, 300]);
    repeating(
        leaf,
        step,
        step.max(pick(random, &[15, 60])),
        pick(random, &[1, 61, 241, 241, 1_441]),
    )
}

fn roll_up(random: &mut StdRng, table: &str, keys: &[&str]) -> Query {
    use Statistic::*;
    let statistic = pick(random, &[Count, Count, Sum, Avg, Quantile(0.99.into()), Distinct]);
    let error = pick(random, &[0.02, 0.05]).into();
    let measure = Measure {
        statistic,
        input: (statistic != Count)
            .then(|| if statistic == Distinct { "user" } else { "x" }.into()),
        accuracy: Accuracy::Relative { error, failure_probability: None },
    };
    let filter = random.random_bool(0.25).then(|| {
        let (key, value) = (pick(random, keys), random.random_range(0..3));
        let expression = format!("{key} = {value}").as_str().into();
        Predicate::Opaque { expression, reads: [key.into()].into() }
    });
    let window = Duration::from_mins(pick(random, &[5, 15, 60, 1_440]));
    let leaf = Aggregation {
        source: Source::Table(table.to_owned()),
        filter: filter.into_iter().collect(),
        window: Window { start: Bound::Relative(-window), end: Bound::Absent },
        bucket: None,
        per_series: None,
        keys: some_keys(random, keys),
        measures: vec![measure],
    };
    let every = pick(random, &[10, 60, 60, 300]);
    repeating(leaf, every, every, 1)
}
