//! Reads everything a request needs in one call, so that all of it comes from one snapshot.

use panewise_engine::{Engine, Leaf, Route, Selection};
use panewise_model::Steps;

use super::Evaluation;
use crate::Error;
use crate::tree::{RawSelection, Reads};

/// What one read gave. Its last user takes it, and earlier ones take copies.
#[derive(Default)]
pub struct Fetched<T> {
    content: T,
    uses_left: usize,
}

impl<T: Clone + Default> Fetched<T> {
    pub fn take(&mut self) -> T {
        self.uses_left = self.uses_left.saturating_sub(1);
        if self.uses_left == 0 { std::mem::take(&mut self.content) } else { self.content.clone() }
    }
}

impl Evaluation {
    pub fn read(engine: &Engine, reads: &Reads, request: Steps) -> Result<(Self, Route), Error> {
        // A read inside a subquery without steps is not made, and keeps no uses.
        let (mut leaves, mut leaf_uses) = (Vec::new(), Vec::new());
        for ((aggregation, timeline), uses) in &reads.leaves {
            let steps = timeline.steps(request)?;
            leaves.extend(steps.map(|steps| Leaf { aggregation, steps }));
            leaf_uses.push(steps.map(|_| *uses));
        }
        let (mut selections, mut selection_uses) = (Vec::new(), Vec::new());
        for ((RawSelection { source, filter, reach }, timeline), uses) in &reads.selections {
            let span = timeline.steps(request)?.map(|steps| reach.span(steps, request));
            selections.extend(span.map(|span| Selection { source, filter, span }));
            selection_uses.push(span.map(|_| *uses));
        }
        let reading = engine.read(&leaves, &selections)?;
        let answers = reading.answers.into_iter();
        let answers = answers.map(|mut answer| (answer.groups, answer.measures.swap_remove(0)));
        let leaves = distribute(&leaf_uses, answers);
        let selections = distribute(&selection_uses, reading.samples.into_iter());
        Ok((Self { request, leaves, selections }, reading.route))
    }
}

fn distribute<T: Default>(
    uses: &[Option<usize>],
    mut contents: impl Iterator<Item = T>,
) -> Vec<Fetched<T>> {
    let mut next = |uses_left| Some(Fetched { content: contents.next()?, uses_left });
    uses.iter().map(|uses| uses.and_then(&mut next).unwrap_or_default()).collect()
}
