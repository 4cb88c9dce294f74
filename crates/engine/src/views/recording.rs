//! A step view whose values come from outside the engine: from a front end, or from an origin.

use std::ops::Range;

use panewise_model::{Grid, Labels, Span, Spans, Timestamp, View, prefetch};
use panewise_summary::is_absent;

use super::groups::Groups;
use super::level::{TILE_SLOTS, by_tile, slots_of};
use super::store::Store;
use super::tile::Tile;
use crate::StorageError;
use crate::index::LabelIndex;
use crate::scan::mergeable;

/// It lives in memory only, and is never the only copy of anything.
pub struct Recording {
    pub(crate) view: View,
    pub(crate) groups: Groups,
    pub(crate) store: Store,
}

/// The value of some series at some slots.
#[derive(Clone, Copy)]
pub struct Supply<'a> {
    pub first_slot: i64,
    pub slots: usize,
    pub series: &'a [Labels],
    /// Series by series; `ABSENT` for none.
    pub values: &'a [f64],
}

impl Recording {
    /// With every slot missing.
    pub fn new(view: View) -> Self {
        let store = Store::new(view.layout, Span::ALL);
        Self { view, groups: Groups::new(LabelIndex::default()), store }
    }

    pub fn view(&self) -> &View {
        &self.view
    }

    pub fn grid(&self) -> Grid {
        self.view.layout.grid()
    }

    pub fn missing(&self) -> &Spans {
        self.store.base().coverage.missing()
    }

    pub fn group_count(&self) -> usize {
        self.groups.index.len()
    }

    pub fn withdraw(&mut self, slots: Range<i64>) {
        self.store.mark_missing(slots);
    }

    /// Folds the supply into the view's groups, and makes that the content of `slots`.
    pub fn supply(&mut self, slots: Range<i64>, supply: Supply<'_>) -> Result<(), StorageError> {
        let mut buffer = String::new();
        let mut rows = Vec::new();
        for (labels, row) in
            prefetch::each(supply.series).zip(supply.values.chunks_exact(supply.slots))
        {
            if row.iter().any(|value| !is_absent(*value)) {
                let key = self.view.keys.project(labels, &mut buffer);
                rows.push((self.groups.number(key, || key.to_labels()), row));
            }
        }
        self.store.forget_reads(self.grid().span(slots.clone()));
        let kinds = self.view.kinds();
        for (_, Range { start, end }) in by_tile(slots) {
            let part = (start - supply.first_slot) as usize..(end - supply.first_slot) as usize;
            let mut tile = Tile::new(&mergeable(&kinds), part.len());
            for (group, row) in &rows {
                let values = &row[part.clone()];
                if values.iter().any(|value| !is_absent(*value)) {
                    let at = tile.row_or_new(*group);
                    tile.columns.iter_mut().for_each(|cells| cells.add_values(at, values));
                }
            }
            tile.finish_quantiles(&kinds);
            self.store.install(&kinds, start..end, None, &tile)?;
        }
        Ok(())
    }

    /// Lets go of the tiles that `is_wanted` refuses, and of the groups that only they held.
    pub fn retain(&mut self, is_wanted: impl Fn(Span) -> bool) -> Result<(), StorageError> {
        let grid = self.grid();
        let pages = &mut self.store.levels[0].pages;
        let unwanted = pages.extract_if(.., |number, _| !is_wanted(grid.span(slots_of(*number))));
        let dropped: Vec<_> = unwanted.map(|(number, _)| number).collect();
        if dropped.is_empty() {
            return Ok(());
        }
        dropped.into_iter().for_each(|number| self.withdraw(slots_of(number)));
        let mut is_held = vec![false; self.groups.index.slots().len()];
        let kinds = self.view.kinds();
        for page in self.store.base().pages.values() {
            let tile = page.tile(&kinds)?;
            tile.rows().for_each(|(group, _)| is_held[group as usize] = true);
        }
        self.groups.retain(|group| is_held[group as usize]);
        Ok(())
    }

    /// The start of the oldest tile.
    pub fn oldest(&self) -> Option<Timestamp> {
        let first = self.store.base().pages.keys().next();
        first.map(|number| self.grid().point(number * TILE_SLOTS))
    }

    pub fn heap_bytes(&self) -> usize {
        self.groups.heap_bytes() + self.store.heap_bytes()
    }
}
