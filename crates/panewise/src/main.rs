use std::io::IsTerminal;

use clap::{Parser, Subcommand};
use panewise::{demo, import, plan, serve};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
#[command(version, about)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Compare raw and accelerated queries on generated data, then keep serving it
    Demo(demo::Args),
    /// Take remote writes and answer the Prometheus API
    Serve(Box<serve::Args>),
    /// Plan a workload offline and explain the plan
    Plan(plan::Args),
    /// Turn Grafana dashboards and Prometheus rule files into a workload
    Import(import::Args),
    /// Load CSV, JSON Lines or Parquet files into a table
    #[cfg(feature = "sql")]
    Load(Box<panewise::load::Args>),
    /// Run one query, or all of a workload's
    #[cfg(feature = "sql")]
    Query(Box<panewise::query::Args>),
}

fn main() -> miette::Result<()> {
    let cli = Cli::parse();
    tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .with_ansi(std::io::stderr().is_terminal())
        .with_target(false)
        // Reporting that the log's disk is full would panic, and fail the request at hand.
        .log_internal_errors(false)
        .init();
    match cli.command {
        Command::Demo(args) => demo::run(args),
        Command::Serve(args) => serve::run(*args),
        Command::Plan(args) => plan::run(args),
        Command::Import(args) => import::run(args),
        #[cfg(feature = "sql")]
        Command::Load(args) => panewise::load::run(*args),
        #[cfg(feature = "sql")]
        Command::Query(args) => panewise::query::run(*args),
    }
}
