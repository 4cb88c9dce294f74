//! Range vectors that no leaf covers: subqueries, and functions whose parameter varies.

use panewise_model::{Labels, SeriesFunction, Span, Statistic, Steps};
use panewise_summary::{Evaluator, Samples, SamplesBuf, is_absent};

use super::{Evaluated, Evaluation};
use crate::Failure;
use crate::matrix::Matrix;
use crate::timeline::bounded;
use crate::tree::{Range, RangeFunction, RangeInput};

/// The series of a range vector, over all the windows of a request.
enum Series {
    Raw(Vec<(Labels, SamplesBuf)>),
    Stepped(Steps, Matrix),
}

impl Series {
    /// Visits each series' samples, which hold no stale marker.
    fn try_for_each(
        self,
        mut visit: impl FnMut(Labels, Samples<'_>) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let mut buffer = SamplesBuf::default();
        match self {
            Self::Raw(series) => series.into_iter().try_for_each(|(labels, samples)| {
                visit(labels, samples.borrowed().live(&mut buffer))
            }),
            Self::Stepped(steps, matrix) => {
                matrix.labels.iter().zip(matrix.rows()).try_for_each(|(labels, row)| {
                    let points = steps.times().zip(row.iter().copied());
                    buffer.clear();
                    buffer.extend(points.filter(|(_, value)| !is_absent(*value)));
                    visit(labels.clone(), buffer.borrowed())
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
    ) -> Result<Vec<(Labels, SamplesBuf)>, Failure> {
        let mut series = Vec::new();
        self.series(range, steps)?.try_for_each(|labels, samples| {
            if !samples.is_empty() {
                series.push((labels, samples.iter().collect()));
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
        apply(series, &functions, &windows, range.reach.at.is_some())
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
}

/// Evaluates each run of steps that share a function at once; if `pinned`, they share a value too.
fn apply(
    series: Series,
    functions: &[SeriesFunction],
    windows: &[Span],
    pinned: bool,
) -> Evaluated {
    let runs: Vec<_> = functions.chunk_by(|a, b| a == b).collect();
    let mut out = Matrix::empty(windows.len());
    let mut evaluator = Evaluator::default();
    series.try_for_each(|labels, samples| {
        let row = out.push(labels)?;
        let mut start = 0;
        for run in &runs {
            let (values, windows) =
                (&mut row[start..][..run.len()], &windows[start..][..run.len()]);
            let samples = samples.within(windows[0].hull(windows[run.len() - 1]));
            if pinned {
                evaluator.evaluate(run[0], samples, &windows[..1], &mut values[..1]);
                values.fill(values[0]);
            } else {
                evaluator.evaluate(run[0], samples, windows, values);
            }
            start += run.len();
        }
        Ok(())
    })?;
    Ok(out)
}
