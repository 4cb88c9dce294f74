//! Measures the planner's unit costs on the engine, and prints them beside those in use.
//!
//! Upkeep is the CPU that many views of one kind add to the same writes, divided by their work.

use std::sync::Arc;

use anyhow::Result;
use arrow::array::{ArrayRef, RecordBatch, StringArray, TimestampMillisecondArray};
use bytes::Bytes;
use panewise_engine::{Batch, Engine, Leaf, ManualClock, Settings, TableDefinition, WriteRequest};
use panewise_model::*;
use panewise_planner::units;
use rand::prelude::*;
use tempfile::TempDir;

use super::cpu_ns_of;

const START: Timestamp = Timestamp::from_secs(1_700_002_800);
const INTERVAL: Duration = Duration::from_secs(15);
const SERIES: usize = 20_000;
const SCRAPES: i64 = 80;
const VIEWS: usize = 8;
const READS: usize = 20;
const KEYS: [&str; 3] = ["a", "b", "c"];

pub fn run() -> Result<()> {
    println!("{:<24}{:>10}{:>10}", "Nanoseconds", "measured", "in use");
    let read_group = metrics()?;
    tables(read_group)?;
    super::state_costs::print();
    Ok(())
}

fn print(name: &str, measured: f64, in_use: f64) -> f64 {
    println!("{name:<24}{measured:>10.1}{in_use:>10.1}");
    measured
}

fn engine(views: &[View]) -> Result<(Engine, TempDir)> {
    let (directory, clock) =
        (TempDir::new()?, ManualClock::new(START + Duration::from_mins(1 << 20)));
    let settings = Settings { shards: 1, ..Settings::default() };
    let engine = Engine::open(directory.path(), settings, Arc::new(clock))?;
    engine.set_views(views)?;
    Ok((engine, directory))
}

fn count(
    source: Source,
    window: Window,
    per_series: Option<SeriesFunction>,
    keys: Keys,
) -> Aggregation {
    let (filter, measures) = (Filter::default(), vec![Statistic::Count.into()]);
    Aggregation { source, filter, window, bucket: None, per_series, keys, measures }
}

fn view(source: Source, keys: Keys, layout: Layout, kind: StateKind) -> View {
    View { source, filter: Filter::default(), keys, layout, states: vec![kind.into()] }
}

fn scrapes() -> Vec<Bytes> {
    let labels = |n: usize| {
        let [instance, service] = [n, n % 50].map(|value| value.to_string());
        Labels::from_pairs([(METRIC_NAME, "m"), ("instance", &instance), ("service", &service)])
    };
    let (labels, random): (Vec<_>, _) =
        ((0..SERIES).map(labels).collect(), &mut StdRng::seed_from_u64(1));
    let (mut request, mut bodies) = (WriteRequest::default(), Vec::new());
    for (scrape, some) in
        (1..=SCRAPES).flat_map(|n| labels.chunks(2_000).map(move |some| (n, some)))
    {
        for labels in some {
            let value = (scrape * 100 + random.random_range(0..100)) as f64;
            request.push(labels, &[(START + INTERVAL * scrape, value)]);
        }
        bodies.push(request.finish());
    }
    bodies
}

/// Returns the time of reading one group.
fn metrics() -> Result<f64> {
    use SeriesFunction::{Last, Latest, OverTime, Rate};
    let (bodies, metric) = (scrapes(), || Source::Metric("m".into()));
    let fill = |views: &[View]| {
        let filled = engine(views)?;
        let write = |body: &Bytes| Ok(filled.0.write(Batch::from_remote_write(body.clone())?)?);
        anyhow::Ok((cpu_ns_of(|| bodies.iter().try_for_each(write))?, filled))
    };
    let (plain_ns, (raw, _directory)) = fill(&[])?;
    let upkeep = |layout: Layout| {
        // A label that no series has makes the views differ.
        let keys = |n: usize| Keys::by(["service", &format!("absent_{n}")]);
        let views: Vec<_> =
            (0..VIEWS).map(|n| view(metric(), keys(n), layout, StateKind::Count)).collect();
        anyhow::Ok((fill(&views)?.0 - plain_ns) / (VIEWS * SERIES) as f64 / SCRAPES as f64)
    };
    let (grid, samples) = (Grid::new(INTERVAL, Duration::ZERO), 20);
    let steps =
        |function| Layout::Steps { grid, window: INTERVAL * samples, per_series: Some(function) };
    let step = print("STEP_SERIES", upkeep(steps(Latest))?, units::STEP_SERIES);
    let a_sample = |function| anyhow::Ok((upkeep(steps(function))? - step) / samples as f64);
    print("FUNCTION_SAMPLE", a_sample(Rate)?, units::FUNCTION_SAMPLE);
    let p99 = OverTime(Statistic::Quantile(0.99.into()));
    print("HEAVY_FUNCTION_SAMPLE", a_sample(p99)?, units::HEAVY_FUNCTION_SAMPLE);
    print(
        "PANE_SERIES",
        upkeep(Layout::Panes { width: INTERVAL, closed: Closed::End })?,
        units::PANE_SERIES,
    );

    let read = |engine: &Engine, function, window: i64, points: i64| {
        let window = Window::trailing(INTERVAL * window, Duration::ZERO);
        let aggregation = &count(metric(), window, Some(function), Keys::by(["service"]));
        let last = START + INTERVAL * SCRAPES;
        let steps = Steps::between(last - INTERVAL * (points - 1), last, INTERVAL);
        let read = |_| Ok(engine.read(&[Leaf { aggregation, steps }], &[]).map(drop)?);
        anyhow::Ok(cpu_ns_of(|| (0..READS).try_for_each(read))? / (READS * SERIES) as f64)
    };
    let series = print("SCAN_SERIES", read(&raw, Last, 1, 1)?, units::SCAN_SERIES);
    let whole = read(&raw, OverTime(Statistic::Count), SCRAPES, 1)?;
    print("DECODE_SAMPLE", (whole - series) / SCRAPES as f64, units::DECODE_SAMPLE);
    print(
        "SCAN_POINT",
        (read(&raw, Last, 1, SCRAPES)? - whole) / SCRAPES as f64,
        units::SCAN_POINT,
    );
    let by_series = view(metric(), Keys::Series, steps(Latest), StateKind::Value);
    let (_, (viewed, _directory)) = fill(&[by_series])?;
    Ok(print("READ_GROUP", read(&viewed, Latest, samples, 1)?, units::READ_GROUP))
}

/// A second's rows in each batch, with so many values in each key.
fn batches(count: i64, rows: i64, values: u32) -> Result<Vec<RecordBatch>> {
    let random = &mut StdRng::seed_from_u64(1);
    let batch = |second: i64| {
        let times = (0..rows).map(|row| START.millis() + second * 1_000 + row * 1_000 / rows);
        let times: ArrayRef = Arc::new(TimestampMillisecondArray::from_iter_values(times));
        let keys = KEYS.map(|key| -> (_, ArrayRef) {
            let texts = (0..rows).map(|_| random.random_range(0..values).to_string());
            (key, Arc::new(StringArray::from_iter_values(texts)))
        });
        Ok(RecordBatch::try_from_iter([("ts", times)].into_iter().chain(keys))?)
    };
    (0..count).map(batch).collect()
}

fn tables(read_group: f64) -> Result<()> {
    let table = || Source::Table("t".into());
    let fill = |batches: &[RecordBatch], keys: &[&str], views: usize| {
        let layout = |n: usize| Layout::Panes {
            width: Duration::from_mins(60_i64 << n),
            closed: Closed::Start,
        };
        let keys = || Keys::by(keys.iter().copied());
        let views: Vec<_> =
            (0..views).map(|n| view(table(), keys(), layout(n), StateKind::Count)).collect();
        let filled = engine(&views)?;
        let definition = TableDefinition {
            schema: batches[0].schema(),
            time_column: Some(0),
            retention: None,
            changes: Default::default(),
        };
        filled.0.create_table("t", definition)?;
        let insert =
            |rows: &RecordBatch| Ok(filled.0.insert("t", vec![rows.clone()], None).map(drop)?);
        anyhow::Ok((cpu_ns_of(|| batches.iter().try_for_each(insert))?, filled))
    };
    let upkeep = |batches: &[RecordBatch], keys: &[&str]| {
        let added = fill(batches, keys, VIEWS)?.0 - fill(batches, keys, 0)?.0;
        anyhow::Ok(added / (VIEWS * batches.len() * batches[0].num_rows()) as f64)
    };
    let read = |engine: &Engine| {
        let aggregation = &count(table(), Window::UNBOUNDED, None, Keys::by(KEYS));
        let leaves = [Leaf { aggregation, steps: Steps::at(START) }];
        let read = |_| Ok(engine.read_tables(&leaves, &[]).map(drop)?);
        anyhow::Ok(cpu_ns_of(|| (0..READS).try_for_each(read))? / READS as f64)
    };

    let (large, keys) = (batches(40, 100_000, 3)?, KEYS.len() as f64);
    let row = print("ROW", upkeep(&large, &[])?, units::ROW);
    let grouped = upkeep(&large, &KEYS)?;
    print("ROW_KEY", (grouped - row) / keys, units::ROW_KEY);
    let (_, (raw, _directory)) = fill(&large, &[], 0)?;
    raw.checkpoint()?;
    print("DECODE_VALUE", (read(&raw)? / 4e6 - grouped) / (keys + 1.0), units::DECODE_VALUE);

    // Nearly every row of an insert is in a group of its own.
    let (small, groups) = (batches(200, 1_000, 20)?, 8_000.0);
    print("INSERT_GROUP", upkeep(&small, &KEYS)? - grouped, units::INSERT_GROUP);
    let (_, (viewed, _directory)) = fill(&small, &KEYS, 1)?;
    print("ANSWER_ROW", read(&viewed)? / groups - read_group, units::ANSWER_ROW);
    Ok(())
}
