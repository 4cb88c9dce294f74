//! A real sender and a real client: Prometheus scrapes itself and writes to Panewise, and promtool
//! asks both.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use panewise::answer::{Answer, TOLERANCE};
use panewise_engine::{Clock, SystemClock};
use panewise_model::{Duration, Grid, Steps, Timestamp};

use crate::client::Client;
use crate::process::wait_until;
use crate::programs::Programs;
use crate::system::System;

const STEP: Duration = Duration::from_secs(1);
const RANGE: Duration = Duration::from_secs(6);
/// The longest window of the queries.
const WINDOW: Duration = Duration::from_secs(10);
pub const QUERIES: [&str; 6] = [
    "sum by (job) (rate(prometheus_tsdb_head_samples_appended_total[10s]))",
    "sum by (handler) (increase(prometheus_http_requests_total[5s]))",
    "histogram_quantile(0.9, \
     sum by (le) (rate(prometheus_http_request_duration_seconds_bucket[10s])))",
    "max by (job) (max_over_time(go_goroutines[5s]))",
    "avg(go_memstats_heap_inuse_bytes) / sum(process_resident_memory_bytes)",
    "count by (code) (prometheus_http_requests_total{handler=~\"/api/.*\"})",
];

fn workload() -> String {
    let queries = QUERIES.iter().enumerate().map(|(index, promql)| {
        format!("- {{name: q{index}, promql: '{promql}', every: 1s, range: 1m, step: {STEP}}}\n")
    });
    format!("metrics: {{scrape_interval: 1s}}\nqueries:\n{}", queries.collect::<String>())
}

/// One shard keeps all samples in order, so that a later scrape proves the earlier ones are in.
fn prometheus_config(panewise_url: &str) -> String {
    format!(
        "global: {{scrape_interval: 1s}}
scrape_configs:
  - {{job_name: prometheus, static_configs: [{{targets: ['ADDRESS']}}]}}
remote_write:
  - url: {panewise_url}/api/v1/write
    queue_config: {{max_shards: 1, batch_send_deadline: 200ms}}
"
    )
}

pub fn run(programs: &Programs) -> Result<()> {
    let panewise = System::panewise(programs, &workload())?;
    let mut client = panewise.client();
    let prometheus = System::prometheus(programs, &prometheus_config(&client.url))?;

    println!("Waiting for Prometheus to scrape itself for {}.", WINDOW + RANGE);
    wait_for_scrape_after(&mut client, SystemClock.now())?;
    let first = Grid::new(STEP, Duration::ZERO).floor(SystemClock.now()) + WINDOW;
    let range = Steps::between(first, first + RANGE, STEP);
    wait_for_scrape_after(&mut client, range.last() + STEP * 2)?;

    for promql in QUERIES {
        let mut check = |steps| {
            let expected = promtool(programs, &prometheus.client().url, promql, steps)?;
            ensure!(!expected.0.is_empty(), "Prometheus's answer is empty");
            promtool(programs, &client.url, promql, steps)?.compare(&expected, TOLERANCE)?;
            let reply = client.query(promql, steps, &[])?;
            ensure!(reply.is_from_summaries(), "the route is {:?}", reply.route);
            Ok(())
        };
        check(Steps::at(range.last())).with_context(|| format!("instant query {promql}"))?;
        check(range).with_context(|| format!("range query {promql}"))?;
        println!("same answers, route summary: {promql}");
    }
    Ok(())
}

fn wait_for_scrape_after(client: &mut Client, time: Timestamp) -> Result<()> {
    let span = Duration::from_mins(5);
    wait_until("Prometheus has sent a scrape", || {
        let reply =
            client.query(&format!("count_over_time(up[{span}])"), Steps::at(time + span), &[]);
        Ok(!reply?.answer()?.0.is_empty())
    })
}

fn promtool(programs: &Programs, url: &str, promql: &str, steps: Steps) -> Result<Answer> {
    let mut command = Command::new(&programs.promtool);
    command.args(["query", "--format=json"]);
    let result_type = if steps.count == 1 {
        command.args(["instant", &format!("--time={}", steps.first)]);
        "vector"
    } else {
        command.args(["range", &format!("--start={}", steps.first)]);
        command.args([format!("--end={}", steps.last()), format!("--step={}", steps.step)]);
        "matrix"
    };
    let output = command.args([url, promql]).output().context("cannot run promtool; see --help")?;
    ensure!(output.status.success(), "promtool: {}", String::from_utf8_lossy(&output.stderr));
    let result = String::from_utf8(output.stdout)?;
    let data = format!(r#"{{"resultType":"{result_type}","result":{result}}}"#);
    Ok(Answer::from_data(data.as_bytes())?)
}
