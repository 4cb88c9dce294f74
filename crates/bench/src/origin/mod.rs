//! Panewise in front of a real Prometheus, with live data and dashboards that end at the present.

mod board;
mod check;
mod head;
mod live;
mod speed;
mod zoom;

use std::path::PathBuf;

use anyhow::Result;
use panewise_model::Duration;

use crate::programs::Programs;
use crate::system::System;

#[derive(clap::Args)]
pub struct Args {
    trial: Trial,
    /// Use these Kubernetes dashboards and a cluster, instead of the metrics benchmark's fleet
    dashboards: Vec<PathBuf>,
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Instances, or pods [default: 20 for check, 1000 for speed, 4 for zoom]
    #[arg(long, value_parser = clap::value_parser!(u32).range(2..))]
    size: Option<u32>,
    /// How long the viewers of `speed` and `zoom` keep watching
    #[arg(long, default_value = "2m")]
    watch: Duration,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Trial {
    /// Compare answers through learning, a zoom, restarts and a failover
    Check,
    /// Compare instant queries that are answered from the origin's remote writes
    Head,
    /// Time refreshes, and the origin's CPU with ten viewers and with an occasional one
    Speed,
    /// Time the first load and the first zoom at an hour, a day and a week
    Zoom,
}

pub fn run(args: &Args, programs: &Programs) -> Result<()> {
    let size = |default| args.size.unwrap_or(default) as usize;
    match args.trial {
        Trial::Check => check::run(args, size(20), programs),
        Trial::Head => head::run(programs),
        Trial::Speed => speed::run(args, size(1_000), programs),
        Trial::Zoom => zoom::run(args, size(4), programs),
    }
}

/// With no workload, and no flag but the origins' addresses.
fn front_of(replicas: &[&System], programs: &Programs) -> Result<System> {
    let flags =
        Vec::from_iter(replicas.iter().map(|it| format!("--prometheus={}", it.client().url)));
    System::panewise_with(programs, "", &Vec::from_iter(flags.iter().map(String::as_str)))
}

/// One of Panewise's own counters.
fn counter(front: &System, name: &str) -> Result<f64> {
    let text = front.client().get("/metrics", &[])?.text()?;
    let line = text.lines().find_map(|line| line.strip_prefix(&format!("panewise_origin_{name} ")));
    Ok(line.unwrap_or_default().parse()?)
}
