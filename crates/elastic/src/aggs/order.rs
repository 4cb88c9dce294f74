//! The `order` of a grouping's buckets.

use std::cmp::Ordering;

use super::path::Path;
use super::rows::{Builder, Fault, Row};
use super::{Kind, Level};
use crate::error::{Error, Result};
use crate::object::{MOST_CRITERIA, Object, only_member};

/// Each criterion with whether it descends. Ties go by the key.
pub struct Order(Vec<(Path, bool)>);

impl Order {
    pub fn by_count() -> Self {
        Self(vec![(Path::Count, true)])
    }

    pub fn of(level: &Level, options: Object<'_>) -> Result<Option<Self>> {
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
        match options.short_list("order", MOST_CRITERIA)? {
            [] if options.get("order").is_some() => Err(options.invalid("order")),
            [] => Ok(None),
            list => list.iter().map(criterion).collect::<Result<_>>().map(Self).map(Some),
        }
    }

    /// The positions of the groups, which come in the order of their keys.
    pub fn sort<'a>(
        &self,
        level: &Level,
        builder: &Builder<'_>,
        groups: impl ExactSizeIterator<Item = &'a [Row]>,
    ) -> Result<Vec<usize>, Fault> {
        let (mut positions, mut ranks) = (Vec::from_iter(0..groups.len()), Vec::new());
        for (position, rows) in groups.enumerate() {
            for (path, descends) in &self.0 {
                let rank = match path {
                    Path::Key => position as f64,
                    _ => number_at(path, level, builder, rows)?,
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

/// Computes only what the path ends at, since most groups will be cut off.
fn number_at(
    path: &Path,
    level: &Level,
    builder: &Builder<'_>,
    rows: &[Row],
) -> Result<f64, Fault> {
    let (Path::Value { child, .. } | Path::Inside { child, .. }) = path else {
        return Ok(builder.count(level, rows) as f64);
    };
    match (path, &level.children[*child].kind) {
        (Path::Value { part, .. }, Kind::Metric(metric)) => {
            Ok(metric.build(builder, rows)?.part(*part).unwrap_or(f64::NAN))
        }
        (Path::Inside { rest, .. }, Kind::Filters(filters)) => {
            number_at(rest, &filters.branches[0].level, builder, rows)
        }
        _ => Ok(f64::NAN),
    }
}
