//! A rectangle of states: some groups by some slots.

use std::ops::Range;

use indexmap::IndexSet;
use panewise_model::{StateKind, Statistic};
use panewise_summary::Cells;

use crate::index::Id;
use crate::tables::fold::Partial;

/// Each group's slots lie side by side, so reading a group runs along memory and a new group is
/// appended.
#[derive(Clone)]
pub struct Tile {
    width: usize,
    rows: IndexSet<Id, foldhash::fast::RandomState>,
    /// One for each of the view's states.
    pub columns: Vec<Cells>,
}

impl Tile {
    pub fn new(kinds: &[StateKind], width: usize) -> Self {
        Self {
            width,
            rows: IndexSet::default(),
            columns: kinds.iter().map(|kind| Cells::new(*kind, 0)).collect(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// Each group, and the position of its first cell.
    pub fn rows(&self) -> impl Iterator<Item = (Id, usize)> {
        self.rows.iter().enumerate().map(|(row, group)| (*group, row * self.width))
    }

    /// The position of the group's first cell.
    #[inline]
    pub fn row(&self, group: Id) -> Option<usize> {
        self.rows.get_index_of(&group).map(|row| row * self.width)
    }

    #[inline]
    pub fn row_or_new(&mut self, group: Id) -> usize {
        let (row, is_new) = self.rows.insert_full(group);
        if is_new {
            self.fit_rows();
        }
        row * self.width
    }

    fn fit_rows(&mut self) {
        self.columns.iter_mut().for_each(|cells| cells.resize(self.rows.len() * self.width));
    }

    /// Merges in the `chosen` groups of some `slots` of `source`, with the first of them at `slot`.
    pub fn absorb(
        &mut self,
        slot: usize,
        source: &Self,
        slots: Range<usize>,
        chosen: impl Fn(Id) -> bool,
    ) {
        let rows = source.rows().filter(|(group, _)| chosen(*group));
        let rows: Vec<_> =
            rows.map(|(group, start)| (self.rows.insert_full(group).0, start)).collect();
        self.fit_rows();
        for (cells, from) in self.columns.iter_mut().zip(&source.columns) {
            for (row, start) in &rows {
                cells.merge(row * self.width + slot, from, start + slots.start..start + slots.end);
            }
        }
    }

    /// Merges some `columns` of some slots of `source` into its own first slot.
    pub fn reduce(
        &mut self,
        source: &Self,
        slots: Range<usize>,
        columns: impl Iterator<Item = usize> + Clone,
    ) {
        for (group, row) in source.rows() {
            let target = self.row_or_new(group);
            for column in columns.clone() {
                self.columns[column].reduce(
                    target,
                    &source.columns[column],
                    row + slots.start..row + slots.end,
                );
            }
        }
    }

    /// Merges some of a partial's cells in, given its groups' ids and the tile's first slot.
    pub fn add(&mut self, partial: &Partial, cells: Range<usize>, groups: &[Id], first_slot: i64) {
        let places = self.places(&partial.cells[cells.clone()], groups, first_slot);
        for (column, from) in self.columns.iter_mut().zip(&partial.columns) {
            column.scatter(&places, from, cells.clone());
        }
    }

    /// The inverse of [`Self::add`]. Returns the slots in which some state could not undo that.
    pub fn retract(
        &mut self,
        partial: &Partial,
        cells: Range<usize>,
        groups: &[Id],
        first_slot: i64,
    ) -> Vec<i64> {
        let places = self.places(&partial.cells[cells.clone()], groups, first_slot);
        let columns = self.columns.iter_mut().zip(&partial.columns);
        let spoiled =
            columns.flat_map(|(column, from)| column.retract(&places, from, cells.clone()));
        spoiled.map(|place| first_slot + (place % self.width) as i64).collect()
    }

    fn places(&mut self, cells: &[(i64, u32)], groups: &[Id], first_slot: i64) -> Vec<usize> {
        let place = |(slot, group): &(i64, u32)| {
            self.rows.insert_full(groups[*group as usize]).0 * self.width
                + (slot - first_slot) as usize
        };
        let places = cells.iter().map(place).collect();
        self.fit_rows();
        places
    }

    /// Empties some slots of the groups that pass `chosen`.
    pub fn clear(&mut self, slots: Range<usize>, chosen: impl Fn(Id) -> bool) {
        for (row, _) in self.rows.iter().enumerate().filter(|(_, group)| chosen(**group)) {
            let start = row * self.width;
            self.columns
                .iter_mut()
                .for_each(|cells| cells.clear(start + slots.start..start + slots.end));
        }
    }

    /// Turns the values that were gathered for the finished quantiles among `kinds` into those.
    pub fn finish_quantiles(&mut self, kinds: &[StateKind]) {
        for (cells, kind) in self.columns.iter_mut().zip(kinds) {
            if let StateKind::Quantile(q) = kind {
                cells.finish_in_place(Statistic::Quantile(*q));
            }
        }
    }

    pub fn heap_bytes(&self) -> usize {
        self.rows.capacity() * 24 + self.columns.iter().map(Cells::heap_bytes).sum::<usize>()
    }

    /// The groups, then each column, every one after its length in bytes.
    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        let mut section = |write: &dyn Fn(&mut Vec<u8>)| {
            let start = bytes.len() + 8;
            bytes.resize(start, 0);
            write(&mut bytes);
            let length = (bytes.len() - start) as u64;
            bytes[start - 8..start].copy_from_slice(&length.to_le_bytes());
        };
        section(&|bytes| bytes.extend(self.rows.iter().flat_map(|group| group.to_le_bytes())));
        self.columns.iter().for_each(|cells| section(&|bytes| cells.encode(bytes)));
        bytes
    }

    pub fn decode(kinds: &[StateKind], width: usize, mut bytes: &[u8]) -> Option<Self> {
        let mut section = || {
            let length = u64::from_le_bytes(bytes.split_off(..8)?.try_into().ok()?);
            bytes.split_off(..usize::try_from(length).ok()?)
        };
        let rows: IndexSet<_, _> =
            section()?.as_chunks().0.iter().map(|group| Id::from_le_bytes(*group)).collect();
        let column = |kind: &StateKind| {
            Cells::decode(*kind, section()?).ok().filter(|cells| cells.len() == rows.len() * width)
        };
        let columns = kinds.iter().map(column).collect::<Option<_>>()?;
        Some(Self { width, rows, columns })
    }
}
