//! A table's raw rows: recent ones in memory, the rest in files, each piece in time order.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use panewise_model::Span;

use super::dead::Dead;
use super::definition::TableDefinition;
use super::expressions::Compiler;
use super::file::Strings;
use super::fold::Chunk;
use super::locate::{Index, KnownKeys};
use super::partition::{Partition, Partitions};
use super::piece::{Body, Piece};
use super::run::{Run, positions};
use crate::StorageError;

/// The most rows that are folded or decoded as one task.
pub const PART_ROWS: usize = 1 << 17;
/// This many small inserts in a row are joined, so that reads do not pay for each.
const MOST_SMALL_RUNS: usize = 32;
const SMALL_RUN_ROWS: usize = 4_096;

#[derive(Default)]
pub struct Rows {
    /// The files, and then the runs in memory.
    pub pieces: Vec<Piece>,
    /// How many of the first pieces a checkpoint is saving; they must stay where they are.
    pub saving: usize,
    pub known_keys: KnownKeys,
}

impl Rows {
    pub fn push(&mut self, definition: &TableDefinition, run: Run) {
        let piece = Piece::in_memory(definition, run);
        self.known_keys.admit(&piece, definition);
        self.pieces.push(piece);
        let small = self.pieces[self.saving..].iter().rev().map_while(|piece| match &piece.body {
            Body::Memory(run) if run.times.len() < SMALL_RUN_ROWS => Some(&run.batch),
            _ => None,
        });
        if small.clone().count() >= MOST_SMALL_RUNS {
            let mut batches: Vec<_> = small.cloned().collect();
            batches.reverse();
            let first = self.pieces.len() - batches.len();
            let dead = Dead::joined(self.pieces[first..].iter().map(|it| (&it.dead, it.len())));
            // Text too long for one array stays in several.
            if let Ok(joined) = Run::of_survivors(definition, &batches, &dead) {
                self.pieces.splice(first.., joined.map(|run| Piece::in_memory(definition, run)));
            }
        }
    }

    /// With the dead ones.
    pub fn len(&self) -> usize {
        self.pieces.iter().map(Piece::len).sum()
    }

    /// What a checkpoint would free.
    pub fn heap_bytes(&self) -> usize {
        let bytes = |piece: &Piece| if let Body::Memory(run) = &piece.body { run.bytes } else { 0 };
        self.pieces.iter().map(bytes).sum()
    }

    pub fn index_bytes(&self) -> usize {
        let indexes = self.pieces.iter().filter_map(|piece| piece.index.get());
        indexes.map(Index::heap_bytes).sum::<usize>() + self.known_keys.heap_bytes()
    }

    /// Deletes all their rows, which lie in `span`, or none.
    pub fn remove_partitions(
        &mut self,
        definition: &TableDefinition,
        partitions: &Partitions,
        span: Span,
    ) -> Result<(), StorageError> {
        let (columns, mut deletions) = (Vec::from_iter(definition.partition_column()), Vec::new());
        for piece in &self.pieces {
            let (rows, mut dead) = (piece.positions(span), piece.dead.clone());
            if partitions.contains(&Partition::Whole) {
                dead.extend(0..piece.len());
            } else if piece.span().overlaps(span) && !rows.is_empty() && dead.count() < piece.len()
            {
                let values = piece.stored(definition, rows.clone(), &columns)?;
                let inside = definition.lie_in(&values, &columns, partitions)?;
                dead.extend(inside.set_indices().map(|row| rows.start + row));
            }
            deletions.push(dead);
        }
        self.restore(deletions);
        Ok(())
    }

    pub fn deletions(&self) -> Vec<Dead> {
        self.pieces.iter().map(|piece| piece.dead.clone()).collect()
    }

    /// Takes one for each piece.
    pub fn restore(&mut self, deletions: Vec<Dead>) {
        self.pieces.iter_mut().zip(deletions).for_each(|(piece, dead)| piece.dead = dead);
    }

    /// Frees the runs of which nothing is left.
    pub fn drop_dead_runs(&mut self) {
        let mut recent = self.pieces.split_off(self.saving);
        recent.retain(|it| matches!(it.body, Body::File(_)) || it.dead.count() < it.len());
        self.pieces.extend(recent);
    }

    /// The pieces that may have rows in `span`.
    pub fn parts(&self, compiler: &Arc<Compiler>, span: Span) -> Vec<Part> {
        let pieces = self.pieces.iter();
        let pieces = pieces.filter(|it| it.span().overlaps(span) && it.dead.count() < it.len());
        let parts = pieces.flat_map(|piece| {
            let rows = piece.positions(span);
            // Along a file's row groups, each of which has dictionaries of its own.
            let groups = (rows.start / PART_ROWS..rows.end.div_ceil(PART_ROWS))
                .map(|group| group * PART_ROWS);
            let ranges =
                groups.map(move |start| start.max(rows.start)..rows.end.min(start + PART_ROWS));
            ranges.filter(|rows| !rows.is_empty()).map(move |rows| Part {
                compiler: Arc::clone(compiler),
                body: piece.body.clone(),
                dead: piece.dead.clone(),
                rows,
                span,
                partitions: None,
            })
        });
        parts.collect()
    }
}

/// Some rows of a table, which later writes do not change.
#[derive(Clone)]
pub struct Part {
    compiler: Arc<Compiler>,
    body: Body,
    dead: Dead,
    /// In a file, those at the ends may lie outside `span`.
    rows: Range<usize>,
    span: Span,
    /// It has just the rows that lie in these, or just those that do not.
    partitions: Option<(Arc<Partitions>, bool)>,
}

impl Part {
    pub(crate) fn of(compiler: &Arc<Compiler>, run: Run) -> Self {
        let (compiler, rows) = (Arc::clone(compiler), 0..run.times.len());
        Self {
            compiler,
            body: Body::Memory(run),
            dead: Dead::default(),
            rows,
            span: Span::ALL,
            partitions: None,
        }
    }

    /// Without the rows of other partitions.
    pub(crate) fn only(self, partitions: &Arc<Partitions>) -> Self {
        Self { partitions: Some((Arc::clone(partitions), true)), ..self }
    }

    pub(crate) fn without(self, partitions: &Arc<Partitions>) -> Self {
        Self { partitions: Some((Arc::clone(partitions), false)), ..self }
    }

    /// An upper bound.
    pub fn rows(&self) -> usize {
        self.rows.len()
    }

    /// At most its first `count` rows.
    pub(crate) fn first(&self, count: usize) -> Self {
        Self { rows: self.rows.start..self.rows.end.min(self.rows.start + count), ..self.clone() }
    }

    /// One column of all its rows, also of those that are dead or beyond its span.
    pub(super) fn stored(&self, column: usize) -> Result<ArrayRef, StorageError> {
        let (definition, rows) = (&self.compiler.definition, self.rows.clone());
        let batch = self.body.read(definition, rows, None, Span::ALL, &[column], Strings::Plain)?;
        Ok(Arc::clone(batch.column(0)))
    }

    /// Takes a position in [`Self::stored`], as does [`Self::row`].
    pub(super) fn is_alive(&self, row: usize) -> bool {
        !self.dead.contains(self.rows.start + row)
    }

    pub(super) fn row(&self, row: usize) -> Self {
        let row = self.rows.start + row;
        Self { rows: row..row + 1, ..self.clone() }
    }

    /// No row of it lies outside.
    pub fn span(&self) -> Span {
        match &self.body {
            Body::Memory(run) => run.span_of(&self.rows),
            Body::File(file) => file.span_of(&self.rows).intersect(self.span),
        }
    }

    /// The given columns of its rows, in time order. Nothing is decoded before it is asked for.
    pub fn read(
        &self,
        columns: &[usize],
    ) -> Box<dyn Iterator<Item = Result<RecordBatch, StorageError>> + Send> {
        let (part, columns) = (self.clone(), columns.to_vec());
        Box::new(std::iter::once_with(move || part.batch(&columns, Strings::Plain)))
    }

    /// The given columns, in ascending order, ready to be folded.
    pub(crate) fn chunk<'a>(&'a self, columns: &[usize]) -> Result<Chunk<'a>, StorageError> {
        Ok(Chunk::new(
            &self.compiler.definition,
            self.batch(columns, Strings::Dictionary)?,
            columns,
        )?)
    }

    /// Those of its rows that lie in `span`, cut so that reading them needs no look at their times.
    pub fn cut_to(&self, span: Span) -> Result<Self, StorageError> {
        let (span, all) = (span.intersect(self.span), self.rows.clone());
        let rows = match &self.body {
            Body::File(file) => file.rows_in(&self.compiler.definition, all, span)?,
            Body::Memory(run) => {
                let inside = positions(&run.times[all.clone()], span);
                all.start + inside.start..all.start + inside.end
            }
        };
        Ok(Self { rows, span: Span::ALL, ..self.clone() })
    }

    pub fn time_column(&self) -> Option<usize> {
        self.compiler.definition.time_column
    }

    fn batch(&self, columns: &[usize], strings: Strings) -> Result<RecordBatch, StorageError> {
        let (definition, rows) = (&self.compiler.definition, || self.rows.clone());
        let mut alive = self.dead.survivors(rows());
        if let Some((partitions, is_inside)) = &self.partitions {
            let own = Vec::from_iter(definition.partition_column());
            let values =
                self.body.read(definition, rows(), None, Span::ALL, &own, Strings::Dictionary)?;
            let inside = definition.lie_in(&values, &own, partitions)?;
            let wanted = if *is_inside { inside } else { !&inside };
            let wanted = alive.iter().fold(wanted, |wanted, alive| &wanted & alive.values());
            if wanted.count_set_bits() == 0 {
                return Ok(definition.assemble(columns, 0, |_| None)?);
            }
            alive = Some(wanted.into());
        }
        self.body.read(definition, rows(), alive.as_ref(), self.span, columns, strings)
    }
}
