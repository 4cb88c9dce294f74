//! One shape's life in each system: ingest, a crash, queries, a restart, backfill and the disk.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use panewise::answer::{Answer, TOLERANCE};
use panewise::synthetic::{PANELS, Scrapes};
use panewise_model::Timestamp;

use super::shape::{Load, Shape};
use super::{Args, CONNECTIONS};
use crate::client::send;
use crate::metrics::{VICTORIA_COLD, make_visible};
use crate::programs::Programs;
use crate::report::{geometric_mean, print_table};
use crate::system::System;

const VICTORIA_FLAGS: [&str; 3] =
    ["-retentionPeriod=2", "-search.maxUniqueTimeseries=10000000", "-search.maxQueryDuration=5m"];

/// For each zoom and panel, the time of each timed request.
type Times = Vec<[Vec<Duration>; PANELS.len()]>;

struct Side<'a> {
    system: System,
    shape: Shape,
    load: &'a Load,
    figures: Vec<(String, f64)>,
}

pub fn run(args: &Args, programs: &Programs, shape: Shape) -> Result<()> {
    let load = shape.generate(args, 2 * args.rounds);
    let (early, late) = load.live.split_at(args.rounds.into());
    let [loaded, middle] = [&load.history[..], early].map(|all| all[all.len() - 1].end);
    let side = |system| Side { system, shape, load: &load, figures: Vec::new() };

    let mut ours = side(System::panewise(programs, Shape::no_workload())?);
    eprintln!("Panewise (process {}): {} samples", ours.system.process.id(), load.samples);
    ours.ingest()?;
    ours.crash(Shape::no_workload())?;
    ours.refresh(loaded, &[], None)?;
    let expected = ours.time(early, false, &[("no views or cache", &[])])?;
    ours.finish(Shape::no_workload())?;
    ours.system.restart_into(&shape.workload())?;
    ours.system.process.settle()?;
    ours.note("Start and backfill, CPU-seconds", ours.system.process.cpu_seconds()?);
    for (found, expected) in ours.refresh(middle, &[], None)?.iter().zip(&expected) {
        found.compare(expected, TOLERANCE).context("views disagree with raw data")?;
    }
    ours.time(late, false, &[("views or cache", &[])])?;
    ours.note("Peak MB with views", ours.system.process.peak_resident_bytes()? / 1e6);
    let mut columns = vec![("Panewise", ours.figures)];
    drop(ours.system);

    if !args.alone {
        let mut peer = side(System::victoria_metrics_with(programs, &VICTORIA_FLAGS)?);
        peer.ingest()?;
        // It has no log, and a snapshot makes it save what a kill would lose.
        for path in ["/snapshot/create", "/snapshot/delete_all"] {
            peer.system.client().get(path, &[])?.successful()?;
        }
        peer.crash("")?;
        peer.refresh(loaded, &[], None)?;
        let modes = [("no views or cache", VICTORIA_COLD.params), ("views or cache", &[])];
        // It defines `rate` and the end of a series in its own way, and so also the top five.
        let found = peer.time(early, true, &modes)?;
        let asked = shape.zooms.iter().flat_map(|zoom| PANELS.iter().map(move |it| (zoom, it)));
        for ((found, expected), (zoom, panel)) in found.iter().zip(&expected).zip(asked) {
            let (theirs, ours) = (found.0.len(), expected.0.len());
            ensure!(
                theirs == ours || panel.promql.starts_with("topk"),
                "{} ({}) has {theirs} series in VictoriaMetrics and {ours} in Panewise",
                panel.name,
                zoom.name()
            );
        }
        peer.system.client().get("/internal/force_merge", &[])?.successful()?;
        peer.system.process.settle()?;
        peer.finish("")?;
        columns.push(("VictoriaMetrics", peer.figures));
    }
    print_table(&columns);
    Ok(())
}

impl Side<'_> {
    fn note(&mut self, what: &str, figure: f64) {
        self.figures.push((what.to_owned(), figure));
    }

    fn write<'s>(&self, all: impl IntoIterator<Item = &'s Scrapes>) -> Result<()> {
        let mut writers = [(); CONNECTIONS].map(|()| self.system.client());
        all.into_iter().try_for_each(|scrapes| send(&mut writers, scrapes))
    }

    fn ingest(&mut self) -> Result<()> {
        self.write(&self.load.history)?;
        self.system.process.settle()?;
        self.note("Ingest, CPU-seconds", self.system.process.cpu_seconds()?);
        self.note("Peak MB at ingest", self.system.process.peak_resident_bytes()? / 1e6);
        Ok(())
    }

    fn crash(&mut self, config: &str) -> Result<()> {
        let started = Instant::now();
        self.system.crash_into(config)?;
        self.note("Start after a kill, ms", started.elapsed().as_secs_f64() * 1e3);
        Ok(())
    }

    fn finish(&mut self, config: &str) -> Result<()> {
        let started = Instant::now();
        self.system.restart_into(config)?;
        self.note("Stop and start, ms", started.elapsed().as_secs_f64() * 1e3);
        self.note("Disk MB", self.system.disk_bytes()? as f64 / 1e6);
        Ok(())
    }

    fn refresh(
        &self,
        now: Timestamp,
        params: &[(&str, &str)],
        mut times: Option<&mut Times>,
    ) -> Result<Vec<Answer>> {
        let (mut reader, mut answers) = (self.system.client(), Vec::new());
        reader.get("/-/ready", &[])?;
        for (row, zoom) in self.shape.zooms.iter().enumerate() {
            for (panel, promql) in zoom.queries().enumerate() {
                let reply = reader.query(&promql, zoom.steps(now), params)?;
                times.iter_mut().for_each(|times| times[row][panel].push(reply.elapsed));
                answers.push(reply.answer().context(promql)?);
            }
        }
        Ok(answers)
    }

    /// A refresh in each mode after each scrape. Returns the last one's answers.
    fn time(
        &mut self,
        live: &[Scrapes],
        is_victoria: bool,
        modes: &[(&str, &[(&str, &str)])],
    ) -> Result<Vec<Answer>> {
        let mut times = vec![vec![Default::default(); self.shape.zooms.len()]; modes.len()];
        let mut answers = Vec::new();
        for scrapes in live {
            self.write([scrapes])?;
            if is_victoria {
                make_visible(&mut self.system.client(), scrapes.end, self.load.instances)?;
            }
            for ((_, params), times) in modes.iter().zip(&mut times) {
                answers = self.refresh(scrapes.end, params, Some(times))?;
            }
        }
        for ((mode, _), times) in modes.iter().zip(&times) {
            for (zoom, panels) in self.shape.zooms.iter().zip(times) {
                self.note(&format!("Panels, {}, {mode}, ms", zoom.name()), geometric_mean(panels));
            }
        }
        Ok(answers)
    }
}
