//! Whether a side gave the reference's answer, without which its time means nothing.

use anyhow::{Result, ensure};
use panewise::answer::{Answer, TOLERANCE};
use panewise_model::{METRIC_NAME, Timestamp};

use super::side::Side;

/// The mean relative difference allowed to a system with semantics of its own.
const LOOSE_TOLERANCE: f64 = 0.05;

/// Only points from `settled` on are held against VictoriaMetrics: it reads a counter's first
/// samples differently, so windows that reach back before the history are far apart.
pub fn check(side: Side, found: &Answer, expected: &Answer, settled: Timestamp) -> Result<()> {
    match side {
        Side::Victoria => check_loosely(&since(found, settled), &since(expected, settled)),
        Side::Rules => Ok(unnamed(found).compare(expected, TOLERANCE)?),
        _ => Ok(found.compare(expected, TOLERANCE)?),
    }
}

fn unnamed(answer: &Answer) -> Answer {
    let series = answer.0.iter();
    Answer(series.map(|(labels, points)| (labels.with(METRIC_NAME, ""), points.clone())).collect())
}

fn since(answer: &Answer, start: Timestamp) -> Answer {
    let mut answer = answer.clone();
    answer.0.values_mut().for_each(|points| points.retain(|(time, _)| *time >= start));
    answer
}

fn check_loosely(found: &Answer, expected: &Answer) -> Result<()> {
    found.compare(expected, f64::INFINITY)?;
    let (mut apart, mut size) = (0.0, 0.0);
    for ((_, found), (_, expected)) in found.0.values().flatten().zip(expected.0.values().flatten())
    {
        apart += (found - expected).abs();
        size += expected.abs();
    }
    ensure!(apart <= LOOSE_TOLERANCE * size, "the values are {:.1}% apart", 100.0 * apart / size);
    Ok(())
}
