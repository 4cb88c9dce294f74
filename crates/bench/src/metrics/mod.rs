//! The metrics benchmark: the same requests go to each system in turn, alone on the machine.

mod agreement;
mod recording;
mod report;
mod side;
mod trial;

use anyhow::{Context, Result, ensure};
use panewise::synthetic::{Fleet, SCRAPE_INTERVAL, Scrapes};
use panewise_engine::{Clock, SystemClock};
use panewise_model::Duration;

use self::side::Side;
pub use self::side::VICTORIA_COLD;
use self::trial::Outcome;
pub use self::trial::make_visible;
use crate::programs::Programs;

const CONNECTIONS: usize = 2;
/// VictoriaMetrics caches nothing newer, so its time would depend on when its turn came.
pub const DATA_AGE: Duration = Duration::from_mins(5);

#[derive(clap::Args)]
pub struct Args {
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Each instance has 101 series
    #[arg(long, default_value_t = 1_000, value_parser = clap::value_parser!(u32).range(2..))]
    instances: u32,
    /// How much is loaded before the first query; panels cover an hour
    #[arg(long, default_value = "1h5m")]
    history: Duration,
    /// Timed refreshes of the dashboard, each after one more scrape
    #[arg(long, default_value_t = 7, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
    /// The systems to run, separated by commas [default: all]
    #[arg(long, value_delimiter = ',')]
    sides: Vec<Side>,
}

/// Requests that are encoded once and sent to every system.
pub struct Load {
    pub instances: usize,
    pub series: usize,
    pub history: Vec<Scrapes>,
    /// One before each timed refresh.
    pub live: Vec<Scrapes>,
}

impl Load {
    fn generate(args: &Args) -> Self {
        let scrapes = args.history.millis() / SCRAPE_INTERVAL.millis();
        let start =
            SystemClock.now() - DATA_AGE - SCRAPE_INTERVAL * (scrapes + i64::from(args.rounds));
        let mut fleet = Fleet::new(args.seed, args.instances as usize, start);
        let history = (0..scrapes).map(|_| fleet.scrape(CONNECTIONS)).collect();
        let live = (0..args.rounds).map(|_| fleet.scrape(CONNECTIONS)).collect();
        Self { instances: args.instances as usize, series: fleet.series(), history, live }
    }
}

pub fn run(args: &Args, programs: &Programs) -> Result<()> {
    ensure!(args.history >= SCRAPE_INTERVAL * 2, "--history must hold at least two scrapes");
    let chosen = |side: &Side| args.sides.is_empty() || args.sides.contains(side);
    ensure!(
        chosen(&Side::Prometheus) || !chosen(&Side::Rules),
        "the side `rules` records Prometheus's answers, so it needs the side `prometheus`"
    );
    let sides: Vec<_> = Side::IN_ORDER.into_iter().filter(chosen).collect();
    // A missing program should not come to light after minutes of work.
    sides.iter().try_for_each(|side| side.start(programs).map(drop))?;

    eprintln!("Generating {} of {} instances", args.history, args.instances);
    let load = Load::generate(args);
    let mut outcomes: Vec<Outcome> = Vec::new();
    for side in sides {
        let reference = outcomes.first().filter(|first| first.side.is_exact());
        let outcome = trial::run(side, programs, &load, reference);
        outcomes.push(outcome.with_context(|| side.name())?);
    }
    report::print(&load, &outcomes);
    Ok(())
}
