//! The warnings and infos of a reply, in Prometheus's words.

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use panewise_summary::{Note, Notes};

use crate::syntax::Site;

/// Of warnings, and of infos.
const MOST_LISTED: usize = 10;

#[derive(Clone, Debug, PartialEq, Eq, Hash, thiserror::Error)]
pub enum Annotation {
    #[error("quantile value should be between 0 and 1, got {0}")]
    BadQuantile(String),
    #[error("bucket label \"le\" is missing or has a malformed value of {:?}{}", .0, of(.1))]
    BadBound(String, String),
    #[error("encountered a mix of histograms and floats for metric name {0:?}")]
    MixedTypesInRange(String),
    #[error("encountered a mix of histograms and floats for aggregation")]
    MixedTypesInGroup,
    #[error("vector contains a mix of classic and native histograms{}", of(.0))]
    ClassicAndNative(String),
    #[error(
        "vector contains a mix of histograms with exponential and custom buckets schemas for \
         metric name {0:?}"
    )]
    MixedSchemas(String),
    #[error("incompatible bucket layout encountered for binary operator {0}")]
    MixedSchemasInOperator(&'static str),
    #[error("this native histogram metric is not a counter: {0:?}")]
    NotCounter(String),
    #[error("this native histogram metric is not a gauge: {0:?}")]
    NotGauge(String),
    #[error("conflicting counter resets during histogram {0}")]
    ResetsCollide(&'static str),
    #[error("sort is ineffective for range queries since results are always ordered by labels")]
    SortInRange,
    #[error(transparent)]
    Info(#[from] Info),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, thiserror::Error)]
pub enum Info {
    #[error(
        "metric might not be a counter, name does not end in _total/_sum/_count/_bucket: {0:?}"
    )]
    NotNamedAsCounter(String),
    #[error(
        "input to histogram_quantile needed to be fixed for monotonicity (see \
         https://prometheus.io/docs/prometheus/latest/querying/functions/#histogram_quantile){}",
        of(.0)
    )]
    BucketsFall(String),
    #[error("incompatible sample types encountered for binary operator {1:?}: {0} {1} {2}")]
    WrongTypes(&'static str, &'static str, &'static str),
    #[error("ignored histogram in {0} aggregation")]
    IgnoredInGroup(&'static str),
    #[error(
        "ignored histograms in a range containing both floats and histograms for metric name {0:?}"
    )]
    IgnoredInRange(String),
    #[error("input to histogram_quantile has NaN observations, result is NaN{}", of(.0))]
    QuantileIsNan(String),
    #[error("input to histogram_quantile has NaN observations, result is skewed higher{}", of(.0))]
    QuantileIsSkewed(String),
    #[error(
        "input to histogram_fraction has NaN observations, which are excluded from all fractions{}",
        of(.0)
    )]
    FractionLacksNans(String),
    #[error("mismatched custom buckets were reconciled during {0}")]
    Reconciled(&'static str),
}

fn of(metric: &str) -> String {
    if metric.is_empty() { String::new() } else { format!(" for metric name {metric:?}") }
}

/// Each different one once, with the last place that it arose at.
#[derive(Clone, Debug, Default)]
pub struct Annotations(IndexMap<Annotation, Site, RandomState>);

impl Annotations {
    pub fn add(&mut self, annotation: impl Into<Annotation>, site: Site) {
        let annotation = annotation.into();
        if site.reads_only_totals || !matches!(annotation, Annotation::ResetsCollide(_)) {
            self.0.insert(annotation, site);
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    pub fn iter(&self) -> impl Iterator<Item = &Annotation> {
        self.0.keys()
    }

    pub fn check_quantile(&mut self, q: f64, site: Site) {
        if !(0.0..=1.0).contains(&q) {
            self.add(Annotation::BadQuantile(crate::number::general(q)), site);
        }
    }

    /// For `rate` or `increase` that gave a float.
    pub fn check_counter_name(&mut self, metric: &str, site: Site) {
        let endings = ["_total", "_sum", "_count", "_bucket"];
        if !metric.is_empty() && !endings.iter().any(|ending| metric.ends_with(ending)) {
            self.add(Info::NotNamedAsCounter(metric.into()), site);
        }
    }

    /// Takes the notes of a per-series function.
    pub fn add_of_range(&mut self, notes: Notes, metric: &str, site: Site) {
        type Naming = fn(String) -> Annotation;
        let named: [(Note, Naming); 5] = [
            (Note::MixedTypes, Annotation::MixedTypesInRange),
            (Note::MixedSchemas, Annotation::MixedSchemas),
            (Note::NotCounter, Annotation::NotCounter),
            (Note::NotGauge, Annotation::NotGauge),
            (Note::IgnoredAmongFloats, |metric| Info::IgnoredInRange(metric).into()),
        ];
        for (_, annotation) in named.into_iter().filter(|(note, _)| notes.has(*note)) {
            self.add(annotation(metric.into()), site);
        }
        self.add_of_arithmetic(notes, site);
    }

    /// Takes the notes of the aggregation operator with this `name`.
    pub fn add_of_group(&mut self, notes: Notes, name: &'static str, metric: &str, site: Site) {
        if notes.has(Note::MixedTypes) {
            self.add(Annotation::MixedTypesInGroup, site);
        }
        if notes.has(Note::MixedSchemas) {
            self.add(Annotation::MixedSchemas(metric.into()), site);
        }
        if notes.has(Note::Ignored) {
            self.add(Info::IgnoredInGroup(name), site);
        }
        self.add_of_arithmetic(notes, site);
    }

    fn add_of_arithmetic(&mut self, notes: Notes, site: Site) {
        let annotations = [
            (Note::ReconciledInSubtraction, Info::Reconciled("subtraction").into()),
            (Note::ReconciledInAddition, Info::Reconciled("addition").into()),
            (Note::ReconciledInSum, Info::Reconciled("aggregation").into()),
            (Note::ResetsCollide, Annotation::ResetsCollide("aggregation")),
        ];
        for (_, annotation) in annotations.into_iter().filter(|(note, _)| notes.has(*note)) {
            self.add(annotation, site);
        }
    }

    pub fn warnings(&self) -> Vec<String> {
        self.list("warning", false)
    }

    pub fn infos(&self) -> Vec<String> {
        self.list("info", true)
    }

    fn list(&self, level: &str, infos: bool) -> Vec<String> {
        let mut chosen =
            self.0.iter().filter(|(one, _)| matches!(one, Annotation::Info(_)) == infos);
        let line = |(text, site): (&Annotation, &Site)| format!("PromQL {level}: {text} ({site})");
        let mut lines: Vec<_> = chosen.by_ref().take(MOST_LISTED).map(line).collect();
        if let omitted @ 1.. = chosen.count() {
            lines.push(format!("{omitted} more {level} annotations omitted"));
        }
        lines
    }
}
