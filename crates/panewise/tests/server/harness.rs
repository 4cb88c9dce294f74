//! Starts the binary on a free loopback port and talks to it.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Child, ChildStdout, Command, ExitStatus, Stdio};
use std::sync::LazyLock;

use bytes::Bytes;
use panewise::answer::Answer;
use panewise_engine::{Clock, SystemClock, WriteRequest};
use panewise_model::{Duration, Grid, Labels, METRIC_NAME, Timestamp};
use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};
use serde_json::Value;
use ureq::http::{HeaderMap, Request};

/// Tests count time in seconds from this round hour, two days ago.
static START: LazyLock<Timestamp> = LazyLock::new(|| {
    let hour = Duration::from_mins(60);
    Grid::new(hour, Duration::ZERO).floor(SystemClock.now() - hour * 48)
});

pub fn at(secs: i64) -> Timestamp {
    *START + Duration::from_secs(secs)
}

pub fn unix(secs: i64) -> String {
    at(secs).secs_f64().to_string()
}

pub type Series<'a> = (&'a str, &'a [(&'a str, &'a str)], &'a [(i64, f64)]);

pub fn body(series: &[Series<'_>]) -> Bytes {
    let mut request = WriteRequest::default();
    for (name, labels, samples) in series {
        let samples: Vec<_> = samples.iter().map(|(secs, value)| (at(*secs), *value)).collect();
        request.push(&Labels::from_pairs(labels.iter().copied()).with(METRIC_NAME, name), &samples);
    }
    request.finish()
}

pub fn panewise(subcommand: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_panewise"));
    command.env_clear().env("PANEWISE_LISTEN", "127.0.0.1:0").arg(subcommand);
    command
}

/// `serve` on `dir/data`, with the workload if there is one.
pub fn serve(dir: &Path, workload: Option<&str>) -> Command {
    let mut command = panewise("serve");
    // What is learned depends on how long queries take.
    command.env("PANEWISE_NO_LEARNING", "true");
    command.arg("--data-dir").arg(dir.join("data"));
    if let Some(text) = workload {
        std::fs::write(dir.join("workload.yaml"), text).unwrap();
        command.arg("--workload").arg(dir.join("workload.yaml"));
    }
    command
}

/// What a command that must succeed prints.
pub fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// A directory's files, by name.
pub fn contents(dir: &Path) -> BTreeMap<String, Vec<u8>> {
    let entries = std::fs::read_dir(dir).unwrap().map(Result::unwrap);
    entries
        .map(|it| (it.file_name().into_string().unwrap(), std::fs::read(it.path()).unwrap()))
        .collect()
}

/// One, or as many as `PANEWISE_SEEDS` says.
pub fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("PANEWISE_SEEDS").map_or(1, |count| count.parse().unwrap())
}

pub fn eventually(mut holds: impl FnMut() -> bool) {
    for _ in 0..3_000 {
        if holds() {
            return;
        }
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    panic!("it never held");
}

/// Over the PostgreSQL protocol, without TLS.
#[cfg(feature = "sql")]
pub async fn connect(
    address: &str,
    password: &str,
) -> Result<tokio_postgres::Client, tokio_postgres::Error> {
    let url = format!("postgresql://ann:{password}@{address}");
    let (client, connection) = tokio_postgres::connect(&url, tokio_postgres::NoTls).await?;
    tokio::spawn(connection);
    Ok(client)
}

/// What a command that must fail says, with its line wrapping undone.
pub fn refusal(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(!output.status.success());
    let text = String::from_utf8(output.stderr).unwrap().replace('│', "");
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Killed without warning when dropped.
pub struct Server {
    child: Child,
    #[cfg_attr(not(feature = "sql"), expect(dead_code, reason = "it keeps the pipe open"))]
    stdout: BufReader<ChildStdout>,
    pub address: String,
    /// What it printed before its address.
    pub preamble: String,
    agent: ureq::Agent,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    headers: HeaderMap,
    pub text: String,
    pub bytes: Vec<u8>,
}

impl Reply {
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    pub fn json(&self) -> Value {
        assert_eq!(self.header("content-type"), "application/json", "{self:?}");
        serde_json::from_str(&self.text).unwrap()
    }

    pub fn answer(&self) -> Answer {
        assert_eq!(self.status, 200, "{}", self.text);
        Answer::from_reply(self.text.as_bytes()).unwrap()
    }

    /// Every value of every series.
    pub fn values(&self) -> Vec<f64> {
        self.answer().0.values().flatten().map(|(_, value)| *value).collect()
    }
}

impl Server {
    pub fn start(command: &mut Command) -> Self {
        let server = Self::launch(command);
        assert!(!server.address.is_empty(), "it did not start:\n{}", server.preamble);
        server
    }

    /// Its address is empty if it did not start.
    pub fn launch(command: &mut Command) -> Self {
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        let mut stdout = BufReader::new(child.stdout.take().unwrap());
        let mut preamble = String::new();
        let address = (&mut stdout).lines().map(Result::unwrap).find_map(|line| {
            let address =
                line.strip_prefix("Listening on http").and_then(|it| it.split_once("://"));
            let address = address.map(|(_, address)| address.to_owned());
            preamble.extend(address.is_none().then(|| line + "\n"));
            address
        });
        let config = ureq::Agent::config_builder().proxy(None).http_status_as_error(false);
        let (agent, address) = (config.build().into(), address.unwrap_or_default());
        Self { child, stdout, address, preamble, agent }
    }

    #[cfg(feature = "sql")]
    pub fn postgres_address(&mut self) -> String {
        let mut lines = (&mut self.stdout).lines().map(Result::unwrap);
        lines.find_map(|line| Some(line.split_once("postgresql://")?.1.to_owned())).unwrap()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Returns once every thread has stopped, which is some time after the signal is sent.
    pub fn suspend(&self) {
        self.signal(Signal::STOP);
        let changed = waitpid(Some(Pid::from_child(&self.child)), WaitOptions::UNTRACED).unwrap();
        assert!(changed.is_some_and(|(_, status)| status.stopped()));
    }

    pub fn wait(mut self) -> ExitStatus {
        self.child.wait().unwrap()
    }

    pub fn stop(self) -> ExitStatus {
        self.signal(Signal::TERM);
        self.wait()
    }

    pub fn send(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: &[u8],
    ) -> Result<Reply, ureq::Error> {
        let request =
            Request::builder().method(method).uri(format!("http://{}{path}", self.address));
        let request =
            headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let (head, mut body) = self.agent.run(request.body(body)?)?.into_parts();
        let bytes = body.read_to_vec()?;
        let text = String::from_utf8_lossy(&bytes).into_owned();
        Ok(Reply { status: head.status.as_u16(), headers: head.headers, text, bytes })
    }

    pub fn get(&self, path: &str, params: &[(&str, &str)]) -> Reply {
        self.send("GET", &format!("{path}?{}", form(params)), &[], b"").unwrap()
    }

    pub fn post(&self, path: &str, params: &[(&str, &str)]) -> Reply {
        let headers = [("content-type", "application/x-www-form-urlencoded")];
        self.send("POST", path, &headers, form(params).as_bytes()).unwrap()
    }

    pub fn instant(&self, promql: &str, secs: i64) -> Reply {
        self.get("/api/v1/query", &[("query", promql), ("time", &unix(secs))])
    }

    pub fn range(&self, promql: &str, start: i64, end: i64, step: i64) -> Reply {
        let (start, end, step) = (unix(start), unix(end), step.to_string());
        let params = [("query", promql), ("start", &start), ("end", &end), ("step", &step)];
        self.get("/api/v1/query_range", &params)
    }

    pub fn try_write(&self, body: &[u8]) -> Result<Reply, ureq::Error> {
        let headers = [("content-type", "application/x-protobuf"), ("content-encoding", "snappy")];
        self.send("POST", "/api/v1/write", &headers, body)
    }

    pub fn write(&self, series: &[Series<'_>]) {
        let reply = self.try_write(&body(series)).unwrap();
        assert_eq!(reply.status, 204, "{}", reply.text);
    }

    /// Sends only the head of a write. The first status is 100 once the server wants the body.
    pub fn begin_write(&self, length: usize) -> (TcpStream, u16) {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        let head = format!("Host: localhost\r\nExpect: 100-continue\r\nContent-Length: {length}");
        write!(stream, "POST /api/v1/write HTTP/1.1\r\n{head}\r\n\r\n").unwrap();
        let status = next_status(&stream);
        (stream, status)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}

pub fn next_status(stream: &TcpStream) -> u16 {
    let lines = BufReader::new(stream).lines().map(Result::unwrap);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    head[0].split(' ').nth(1).unwrap().parse().unwrap()
}

fn form(params: &[(&str, &str)]) -> String {
    form_urlencoded::Serializer::new(String::new()).extend_pairs(params).finish()
}
