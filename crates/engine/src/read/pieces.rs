//! Cuts each window of a read into stored cells and spans of raw data.

use std::ops::Range;
use std::sync::Arc;

use indexmap::IndexMap;
use panewise_model::{Layout, Span};

use super::Leaf;
use super::sharing::Unmerged;
use crate::timeline::Timeline;
use crate::views::answers::Recall;
use crate::views::level::{Page, locate};
use crate::views::store::Store;

/// Cells of one tile that go into the answer.
#[derive(Clone)]
pub struct Run {
    /// A position in [`Pieces::pages`], or `None` for the scan of [`Pieces::raw`].
    pub page: Option<usize>,
    pub slots: Range<usize>,
    /// Steps go each to their own step from this one on; panes all go to this one.
    pub step: usize,
}

#[derive(Clone, Default)]
pub struct Pieces {
    /// By level and tile number.
    pub pages: IndexMap<(usize, i64), Arc<Page>, foldhash::fast::RandomState>,
    pub raw: Vec<Span>,
    /// Those of one step are in time order.
    pub runs: Vec<Run>,
    pub unmerged: Option<Box<Unmerged>>,
}

impl Pieces {
    /// Every window from raw data.
    pub fn unserved(windows: &[Span], timeline: &Timeline) -> Self {
        let mut pieces = Self::default();
        for (step, window) in
            windows.iter().copied().enumerate().filter(|(_, window)| timeline.may_hold(*window))
        {
            pieces.push_raw_step(window, step);
        }
        pieces
    }

    /// For a view that serves the windows, which are in order.
    pub fn served(windows: &[Span], layout: Layout, store: &Store, timeline: &Timeline) -> Self {
        let mut pieces = Self::default();
        let (base, retained) = (store.base(), timeline.retained());
        let start = windows.first().map_or(retained.end, |window| window.start);
        let windows =
            windows.iter().copied().enumerate().filter(|(_, window)| window.overlaps(retained));
        if let Layout::Panes { .. } = layout {
            for (step, window) in windows {
                let window = Self::unexpired(window, store, timeline);
                pieces.cover(store, store.levels.len(), window, step, timeline);
            }
            return pieces;
        }
        let expired = if timeline.cuts_exactly() { timeline.expired() } else { Span::EMPTY };
        let holes = base.coverage.holes(Span::since(start));
        for (step, window) in windows {
            let slot = base.grid.slot(window.last());
            let (number, position) = locate(slot);
            if holes.overlaps(base.grid.span(slot..slot + 1)) || window.overlaps(expired) {
                pieces.push_raw_step(window, step);
            } else if let Some(page) = base.pages.get(&number) {
                let page = pieces.page((0, number), page);
                pieces.push_step(Some(page), position, step);
            }
        }
        pieces
    }

    /// The part of a window of panes that is read.
    pub(super) fn unexpired(window: Span, store: &Store, timeline: &Timeline) -> Span {
        let horizon = timeline.expired_before;
        let start =
            if timeline.cuts_exactly() { horizon } else { store.base().grid.floor(horizon) };
        window.intersect(Span::since(start))
    }

    /// Whether some of it is read from a view's cells.
    pub fn has_cells(&self) -> bool {
        !self.pages.is_empty() || self.unmerged.is_some()
    }

    /// Of a step view's read, whose first `whole_steps` it will answer. Leaves it with only the
    /// steps that no earlier read has answered.
    pub fn recall(
        &mut self,
        leaf: &Leaf<'_>,
        whole_steps: usize,
        layout: Layout,
        store: &Store,
        timeline: &Timeline,
    ) -> Recall {
        let is_of_steps = matches!(layout, Layout::Steps { .. });
        if !is_of_steps || leaf.span().overlaps(timeline.expired()) {
            return Recall::default();
        }
        let recall = store.answers.recall(leaf, whole_steps);
        if recall.steps > 0 {
            *self = Self::served(&leaf.after(recall.steps).windows(), layout, store, timeline);
        }
        recall
    }

    pub(super) fn page(&mut self, key: (usize, i64), page: &Arc<Page>) -> usize {
        let entry = self.pages.entry(key);
        let position = entry.index();
        entry.or_insert_with(|| Arc::clone(page));
        position
    }

    fn push_raw_step(&mut self, window: Span, step: usize) {
        self.push_step(None, self.raw.len(), step);
        self.raw.push(window);
    }

    fn push_step(&mut self, page: Option<usize>, slot: usize, step: usize) {
        match self.runs.last_mut() {
            Some(run)
                if run.page == page
                    && run.slots.end == slot
                    && run.step + run.slots.len() == step =>
            {
                run.slots.end += 1
            }
            _ => self.runs.push(Run { page, slots: slot..slot + 1, step }),
        }
    }

    /// Takes the complete panes of the widest of the first `levels`, and covers the rest likewise.
    pub(super) fn cover(
        &mut self,
        store: &Store,
        levels: usize,
        span: Span,
        step: usize,
        timeline: &Timeline,
    ) {
        if !timeline.may_hold(span) {
            return;
        }
        let Some(depth) = levels.checked_sub(1) else { return self.push_edge(span, step) };
        let level = &store.levels[depth];
        let whole = level.grid.span(level.grid.slots_within(span));
        let mut start = span.start;
        for complete in store.holes(depth, whole).gaps(whole) {
            self.cover(store, depth, Span::new(start, complete.start), step, timeline);
            for (number, page, slots) in level.pages_of(level.grid.slots_within(complete)) {
                let page = Some(self.page((depth, number), page));
                self.runs.push(Run { page, slots, step });
            }
            start = complete.end;
        }
        self.cover(store, depth, Span::new(start, span.end), step, timeline);
    }

    fn push_edge(&mut self, span: Span, step: usize) {
        // Later steps often end in the same open pane.
        if self.raw.last() != Some(&span) {
            self.raw.push(span);
        }
        self.runs.push(Run { page: None, slots: self.raw.len() - 1..self.raw.len(), step });
    }

    /// The first step that needs raw data from `span`.
    pub fn first_step_reading(&self, span: Span) -> Option<usize> {
        self.runs.iter().filter(|run| run.page.is_none()).find_map(|run| {
            let position = self.raw[run.slots.clone()].iter().position(|raw| raw.overlaps(span))?;
            Some(run.step + position)
        })
    }

    /// Orders ways to read the same leaf: least raw data first, then fewest cells.
    pub fn cost(&self, groups: usize) -> (i64, usize) {
        let raw =
            self.raw.iter().fold(0i64, |sum, span| sum.saturating_add(span.length().micros()));
        (raw, self.runs.iter().map(|run| run.slots.len()).sum::<usize>() * groups)
    }
}
