//! Fills a view's missing panes by merging those of a finer view.

use panewise_model::{Span, StateKind};

use super::level::{Level, TILE_SLOTS, locate};
use super::store::Store;
use crate::StorageError;
use crate::index::Id;

/// How a finer view's cells map to those of the view that they fill.
pub struct Finer<'a> {
    pub kinds: Vec<StateKind>,
    /// For each state to fill, its column in the finer view.
    pub states: &'a [usize],
    /// By the finer view's group; `None` if it does not pass the filter.
    pub group_of: Vec<Option<Id>>,
}

impl Store {
    /// Takes the panes in `span` that `from` has complete, newest first, until it has read about
    /// `most_tiles`. Returns how many cells it read.
    pub fn roll_up(
        &mut self,
        kinds: &[StateKind],
        from: &Level,
        finer: &Finer<'_>,
        span: Span,
        mut most_tiles: usize,
    ) -> Result<usize, StorageError> {
        let (grid, mut cells) = (self.base().grid, 0);
        let holes = self.base().coverage.holes(span);
        let ready = holes.within(span).flat_map(|hole| from.coverage.holes(hole).gaps(hole));
        let ready = ready.map(|span| grid.span(grid.slots_within(span)));
        let mut ready: Vec<_> = ready.filter(|span| !span.is_empty()).collect();
        while let Some(mut span) = ready.pop().filter(|_| most_tiles > 0) {
            // Counted in tiles and not in panes, since rows may lie centuries apart.
            let numbers: Vec<_> =
                from.pages_of(from.grid.slots_within(span)).map(|(number, ..)| number).collect();
            if numbers.len() > most_tiles {
                let oldest = from.grid.point(numbers[numbers.len() - most_tiles] * TILE_SLOTS);
                span.start = span.start.max(grid.floor(oldest));
            }
            most_tiles -= numbers.len().min(most_tiles);
            self.levels[0].clear(kinds, span)?;
            cells += self.levels[0].merge_finer(kinds, from, finer, span)?;
            self.levels[0].coverage.mark_complete(span);
        }
        Ok(cells)
    }
}

impl Level {
    fn merge_finer(
        &mut self,
        kinds: &[StateKind],
        from: &Level,
        finer: &Finer<'_>,
        span: Span,
    ) -> Result<usize, StorageError> {
        let (grid, mut cells) = (self.grid, 0);
        for (number, page, positions) in from.pages_of(from.grid.slots_within(span)) {
            let source = page.tile(&finer.kinds)?;
            let pane = |position| {
                locate(grid.slot(from.grid.point(number * TILE_SLOTS + position as i64)))
            };
            let panes: Vec<_> = positions.map(|position| (pane(position), position)).collect();
            for panes in panes.chunk_by(|a, b| a.0.0 == b.0.0) {
                self.edit(kinds, panes[0].0.0, |tile| {
                    for (group, row) in source.rows() {
                        let Some(group) = finer.group_of[group as usize] else { continue };
                        let target = tile.row_or_new(group);
                        for (column, state) in tile.columns.iter_mut().zip(finer.states) {
                            for run in panes.chunk_by(|a, b| a.0 == b.0) {
                                let ((_, slot), first) = run[0];
                                let range = row + first..row + first + run.len();
                                column.reduce(target + slot, &source.columns[*state], range);
                            }
                        }
                        cells += panes.len();
                    }
                })?;
            }
        }
        Ok(cells)
    }
}
