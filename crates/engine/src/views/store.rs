//! A view's cells at every level, and what is known to be out of date.

use std::collections::BTreeMap;
use std::ops::Range;

use foldhash::HashSet;
use panewise_model::{Coverage, Layout, Span, StateKind, Timestamp};

use super::level::{Level, locate};
use super::tile::Tile;
use crate::StorageError;
use crate::index::Id;

pub struct Store {
    layout: Layout,
    /// The view's own grid first, then each wider one.
    pub levels: Vec<Level>,
    /// The groups that may be out of date in dirty slots. The others are current.
    pub dirty_groups: HashSet<Id>,
    /// Slots that are being computed without the lock, until a write outdates that work.
    pub filling: Option<Span>,
}

impl Store {
    /// Nothing is known of the slots that read `unread`, and all others are empty.
    pub fn new(layout: Layout, unread: Span) -> Self {
        let level =
            |grid| Level { grid, coverage: Coverage::without(Span::EMPTY), pages: BTreeMap::new() };
        let levels = layout.levels().into_iter().map(level).collect();
        let mut store = Self { layout, levels, dirty_groups: HashSet::default(), filling: None };
        if !unread.is_empty() {
            store.mark_missing(layout.slots_reading(unread));
        }
        store
    }

    pub fn base(&self) -> &Level {
        &self.levels[0]
    }

    pub fn mark_missing(&mut self, slots: Range<i64>) {
        let span = self.outdate(slots);
        self.levels[0].coverage.mark_missing(span);
    }

    pub fn mark_dirty(&mut self, slots: Range<i64>) {
        let span = self.outdate(slots);
        self.levels[0].coverage.mark_dirty(span);
    }

    /// Withdraws whatever was derived from `slots`, and returns their span.
    fn outdate(&mut self, slots: Range<i64>) -> Span {
        let span = self.base().grid.span(slots);
        self.filling.take_if(|filling| filling.overlaps(span));
        for wider in self.levels[1..].iter_mut().filter(|_| !span.is_empty()) {
            wider.coverage.mark_missing(wider.grid.span(wider.grid.slots_touching(span)));
        }
        span
    }

    /// Stores the scan of some slots of one tile, for all groups or only those given.
    pub fn install(
        &mut self,
        kinds: &[StateKind],
        slots: Range<i64>,
        groups: Option<&HashSet<Id>>,
        fresh: &Tile,
    ) -> Result<(), StorageError> {
        let chosen = |group| groups.is_none_or(|groups| groups.contains(&group));
        self.levels[0].replace(kinds, slots, chosen, fresh)?;
        if self.base().coverage.dirty().is_empty() {
            self.dirty_groups.clear();
        }
        Ok(())
    }

    /// Merges each missing wider pane inside `within` whose narrower panes are all complete.
    pub fn widen(&mut self, kinds: &[StateKind], within: Span) -> Result<(), StorageError> {
        for depth in 1..self.levels.len() {
            let ([.., narrow], [wide, ..]) = self.levels.split_at_mut(depth) else { continue };
            let missing: Vec<_> = wide.coverage.missing().within(within).collect();
            let ready: Vec<_> =
                missing.iter().flat_map(|span| narrow.coverage.holes(*span).gaps(*span)).collect();
            let grid = wide.grid;
            for slot in ready.into_iter().flat_map(|span| grid.slots_within(span)) {
                let merged =
                    narrow.reduce(kinds, narrow.grid.slots_within(grid.span(slot..slot + 1)))?;
                wide.replace(kinds, slot..slot + 1, |_| true, &merged)?;
            }
        }
        Ok(())
    }

    /// Drops the tiles whose windows all end before `time`.
    pub fn expire(&mut self, time: Timestamp) {
        let first_needed =
            self.layout.grid().point(self.layout.slots_reading(Span::since(time)).start);
        for level in &mut self.levels {
            let slot = level.grid.slot(first_needed);
            level.pages = level.pages.split_off(&locate(slot).0);
            level.coverage.mark_complete(Span::before(level.grid.point(slot)));
        }
    }
}
