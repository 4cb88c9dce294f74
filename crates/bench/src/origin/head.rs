//! Prometheus scrapes itself and writes to the Panewise in front of it, with external labels and
//! several shards.

use anyhow::{Context, Result};
use panewise::answer::TOLERANCE;
use panewise_engine::{Clock, SystemClock};
use panewise_model::{Duration, Steps, Timestamp};

use crate::process::wait_until;
use crate::programs::Programs;
use crate::self_scrape::QUERIES;
use crate::system::System;

fn config(front_url: &str) -> String {
    format!(
        "global: {{scrape_interval: 1s, external_labels: {{cluster: one, replica: a}}}}
scrape_configs:
  - {{job_name: prometheus, static_configs: [{{targets: ['ADDRESS']}}]}}
remote_write:
  - url: {front_url}/api/v1/write
    queue_config: {{min_shards: 3, batch_send_deadline: 500ms}}
"
    )
}

pub fn run(programs: &Programs) -> Result<()> {
    let mut origin = System::prometheus(programs, "")?;
    let flag = format!("--prometheus={}", origin.client().url);
    let front = System::panewise_with(programs, "", &[&flag, "--prometheus-writes"])?;
    origin.restart_into(&config(&front.client().url))?;
    let (mut client, mut origin) = (front.client(), origin.client());

    // Without a window of five minutes, which would hold the first scrapes, that no sender sends.
    let ranged = QUERIES.into_iter().filter(|promql| promql.contains('['));
    let mut waiting = Vec::from_iter(ranged.chain(["last_over_time(up[5s])"]));
    wait_until("the head has answered every query", || {
        for promql in waiting.clone() {
            // Late enough for every scrape up to it to be over, and before the head's cut.
            let time = Timestamp::from_millis(SystemClock.now().millis()) - Duration::from_secs(11);
            let reply = client.query(promql, Steps::at(time), &[])?;
            let (found, expected) =
                (reply.answer()?, origin.query(promql, Steps::at(time), &[])?.answer()?);
            found.compare(&expected, TOLERANCE).context(promql)?;
            if reply.is_from_summaries() && !expected.0.is_empty() {
                println!("same answer, from the head: {promql}");
                waiting.retain(|other| *other != promql);
            }
        }
        std::thread::sleep(std::time::Duration::from_millis(500));
        Ok(waiting.is_empty())
    })
}
