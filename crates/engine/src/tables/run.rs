//! Some rows of a table in memory, sorted by their times.

use std::ops::Range;

use arrow::array::RecordBatch;
use arrow::buffer::ScalarBuffer;
use arrow::compute::{concat_batches, take_record_batch};
use arrow::error::ArrowError;
use panewise_model::{Span, Timestamp};

use super::dead::Dead;
use super::definition::TableDefinition;
use super::joined::time_order;

/// Rows in memory, in time order. There is at least one.
#[derive(Clone)]
pub struct Run {
    pub batch: RecordBatch,
    pub times: ScalarBuffer<i64>,
    pub(super) bytes: usize,
}

impl Run {
    /// Joins and sorts batches that have the table's columns, or its first few.
    pub fn of(
        definition: &TableDefinition,
        batches: &[RecordBatch],
    ) -> Result<Option<Self>, ArrowError> {
        Self::of_survivors(definition, batches, &Dead::default())
    }

    /// As [`Self::of`], without the `dead`.
    pub(super) fn of_survivors(
        definition: &TableDefinition,
        batches: &[RecordBatch],
        dead: &Dead,
    ) -> Result<Option<Self>, ArrowError> {
        let columns = definition.all_columns();
        let batches = definition.project_each(batches, &columns)?;
        let mut batch = match batches.as_slice() {
            [only] => only.clone(),
            _ => concat_batches(&definition.schema, &batches)?,
        };
        let mut times = definition.times(&batch, &columns)?;
        if let Some(order) = time_order(&times, dead) {
            batch = take_record_batch(&batch, &order)?;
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
        self.span_of(&(0..self.times.len()))
    }

    /// Takes at least one row.
    pub fn span_of(&self, rows: &Range<usize>) -> Span {
        let time = |row: usize| Timestamp::from_micros(self.times[row]);
        Span::inclusive(time(rows.start), time(rows.end - 1))
    }
}

/// The positions of the times that lie in `span`.
pub fn positions(times: &[i64], span: Span) -> Range<usize> {
    let position = |bound: Timestamp| times.partition_point(|time| *time < bound.micros());
    position(span.start)..position(span.end.max(span.start))
}
