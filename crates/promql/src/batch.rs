//! Queries that are read together, so that their leaves share scans.

use foldhash::HashMap;
use indexmap::IndexSet;
use panewise_engine::{Engine, Leaf, Reading, Route, Together};
use panewise_model::{Aggregation, Steps};

use crate::eval::Evaluation;
use crate::{Error, Query, Reply};

/// The leaves of some queries, as of one commit.
pub struct Batch<'q> {
    readings: HashMap<(&'q Aggregation, Steps), Reading>,
    /// As in [`Together`].
    pub scans: usize,
    pub groupings: usize,
}

impl<'q> Batch<'q> {
    pub fn read(engine: &Engine, queries: impl Iterator<Item = (&'q Query, Steps)>) -> Self {
        let leaves = queries.filter_map(|(query, steps)| query.leaves(steps)).flatten();
        let wanted: IndexSet<_> = leaves.map(|leaf| (leaf.aggregation, leaf.steps)).collect();
        let leaves = wanted.iter().map(|&(aggregation, steps)| Leaf { aggregation, steps });
        let Together { answers, scans, groupings } = engine.read_together(&Vec::from_iter(leaves));
        let answered = wanted.into_iter().zip(answers);
        let readings = answered.filter_map(|(leaf, reading)| Some((leaf, reading?))).collect();
        Self { readings, scans, groupings }
    }

    /// Takes the steps that the batch was read for. What it has not read, the query reads alone.
    pub fn answer(
        &self,
        engine: &Engine,
        query: &'q Query,
        steps: Steps,
        is_range: bool,
    ) -> Result<Reply, Error> {
        let readings = query.leaves(steps).and_then(|leaves| {
            let readings =
                leaves.iter().map(|leaf| self.readings.get(&(leaf.aggregation, leaf.steps)));
            readings.collect::<Option<Vec<_>>>()
        });
        let readings = readings.unwrap_or_default();
        let answers = || readings.iter().flat_map(|reading| &reading.answers);
        // What was noted about histograms may call for another read.
        let is_final = answers().all(|answer| answer.notes.is_empty());
        let route = readings.iter().map(|reading| reading.route).reduce(Route::and);
        let Some(route) = route.filter(|_| is_final) else {
            return if is_range {
                query.range(engine, steps)
            } else {
                query.instant(engine, steps.first)
            };
        };
        let mut evaluation = Evaluation::above(query.reads(), steps, answers().cloned().collect())?;
        evaluation.approximate = readings.iter().any(|reading| reading.approximate);
        match is_range {
            true => query.range_with(steps, evaluation, route),
            false => query.instant_with(steps.first, evaluation, route),
        }
    }
}
