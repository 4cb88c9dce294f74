//! `panewise load` of a file, beside ClickHouse's `INSERT` from it and PostgreSQL's `COPY`.

use std::fs;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use panewise::synthetic::{CREATE_EVENTS, DAY, Events};
use panewise_engine::{Clock, SystemClock};

use super::trial::Trial;
use super::{CREATE_IN_POSTGRES, Side, WIDE_COLUMNS};
use crate::postgres::Postgres;
use crate::process::{Process, children_cpu_seconds, output};
use crate::programs::Programs;
use crate::report::{median_millis, print_table};
use crate::system::System;

const CSV: &str = "CSVWithNames";
const EVENT_COLUMNS: u64 = 8;
const TOTALS: &str = "SELECT count(*), sum(bytes) FROM loaded";
const DROP: &str = "DROP TABLE loaded SYNC";

#[derive(clap::Args)]
pub struct Args {
    #[arg(long, default_value_t = 11)]
    seed: u64,
    /// The rows of a file, for each run. The wide file has as many values in fewer rows
    #[arg(long, value_delimiter = ',', default_value = "10000,500000", value_parser = clap::value_parser!(u64).range(100..))]
    rows: Vec<u64>,
    /// Timed loads of each file
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
}

/// A file, and the statements that create the table `loaded` for it.
struct File {
    name: &'static str,
    format: &'static str,
    /// What ClickHouse writes it from.
    select: String,
    create: String,
    create_in_postgres: String,
}

fn files(rows: u64) -> [File; 4] {
    let events = |name, format| File {
        name,
        format,
        select: "SELECT * FROM events ORDER BY ts".to_owned(),
        create: CREATE_EVENTS.replace("events", "loaded"),
        create_in_postgres: CREATE_IN_POSTGRES.replace("events", "loaded"),
    };
    let list = |each: fn(usize) -> String| String::from_iter((2..WIDE_COLUMNS).map(each));
    let wide = File {
        name: "CSV of 200 columns",
        format: CSV,
        select: format!(
            "SELECT ts, bytes{} FROM events ORDER BY ts LIMIT {}",
            list(|n| format!(", user_id + {n} AS c{n}")),
            rows * EVENT_COLUMNS / WIDE_COLUMNS as u64
        ),
        create: format!(
            "CREATE TABLE loaded (ts DateTime64(3, 'UTC'), bytes UInt32{}) ENGINE = MergeTree ORDER BY ts",
            list(|n| format!(", c{n} UInt32"))
        ),
        create_in_postgres: format!(
            "CREATE TABLE loaded (ts TIMESTAMPTZ NOT NULL, bytes INTEGER{})",
            list(|n| format!(", c{n} INTEGER"))
        ),
    };
    [events("CSV", CSV), events("JSON Lines", "JSONEachRow"), events("Parquet", "Parquet"), wide]
}

struct Outcome {
    elapsed: Duration,
    cpu_seconds: Option<f64>,
    /// The answer to [`TOTALS`], with a tab between its values.
    totals: String,
}

/// The file at hand is ClickHouse's scratch file.
struct Loaders<'a> {
    programs: &'a Programs,
    server: System,
    clickhouse: Trial,
    postgres: &'a Postgres,
}

impl Loaders<'_> {
    fn by_server(&self, file: &File) -> Result<Outcome> {
        let mut client = self.server.client();
        client.sql(&file.create)?.successful()?;
        let outcome = self.command(&format!("--url={}", client.url), Some(&self.server.process))?;
        client.sql(DROP)?.successful()?;
        Ok(outcome)
    }

    fn by_directory(&self) -> Result<Outcome> {
        let dir = tempfile::Builder::new().prefix("panewise-bench-").tempdir()?;
        self.command(&format!("--data-dir={}", dir.path().join("data").display()), None)
    }

    fn command(&self, place: &str, server: Option<&Process>) -> Result<Outcome> {
        let (program, path) = (self.programs.panewise()?, self.clickhouse.system.scratch_file());
        let spent = || -> Result<f64> {
            Ok(children_cpu_seconds()? + server.map_or(Ok(0.0), Process::cpu_seconds)?)
        };
        let (before, started) = (spent()?, Instant::now());
        output(Command::new(&program).args(["load", place, "loaded"]).arg(path))?;
        let (elapsed, cpu_seconds) = (started.elapsed(), Some(spent()? - before));
        let csv = output(Command::new(&program).args(["query", place, "--format=csv", TOTALS]))?;
        let totals = csv.lines().last().unwrap_or_default().replace(',', "\t");
        Ok(Outcome { elapsed, cpu_seconds, totals })
    }

    fn by_clickhouse(&mut self, file: &File) -> Result<Outcome> {
        let trial = &mut self.clickhouse;
        trial.ask(&file.create)?;
        let before = trial.system.process.cpu_seconds()?;
        let elapsed = trial.insert_scratch_file("loaded", file.format)?;
        let cpu_seconds = Some(trial.system.process.cpu_seconds()? - before);
        let totals = trial.ask(TOTALS)?;
        trial.ask(DROP)?;
        Ok(Outcome { elapsed, cpu_seconds, totals })
    }

    fn by_postgres(&self, file: &File) -> Result<Outcome> {
        let path = self.clickhouse.system.scratch_file().display().to_string().replace('\'', "''");
        self.postgres.run(&file.create_in_postgres)?;
        let (_, elapsed) = self.postgres.run(&format!(r"\copy loaded FROM '{path}' CSV HEADER"))?;
        let (totals, _) = self.postgres.run(TOTALS)?;
        self.postgres.run("DROP TABLE loaded")?;
        Ok(Outcome { elapsed, cpu_seconds: None, totals })
    }

    fn load(&mut self, loader: Loader, file: &File) -> Result<Outcome> {
        match loader {
            Loader::Server => self.by_server(file),
            Loader::Directory => self.by_directory(),
            Loader::ClickHouse => self.by_clickhouse(file),
            Loader::Postgres => self.by_postgres(file),
        }
    }

    /// Writes the file, and gives the totals that its table must have.
    fn write(&mut self, file: &File) -> Result<String> {
        let Trial { system, client, .. } = &mut self.clickhouse;
        let reply = client.sql(&format!("{} FORMAT {}", file.select, file.format))?;
        fs::write(system.scratch_file(), reply.successful()?)?;
        self.clickhouse.ask(&TOTALS.replace("loaded", &format!("({})", file.select)))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Loader {
    Server,
    Directory,
    ClickHouse,
    Postgres,
}

const LOADERS: [(Loader, &str); 4] = [
    (Loader::Server, "Panewise"),
    (Loader::Directory, "no server"),
    (Loader::ClickHouse, "ClickHouse"),
    (Loader::Postgres, "PostgreSQL"),
];

pub fn run(args: &Args, programs: &Programs) -> Result<()> {
    let postgres = Postgres::start(programs)?;
    for &rows in &args.rows {
        let events = Events::new(args.seed, rows, SystemClock.now() - DAY);
        let mut clickhouse = Trial::new(Side::ClickHouse, System::clickhouse(programs)?, events)?;
        clickhouse.insert_day(rows)?;
        let server = System::panewise(programs, "")?;
        let mut loaders = Loaders { programs, server, clickhouse, postgres: &postgres };
        let mut columns = LOADERS.map(|(_, name)| (name, Vec::new()));
        for file in files(rows) {
            let expected = loaders.write(&file)?;
            for ((loader, name), (_, figures)) in LOADERS.into_iter().zip(&mut columns) {
                if loader == Loader::Postgres && file.format != CSV {
                    continue;
                }
                let outcomes = (0..args.rounds).map(|_| loaders.load(loader, &file));
                let found = outcomes.collect::<Result<Vec<_>>>();
                let found = found.and_then(|outcomes| figures_of(&file, &outcomes, &expected));
                figures.extend(found.with_context(|| format!("{name}: {}", file.name))?);
            }
        }
        println!("\n{rows} rows; every table had its file's count and sum");
        print_table(&columns);
    }
    Ok(())
}

/// CPU time is a mean, since Linux counts it in steps of 10 ms.
fn figures_of(file: &File, outcomes: &[Outcome], expected: &str) -> Result<Vec<(String, f64)>> {
    for Outcome { totals, .. } in outcomes {
        ensure!(totals.trim() == expected.trim(), "the totals are {totals:?}, not {expected:?}");
    }
    let times = Vec::from_iter(outcomes.iter().map(|outcome| outcome.elapsed));
    let mut figures = vec![(format!("{}, ms", file.name), median_millis(&times))];
    if let Some(seconds) = outcomes.iter().map(|outcome| outcome.cpu_seconds).sum::<Option<f64>>() {
        figures.push((format!("{}, CPU ms", file.name), seconds * 1e3 / outcomes.len() as f64));
    }
    Ok(figures)
}
