//! A PostgreSQL server on loopback with its default settings, spoken to through psql.

use std::fs;
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::process::{Process, output, wait_until};
use crate::programs::Programs;
use crate::system::free_address;

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65_534;

pub struct Postgres {
    process: Process,
    psql: PathBuf,
    pub url: String,
    // Last, so that it is removed after the process has ended.
    _dir: TempDir,
}

impl Postgres {
    pub fn start(programs: &Programs) -> Result<Self> {
        let tools = programs.postgres_bin.clone().unwrap_or_default();
        let dir = tempfile::Builder::new().prefix("panewise-bench-").tempdir()?;
        let is_root = fs::metadata(dir.path())?.uid() == 0;
        if is_root {
            chown(dir.path(), Some(NOBODY), Some(NOBODY))?;
        }
        let command = |program: &str| {
            let mut command = Command::new(tools.join(program));
            if is_root {
                command.uid(NOBODY).gid(NOBODY);
            }
            command.current_dir(dir.path()).args(["-D", "data"]);
            command
        };
        output(command("initdb").args(["-U", "ann", "-A", "trust", "--no-locale", "--no-sync"]))?;
        let port = free_address()?.port().to_string();
        let mut server = command("postgres");
        server.args(["-h", "127.0.0.1", "-p", &port, "-k", "", "-c", "TimeZone=UTC"]);
        let process = Process::spawn(&mut server, &dir.path().join("log"))?;
        let url = format!("postgresql://ann@127.0.0.1:{port}/postgres");
        let mut postgres = Self { process, psql: tools.join("psql"), url, _dir: dir };
        wait_until("PostgreSQL is ready", || {
            postgres.process.ensure_running()?;
            Ok(postgres.run("SELECT 1").is_ok())
        })?;
        Ok(postgres)
    }

    /// The rows with tabs between their values, and the statement's time as psql saw it.
    pub fn run(&self, statement: &str) -> Result<(String, Duration)> {
        let mut psql = Command::new(&self.psql);
        psql.env("LC_ALL", "C").args(["-XqAt", "-F", "\t", "-d", &self.url]);
        let printed = output(psql.args(["-c", "\\timing on", "-c", statement]))?;
        let (rows, time) = printed.rsplit_once("Time: ").context("psql gave no time")?;
        let millis: f64 = time.split(' ').next().unwrap_or_default().parse()?;
        Ok((rows.to_owned(), Duration::from_secs_f64(millis / 1e3)))
    }

    /// Does now what a load leaves to the background, and gathers statistics.
    pub fn tidy(&self) -> Result<()> {
        ["VACUUM ANALYZE", "CHECKPOINT"].iter().try_for_each(|it| self.run(it).map(drop))
    }
}

/// Killing it would leave its other processes and its shared memory behind.
impl Drop for Postgres {
    fn drop(&mut self) {
        if let Err(error) = self.process.stop() {
            eprintln!("cannot stop PostgreSQL: {error}");
        }
    }
}
