//! Functions of each value alone.

use chrono::{DateTime, Datelike, Timelike};
use panewise_model::Steps;
use panewise_summary::{ABSENT, Histogram, HistogramBuf, Histograms, is_absent};

use super::{Evaluated, Evaluation, native};
use crate::matrix::Matrix;
use crate::tree::{DatePart, Moment, Pointwise};

/// The Gregorian calendar, weekdays included, repeats every 400 years.
const CYCLE_YEARS: i64 = 400;
const CYCLE_SECS: i64 = 146_097 * 86_400;

impl Evaluation {
    pub(super) fn pointwise(
        &mut self,
        function: &Pointwise,
        mut input: Matrix,
        steps: Steps,
    ) -> Evaluated {
        if !matches!(function, Pointwise::StepTime | Pointwise::Negate | Pointwise::OfHistogram(_))
        {
            input.drop_histograms();
        }
        match function {
            Pointwise::Negate => negate(&mut input),
            Pointwise::OfHistogram(moment) => {
                let histograms = std::mem::take(&mut input.histograms);
                input.map(|value, _| histograms.get(value).map_or(ABSENT, |one| moment.of(one)));
            }
            Pointwise::Math(function) => input.map(|value, _| function(value)),
            Pointwise::Date(part) => input.map(|secs, _| part.of(secs).unwrap_or(f64::NAN)),
            Pointwise::StepTime => input.map(|_, step| steps.time(step).secs_f64()),
            Pointwise::Round { to_nearest } => {
                let units = self.scalar(to_nearest, steps)?;
                // Dividing by the inverse keeps multiples of 0.1 and the like short.
                input.map(|value, step| {
                    let inverse = units[step].recip();
                    (value * inverse + 0.5).floor() / inverse
                });
            }
            Pointwise::Clamp { min, max } => {
                let (min, max) = (self.scalar(min, steps)?, self.scalar(max, steps)?);
                input.map(|value, step| clamp(value, min[step], max[step]));
            }
        }
        input.without_name()
    }
}

fn negate(input: &mut Matrix) {
    if input.histograms.is_empty() {
        return input.map(|value, _| -value);
    }
    let (mut negated, mut scratch) = (Histograms::default(), HistogramBuf::default());
    for value in input.values.iter_mut().filter(|value| !is_absent(**value)) {
        *value = input.histograms.get(*value).map_or(-*value, |histogram| {
            scratch.assign(histogram);
            scratch.multiply(-1.0);
            negated.push(scratch.borrowed())
        });
    }
    input.histograms = negated;
}

impl Moment {
    fn of(self, histogram: Histogram<'_>) -> f64 {
        match self {
            Self::Count => histogram.count,
            Self::Sum => histogram.sum,
            Self::Average => histogram.sum / histogram.count,
            Self::Variance => native::variance(histogram),
            Self::Deviation => native::variance(histogram).sqrt(),
        }
    }
}

fn clamp(value: f64, min: f64, max: f64) -> f64 {
    if max < min { ABSENT } else { greater(min, -greater(-max, -value)) }
}

/// Go's `math.Max`: +∞ beats NaN, which beats the rest, and 0 beats -0.
fn greater(a: f64, b: f64) -> f64 {
    if a == f64::INFINITY || b == f64::INFINITY {
        f64::INFINITY
    } else if a.is_nan() || b.is_nan() {
        f64::NAN
    } else {
        std::cmp::max_by(a, b, f64::total_cmp)
    }
}

impl DatePart {
    /// In UTC; `None` if `secs` is no time.
    fn of(self, secs: f64) -> Option<f64> {
        let secs = (secs.abs() < i64::MAX as f64).then_some(secs as i64)?;
        let time = DateTime::from_timestamp(secs.rem_euclid(CYCLE_SECS), 0)?;
        Some(match self {
            Self::Minute => time.minute().into(),
            Self::Hour => time.hour().into(),
            Self::DayOfWeek => time.weekday().num_days_from_sunday().into(),
            Self::DayOfMonth => time.day().into(),
            Self::DayOfYear => time.ordinal().into(),
            Self::DaysInMonth => time.num_days_in_month().into(),
            Self::Month => time.month().into(),
            Self::Year => {
                (i64::from(time.year()) + secs.div_euclid(CYCLE_SECS) * CYCLE_YEARS) as f64
            }
        })
    }
}
