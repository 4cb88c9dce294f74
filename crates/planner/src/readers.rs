//! The queries to plan, and their leaves without duplicates.

use indexmap::IndexMap;
use panewise_model::{Aggregation, Duration, Schedule};

/// A query of any language, as its front end lowered it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Query {
    pub name: String,
    /// What it reads, and where the evaluation times of each leaf lie.
    pub leaves: Vec<(Aggregation, Schedule)>,
    /// How often it is read. A query that is asked once may use views, but none is built for it.
    pub every: Option<Duration>,
    /// The number of evaluation times in one read.
    pub points: u64,
    pub max_latency: Option<Duration>,
}

impl Query {
    pub(crate) fn reads_per_second(&self) -> f64 {
        self.every.map_or(0.0, |every| 1.0 / every.max(Duration::TICK).secs_f64())
    }
}

/// One leaf on one schedule, however many queries hold it.
#[derive(Debug)]
pub(crate) struct Reader<'a> {
    pub aggregation: &'a Aggregation,
    pub schedule: Schedule,
    pub points: u64,
    pub reads_per_second: f64,
    /// The first of its queries by name, or of those that repeat if any does.
    pub query: &'a Query,
}

impl Reader<'_> {
    pub fn repeats(&self) -> bool {
        self.reads_per_second > 0.0
    }

    /// From the first point of a read to its last.
    pub fn range(&self) -> Duration {
        self.schedule.step() * i64::try_from(self.points - 1).unwrap_or(i64::MAX)
    }

    /// How far before its evaluation time a read starts.
    pub fn reach(&self) -> Duration {
        let time = self.schedule.anchor();
        time - self.aggregation.window.at(time).start + self.range()
    }
}

pub(crate) struct Readers<'a> {
    pub queries: &'a [Query],
    pub distinct: Vec<Reader<'a>>,
    /// For each query, the reader of each of its leaves.
    pub of_query: Vec<Vec<usize>>,
    /// The positions of the queries, in the order of their names.
    pub by_name: Vec<usize>,
}

impl<'a> Readers<'a> {
    pub fn of(queries: &'a [Query]) -> Self {
        // Ties and rounding follow this order, so the order in the workload decides nothing.
        let mut by_name: Vec<_> = (0..queries.len()).collect();
        by_name.sort_by_key(|&position| &queries[position].name);

        let mut distinct = IndexMap::new();
        let mut of_query = vec![Vec::new(); queries.len()];
        for &position in &by_name {
            let query = &queries[position];
            for &(ref aggregation, schedule) in &query.leaves {
                let points = match schedule {
                    Schedule::Once(_) => 1,
                    Schedule::Every(_) => query.points.max(1),
                };
                let entry = distinct.entry((aggregation, schedule, points));
                of_query[position].push(entry.index());
                let unread = Reader { aggregation, schedule, points, reads_per_second: 0.0, query };
                let reader = entry.or_insert(unread);
                if !reader.repeats() && query.every.is_some() {
                    reader.query = query;
                }
                reader.reads_per_second += query.reads_per_second();
            }
        }
        Self { queries, distinct: distinct.into_values().collect(), of_query, by_name }
    }
}
