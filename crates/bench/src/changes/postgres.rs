//! A PostgreSQL server on loopback with its default settings, spoken to through psql.

use std::fs;
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::process::{Process, wait_until};

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65_534;

pub struct Postgres {
    pub process: Process,
    psql: PathBuf,
    url: String,
    // Last, so that it is removed after the process has ended.
    _dir: TempDir,
}

impl Postgres {
    /// Its programs are in `tools`, or on the path if that is empty.
    pub fn start(tools: &Path) -> Result<Self> {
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
        let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port().to_string();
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
}

fn output(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command.output().with_context(|| format!("cannot start {program}; see --help"))?;
    ensure!(output.status.success(), "{program}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}
