//! Reads of recordings. What one lacks is its supplier's to compute.

use std::ops::Range;

use panewise_model::{Edges, Span, serves};

use super::assemble::Assembly;
use super::metric_answer;
use super::metrics::Plan;
use super::pieces::Pieces;
use super::{Answer, Leaf};
use crate::timeline::Timeline;
use crate::{ReadError, Recording};

/// What a read has pinned of a recording.
pub struct Recorded {
    plan: Plan,
    /// The share of the view's groups that it reads.
    pub(crate) share: f64,
    /// From the first step that is missing to the last; the answer is whole outside them.
    pub holes: Range<usize>,
}

impl Recording {
    /// `None` if it does not serve the leaf.
    pub fn pin(&self, leaf: &Leaf<'_>) -> Option<Recorded> {
        let read = serves(&self.view, leaf.aggregation, leaf.steps.into(), Edges::Refused).ok()?;
        // An expression can have a value where its metrics have none.
        let all_time = Timeline { data: Span::ALL, ..Timeline::default() };
        let mut pieces = Pieces::served(&leaf.windows(), self.view.layout, &self.store, &all_time);
        let missing = pieces.runs.iter().filter(|run| run.page.is_none());
        let holes = missing
            .map(|run| run.step..run.step + run.slots.len())
            .reduce(|first, last| first.start..last.end)
            .unwrap_or_default();
        let rollup =
            self.groups.rollup(&read.residual, &leaf.aggregation.keys, Ok::<_, ()>).ok()?;
        let whole_steps = if holes.is_empty() { leaf.steps.count } else { holes.start };
        let recall = pieces.recall(leaf, whole_steps, self.view.layout, &self.store, &all_time);
        let share = rollup.sources.len() as f64 / self.group_count().max(1) as f64;
        let (kinds, states) = (self.view.kinds(), read.states);
        let assembly = Assembly { rollup, pieces, kinds, states, in_panes: false };
        Some(Recorded { plan: Plan::stored(assembly, recall), share, holes })
    }
}

impl Recorded {
    pub fn answer(self, leaf: &Leaf<'_>) -> Result<Answer, ReadError> {
        metric_answer::answer(leaf, vec![self.plan])
    }
}
