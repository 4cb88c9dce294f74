//! Data points to series, as Prometheus 3 translates them by default.

use std::borrow::Cow;

use panewise_engine::WriteRequest;
use panewise_model::{Duration, METRIC_NAME, Span, Timestamp};
use panewise_summary::ABSENT as STALE_MARKER;

use super::schema::{self, Attribute, CUMULATIVE, Metric, NO_RECORDED_VALUE, Request};
use super::{Rejected, exponential, names};
use crate::ingest::descriptions::Type;
use crate::ingest::message::{HISTOGRAM, Message, Series};
use crate::ingest::{Descriptions, Error};

const NAMESPACE: &str = "service.namespace";
const SERVICE: &str = "service.name";
const INSTANCE: &str = "service.instance.id";
/// Half the lookback, so that `target_info` is found at every time of a batch.
const TARGET_INFO_STEP: Duration = Duration::from_secs(150);
const MOST_TARGET_INFO_STEPS: usize = 10_000;

type Label<'a> = (Cow<'a, str>, Cow<'a, str>);

#[derive(Default)]
pub struct Translation {
    pub message: Message,
    /// The samples of `target_info`.
    pub targets: Message,
    /// How many data points the message holds.
    pub points: usize,
    pub rejected: Option<Rejected>,
}

impl Translation {
    pub fn of(request: &Request, descriptions: &Descriptions) -> Result<Self, Error> {
        let mut translation = Self::default();
        for group in &request.resource_metrics {
            let attributes =
                group.resource.as_ref().map_or(&[][..], |resource| &resource.attributes);
            let mut target = Target::new(attributes, &mut translation);
            for metric in group.scope_metrics.iter().flat_map(|scope| &scope.metrics) {
                target.metric(metric, descriptions)?;
            }
            target.describe(attributes)?;
        }
        Ok(translation)
    }
}

/// Translates the metrics of one resource.
struct Target<'a, 't> {
    translation: &'t mut Translation,
    /// `job` and `instance`.
    identity: Vec<Label<'a>>,
    /// The times of its points so far.
    span: Span,
    // The point in hand.
    name: String,
    labels: Vec<Label<'a>>,
    time: Timestamp,
    is_stale: bool,
    series: Series,
}

impl<'a, 't> Target<'a, 't> {
    fn new(resource: &'a [Attribute], translation: &'t mut Translation) -> Self {
        let find = |key| {
            let found = resource.iter().find(|attribute| attribute.key == key);
            found.map(|attribute| names::text(attribute.value.as_ref()))
        };
        let job = find(SERVICE).map(|service| match find(NAMESPACE) {
            Some(namespace) => format!("{namespace}/{service}").into(),
            None => service,
        });
        let identity = [("job", job), ("instance", find(INSTANCE))].into_iter();
        Self {
            translation,
            identity: identity.filter_map(|(name, value)| Some((name.into(), value?))).collect(),
            span: Span::EMPTY,
            name: String::new(),
            labels: Vec::new(),
            time: Timestamp::EPOCH,
            is_stale: false,
            series: Series::default(),
        }
    }

    fn metric(&mut self, metric: &'a Metric, descriptions: &Descriptions) -> Result<(), Error> {
        let (kind, temporality, points) = match metric {
            Metric { gauge: Some(data), .. } => (Type::Gauge, CUMULATIVE, data.data_points.len()),
            Metric { sum: Some(data), .. } => {
                let kind = if data.is_monotonic { Type::Counter } else { Type::Gauge };
                (kind, data.aggregation_temporality, data.data_points.len())
            }
            Metric { histogram: Some(data), .. } => {
                (Type::Histogram, data.aggregation_temporality, data.data_points.len())
            }
            Metric { exponential_histogram: Some(data), .. } => {
                (Type::Histogram, data.aggregation_temporality, data.data_points.len())
            }
            Metric { summary: Some(data), .. } => {
                (Type::Summary, CUMULATIVE, data.data_points.len())
            }
            _ => return Ok(()),
        };
        // Only a true gauge is a ratio: a sum that can fall and has the unit 1 counts things.
        let named_as =
            if metric.sum.is_some() && kind == Type::Gauge { Type::Unknown } else { kind };
        self.name = names::metric(&metric.name, &metric.unit, named_as);
        if self.name.is_empty() {
            self.name.clone_from(&metric.name);
            return self.reject(points, "its name has no letter or digit");
        }
        if temporality != CUMULATIVE {
            return self.reject(points, "only cumulative temporality is supported");
        }
        descriptions.set(&self.name, kind, &metric.description, &metric.unit);
        match metric {
            Metric { gauge: Some(data), .. } | Metric { sum: Some(data), .. } => {
                data.data_points.iter().try_for_each(|point| self.number(point))
            }
            Metric { histogram: Some(data), .. } => {
                data.data_points.iter().try_for_each(|point| self.histogram(point))
            }
            Metric { exponential_histogram: Some(data), .. } => {
                data.data_points.iter().try_for_each(|point| self.exponential(point))
            }
            _ => (metric.summary.iter().flat_map(|data| &data.data_points))
                .try_for_each(|point| self.summary(point)),
        }
    }

    fn number(&mut self, point: &'a schema::Number) -> Result<(), Error> {
        let value = point.as_double.or(point.as_int.map(|int| int as f64));
        if value.is_none() && point.flags & NO_RECORDED_VALUE == 0 {
            return self.reject(1, "a data point has no value");
        }
        if self.begin(&point.attributes, point.time_unix_nano, point.flags)? {
            self.sample("", None, value.unwrap_or_default())?;
        }
        Ok(())
    }

    fn histogram(&mut self, point: &'a schema::Histogram) -> Result<(), Error> {
        if !self.begin(&point.attributes, point.time_unix_nano, point.flags)? {
            return Ok(());
        }
        if let Some(sum) = point.sum {
            self.sample("_sum", None, sum)?;
        }
        self.sample("_count", None, point.count as f64)?;
        let mut below = 0_u64;
        for (bound, count) in point.explicit_bounds.iter().zip(&point.bucket_counts) {
            below = below.saturating_add(*count);
            if *bound != f64::INFINITY {
                self.sample("_bucket", Some(("le", *bound)), below as f64)?;
            }
        }
        self.sample("_bucket", Some(("le", f64::INFINITY)), point.count as f64)
    }

    fn summary(&mut self, point: &'a schema::Summary) -> Result<(), Error> {
        if !self.begin(&point.attributes, point.time_unix_nano, point.flags)? {
            return Ok(());
        }
        self.sample("_sum", None, point.sum)?;
        self.sample("_count", None, point.count as f64)?;
        (point.quantile_values.iter())
            .try_for_each(|at| self.sample("", Some(("quantile", at.quantile)), at.value))
    }

    fn exponential(&mut self, point: &'a schema::Exponential) -> Result<(), Error> {
        let native = match exponential::to_native(point) {
            Ok(native) => native,
            Err(cause) => return self.reject(1, &format!("a histogram is invalid: {cause}")),
        };
        if !self.begin(&point.attributes, point.time_unix_nano, point.flags)? {
            return Ok(());
        }
        if self.is_stale {
            return self.sample("", None, STALE_MARKER);
        }
        self.write_labels("", None);
        self.series.copy(HISTOGRAM, &WriteRequest::encode_histogram(self.time, native.borrowed()));
        self.translation.message.push(&mut self.series)
    }

    /// Writes `target_info`, which carries the resource's other attributes, for joins.
    fn describe(mut self, resource: &'a [Attribute]) -> Result<(), Error> {
        let is_other =
            |attribute: &&Attribute| ![NAMESPACE, SERVICE, INSTANCE].contains(&&*attribute.key);
        let mut others = resource.iter().filter(is_other).peekable();
        if others.peek().is_none() || self.span.is_empty() {
            return Ok(());
        }
        self.set_labels(others);
        if !self.labels.iter().any(|(name, _)| name == "job" || name == "instance") {
            return Ok(());
        }
        self.name = "target_info".to_owned();
        self.write_labels("", None);
        let last = self.span.last();
        let steps =
            std::iter::successors(Some(self.span.start), |time| Some(*time + TARGET_INFO_STEP));
        for time in steps.take_while(|time| *time < last).take(MOST_TARGET_INFO_STEPS).chain([last])
        {
            self.series.sample(time, 1.0);
        }
        self.translation.targets.push(&mut self.series)
    }

    /// Takes a point in hand, unless it is rejected.
    fn begin(
        &mut self,
        attributes: &'a [Attribute],
        nanos: u64,
        flags: u32,
    ) -> Result<bool, Error> {
        if nanos == 0 {
            return self.reject(1, "a data point has no time").map(|()| false);
        }
        (self.time, self.is_stale) = (time_of(nanos), flags & NO_RECORDED_VALUE != 0);
        self.span = self.span.hull(Span::inclusive(self.time, self.time));
        self.translation.points += 1;
        self.set_labels(attributes.iter());
        Ok(true)
    }

    /// Keys that become one name have their values joined, in the order of the keys.
    fn set_labels(&mut self, attributes: impl Iterator<Item = &'a Attribute>) {
        let mut attributes: Vec<_> =
            attributes.filter(|attribute| !attribute.key.is_empty()).collect();
        attributes.sort_by_key(|attribute| &attribute.key);
        let label = |of: &'a Attribute| (names::label(&of.key), names::text(of.value.as_ref()));
        let is_free = |(name, _): &Label<'_>| self.identity.iter().all(|(taken, _)| taken != name);
        self.labels.clear();
        self.labels.extend(attributes.into_iter().map(label).filter(is_free));
        self.labels.extend_from_slice(&self.identity);
        self.labels.sort_by(|(a, _), (b, _)| a.cmp(b));
        self.labels.dedup_by(|(name, value), (kept, joined)| {
            if name == kept {
                joined.to_mut().extend([";", value]);
            }
            name == kept
        });
    }

    fn sample(
        &mut self,
        suffix: &str,
        extra: Option<(&str, f64)>,
        value: f64,
    ) -> Result<(), Error> {
        self.write_labels(suffix, extra);
        self.series.sample(self.time, if self.is_stale { STALE_MARKER } else { value });
        self.translation.message.push(&mut self.series)
    }

    /// The point's labels, with the metric's name and the extra one in their sorted places.
    fn write_labels(&mut self, suffix: &str, extra: Option<(&str, f64)>) {
        let extra = extra.map(|(name, number)| (name, names::decimal(number)));
        let mut rest = &self.labels[..];
        for (added, value) in
            [(METRIC_NAME, [&self.name, suffix].concat())].into_iter().chain(extra)
        {
            let (before, after) = rest.split_at(rest.partition_point(|(name, _)| &**name < added));
            before
                .iter()
                .for_each(|(name, value)| self.series.label(name.as_bytes(), value.as_bytes()));
            self.series.label(added.as_bytes(), value.as_bytes());
            rest = &after[after.partition_point(|(name, _)| name == added)..];
        }
        rest.iter().for_each(|(name, value)| self.series.label(name.as_bytes(), value.as_bytes()));
    }

    fn reject(&mut self, points: usize, cause: &str) -> Result<(), Error> {
        if points > 0 {
            let first =
                || Rejected { points: 0, cause: format!("refused {:.500}: {cause}", self.name) };
            self.translation.rejected.get_or_insert_with(first).points += points;
        }
        Ok(())
    }
}

fn time_of(unix_nanos: u64) -> Timestamp {
    Timestamp::from_millis((unix_nanos / 1_000_000) as i64)
}
