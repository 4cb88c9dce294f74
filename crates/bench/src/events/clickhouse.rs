//! ClickHouse's turn: its table, which gives the true answers, and then its views of that table.

use anyhow::{Context, Error, Result};
use panewise::synthetic::{EVENT_PANELS, EventPanel, Events, compare_rows};

use super::report::{Results, Work};
use super::trial::{Column, Trial};
use super::{Args, Side, rollups};
use crate::programs::Programs;
use crate::system::System;

/// Its own estimates have no bound: `quantile` reads a sample of 8,192 values.
const LOOSE_ERROR: f64 = 0.2;

pub fn run(
    args: &Args,
    programs: &Programs,
    events: Events,
    with_views: bool,
    results: &mut Results,
) -> Result<()> {
    let side = Side::ClickHouse;
    let mut trial = Trial::new(side, System::clickhouse(programs)?, events)?;
    results.cpu_seconds.push((side, Work::Storing, trial.load(args.rows)?));
    eprintln!("ClickHouse {}: querying", trial.ask("SELECT version()")?.trim());
    let column = trial.time(args.rounds, EventPanel::until, |trial, _| {
        let exact = |panel: &EventPanel, last| exactly(&panel.until(last));
        let answers = trial.refresh(exact, &mut Column::default())?;
        results.expected.insert(trial.events.newest(), (side, answers));
        Ok(())
    })?;
    results.columns.push((side, column));
    if !with_views {
        return Ok(());
    }

    eprintln!("ClickHouse: folding");
    let fold = |trial: &mut Trial| rollups::statements().try_for_each(|s| trial.ask(&s).map(drop));
    results.cpu_seconds.push((side, Work::Folding, trial.cpu_seconds_of(fold)?));
    let column = trial.time(args.rounds, rollups::query, |trial, found| {
        let exact = |panel: &EventPanel, last| exactly(&rollups::by_minutes(panel, last));
        let expected = trial.refresh(exact, &mut Column::default())?;
        EVENT_PANELS.iter().zip(found.iter().zip(&expected)).try_for_each(|(panel, (a, b))| {
            let error = if panel.error > 0.0 { LOOSE_ERROR } else { 0.0 };
            (compare_rows(a, b, error).map_err(Error::msg))
                .with_context(|| format!("its view for {} disagrees with its table", panel.name))
        })
    })?;
    results.columns.push((Side::Rollups, column));
    Ok(())
}

/// `quantile` interpolates, as the inclusive form does.
fn exactly(sql: &str) -> String {
    sql.replace("quantile(", "quantileExactInclusive(").replace("uniq(", "uniqExact(")
}
