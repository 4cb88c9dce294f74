//! Statements that no view serves, and files in other formats, beside ClickHouse.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use panewise::synthetic::{CREATE_EVENTS, DAY, Events, with_bounds};
use panewise_engine::{Clock, SystemClock};
use panewise_model::Duration;

use super::trial::Trial;
use super::{Side, WIDE_COLUMNS};
use crate::programs::Programs;
use crate::report::{median_millis, print_table};
use crate::system::System;

/// `$time` stands for the last hour. Each has one right text as its answer.
const QUERIES: [(&str, &str); 12] = [
    ("Count", "SELECT count() FROM events"),
    ("One user", "SELECT count() FROM events WHERE user_id = 4242"),
    ("`LIKE`", "SELECT count() FROM events WHERE route LIKE '%r17%'"),
    (
        "Each minute and service",
        "SELECT toStartOfMinute(ts) AS t, service, max(bytes) FROM events GROUP BY t, service ORDER BY t, service",
    ),
    (
        "A group for each user",
        "SELECT user_id, sum(bytes) AS b FROM events GROUP BY user_id ORDER BY b DESC, user_id LIMIT 10",
    ),
    ("Exact distinct count", "SELECT uniqExact(user_id) FROM events"),
    (
        "Join",
        "SELECT region, count() FROM events JOIN (SELECT service AS s, max(bytes) AS most FROM events GROUP BY s) AS m \
         ON service = s WHERE bytes * 2 > most GROUP BY region ORDER BY region",
    ),
    ("Newest rows", "SELECT * FROM events ORDER BY ts DESC LIMIT 100"),
    ("Slowest rows", "SELECT ts, latency FROM events ORDER BY latency DESC, ts LIMIT 100"),
    ("An hour's rows", "SELECT * FROM events WHERE $time ORDER BY ts"),
    ("Two of 200 columns", "SELECT c7 % 10 AS k, sum(c150) FROM wide GROUP BY k ORDER BY k"),
    ("Newest rows of 200 columns", "SELECT * FROM wide ORDER BY ts DESC LIMIT 100"),
];

#[derive(clap::Args)]
pub struct Args {
    #[arg(long, default_value_t = 11)]
    seed: u64,
    /// The rows of one day, for each run
    #[arg(long, value_delimiter = ',', default_value = "10000,10000000")]
    rows: Vec<u64>,
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
}

pub fn run(args: &Args, programs: &Programs) -> Result<()> {
    for rows in &args.rows {
        let events = Events::new(args.seed, *rows, SystemClock.now() - DAY);
        let (mut columns, mut expected) = (Vec::new(), Vec::new());
        for side in [Side::ClickHouse, Side::Panewise] {
            let system = match side {
                Side::ClickHouse => System::clickhouse(programs)?,
                _ => System::panewise(programs, "")?,
            };
            let mut trial = Trial::new(side, system, events.clone())?;
            trial.insert_day(*rows)?;
            let mut figures = time_queries(&mut trial, args.rounds, &mut expected)?;
            figures.extend(time_formats(&mut trial)?);
            columns.insert(0, (side.name(), figures));
        }
        println!("\n{rows} rows; every answer is ClickHouse's, byte for byte");
        print_table(&columns);
    }
    Ok(())
}

fn in_last_hour(trial: &Trial, sql: &str) -> String {
    with_bounds(sql, trial.events.newest() - Duration::from_mins(60), trial.events.newest())
}

/// The first system's answers are what is `expected` of the second.
fn time_queries(
    trial: &mut Trial,
    rounds: u16,
    expected: &mut Vec<String>,
) -> Result<Vec<(String, f64)>> {
    let list = |each: fn(usize) -> String| String::from_iter((0..WIDE_COLUMNS).map(each));
    let (columns, values) =
        (list(|n| format!(", c{n} UInt32")), list(|n| format!(", user_id + {n}")));
    trial.ask(&format!(
        "CREATE TABLE wide (ts DateTime64(3, 'UTC'){columns}) ENGINE = MergeTree ORDER BY ts"
    ))?;
    trial.ask(&in_last_hour(
        trial,
        &format!("INSERT INTO wide SELECT ts{values} FROM events WHERE $time AND user_id % 2 = 0"),
    ))?;
    trial.system.process.settle()?;
    let mut figures = Vec::new();
    for (position, (name, sql)) in QUERIES.into_iter().enumerate() {
        let sql = in_last_hour(trial, sql);
        let answer = trial.ask(&sql)?;
        match expected.get(position) {
            Some(expected) => ensure!(answer == *expected, "{sql}\n{answer:.300}\n{expected:.300}"),
            None => expected.push(answer),
        }
        let times = (0..rounds).map(|_| Ok(trial.client.sql(&sql)?.elapsed));
        figures.push((format!("{name}, ms"), median_millis(&times.collect::<Result<Vec<_>>>()?)));
    }
    Ok(figures)
}

fn time_formats(trial: &mut Trial) -> Result<Vec<(String, f64)>> {
    let time = |format: &str| {
        let select = format!("SELECT * FROM events WHERE $time FORMAT {format}");
        let file = trial.client.sql(&in_last_hour(trial, &select))?.successful()?.to_vec();
        let table = format!("from_{}", format.to_lowercase());
        trial.ask(&CREATE_EVENTS.replace("events", &table))?;
        let started = Instant::now();
        trial.insert_file(&table, format, &file).context(table)?;
        Ok((format!("Inserting the hour as {format}, ms"), started.elapsed().as_secs_f64() * 1e3))
    };
    ["CSV", "JSONEachRow", "Parquet"].into_iter().map(time).collect()
}
