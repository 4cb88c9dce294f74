//! A table's raw rows: recent ones in memory, the rest in files, each piece in time order.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{RecordBatch, UInt32Array};
use arrow::buffer::ScalarBuffer;
use arrow::compute::{concat_batches, take_record_batch};
use arrow::error::ArrowError;
use panewise_model::{Span, Timestamp};

use super::definition::TableDefinition;
use super::expressions::Compiler;
use super::file::{File, Strings};
use super::fold::Chunk;
use crate::StorageError;

/// The most rows that are folded or decoded as one task.
pub const PART_ROWS: usize = 1 << 17;
/// This many small inserts in a row are joined, so that reads do not pay for each.
const MOST_SMALL_RUNS: usize = 32;
const SMALL_RUN_ROWS: usize = 4_096;

/// Rows in memory, in time order. There is at least one.
#[derive(Clone)]
pub struct Run {
    pub batch: RecordBatch,
    pub times: ScalarBuffer<i64>,
    bytes: usize,
}

impl Run {
    /// Joins and sorts batches that have the table's columns, or its first few.
    pub fn of(
        definition: &TableDefinition,
        batches: &[RecordBatch],
    ) -> Result<Option<Self>, ArrowError> {
        let columns = definition.all_columns();
        let batches = batches
            .iter()
            .map(|batch| definition.project(batch, &columns))
            .collect::<Result<Vec<_>, _>>()?;
        let mut batch = match batches.as_slice() {
            [only] => only.clone(),
            _ => concat_batches(&definition.schema, &batches)?,
        };
        let mut times = definition.times(&batch, &columns)?;
        if !times.is_sorted() {
            let mut order: Vec<_> = times.iter().copied().zip(0u32..).collect();
            order.sort();
            batch = take_record_batch(
                &batch,
                &UInt32Array::from_iter_values(order.iter().map(|(_, row)| *row)),
            )?;
            times = definition.times(&batch, &columns)?;
        }
        let bytes = batch
            .columns()
            .iter()
            .map(|array| array.to_data().get_slice_memory_size())
            .sum::<Result<_, _>>()?;
        Ok((batch.num_rows() > 0).then_some(Self { batch, times, bytes }))
    }

    pub fn span(&self) -> Span {
        let time = |row: usize| Timestamp::from_micros(self.times[row]);
        Span::inclusive(time(0), time(self.times.len() - 1))
    }
}

/// The positions of the times that lie in `span`.
pub fn positions(times: &[i64], span: Span) -> Range<usize> {
    let position = |bound: Timestamp| times.partition_point(|time| *time < bound.micros());
    position(span.start)..position(span.end.max(span.start))
}

#[derive(Clone, Default)]
pub struct Rows {
    pub head: Vec<Run>,
    /// How many of the first runs a checkpoint is saving; they must stay as they are.
    pub saving: usize,
    pub files: Vec<Arc<File>>,
}

impl Rows {
    pub fn push(&mut self, definition: &TableDefinition, run: Run) {
        self.head.push(run);
        let small = self.head[self.saving..]
            .iter()
            .rev()
            .take_while(|run| run.times.len() < SMALL_RUN_ROWS)
            .count();
        if small >= MOST_SMALL_RUNS {
            let first = self.head.len() - small;
            let batches: Vec<_> = self.head[first..].iter().map(|run| run.batch.clone()).collect();
            // Text too long for one array stays in several.
            if let Ok(joined) = Run::of(definition, &batches) {
                self.head.splice(first.., joined);
            }
        }
    }

    pub fn heap_bytes(&self) -> usize {
        self.head.iter().map(|run| run.bytes).sum()
    }

    /// The pieces that may have rows in `span`.
    pub fn parts(&self, compiler: &Arc<Compiler>, span: Span) -> Vec<Part> {
        let stored = self
            .files
            .iter()
            .filter(|file| file.span.overlaps(span))
            .map(|file| (Body::File(Arc::clone(file)), file.positions(span)));
        let recent = self
            .head
            .iter()
            .filter(|run| run.span().overlaps(span))
            .map(|run| (Body::Memory(run.clone()), positions(&run.times, span)));
        let parts = stored.chain(recent).flat_map(|(body, rows)| {
            // Along a file's row groups, each of which has dictionaries of its own.
            let groups = (rows.start / PART_ROWS..rows.end.div_ceil(PART_ROWS))
                .map(|group| group * PART_ROWS);
            let ranges =
                groups.map(move |start| start.max(rows.start)..rows.end.min(start + PART_ROWS));
            ranges.filter(|rows| !rows.is_empty()).map(move |rows| Part {
                compiler: Arc::clone(compiler),
                body: body.clone(),
                rows,
                span,
            })
        });
        parts.collect()
    }
}

#[derive(Clone)]
enum Body {
    Memory(Run),
    File(Arc<File>),
}

/// Some rows of a table, which later writes do not change.
#[derive(Clone)]
pub struct Part {
    compiler: Arc<Compiler>,
    body: Body,
    /// In a file, those at the ends may lie outside `span`.
    rows: Range<usize>,
    span: Span,
}

impl Part {
    /// An upper bound.
    pub fn rows(&self) -> usize {
        self.rows.len()
    }

    /// At most its first `count` rows.
    pub(crate) fn first(&self, count: usize) -> Self {
        Self { rows: self.rows.start..self.rows.end.min(self.rows.start + count), ..self.clone() }
    }

    /// No row of it is earlier.
    pub(crate) fn start(&self) -> Timestamp {
        match &self.body {
            Body::Memory(run) => Timestamp::from_micros(run.times[self.rows.start]),
            Body::File(file) => file.span_of(&self.rows).start.max(self.span.start),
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
    pub(crate) fn chunk<'a>(&'a self, columns: &'a [usize]) -> Result<Chunk<'a>, StorageError> {
        Ok(Chunk::new(
            &self.compiler.definition,
            self.batch(columns, Strings::Dictionary)?,
            columns,
        )?)
    }

    fn batch(&self, columns: &[usize], strings: Strings) -> Result<RecordBatch, StorageError> {
        let definition = &self.compiler.definition;
        match &self.body {
            Body::Memory(run) => {
                Ok(definition
                    .project(&run.batch.slice(self.rows.start, self.rows.len()), columns)?)
            }
            Body::File(file) => {
                file.read(definition, self.rows.clone(), self.span, columns, strings)
            }
        }
    }
}
