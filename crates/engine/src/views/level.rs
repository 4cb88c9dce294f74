//! A view's tiles on one grid, each in memory, on disk or both.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use panewise_model::{Coverage, Grid, Span, StateKind};

use super::tile::Tile;
use crate::StorageError;
use crate::disk::pack::Blob;
use crate::index::Id;

pub const TILE_SLOTS: i64 = 32;

/// The number of the tile that holds a slot, and the slot's position in it.
pub fn locate(slot: i64) -> (i64, usize) {
    (slot.div_euclid(TILE_SLOTS), slot.rem_euclid(TILE_SLOTS) as usize)
}

/// The slots that a tile holds.
pub fn slots_of(number: i64) -> Range<i64> {
    number * TILE_SLOTS..(number + 1) * TILE_SLOTS
}

/// The numbers of the tiles that hold some of `slots`.
fn numbers_of(slots: &Range<i64>) -> Range<i64> {
    if slots.is_empty() { 0..0 } else { locate(slots.start).0..locate(slots.end - 1).0 + 1 }
}

/// Cuts `slots` where tiles meet, and gives each part after its tile's number.
pub fn by_tile(slots: Range<i64>) -> impl Iterator<Item = (i64, Range<i64>)> {
    numbers_of(&slots).map(move |number| {
        let whole = slots_of(number);
        (number, slots.start.max(whole.start)..slots.end.min(whole.end))
    })
}

/// Readers share a page, and a write copies it if they still do.
#[derive(Clone, Default)]
pub struct Page {
    tile: OnceLock<Arc<Tile>>,
    /// Its copy on disk, while that is current.
    pub saved: Option<Blob>,
    heap_bytes: OnceLock<usize>,
}

impl Page {
    pub fn on_disk(blob: Blob) -> Self {
        Self { saved: Some(blob), ..Self::default() }
    }

    pub fn of(tile: Tile) -> Self {
        Self { tile: Arc::new(tile).into(), ..Self::default() }
    }

    /// Loads it if need be; it then stays in memory until it is spilled.
    pub fn tile(&self, kinds: &[StateKind]) -> Result<&Arc<Tile>, StorageError> {
        if let Some(tile) = self.tile.get() {
            return Ok(tile);
        }
        let tile = match &self.saved {
            Some(blob) => Tile::decode(kinds, TILE_SLOTS as usize, blob.bytes()?)
                .ok_or_else(|| blob.damaged())?,
            None => Tile::new(kinds, TILE_SLOTS as usize),
        };
        Ok(self.tile.get_or_init(|| Arc::new(tile)))
    }

    pub fn heap_bytes(&self) -> usize {
        self.tile.get().map_or(0, |tile| *self.heap_bytes.get_or_init(|| tile.heap_bytes()))
    }
}

pub struct Level {
    pub grid: Grid,
    pub coverage: Coverage,
    /// By tile number. A complete slot without a page is empty.
    pub pages: BTreeMap<i64, Arc<Page>>,
}

impl Level {
    /// The pages that hold some of `slots`, with the positions of those slots in each.
    pub fn pages_of(
        &self,
        slots: Range<i64>,
    ) -> impl Iterator<Item = (i64, &Arc<Page>, Range<usize>)> {
        self.pages.range(numbers_of(&slots)).map(move |(number, page)| {
            let position = |slot: i64| (slot - number * TILE_SLOTS).clamp(0, TILE_SLOTS) as usize;
            (*number, page, position(slots.start)..position(slots.end))
        })
    }

    pub fn edit(
        &mut self,
        kinds: &[StateKind],
        number: i64,
        change: impl FnOnce(&mut Tile),
    ) -> Result<(), StorageError> {
        let page = self.pages.entry(number).or_default();
        let mut tile = Arc::clone(page.tile(kinds)?);
        // Dropping the old page leaves the tile unshared, unless a reader holds it.
        *page = Arc::default();
        change(Arc::make_mut(&mut tile));
        page.tile.get_or_init(|| tile);
        Ok(())
    }

    /// Empties the panes in `span`.
    pub fn clear(&mut self, kinds: &[StateKind], span: Span) -> Result<(), StorageError> {
        let pages = self.pages_of(self.grid.slots_within(span));
        let stale: Vec<_> = pages.map(|(number, _, slots)| (number, slots)).collect();
        stale.into_iter().try_for_each(|(number, slots)| {
            self.edit(kinds, number, |tile| tile.clear(slots, |_| true))
        })
    }

    /// Replaces the `chosen` groups' cells in some slots with `fresh`, and marks them complete.
    pub fn replace(
        &mut self,
        kinds: &[StateKind],
        slots: Range<i64>,
        chosen: impl Fn(Id) -> bool,
        fresh: &Tile,
    ) -> Result<(), StorageError> {
        for (number, own) in by_tile(slots.clone()) {
            let (first, count) = (locate(own.start).1, (own.end - own.start) as usize);
            let skipped = (own.start - slots.start) as usize;
            if !fresh.is_empty() || self.pages.contains_key(&number) {
                self.edit(kinds, number, |tile| {
                    tile.clear(first..first + count, &chosen);
                    tile.absorb(first, fresh, skipped..skipped + count, &chosen);
                })?;
            }
        }
        self.coverage.mark_complete(self.grid.span(slots));
        Ok(())
    }

    /// Merges `slots` into a tile of one slot.
    pub fn reduce(&self, kinds: &[StateKind], slots: Range<i64>) -> Result<Tile, StorageError> {
        let mut reduced = Tile::new(kinds, 1);
        for (_, page, positions) in self.pages_of(slots) {
            reduced.reduce(page.tile(kinds)?, positions, 0..kinds.len());
        }
        Ok(reduced)
    }
}
