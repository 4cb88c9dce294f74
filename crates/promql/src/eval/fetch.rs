//! Reads everything a request needs in one call, so that all of it comes from one snapshot.

use std::ops::Range;

use panewise_engine::{Answer, Engine, Leaf, PinnedRead, Recorded, Route, Selection, Snapshot};
use panewise_model::{SeriesFunction, Statistic, Steps};
use panewise_summary::Note;

use super::derived::DerivedParts;
use super::{Evaluation, matrix};
use crate::Error;
use crate::annotation::Annotations;
use crate::matrix::Matrix;
use crate::tree::{DerivedRead, RawSelection, Reads};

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
        crate::fill::fill_for(engine, reads, request)?;
        let pinned = Pinned::new(&engine.snapshot(), reads, request)?;
        let (mut evaluation, mut route) = pinned.finish()?;
        if evaluation.sums_what_does_not_add(reads) {
            let reads = reads.clone().summing_each_series();
            let pinned = Pinned::new(&engine.snapshot(), &reads, request)?;
            (evaluation, route) = pinned.finish()?;
        }
        evaluation.annotations.merge(reads.annotations.clone());
        Ok((evaluation, route))
    }

    /// A series whose own samples do not add up is left out of a sum of sums, and the others stay.
    /// A sum of all samples at once cannot tell which series those are.
    fn sums_what_does_not_add(&self, reads: &Reads) -> bool {
        let is_mixed = |fetched: &Fetched<Answer>| {
            let mut notes = fetched.content.notes.iter();
            notes.any(|(_, notes)| notes.has(Note::MixedTypes) || notes.has(Note::MixedSchemas))
        };
        let mut leaves = reads.leaves.keys().zip(&self.leaves);
        let mut derived = reads.derived.iter().zip(&self.derived);
        leaves.any(|((leaf, _), fetched)| leaf.per_series.is_none() && is_mixed(fetched))
            || derived.any(|(read, parts)| {
                let holes = parts.as_ref().and_then(|parts| parts.holes.as_ref());
                holes.is_some_and(|(_, holes)| holes.sums_what_does_not_add(&read.reads))
            })
    }

    /// `count_values` counts histograms too, and the states that stand in for it hold only floats.
    pub fn leaves_histograms_uncounted(&self, reads: &Reads) -> bool {
        reads.leaves.keys().zip(&self.leaves).any(|((leaf, _), fetched)| {
            matches!(leaf.measures[0].statistic, Statistic::Distinct | Statistic::Frequent(_))
                && fetched.content.notes.iter().any(|(_, notes)| notes.has(Note::Ignored))
        })
    }

    /// Takes an answer for each of [`Reads::all_leaves`].
    pub fn above(reads: &Reads, request: Steps, answers: Vec<Answer>) -> Result<Self, Error> {
        let mut answers = answers.into_iter();
        let mut derived = Vec::new();
        for read in &reads.derived {
            let recorded = read
                .timeline
                .steps(request)?
                .and_then(|steps| Some(matrix(answers.next()?, steps)));
            derived.push(recorded.map(|recorded| DerivedParts { recorded, holes: None }));
        }
        let leaves = distribute(&reads.leaves_at(request)?.1, answers);
        Ok(Self {
            request,
            leaves,
            selections: Vec::new(),
            derived,
            approximate: false,
            annotations: reads.annotations.clone(),
        })
    }
}

impl Reads {
    fn summing_each_series(mut self) -> Self {
        for ((mut leaf, timeline), uses) in std::mem::take(&mut self.leaves) {
            if leaf.measures[0].statistic == Statistic::Sum {
                leaf.per_series.get_or_insert(SeriesFunction::OverTime(Statistic::Sum));
            }
            self.leaves.insert((leaf, timeline), uses);
        }
        for read in &mut self.derived {
            read.reads = std::mem::take(&mut read.reads).summing_each_series();
        }
        self
    }

    /// The leaves to read, and each one's uses. One in a subquery without steps is not read.
    fn leaves_at(&self, request: Steps) -> Result<(Vec<Leaf<'_>>, Vec<Option<usize>>), Error> {
        let (mut leaves, mut leaf_uses) = (Vec::new(), Vec::new());
        for ((aggregation, timeline), uses) in &self.leaves {
            let steps = timeline.steps(request)?;
            leaves.extend(steps.map(|steps| Leaf { aggregation, steps }));
            leaf_uses.push(steps.map(|_| *uses));
        }
        Ok((leaves, leaf_uses))
    }

    /// Those over derived sources, then the others.
    pub fn all_leaves(&self, request: Steps) -> Result<Vec<Leaf<'_>>, Error> {
        let mut leaves = Vec::new();
        for read in &self.derived {
            leaves.extend(read.leaf(request)?);
        }
        leaves.extend(self.leaves_at(request)?.0);
        Ok(leaves)
    }
}

impl DerivedRead {
    /// `None` in a subquery without steps.
    pub fn leaf(&self, request: Steps) -> Result<Option<Leaf<'_>>, Error> {
        let steps = self.timeline.steps(request)?;
        Ok(steps.map(|steps| Leaf { aggregation: &self.aggregation, steps }))
    }
}

/// What was pinned of the engine's data under its lock.
struct Pinned<'q> {
    request: Steps,
    leaves: Vec<Leaf<'q>>,
    leaf_uses: Vec<Option<usize>>,
    selection_uses: Vec<Option<usize>>,
    read: PinnedRead,
    derived: Vec<Option<PinnedDerived<'q>>>,
}

struct PinnedDerived<'q> {
    leaf: Leaf<'q>,
    recorded: Option<(Recorded, Route)>,
    holes: Option<(Range<usize>, Pinned<'q>)>,
}

impl<'q> Pinned<'q> {
    fn new(snapshot: &Snapshot<'_>, reads: &'q Reads, request: Steps) -> Result<Self, Error> {
        let (leaves, leaf_uses) = reads.leaves_at(request)?;
        let (mut selections, mut selection_uses) = (Vec::new(), Vec::new());
        for ((RawSelection { source, filter, reach }, timeline), uses) in &reads.selections {
            let span = timeline.steps(request)?.map(|steps| reach.span(steps, request));
            selections.extend(span.map(|span| Selection { source, filter, span }));
            selection_uses.push(span.map(|_| *uses));
        }
        let derived = reads.derived.iter().map(|read| {
            let Some(leaf) = read.leaf(request)? else { return Ok(None) };
            let (steps, recorded) = (leaf.steps, snapshot.recorded(&leaf));
            let holes =
                recorded.as_ref().map_or(0..steps.count, |(recorded, _)| recorded.holes.clone());
            let parts = (!holes.is_empty())
                .then(|| Self::new(snapshot, &read.reads, steps.part(holes.clone())));
            let holes = parts.transpose()?.map(|parts| (holes, parts));
            Ok(Some(PinnedDerived { leaf, recorded, holes }))
        });
        let derived = derived.collect::<Result<_, Error>>()?;
        let read = snapshot.pin(&leaves, &selections)?;
        Ok(Self { request, leaves, leaf_uses, selection_uses, read, derived })
    }

    fn finish(self) -> Result<(Evaluation, Route), Error> {
        let mut routes = Vec::from_iter(self.read.route);
        let mut derived = Vec::new();
        for pinned in self.derived {
            let (parts, route) = pinned.map(PinnedDerived::finish).transpose()?.unzip();
            derived.push(parts);
            routes.extend(route);
        }
        let reading = self.read.finish(&self.leaves)?;
        let leaves = distribute(&self.leaf_uses, reading.answers.into_iter());
        let selections = distribute(&self.selection_uses, reading.samples.into_iter());
        let route = routes.into_iter().reduce(Route::and).unwrap_or(reading.route);
        Ok((
            Evaluation {
                request: self.request,
                leaves,
                selections,
                derived,
                approximate: reading.approximate,
                annotations: Annotations::default(),
            },
            route,
        ))
    }
}

impl PinnedDerived<'_> {
    fn finish(self) -> Result<(DerivedParts, Route), Error> {
        let Self { leaf, recorded, holes } = self;
        let (mut parts, mut route) =
            (DerivedParts { recorded: Matrix::empty(leaf.steps.count), holes: None }, Route::Raw);
        if let Some((holes, pinned)) = holes {
            let (evaluation, of_holes) = pinned.finish()?;
            (parts.holes, route) = (Some((holes, evaluation)), of_holes);
        }
        if let Some((recorded, of_both)) = recorded {
            (parts.recorded, route) = (matrix(recorded.answer(&leaf)?, leaf.steps), of_both);
        }
        Ok((parts, route))
    }
}

fn distribute<T: Default>(
    uses: &[Option<usize>],
    mut contents: impl Iterator<Item = T>,
) -> Vec<Fetched<T>> {
    let mut next = |uses_left| Some(Fetched { content: contents.next()?, uses_left });
    uses.iter().map(|uses| uses.and_then(&mut next).unwrap_or_default()).collect()
}
