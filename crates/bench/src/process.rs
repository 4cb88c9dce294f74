//! A child process that ends with its handle, and what Linux accounts to it.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

/// Linux reports times in this unit, whatever its own timer runs at.
const TICKS_PER_SECOND: f64 = 100.0;
/// Where `utime` and `cutime` are among the fields that follow a process's name in its `stat`.
const OWN_TIMES: usize = 11;
const CHILDREN_TIMES: usize = 13;
const WAIT_LIMIT: Duration = Duration::from_secs(120);
/// Longer than VictoriaMetrics's five seconds between flushes, so that the last one is counted.
const QUIET_PERIOD: Duration = Duration::from_secs(6);
/// The share of one core below which a process counts as idle.
const QUIET_LOAD: f64 = 0.05;

pub fn wait_until(what: &str, mut holds: impl FnMut() -> Result<bool>) -> Result<()> {
    let started = Instant::now();
    while !holds()? {
        ensure!(started.elapsed() < WAIT_LIMIT, "gave up waiting until {what}");
        sleep(Duration::from_millis(20));
    }
    Ok(())
}

/// Waits until a process that tells its CPU time has finished its background work.
pub fn settle(mut cpu_seconds: impl FnMut() -> Result<f64>) -> Result<()> {
    wait_until("the background work is done", || {
        let before = cpu_seconds()?;
        sleep(QUIET_PERIOD);
        Ok(cpu_seconds()? - before < QUIET_LOAD * QUIET_PERIOD.as_secs_f64())
    })
}

/// Runs a program to its end, and gives what it printed.
pub fn output(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command.output().with_context(|| format!("cannot start {program}; see --help"))?;
    ensure!(output.status.success(), "{program}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

/// User and system time of the children that have ended and been waited for.
pub fn children_cpu_seconds() -> Result<f64> {
    seconds_in_stat("self", CHILDREN_TIMES)
}

fn seconds_in_stat(process: &str, first_field: usize) -> Result<f64> {
    let stat = fs::read_to_string(format!("/proc/{process}/stat"))?;
    // The name, in brackets, may hold spaces.
    let (_, fields) = stat.rsplit_once(')').context("/proc has no process name")?;
    let ticks: Result<f64, _> =
        fields.split_whitespace().skip(first_field).take(2).map(str::parse::<f64>).sum();
    Ok(ticks? / TICKS_PER_SECOND)
}

pub struct Process {
    child: Child,
    log: PathBuf,
}

impl Process {
    pub fn spawn(command: &mut Command, log: &Path) -> Result<Self> {
        let output = File::create(log)?;
        let spawned =
            command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output).spawn();
        let child = spawned.with_context(|| {
            format!("cannot start {}; see --help", command.get_program().display())
        })?;
        Ok(Self { child, log: log.to_owned() })
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn log(&self) -> std::io::Result<String> {
        fs::read_to_string(&self.log)
    }

    pub fn ensure_running(&mut self) -> Result<()> {
        match self.child.try_wait()? {
            Some(status) => bail!("it ended with {status}:\n{}", self.log()?),
            None => Ok(()),
        }
    }

    /// User and system time, over all threads.
    pub fn cpu_seconds(&self) -> Result<f64> {
        seconds_in_stat(&self.id().to_string(), OWN_TIMES)
    }

    pub fn peak_resident_bytes(&self) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.id()))?;
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
        Ok(peak.context("/proc has no VmHWM")?.trim().parse::<f64>()? * 1024.0)
    }

    /// Returns once the process has finished its background work.
    pub fn settle(&self) -> Result<()> {
        settle(|| self.cpu_seconds())
    }

    /// Asks for a clean shutdown and waits for it.
    pub fn stop(&mut self) -> Result<()> {
        self.ensure_running()?;
        Command::new("sh").args(["-c", &format!("kill -TERM {}", self.id())]).status()?;
        wait_until("the process ends", || Ok(self.child.try_wait()?.is_some()))?;
        let status = self.child.wait()?;
        ensure!(status.success(), "it ended with {status}:\n{}", self.log()?);
        Ok(())
    }

    pub fn kill(&mut self) -> std::io::Result<()> {
        self.child.kill()?;
        self.child.wait().map(drop)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if let Err(error) = self.kill() {
            eprintln!("cannot end process {}: {error}", self.id());
        }
    }
}
