//! Several batches as one run in time order, without a copy of all their rows.

use std::ops::Range;

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::{concat_batches, interleave_record_batch};
use arrow::error::ArrowError;

use super::dead::Dead;
use super::definition::TableDefinition;

pub struct Joined {
    batches: Vec<RecordBatch>,
    /// Of each batch, when they are laid end to end.
    starts: Vec<usize>,
    pub times: Vec<i64>,
    /// Each row's former position, if any moved.
    pub order: Option<UInt32Array>,
}

/// The positions of the rows that are alive, in time order; `None` if those are all, as they lie.
pub fn time_order(times: &[i64], dead: &Dead) -> Option<UInt32Array> {
    if dead.count() == 0 && times.is_sorted() {
        return None;
    }
    let mut order: Vec<_> = times.iter().copied().zip(0u32..).collect();
    if dead.count() > 0 {
        order.retain(|(_, row)| !dead.contains(*row as usize));
    }
    order.sort();
    Some(UInt32Array::from_iter_values(order.iter().map(|(_, row)| *row)))
}

impl Joined {
    /// Takes batches with all the table's columns.
    pub fn of(
        definition: &TableDefinition,
        batches: Vec<RecordBatch>,
        dead: &Dead,
    ) -> Result<Self, ArrowError> {
        let (columns, mut starts) = (definition.all_columns(), Vec::new());
        let mut times = Vec::with_capacity(batches.iter().map(RecordBatch::num_rows).sum());
        for batch in &batches {
            starts.push(times.len());
            times.extend_from_slice(&definition.times(batch, &columns)?);
        }
        let order = time_order(&times, dead);
        if let Some(order) = &order {
            times = order.values().iter().map(|row| times[*row as usize]).collect();
        }
        Ok(Self { batches, starts, times, order })
    }

    /// Takes at least one row.
    pub fn gather(&self, rows: Range<usize>) -> Result<RecordBatch, ArrowError> {
        let batch_of = |row: usize| self.starts.partition_point(|start| *start <= row) - 1;
        if let Some(order) = &self.order {
            let places = order.values()[rows].iter().map(|row| {
                let batch = batch_of(*row as usize);
                (batch, *row as usize - self.starts[batch])
            });
            return interleave_record_batch(
                &Vec::from_iter(&self.batches),
                &Vec::from_iter(places),
            );
        }
        let slices = (batch_of(rows.start)..=batch_of(rows.end - 1)).map(|at| {
            let (batch, start) = (&self.batches[at], self.starts[at]);
            let first = rows.start.saturating_sub(start);
            batch.slice(first, batch.num_rows().min(rows.end - start) - first)
        });
        concat_batches(self.batches[0].schema_ref(), &Vec::from_iter(slices))
    }
}
