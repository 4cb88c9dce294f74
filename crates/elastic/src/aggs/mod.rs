//! Lowers a tree of aggregations to leaves, and builds its buckets from their rows.
//!
//! Each level of the tree has a leaf for each index, keyed by all the groupings above it. A leaf
//! never splits a document: one with several values is in the group of their list, and only the
//! reply puts it into each value's bucket. So any view of it can be rolled up and filtered.

mod asked;
mod composite;
mod decimal;
mod dimension;
mod filters;
mod format;
mod hash;
mod histogram;
mod metric;
mod moving;
mod order;
mod path;
mod pattern;
mod pipeline;
mod ranges;
mod reply;
mod rows;
mod scope;
mod steps;
mod subject;
mod terms;

use std::ops::Range;
use std::sync::Arc;

use panewise_model::Accuracy;
use serde_json::Value as Json;

use self::asked::Asked;
pub use self::asked::inner_of;
use self::composite::Composite;
use self::filters::Filters;
pub use self::format::Format;
use self::histogram::Histogram;
use self::metric::Metric;
use self::pipeline::Pipeline;
pub use self::reply::Style;
use self::rows::{Bucket, Output, Row};
pub use self::rows::{Builder, Fault};
pub use self::scope::{Read, Scope};
pub use self::steps::floor;
use self::terms::Terms;
use crate::error::{Error, Result};
use crate::mapping::Index;
use crate::object::members;

const MOST_READS: usize = 20_000;
/// Each filter and range repeats all that is inside it, and each leaf all the tests above it.
const MOST_LOWERED_MIB: usize = 256;
/// What a level, an aggregation or a read costs beyond its text.
const ITEM_BYTES: usize = 4_096;

/// What each bucket of an aggregation holds.
pub struct Level {
    /// Its reads, and those of all that is inside it.
    reads: Range<usize>,
    /// The reads whose rows count its documents.
    counted: Range<usize>,
    /// Pipelines come last, each after those that it reads.
    children: Vec<Node>,
}

struct Node {
    name: String,
    meta: Option<Json>,
    kind: Kind,
}

enum Kind {
    Metric(Metric),
    Terms(Terms),
    Histogram(Histogram),
    Composite(Composite),
    Filters(Filters),
    Pipeline(Pipeline),
}

#[derive(Clone, Copy, PartialEq)]
enum Parent {
    /// The search, or filters directly under it.
    Top,
    Single,
    Histogram,
    NumericTerms,
    Other,
}

pub struct Lowering<'a> {
    /// There is at least one.
    pub indices: &'a [Arc<Index>],
    pub now: i64,
    /// In place of the defaults of `percentiles` and `cardinality`.
    pub accuracy: Option<Accuracy>,
    /// Whether those two are computed from each value's count, which unlike their results merges.
    pub by_value: bool,
    pub percentiles_by_value: bool,
    /// Whether each level has its own leaf, since a document may be in several groups of a finer one.
    pub counts_apart: bool,
    pub most_buckets: usize,
    pub reads: Vec<Read>,
    /// The bytes that it has lowered so far.
    pub spent: usize,
}

impl<'a> Lowering<'a> {
    pub fn search(&mut self, scopes: &[Scope<'a>], aggs: Option<&Json>) -> Result<Level> {
        self.level(scopes, aggs, Parent::Top)
    }

    fn level(
        &mut self,
        scopes: &[Scope<'a>],
        aggs: Option<&Json>,
        parent: Parent,
    ) -> Result<Level> {
        let own = self.reads.len()..self.reads.len() + scopes.len();
        self.spend(0)?;
        scopes.iter().try_for_each(|scope| self.add_read(scope.read()))?;
        let mut level = Level { reads: own.clone(), counted: own.clone(), children: Vec::new() };
        let mut pipelines = Vec::new();
        for (name, json) in
            aggs.map(|aggs| members("aggs", aggs)).transpose()?.into_iter().flatten()
        {
            let asked = Asked::of(name, json)?;
            self.spend(asked.bytes())?;
            let kind = match asked.kind {
                "terms" | "multi_terms" => Kind::Terms(self.terms(scopes, asked)?),
                "histogram" | "date_histogram" => Kind::Histogram(self.histogram(scopes, asked)?),
                "composite" => Kind::Composite(self.composite(scopes, asked, parent)?),
                "filter" | "filters" | "missing" | "range" | "date_range" => {
                    Kind::Filters(self.filters(scopes, asked, parent)?)
                }
                kind if !metric::NAMES.contains(&kind) && !pipeline::NAMES.contains(&kind) => {
                    return Err(Error::parsing(format!(
                        "Unknown or unsupported aggregation type [{kind}] in [{name}]"
                    )));
                }
                kind if asked.inner.is_some() => {
                    return Err(Error::argument(format!(
                        "Aggregator [{name}] of type [{kind}] cannot accept sub-aggregations"
                    )));
                }
                kind if metric::NAMES.contains(&kind) => {
                    Kind::Metric(self.metric(scopes, own.start, asked)?)
                }
                _ => {
                    pipelines.push(asked);
                    continue;
                }
            };
            level.add(asked, kind);
        }
        level.reads.end = self.reads.len();
        level.add_pipelines(pipelines, parent)?;
        self.count_from_within(&mut level, own);
        Ok(level)
    }

    fn add_read(&mut self, read: Read) -> Result<()> {
        if self.reads.len() == MOST_READS {
            return Err(Error::argument(format!(
                "a search has at most {MOST_READS} filters and groupings, over all its indices"
            )));
        }
        self.spend(read.bytes()).map(|()| self.reads.push(read))
    }

    fn spend(&mut self, bytes: usize) -> Result<()> {
        self.spent += ITEM_BYTES + bytes;
        if self.spent > MOST_LOWERED_MIB << 20 {
            return Err(Error::argument(format!(
                "a search has at most {MOST_LOWERED_MIB} MiB, once its parts are repeated for each \
                 index, filter and range that they lie in"
            )));
        }
        Ok(())
    }

    /// A level that only counts needs no leaf, if a finer one inside it has the same documents.
    fn count_from_within(&mut self, level: &mut Level, own: Range<usize>) {
        let reads = &self.reads;
        let mut finer =
            level.children.iter().filter_map(|child| Some(child.kind.grouped()?.counted.clone()));
        let same = finer.find(|finer| {
            finer.len() == own.len()
                && own
                    .clone()
                    .zip(finer.clone())
                    .all(|(own, finer)| reads[own].is_counted_by(&reads[finer]))
        });
        if let Some(finer) = same.filter(|_| !self.counts_apart) {
            self.reads[own].iter_mut().for_each(|read| read.is_needed = false);
            level.counted = finer;
        }
    }
}

impl Kind {
    /// The level inside a grouping by values.
    fn grouped(&self) -> Option<&Level> {
        match self {
            Self::Terms(Terms { level, .. })
            | Self::Histogram(Histogram { level, .. })
            | Self::Composite(Composite { level, .. }) => Some(level),
            _ => None,
        }
    }

    fn build(&self, builder: &mut Builder<'_>, rows: &[Row]) -> Result<Output, Fault> {
        match self {
            Self::Metric(metric) => metric.build(builder, rows),
            Self::Terms(terms) => terms.build(builder, rows),
            Self::Histogram(histogram) => histogram.build(builder, rows),
            Self::Composite(composite) => composite.build(builder, rows),
            Self::Filters(filters) => filters.build(builder, rows),
            // Its parent fills it in, once it has all its buckets.
            Self::Pipeline(_) => Ok(Output::Absent),
        }
    }
}

impl Level {
    fn add(&mut self, asked: Asked<'_>, kind: Kind) {
        self.children.push(Node { name: asked.name.to_owned(), meta: asked.meta.cloned(), kind });
    }

    /// The whole search's bucket.
    pub fn root(&self, mut builder: Builder<'_>) -> Result<Bucket, Fault> {
        let rows = builder.all_rows();
        self.bucket(&mut builder, &rows)
    }

    fn bucket(&self, builder: &mut Builder<'_>, rows: &[Row]) -> Result<Bucket, Fault> {
        let outputs = self.children.iter().map(|child| child.kind.build(builder, rows));
        let outputs = outputs.collect::<Result<Vec<_>, _>>()?;
        builder.keep(&outputs)?;
        Ok(Bucket { count: builder.count(self, rows), outputs, ..Bucket::default() })
    }
}
