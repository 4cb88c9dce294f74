//! The `serve` command.

use std::path::PathBuf;
use std::sync::Arc;

use miette::{IntoDiagnostic, WrapErr};

use crate::front::{self, Front};
use crate::http::{self, Server};
use crate::ingest::{self, Intake};
use crate::service::{Options, Service};
use crate::terminal::announce;
use crate::workload::WorkloadText;

pub const DEFAULT_DATA_DIR: &str = "panewise-data";

#[derive(clap::Args)]
pub struct Args {
    /// Where the data is kept; created if absent
    #[arg(long, env = "PANEWISE_DATA_DIR", value_name = "DIR", default_value = DEFAULT_DATA_DIR)]
    data_dir: PathBuf,
    /// The workload to plan for [default: the one last given for this data directory]
    #[arg(long, env = "PANEWISE_WORKLOAD", value_name = "FILE")]
    workload: Option<PathBuf>,
    /// Keep views only for the workload, and none for other queries that repeat
    #[arg(long, env = "PANEWISE_NO_LEARNING")]
    no_learning: bool,
    /// How many series it may hold before samples of new ones are refused
    #[arg(long, env = "PANEWISE_MAX_SERIES", value_name = "COUNT", default_value_t = 10_000_000)]
    max_series: usize,
    #[command(flatten)]
    http: http::Options,
    #[command(flatten)]
    ingest: ingest::Options,
    #[command(flatten)]
    front: front::Options,
    #[command(flatten)]
    tables: front::TableOptions,
    #[command(flatten)]
    credentials: front::Credentials,
}

pub fn run(args: Args) -> miette::Result<()> {
    // The usual 1,024 are fewer than the connections that the limits allow.
    if let Err(error) = rlimit::increase_nofile_limit(u64::MAX) {
        tracing::debug!("cannot raise the limit on open files: {error}");
    }
    if let Some(database) = args.tables.database(&args.credentials)? {
        return http::run_before(database, args.tables.budget(), &args.data_dir, args.http);
    }
    // A start that cannot listen must leave the directory and its saved workload as they are.
    let server = Server::bind(&args.http)?;
    let workload = args.workload.as_deref().map(WorkloadText::read).transpose()?;
    let options =
        Options { learns: !args.no_learning, watched: args.workload, ..Options::default() };
    if let Some(connection) = args.front.connection(&args.credentials)? {
        workload.as_ref().map(Front::check).transpose()?;
        let front = Arc::new(Front::new(connection, &args.front)?);
        return server.run_in_front(&front, |runtime, running| {
            front.learn(&args.data_dir, workload, options, runtime, running);
        });
    }
    let service = Service::open_with(&args.data_dir, workload, options)?;
    service.engine.limit_series(args.max_series);
    let intake = Intake::open(&args.data_dir, &args.ingest)?;
    announce(format!("Listening on {}", server.url()));
    server.run(&service, intake)?;
    service.engine.checkpoint().into_diagnostic().wrap_err("cannot write the last checkpoint")?;
    tracing::info!("stopped");
    Ok(())
}
