//! Divides a table's rows by time or by a column's values. Files do not follow this division: it
//! is the unit in which rows are dropped, and in which a view continues or is rebuilt.

use std::collections::BTreeSet;
use std::fmt;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, UInt32Array};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::Int32Type;
use arrow::error::ArrowError;
use panewise_model::{Bucket, Span, Timestamp};
use serde::{Deserialize, Serialize};

use super::columns::Values;
use super::definition::TableDefinition;
use super::numbering::Numbering;
use super::run::{Run, positions};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Partitioning {
    #[default]
    None,
    Time(Bucket),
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

impl Partition {
    /// That of its rows' groups, where the partition column is a key.
    pub(crate) fn label(&self) -> &str {
        if let Self::Value(label) = self { label } else { "" }
    }
}

/// A time beyond the calendar, which no row can have, is a partition of its own.
fn period(bucket: Bucket, time: Timestamp) -> Span {
    bucket.around(time).unwrap_or_else(|| Span::inclusive(time, time))
}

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

    /// The name of the column whose values are the partitions.
    pub fn list_column(&self) -> Option<&str> {
        let Partitioning::List(column) = self.changes.partitioning else { return None };
        Some(self.schema.field(column).name())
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
            Partitioning::Time(bucket) => {
                let (mut row, mut touched) = (0, vec![]);
                while let Some(first) = run.times.get(row).copied().map(Timestamp::from_micros) {
                    let Span { start, end } = period(bucket, first);
                    row = positions(&run.times, Span::before(end)).end.max(row + 1);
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
        // A file's dictionary is classified in the place of its rows.
        if let [array] = batch.columns()
            && let Some(coded) =
                array.as_dictionary_opt::<Int32Type>().filter(|it| it.null_count() == 0)
        {
            let (keys, values) = (coded.keys().values(), coded.values());
            let entries = self.assemble(columns, values.len(), |_| Some(values.clone()))?;
            let inside = self.lie_in(&entries, columns, wanted)?;
            return Ok(BooleanBuffer::collect_bool(keys.len(), |row| {
                inside.value(keys[row] as usize)
            }));
        }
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
            (Partitioning::Time(bucket), Some(_)) => {
                // Rows mostly come in time order. A partition may be listed twice.
                let (mut current, mut partitions) = (Span::EMPTY, Vec::new());
                let code = |time: &i64| {
                    let time = Timestamp::from_micros(*time);
                    if !current.contains(time) {
                        current = period(bucket, time);
                        partitions.push(Partition::Time(current.start));
                    }
                    partitions.len() as u32 - 1
                };
                let codes = self.times(batch, columns)?.iter().map(code).collect();
                Ok((codes, partitions))
            }
            (Partitioning::List(_), Some(position)) => {
                let array = batch.column(position);
                let Numbering { codes, examples } = Numbering::of_array(array)?;
                let examples = arrow::compute::take(array, &UInt32Array::from(examples), None)?;
                let values = Values::of(&examples)?;
                let value = |row| {
                    let mut label = String::new();
                    if examples.is_valid(row) {
                        values.write_label(row, &mut label);
                    }
                    Partition::Value(label)
                };
                Ok((codes, (0..examples.len()).map(value).collect()))
            }
            _ => Ok((vec![0; rows], vec![Partition::Whole])),
        }
    }
}
