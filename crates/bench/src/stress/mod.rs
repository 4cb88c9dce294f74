//! Metrics in shapes and under loads that the other benchmarks do not have, beside the peers.

mod crowd;
mod protocols;
mod shape;
mod trial;

use anyhow::{Context, Result};

use self::shape::Shape;
use crate::programs::Programs;

const CONNECTIONS: usize = 2;

#[derive(clap::Args)]
pub struct Args {
    /// What to run [default: all]
    trials: Vec<Trial>,
    #[arg(long, default_value_t = 11)]
    seed: u64,
    /// Timed refreshes of the dashboard, each after one more scrape
    #[arg(long, default_value_t = 2, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
    /// Divides the amount of data, for a quick check
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=500))]
    shrink: u16,
    /// Leave the peers out, for profiling
    #[arg(long)]
    alone: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
enum Trial {
    /// 101,000 series for ten minutes
    Usual,
    /// Ten times as many
    Million,
    /// Half an hour in which each scrape replaces 2% of the series
    Churn,
    /// Thirty days of 303 series, read at three zooms
    Month,
    /// Fifty clients, with and without ingest at full rate
    Crowd,
    /// Ingest by remote write 2.0 and OTLP
    Protocols,
}

pub fn run(args: &Args, programs: &Programs) -> Result<()> {
    let all = <Trial as clap::ValueEnum>::value_variants().iter();
    for trial in all.filter(|trial| args.trials.is_empty() || args.trials.contains(trial)) {
        println!("\n{trial:?}");
        let outcome = match trial {
            Trial::Usual => trial::run(args, programs, Shape::USUAL),
            Trial::Million => trial::run(args, programs, Shape::MILLION),
            Trial::Churn => trial::run(args, programs, Shape::CHURN),
            Trial::Month => trial::run(args, programs, Shape::MONTH),
            Trial::Crowd => crowd::run(args, programs),
            Trial::Protocols => protocols::run(args, programs),
        };
        outcome.with_context(|| format!("{trial:?}"))?;
    }
    Ok(())
}
