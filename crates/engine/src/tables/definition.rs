//! A table's columns, and how its rows are placed in time.

use std::sync::Arc;

use arrow::array::{Array, AsArray, RecordBatch, RecordBatchOptions, new_null_array};
use arrow::buffer::ScalarBuffer;
use arrow::datatypes::{DataType, Field, Int64Type, Schema, SchemaRef, TimeUnit};
use arrow::error::ArrowError;
use panewise_model::Duration;
use serde::{Deserialize, Serialize};

use super::partition::Partitioning;

const MOST_COLUMNS: usize = 4_096;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TableDefinition {
    #[serde(with = "stored_schema")]
    pub schema: SchemaRef,
    /// Without one, every row lies at the epoch.
    pub time_column: Option<usize>,
    /// How long rows are kept, behind the table's clock. For ever if `None`.
    pub retention: Option<Duration>,
    pub changes: Changes,
}

/// How a table's rows are replaced, dropped and followed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Changes {
    /// An insert replaces the row that has the same values in these columns, if there are any.
    pub unique_key: Vec<usize>,
    pub partitioning: Partitioning,
    /// How long a change waits for materialized views, by the wall clock.
    pub changelog_ttl: Duration,
}

impl Default for Changes {
    fn default() -> Self {
        let changelog_ttl = Duration::from_mins(1440);
        Self { unique_key: Vec::new(), partitioning: Partitioning::None, changelog_ttl }
    }
}

impl TableDefinition {
    /// Says why no table can be defined so.
    pub fn check(&self) -> Result<(), String> {
        let fields = self.schema.fields();
        if fields.is_empty() || fields.len() > MOST_COLUMNS {
            return Err(format!("a table has from 1 to {MOST_COLUMNS} columns"));
        }
        for (position, field) in fields.iter().enumerate() {
            let (name, data_type) = (field.name(), field.data_type());
            let plain = matches!(
                data_type,
                DataType::Boolean
                    | DataType::Utf8
                    | DataType::Float32
                    | DataType::Float64
                    | DataType::Decimal128(..)
            );
            if !(plain || data_type.is_integer() || unit_of(data_type).is_some()) {
                return Err(format!(
                    "column {name:?} has type {data_type}, which tables cannot hold"
                ));
            }
            if fields[..position].iter().any(|earlier| earlier.name() == name) {
                return Err(format!("there are two columns named {name:?}"));
            }
        }
        let is_time =
            |field: &Arc<Field>| unit_of(field.data_type()).is_some() && !field.is_nullable();
        match self.time_column {
            Some(column) if !fields.get(column).is_some_and(is_time) => {
                Err("the time column must be a timestamp or a date, and NOT NULL".into())
            }
            None if self.retention.is_some() => Err("a retention needs a time column".into()),
            _ => self.check_changes(),
        }
    }

    fn check_changes(&self) -> Result<(), String> {
        let (fields, key) = (self.schema.fields(), &self.changes.unique_key);
        for (position, column) in key.iter().enumerate() {
            let field = fields.get(*column).ok_or("the unique key is not among the columns")?;
            let (name, kind) = (field.name(), field.data_type());
            if field.is_nullable() || kind.is_floating() || kind.is_nested() {
                return Err(format!(
                    "{name:?} is in the unique key, so it must be NOT NULL, and no float or list"
                ));
            }
            if key[..position].contains(column) {
                return Err(format!("{name:?} is in the unique key twice"));
            }
        }
        let is_listable = |field: &Arc<Field>| {
            field.data_type().is_integer() || *field.data_type() == DataType::Utf8
        };
        let is_whole = |width: Duration| {
            width >= Duration::from_secs(1) && width.is_multiple_of(self.resolution())
        };
        match self.changes.partitioning {
            Partitioning::Time(_) if self.time_column.is_none() => {
                Err("partitions by time need a time column".into())
            }
            Partitioning::Time(bucket) if !is_whole(bucket.boundaries().step()) => {
                Err("a partition lasts at least a second, and whole days if the time is a date"
                    .into())
            }
            Partitioning::List(column) if !fields.get(column).is_some_and(is_listable) => {
                Err("partitions by value need a column of text or integers".into())
            }
            _ => Ok(()),
        }
    }

    /// Even without raw data, a table keeps the rows that may have to be taken back. So does one
    /// without time, such as others are joined with, since no view can stand for it.
    pub(crate) fn keeps_rows(&self, raw_data_retained: bool) -> bool {
        raw_data_retained
            || self.time_column.is_none()
            || !self.changes.unique_key.is_empty()
            || self.changes.partitioning != Partitioning::None
    }

    /// The columns by which a row is found again.
    pub(crate) fn identity(&self) -> Vec<usize> {
        let key = &self.changes.unique_key;
        if key.is_empty() { self.all_columns() } else { key.clone() }
    }

    /// The first column of the unique key that says more than a piece's span does.
    pub(crate) fn leading_key(&self) -> Option<usize> {
        let key = &self.changes.unique_key;
        key.iter().find(|column| Some(**column) != self.time_column).or(key.first()).copied()
    }

    pub(crate) fn with_column(&self, column: Field) -> Result<Self, String> {
        if !column.is_nullable() {
            return Err(format!(
                "column {:?} must allow NULL, which is what earlier rows hold",
                column.name()
            ));
        }
        let fields: Vec<_> =
            self.schema.fields().iter().cloned().chain([Arc::new(column)]).collect();
        let schema = Arc::new(Schema::new_with_metadata(fields, self.schema.metadata().clone()));
        let wider = Self { schema, ..self.clone() };
        wider.check().map(|()| wider)
    }

    /// Every row's time is a multiple of this.
    pub fn resolution(&self) -> Duration {
        self.time_column
            .and_then(|column| unit_of(self.schema.field(column).data_type()))
            .unwrap_or(Duration::TICK)
    }

    /// The rows' times in microseconds. The batch has the table's `columns`, in that order.
    pub(crate) fn times(
        &self,
        batch: &RecordBatch,
        columns: &[usize],
    ) -> Result<ScalarBuffer<i64>, ArrowError> {
        let Some(position) = columns.iter().position(|column| Some(*column) == self.time_column)
        else {
            return Ok(vec![0; batch.num_rows()].into());
        };
        let counts = arrow::compute::cast(batch.column(position), &DataType::Int64)?;
        let (counts, unit) =
            (counts.as_primitive::<Int64Type>().values(), self.resolution().micros());
        Ok(if unit == 1 {
            counts.clone()
        } else {
            counts.iter().map(|count| count.saturating_mul(unit)).collect()
        })
    }

    pub(crate) fn all_columns(&self) -> Vec<usize> {
        (0..self.schema.fields().len()).collect()
    }

    /// A batch of the table's `columns`. Those that `find` lacks were added later, and are NULL.
    pub(crate) fn assemble(
        &self,
        columns: &[usize],
        rows: usize,
        find: impl Fn(usize) -> Option<Arc<dyn Array>>,
    ) -> Result<RecordBatch, ArrowError> {
        let array = |column: &usize| {
            find(*column)
                .unwrap_or_else(|| new_null_array(self.schema.field(*column).data_type(), rows))
        };
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        RecordBatch::try_new_with_options(
            Arc::new(self.schema.project(columns)?),
            columns.iter().map(array).collect(),
            &options,
        )
    }

    /// The `columns` of a batch that has the table's first few.
    pub(crate) fn project(
        &self,
        batch: &RecordBatch,
        columns: &[usize],
    ) -> Result<RecordBatch, ArrowError> {
        self.assemble(columns, batch.num_rows(), |column| batch.columns().get(column).cloned())
    }

    pub(crate) fn project_each(
        &self,
        batches: &[RecordBatch],
        columns: &[usize],
    ) -> Result<Vec<RecordBatch>, ArrowError> {
        batches.iter().map(|batch| self.project(batch, columns)).collect()
    }
}

fn unit_of(data_type: &DataType) -> Option<Duration> {
    match data_type {
        DataType::Date32 => Some(Duration::from_mins(1440)),
        DataType::Timestamp(TimeUnit::Second, _) => Some(Duration::from_secs(1)),
        DataType::Timestamp(TimeUnit::Millisecond, _) => Some(Duration::from_millis(1)),
        DataType::Timestamp(TimeUnit::Microsecond, _) => Some(Duration::TICK),
        _ => None,
    }
}

mod stored_schema {
    use serde::{Deserializer, Serializer, de, ser};

    use super::*;
    use crate::tables::stream::{decode, encode};

    pub fn serialize<S: Serializer>(schema: &SchemaRef, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&encode(schema, &[]).map_err(ser::Error::custom)?)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<SchemaRef, D::Error> {
        let bytes = serde_bytes::ByteBuf::deserialize(deserializer)?;
        decode(&bytes).map(|(schema, _)| schema).map_err(de::Error::custom)
    }
}
