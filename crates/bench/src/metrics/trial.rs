//! One system's turn: load the history, check the answers, then time the refreshes.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use panewise::answer::Answer;
use panewise::synthetic::{PANELS, SCRAPE_INTERVAL, WARM_UP, dashboard_steps};
use panewise_model::{Steps, Timestamp};

use super::side::{Mode, Side, VICTORIA_COLD};
use super::{CONNECTIONS, Load, agreement, recording};
use crate::client::{Client, send};
use crate::process::wait_until;
use crate::programs::Programs;

pub struct Outcome {
    pub side: Side,
    pub ingest: Ingest,
    pub columns: Vec<Column>,
    /// The side whose answers these were checked against.
    pub reference: Option<Side>,
    /// For each refresh, each panel's answer. Only a reference keeps them.
    answers: Vec<Vec<Answer>>,
}

pub struct Ingest {
    pub samples_per_cpu_second: f64,
    pub samples_per_second: f64,
    pub peak_resident_bytes: f64,
    pub disk_bytes_per_sample: f64,
}

pub struct Column {
    pub mode: Mode,
    /// For each panel, the time of each timed request.
    pub times: [Vec<Duration>; PANELS.len()],
    /// How many of the timed requests had route `summary`.
    pub from_summaries: usize,
}

pub fn run(
    side: Side,
    programs: &Programs,
    load: &Load,
    reference: Option<&Outcome>,
) -> Result<Outcome> {
    let recorded = reference.filter(|_| side == Side::Rules);
    let recorded = recorded.map(|prometheus| recording::record(load, &prometheus.answers));
    let load = recorded.as_ref().unwrap_or(load);
    let (first, last) = load.history.first().zip(load.history.last()).context("no history")?;

    let mut system = side.start(programs)?;
    let mut writers = [(); CONNECTIONS].map(|()| system.client());
    let mut reader = system.client();
    eprintln!("{} (process {}): loading", side.name(), system.process.id());
    let (started, cpu_before) = (Instant::now(), system.process.cpu_seconds()?);
    load.history.iter().try_for_each(|scrapes| send(&mut writers, scrapes))?;
    let wall_seconds = started.elapsed().as_secs_f64();
    system.process.settle()?;
    let cpu_seconds = system.process.cpu_seconds()? - cpu_before;
    let peak_resident_bytes = system.process.peak_resident_bytes()?;

    eprintln!("{}: querying", side.name());
    let column = |&mode| Column { mode, times: Default::default(), from_summaries: 0 };
    let mut columns: Vec<_> = side.modes().iter().map(column).collect();
    let mut answers = Vec::new();
    // The first refresh is not timed: it checks the answers and fills the caches.
    for (round, scrapes) in [last].into_iter().chain(&load.live).enumerate() {
        if round > 0 {
            send(&mut writers, scrapes)?;
        }
        if side == Side::Victoria {
            make_visible(&mut reader, scrapes.end, load.instances)?;
        }
        for column in &mut columns {
            let found = refresh(side, &mut reader, scrapes.end, column, round > 0)?;
            let Some(reference) = reference else {
                answers.push(found);
                continue;
            };
            for ((panel, found), expected) in
                PANELS.iter().zip(&found).zip(&reference.answers[round])
            {
                agreement::check(side, found, expected, first.end + WARM_UP).with_context(
                    || format!("{} disagrees with {}", panel.promql, reference.side.name()),
                )?;
            }
        }
    }
    if side == Side::Victoria {
        ensure_cache_was_used(&mut reader, load.live.len() * PANELS.len())?;
    }
    drop((writers, reader));
    system.process.stop()?;

    let samples = (load.series * load.history.len()) as f64;
    let stored = samples + (load.series * load.live.len()) as f64;
    let ingest = Ingest {
        samples_per_cpu_second: samples / cpu_seconds,
        samples_per_second: samples / wall_seconds,
        peak_resident_bytes,
        disk_bytes_per_sample: system.disk_bytes()? as f64 / stored,
    };
    Ok(Outcome { side, ingest, columns, reference: reference.map(|r| r.side), answers })
}

fn refresh(
    side: Side,
    reader: &mut Client,
    end: Timestamp,
    column: &mut Column,
    is_timed: bool,
) -> Result<Vec<Answer>> {
    let mut answers = Vec::new();
    for (panel, times) in PANELS.iter().zip(&mut column.times) {
        let reply = reader.query(&side.promql(panel), dashboard_steps(end), column.mode.params)?;
        if is_timed {
            times.push(reply.elapsed);
            column.from_summaries += usize::from(reply.is_from_summaries());
        }
        let answer = reply.answer().context(panel.promql)?;
        let reaches_end = answer.0.values().flatten().any(|(time, _)| *time == end);
        ensure!(reaches_end, "{} has no point at the newest time", panel.promql);
        answers.push(answer);
    }
    Ok(answers)
}

/// VictoriaMetrics acknowledges samples before its queries see them.
pub fn make_visible(client: &mut Client, end: Timestamp, instances: usize) -> Result<()> {
    let all_are_in =
        format!("sum(count_over_time(resident_bytes[{SCRAPE_INTERVAL}])) == {instances}");
    wait_until("the newest samples are visible", || {
        client.get("/internal/force_flush", &[])?.successful()?;
        let reply = client.query(&all_are_in, Steps::at(end), VICTORIA_COLD.params)?;
        Ok(!reply.answer()?.0.is_empty())
    })
}

fn ensure_cache_was_used(client: &mut Client, warm_requests: usize) -> Result<()> {
    // Its own metrics are cached for a second.
    std::thread::sleep(Duration::from_millis(1_100));
    let reply = client.get("/metrics", &[])?;
    let mut lines = str::from_utf8(reply.successful()?)?.lines();
    let hits =
        lines.find_map(|line| line.strip_prefix("vm_rollup_result_cache_partial_hits_total "));
    let hits: usize = hits.context("it reports no cache hits")?.parse()?;
    ensure!(hits >= warm_requests, "{warm_requests} warm requests hit its cache only {hits} times");
    Ok(())
}
