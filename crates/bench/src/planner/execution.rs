//! Executes a workload's plan over scaled-down tables, beside one view for each distinct query, and
//! compares what it takes with what was predicted.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, bail, ensure};
use arrow::array::{ArrayRef, AsArray, Float64Array, Int64Array, RecordBatch, StringArray};
use arrow::compute::{cast, sum};
use arrow::datatypes::{DataType, Float64Type};
use panewise::replan::Site;
use panewise::workload::Planned;
use panewise_engine::{Engine, Leaf, ManualClock, Settings, TableDefinition};
use panewise_model::workload::{Deployment, TableStatistics};
use panewise_model::{Duration, Grid, Steps, Timestamp, View};
use panewise_planner::{Query, Statistics};
use rand::prelude::*;
use tempfile::TempDir;

use super::cpu_ns_of;
use crate::report::print_target;

const START: Timestamp = Timestamp::from_secs(1_700_002_800);
const HISTORY_SECS_A_WRITE: i64 = 10;
/// How far the sums of two answers may differ, since their sketches may have merged differently.
const MOST_DIFFERENCE: f64 = 0.1;

#[derive(clap::Args)]
pub struct Args {
    /// A workload of SQL queries
    file: PathBuf,
    /// Each table's rows a second are divided by this
    #[arg(long, default_value_t = 2_500.0)]
    fewer_rows: f64,
    /// The number of values of each grouping column is raised to this power
    #[arg(long, default_value_t = 0.37)]
    key_power: f64,
    /// The data that is inserted before the measurement, enough for the longest window
    #[arg(long, default_value = "1h")]
    history: Duration,
    /// The time that is measured, a multiple of every query's interval
    #[arg(long, default_value = "5m")]
    period: Duration,
}

/// One second's rows for each table.
type Second = Vec<(String, RecordBatch)>;

struct Side {
    engine: Engine,
    _directory: TempDir,
}

#[derive(Default)]
struct Taken {
    /// In vCPUs.
    writes: f64,
    reads: f64,
    /// For each read, its rows and the sum of its values.
    answers: Vec<(usize, f64)>,
}

pub fn run(args: &Args) -> Result<()> {
    let planned = super::read_workload(&args.file)?;
    let (queries, statistics) = (&planned.queries, scaled(&planned, args));
    let deployment =
        Deployment { retention: args.history + args.period, ..planned.workload.deployment.clone() };
    let plan = panewise_planner::plan(queries, &statistics, &deployment)?;
    statistics.tables.iter().for_each(|(name, known)| println!("{name}: {known:?}"));

    // An engine keeps equal views once, so each further copy of a view goes to a further engine.
    let (mut seen, mut copies) = (Vec::new(), BTreeMap::<View, usize>::new());
    for query in queries {
        if !seen.contains(&(&query.leaves, query.every)) {
            seen.push((&query.leaves, query.every));
            let alone =
                panewise_planner::plan(std::slice::from_ref(query), &statistics, &deployment)?;
            alone.views.into_iter().for_each(|it| *copies.entry(it.view).or_default() += 1);
        }
    }
    let with_copy = |copy: usize| {
        let views = copies.iter().filter(|(_, count)| **count > copy).map(|(view, _)| view.clone());
        let side = Side::open(&planned)?;
        side.engine.set_views(&views.collect::<Vec<_>>())?;
        anyhow::Ok(side)
    };
    let (ours, theirs) = (Side::open(&planned)?, with_copy(0)?);
    ours.engine.install(&plan, &[])?;

    let random = &mut StdRng::seed_from_u64(1);
    let mut second =
        |number: i64| rows(&planned, &statistics, START + Duration::from_secs(number), random);
    let [history, period] = [args.history, args.period].map(|length| length.millis() / 1_000);
    for first in (0..history).step_by(HISTORY_SECS_A_WRITE as usize) {
        let seconds = (first..history.min(first + HISTORY_SECS_A_WRITE)).map(&mut second);
        let seconds = seconds.collect::<Result<Vec<_>>>()?;
        [&ours, &theirs].into_iter().try_for_each(|side| side.write(&seconds))?;
    }
    let seconds = (history..history + period).map(second).collect::<Result<Vec<_>>>()?;
    let first = START + Duration::from_secs(history);
    let logging = Side::open(&planned)?.measure(first, &seconds, &[])?.writes;
    let [mut planned_run, mut naive] =
        [ours.measure(first, &seconds, queries)?, theirs.measure(first, &seconds, queries)?];
    planned_run.writes -= logging;
    naive.writes -= logging;
    let merged_upkeep = naive.writes;
    for copy in 1..copies.values().copied().max().unwrap_or(0) {
        naive.writes += with_copy(copy)?.measure(first, &seconds, &[])?.writes - logging;
    }
    let agree = |(a, b): (&(usize, f64), &(usize, f64))| {
        a.0 == b.0 && (a.1 - b.1).abs() <= b.1.abs() * MOST_DIFFERENCE
    };
    ensure!(planned_run.answers.iter().zip(&naive.answers).all(agree), "the answers differ");

    let rolled_up = plan.views.iter().filter(|view| view.filled_from.is_some()).count();
    println!(
        "\n{} views, {rolled_up} of them filled from others; {} reads agree",
        plan.views.len(),
        naive.answers.len()
    );
    let upkeep: f64 = plan.views.iter().map(|view| view.vcpus).sum();
    let [our_bytes, their_bytes] = [&ours, &theirs].map(|it| it.engine.usage().memory_bytes as f64);
    println!(
        "\n{:<40}{:>10}{:>10}{:>10}{:>10}",
        "Thousandths of a vCPU", "upkeep", "reads", "both", "MiB"
    );
    for (title, writes, reads, bytes) in [
        ("The plan, predicted".to_owned(), upkeep, plan.vcpus - upkeep, plan.memory_bytes as f64),
        ("The plan, measured".to_owned(), planned_run.writes, planned_run.reads, our_bytes),
        (format!("A view a distinct query ({})", seen.len()), naive.writes, naive.reads, f64::NAN),
        (
            format!("The same, equal views merged ({})", copies.len()),
            merged_upkeep,
            naive.reads,
            their_bytes,
        ),
    ] {
        let [writes, reads, mebibytes] = [writes * 1e3, reads * 1e3, bytes / f64::from(1 << 20)];
        let mebibytes = if bytes.is_nan() { String::new() } else { format!("{mebibytes:.0}") };
        println!("{title:<40}{writes:>10.2}{reads:>10.2}{:>10.2}{mebibytes:>10}", writes + reads);
    }
    let measured = planned_run.writes + planned_run.reads;
    println!();
    print_target("Less CPU than a view a query", (naive.writes + naive.reads) / measured, 4.0);
    for (title, ratio) in
        [("CPU", plan.vcpus / measured), ("Memory", plan.memory_bytes as f64 / our_bytes)]
    {
        let verdict = if (0.5..=2.0).contains(&ratio) { "met" } else { "MISSED" };
        println!(
            "{:<52} {ratio:>8.2}x   within   2x   {verdict}",
            format!("{title}, predicted over measured")
        );
    }
    Ok(())
}

fn scaled(planned: &Planned, args: &Args) -> Statistics {
    let mut statistics = Statistics::from(&planned.workload);
    let leaves = || planned.queries.iter().flat_map(|query| &query.leaves);
    for TableStatistics { rows_per_second, distinct } in statistics.tables.values_mut() {
        *rows_per_second = rows_per_second.map(|rows| (rows / args.fewer_rows).ceil());
        for (column, values) in distinct {
            if leaves().any(|(leaf, _)| leaf.keys.keeps(column)) {
                *values = (*values as f64).powf(args.key_power).round() as u64;
            }
        }
    }
    statistics
}

/// Every column is uniform and independent, as the planner assumes.
fn rows(
    planned: &Planned,
    statistics: &Statistics,
    time: Timestamp,
    random: &mut StdRng,
) -> Result<Second> {
    let mut of_table = |name: &String, definition: &TableDefinition| {
        let known = &statistics.tables[name];
        let Some(count) = known.rows_per_second.map(|rows| rows as i64) else {
            bail!("table {name} needs `rows_per_second`")
        };
        let columns = definition.schema.fields().iter().enumerate().map(|(position, field)| {
            let values = known.distinct.get(field.name()).map_or(i64::MAX, |n| (*n as i64).max(1));
            let draws = (0..count).map(|_| random.random_range(0..values));
            let array: ArrayRef = match field.data_type() {
                _ if definition.time_column == Some(position) => {
                    Arc::new(Int64Array::from_iter_values(
                        (0..count).map(|row| time.micros() + row * 1_000_000 / count),
                    ))
                }
                DataType::Utf8 => {
                    Arc::new(StringArray::from_iter_values(draws.map(|n| n.to_string())))
                }
                DataType::Float64 => Arc::new(Float64Array::from_iter_values(
                    draws.map(|n| n as f64 / values as f64),
                )),
                _ => Arc::new(Int64Array::from_iter_values(draws)),
            };
            cast(&array, field.data_type())
        });
        let columns = columns.collect::<Result<_, _>>()?;
        Ok((name.clone(), RecordBatch::try_new(Arc::clone(&definition.schema), columns)?))
    };
    planned.tables.iter().map(|(name, definition)| of_table(name, definition)).collect()
}

impl Side {
    fn open(planned: &Planned) -> Result<Self> {
        let (directory, deployment) = (TempDir::new()?, &planned.workload.deployment);
        let settings = Settings {
            raw_data_retained: deployment.raw_data_retained,
            memory_budget: deployment.memory_budget.bytes(),
            ..Settings::default()
        };
        let clock = Arc::new(ManualClock::new(START + Duration::from_mins(1 << 20)));
        let engine = Engine::open(directory.path(), settings, clock)?;
        for (name, definition) in &planned.tables {
            engine.create_table(name, definition.clone())?;
        }
        Ok(Self { engine, _directory: directory })
    }

    /// One insert for each table.
    fn write(&self, seconds: &[Second]) -> Result<()> {
        for (position, (table, _)) in seconds[0].iter().enumerate() {
            let rows = seconds.iter().map(|second| second[position].1.clone());
            self.engine.insert(table, rows.collect(), None)?;
        }
        Ok(self.engine.maintain()?)
    }

    /// Writes each second, and reads the queries that are due at its end.
    fn measure(&self, first: Timestamp, seconds: &[Second], queries: &[Query]) -> Result<Taken> {
        let mut taken = Taken::default();
        let all_ns = cpu_ns_of(|| {
            for (number, second) in (1..).zip(seconds) {
                self.write(std::slice::from_ref(second))?;
                let time = first + Duration::from_secs(number);
                for query in queries {
                    let is_due =
                        query.leaves.iter().zip(query.every).all(|((_, schedule), every)| {
                            Grid::new(every, schedule.anchor() - Timestamp::EPOCH).contains(time)
                        });
                    if is_due && query.every.is_some() {
                        self.read(query, time, &mut taken)?;
                    }
                }
            }
            Ok(())
        })?;
        let length = seconds.len() as f64;
        Ok(Taken {
            writes: (all_ns / 1e9 - taken.reads) / length,
            reads: taken.reads / length,
            ..taken
        })
    }

    fn read(&self, query: &Query, time: Timestamp, taken: &mut Taken) -> Result<()> {
        let leaves = query.leaves.iter();
        let leaves: Vec<_> =
            leaves.map(|(aggregation, _)| Leaf { aggregation, steps: Steps::at(time) }).collect();
        let started = Instant::now();
        let reading = self.engine.read_tables(&leaves, &[])?;
        taken.reads += started.elapsed().as_secs_f64();
        for answer in reading.answers {
            for values in &answer.measures {
                let total = sum(cast(values, &DataType::Float64)?.as_primitive::<Float64Type>());
                taken.answers.push((answer.rows, total.unwrap_or_default()));
            }
        }
        Ok(())
    }
}
