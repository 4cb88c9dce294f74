//! What the sides have found so far, and its tables.

use std::collections::BTreeMap;

use panewise::synthetic::EVENT_PANELS;
use panewise_model::Timestamp;

use super::trial::{Answers, Column};
use super::{Args, Side};
use crate::report::{print_medians, print_query_targets, print_target};

const QUERY_TARGETS: [(&str, &str, f64); 2] = [
    (Side::Panewise.name(), Side::ClickHouse.name(), 100.0),
    (Side::Panewise.name(), Side::Rollups.name(), 5.0),
];
const FOLDING_TARGET: f64 = 2.0;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Work {
    Storing,
    Folding,
    IngestWithViews,
}

#[derive(Default)]
pub struct Results {
    pub cpu_seconds: Vec<(Side, Work, f64)>,
    pub columns: Vec<(Side, Column)>,
    /// By the time at which the panels end: the answers of the first side to get there.
    pub expected: BTreeMap<Timestamp, (Side, Answers)>,
}

impl Results {
    pub fn print(&self, args: &Args) {
        println!("\n{} rows in one day, {} timed rounds", args.rows, args.rounds);
        let systems = [Side::ClickHouse, Side::Panewise];
        let rates = |work| {
            systems.map(|system| {
                let mut measured = self.cpu_seconds.iter();
                let found = measured.find(|(side, done, _)| (*side, *done) == (system, work));
                found.map(|(.., seconds)| args.rows as f64 / seconds)
            })
        };
        println!("\n{:<20}{:>11}{:>11}", "Rows a CPU-second", systems[0].name(), systems[1].name());
        for (title, work) in [
            ("storing", Work::Storing),
            ("folding", Work::Folding),
            ("ingest with views", Work::IngestWithViews),
        ] {
            let [theirs, ours] = rates(work)
                .map(|rate| rate.map_or("-".to_owned(), |rate| format!("{:.2}M", rate / 1e6)));
            println!("{title:<20}{theirs:>11}{ours:>11}");
        }
        let columns: Vec<_> =
            self.columns.iter().map(|(side, column)| (side.name(), &column.times[..])).collect();
        print_medians(&EVENT_PANELS.map(|panel| panel.name), &columns);

        println!();
        self.print_checks(args);
        print_query_targets(&QUERY_TARGETS, &columns);
        if let [Some(theirs), Some(ours)] = rates(Work::Folding) {
            print_target("Folding, against ClickHouse", ours / theirs, FOLDING_TARGET);
        }
    }

    fn print_checks(&self, args: &Args) {
        let Some(((reference, _), others)) = self.columns.split_first() else { return };
        for (side, _) in others {
            let how = if *side == Side::Rollups { "over whole minutes" } else { "within bounds" };
            println!("{}: the answers agree with {} {how}.", side.name(), reference.name());
        }
        if let Some((_, column)) = self.columns.iter().find(|(side, _)| *side == Side::Panewise) {
            let timed = usize::from(args.rounds) * EVENT_PANELS.len();
            println!("{} of Panewise's {timed} timed answers used views.", column.from_views);
        }
    }
}
