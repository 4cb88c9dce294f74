//! One keep-alive connection to a Prometheus or ClickHouse API, without compression.

use std::io::Read;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use panewise::answer::Answer;
use panewise::synthetic::Scrapes;
use panewise_model::Steps;
use ureq::http::{Response, StatusCode};
use ureq::{Agent, Body};

const REPLY_LIMIT: Duration = Duration::from_secs(300);

pub struct Client {
    agent: Agent,
    pub url: String,
    /// Kept between requests, so that growing and zeroing it are not part of their time.
    body: Vec<u8>,
}

pub struct Reply<'a> {
    pub status: StatusCode,
    /// Panewise's `X-Panewise-Route`.
    pub route: Option<String>,
    /// From before the request is sent to the last byte of the body, or chdb's own time.
    pub elapsed: Duration,
    body: &'a [u8],
}

impl Reply<'_> {
    pub fn successful(&self) -> Result<&[u8]> {
        let Self { status, body, .. } = self;
        ensure!(status.is_success(), "{status}: {}", String::from_utf8_lossy(body));
        Ok(body)
    }

    pub fn answer(&self) -> Result<Answer> {
        Ok(Answer::from_reply(self.successful()?)?)
    }

    pub fn json(&self) -> Result<serde_json::Value> {
        Ok(serde_json::from_slice(self.successful()?)?)
    }

    pub fn text(&self) -> Result<String> {
        Ok(str::from_utf8(self.successful()?)?.to_owned())
    }

    pub fn is_from_summaries(&self) -> bool {
        self.route.as_deref() == Some("summary")
    }
}

impl Client {
    pub fn new(address: SocketAddr) -> Self {
        let config = (Agent::config_builder().proxy(None).http_status_as_error(false))
            .max_idle_age(REPLY_LIMIT)
            .timeout_recv_response(Some(REPLY_LIMIT));
        Self { agent: config.build().into(), url: format!("http://{address}"), body: Vec::new() }
    }

    pub fn get(&mut self, path: &str, params: &[(&str, &str)]) -> Result<Reply<'_>> {
        let request = self.agent.get(format!("{}{path}", self.url)).query_pairs(params.to_vec());
        self.exchange(|| request.call())
    }

    /// An instant query for [`Steps::at`], and a range query otherwise.
    pub fn query(
        &mut self,
        promql: &str,
        steps: Steps,
        more: &[(&str, &str)],
    ) -> Result<Reply<'_>> {
        let [start, end] = [steps.first, steps.last()].map(|time| time.secs_f64().to_string());
        let step = steps.step.to_string();
        let (path, times) = if steps == Steps::at(steps.first) {
            ("/api/v1/query", &[("time", &*start)][..])
        } else {
            ("/api/v1/query_range", &[("start", &*start), ("end", &end), ("step", &step)][..])
        };
        self.get(path, &[&[("query", promql)], times, more].concat())
    }

    pub fn write(&mut self, body: &[u8]) -> Result<()> {
        let headers = [
            ("Content-Type", "application/x-protobuf"),
            ("Content-Encoding", "snappy"),
            ("X-Prometheus-Remote-Write-Version", "0.1.0"),
        ];
        self.post_with("/api/v1/write", &headers, body)?.successful().map(drop)
    }

    pub fn post(&mut self, path: &str, content_type: &str, body: &[u8]) -> Result<Reply<'_>> {
        self.post_with(path, &[("Content-Type", content_type)], body)
    }

    pub fn post_with(
        &mut self,
        path: &str,
        headers: &[(&str, &str)],
        body: &[u8],
    ) -> Result<Reply<'_>> {
        let request = self.agent.post(format!("{}{path}", self.url));
        let request =
            headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        self.exchange(|| request.send(body))
    }

    /// With a body of JSON.
    pub fn request(&mut self, method: &str, path: &str, body: &[u8]) -> Result<Reply<'_>> {
        let request =
            ureq::http::Request::builder().method(method).uri(format!("{}{path}", self.url));
        let (request, agent) =
            (request.header("Content-Type", "application/json").body(body)?, self.agent.clone());
        self.exchange(|| agent.run(request))
    }

    pub fn sql(&mut self, statement: &str) -> Result<Reply<'_>> {
        let request = self.agent.post(format!("{}/clickhouse/", self.url));
        self.exchange(|| request.send(statement))
    }

    pub fn insert(&mut self, statement: &str, rows: &[u8]) -> Result<()> {
        let request =
            self.agent.post(format!("{}/clickhouse/", self.url)).query("query", statement);
        self.exchange(|| request.send(rows))?.successful().map(drop)
    }

    fn exchange(
        &mut self,
        send: impl FnOnce() -> Result<Response<Body>, ureq::Error>,
    ) -> Result<Reply<'_>> {
        let started = Instant::now();
        let mut response = send()?;
        let (mut reader, mut length) = (response.body_mut().as_reader(), 0);
        loop {
            if length == self.body.len() {
                self.body.resize((length * 2).max(1 << 16), 0);
            }
            match reader.read(&mut self.body[length..])? {
                0 => break,
                more => length += more,
            }
        }
        drop(reader);
        let elapsed = started.elapsed();
        let header = |name| response.headers().get(name).and_then(|value| value.to_str().ok());
        let route = header("x-panewise-route").map(str::to_owned);
        let own_time = header("x-query-nanoseconds").map(str::parse).transpose()?;
        let elapsed = own_time.map_or(elapsed, Duration::from_nanos);
        Ok(Reply { status: response.status(), route, elapsed, body: &self.body[..length] })
    }
}

/// The connections run side by side and meet after each scrape, so that neither falls behind.
pub fn send(writers: &mut [Client], scrapes: &Scrapes) -> Result<()> {
    std::thread::scope(|scope| {
        let senders: Vec<_> = (writers.iter_mut().zip(&scrapes.connections))
            .map(|(writer, bodies)| scope.spawn(|| bodies.iter().try_for_each(|b| writer.write(b))))
            .collect();
        senders.into_iter().try_for_each(|sender| sender.join().map_err(|_| anyhow!("panicked"))?)
    })
}
