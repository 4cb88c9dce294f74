//! Range vectors that no leaf covers: subqueries, and functions whose parameter varies.

use panewise_engine::Deadline;
use panewise_model::{Labels, METRIC_NAME, SeriesFunction, Span, Statistic, Steps};
use panewise_summary::{
    AnyEvaluator, AnySamples, AnySamplesBuf, Evaluator, Finisher, Histograms, Notes, SamplesBuf,
    is_absent,
};

use super::{Evaluated, Evaluation};
use crate::Failure;
use crate::matrix::{Matrix, check_size, has_floats};
use crate::syntax::Site;
use crate::timeline::bounded;
use crate::tree::{Range, RangeFunction, RangeInput};

/// With more samples × windows one series may take hours, so its windows are taken a few at a time.
const LONG_WORK: usize = 1 << 28;
const WINDOWS_AT_A_TIME: usize = 64;

/// The series of a range vector, over all the windows of a request.
enum Series {
    Raw(Vec<(Labels, AnySamplesBuf)>),
    Stepped(Steps, Matrix),
}

impl Series {
    /// Visits each series' samples, which hold no stale marker.
    fn try_for_each(
        self,
        mut visit: impl FnMut(Labels, AnySamples<'_>) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let mut buffer = SamplesBuf::default();
        match self {
            Self::Raw(series) => series.into_iter().try_for_each(|(labels, raw)| {
                let samples = raw.samples.borrowed().live(&mut buffer);
                visit(labels, AnySamples { samples, histograms: &raw.histograms })
            }),
            Self::Stepped(steps, matrix) => {
                matrix.labels.iter().zip(matrix.rows()).try_for_each(|(labels, row)| {
                    let points = steps.times().zip(row.iter().copied());
                    buffer.clear();
                    buffer.extend(points.filter(|(_, value)| !is_absent(*value)));
                    visit(
                        labels.clone(),
                        AnySamples { samples: buffer.borrowed(), histograms: &matrix.histograms },
                    )
                })
            }
        }
    }
}

impl Evaluation {
    /// A range vector as a query's result: sorted, and without empty series.
    pub fn samples(
        &mut self,
        range: &Range,
        steps: Steps,
    ) -> Result<Vec<(Labels, AnySamplesBuf)>, Failure> {
        let mut series = Vec::new();
        self.series(range, steps)?.try_for_each(|labels, any| {
            if !any.samples.is_empty() {
                series.push((labels, any.to_buf()));
            }
            Ok(())
        })?;
        series.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
        Ok(series)
    }

    fn series(&mut self, range: &Range, steps: Steps) -> Result<Series, Failure> {
        Ok(match &range.input {
            RangeInput::Selection(position) => Series::Raw(self.selections[*position].take()),
            RangeInput::Subquery { inner, step } => {
                match range.reach.subquery_steps(*step, steps, self.request) {
                    Some(steps) => Series::Stepped(steps, self.vector(inner, bounded(steps)?)?),
                    None => Series::Raw(Vec::new()),
                }
            }
        })
    }

    pub(super) fn over_range(
        &mut self,
        function: &RangeFunction,
        range: &Range,
        steps: Steps,
    ) -> Evaluated {
        let series = self.series(range, steps)?;
        let windows: Vec<_> =
            steps.times().map(|time| range.reach.window(time, self.request)).collect();
        let functions = self.function_at_each_step(function, &windows, steps)?;
        self.apply(series, &functions, &windows, range.reach.at.is_some(), range.site)
    }

    fn function_at_each_step(
        &mut self,
        function: &RangeFunction,
        windows: &[Span],
        steps: Steps,
    ) -> Result<Vec<SeriesFunction>, Failure> {
        Ok(match function {
            RangeFunction::Fixed(function) => vec![*function; steps.count],
            RangeFunction::Quantile(q) => {
                let quantile = |q: f64| SeriesFunction::OverTime(Statistic::Quantile(q.into()));
                self.scalar(q, steps)?.into_iter().map(quantile).collect()
            }
            RangeFunction::Predict(ahead) => {
                let lags = steps.times().zip(windows).map(|(time, window)| time - window.last());
                let secs = self.scalar(ahead, steps)?.into_iter().zip(lags);
                secs.map(|(ahead, lag)| SeriesFunction::Predict((ahead + lag.secs_f64()).into()))
                    .collect()
            }
        })
    }

    /// Evaluates each run of steps that share a function at once; if `pinned`, they share a value too.
    fn apply(
        &mut self,
        series: Series,
        functions: &[SeriesFunction],
        windows: &[Span],
        pinned: bool,
        site: Site,
    ) -> Evaluated {
        let runs: Vec<_> = functions.chunk_by(|a, b| a == b).collect();
        let (mut out, mut histograms) = (Matrix::empty(windows.len()), Histograms::default());
        let mut finisher = Finisher::new(&mut histograms);
        let (mut of_floats, mut of_any) = (Evaluator::default(), AnyEvaluator::default());
        let wants_counter = matches!(functions[0], SeriesFunction::Rate | SeriesFunction::Increase);
        let mut round = 0;
        series.try_for_each(|labels, samples| {
            let (row, metric) = (out.push(labels.clone())?, labels.get(METRIC_NAME));
            let mut start = 0;
            let is_long = !pinned && samples.samples.len().saturating_mul(row.len()) > LONG_WORK;
            let most = if is_long { WINDOWS_AT_A_TIME } else { usize::MAX };
            for run in runs.iter().flat_map(|run| run.chunks(most)) {
                round += 1;
                if is_long {
                    Deadline::check()
                } else {
                    Deadline::check_in(round)
                }
                let count = if pinned { 1 } else { run.len() };
                let (values, windows) = (&mut row[start..][..count], &windows[start..][..count]);
                let any = samples.within(windows[0].hull(windows[count - 1]));
                if any.has_histograms() {
                    of_any.evaluate(run[0], any, windows, values, &mut finisher);
                    let notes = of_any.notes.iter().fold(Notes::default(), |all, one| all | *one);
                    self.annotations.add_of_range(notes, metric, site);
                } else {
                    of_floats.evaluate(run[0], any.samples, windows, values);
                }
                let first = values[0];
                row[start..][count..run.len()].fill(first);
                start += run.len();
            }
            if wants_counter && has_floats(row) {
                self.annotations.check_counter_name(metric, site);
            }
            check_size(finisher.histograms.weight(), 1)
        })?;
        Ok(Matrix { histograms, ..out })
    }
}
