//! `histogram` and `date_histogram`.

use std::collections::BTreeSet;

use serde_json::Value as Json;

use super::dimension::{Reshape, Role};
use super::format::Format;
use super::path::Order;
use super::rows::{Bucket, Builder, Fault, Output, Row, too_many_buckets};
use super::subject::Subject;
use super::{Asked, Level, Lowering, Parent, Scope};
use crate::date::{FARTHEST, Interval, Rounding, Zone, duration};
use crate::error::{Error, Result};
use crate::mapping::Kind;
use crate::object::{Object, number_of};
use crate::range::Range;
use crate::value::{Value, float_of};

pub const NUMBER_KEYS: &str = "field format interval offset";
pub const DATE_KEYS: &str =
    "field format interval offset fixed_interval calendar_interval time_zone";

pub struct Histogram {
    pub level: Level,
    pub format: Format,
    pub is_keyed: bool,
    pub steps: Steps,
    dimension: usize,
    least_count: u64,
    order: Option<Order>,
    /// The keys that there are buckets from and up to, even without documents.
    extended: [Option<f64>; 2],
    /// No key lies outside these.
    hard: [Option<f64>; 2],
}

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
    bounds: [Option<f64>; 2],
    most_buckets: usize,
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

    fn next(self, key: f64) -> f64 {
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

impl<'a> Lowering<'a> {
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

    pub(super) fn histogram(
        &mut self,
        scopes: &[Scope<'a>],
        asked: Asked<'_>,
    ) -> Result<Histogram> {
        let keys = if asked.kind == "histogram" { NUMBER_KEYS } else { DATE_KEYS };
        let keys = format!("{keys} missing keyed min_doc_count order extended_bounds hard_bounds");
        let options = Object::of(asked.kind, asked.body, &keys)?;
        let (subject, steps) = self.stepped(options)?;
        let bounds = |key| {
            let Some(json) = options.get(key) else { return Ok([None; 2]) };
            let bounds = Object::of(key, json, "min max")?;
            let [min, max] = ["min", "max"].map(|end| match (steps, bounds.get(end)) {
                (Steps::Dates(_), Some(text @ Json::String(_))) => {
                    Ok(Some(float_of(&subject.value(text, self.now)?)))
                }
                _ => bounds.read(end, |json| number_of(json).filter(|number| number.is_finite())),
            });
            match [min?, max?] {
                [Some(min), Some(max)] if min > max => {
                    Err(Error::argument(format!("[{key}.min] cannot be greater than [{key}.max]")))
                }
                bounds => Ok(bounds),
            }
        };
        // Elasticsearch rounds the bounds of dates without the offset.
        let (extended, hard) = match (steps, bounds("extended_bounds")?, bounds("hard_bounds")?) {
            (Steps::Numbers { interval, offset }, extended, hard) => {
                (extended.map(|end| Some(floor(end?, interval, offset))), hard)
            }
            (Steps::Dates(rounding), extended, hard) => {
                let round = |end: f64| Rounding { offset: 0, ..rounding }.round(end as i64);
                (
                    extended.map(|end| Some((round(end?) + rounding.offset) as f64)),
                    hard.map(|end| Some(round(end?) as f64)),
                )
            }
        };
        let (reshape, hard) = match steps {
            _ if subject.is_range => {
                let spread = Spread { steps, bounds: hard, most_buckets: self.most_buckets };
                (Reshape::Spread(spread), [None; 2])
            }
            Steps::Dates(_) => (steps.reshape(), [hard[0], hard[1].map(|max| max - 1.0)]),
            Steps::Numbers { .. } => (steps.reshape(), hard),
        };
        let inner = Vec::from_iter(
            scopes.iter().map(|scope| scope.grouped_by(&subject, &reshape, Role::Groups)),
        );
        let level = self.level(&inner, asked.inner, Parent::Histogram)?;
        Ok(Histogram {
            format: subject.format,
            is_keyed: options.flag("keyed")? == Some(true),
            dimension: scopes.first().map_or(0, |scope| scope.dimensions.len()),
            least_count: options.count("min_doc_count", 0)?.unwrap_or(0) as u64,
            order: options.get("order").map(|json| Order::parse(&level, json)).transpose()?,
            level,
            steps,
            extended,
            hard,
        })
    }
}

impl Histogram {
    pub(super) fn build(&self, builder: &mut Builder<'_>, rows: &[Row]) -> Result<Output, Fault> {
        let partition = builder.partition(&self.level, rows, self.dimension);
        let (mut buckets, mut rows_of) = (Vec::new(), Vec::new());
        let is_in_gap = builder.is_in_gap;
        let mut add = |builder: &mut Builder<'_>, key, rows| {
            builder.is_in_gap |= <[Row]>::is_empty(rows);
            buckets.push(Bucket { key: self.steps.key(key), ..builder.bucket(&self.level, rows)? });
            builder.is_in_gap = is_in_gap;
            rows_of.push(rows);
            Ok::<_, Fault>(self.steps.next(key))
        };
        let fills = self.least_count == 0;
        let (mut next, [least, most]) = (self.extended[0].filter(|_| fills), self.hard);
        for (key, rows) in partition.groups() {
            let key = float_of(key);
            if least.is_some_and(|least| key < least)
                || most.is_some_and(|most| key > most)
                || builder.count(&self.level, rows) < self.least_count
            {
                continue;
            }
            while let Some(empty) = next.filter(|next| *next < key) {
                next = Some(add(builder, empty, &[])?);
            }
            next = Some(add(builder, key, rows)?).filter(|_| fills);
        }
        while let Some((empty, _)) = next.zip(self.extended[1]).filter(|(next, last)| next <= last)
        {
            next = Some(add(builder, empty, &[])?);
        }
        if let Some(order) = &self.order {
            let positions = order.sort(&self.level, builder, rows_of.into_iter())?;
            buckets = positions
                .into_iter()
                .map(|position| std::mem::take(&mut buckets[position]))
                .collect();
        }
        self.level.run_pipelines(&mut buckets);
        Ok(Output::Buckets(buckets, 0))
    }
}
