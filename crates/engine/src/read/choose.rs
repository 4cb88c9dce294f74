//! Picks the view that answers a leaf, or says when one could.

use panewise_model::{Bound, Duration, Edges, Grid, Read, Span, Steps, Timestamp, serves};

use super::Leaf;
use super::pieces::Pieces;
use crate::ReadError;
use crate::maintain::UNSETTLED;
use crate::source::SourceState;
use crate::timeline::Timeline;
use crate::views::kept::KeptView;

pub struct Choice<'a> {
    pub view: &'a KeptView,
    pub read: Read,
    pub pieces: Pieces,
}

impl Choice<'_> {
    /// A read of a few groups scans their newest slots sooner than those of all groups are stored.
    pub fn is_worth_refreshing(&self, leaf: &Leaf<'_>, timeline: &Timeline) -> bool {
        let Self { view, read, pieces } = self;
        let Some(oldest) = pieces.raw.first() else { return false };
        let rollup = || view.groups.rollup(&read.residual, &leaf.aggregation.keys, Ok::<_, ()>);
        oldest.end < timeline.clock - UNSETTLED
            || rollup().is_ok_and(|rollup| view.groups.are_many(rollup.sources.len()))
    }
}

impl SourceState {
    /// The cheapest view that serves and needs no raw data that was dropped.
    pub(super) fn choose(&self, leaf: &Leaf<'_>, windows: &[Span]) -> Option<Choice<'_>> {
        let choices = self.readable_views().iter().filter_map(|view| {
            let read =
                serves(&view.definition, leaf.aggregation, leaf.steps.into(), Edges::FromRawData)
                    .ok()?;
            let pieces =
                Pieces::served(windows, view.definition.layout, &view.store.read(), &self.timeline);
            pieces.first_step_reading(self.timeline.dropped()).is_none().then_some(Choice {
                view,
                read,
                pieces,
            })
        });
        choices.min_by_key(|choice| choice.pieces.cost(choice.view.groups.index.len()))
    }

    pub(super) fn unanswerable(&self, leaf: &Leaf<'_>, time: Timestamp) -> ReadError {
        let first_with_raw_data =
            time + (self.timeline.dropped().end - leaf.aggregation.window.at(time).start);
        let nearest = self.answerable_near(leaf, [time, first_with_raw_data.min(Timestamp::MAX)]);
        ReadError::Unanswerable { what: leaf.aggregation.to_string(), time, nearest }
    }

    /// Of the `hints` and the views' points around them, the answerable times next to the first.
    pub(super) fn answerable_near(&self, leaf: &Leaf<'_>, hints: [Timestamp; 2]) -> Vec<Timestamp> {
        let seconds = Grid::new(Duration::from_secs(1), Duration::ZERO);
        let grids = self.views.iter().map(|view| aligned_times(view, leaf)).chain([seconds]);
        let around = grids.flat_map(|grid| {
            hints.map(|hint| [grid.floor(hint), grid.point(grid.next_slot(hint))])
        });
        let answerable = around.flatten().filter(|time| {
            let instant = Leaf { steps: Steps::at(*time), ..*leaf };
            let window = instant.span();
            let has_data = !window.overlaps(self.timeline.dropped())
                || self.choose(&instant, &[window]).is_some();
            has_data && !self.timeline.incomplete.overlaps(window)
        });
        let (before, after): (Vec<_>, Vec<_>) = answerable.partition(|time| *time <= hints[0]);
        before.into_iter().max().into_iter().chain(after.into_iter().min()).collect()
    }
}

/// The evaluation times at which the sliding bound of the leaf's window is one of the view's.
pub fn aligned_times(view: &KeptView, leaf: &Leaf<'_>) -> Grid {
    let (layout, window) = (view.definition.layout, leaf.aggregation.window);
    let offset = match (window.start, window.end) {
        (_, Bound::Relative(offset)) | (Bound::Relative(offset), _) => offset,
        _ => Duration::ZERO,
    };
    Grid::new(layout.grid().step(), layout.window(0).end - Timestamp::EPOCH - offset)
}
