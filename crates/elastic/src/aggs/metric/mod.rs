//! `avg`, `sum`, `min`, `max`, `value_count`, `stats`, `extended_stats`, `percentiles`, `cardinality`.

mod function;
mod moments;
mod percentiles;

use std::collections::BTreeMap;

use panewise_model::{Accuracy, Measure, Statistic};

pub use self::function::{BASIC_STATS, FIRST_BOUND, Function, NAMES, STATS};
use self::moments::Moments;
use self::percentiles::{hdr_percentiles, percentile};
use super::dimension::{Reshape, Role};
use super::format::Format;
use super::rows::{Builder, Fault, Output, Row, of_reads};
use super::subject::Subject;
use super::{Asked, Lowering, Scope};
use crate::error::{Error, Result};
use crate::mapping::Kind;
use crate::object::Object;
use crate::script::{self, Script};
use crate::value::{Value, float_of};

const MOST_MEASURES: usize = 4_096;

pub struct Metric {
    pub type_name: String,
    pub function: Function,
    pub format: Format,
    missing: Option<f64>,
    /// One for each index, with its read.
    sources: Vec<(usize, Source)>,
}

enum Source {
    /// The positions of the count, sum, least, greatest and variance, where they are needed.
    Moments([Option<usize>; 5]),
    /// The positions of results that cannot be merged.
    Finished(Vec<usize>),
    /// The read's last dimension has the values themselves.
    Values,
}

impl<'a> Lowering<'a> {
    /// The level's own reads start at `first_read`.
    pub(super) fn metric(
        &mut self,
        scopes: &[Scope<'a>],
        first_read: usize,
        asked: Asked<'_>,
    ) -> Result<Metric> {
        let own_keys = match asked.kind {
            "extended_stats" => "format script sigma",
            "percentiles" => "format script percents keyed tdigest hdr",
            "cardinality" => "precision_threshold",
            "value_count" => "",
            _ => "format script",
        };
        let options =
            Object::of(asked.kind, asked.body, &format!("field missing value_type {own_keys}"))?;
        let function = Function::of(asked, options)?;
        let takes_any = matches!(function, Function::ValueCount | Function::Cardinality);
        let subject = self.subject(options, if takes_any { "keyword" } else { "double" })?;
        if !takes_any {
            subject.require_numbers(asked.kind)?;
        }
        let reshape = match options.get("script").map(script::source).transpose()? {
            Some((text, parameters)) if parameters.is_empty() => {
                Reshape::Script(text.to_owned(), Script::of_value(text)?)
            }
            Some(_) => return Err(Error::unsupported("a metric's script with [params]")),
            None => Reshape::Same,
        };
        let is_finished = matches!(function, Function::Percentiles { .. } | Function::Cardinality);
        let is_simple = |scope: &Scope<'_>| {
            let stays_apart = || {
                subject.missing.is_none()
                    && scope.dimensions.iter().all(|outer| outer.keeps_groups_apart())
            };
            let field = scope.index.field(subject.name);
            field.map_or(subject.missing.is_none(), |field| {
                field.list.is_none() && (!is_finished || stays_apart())
            })
        };
        // Estimates and values do not merge with each other either.
        let all_by_value = function.is_hdr()
            || self.percentiles_by_value && matches!(function, Function::Percentiles { .. })
            || is_finished && (self.by_value || !scopes.iter().all(is_simple));
        let mut sources = Vec::new();
        for (read, scope) in (first_read..).zip(scopes) {
            if all_by_value || !is_simple(scope) {
                sources.push((self.reads.len(), Source::Values));
                self.add_read(scope.grouped_by(&subject, &reshape, Role::Measured).read())?;
            } else if let Some(source) = self.measures(read, scope, &subject, &reshape, &function) {
                sources.push((read, source));
            }
            if self.reads[read].aggregation.measures.len() > MOST_MEASURES {
                return Err(Error::argument(format!(
                    "the metrics of one bucket need at most {MOST_MEASURES} numbers"
                )));
            }
        }
        let format = if takes_any { Format::Raw } else { subject.format };
        Ok(Metric {
            type_name: asked.kind.to_owned(),
            function,
            format,
            missing: subject.missing.as_ref().map(float_of),
            sources,
        })
    }

    /// The same measures as SQL's functions have.
    fn measures(
        &mut self,
        read: usize,
        scope: &Scope<'_>,
        subject: &Subject<'_>,
        reshape: &Reshape,
        function: &Function,
    ) -> Option<Source> {
        use Function as F;
        let field = scope.index.field(subject.name)?;
        let input = reshape.of_expr(field.value());
        let mut measure = |statistic| {
            let default = Accuracy::default_for(statistic);
            let accuracy = self.accuracy.filter(|_| default != Accuracy::Exact).unwrap_or(default);
            self.reads[read].measure(Measure { statistic, input: Some(input.key()), accuracy })
        };
        let is_scripted = matches!(reshape, Reshape::Script(..));
        let needs = match function {
            F::Percentiles { percents, .. } => {
                let quantiles =
                    percents.iter().map(|percent| Statistic::MidQuantile((percent / 100.0).into()));
                return Some(Source::Finished(quantiles.map(measure).collect()));
            }
            F::Cardinality => return Some(Source::Finished(vec![measure(Statistic::Distinct)])),
            F::Avg => [true, true, false, false, false],
            F::Sum => [subject.missing.is_some(), true, false, false, false],
            // Only the greatest shows whether a script gave a NaN.
            F::Min => [subject.missing.is_some(), false, true, is_scripted, false],
            F::Max => [subject.missing.is_some(), false, false, true, false],
            F::ValueCount => [true, false, false, false, false],
            F::Stats => [true, true, true, true, false],
            F::ExtendedStats { .. } => [true; 5],
        };
        let is_whole = matches!((field.kind, reshape), (Kind::Integer(_), Reshape::Same));
        let sum = if is_whole { Statistic::IntegerSum } else { Statistic::Sum };
        let statistics =
            [Statistic::Count, sum, Statistic::Least, Statistic::Greatest, Statistic::Variance];
        Some(Source::Moments(std::array::from_fn(|at| needs[at].then(|| measure(statistics[at])))))
    }
}

impl Metric {
    pub(super) fn build(&self, builder: &Builder<'_>, rows: &[Row]) -> Result<Output, Fault> {
        let (mut moments, mut finished, mut values) =
            (Moments::NONE, None, BTreeMap::<&Value, u64>::new());
        for (read, source) in &self.sources {
            let answer = &builder.answers[*read];
            for row in of_reads(rows, &(*read..read + 1)) {
                let (measure, documents) = (
                    |at: usize| answer.measure(at, row.row as usize),
                    answer.count(row.row as usize),
                );
                match source {
                    Source::Moments(positions) => {
                        let part = Moments::of(positions.map(|at| measure(at?)));
                        moments.add(part);
                        if let Some(missing) = self.missing {
                            moments.add(Moments::repeated(missing, documents as f64 - part.count));
                        }
                    }
                    Source::Finished(positions) if measure(positions[0]).is_none() => {}
                    Source::Finished(_) if finished.is_some() => return Err(Fault::NeedsValues),
                    Source::Finished(positions) => {
                        let results = positions.iter().map(|at| measure(*at).unwrap_or(f64::NAN));
                        finished = Some(Vec::from_iter(results))
                    }
                    Source::Values => {
                        for value in builder.values(*row, answer.dimensions.len() - 1) {
                            *values.entry(value).or_default() += documents;
                        }
                    }
                }
            }
        }
        values.iter().for_each(|(value, count)| {
            moments.add(Moments::repeated(float_of(value), *count as f64))
        });
        Ok(match &self.function {
            Function::Avg if moments.count == 0.0 => Output::Null,
            Function::Avg => Output::Number(moments.sum / moments.count),
            Function::Sum => Output::Number(moments.sum),
            Function::Min => Output::Number(moments.min),
            Function::Max => Output::Number(moments.max),
            Function::ValueCount => Output::Number(moments.count),
            Function::Stats => Output::Numbers(moments.stats(0.0)[..BASIC_STATS].to_vec()),
            Function::ExtendedStats { sigma } => Output::Numbers(moments.stats(*sigma)),
            Function::Cardinality => {
                Output::Number(finished.map_or(values.len() as f64, |finished| finished[0]))
            }
            Function::Percentiles { percents, digits: Some(digits), .. } => {
                Output::Numbers(hdr_percentiles(&values, percents, *digits)?)
            }
            Function::Percentiles { percents, .. } => {
                let of_values = || {
                    percents
                        .iter()
                        .map(|percent| percentile(&values, moments.count, *percent))
                        .collect()
                };
                Output::Numbers(finished.unwrap_or_else(of_values))
            }
        })
    }
}
