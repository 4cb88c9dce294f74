//! A search: lowered to leaves, and answered from their rows.

mod batch;

use std::sync::Arc;
use std::time::Instant;

use panewise_engine::{Route, TableAnswer, TableScan};
use panewise_model::{Accuracy, Aggregation, Timestamp};
use serde_json::Value as Json;

use crate::aggs::{self, Builder, Fault, Level, Read, Scope, Style};
use crate::catalog::Target;
use crate::error::{Error, Result};
use crate::expr::Expr;
use crate::hits::{self, Hits};
use crate::mapping::Index;
use crate::object::Object;
use crate::query;
use crate::writer::{Writer, check_reply_size};

const COUNTED_HITS: u64 = 10_000;

#[derive(Clone, Copy)]
pub struct Search<'a> {
    pub target: Target<'a>,
    pub body: &'a Json,
    pub now: Timestamp,
    pub accuracy: Option<Accuracy>,
    pub style: Style,
    pub total_as_integer: bool,
}

/// Slower ways to lower a search, for when its first reading shows the need.
#[derive(Clone, Copy, Default)]
pub struct Fallbacks {
    by_value: bool,
    percentiles_by_value: bool,
    /// Only the buckets of time that have documents are made.
    times_as_keys: bool,
    counts_apart: bool,
}

impl Fallbacks {
    /// An origin gives neither sketches of quantiles nor a document's list of values.
    pub const REMOTE: Self = Self {
        by_value: false,
        percentiles_by_value: true,
        times_as_keys: true,
        counts_apart: true,
    };
}

pub struct Found {
    /// The members of the reply, after its opening brace.
    pub reply: Writer,
    pub count: u64,
    pub route: Route,
    pub error_bound: Option<f64>,
}

pub struct Lowered<'a> {
    scopes: Vec<Scope<'a>>,
    hits: Hits<'a>,
    /// How far the total is counted, if it is shown.
    counted: Option<u64>,
    /// Without any, a reply has no aggregations.
    has_indices: bool,
    root: Level,
    reads: Vec<Read>,
}

/// The answers to a search's leaves, and its scans.
type Reading<'a> = (Vec<&'a (TableAnswer, Route)>, Vec<TableScan>);

impl<'a> Search<'a> {
    /// With the default accuracies, and the default form of reply.
    pub fn new(target: Target<'a>, body: &'a Json, now: Timestamp) -> Self {
        Self { target, body, now, accuracy: None, style: Style::default(), total_as_integer: false }
    }

    /// Takes at least one index.
    pub fn lower(
        &self,
        indices: &'a [Arc<Index>],
        fallbacks: Fallbacks,
        most_buckets: usize,
    ) -> Result<Lowered<'a>> {
        // No search is cut short, so none times out.
        let options = Object::of(
            "search",
            self.body,
            &format!("query aggs aggregations track_total_hits timeout {}", hits::KEYS),
        )?;
        let (now, mut scopes) = (self.now.millis(), Vec::new());
        for index in indices {
            let test = options.get("query").map_or(Ok(Expr::Constant(true)), |json| {
                query::Lowering::new(index, now).query(json)
            })?;
            let whole = Scope::whole(index).with_buckets(!fallbacks.times_as_keys);
            scopes.extend(whole.narrowed(test).filter(|_| !index.is_absent()));
        }
        let mut lowering = aggs::Lowering {
            indices,
            now,
            accuracy: self.accuracy,
            by_value: fallbacks.by_value,
            percentiles_by_value: fallbacks.percentiles_by_value,
            counts_apart: fallbacks.counts_apart,
            most_buckets,
            reads: Vec::new(),
            spent: 0,
        };
        let root = lowering.search(&scopes, aggs::inner_of("search", self.body)?)?;
        Ok(Lowered {
            scopes,
            hits: Hits::of(options, indices, now)?,
            counted: self.counted(options)?,
            has_indices: indices.iter().any(|index| !index.is_absent()),
            root,
            reads: lowering.reads,
        })
    }

    fn counted(&self, options: Object<'_>) -> Result<Option<u64>> {
        const KEY: &str = "track_total_hits";
        match options.flag(KEY) {
            Ok(None) if !self.total_as_integer => Ok(Some(COUNTED_HITS)),
            Ok(tracks) => Ok((tracks != Some(false)).then_some(u64::MAX)),
            Err(_) if options.integer(KEY)? == Some(-1) => Ok(None),
            Err(_) => match options.count(KEY, 0)? {
                Some(most) if self.total_as_integer && most < i32::MAX as usize => {
                    Err(Error::argument(format!(
                        "[rest_total_hits_as_int] cannot be used with a [{KEY}] of {most}"
                    )))
                }
                most => Ok(most.map(|most| most as u64)),
            },
        }
    }
}

impl Lowered<'_> {
    pub fn leaves(&self) -> impl Iterator<Item = &Aggregation> {
        self.reads.iter().filter(|read| read.is_needed).map(|read| &read.aggregation)
    }

    pub fn answer(
        &self,
        search: &Search<'_>,
        (answers, scans): &Reading<'_>,
        most_buckets: usize,
        started: Instant,
    ) -> Result<Found, Fault> {
        let mut next = answers.iter().map(|(answer, _)| answer);
        let decoded = self
            .reads
            .iter()
            .map(|read| read.decode(read.is_needed.then(|| next.next()).flatten()));
        let root =
            self.root.root(Builder::new(&decoded.collect::<Result<Vec<_>>>()?, most_buckets))?;

        let mut out = Writer(String::with_capacity(4_096));
        out.raw("{").key("took").integer(started.elapsed().as_millis());
        out.raw(r#","timed_out":false,"_shards":{"total":1,"successful":1,"skipped":0,"failed":0},"hits":{"#);
        match self.counted {
            None if search.total_as_integer => _ = out.key("total").integer(-1),
            None => {}
            Some(_) if search.total_as_integer => _ = out.key("total").integer(root.count),
            Some(most) => {
                out.key("total").raw("{").key("value").integer(root.count.min(most));
                out.key("relation").text(if root.count > most { "gte" } else { "eq" }).raw("}");
            }
        }
        self.hits.write(&self.scopes, scans, &mut out)?;
        out.raw("}");
        if self.has_indices && !self.root.is_empty() {
            self.root.write(&root, search.style, out.key("aggregations").raw("{"));
            out.raw("}");
        }
        check_reply_size(out.0.len())?;
        let estimated = self.leaves().zip(answers).filter(|(_, (answer, _))| answer.approximate);
        let errors = estimated
            .flat_map(|(leaf, _)| &leaf.measures)
            .filter_map(|measure| measure.accuracy.error());
        let routes =
            answers.iter().map(|(_, route)| *route).chain(scans.iter().map(|_| Route::Raw));
        Ok(Found {
            reply: out,
            count: root.count,
            route: routes.reduce(Route::and).unwrap_or(Route::Raw),
            error_bound: errors.reduce(f64::max),
        })
    }
}

pub fn or_absent(indices: Vec<Arc<Index>>) -> Vec<Arc<Index>> {
    if indices.is_empty() { vec![Arc::new(Index::absent())] } else { indices }
}
