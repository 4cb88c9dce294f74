//! A query, ready to be evaluated at any times.

use panewise_engine::Engine;
use panewise_model::{Aggregation, Schedule, Steps, Timestamp};

use crate::eval::Evaluation;
use crate::matrix::Matrix;
use crate::reply::Body;
use crate::tree::{Reads, Root};
use crate::{Error, Invalid, Reply, lower, timeline};

/// Parsed and lowered, with no time bounds.
#[derive(Debug)]
pub struct Query {
    root: Root,
    reads: Reads,
}

impl Query {
    pub fn parse(text: &str) -> Result<Self, Error> {
        let (root, reads) = lower::lower(text)?;
        Ok(Self { root, reads })
    }

    /// Its leaves, and when each is read if the query is evaluated on `schedule`.
    pub fn readers(&self, schedule: Schedule) -> Vec<(Aggregation, Schedule)> {
        let mut readers = Vec::new();
        for (aggregation, timeline) in self.reads.leaves.keys() {
            let reader = (aggregation.clone(), timeline.schedule(schedule));
            if !readers.contains(&reader) {
                readers.push(reader);
            }
        }
        readers
    }

    pub fn instant(&self, engine: &Engine, time: Timestamp) -> Result<Reply, Error> {
        let steps = Steps::at(time);
        let (mut evaluation, route) = Evaluation::read(engine, &self.reads, steps)?;
        let body = match &self.root {
            Root::Scalar(scalar) => Body::Scalar(time, evaluation.scalar(scalar, steps)?[0]),
            Root::Vector(vector) => Body::Vector(time, evaluation.vector(vector, steps)?),
            Root::Range(range) => Body::Samples(evaluation.samples(range, steps)?),
            Root::Text(text) => Body::Text(time, text.clone()),
        };
        Ok(Reply { route, body })
    }

    pub fn range(&self, engine: &Engine, steps: Steps) -> Result<Reply, Error> {
        if steps.count == 0 {
            return Err(Invalid::EmptyRange.into());
        }
        let steps = timeline::bounded(steps)?;
        let read = || Evaluation::read(engine, &self.reads, steps);
        let (matrix, route) = match &self.root {
            Root::Scalar(scalar) => {
                let (mut evaluation, route) = read()?;
                (Matrix::unlabelled(evaluation.scalar(scalar, steps)?), route)
            }
            Root::Vector(vector) => {
                let (mut evaluation, route) = read()?;
                (evaluation.vector(vector, steps)?, route)
            }
            Root::Range(_) => return Err(Invalid::NotForRange("range vector").into()),
            Root::Text(_) => return Err(Invalid::NotForRange("string").into()),
        };
        Ok(Reply { route, body: Body::Matrix(steps, matrix) })
    }
}
