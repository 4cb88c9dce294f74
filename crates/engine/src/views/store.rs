//! A view's cells at every level, and what is known to be out of date.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use foldhash::HashSet;
use panewise_model::{Coverage, Layout, Span, Spans, StateKind, Timestamp};

use super::answers::Answers;
use super::level::{Level, TILE_SLOTS, locate, slots_of};
use super::stretches::Stretches;
use super::tile::Tile;
use crate::StorageError;
use crate::index::Id;
use crate::tables::fold::Partial;

pub struct Store {
    layout: Layout,
    /// The view's own grid first, then each wider one.
    pub levels: Vec<Level>,
    /// The groups that may be out of date in dirty slots. The others are current.
    pub dirty_groups: HashSet<Id>,
    /// Slots that are being computed without the lock, until a write outdates that work.
    pub filling: Option<Span>,
    /// Slots whose rows could not be folded. They are not tried again before a restart.
    pub unfillable: Spans,
    /// Slots with changes past the view's offset. They are read from raw rows.
    pub behind: Spans,
    /// What reads have computed, for the next ones.
    pub stretches: Stretches,
    pub answers: Answers,
}

impl Store {
    /// Nothing is known of the slots that read `unread`, and all others are empty.
    pub fn new(layout: Layout, unread: Span) -> Self {
        let level =
            |grid| Level { grid, coverage: Coverage::without(Span::EMPTY), pages: BTreeMap::new() };
        let levels = layout.levels().into_iter().map(level).collect();
        let mut store = Self {
            layout,
            levels,
            dirty_groups: HashSet::default(),
            filling: None,
            unfillable: Spans::default(),
            behind: Spans::default(),
            stretches: Stretches::default(),
            answers: Answers::default(),
        };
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
        self.outdate_wider(span);
        span
    }

    /// Drops what reads have left that depends on `span`.
    pub fn forget_reads(&mut self, span: Span) {
        if !span.is_empty() {
            self.stretches.outdate(span);
            self.answers.outdate(span);
        }
    }

    /// The part of [`Self::heap_bytes`] that reads have left.
    pub fn read_bytes(&self) -> usize {
        self.stretches.heap_bytes() + self.answers.heap_bytes()
    }

    pub fn heap_bytes(&self) -> usize {
        let pages = self.levels.iter().flat_map(|level| level.pages.values());
        pages.map(|page| page.heap_bytes()).sum::<usize>() + self.read_bytes()
    }

    fn outdate_wider(&mut self, span: Span) {
        self.forget_reads(span);
        for wider in self.levels[1..].iter_mut().filter(|_| !span.is_empty()) {
            wider.coverage.mark_missing(wider.grid.span(wider.grid.slots_touching(span)));
        }
    }

    /// Merges in rows of a table, given their groups' ids. Complete panes stay complete.
    pub fn add(
        &mut self,
        kinds: &[StateKind],
        partial: &Partial,
        groups: &[Id],
    ) -> Result<(), StorageError> {
        self.edit_tiles(kinds, partial, |tile, cells, first| {
            tile.add(partial, cells, groups, first)
        })
    }

    /// The inverse of [`Self::add`]. A pane with a state that cannot undo that becomes missing.
    pub fn retract(
        &mut self,
        kinds: &[StateKind],
        partial: &Partial,
        groups: &[Id],
    ) -> Result<(), StorageError> {
        let mut spoiled = BTreeSet::new();
        self.edit_tiles(kinds, partial, |tile, cells, first| {
            spoiled.extend(tile.retract(partial, cells, groups, first));
        })?;
        spoiled.into_iter().for_each(|slot| self.mark_missing(slot..slot + 1));
        Ok(())
    }

    /// The parts of `span` that a level cannot answer.
    pub fn holes(&self, depth: usize, span: Span) -> Spans {
        let Level { grid, coverage, .. } = &self.levels[depth];
        let mut holes = coverage.holes(span);
        self.behind.within(span).for_each(|it| holes.insert(grid.span(grid.slots_touching(it))));
        holes
    }

    /// Gives each tile that the partial falls in, its cells there, and the tile's first slot.
    fn edit_tiles(
        &mut self,
        kinds: &[StateKind],
        partial: &Partial,
        mut change: impl FnMut(&mut Tile, Range<usize>, i64),
    ) -> Result<(), StorageError> {
        let mut start = 0;
        for cells in partial.cells.chunk_by(|a, b| locate(a.0).0 == locate(b.0).0) {
            let (slots, range) =
                (cells[0].0..cells[cells.len() - 1].0 + 1, start..start + cells.len());
            let number = locate(slots.start).0;
            start = range.end;
            self.outdate_wider(self.base().grid.span(slots));
            self.levels[0].edit(kinds, number, |tile| change(tile, range, number * TILE_SLOTS))?;
        }
        Ok(())
    }

    /// Empties missing panes of the rows that inserts have added, before all rows are folded anew.
    pub fn start_filling(&mut self, kinds: &[StateKind], span: Span) -> Result<(), StorageError> {
        self.levels[0].clear(kinds, span)?;
        self.filling = Some(span);
        Ok(())
    }

    /// Stores the scan of some slots, for all groups or only those given.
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

    /// The missing panes of a wider level, inside `within`, whose narrower panes are all complete.
    fn ready(&self, depth: usize, within: Span) -> impl Iterator<Item = Span> {
        let (narrow, wide) = (&self.levels[depth - 1], &self.levels[depth]);
        let complete = wide
            .coverage
            .missing()
            .within(within)
            .flat_map(|span| narrow.coverage.holes(span).gaps(span));
        complete
            .map(|span| wide.grid.span(wide.grid.slots_within(span)))
            .filter(|span| !span.is_empty())
    }

    pub fn can_widen(&self, within: Span) -> bool {
        (1..self.levels.len()).any(|depth| self.ready(depth, within).next().is_some())
    }

    /// Merges the wider panes that are ready, level by level.
    pub fn widen(&mut self, kinds: &[StateKind], within: Span) -> Result<(), StorageError> {
        for depth in 1..self.levels.len() {
            let ready: Vec<_> = self.ready(depth, within).collect();
            let ([.., narrow], [wide, ..]) = self.levels.split_at_mut(depth) else { continue };
            for span in ready {
                // Only where there are tiles, since rows may lie centuries apart.
                let mut next = i64::MIN;
                for (number, _, positions) in narrow.pages_of(narrow.grid.slots_within(span)) {
                    let slot = |position: usize| number * TILE_SLOTS + position as i64;
                    let slots = wide.grid.slots_touching(
                        narrow.grid.span(slot(positions.start)..slot(positions.end)),
                    );
                    for slot in slots.start.max(next)..slots.end {
                        let merged = narrow.reduce(
                            kinds,
                            narrow.grid.slots_within(wide.grid.span(slot..slot + 1)),
                        )?;
                        wide.replace(kinds, slot..slot + 1, |_| true, &merged)?;
                    }
                    next = slots.end;
                }
                wide.coverage.mark_complete(span);
            }
        }
        Ok(())
    }

    /// Drops the tiles that end before `time`, and marks their panes missing.
    pub fn forget_before(&mut self, time: Timestamp) {
        self.forget_reads(Span::before(time));
        for level in &mut self.levels {
            let kept = level.pages.split_off(&locate(level.grid.slot(time)).0);
            for number in std::mem::replace(&mut level.pages, kept).into_keys() {
                level.coverage.mark_missing(level.grid.span(slots_of(number)));
            }
        }
    }

    /// Drops the tiles whose windows all end before `time`.
    pub fn expire(&mut self, time: Timestamp) {
        let first_needed =
            self.layout.grid().point(self.layout.slots_reading(Span::since(time)).start);
        self.forget_reads(Span::before(first_needed));
        for level in &mut self.levels {
            let slot = level.grid.slot(first_needed);
            level.pages = level.pages.split_off(&locate(slot).0);
            level.coverage.mark_complete(Span::before(level.grid.point(slot)));
        }
    }
}
