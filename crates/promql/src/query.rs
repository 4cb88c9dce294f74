//! A query, ready to be evaluated at any times.

use indexmap::IndexSet;
use panewise_engine::{Answer, Engine, Leaf, Route};
use panewise_model::{Aggregation, Schedule, Steps, Timestamp};

use crate::eval::Evaluation;
use crate::lower::{Subqueries, Timing};
use crate::matrix::Matrix;
use crate::reply::Body;
use crate::syntax::Extent;
use crate::tree::{Reads, Root};
use crate::{Error, Invalid, Reply, lower, timeline};

/// Parsed and lowered, with no time bounds.
#[derive(Debug)]
pub struct Query {
    root: Root,
    reads: Reads,
    timing: Timing,
    /// The text of an open query, which is lowered again for each request.
    open_text: Option<Box<str>>,
}

impl Query {
    pub fn parse(text: &str) -> Result<Self, Error> {
        Self::lower(text, Extent::default())
    }

    fn lower(text: &str, extent: Extent) -> Result<Self, Error> {
        let (root, reads, timing) = lower::lower(text, extent)?;
        Ok(Self { root, reads, timing, open_text: timing.is_open.then(|| text.into()) })
    }

    /// An open query as it is on a schedule, if its step is all that it needs.
    fn on(text: &str, schedule: Schedule) -> Option<Self> {
        let extent = Extent { step: Some(schedule.step()), range: None };
        Self::lower(text, extent).ok().filter(|query| !query.timing.is_open)
    }

    /// Its leaves, and when each is read if the query is evaluated on `schedule`.
    pub fn readers(&self, schedule: Schedule) -> Vec<(Aggregation, Schedule)> {
        if let Some(text) = &self.open_text {
            return Self::on(text, schedule).map_or(Vec::new(), |query| query.readers(schedule));
        }
        let derived = self.reads.derived.iter();
        let derived =
            derived.map(|read| (read.aggregation.clone(), read.timeline.schedule(schedule)));
        distinct(derived.chain(self.reads.readers(schedule)))
    }

    /// As [`Self::readers`], with what a derived source is computed from in its place. Without raw
    /// data only those can have views.
    pub fn stored_readers(&self, schedule: Schedule) -> Vec<(Aggregation, Schedule)> {
        if let Some(text) = &self.open_text {
            return Self::on(text, schedule)
                .map_or(Vec::new(), |query| query.stored_readers(schedule));
        }
        let derived = self.reads.derived.iter();
        let parts = derived.flat_map(|read| read.reads.readers(read.timeline.schedule(schedule)));
        distinct(parts.chain(self.reads.readers(schedule)))
    }

    /// Whether its value at a step depends only on that step's time and on the data up to it.
    pub fn is_step_local(&self) -> bool {
        self.timing.is_step_local && !self.timing.is_open
    }

    pub fn subqueries(&self) -> Subqueries {
        self.timing.subqueries
    }

    /// What [`Self::range_above`] needs answered; `None` if the query reads samples too.
    pub fn leaves(&self, steps: Steps) -> Option<Vec<Leaf<'_>>> {
        self.reads
            .all_leaves(steps)
            .ok()
            .filter(|_| self.reads.selections.is_empty() && !self.timing.is_open)
    }

    /// Evaluates the remainder above an answer for each of [`Self::leaves`].
    pub fn range_above(
        &self,
        steps: Steps,
        answers: Vec<Answer>,
        route: Route,
    ) -> Result<Reply, Error> {
        self.range_with(steps, || Ok((Evaluation::above(&self.reads, steps, answers)?, route)))
    }

    pub fn instant(&self, engine: &Engine, time: Timestamp) -> Result<Reply, Error> {
        let steps = Steps::at(time);
        if let Some(text) = &self.open_text {
            return Self::lower(text, steps.into())?.instant(engine, time);
        }
        let (mut evaluation, route) = Evaluation::read(engine, &self.reads, steps)?;
        let body = match &self.root {
            Root::Scalar(scalar) => Body::Scalar(time, evaluation.scalar(scalar, steps)?[0]),
            Root::Vector(vector) => Body::Vector(time, evaluation.vector(vector, steps)?),
            Root::Range(range) => Body::Samples(evaluation.samples(range, steps)?),
            Root::Text(text) => Body::Text(time, text.clone()),
        };
        Ok(Reply { route, body, annotations: evaluation.annotations })
    }

    pub fn range(&self, engine: &Engine, steps: Steps) -> Result<Reply, Error> {
        if let Some(text) = self.open_text.as_ref().filter(|_| steps.count > 0) {
            return Self::lower(text, steps.into())?.range(engine, steps);
        }
        self.range_with(steps, || Evaluation::read(engine, &self.reads, steps))
    }

    fn range_with(
        &self,
        steps: Steps,
        read: impl FnOnce() -> Result<(Evaluation, Route), Error>,
    ) -> Result<Reply, Error> {
        if steps.count == 0 {
            return Err(Invalid::EmptyRange.into());
        }
        let steps = timeline::bounded(steps)?;
        let (matrix, evaluation, route) = match &self.root {
            Root::Scalar(scalar) => {
                let (mut evaluation, route) = read()?;
                (Matrix::unlabelled(evaluation.scalar(scalar, steps)?), evaluation, route)
            }
            Root::Vector(vector) => {
                let (mut evaluation, route) = read()?;
                (evaluation.vector(vector, steps)?, evaluation, route)
            }
            Root::Range(_) => return Err(Invalid::NotForRange("range vector").into()),
            Root::Text(_) => return Err(Invalid::NotForRange("string").into()),
        };
        Ok(Reply { route, body: Body::Matrix(steps, matrix), annotations: evaluation.annotations })
    }
}

impl Reads {
    fn readers(&self, schedule: Schedule) -> impl Iterator<Item = (Aggregation, Schedule)> {
        self.leaves.keys().map(move |(leaf, timeline)| (leaf.clone(), timeline.schedule(schedule)))
    }
}

fn distinct<T: std::hash::Hash + Eq>(items: impl Iterator<Item = T>) -> Vec<T> {
    items.collect::<IndexSet<_>>().into_iter().collect()
}
