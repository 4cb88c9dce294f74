//! Per-series functions of series that have histograms.

use panewise_model::{SeriesFunction, Span};

use super::cell::{Finisher, HistogramCell};
use super::parted::Parted;
use super::{AnySamples, Hint, Histogram, Histograms, MixedSchemas, Note, Notes};
use crate::{ABSENT, Evaluator, Samples, SamplesBuf, is_histogram};

/// As [`Evaluator`], for samples of either type.
#[derive(Default)]
pub struct AnyEvaluator {
    floats: Evaluator,
    parted: Parted,
    live: SamplesBuf,
    cell: HistogramCell,
    /// For each window of the last evaluation.
    pub notes: Vec<Notes>,
}

impl AnyEvaluator {
    /// Writes to `values` floats, or handles of histograms that it adds to `out`.
    pub fn evaluate(
        &mut self,
        function: SeriesFunction,
        source: AnySamples<'_>,
        windows: &[Span],
        values: &mut [f64],
        out: &mut Finisher<'_>,
    ) {
        use SeriesFunction as F;
        self.notes.clear();
        self.notes.resize(windows.len(), Notes::default());
        match function {
            F::LatestTime => self.floats.evaluate(function, source.samples, windows, values),
            F::First | F::Last => {
                self.floats.evaluate(function, source.samples, windows, values);
                out.histograms.adopt_all(values, source.histograms);
            }
            F::Latest | F::InstantRate | F::InstantDelta | F::Changes | F::Resets => {
                self.of_neighbours(function, source, windows, values, out);
            }
            _ => self.of_each_type(function, source, windows, values, out),
        }
    }

    /// The functions that treat a window's floats and its histograms apart.
    fn of_each_type(
        &mut self,
        function: SeriesFunction,
        source: AnySamples<'_>,
        windows: &[Span],
        values: &mut [f64],
        out: &mut Finisher<'_>,
    ) {
        let (floats, histograms) = self.parted.of(source);
        self.floats.evaluate(function, floats, windows, values);
        let mut cursors = (floats.cursor(), histograms.samples().cursor());
        for ((window, value), notes) in windows.iter().zip(values).zip(&mut self.notes) {
            let last_float = floats.times[cursors.0.range(*window)].last().copied();
            let run = histograms.slice(cursors.1.range(*window));
            let Some(kind) = function.pane_state() else {
                notes.add_if(last_float.is_some() && !run.is_empty(), Note::IgnoredAmongFloats);
                continue;
            };
            self.cell.clear();
            self.cell.add_run(kind, run);
            *notes = self.cell.apply(function, *window, last_float, value, out);
        }
    }

    /// The functions that compare a sample with the one before it, whatever their types.
    fn of_neighbours(
        &mut self,
        function: SeriesFunction,
        source: AnySamples<'_>,
        windows: &[Span],
        values: &mut [f64],
        out: &mut Finisher<'_>,
    ) {
        use SeriesFunction as F;
        self.floats.evaluate(function, source.samples, windows, values);
        let (samples, pool) = (source.samples.live(&mut self.live), source.histograms);
        let mut cursor = samples.cursor();
        for ((window, value), notes) in windows.iter().zip(values).zip(&mut self.notes) {
            let inside = samples.slice(cursor.range(*window));
            let count_pairs = |counts: fn(f64, f64, &Histograms) -> bool| {
                inside.values.windows(2).filter(|pair| counts(pair[0], pair[1], pool)).count()
                    as f64
            };
            *value = match (function, inside.values) {
                (F::Latest, _) => latest(*value, inside, pool, out),
                (F::Changes, [_, ..]) => count_pairs(is_change),
                (F::Resets, [_, ..]) => count_pairs(is_reset),
                (_, [.., before, after]) => match (pool.get(*before), pool.get(*after)) {
                    (None, None) => *value,
                    (Some(before), Some(after)) => {
                        instant(function, inside, [before, after], notes, out)
                    }
                    _ => {
                        *notes = Note::MixedTypes.into();
                        ABSENT
                    }
                },
                _ => *value,
            };
        }
    }
}

/// The window's newest sample, `value`, with its hint.
fn latest(value: f64, inside: Samples<'_>, pool: &Histograms, out: &mut Finisher<'_>) -> f64 {
    let Some(mut histogram) = pool.get(value) else { return value };
    if let [.., before, _] = *inside.values
        && pool.get(before).is_some_and(|before| histogram.follows_reset(before))
        && !histogram.is_gauge()
    {
        histogram.hint = Hint::Reset;
    }
    out.histograms.push(histogram)
}

fn is_change(before: f64, after: f64, pool: &Histograms) -> bool {
    match (pool.get(before), pool.get(after)) {
        (Some(before), Some(after)) => !after.is_same(before),
        (None, None) => before != after && !(before.is_nan() && after.is_nan()),
        _ => true,
    }
}

fn is_reset(before: f64, after: f64, pool: &Histograms) -> bool {
    match (pool.get(before), pool.get(after)) {
        (Some(before), Some(after)) => after.follows_reset(before),
        _ => after < before || is_histogram(before) != is_histogram(after),
    }
}

/// `irate` or `idelta` of the last two samples of `inside`.
fn instant(
    function: SeriesFunction,
    inside: Samples<'_>,
    [before, after]: [Histogram<'_>; 2],
    notes: &mut Notes,
    out: &mut Finisher<'_>,
) -> f64 {
    let is_rate = function == SeriesFunction::InstantRate;
    notes.add_if(is_rate && (before.is_gauge() || after.is_gauge()), Note::NotCounter);
    notes.add_if(!(is_rate || before.is_gauge() && after.is_gauge()), Note::NotGauge);
    out.scratch.assign(Histogram { hint: Hint::Gauge, ..after });
    if !(is_rate && after.follows_reset(before)) {
        match out.scratch.subtract(before) {
            Ok(reconciled) => notes.add_if(reconciled, Note::ReconciledInSubtraction),
            Err(MixedSchemas) => {
                *notes |= Note::MixedSchemas.into();
                return ABSENT;
            }
        }
    }
    if let ([.., earlier, later], true) = (inside.times, is_rate) {
        out.scratch.divide((*later - *earlier).secs_f64());
    }
    out.push_scratch()
}
