//! The log on standard error, as text or as JSON.

use std::io::{IsTerminal, stderr};

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    Text,
    /// One object a line
    Json,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Detail {
    Error,
    Warn,
    Info,
    /// Also a line for each HTTP request
    Debug,
}

#[derive(clap::Args)]
#[group(id = "logs")]
#[command(next_help_heading = "Logs")]
pub struct Options {
    /// The form of the log on standard error
    #[arg(long, global = true, env = "PANEWISE_LOG_FORMAT", value_name = "FORMAT")]
    #[arg(default_value = "text", ignore_case = true)]
    log_format: Format,
    /// The least that is worth a line
    #[arg(long, global = true, env = "PANEWISE_LOG_LEVEL", value_name = "LEVEL")]
    #[arg(default_value = "info", ignore_case = true)]
    log_level: Detail,
}

impl Options {
    /// Runs a command with the log set up. In JSON, its failure and any panic are lines too.
    pub fn run(&self, command: impl FnOnce() -> miette::Result<()>) -> miette::Result<()> {
        let level = match self.log_level {
            Detail::Error => Level::ERROR,
            Detail::Warn => Level::WARN,
            Detail::Info => Level::INFO,
            Detail::Debug => Level::DEBUG,
        };
        // The libraries' own details may quote requests, with their secrets.
        let filter =
            Targets::new().with_target("panewise", level).with_default(level.min(Level::INFO));
        let lines = tracing_subscriber::fmt::layer()
            .with_writer(stderr)
            .with_target(false)
            // Reporting that the log's disk is full would panic, and fail the request at hand.
            .log_internal_errors(false);
        let registry = tracing_subscriber::registry().with(filter);
        if self.log_format == Format::Text {
            registry.with(lines.with_ansi(stderr().is_terminal())).init();
            return command();
        }
        registry.with(lines.json().flatten_event(true)).init();
        std::panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
        command().inspect_err(|error| {
            tracing::error!(help = error.help().map(|help| help.to_string()), "{error:#}");
            std::process::exit(1)
        })
    }
}
