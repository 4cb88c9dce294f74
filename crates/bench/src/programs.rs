//! Where the programs under test are.

use std::path::PathBuf;

#[derive(clap::Args)]
#[command(next_help_heading = "Programs (a bare name is looked up on PATH)")]
pub struct Programs {
    /// [default: the one beside this program]
    #[arg(long, global = true, value_name = "PATH")]
    panewise: Option<PathBuf>,
    #[arg(long, global = true, value_name = "PATH", default_value = "prometheus")]
    pub prometheus: PathBuf,
    #[arg(long, global = true, value_name = "PATH", default_value = "promtool")]
    pub promtool: PathBuf,
    #[arg(long, global = true, value_name = "PATH", default_value = "victoria-metrics")]
    pub victoria_metrics: PathBuf,
    /// An interpreter that has the package chdb, which is ClickHouse
    #[arg(long, global = true, value_name = "PATH", default_value = "python3")]
    pub python: PathBuf,
    /// The folder with initdb, postgres and psql [default: they are on PATH]
    #[arg(long, global = true, value_name = "DIR")]
    pub postgres_bin: Option<PathBuf>,
}

impl Programs {
    pub fn panewise(&self) -> std::io::Result<PathBuf> {
        let beside = || Ok(std::env::current_exe()?.with_file_name("panewise"));
        self.panewise.clone().map_or_else(beside, Ok)
    }
}
