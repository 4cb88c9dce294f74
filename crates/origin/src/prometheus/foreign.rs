//! Fetches from VictoriaMetrics, whose value at a step depends on the range that was asked for.
//!
//! It takes each series' lookback from the spacing of its samples in that range. And at steps under a
//! minute it repeats the value of half a minute ago up to the end, unless that is over a step ahead.

use panewise_model::{Duration, Steps, Timestamp};

use super::api::Rows;
use crate::freshness::UNSETTLED_BOUND;

/// On either side of a fetch, so that a series that starts or ends there shows its spacing.
const CONTEXT: Duration = Duration::from_mins(5);
const SHORTEST_UNREPEATED_STEP: Duration = Duration::from_mins(1);

/// Whether the origin answers these steps as it does those of a fetch.
pub fn can_be_recorded(steps: Steps, now: Timestamp) -> bool {
    // It moves the steps of a longer range onto multiples of the step.
    steps.grid().phase() == Duration::ZERO && steps.last() <= now + steps.step + UNSETTLED_BOUND
}

/// What to ask for, to get the values that a dashboard would get at the `wanted` steps.
pub fn padded(wanted: Steps, now: Timestamp) -> Steps {
    let (grid, step) = (wanted.grid(), wanted.step);
    let last = grid.floor(now.min(wanted.last() + CONTEXT)) + step;
    let last = if step < SHORTEST_UNREPEATED_STEP { last } else { last.max(wanted.last()) };
    Steps::between(grid.floor(now.min(wanted.first) - CONTEXT), last, step)
}

/// Steps that lie after the `asked` ones repeat the last, as they will in the origin's answers.
pub fn crop(rows: Rows, asked: Steps, wanted: Steps) -> Rows {
    let skipped = ((wanted.first - asked.first).micros() / asked.step.micros()) as usize;
    let values = rows.values.chunks_exact(asked.count).flat_map(|row| {
        (skipped..skipped + wanted.count).map(move |position| row[position.min(row.len() - 1)])
    });
    Rows { values: values.collect(), series: rows.series }
}
