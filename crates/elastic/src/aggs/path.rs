//! Paths to a number inside a bucket, such as `errors>latency.99`, and the orders that use them.

use std::cmp::Ordering;

use serde_json::Value as Json;

use super::metric::{BASIC_STATS, FIRST_BOUND, Function, STATS};
use super::rows::{Bucket, Builder, Fault, Output, Row};
use super::{Kind, Level};
use crate::error::{Error, Result};
use crate::object::{items, only_member};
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
                return Ok(Self::Inside { child, rest: rest.into() });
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
            Self::Value { child, .. } | Self::Inside { child, .. } => {
                self.within(&bucket.outputs[*child])
            }
        }
    }

    pub fn is_count(&self) -> bool {
        if let Self::Inside { rest, .. } = self {
            rest.is_count()
        } else {
            matches!(self, Self::Count)
        }
    }

    fn within(&self, output: &Output) -> Option<f64> {
        match (self, output) {
            (Self::Value { .. }, Output::Number(number)) => Some(*number),
            (Self::Value { part, .. }, Output::Numbers(numbers)) => numbers.get(*part).copied(),
            (Self::Inside { rest, .. }, Output::Buckets(buckets, _)) => rest.get(buckets.first()?),
            _ => None,
        }
    }
}

/// Into a name, and what follows in brackets or after the last dot.
fn split(text: &str) -> (&str, Option<&str>) {
    let parts =
        text.strip_suffix(']').and_then(|text| text.split_once('[')).or(text.rsplit_once('.'));
    parts.map_or((text, None), |(name, part)| (name, Some(part.trim_matches('\''))))
}

/// Each criterion with whether it descends. Ties go by the key.
pub struct Order(Vec<(Path, bool)>);

impl Order {
    pub fn by_count() -> Self {
        Self(vec![(Path::Count, true)])
    }

    pub fn parse(level: &Level, json: &Json) -> Result<Self> {
        let criterion = |json| {
            let (text, direction) = only_member("order", json)?;
            let descends = match direction.as_str().map(str::to_lowercase).as_deref() {
                Some(word @ ("asc" | "desc")) => word == "desc",
                _ => return Err(Error::parsing(format!("Unknown order direction [{direction}]"))),
            };
            match Path::parse(level, text)? {
                Path::Value { child, .. }
                    if matches!(level.children[child].kind, Kind::Pipeline(_)) =>
                {
                    Err(Error::argument(format!(
                        "[{text}] is a pipeline aggregation and cannot be used to sort the buckets"
                    )))
                }
                path => Ok((path, descends)),
            }
        };
        items(json).iter().map(criterion).collect::<Result<_>>().map(Self)
    }

    /// The positions of the groups, which come in the order of their keys. Only the children that
    /// it reads are built, since most groups will be cut off.
    pub fn sort<'a>(
        &self,
        level: &Level,
        builder: &mut Builder<'_>,
        groups: impl ExactSizeIterator<Item = &'a [Row]>,
    ) -> Result<Vec<usize>, Fault> {
        let (mut positions, mut ranks, buckets) =
            (Vec::from_iter(0..groups.len()), Vec::new(), builder.buckets);
        for (position, rows) in groups.enumerate() {
            for (path, descends) in &self.0 {
                let rank = match path {
                    Path::Count => builder.count(level, rows) as f64,
                    Path::Key => position as f64,
                    Path::Value { child, .. } | Path::Inside { child, .. } => {
                        let kind = &level.children[*child].kind;
                        let rank = path.within(&kind.build(builder, rows)?).unwrap_or(f64::NAN);
                        builder.buckets = buckets;
                        match kind {
                            Kind::Metric(metric) if rank.is_nan() => metric.rank_of_nothing(path),
                            _ => rank,
                        }
                    }
                };
                ranks.push(if *descends { -rank } else { rank });
            }
        }
        let ranks_of = |position: usize| &ranks[position * self.0.len()..][..self.0.len()];
        // What has no value comes last in either direction.
        let compare =
            |(a, b): (&f64, &f64)| a.partial_cmp(b).unwrap_or(a.is_nan().cmp(&b.is_nan()));
        positions.sort_by(|a, b| {
            ranks_of(*a)
                .iter()
                .zip(ranks_of(*b))
                .map(compare)
                .find(|order| order.is_ne())
                .unwrap_or(Ordering::Equal)
        });
        Ok(positions)
    }
}

impl super::Metric {
    /// The least of no values is infinite.
    fn rank_of_nothing(&self, path: &Path) -> f64 {
        let is_stats = matches!(self.function, Function::Stats | Function::ExtendedStats { .. });
        match path {
            Path::Value { part, .. }
                if self.function == Function::Min || is_stats && STATS[*part] == "min" =>
            {
                f64::INFINITY
            }
            Path::Value { part, .. }
                if self.function == Function::Max || is_stats && STATS[*part] == "max" =>
            {
                f64::NEG_INFINITY
            }
            _ => f64::NAN,
        }
    }
}
