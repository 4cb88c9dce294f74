//! Starts each kind of server on a loopback port, with a temporary directory of its own.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::client::Client;
use crate::process::{Process, wait_until};
use crate::programs::Programs;

const CONFIG: &str = "config.yaml";
const DATA: &str = "data";
const LOG: &str = "log";

pub struct System {
    pub process: Process,
    address: SocketAddr,
    command: Command,
    // Last, so that it is removed after the process has ended.
    dir: TempDir,
}

impl System {
    /// With the views of the workload, and no others.
    pub fn panewise(programs: &Programs, workload: &str) -> Result<Self> {
        Self::panewise_with(programs, workload, &["--no-learning"])
    }

    pub fn panewise_with(programs: &Programs, workload: &str, more: &[&str]) -> Result<Self> {
        let flags = ["serve", "--listen=ADDRESS", "--data-dir=DATA", "--workload=CONFIG"];
        Self::start(&programs.panewise()?, &[&flags, more].concat(), workload)
    }

    /// `ADDRESS` in the configuration stands for Prometheus's own.
    pub fn prometheus(programs: &Programs, config: &str) -> Result<Self> {
        Self::prometheus_with(programs, config, &[])
    }

    pub fn prometheus_with(programs: &Programs, config: &str, more: &[&str]) -> Result<Self> {
        let flags = [
            "--web.listen-address=ADDRESS",
            "--storage.tsdb.path=DATA",
            "--config.file=CONFIG",
            "--web.enable-remote-write-receiver",
        ];
        Self::start(&programs.prometheus, &[&flags, more].concat(), config)
    }

    pub fn victoria_metrics(programs: &Programs) -> Result<Self> {
        Self::victoria_metrics_with(programs, &[])
    }

    pub fn victoria_metrics_with(programs: &Programs, more: &[&str]) -> Result<Self> {
        let flags = [
            "-httpListenAddr=ADDRESS",
            "-storageDataPath=DATA",
            // Replayed samples are older than five minutes, and each would empty its cache.
            "-search.disableAutoCacheReset",
            // By default it hides the last 30 s.
            "-search.latencyOffset=1ms",
        ];
        Self::start(&programs.victoria_metrics, &[&flags, more].concat(), "")
    }

    pub fn clickhouse(programs: &Programs) -> Result<Self> {
        let flags = ["-c", include_str!("chdb_server.py"), "--listen=ADDRESS", "--data-dir=DATA"];
        Self::start(&programs.python, &flags, "")
    }

    fn start(program: &Path, flags: &[&str], config: &str) -> Result<Self> {
        let dir = tempfile::Builder::new().prefix("panewise-bench-").tempdir()?;
        let address = free_address()?;
        write_config(dir.path(), config, address)?;
        let mut command = Command::new(program);
        command.args(flags.iter().map(|flag| match flag.split_once('=') {
            Some((name, "ADDRESS")) => format!("{name}={address}"),
            Some((name, "DATA")) => format!("{name}={}", dir.path().join(DATA).display()),
            Some((name, "CONFIG")) => format!("{name}={}", dir.path().join(CONFIG).display()),
            _ => (*flag).to_owned(),
        }));
        let process = Process::spawn(&mut command, &dir.path().join(LOG))?;
        let mut system = Self { process, address, command, dir };
        system.wait_until_ready()?;
        Ok(system)
    }

    /// Kills the server without warning and starts it on the same data with a new configuration.
    pub fn crash_into(&mut self, config: &str) -> Result<()> {
        self.process.kill()?;
        self.start_again(config)
    }

    /// The same after a clean shutdown.
    pub fn restart_into(&mut self, config: &str) -> Result<()> {
        self.process.stop()?;
        self.start_again(config)
    }

    fn start_again(&mut self, config: &str) -> Result<()> {
        write_config(self.dir.path(), config, self.address)?;
        self.process = Process::spawn(&mut self.command, &self.dir.path().join(LOG))?;
        self.wait_until_ready()
    }

    fn wait_until_ready(&mut self) -> Result<()> {
        let mut client = self.client();
        wait_until("it is ready", || {
            self.process.ensure_running()?;
            Ok(client.get("/-/ready", &[]).is_ok_and(|reply| reply.status.is_success()))
        })
        .with_context(|| format!("{} did not start", self.command.get_program().display()))
    }

    pub fn client(&self) -> Client {
        Client::new(self.address)
    }

    pub fn scratch_file(&self) -> PathBuf {
        self.dir.path().join("scratch")
    }

    pub fn disk_bytes(&self) -> Result<u64> {
        size_of_tree(&self.dir.path().join(DATA))
    }
}

pub fn free_address() -> std::io::Result<SocketAddr> {
    TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()
}

fn write_config(dir: &Path, config: &str, address: SocketAddr) -> std::io::Result<()> {
    fs::write(dir.join(CONFIG), config.replace("ADDRESS", &address.to_string()))
}

fn size_of_tree(path: &Path) -> Result<u64> {
    let metadata = fs::symlink_metadata(path)?;
    if !metadata.is_dir() {
        return Ok(metadata.len());
    }
    fs::read_dir(path)?.map(|entry| size_of_tree(&entry?.path())).sum()
}
