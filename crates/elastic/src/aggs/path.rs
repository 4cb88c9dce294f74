//! Paths to a number inside a bucket, such as `errors>latency.99`.

use super::metric::{BASIC_STATS, FIRST_BOUND, Function, STATS};
use super::rows::{Bucket, Output};
use super::{Kind, Level};
use crate::error::{Error, Result};
use crate::value::float_of;

pub enum Path {
    Count,
    Key,
    /// A child's only value, or its value at a position.
    Value {
        child: usize,
        part: usize,
    },
    /// Into the bucket of a child that has just one.
    Inside {
        child: usize,
        rest: Box<Path>,
    },
}

impl Path {
    /// The name of the child that it starts at.
    pub fn start(text: &str) -> &str {
        split(text.split('>').next().unwrap_or(text)).0
    }

    pub fn parse(level: &Level, text: &str) -> Result<Self> {
        let invalid =
            |why: &str| Error::argument(format!("Invalid aggregation path [{text}]: {why}"));
        let (first, rest) =
            text.split_once('>').map_or((text, None), |(first, rest)| (first, Some(rest)));
        let named = |name: &str| level.children.iter().position(|child| child.name == name);
        let (name, part) = if named(first).is_some() { (first, None) } else { split(first) };
        let child = match (name, named(name)) {
            (_, Some(child)) => child,
            ("_count" | "doc_count", _) if name == text => return Ok(Self::Count),
            ("_key" | "_term" | "_time", _) if name == text => return Ok(Self::Key),
            _ => return Err(invalid(&format!("there is no aggregation named [{name}]"))),
        };
        let part = match (&level.children[child].kind, rest) {
            (Kind::Filters(filters), _) if filters.is_single() => {
                let rest =
                    Self::parse(&filters.branches[0].level, rest.or(part).unwrap_or("_count"))?;
                return match rest {
                    Self::Key => Err(invalid(&format!("[{name}] has no key"))),
                    rest => Ok(Self::Inside { child, rest: rest.into() }),
                };
            }
            (Kind::Metric(metric), None) => match (&metric.function, part) {
                (Function::Stats, Some(part)) => {
                    STATS[..BASIC_STATS].iter().position(|name| *name == part)
                }
                (Function::ExtendedStats { .. }, Some(part)) => {
                    STATS.iter().enumerate().position(|(at, name)| {
                        Some(*name)
                            == if at < FIRST_BOUND { Some(part) } else { part.strip_prefix("std_") }
                    })
                }
                (Function::Percentiles { percents, .. }, Some(part)) => {
                    percents.iter().position(|percent| Ok(*percent) == part.parse())
                }
                (
                    Function::Stats | Function::ExtendedStats { .. } | Function::Percentiles { .. },
                    None,
                ) => {
                    return Err(invalid(&format!(
                        "[{name}] contains multiple values. Please specify which to use."
                    )));
                }
                (_, part) => part.is_none_or(|part| part == "value").then_some(0),
            },
            (Kind::Pipeline(pipeline), None) if part == Some("normalized_value") => {
                pipeline.has_unit().then_some(1)
            }
            (Kind::Pipeline(_), None) => part.is_none_or(|part| part == "value").then_some(0),
            _ => {
                return Err(invalid(
                    "it may pass only through single buckets, and must end at a number",
                ));
            }
        };
        Ok(Self::Value {
            child,
            part: part.ok_or_else(|| invalid(&format!("[{name}] has no such value")))?,
        })
    }

    /// `None` where a pipeline gave nothing.
    pub fn get(&self, bucket: &Bucket) -> Option<f64> {
        match self {
            Self::Count => Some(bucket.count as f64),
            Self::Key => Some(float_of(&bucket.key)),
            Self::Value { child, part } => bucket.outputs[*child].part(*part),
            Self::Inside { child, rest } => match &bucket.outputs[*child] {
                Output::Buckets(buckets, _) => rest.get(buckets.first()?),
                _ => None,
            },
        }
    }
}

impl Output {
    pub(super) fn part(&self, position: usize) -> Option<f64> {
        match self {
            Self::Null => Some(f64::NAN),
            Self::Number(number) => Some(*number),
            Self::Numbers(numbers) => numbers.get(position).copied(),
            Self::Absent | Self::Buckets(..) => None,
        }
    }
}

/// Into a name, and what follows in brackets or after the last dot.
fn split(text: &str) -> (&str, Option<&str>) {
    let parts =
        text.strip_suffix(']').and_then(|text| text.split_once('[')).or(text.rsplit_once('.'));
    parts.map_or((text, None), |(name, part)| (name, Some(part.trim_matches('\''))))
}
