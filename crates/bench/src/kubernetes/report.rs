//! The time of each page, beside the target.

use std::time::Duration;

use super::cluster::Cluster;
use super::page::{Loaded, Page};
use crate::report::{median_millis, print_target};

const TARGET: f64 = 50.0;

pub struct Timings {
    pages: Vec<PageTimings>,
    write_cpu_seconds: Vec<f64>,
    peak_resident_bytes: f64,
}

#[derive(Default)]
struct PageTimings {
    /// For each round, each query's time.
    rounds: Vec<Vec<Duration>>,
    /// In the last round.
    bytes: Vec<usize>,
    from_summaries: usize,
}

impl PageTimings {
    fn whole(&self) -> f64 {
        median_millis(&self.rounds.iter().map(|times| times.iter().sum()).collect::<Vec<_>>())
    }

    fn query(&self, index: usize) -> f64 {
        median_millis(&self.rounds.iter().map(|times| times[index]).collect::<Vec<_>>())
    }
}

impl Timings {
    pub fn new(pages: &[Page]) -> Self {
        let pages = pages.iter().map(|_| PageTimings::default()).collect();
        Self { pages, write_cpu_seconds: Vec::new(), peak_resident_bytes: 0.0 }
    }

    pub fn record(
        &mut self,
        loaded: &[Vec<Loaded>],
        write_cpu_seconds: f64,
        peak_resident_bytes: f64,
    ) {
        for (page, replies) in self.pages.iter_mut().zip(loaded) {
            page.rounds.push(replies.iter().map(|reply| reply.elapsed).collect());
            page.bytes = replies.iter().map(|reply| reply.body.len()).collect();
            page.from_summaries = replies.iter().filter(|reply| reply.is_from_summaries).count();
        }
        self.write_cpu_seconds.push(write_cpu_seconds);
        self.peak_resident_bytes = peak_resident_bytes;
    }
}

pub fn print(
    cluster: &Cluster,
    pages: &[Page],
    ours: &Timings,
    peer: Option<&Timings>,
    with_queries: bool,
) {
    println!(
        "\n{} pods created, {} live series, {} samples",
        cluster.pods_created,
        cluster.live_series(),
        cluster.samples
    );
    println!("\n{:<72}{:>10}{:>11}{:>11}", "Median ms", "reply kB", "Panewise", "Prometheus");
    let row = |title: &str, bytes: usize, ours: f64, theirs: Option<f64>| {
        let theirs = theirs.map(|millis| format!("{millis:.2}")).unwrap_or_default();
        println!("{title:<72.72}{:>10}{ours:>11.2}{theirs:>11}", bytes / 1_000);
    };
    for (index, (page, ours)) in pages.iter().zip(&ours.pages).enumerate() {
        let theirs = peer.map(|peer| &peer.pages[index]);
        let title = format!(
            "{} ({} queries, {} from summaries)",
            page.title,
            page.queries.len(),
            ours.from_summaries
        );
        row(&title, ours.bytes.iter().sum(), ours.whole(), theirs.map(PageTimings::whole));
        for (index, query) in page.queries.iter().enumerate().filter(|_| with_queries) {
            let name = query.name.split_once('.').map_or(&*query.name, |(_dashboard, panel)| panel);
            row(
                &format!("  {name}"),
                ours.bytes[index],
                ours.query(index),
                theirs.map(|page| page.query(index)),
            );
        }
    }
    println!();
    for (name, side) in
        [("Panewise", ours)].into_iter().chain(peer.map(|peer| ("Prometheus", peer)))
    {
        let seconds =
            side.write_cpu_seconds.iter().sum::<f64>() / side.write_cpu_seconds.len() as f64;
        println!(
            "{name}: {seconds:.2} CPU-s for the writes between two refreshes, {:.0} MB at peak",
            side.peak_resident_bytes / 1e6
        );
    }
    println!();
    for ((page, ours), theirs) in
        pages.iter().zip(&ours.pages).zip(peer.iter().flat_map(|peer| &peer.pages))
    {
        print_target(&page.title, theirs.whole() / ours.whole(), TARGET);
    }
}
