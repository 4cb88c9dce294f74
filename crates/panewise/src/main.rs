use clap::{CommandFactory, Parser, Subcommand};
use panewise::{backup, demo, import, logs, plan, serve, terminal};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
#[command(version, about)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    logs: logs::Options,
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
    /// Copy a running server's data, or a directory's, as of one moment
    Backup(backup::Args),
    /// Make a data directory from a backup
    Restore(backup::RestoreArgs),
    /// Read a whole data directory, and report any damage
    Check(backup::CheckArgs),
    /// Print the completions for a shell
    Completions { shell: clap_complete::Shell },
}

fn main() -> miette::Result<()> {
    let Cli { command, logs } = Cli::parse();
    logs.run(|| run(command))
}

fn run(command: Command) -> miette::Result<()> {
    match command {
        Command::Demo(args) => demo::run(args),
        Command::Serve(args) => serve::run(*args),
        Command::Plan(args) => plan::run(args),
        Command::Import(args) => import::run(args),
        #[cfg(feature = "sql")]
        Command::Load(args) => panewise::load::run(*args),
        #[cfg(feature = "sql")]
        Command::Query(args) => panewise::query::run(*args),
        Command::Backup(args) => backup::run(args),
        Command::Restore(args) => backup::restore(args),
        Command::Check(args) => backup::check(args),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "panewise", &mut script);
            terminal::print(&String::from_utf8_lossy(&script))
        }
    }
}
