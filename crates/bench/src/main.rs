//! Runs Panewise beside real peers on loopback, to compare their answers and their speed.

mod changes;
mod client;
mod differential;
mod events;
mod kubernetes;
mod metrics;
mod origin;
mod planner;
mod plots;
mod postgres;
mod process;
mod programs;
mod report;
mod searches;
mod self_scrape;
mod senders;
mod stress;
mod system;

use clap::{Parser, Subcommand};

/// As in the server, whose planner and engine some benchmarks run in this process.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
#[command(version, about)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    programs: programs::Programs,
}

#[derive(Subcommand)]
enum Command {
    /// Time ingest and a dashboard's panels against Prometheus and VictoriaMetrics
    Metrics(metrics::Args),
    /// Time whole Kubernetes dashboards against Prometheus, over pods that churn
    Kubernetes(kubernetes::Args),
    /// Time loading, folding and a dashboard's SQL panels against ClickHouse
    Events(events::Args),
    /// Time a million series, churn, a month, restarts and many clients against VictoriaMetrics
    Stress(stress::Args),
    /// Time SQL that no view serves, wide tables and file formats against ClickHouse
    Unplanned(events::unplanned::Args),
    /// Time connecting, queries and inserts over the PostgreSQL protocol against PostgreSQL
    Wire(events::wire::Args),
    /// Time `panewise load` of CSV, JSON Lines and Parquet against ClickHouse and PostgreSQL
    Load(events::load::Args),
    /// Time _bulk and a dashboard's searches against a running OpenSearch
    Searches(searches::Args),
    /// Time refreshing a materialized view after a few updates against PostgreSQL
    Changes(changes::Args),
    /// Time the planner and report its optimality gap
    Planning(planner::planning::Args),
    /// Execute a plan over scaled-down tables, against its predictions and a view for each query
    Execution(planner::execution::Args),
    /// Measure the planner's unit costs
    Costs,
    /// Check and time Panewise in front of Prometheus
    Origin(origin::Args),
    /// Check random queries over random series against Prometheus
    Differential(differential::Args),
    /// Check a Prometheus that scrapes itself and writes to Panewise, through promtool
    SelfScrape,
    /// Check remote write 2.0, a pair of senders and OTLP against real peers
    Senders,
    /// Draw the tables of a page of figures
    Plots(plots::Args),
}

fn main() -> anyhow::Result<()> {
    let Cli { command, programs } = Cli::parse();
    match command {
        Command::Metrics(args) => metrics::run(&args, &programs),
        Command::Kubernetes(args) => kubernetes::run(&args, &programs),
        Command::Events(args) => events::run(&args, &programs),
        Command::Stress(args) => stress::run(&args, &programs),
        Command::Unplanned(args) => events::unplanned::run(&args, &programs),
        Command::Wire(args) => events::wire::run(&args, &programs),
        Command::Load(args) => events::load::run(&args, &programs),
        Command::Searches(args) => searches::run(&args, &programs),
        Command::Planning(args) => planner::planning::run(&args),
        Command::Execution(args) => planner::execution::run(&args),
        Command::Changes(args) => changes::run(&args, &programs),
        Command::Costs => planner::costs::run(),
        Command::Differential(args) => differential::run(&args, &programs),
        Command::Origin(args) => origin::run(&args, &programs),
        Command::SelfScrape => self_scrape::run(&programs),
        Command::Plots(args) => plots::run(&args),
        Command::Senders => senders::run(&programs),
    }
}
