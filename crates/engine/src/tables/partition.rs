//! Divides a table's rows by time or by a column's values. Files do not follow this division: it
//! is the unit in which rows are dropped, and in which a view continues or is rebuilt.

use std::collections::BTreeSet;
use std::fmt;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::error::ArrowError;
use panewise_model::{Duration, Grid, Span, Timestamp};
use serde::{Deserialize, Serialize};

use super::columns::Values;
use super::definition::TableDefinition;
use super::numbering::Numbering;
use super::rows::{Run, positions};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Partitioning {
    #[default]
    None,
    /// Of this width, counted from the epoch.
    Time(Duration),
    /// By the values of this column.
    List(usize),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Partition {
    /// The only one of a table that is not partitioned.
    Whole,
    /// With its start.
    Time(Timestamp),
    /// In the form of a label.
    Value(String),
}

pub type Partitions = BTreeSet<Partition>;

impl fmt::Display for Partition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Whole => f.write_str("all"),
            Self::Time(start) => f.write_str(start.to_string().trim_end_matches("T00:00:00Z")),
            Self::Value(label) => f.write_str(label.get(1..).unwrap_or("NULL")),
        }
    }
}

impl TableDefinition {
    pub fn partition_column(&self) -> Option<usize> {
        match self.changes.partitioning {
            Partitioning::None => None,
            Partitioning::Time(_) => self.time_column,
            Partitioning::List(column) => Some(column),
        }
    }

    /// That of the first of some values of the partition column.
    pub fn partition_of(&self, values: &ArrayRef) -> Result<Partition, String> {
        let column = self.partition_column().ok_or("the table is not partitioned")?;
        let of_first = || {
            let batch = self.assemble(&[column], 1, |_| Some(values.slice(0, 1)))?;
            self.classify(&batch, &[column])
        };
        let (_, mut partitions) = of_first().map_err(|error| error.to_string())?;
        partitions.pop().ok_or_else(|| "a partition needs a value".into())
    }

    /// The partitions that a run has rows of, each with a span that holds them.
    pub(crate) fn touched(&self, run: &Run) -> Result<Vec<(Partition, Span)>, ArrowError> {
        Ok(match self.changes.partitioning {
            Partitioning::None => vec![(Partition::Whole, run.span())],
            Partitioning::List(_) => {
                let (_, partitions) = self.classify(&run.batch, &self.all_columns())?;
                partitions.into_iter().map(|partition| (partition, run.span())).collect()
            }
            Partitioning::Time(width) => {
                let (grid, mut row, mut touched) = (Grid::new(width, Duration::ZERO), 0, vec![]);
                while let Some(first) = run.times.get(row).copied().map(Timestamp::from_micros) {
                    let start = grid.floor(first);
                    row = positions(&run.times, Span::before(start + width)).end.max(row + 1);
                    let last = Timestamp::from_micros(run.times[row - 1]);
                    touched.push((Partition::Time(start), Span::inclusive(first, last)));
                }
                touched
            }
        })
    }

    /// Which rows lie in the `wanted` partitions. The batch has the table's `columns`.
    pub(crate) fn lie_in(
        &self,
        batch: &RecordBatch,
        columns: &[usize],
        wanted: &Partitions,
    ) -> Result<BooleanBuffer, ArrowError> {
        let (codes, partitions) = self.classify(batch, columns)?;
        let is_wanted: Vec<_> = partitions.iter().map(|it| wanted.contains(it)).collect();
        Ok(BooleanBuffer::collect_bool(codes.len(), |row| is_wanted[codes[row] as usize]))
    }

    /// For each row, a position among the partitions.
    fn classify(
        &self,
        batch: &RecordBatch,
        columns: &[usize],
    ) -> Result<(Vec<u32>, Vec<Partition>), ArrowError> {
        let rows = batch.num_rows();
        let position = columns.iter().position(|column| Some(*column) == self.partition_column());
        match (self.changes.partitioning, position) {
            (Partitioning::Time(width), Some(_)) => {
                let (grid, times) = (Grid::new(width, Duration::ZERO), self.times(batch, columns)?);
                let slot = |time: &i64| grid.slot(Timestamp::from_micros(*time));
                let slots = Values::Integers(times.iter().map(slot).collect());
                let Numbering { codes, examples } = Numbering::of(&slots, None, rows);
                let start = |row: &u32| Partition::Time(grid.point(slot(&times[*row as usize])));
                Ok((codes, examples.iter().map(start).collect()))
            }
            (Partitioning::List(_), Some(position)) => {
                let array = batch.column(position);
                let values = Values::of(array)?;
                let Numbering { codes, examples } =
                    Numbering::of(&values, array.logical_nulls().as_ref(), rows);
                let value = |row: &u32| {
                    let mut label = String::new();
                    if array.is_valid(*row as usize) {
                        values.write_label(*row as usize, &mut label);
                    }
                    Partition::Value(label)
                };
                Ok((codes, examples.iter().map(value).collect()))
            }
            _ => Ok((vec![0; rows], vec![Partition::Whole])),
        }
    }
}
