//! `derivative`, `cumulative_sum`, `serial_diff`, `moving_fn` and `bucket_script`.

use std::collections::BTreeSet;

use serde_json::Value as Json;

use super::format::Format;
use super::moving::Moving;
use super::path::Path;
use super::rows::{Bucket, Output};
use super::{Asked, Kind, Level, Parent};
use crate::date::Interval;
use crate::error::{Error, Result};
use crate::object::{MOST_CRITERIA, Object};
use crate::script::{self, Script};
use crate::value::float_of;

pub const NAMES: [&str; 5] =
    ["derivative", "cumulative_sum", "serial_diff", "moving_fn", "bucket_script"];
const MOST_PIPELINES: usize = 100;

pub struct Pipeline {
    pub format: Format,
    function: Function,
    paths: Vec<Path>,
    gaps: Gaps,
}

#[derive(Clone, Copy, PartialEq)]
enum Gaps {
    Skip,
    InsertZeros,
    /// Skips too, but takes a finite value even from a bucket without documents.
    KeepValues,
}

enum Function {
    /// With the milliseconds of its `unit`.
    Derivative(Option<f64>),
    CumulativeSum,
    SerialDiff {
        lag: usize,
    },
    Moving {
        function: Moving,
        window: i64,
        shift: i64,
    },
    /// Its variables are the paths' values.
    Script(Script),
}

/// Each with the name that a script has for it.
fn paths(body: &Json) -> Vec<(String, Option<&str>)> {
    match &body["buckets_path"] {
        Json::Object(named) => {
            named.iter().map(|(name, path)| (format!("params.{name}"), path.as_str())).collect()
        }
        Json::Array(list) => list
            .iter()
            .enumerate()
            .map(|(at, path)| (format!("params._value{at}"), path.as_str()))
            .collect(),
        only => vec![("params._value".to_owned(), only.as_str())],
    }
}

impl Level {
    pub(super) fn add_pipelines(&mut self, asked: Vec<Asked<'_>>, parent: Parent) -> Result<()> {
        if asked.len() > MOST_PIPELINES {
            return Err(Error::argument(format!(
                "an aggregation has at most {MOST_PIPELINES} pipelines"
            )));
        }
        let mut unadded = BTreeSet::from_iter(asked.iter().map(|asked| asked.name));
        let mut waiting = Vec::from_iter(asked.into_iter().map(|asked| {
            let texts = paths(asked.body).into_iter().filter_map(|(_, text)| text);
            let names = texts.flat_map(|text| [text, Path::start(text)]);
            (asked, BTreeSet::from_iter(names.filter(|name| unadded.contains(name))))
        }));
        while let Some(ready) = waiting.iter().position(|(_, inputs)| inputs.is_disjoint(&unadded))
        {
            let (asked, _) = waiting.remove(ready);
            unadded.remove(asked.name);
            let pipeline = Pipeline::of(asked, self, parent)?;
            self.add(asked, Kind::Pipeline(pipeline));
        }
        unadded.first().map_or(Ok(()), |name| {
            Err(Error::argument(format!(
                "Cyclical dependency found with pipeline aggregator [{name}]"
            )))
        })
    }

    pub(super) fn run_pipelines(&self, buckets: &mut [Bucket]) {
        for (position, child) in self.children.iter().enumerate() {
            if let Kind::Pipeline(pipeline) = &child.kind {
                let outputs = pipeline.run(buckets);
                buckets
                    .iter_mut()
                    .zip(outputs)
                    .for_each(|(bucket, output)| bucket.outputs[position] = output);
            }
        }
    }
}

impl Pipeline {
    fn of(
        Asked { name, kind, body, .. }: Asked<'_>,
        level: &Level,
        parent: Parent,
    ) -> Result<Self> {
        let keys = match kind {
            "derivative" => "gap_policy unit",
            "serial_diff" => "gap_policy lag",
            "moving_fn" => "gap_policy script window shift",
            "bucket_script" => "gap_policy script",
            _ => "",
        };
        let options = Object::of(kind, body, &format!("buckets_path format {keys}"))?;
        let (variables, texts): (Vec<_>, Vec<_>) = paths(body).into_iter().unzip();
        let function = match kind {
            "derivative" => Function::Derivative(
                options
                    .read("unit", |json| Some(Interval::either(json.as_str()?)?.millis() as f64))?,
            ),
            "cumulative_sum" => Function::CumulativeSum,
            "serial_diff" => Function::SerialDiff { lag: options.count("lag", 1)?.unwrap_or(1) },
            "moving_fn" => {
                let window = options.integer("window")?.filter(|window| *window > 0);
                let window = window.ok_or_else(|| {
                    Error::argument("[window] must be a positive, non-zero integer.")
                })?;
                let function = Moving::parse(script::source(options.required("script")?)?.0)?;
                Function::Moving { function, window, shift: options.integer("shift")?.unwrap_or(0) }
            }
            _ => {
                let (text, parameters) = script::source(options.required("script")?)?;
                Function::Script(Script::parse(text, &variables, &parameters)?)
            }
        };
        let is_script = kind == "bucket_script";
        let has_many = matches!(parent, Parent::NumericTerms | Parent::Other);
        if parent != Parent::Histogram && !(is_script && has_many) {
            let needed = if is_script {
                "an aggregation of many buckets"
            } else {
                "a histogram or date_histogram"
            };
            return Err(Error::argument(format!(
                "{kind} aggregation [{name}] must have {needed} as parent"
            )));
        }
        let texts = texts
            .into_iter()
            .collect::<Option<Vec<_>>>()
            .filter(|texts| texts.len() <= if is_script { MOST_CRITERIA } else { 1 })
            .filter(|texts| is_script || !texts.is_empty());
        let paths = texts
            .ok_or_else(|| options.invalid("buckets_path"))?
            .into_iter()
            .map(|text| Path::parse(level, text));
        let paths = paths.collect::<Result<Vec<_>>>()?;
        if parent == Parent::Other && paths.iter().any(|path| matches!(path, Path::Key)) {
            return Err(Error::argument(format!("[{name}] reads a [_key] that is no number")));
        }
        let gaps = match options.word("gap_policy", &["skip", "insert_zeros", "keep_values"])? {
            Some("insert_zeros") => Gaps::InsertZeros,
            Some("keep_values") => Gaps::KeepValues,
            _ => Gaps::Skip,
        };
        Ok(Self { format: Format::of_numbers(options)?, function, paths, gaps })
    }

    pub fn type_name(&self) -> &'static str {
        if let Function::Derivative(_) = self.function { "derivative" } else { "simple_value" }
    }

    pub fn has_unit(&self) -> bool {
        matches!(self.function, Function::Derivative(Some(_)))
    }

    /// NaN for a gap that is skipped, and `None` where another pipeline gave nothing.
    fn input(&self, path: &Path, bucket: &Bucket) -> Option<f64> {
        let value = path.get(bucket)?;
        // Only the bucket's own count is exempt, and not that of a filter inside it.
        let is_gap = !value.is_finite()
            || bucket.count == 0 && !matches!(path, Path::Count) && self.gaps != Gaps::KeepValues;
        Some(match self.gaps {
            _ if !is_gap => value,
            Gaps::InsertZeros => 0.0,
            _ => f64::NAN,
        })
    }

    fn run(&self, buckets: &[Bucket]) -> Vec<Output> {
        let first = |bucket| self.input(self.paths.first()?, bucket);
        let inputs = Vec::from_iter(buckets.iter().map(first));
        let known = |position: usize| inputs[position].filter(|value| !value.is_nan());
        let (values, mut sum, mut seen) =
            (Vec::from_iter((0..inputs.len()).filter_map(known)), 0.0, 0_i64);
        let mut output = |position: usize| {
            Some(Output::Number(match &self.function {
                Function::Derivative(unit) => {
                    let before = position.checked_sub(1)?;
                    let change = inputs[position]? - inputs[before]?;
                    let distance =
                        float_of(&buckets[position].key) - float_of(&buckets[before].key);
                    // Nothing is normalised against an `order` that runs backwards.
                    let Some(unit) = unit.filter(|_| distance > 0.0) else {
                        return Some(Output::Number(change));
                    };
                    return Some(Output::Numbers(vec![change, change / (distance / unit)]));
                }
                Function::CumulativeSum => {
                    sum += known(position).unwrap_or(0.0);
                    sum
                }
                Function::SerialDiff { lag } => {
                    known(position)? - known(position.checked_sub(*lag)?)?
                }
                Function::Moving { function, window, shift } => {
                    known(position)?;
                    let end = seen.saturating_add(*shift);
                    let [start, end] = [end.saturating_sub(*window), end]
                        .map(|at| at.clamp(0, values.len() as i64) as usize);
                    seen += 1;
                    function.apply(&values[start..end])
                }
                Function::Script(script) => {
                    let input =
                        |path| self.input(path, &buckets[position]).filter(|value| !value.is_nan());
                    script.evaluate(&self.paths.iter().map(input).collect::<Option<Vec<_>>>()?)
                }
            }))
        };
        (0..buckets.len()).map(|position| output(position).unwrap_or(Output::Absent)).collect()
    }
}
