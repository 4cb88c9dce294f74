//! `derivative`, `cumulative_sum`, `serial_diff`, `moving_fn` and `bucket_script`.

use serde_json::Value as Json;

use super::format::Format;
use super::moving::Moving;
use super::path::Path;
use super::rows::{Bucket, Output};
use super::{Asked, Kind, Level, Node, Parent};
use crate::date::Interval;
use crate::error::{Error, Result};
use crate::object::Object;
use crate::script::{self, Script};
use crate::value::float_of;

pub const NAMES: [&str; 5] =
    ["derivative", "cumulative_sum", "serial_diff", "moving_fn", "bucket_script"];

pub struct Pipeline {
    pub format: Format,
    function: Function,
    paths: Vec<Path>,
    gaps: &'static str,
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
    pub(super) fn add_pipelines(
        &mut self,
        mut waiting: Vec<(Asked<'_>, Option<Json>)>,
        parent: Parent,
    ) -> Result<()> {
        while !waiting.is_empty() {
            let is_waited_for = |path: &str| {
                waiting.iter().any(|(asked, _)| [path, Path::start(path)].contains(&asked.name))
            };
            let is_ready = |(asked, _): &(Asked<'_>, _)| {
                !paths(asked.body).iter().any(|(_, path)| path.is_some_and(is_waited_for))
            };
            let cycle = || {
                Error::argument(format!(
                    "Cyclical dependency found with pipeline aggregator [{}]",
                    waiting[0].0.name
                ))
            };
            let (asked, meta) =
                waiting.remove(waiting.iter().position(is_ready).ok_or_else(cycle)?);
            let kind = Kind::Pipeline(Pipeline::of(asked, self, parent)?);
            self.children.push(Node { name: asked.name.to_owned(), meta, kind });
        }
        Ok(())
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
        if parent != Parent::Histogram && !(is_script && parent == Parent::Other) {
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
            .filter(|texts| is_script || texts.len() == 1);
        let paths = texts
            .ok_or_else(|| options.invalid("buckets_path"))?
            .into_iter()
            .map(|text| Path::parse(level, text));
        let default = if kind == "cumulative_sum" { "insert_zeros" } else { "skip" };
        Ok(Self {
            format: options.text("format")?.map_or(Ok(Format::Raw), Format::decimal)?,
            function,
            paths: paths.collect::<Result<_>>()?,
            gaps: options
                .word("gap_policy", &["skip", "insert_zeros", "keep_values"])?
                .unwrap_or(default),
        })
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
        let is_gap = !value.is_finite()
            || bucket.count == 0 && !path.is_count() && self.gaps != "keep_values";
        Some(match self.gaps {
            _ if !is_gap => value,
            "insert_zeros" => 0.0,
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
                    let Some(unit) = unit else { return Some(Output::Number(change)) };
                    let distance =
                        float_of(&buckets[position].key) - float_of(&buckets[before].key);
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
                    let input = |path| {
                        self.input(path, &buckets[position])
                            .filter(|value| !value.is_nan() || self.gaps != "skip")
                    };
                    script.evaluate(&self.paths.iter().map(input).collect::<Option<Vec<_>>>()?)
                }
            }))
        };
        (0..buckets.len()).map(|position| output(position).unwrap_or(Output::Absent)).collect()
    }
}
