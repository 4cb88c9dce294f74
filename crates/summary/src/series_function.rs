//! Per-series functions over many windows at once.

use std::ops::Range;

use panewise_model::{SeriesFunction, Span, StateKind, Statistic, Timestamp};

use crate::cell::{Cell, Count, Max, Min};
use crate::counter::{Counter, resets};
use crate::moments::Moments;
use crate::sum::Sum;
use crate::{ABSENT, Samples, SamplesBuf, is_absent, quantile};

/// Evaluates per-series functions, reusing its buffers from one series to the next.
#[derive(Default)]
pub struct Evaluator {
    live: SamplesBuf,
    resets: Vec<(usize, f64)>,
    values: Vec<f64>,
}

impl Evaluator {
    /// Writes the function's value over each window to `out`, or [`ABSENT`] where it has none.
    pub fn evaluate(
        &mut self,
        function: SeriesFunction,
        samples: Samples<'_>,
        windows: &[Span],
        out: &mut [f64],
    ) {
        use SeriesFunction as F;
        let sees_stale = matches!(function, F::Latest | F::LatestTime);
        // Most series neither fall nor hold a NaN, so they have no reset and no stale marker.
        let irregular = !sees_stale && !never_falls(samples.values);
        let samples = if irregular { samples.live(&mut self.live) } else { samples };
        let each = Windows { samples, windows, out };
        match function {
            F::Latest | F::Last => {
                each.map(|inside, _| inside.values.last().copied().unwrap_or(ABSENT))
            }
            F::First => each.map(|inside, _| inside.values.first().copied().unwrap_or(ABSENT)),
            F::LatestTime => each.map(|inside, _| match inside.iter().next_back() {
                Some((time, value)) if !is_absent(value) => time.secs_f64(),
                _ => ABSENT,
            }),
            F::Rate | F::Increase | F::Delta if !irregular => {
                each.map(|inside, window| Counter::new(inside, 0.0).apply(function, window));
            }
            F::Rate | F::Increase | F::Delta => {
                self.resets.clear();
                self.resets.extend(resets(samples.values));
                each.map_ranges(|range, window| {
                    let later =
                        &self.resets[self.resets.partition_point(|(at, _)| *at <= range.start)..];
                    let lost =
                        later.iter().take_while(|(at, _)| *at < range.end).map(|(_, lost)| lost);
                    let lost = lost.sum();
                    Counter::new(samples.slice(range), lost).apply(function, window)
                });
            }
            F::OverTime(Statistic::Quantile(q)) => each.map(|inside, _| {
                inside.values.clone_into(&mut self.values);
                quantile(&mut self.values, q.get())
            }),
            F::OverTime(statistic) => match statistic.state() {
                StateKind::Sum => each.fold::<Sum>(statistic),
                StateKind::Min => each.fold::<Min>(statistic),
                StateKind::Max => each.fold::<Max>(statistic),
                StateKind::Moments => each.fold::<Moments>(statistic),
                _ => each.fold::<Count>(statistic),
            },
            F::InstantRate | F::InstantDelta => {
                each.map(|inside, _| match (inside.times, inside.values) {
                    ([.., earlier, later], [.., before, after]) if function == F::InstantRate => {
                        (if after < before { *after } else { after - before })
                            / (*later - *earlier).secs_f64()
                    }
                    (_, [.., before, after]) => after - before,
                    _ => ABSENT,
                })
            }
            F::Changes => each.count_pairs(|before, after| {
                before != after && !(before.is_nan() && after.is_nan())
            }),
            F::Resets => each.count_pairs(|before, after| after < before),
            F::Slope => each.map(|inside, _| {
                let line = inside.times.first().and_then(|first| fit_line(inside, *first));
                line.map_or(ABSENT, |(slope, _)| slope)
            }),
            F::Predict(ahead) => each.map(|inside, window| {
                fit_line(inside, window.last())
                    .map_or(ABSENT, |(slope, now)| slope * ahead.get() + now)
            }),
        }
    }
}

/// False also for a NaN. Without an early exit, it vectorises.
#[inline]
fn never_falls(values: &[f64]) -> bool {
    let Some((first, later)) = values.split_first() else { return true };
    (0..later.len()).fold(!first.is_nan(), |rises, at| rises & (values[at] <= later[at]))
}

struct Windows<'a> {
    samples: Samples<'a>,
    windows: &'a [Span],
    out: &'a mut [f64],
}

impl Windows<'_> {
    #[inline(always)]
    fn map_ranges(self, mut function: impl FnMut(Range<usize>, Span) -> f64) {
        let mut cursor = self.samples.cursor();
        for (window, out) in self.windows.iter().zip(self.out) {
            *out = function(cursor.range(*window), *window);
        }
    }

    #[inline(always)]
    fn map(self, mut function: impl FnMut(Samples<'_>, Span) -> f64) {
        let samples = self.samples;
        self.map_ranges(|range, window| function(samples.slice(range), window));
    }

    fn fold<C: Cell>(self, statistic: Statistic) {
        self.map(|inside, _| {
            let mut cell = C::default();
            cell.add_samples(inside);
            cell.finish(statistic)
        });
    }

    fn count_pairs(self, counts: impl Fn(f64, f64) -> bool) {
        self.map(|inside, _| {
            let count = inside.values.windows(2).filter(|pair| counts(pair[0], pair[1])).count();
            if inside.is_empty() { ABSENT } else { count as f64 }
        });
    }
}

/// The least-squares slope a second, and the line's value at `origin`.
fn fit_line(samples: Samples<'_>, origin: Timestamp) -> Option<(f64, f64)> {
    let [first, _, ..] = *samples.values else { return None };
    if samples.values.iter().all(|value| *value == first) {
        return Some(if first.is_infinite() { (f64::NAN, f64::NAN) } else { (0.0, first) });
    }
    let mut sums = [Sum::default(); 4];
    for (time, y) in samples.iter() {
        let x = (time - origin).secs_f64();
        sums.iter_mut().zip([x, y, x * y, x * x]).for_each(|(sum, term)| sum.add(term));
    }
    let [x, y, xy, xx] = sums.map(|sum| sum.total());
    let count = samples.len() as f64;
    let slope = (xy - x * y / count) / (xx - x * x / count);
    Some((slope, y / count - slope * x / count))
}
