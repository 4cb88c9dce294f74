//! Finds rows by their identity: the unique key, or without one all columns.
//!
//! Nothing is indexed before it has to be searched, and no index is saved.

use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use foldhash::HashSet;
use panewise_model::{Span, Timestamp};

use super::definition::TableDefinition;
use super::identity::{Bag, Extent, Identities, hash};
use super::piece::Piece;
use super::rows::{PART_ROWS, Rows};
use crate::StorageError;
use crate::parallel::{self, Lane};

const ROW_BITS: u64 = u32::MAX as u64;

/// For each row of a piece, the upper half of its identity's hash and its position. Sorted.
pub struct Index(Vec<u64>);

impl Index {
    fn of(piece: &Piece, definition: &TableDefinition) -> Result<Self, StorageError> {
        let mut entries = piece.hashes(definition)?;
        (0..).zip(&mut entries).for_each(|(row, entry)| *entry = *entry & !ROW_BITS | row);
        entries.sort_unstable();
        Ok(Self(entries))
    }

    fn candidates(&self, hash: u64) -> impl Iterator<Item = usize> {
        let first = self.0.partition_point(|entry| *entry < hash & !ROW_BITS);
        let entries = self.0[first..].iter().take_while(move |entry| *entry ^ hash <= ROW_BITS);
        entries.map(|entry| (entry & ROW_BITS) as usize)
    }

    pub fn heap_bytes(&self) -> usize {
        size_of_val(self.0.as_slice())
    }
}

impl Piece {
    fn hashes(&self, definition: &TableDefinition) -> Result<Vec<u64>, StorageError> {
        let (columns, mut hashes) = (definition.identity(), Vec::with_capacity(self.len()));
        for start in (0..self.len()).step_by(PART_ROWS) {
            let rows =
                self.stored(definition, start..self.len().min(start + PART_ROWS), &columns)?;
            hashes.extend(Identities::of(rows.columns())?.iter().map(hash));
        }
        Ok(hashes)
    }
}

/// The hashes of all keys, once searching the pieces for keys that were new has cost as much as
/// gathering them. It spares a table of random keys from searching each piece for each row.
#[derive(Clone, Default)]
pub struct KnownKeys {
    hashes: Option<HashSet<u64>>,
    fruitless_probes: usize,
}

impl KnownKeys {
    pub fn admit(&mut self, piece: &Piece, definition: &TableDefinition) {
        if let Some(known) = &mut self.hashes {
            match piece.hashes(definition) {
                Ok(hashes) => known.extend(hashes),
                Err(_) => *self = Self::default(),
            }
        }
    }

    /// Forgets all if most are of rows that are gone.
    pub fn shrink_to(&mut self, rows: usize) {
        if self.hashes.as_ref().is_some_and(|known| known.len() > 2 * rows) {
            *self = Self::default();
        }
    }

    pub fn heap_bytes(&self) -> usize {
        self.hashes.as_ref().map_or(0, |known| known.capacity() * 9)
    }
}

#[derive(Default)]
pub struct Found {
    /// With all columns.
    pub rows: Vec<RecordBatch>,
    /// For each batch, its piece and its rows there.
    places: Vec<(usize, Vec<usize>)>,
    fruitless_probes: usize,
}

impl Rows {
    /// One live row in `span` for each of the `wanted`, which have the identity's columns.
    pub fn find(
        &self,
        definition: &TableDefinition,
        wanted: &[RecordBatch],
        span: Span,
    ) -> Result<Found, StorageError> {
        let (mut found, mut pieces) = (Found::default(), self.may_hold(definition, wanted, span)?);
        if pieces.is_empty() {
            return Ok(found);
        }
        let identities = Identities::of_each(wanted)?;
        let mut missing = Bag::of(&identities);
        let mut hashes = missing.hashes();
        if let Some(known) = &self.known_keys.hashes {
            hashes.retain(|hash| known.contains(hash));
        }
        if hashes.is_empty() {
            return Ok(found);
        }
        hashes.sort_unstable();
        self.index(definition, &pieces)?;

        let (columns, mut matched) = (definition.identity(), 0);
        let searched = pieces.len();
        while let Some(position) = pieces.pop().filter(|_| !missing.is_empty()) {
            let piece = &self.pieces[position];
            let index = piece.index.get().into_iter();
            let rows =
                index.flat_map(|index| hashes.iter().flat_map(|hash| index.candidates(*hash)));
            let mut rows: Vec<_> = rows.filter(|row| !piece.dead.contains(*row)).collect();
            if rows.is_empty() {
                continue;
            }
            rows.sort_unstable();
            rows.dedup();
            let batch = piece.take(definition, &rows)?;
            let times = definition.times(&batch, &definition.all_columns())?;
            let identities = Identities::of(batch.project(&columns)?.columns())?;
            let matches = identities.iter().zip(&times).map(|(identity, time)| {
                span.contains(Timestamp::from_micros(*time)) && missing.take(identity)
            });
            let matches: Vec<_> = matches.collect();
            let rows = rows.into_iter().zip(&matches).filter(|(_, matches)| **matches);
            let rows: Vec<_> = rows.map(|(row, _)| row).collect();
            if !rows.is_empty() {
                matched += rows.len();
                found.rows.push(filter_record_batch(&batch, &BooleanArray::from(matches))?);
                found.places.push((position, rows));
            }
        }
        found.fruitless_probes = hashes.len().saturating_sub(matched) * searched;
        Ok(found)
    }

    /// The pieces that neither the times nor the extents of the keys rule out.
    fn may_hold(
        &self,
        definition: &TableDefinition,
        wanted: &[RecordBatch],
        span: Span,
    ) -> Result<Vec<usize>, StorageError> {
        let columns = definition.identity();
        let position = |column: Option<usize>| columns.iter().position(|at| Some(*at) == column);
        let mut bounds = Vec::new();
        for batch in wanted.iter().filter(|batch| batch.num_rows() > 0) {
            let mut span = span;
            if position(definition.time_column).is_some() {
                let times = definition.times(batch, &columns)?;
                let [first, last] = [times.iter().min(), times.iter().max()]
                    .map(|time| Timestamp::from_micros(time.copied().unwrap_or_default()));
                let storable = |time: Timestamp| time.clamp(Timestamp::MIN, Timestamp::MAX);
                span = span.intersect(Span::inclusive(storable(first), storable(last)));
            }
            let leading = position(definition.leading_key());
            bounds.push((span, leading.and_then(|at| Extent::of(batch.column(at)))));
        }
        let may_hold = |piece: &Piece| {
            bounds.iter().any(|(span, extent)| {
                let extents = extent.as_ref().zip(piece.extent.as_ref());
                piece.span().overlaps(*span) && extents.is_none_or(|(a, b)| a.overlaps(b))
            })
        };
        Ok((0..self.pieces.len()).filter(|at| may_hold(&self.pieces[*at])).collect())
    }

    fn index(&self, definition: &TableDefinition, pieces: &[usize]) -> Result<(), StorageError> {
        let pieces = pieces.iter().map(|position| &self.pieces[*position]);
        let pieces: Vec<_> = pieces.filter(|piece| piece.index.get().is_none()).collect();
        let rows = pieces.iter().map(|piece| piece.len()).sum();
        let built = parallel::map(Lane::Prompt, rows, pieces, |piece| {
            Index::of(piece, definition).map(|index| drop(piece.index.set(index)))
        });
        built.into_iter().collect()
    }

    /// Takes what was found since the last change.
    pub fn remove(&mut self, definition: &TableDefinition, found: &Found) {
        for (position, rows) in &found.places {
            self.pieces[*position].dead.extend(rows.iter().copied());
        }
        let known = &mut self.known_keys;
        known.fruitless_probes += found.fruitless_probes;
        if found.fruitless_probes > 0
            && known.hashes.is_none()
            && known.fruitless_probes > self.pieces.iter().map(Piece::len).sum()
        {
            known.hashes = Some(HashSet::default());
            self.pieces.iter().for_each(|piece| known.admit(piece, definition));
        }
    }

    /// For when the identity has gained a column.
    pub fn forget_indexes(&mut self) {
        self.pieces.iter_mut().for_each(|piece| piece.index = Arc::default());
        self.known_keys = KnownKeys::default();
    }
}
