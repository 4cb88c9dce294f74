//! `histogram` and `date_histogram`.

use serde_json::Value as Json;

use super::dimension::{Reshape, Role};
use super::format::Format;
use super::order::Order;
use super::rows::{Bucket, Builder, Fault, Output, Row};
use super::steps::{DATE_KEYS, NUMBER_KEYS, Spread, Steps, floor};
use super::{Asked, Level, Lowering, Parent, Scope};
use crate::date::Rounding;
use crate::error::{Error, Result};
use crate::object::{Object, number_of};
use crate::value::float_of;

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
    hard: [Option<f64>; 2],
}

impl<'a> Lowering<'a> {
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
        let round = |end: f64| match steps {
            Steps::Dates(rounding) => Rounding { offset: 0, ..rounding }.round(end as i64) as f64,
            Steps::Numbers { .. } => end,
        };
        let [extended, hard] = [bounds("extended_bounds")?, bounds("hard_bounds")?]
            .map(|ends| ends.map(|end| end.map(round)));
        let is_below = |a: Option<f64>, b: Option<f64>| a.zip(b).is_some_and(|(a, b)| a < b);
        if is_below(extended[0], hard[0]) || is_below(hard[1], extended[1]) {
            return Err(Error::argument("Extended bounds have to be inside hard bounds"));
        }
        let extended = extended.map(|end| match steps {
            Steps::Numbers { interval, offset } => Some(floor(end?, interval, offset)),
            Steps::Dates(rounding) => Some(end? + rounding.offset as f64),
        });
        let (reshape, hard) = if subject.is_range {
            let spread = Spread { steps, bounds: hard, most_buckets: self.most_buckets };
            (Reshape::Spread(spread), [None; 2])
        } else {
            (steps.reshape(), hard)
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
            order: Order::of(&level, options)?,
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
        let mut next = self.extended[0].filter(|_| fills);
        for (key, rows) in partition.groups() {
            let key = float_of(key);
            if !self.admits(key) || builder.count(&self.level, rows) < self.least_count {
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

    /// Elasticsearch tests a number's key without its offset, and a date's against an open end.
    fn admits(&self, key: f64) -> bool {
        let [least, most] = self.hard;
        let (key, most) = match self.steps {
            Steps::Numbers { interval, offset } => {
                (((key - offset) / interval).round() * interval, most)
            }
            Steps::Dates(_) => (key, most.map(|most| most - 1.0)),
        };
        least.is_none_or(|least| key >= least) && most.is_none_or(|most| key <= most)
    }
}
