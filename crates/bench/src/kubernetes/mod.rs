//! The Kubernetes benchmark: whole pages of real dashboards, over a cluster whose pods churn.

pub mod cluster;
mod learning;
pub mod page;
mod report;
mod series;

use std::path::PathBuf;

use anyhow::Result;
use panewise::synthetic::Scrapes;
use panewise_engine::{Clock, SystemClock};
use panewise_model::{Duration, Timestamp};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use self::cluster::Cluster;
use self::page::{Loaded, Namespaces, Page};
use self::report::Timings;
use crate::client::{Client, send};
use crate::programs::Programs;
use crate::system::System;

const CONNECTIONS: usize = 2;
const REFRESH: Duration = Duration::from_secs(30);
/// History is sent this much at a time, which Prometheus takes far faster than scrape by scrape.
const HISTORY_BATCH: Duration = Duration::from_mins(10);

#[derive(clap::Args)]
pub struct Args {
    /// Grafana dashboards. Those with a namespace variable get two more panels, which join
    pub dashboards: Vec<PathBuf>,
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Each pod has about 45 series
    #[arg(long, default_value_t = 5_000, value_parser = clap::value_parser!(u32).range(1..))]
    pods: u32,
    /// How much is loaded before the first query
    #[arg(long, default_value = "1h5m")]
    history: Duration,
    /// Timed loads of each page, about 30 s of data apart
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
    /// The choices in a dashboard's namespace variable, separated by commas
    #[arg(long, value_delimiter = ',', default_value = "one,all")]
    pub namespaces: Vec<Namespaces>,
    /// Time Panewise alone, with nothing to check its answers against
    #[arg(long)]
    alone: bool,
    /// Declare no workload, and time how soon the pages are learned
    #[arg(long)]
    learn: bool,
    /// Print each query's time too
    #[arg(long)]
    queries: bool,
}

/// The cluster's writes: its history, then what arrives before each refresh.
pub struct Scenario {
    pub cluster: Cluster,
    clock: Timestamp,
    random: Xoshiro256PlusPlus,
    history_end: Timestamp,
}

impl Scenario {
    /// The last refresh comes shortly before the present.
    pub fn new(args: &Args) -> Self {
        let now = Timestamp::from_millis(SystemClock.now().millis());
        let history_end = now - REFRESH * 2 * (i64::from(args.rounds) + 1);
        let clock = history_end - args.history;
        let cluster = Cluster::new(args.seed, args.pods as usize, clock);
        Self { cluster, clock, random: Xoshiro256PlusPlus::seed_from_u64(args.seed), history_end }
    }

    fn more_history(&mut self) -> Option<Scrapes> {
        (self.clock < self.history_end)
            .then(|| self.until(self.history_end.min(self.clock + HISTORY_BATCH)))
    }

    /// The refresh comes at their `end`, which lies on no grid, as a browser's timer does not.
    pub fn next_refresh(&mut self) -> Scrapes {
        let delay = Duration::from_millis(self.random.random_range(1..3_000));
        self.until(self.clock + REFRESH + delay)
    }

    fn until(&mut self, time: Timestamp) -> Scrapes {
        self.clock = time;
        self.cluster.scrape(time, CONNECTIONS)
    }
}

struct Side {
    writers: [Client; CONNECTIONS],
    reader: Client,
    timings: Timings,
    system: System,
}

impl Side {
    fn new(system: System, pages: &[Page]) -> Self {
        let writers = [(); CONNECTIONS].map(|()| system.client());
        Self { writers, reader: system.client(), timings: Timings::new(pages), system }
    }

    /// Writes the scrapes, and at once loads every page.
    fn refresh(
        &mut self,
        scrapes: &Scrapes,
        pages: &[Page],
        is_timed: bool,
    ) -> Result<Vec<Vec<Loaded>>> {
        let cpu_before = self.system.process.cpu_seconds()?;
        send(&mut self.writers, scrapes)?;
        let write_cpu_seconds = self.system.process.cpu_seconds()? - cpu_before;
        let loaded = pages.iter().map(|page| page.load(&mut self.reader, scrapes.end));
        let loaded = loaded.collect::<Result<Vec<_>>>()?;
        if is_timed {
            self.timings.record(
                &loaded,
                write_cpu_seconds,
                self.system.process.peak_resident_bytes()?,
            );
        }
        Ok(loaded)
    }
}

pub fn run(args: &Args, programs: &Programs) -> Result<()> {
    let pages = page::pages(&args.dashboards, &args.namespaces)?;
    let system = match args.learn {
        true => System::panewise_with(programs, "", &[])?,
        false => System::panewise(programs, &page::workload(&args.dashboards)?)?,
    };
    let mut ours = Side::new(system, &pages);
    let peer = (!args.alone).then(|| System::prometheus(programs, "")).transpose()?;
    let mut peer = peer.map(|system| Side::new(system, &pages));

    eprintln!(
        "Loading {} of {} pods (Panewise is process {})",
        args.history,
        args.pods,
        ours.system.process.id()
    );
    let mut scenario = Scenario::new(args);
    while let Some(scrapes) = scenario.more_history() {
        [&mut ours]
            .into_iter()
            .chain(&mut peer)
            .try_for_each(|side| send(&mut side.writers, &scrapes))?;
    }
    ours.system.process.settle()?;
    if args.learn {
        learning::watch(&mut ours.reader, &pages, scenario.clock)?;
    }

    let mut with_data = 0;
    // The first refresh is not timed: it fills the caches.
    for round in 0..=args.rounds {
        eprintln!("Refresh {round} of {}", args.rounds);
        let scrapes = scenario.next_refresh();
        let found = ours.refresh(&scrapes, &pages, round > 0)?;
        let Some(peer) = &mut peer else { continue };
        let expected = peer.refresh(&scrapes, &pages, round > 0)?;
        let compared = pages.iter().zip(&found).zip(&expected);
        with_data = compared
            .map(|((page, found), expected)| page.compare(found, expected))
            .sum::<Result<_>>()?;
    }
    let peer = peer.as_ref().map(|peer| &peer.timings);
    report::print(&scenario.cluster, &pages, &ours.timings, peer, args.queries);
    if peer.is_some() {
        let queries: usize = pages.iter().map(|page| page.queries.len()).sum();
        println!(
            "\nEvery answer equals Prometheus's within 1e-9; {with_data} of {queries} have data."
        );
    }
    Ok(())
}
