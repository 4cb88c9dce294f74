//! `terms` and `multi_terms`. Counts are exact, since no shard cuts its list short.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use panewise_model::SharedRegex;
use serde_json::Value as Json;

use super::dimension::{Reshape, Role};
use super::format::Format;
use super::order::Order;
use super::rows::{Builder, Fault, Output, Partition, Row, of_reads};
use super::subject::Subject;
use super::{Asked, Level, Lowering, Parent, Read, Scope, hash, pattern};
use crate::error::{Error, Result};
use crate::mapping::Kind;
use crate::object::{MOST_CRITERIA, Object};
use crate::value::Value;

const SOURCE_KEYS: &str = "field missing value_type format time_zone";
/// The last four tune how shards work, and change no exact answer.
const KEYS: &str =
    "size min_doc_count order shard_size shard_min_doc_count execution_hint collect_mode";

pub struct Terms {
    pub level: Level,
    /// Several for `multi_terms`.
    pub formats: Vec<Format>,
    pub type_name: &'static str,
    first_dimension: usize,
    size: usize,
    least_count: u64,
    order: Order,
    /// Each with whether a term must be in it.
    selections: Vec<(Selection, bool)>,
    /// The reads that list every term of the indices, for `min_doc_count: 0`.
    all_terms: Range<usize>,
}

enum Selection {
    Listed(BTreeSet<Value>),
    Matching(SharedRegex),
    Partition { number: i64, count: i64, kind: Kind },
}

impl<'a> Lowering<'a> {
    pub(super) fn terms(&mut self, scopes: &[Scope<'a>], asked: Asked<'_>) -> Result<Terms> {
        let is_multi = asked.kind == "multi_terms";
        let keys = if is_multi {
            format!("{KEYS} terms")
        } else {
            format!("{KEYS} {SOURCE_KEYS} include exclude")
        };
        let options = Object::of(asked.kind, asked.body, &keys)?;
        let sources = match options.short_list("terms", MOST_CRITERIA)? {
            _ if !is_multi => vec![options],
            list @ [_, _, ..] => list
                .iter()
                .map(|json| Object::of(asked.kind, json, SOURCE_KEYS))
                .collect::<Result<_>>()?,
            _ => return Err(Error::argument("[multi_terms] needs at least 2 [terms]")),
        };
        let subjects = sources
            .iter()
            .map(|source| self.subject(*source, "keyword"))
            .collect::<Result<Vec<_>>>()?;
        let grouped = |scope: &Scope<'a>| {
            subjects.iter().fold(scope.clone(), |scope, subject| {
                scope.grouped_by(subject, &Reshape::Same, Role::Groups)
            })
        };
        let is_numeric = !is_multi && subjects[0].field.kind.is_numeric();
        let parent = if is_numeric { Parent::NumericTerms } else { Parent::Other };
        let level = self.level(&Vec::from_iter(scopes.iter().map(grouped)), asked.inner, parent)?;

        let least_count = options.count("min_doc_count", 0)?.unwrap_or(1) as u64;
        let mut all_terms = self.reads.len()..self.reads.len();
        if least_count == 0 {
            for index in self.indices.iter().filter(|index| !index.is_absent()) {
                let has_terms = |subject: &Subject<'_>| {
                    subject.missing.is_some() || index.field(subject.name).is_some()
                };
                if subjects.iter().all(has_terms) {
                    self.add_read(Read { is_aside: true, ..grouped(&Scope::whole(index)).read() })?;
                }
            }
            all_terms.end = self.reads.len();
        }
        let is_partition = |key| options.get(key).is_some_and(Json::is_object);
        if is_partition("exclude") || is_partition("include") && options.get("exclude").is_some() {
            return Err(Error::argument(
                "only an [include] without an [exclude] takes a [partition]",
            ));
        }
        let selections =
            [("include", true), ("exclude", false)].into_iter().filter_map(|(key, is_in)| {
                Some(
                    Selection::of(options.get(key)?, &subjects[0], self.now)
                        .map(|selection| (selection, is_in)),
                )
            });
        Ok(Terms {
            type_name: match subjects[0].field.kind {
                _ if is_multi => "multi_terms",
                Kind::Float | Kind::Double => "dterms",
                kind if kind.is_numeric() => "lterms",
                _ => "sterms",
            },
            first_dimension: scopes.first().map_or(0, |scope| scope.dimensions.len()),
            size: options.count("size", 1)?.unwrap_or(10),
            order: Order::of(&level, options)?.unwrap_or_else(Order::by_count),
            selections: selections.collect::<Result<_>>()?,
            formats: subjects.into_iter().map(|subject| subject.format).collect(),
            level,
            least_count,
            all_terms,
        })
    }
}

impl Selection {
    fn of(json: &Json, subject: &Subject<'_>, now: i64) -> Result<Self> {
        match json {
            Json::Array(values) => values
                .iter()
                .map(|json| subject.key(json, now))
                .collect::<Result<_>>()
                .map(Self::Listed),
            Json::String(text) if subject.field.kind == Kind::Keyword => pattern::compile(text)
                .map(Self::Matching)
                .ok_or_else(|| Error::unsupported(format!("the pattern [{text}]"))),
            Json::String(_) => Err(Error::argument(
                "only keyword fields take a pattern for [include] or [exclude]",
            )),
            _ => {
                let options = Object::of("include", json, "partition num_partitions")?;
                let [number, count] = ["partition", "num_partitions"]
                    .map(|key| options.integer(key)?.ok_or_else(|| options.lacks(key)));
                let (number, count, kind) = (number?, count?, subject.field.kind);
                (0..count)
                    .contains(&number)
                    .then_some(Self::Partition { number, count, kind })
                    .ok_or_else(|| {
                        Error::argument(format!(
                            "[partition] must be at least 0 and less than {count}"
                        ))
                    })
            }
        }
    }

    fn has(&self, value: &Value) -> bool {
        match self {
            Self::Listed(values) => values.contains(value),
            Self::Partition { number, count, kind } => {
                hash::of_term(value, *kind).rem_euclid(*count) == *number
            }
            Self::Matching(regex) => {
                matches!(value, Value::Text(text) if regex.compiled().is_match(text))
            }
        }
    }
}

impl Terms {
    pub(super) fn build(&self, builder: &mut Builder<'_>, rows: &[Row]) -> Result<Output, Fault> {
        // No shard has seen such a bucket, so none lists its terms without documents there.
        if builder.is_in_gap {
            return Ok(Output::Buckets(Vec::new(), 0));
        }
        if self.formats.len() == 1 && self.all_terms.is_empty() {
            let partition = builder.partition(&self.level, rows, self.first_dimension);
            return self.select(
                builder,
                partition.groups().map(|(key, rows)| (std::slice::from_ref(key), rows)),
            );
        }
        let may_lack = vec![false; self.formats.len()];
        let rows = of_reads(rows, &self.level.reads);
        let partition =
            Partition::of(builder.combinations(rows, self.first_dimension, &may_lack)?, Ord::cmp);
        let unmatched =
            builder.combinations(&builder.rows_of(self.all_terms.clone()), 0, &may_lack)?;
        let mut groups =
            BTreeMap::from_iter(unmatched.iter().map(|(key, _)| (key.as_slice(), &[][..])));
        groups.extend(partition.groups().map(|(key, rows)| (key.as_slice(), rows)));
        self.select(builder, groups.into_iter())
    }

    fn select<'a>(
        &self,
        builder: &mut Builder<'_>,
        groups: impl Iterator<Item = (&'a [&'a Value], &'a [Row])>,
    ) -> Result<Output, Fault> {
        let groups = Vec::from_iter(groups.filter(|(key, rows)| {
            self.selections.iter().all(|(selection, is_in)| selection.has(key[0]) == *is_in)
                && builder.count(&self.level, rows) >= self.least_count
        }));
        let order = self.order.sort(&self.level, builder, groups.iter().map(|(_, rows)| *rows))?;
        let (kept, others) = order.split_at(self.size.min(order.len()));
        let others =
            others.iter().map(|position| builder.count(&self.level, groups[*position].1)).sum();
        let mut buckets = Vec::with_capacity(kept.len());
        for (key, rows) in kept.iter().map(|position| groups[*position]) {
            let mut bucket = builder.bucket(&self.level, rows)?;
            match key {
                [only] => bucket.key = (*only).clone(),
                _ => bucket.keys = key.iter().copied().cloned().collect(),
            }
            buckets.push(bucket);
        }
        self.level.run_pipelines(&mut buckets);
        Ok(Output::Buckets(buckets, others))
    }
}
