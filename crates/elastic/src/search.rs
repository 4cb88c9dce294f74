//! A search: lowered to leaves, read together with the others of its batch, and answered.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use indexmap::IndexSet;
use panewise_engine::{Leaf, Route, TableAnswer, TableScan};
use panewise_model::{Accuracy, Aggregation, Steps, Timestamp};
use serde_json::Value as Json;

use crate::aggs::{self, Builder, Fault, Level, Read, Scope, Style};
use crate::catalog::Target;
use crate::error::{Error, Result};
use crate::expr::Expr;
use crate::hits::{self, Hits};
use crate::mapping::Index;
use crate::object::Object;
use crate::writer::Writer;
use crate::{Elastic, Observation, query};

const COUNTED_HITS: u64 = 10_000;
/// A search starts again when a mapping changes under it.
const MOST_ATTEMPTS: usize = 8;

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
    root: Level,
    reads: Vec<Read>,
}

/// The answers to a search's leaves, and its scans.
type Reading<'a> = (Vec<&'a (TableAnswer, Route)>, Vec<TableScan>);

impl<'a> Search<'a> {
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
                query::Lowering { index, now }.query(json)
            })?;
            let whole = Scope::whole(index).with_buckets(!fallbacks.times_as_keys);
            scopes.extend(whole.narrowed(test).filter(|_| !index.name.is_empty()));
        }
        let counted =
            match options.get("track_total_hits").map(|_| options.flag("track_total_hits")) {
                None => Some(if self.total_as_integer { u64::MAX } else { COUNTED_HITS }),
                Some(Ok(tracks)) => (tracks == Some(true)).then_some(u64::MAX),
                Some(Err(_)) => {
                    options.integer("track_total_hits")?.and_then(|most| most.try_into().ok())
                }
            };
        let mut lowering = aggs::Lowering {
            indices,
            now,
            accuracy: self.accuracy,
            by_value: fallbacks.by_value,
            percentiles_by_value: fallbacks.percentiles_by_value,
            counts_apart: fallbacks.counts_apart,
            most_buckets,
            reads: Vec::new(),
        };
        let root = lowering.search(&scopes, aggs::inner_of("search", self.body)?)?;
        Ok(Lowered {
            scopes,
            hits: Hits::of(options, indices)?,
            counted,
            root,
            reads: lowering.reads,
        })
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
        if !self.root.is_empty() {
            self.root.write(&root, search.style, out.key("aggregations").raw("{"));
            out.raw("}");
        }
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

impl Elastic {
    pub(crate) fn search(&self, search: Search<'_>) -> Result<Found> {
        self.search_all(&[search]).swap_remove(0)
    }

    /// Equal leaves are read once, and those that need raw rows share a pass over them.
    pub(crate) fn search_all(&self, searches: &[Search<'_>]) -> Vec<Result<Found>> {
        let unsettled = || {
            Err(Error::new(
                503,
                "search_phase_execution_exception",
                "the mapping keeps changing: try again",
            ))
        };
        let mut outcomes = Vec::from_iter(searches.iter().map(|_| unsettled()));
        let mut pending =
            Vec::from_iter((0..searches.len()).map(|position| (position, Fallbacks::default())));
        for _ in 0..MOST_ATTEMPTS {
            if !pending.is_empty() {
                pending = self.attempt(searches, &pending, &mut outcomes);
            }
        }
        outcomes
    }

    /// Takes the positions of searches, and returns those to try again.
    fn attempt(
        &self,
        searches: &[Search<'_>],
        pending: &[(usize, Fallbacks)],
        outcomes: &mut [Result<Found>],
    ) -> Vec<(usize, Fallbacks)> {
        let (started, most_buckets) = (Instant::now(), self.most_buckets.load(Ordering::Relaxed));
        let resolve = |(position, _): &(usize, Fallbacks)| {
            self.catalog.resolve(searches[*position].target).map(or_absent)
        };
        let indices = Vec::from_iter(pending.iter().map(resolve));
        let lowered =
            Vec::from_iter(pending.iter().zip(&indices).map(|((position, fallbacks), indices)| {
                searches[*position].lower(
                    indices.as_ref().map_err(Error::clone)?,
                    *fallbacks,
                    most_buckets,
                )
            }));
        let without_hits = lowered.iter().flatten().filter(|lowered| lowered.hits.size == 0);
        let shared: IndexSet<_> = without_hits.flat_map(Lowered::leaves).collect();
        let together = self
            .engine
            .read_tables_together(&Vec::from_iter(shared.iter().copied().map(leaf)))
            .answers;
        let reading_took = started.elapsed();

        let mut again = Vec::new();
        for ((&(position, fallbacks), indices), lowered) in
            pending.iter().zip(&indices).zip(&lowered)
        {
            let (search, answering) = (&searches[position], Instant::now());
            let answer = || {
                let lowered = lowered.as_ref().map_err(Error::clone)?;
                let known = lowered
                    .leaves()
                    .map(|leaf| together[shared.get_index_of(leaf)?].as_ref())
                    .collect::<Option<_>>();
                let own;
                let reading = match known.filter(|_| lowered.hits.size == 0) {
                    Some(answers) => (answers, Vec::new()),
                    // Hits must be of the same commit as their total. This also tells why a leaf failed.
                    None => {
                        let scans = lowered
                            .scopes
                            .iter()
                            .filter(|_| lowered.hits.size > 0)
                            .map(|scope| (&*scope.index.name, scope.span));
                        let reading = self.engine.read_tables(
                            &Vec::from_iter(lowered.leaves().map(leaf)),
                            &Vec::from_iter(scans),
                        )?;
                        own = Vec::from_iter(
                            reading.answers.into_iter().map(|answer| (answer, reading.route)),
                        );
                        (own.iter().collect(), reading.scans)
                    }
                };
                let found = lowered.answer(search, &reading, most_buckets, started);
                let took = reading_took + answering.elapsed();
                self.observe(search, lowered, &reading, found.as_ref().ok(), took);
                found
            };
            match answer() {
                _ if indices.as_ref().is_ok_and(|indices| !self.catalog.are_current(indices)) => {
                    again.push((position, fallbacks))
                }
                Err(Fault::NeedsValues) => {
                    again.push((position, Fallbacks { by_value: true, ..fallbacks }))
                }
                Err(Fault::TooLarge(_)) if !fallbacks.times_as_keys => {
                    again.push((position, Fallbacks { times_as_keys: true, ..fallbacks }))
                }
                Err(Fault::TooLarge(error) | Fault::Failed(error)) => {
                    outcomes[position] = Err(error)
                }
                Ok(found) => outcomes[position] = Ok(found),
            }
        }
        again
    }

    fn observe(
        &self,
        search: &Search<'_>,
        lowered: &Lowered<'_>,
        (answers, _): &Reading<'_>,
        found: Option<&Found>,
        took: std::time::Duration,
    ) {
        if let Some((observer, route)) =
            self.observer.as_ref().zip(answers.iter().map(|(_, route)| *route).reduce(Route::and))
        {
            let mut text = Writer::default();
            text.raw("{")
                .key("index")
                .text(search.target.patterns)
                .key("body")
                .json(search.body)
                .raw("}");
            observer(Observation {
                search: &text.0,
                leaves: &Vec::from_iter(lowered.leaves().cloned()),
                now: search.now,
                took,
                route,
                reply: found.map(|found| (found.route, found.error_bound)),
            });
        }
    }
}

/// A search's leaves have absolute bounds, so any time will do.
fn leaf(aggregation: &Aggregation) -> Leaf<'_> {
    Leaf { aggregation, steps: Steps::at(Timestamp::EPOCH) }
}

pub fn or_absent(indices: Vec<Arc<Index>>) -> Vec<Arc<Index>> {
    if indices.is_empty() { vec![Arc::new(Index::absent())] } else { indices }
}
