//! An aggregation over a derived source: its view's steps, and the others evaluated from its parts.

use std::ops::Range;

use panewise_model::Steps;
use panewise_summary::ABSENT;

use super::{Evaluated, Evaluation};
use crate::annotation::Annotations;
use crate::matrix::Matrix;
use crate::tree::Vector;

pub struct DerivedParts {
    pub recorded: Matrix,
    /// The steps that the view lacks, and what it takes to evaluate them.
    pub holes: Option<(Range<usize>, Evaluation)>,
}

impl DerivedParts {
    pub fn evaluate(
        self,
        unrecorded: &Vector,
        steps: Steps,
        annotations: &mut Annotations,
    ) -> Evaluated {
        let Self { recorded: mut whole, holes } = self;
        let Some((holes, mut evaluation)) = holes else { return Ok(whole) };
        let fresh = evaluation.vector(unrecorded, steps.part(holes.clone()))?;
        annotations.merge(evaluation.annotations);
        if holes.len() == steps.count {
            return Ok(fresh);
        }
        whole.rows_mut().for_each(|row| row[holes.clone()].fill(ABSENT));
        let recorded_rows = whole.labels.len();
        for (labels, values) in fresh.labels.iter().zip(fresh.rows()) {
            let row = match whole.labels[..recorded_rows].binary_search(labels) {
                Ok(row) => whole.row_mut(row),
                Err(_) => whole.push(labels.clone())?,
            };
            row[holes.clone()].copy_from_slice(values);
        }
        Ok(Matrix { histograms: fresh.histograms, ..whole })
    }
}
