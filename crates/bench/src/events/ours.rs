//! Panewise's turns, through its ClickHouse interface.

use anyhow::{Context, Error, Result, ensure};
use panewise::synthetic::{EVENT_PANELS, EventPanel, Events, add_events, compare_rows};

use super::report::{Results, Work};
use super::trial::{Answers, Column, Trial};
use super::{Args, Side};
use crate::programs::Programs;
use crate::system::System;

pub fn without_views(
    args: &Args,
    programs: &Programs,
    events: Events,
    results: &mut Results,
) -> Result<()> {
    let side = Side::NoViews;
    let mut trial = Trial::new(side, System::panewise(programs, "")?, events)?;
    results.cpu_seconds.push((Side::Panewise, Work::Storing, trial.load(args.rows)?));
    time(side, args, &mut trial, results)?;

    declare_panels(args, &mut trial)?;
    eprintln!("{} (process {}): folding", side.name(), trial.system.process.id());
    trial.system.process.settle()?;
    // From the start of the process, since backfill begins before it answers.
    results.cpu_seconds.push((Side::Panewise, Work::Folding, trial.system.process.cpu_seconds()?));
    let mut column = Column::default();
    let found = trial.refresh(EventPanel::until, &mut column)?;
    ensure!(column.from_views == EVENT_PANELS.len(), "after folding, a panel is still read raw");
    check(side, &trial, found, results).context("after folding")
}

pub fn with_views(
    args: &Args,
    programs: &Programs,
    events: Events,
    results: &mut Results,
) -> Result<()> {
    let side = Side::Panewise;
    let mut trial = Trial::new(side, System::panewise(programs, "")?, events)?;
    declare_panels(args, &mut trial)?;
    results.cpu_seconds.push((side, Work::IngestWithViews, trial.load(args.rows)?));
    time(side, args, &mut trial, results)
}

/// The table comes first, from the statement that ClickHouse got, so that its types are the same.
fn declare_panels(args: &Args, trial: &mut Trial) -> Result<()> {
    trial.system.restart_into(&add_events("queries:\n", args.rows))?;
    trial.client = trial.system.client();
    Ok(())
}

fn time(side: Side, args: &Args, trial: &mut Trial, results: &mut Results) -> Result<()> {
    eprintln!("{}: querying", side.name());
    let check = |trial: &mut Trial, found| check(side, trial, found, results);
    let column = trial.time(args.rounds, EventPanel::until, check)?;
    results.columns.push((side, column));
    Ok(())
}

/// Without ClickHouse the first side's answers stand in, and they have errors of their own.
fn check(side: Side, trial: &Trial, found: Answers, results: &mut Results) -> Result<()> {
    let entry = results.expected.entry(trial.events.newest());
    let (reference, expected) = entry.or_insert_with(|| (side, found.clone()));
    let estimates = if *reference == Side::ClickHouse { 1.0 } else { 2.0 };
    EVENT_PANELS.iter().zip(found.iter().zip(expected)).try_for_each(|(panel, (a, b))| {
        (compare_rows(a, b, panel.error * estimates).map_err(Error::msg))
            .with_context(|| format!("{} disagrees with {}", panel.name, reference.name()))
    })
}
