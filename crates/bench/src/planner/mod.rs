//! The planner's benchmarks: its speed and gap, its unit costs, and its predictions.

pub mod costs;
pub mod execution;
mod generated;
pub mod planning;
mod state_costs;

use std::path::Path;

use anyhow::{Context, Result, anyhow};
use panewise::workload::Planned;

fn read_workload(path: &Path) -> Result<Planned> {
    let name = path.display().to_string();
    let text = std::fs::read_to_string(path).with_context(|| format!("cannot read {name}"))?;
    Planned::parse(&name, &text).map_err(|report| anyhow!("{report:?}"))
}

/// The CPU time of this process's threads so far, in nanoseconds.
fn cpu_ns() -> Result<f64> {
    // The kernel brings a running thread's time up to date when it is descheduled.
    std::thread::yield_now();
    let of_thread = |entry: std::io::Result<std::fs::DirEntry>| -> Result<f64> {
        let figures = std::fs::read_to_string(entry?.path().join("schedstat"))?;
        Ok(figures.split(' ').next().unwrap_or_default().parse()?)
    };
    std::fs::read_dir("/proc/self/task")?.map(of_thread).sum()
}

fn cpu_ns_of(work: impl FnOnce() -> Result<()>) -> Result<f64> {
    let before = cpu_ns()?;
    work()?;
    Ok(cpu_ns()? - before)
}
