//! A query, ready to be evaluated at any times.

use std::sync::atomic::AtomicBool;

use indexmap::IndexSet;
use panewise_engine::{Answer, Engine, Leaf, Route};
use panewise_model::{Accuracy, Aggregation, Schedule, Steps, Timestamp};

use crate::eval::Evaluation;
use crate::lower::{Subqueries, Timing};
use crate::matrix::Matrix;
use crate::reply::Body;
use crate::syntax::Extent;
use crate::tree::{Reads, Root};
use crate::{Error, Input, Invalid, Reply, accuracy, lower, timeline};

/// Parsed and lowered, with no time bounds.
#[derive(Debug)]
pub struct Query {
    root: Root,
    reads: Reads,
    timing: Timing,
    /// The text of an open query, which is lowered again for each request.
    open_text: Option<Box<str>>,
    /// If sketches may answer it: its error bound, and the same query without one.
    estimated: Option<(f64, Box<Self>)>,
    /// For its server to note whether it was last answered in next to no time.
    pub was_brief: AtomicBool,
}

impl Query {
    pub fn parse(text: &str) -> Result<Self, Error> {
        Self::lower(text, Extent::default())
    }

    /// Its result may be off by the `target`, wherever a rule proves that a sketch keeps it.
    pub fn parse_within(text: &str, target: Accuracy) -> Result<Self, Error> {
        let exact = Self::parse(text)?;
        let Some(bound) = target.error().filter(|_| !exact.timing.is_open) else {
            return Ok(exact);
        };
        let (root, mut reads, timing) = lower::lower(text, Extent::default(), true)?;
        if !accuracy::assign(&root, &mut reads, target) {
            return Ok(exact);
        }
        let (estimated, was_brief) = (Some((bound, Box::new(exact))), false.into());
        Ok(Self { root, reads, timing, open_text: None, estimated, was_brief })
    }

    /// The same query without an accuracy target.
    pub fn into_exact(self) -> Self {
        if let Some((_, exact)) = self.estimated { *exact } else { self }
    }

    pub(crate) fn reads(&self) -> &Reads {
        &self.reads
    }

    fn lower(text: &str, extent: Extent) -> Result<Self, Error> {
        let (root, reads, timing) = lower::lower(text, extent, false)?;
        Ok(Self {
            root,
            reads,
            timing,
            open_text: timing.is_open.then(|| text.into()),
            estimated: None,
            was_brief: false.into(),
        })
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

    /// `None` if they are not known by name.
    pub fn inputs(&self, steps: Steps) -> Option<Vec<Input<'_>>> {
        self.reads.inputs(steps).filter(|_| !self.timing.is_open)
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
        self.range_with(steps, Evaluation::above(&self.reads, steps, answers)?, route)
    }

    pub fn instant(&self, engine: &Engine, time: Timestamp) -> Result<Reply, Error> {
        let steps = Steps::at(time);
        if let Some(text) = &self.open_text {
            return Self::lower(text, steps.into())?.instant(engine, time);
        }
        let (query, evaluation, route) = self.read(engine, steps)?;
        query.instant_with(time, evaluation, route)
    }

    /// With the query whose leaves were read.
    fn read(&self, engine: &Engine, steps: Steps) -> Result<(&Self, Evaluation, Route), Error> {
        let (evaluation, route) = Evaluation::read(engine, &self.reads, steps)?;
        match &self.estimated {
            Some((_, exact)) if evaluation.leaves_histograms_uncounted(&self.reads) => {
                exact.read(engine, steps)
            }
            _ => Ok((self, evaluation, route)),
        }
    }

    fn reply(&self, body: Body, evaluation: Evaluation, route: Route) -> Reply {
        let bound = self.estimated.as_ref().map(|(bound, _)| *bound);
        let error_bound = bound.filter(|_| evaluation.approximate);
        Reply { route, error_bound, body, annotations: evaluation.annotations }
    }

    pub(crate) fn instant_with(
        &self,
        time: Timestamp,
        mut evaluation: Evaluation,
        route: Route,
    ) -> Result<Reply, Error> {
        let steps = Steps::at(time);
        let body = match &self.root {
            Root::Scalar(scalar) => Body::Scalar(time, evaluation.scalar(scalar, steps)?[0]),
            Root::Vector(vector) => Body::Vector(time, evaluation.vector(vector, steps)?),
            Root::Range(range) => Body::Samples(evaluation.samples(range, steps)?),
            Root::Text(text) => Body::Text(time, text.clone()),
        };
        Ok(self.reply(body, evaluation, route))
    }

    pub fn range(&self, engine: &Engine, steps: Steps) -> Result<Reply, Error> {
        if let Some(text) = self.open_text.as_ref().filter(|_| steps.count > 0) {
            return Self::lower(text, steps.into())?.range(engine, steps);
        }
        self.check_range(steps)?;
        let (query, evaluation, route) = self.read(engine, steps)?;
        query.range_with(steps, evaluation, route)
    }

    /// Refuses what can be refused before anything is read.
    pub(crate) fn check_range(&self, steps: Steps) -> Result<(), Error> {
        if steps.count == 0 {
            return Err(Invalid::EmptyRange.into());
        }
        timeline::bounded(steps)?;
        match self.root {
            Root::Scalar(_) | Root::Vector(_) => Ok(()),
            Root::Range(_) => Err(Invalid::NotForRange("range vector").into()),
            Root::Text(_) => Err(Invalid::NotForRange("string").into()),
        }
    }

    pub(crate) fn range_with(
        &self,
        steps: Steps,
        mut evaluation: Evaluation,
        route: Route,
    ) -> Result<Reply, Error> {
        self.check_range(steps)?;
        let matrix = match &self.root {
            Root::Scalar(scalar) => Matrix::unlabelled(evaluation.scalar(scalar, steps)?),
            Root::Vector(vector) => evaluation.vector(vector, steps)?,
            Root::Range(_) | Root::Text(_) => Matrix::empty(steps.count),
        };
        Ok(self.reply(Body::Matrix(steps, matrix), evaluation, route))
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
