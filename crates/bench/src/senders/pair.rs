//! Two Prometheus servers send the same job over remote write 2.0, and the stored one is killed.

use anyhow::{Result, ensure};
use panewise_engine::{Clock, SystemClock};
use panewise_model::{Duration, Steps, Timestamp};

use super::{compare, stored};
use crate::client::Client;
use crate::process::wait_until;
use crate::programs::Programs;
use crate::system::System;

const RANGE: Duration = Duration::from_secs(4);

/// One shard keeps all samples in order, so that a later scrape proves the earlier ones are in.
fn config(replica: &str, panewise_url: &str) -> String {
    format!(
        "global: {{scrape_interval: 1s, external_labels: {{__replica__: {replica}}}}}
scrape_configs:
  - job_name: prometheus
    static_configs: [{{targets: ['ADDRESS'], labels: {{instance: itself}}}}]
remote_write:
  - url: {panewise_url}/api/v1/write
    protobuf_message: io.prometheus.write.v2.Request
    send_native_histograms: true
    queue_config: {{max_shards: 1, batch_send_deadline: 200ms}}
"
    )
}

pub fn run(programs: &Programs) -> Result<()> {
    let flags = ["--replica-label=__replica__", "--failover-after=4s"];
    let mut panewise = System::panewise_with(programs, "", &flags)?;
    let mut ours = panewise.client();
    let url = ours.url.clone();
    let sender = |replica| {
        let flags = ["--enable-feature=native-histograms,metadata-wal-records"];
        System::prometheus_with(programs, &config(replica, &url), &flags)
    };
    let mut first = sender("a")?;
    wait_for_scrape_after(&mut ours, SystemClock.now())?;
    let second = sender("b")?;
    wait_for_scrape_after(&mut second.client(), SystemClock.now())?;

    println!("Remote write 2.0 from two replicas, across a crash of Panewise:");
    let end = SystemClock.now() + RANGE;
    panewise.crash_into("")?;
    let mut ours = panewise.client();
    wait_for_scrape_after(&mut ours, end + Duration::from_secs(1))?;
    let histograms =
        compare(&stored(&mut ours, RANGE, end)?, &stored(&mut first.client(), RANGE, end)?)?;
    ensure!(histograms > 0, "Prometheus has scraped no native histograms");

    let metadata = ours.get("/api/v1/metadata", &[("metric", "go_goroutines")])?.text()?;
    ensure!(metadata.contains(r#""type":"gauge""#), "no metadata has arrived: {metadata}");
    let failed = second.client().get("/metrics", &[])?.text()?.lines().any(|line| {
        line.starts_with("prometheus_remote_storage_samples_failed_total") && !line.ends_with(" 0")
    });
    ensure!(!failed, "the standby counts its writes as failed");

    println!("From the moment that the stored replica is killed:");
    first.process.kill()?;
    let end = SystemClock.now() + RANGE;
    wait_for_scrape_after(&mut ours, end + Duration::from_secs(1))?;
    compare(&stored(&mut ours, RANGE, end)?, &stored(&mut second.client(), RANGE, end)?).map(drop)
}

fn wait_for_scrape_after(client: &mut Client, time: Timestamp) -> Result<()> {
    let span = Duration::from_mins(5);
    wait_until("a scrape has arrived", || {
        let reply = client.query(&format!("up[{span}]"), Steps::at(time + span), &[])?;
        Ok(!reply.json()?["data"]["result"][0].is_null())
    })
}
