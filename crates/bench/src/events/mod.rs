//! The events benchmark: the same rows and query texts go to ClickHouse and to Panewise in turn.

mod clickhouse;
pub mod load;
mod ours;
mod report;
mod rollups;
mod trial;
pub mod unplanned;
pub mod wire;

use anyhow::{Context, Result, ensure};
use panewise::synthetic::{DAY, EVENT_REFRESH, Events};
use panewise_engine::{Clock, SystemClock};

use self::report::Results;
use crate::programs::Programs;
use crate::system::System;

const WIDE_COLUMNS: usize = 200;
/// The events' table in PostgreSQL's dialect, which is also Panewise's default one.
const CREATE_IN_POSTGRES: &str = "CREATE TABLE events (ts TIMESTAMPTZ NOT NULL, region TEXT, \
    service TEXT, route TEXT, status SMALLINT, user_id INTEGER, latency DOUBLE PRECISION, \
    bytes INTEGER)";

#[derive(clap::Args)]
pub struct Args {
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// The rows of one day, which are loaded before the first query
    #[arg(long, default_value_t = 50_000_000, value_parser = clap::value_parser!(u64).range(10_000..))]
    rows: u64,
    /// Timed refreshes of the dashboard, each after one more insert
    #[arg(long, default_value_t = 7, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
    /// The systems to run, separated by commas [default: all]
    #[arg(long, value_delimiter = ',')]
    sides: Vec<Side>,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Side {
    /// ClickHouse over a MergeTree; times storing
    #[value(name = "clickhouse")]
    ClickHouse,
    /// ClickHouse reading hand-written one-minute views; times folding
    Rollups,
    /// Panewise with an empty workload; times storing, and then folding
    NoViews,
    /// Panewise with the panels as its workload; times ingest with views
    Panewise,
}

impl Side {
    const fn name(self) -> &'static str {
        match self {
            Self::ClickHouse => "ClickHouse",
            Self::Rollups => "its views",
            Self::NoViews => "no views",
            Self::Panewise => "Panewise",
        }
    }
}

pub fn run(args: &Args, programs: &Programs) -> Result<()> {
    let chosen = |side| args.sides.is_empty() || args.sides.contains(&side);
    ensure!(
        chosen(Side::ClickHouse) || !chosen(Side::Rollups),
        "the side `rollups` folds ClickHouse's table, so it needs the side `clickhouse`"
    );
    if chosen(Side::NoViews) || chosen(Side::Panewise) {
        // A missing program should not come to light after minutes of work.
        System::panewise(programs, "")?;
    }
    let start = SystemClock.now() - DAY - EVENT_REFRESH * i64::from(args.rounds);
    let events = Events::new(args.seed, args.rows, start);
    let mut results = Results::default();
    if chosen(Side::ClickHouse) {
        clickhouse::run(args, programs, events.clone(), chosen(Side::Rollups), &mut results)
            .context("ClickHouse")?;
    }
    if chosen(Side::NoViews) {
        ours::without_views(args, programs, events.clone(), &mut results)
            .context("Panewise, no views")?;
    }
    if chosen(Side::Panewise) {
        ours::with_views(args, programs, events, &mut results).context("Panewise")?;
    }
    results.print(args);
    Ok(())
}
