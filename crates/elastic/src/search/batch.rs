//! Reads the searches of one request together, and tries again those that need it.

use std::sync::atomic::Ordering;
use std::time::Instant;

use indexmap::IndexSet;
use panewise_engine::{Leaf, Route};
use panewise_model::{Aggregation, Steps, Timestamp};

use super::{Fallbacks, Found, Lowered, Reading, Search, or_absent};
use crate::aggs::Fault;
use crate::error::{Error, Result};
use crate::writer::{Writer, check_reply_size};
use crate::{Elastic, Observation};

/// A search starts again when a mapping changes under it, or when it needs one of the [`Fallbacks`].
const MOST_ATTEMPTS: usize = 8;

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
        let mut written: usize = outcomes.iter().flatten().map(|found| found.reply.0.len()).sum();
        for ((&(position, fallbacks), indices), lowered) in
            pending.iter().zip(&indices).zip(&lowered)
        {
            let (search, answering) = (&searches[position], Instant::now());
            let answer = || {
                check_reply_size(written)?;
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
                Ok(found) => {
                    written += found.reply.0.len();
                    outcomes[position] = Ok(found)
                }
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
