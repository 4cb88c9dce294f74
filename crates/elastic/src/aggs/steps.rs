//! The evenly spaced keys of a histogram, or of a `composite`'s source.

use std::collections::BTreeSet;

use serde_json::Value as Json;

use super::Lowering;
use super::dimension::Reshape;
use super::rows::too_many_buckets;
use super::subject::Subject;
use crate::date::{FARTHEST, Interval, Rounding, Zone, duration};
use crate::error::{Error, Result};
use crate::mapping::Kind;
use crate::object::{Object, number_of};
use crate::range::Range;
use crate::value::{Value, float_of};

pub const NUMBER_KEYS: &str = "field format interval offset";
pub const DATE_KEYS: &str =
    "field format interval offset fixed_interval calendar_interval time_zone";

/// A date's milliseconds fit a double exactly, so both kinds of key are handled as doubles.
#[derive(Clone, Copy)]
pub enum Steps {
    Numbers { interval: f64, offset: f64 },
    Dates(Rounding),
}

/// The buckets of a field of ranges.
#[derive(Clone, Copy)]
pub struct Spread {
    pub steps: Steps,
    /// Each range is cut to these.
    pub bounds: [Option<f64>; 2],
    pub most_buckets: usize,
}

impl Spread {
    /// Takes one document's ranges.
    pub fn keys(&self, ranges: &[Value]) -> Result<Vec<Value>> {
        let (Self { steps, bounds: [least, most], most_buckets }, mut keys) =
            (*self, BTreeSet::new());
        for range in ranges {
            let Value::Text(text) = range else { continue };
            let Some(Range([first, last])) = Range::parse(text) else { continue };
            let first = steps.floor(least.into_iter().fold(float_of(&first), f64::max));
            let last = steps.floor(most.into_iter().fold(float_of(&last), f64::min));
            let touched = std::iter::successors(Some(first), |key| Some(steps.next(*key)));
            for (count, key) in touched.take_while(|key| *key <= last).enumerate() {
                keys.insert(steps.key(key));
                if count.max(keys.len()) > most_buckets {
                    return Err(too_many_buckets(most_buckets));
                }
            }
        }
        Ok(keys.into_iter().collect())
    }
}

pub fn floor(number: f64, interval: f64, offset: f64) -> f64 {
    ((number - offset) / interval).floor() * interval + offset
}

impl Steps {
    pub fn of(options: Object<'_>) -> Result<Self> {
        if options.name == "histogram" {
            let interval = options
                .number("interval")?
                .filter(|interval| *interval > 0.0 && interval.is_finite());
            let interval = interval.ok_or_else(|| {
                Error::argument("[interval] must be >0 for histogram aggregation")
            })?;
            let offset = options
                .read("offset", |json| number_of(json).filter(|offset| offset.is_finite()))?;
            return Ok(Self::Numbers { interval, offset: offset.unwrap_or(0.0) });
        }
        let millis = |json: &Json| {
            json.as_i64().filter(|millis| millis.unsigned_abs() < FARTHEST as u64 / 100)
        };
        let given = [
            options.read("fixed_interval", |json| Interval::fixed(json.as_str()?))?,
            options.read("calendar_interval", |json| Interval::calendar(json.as_str()?))?,
            options.read("interval", |json| {
                json.as_str().map_or(
                    millis(json).filter(|it| *it > 0).map(Interval::Fixed),
                    Interval::either,
                )
            })?,
        ];
        let [interval] = Vec::from_iter(given.into_iter().flatten())[..] else {
            return Err(Error::argument(
                "[date_histogram] needs one of [fixed_interval] and [calendar_interval]",
            ));
        };
        let offset =
            options.read("offset", |json| millis(json).or_else(|| duration(json.as_str()?)))?;
        Ok(Self::Dates(Rounding {
            interval,
            zone: Zone::of(options)?,
            offset: offset.unwrap_or(0),
        }))
    }

    pub fn reshape(self) -> Reshape {
        match self {
            Self::Numbers { interval, offset } => Reshape::Floor { interval, offset },
            Self::Dates(rounding) => Reshape::Round(rounding),
        }
    }

    fn floor(self, number: f64) -> f64 {
        match self {
            Self::Numbers { interval, offset } => floor(number, interval, offset),
            Self::Dates(rounding) => rounding.round(number as i64) as f64,
        }
    }

    pub fn next(self, key: f64) -> f64 {
        match self {
            Self::Numbers { interval, offset } => {
                floor(key + interval + interval / 2.0, interval, offset)
            }
            Self::Dates(rounding) => rounding.next(key as i64) as f64,
        }
    }

    pub fn key(self, key: f64) -> Value {
        if let Self::Dates(_) = self {
            Value::Integer((key as i64).into())
        } else {
            Value::Float(key)
        }
    }
}

impl Lowering<'_> {
    pub(super) fn stepped<'b>(&self, options: Object<'b>) -> Result<(Subject<'b>, Steps)> {
        let steps = Steps::of(options)?;
        let subject =
            self.subject(options, if let Steps::Dates(_) = steps { "date" } else { "double" })?;
        subject.require_numbers(options.name)?;
        let is_time = match subject.field.kind {
            Kind::Integer(_) => !subject.is_range,
            kind => kind == Kind::Date,
        };
        if matches!(steps, Steps::Dates(_)) && !is_time {
            return Err(Error::unsupported(format!(
                "a [date_histogram] of type [{}]",
                subject.field.type_name
            )));
        }
        Ok((subject, steps))
    }
}
