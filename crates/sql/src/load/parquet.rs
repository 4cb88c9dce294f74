//! Parquet files, whose columns bring their own types.

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::{DataType, Schema, SchemaRef, TimeUnit};
use datafusion::parquet::arrow::ProjectionMask;
use datafusion::parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use datafusion::parquet::errors::ParquetError;

use super::fault::Fault;
use super::input::Input;
use super::{CHUNK_BYTES, CHUNK_ROWS};

/// Few, since a dictionary can make rows far larger than the file.
const SURVEYED_ROWS: usize = 4_096;

pub struct Parquet {
    schema: SchemaRef,
    pub rows: usize,
    /// For each column, how many are not NULL.
    values: Vec<usize>,
    /// The most that a row took on average in any stretch of the file.
    row_bytes: usize,
}

impl From<ParquetError> for Fault {
    fn from(error: ParquetError) -> Self {
        Self::new(error)
    }
}

impl Parquet {
    pub fn survey(input: &Input) -> Result<Self, Fault> {
        crate::untrusted::decode(|| Self::read_through(input), Fault::new)
    }

    fn read_through(input: &Input) -> Result<Self, Fault> {
        let file = ParquetRecordBatchReaderBuilder::try_new(input.file()?)?;
        let schema = file.schema().clone();
        let mut survey =
            Self { values: vec![0; schema.fields().len()], schema, rows: 0, row_bytes: 1 };
        for batch in file.with_batch_size(SURVEYED_ROWS).build()? {
            let batch = batch?;
            survey.rows += batch.num_rows();
            survey.row_bytes = survey.row_bytes.max(batch.get_array_memory_size() / SURVEYED_ROWS);
            for (values, column) in survey.values.iter_mut().zip(batch.columns()) {
                *values += column.len() - column.logical_null_count();
            }
        }
        Ok(survey)
    }

    /// Each column's name and its number of values.
    pub fn columns(&self) -> impl Iterator<Item = (&String, usize)> {
        self.schema.fields().iter().map(|field| field.name()).zip(self.values.iter().copied())
    }

    pub fn infer(&self, column: usize) -> Result<DataType, Fault> {
        let found = self.schema.field(column).data_type();
        storable(found).ok_or_else(|| {
            Fault::new(format!("a table cannot hold {found}; leave it out with --skip-column"))
        })
    }

    pub fn convert(
        &self,
        input: &Input,
        table: &Schema,
        positions: &[Option<usize>],
        advance: &dyn Fn(u64),
        emit: &mut dyn FnMut(Vec<Option<ArrayRef>>, usize) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let mut wanted: Vec<_> = positions.iter().flatten().copied().collect();
        wanted.sort_unstable();
        let file = ParquetRecordBatchReaderBuilder::try_new(input.file()?)?;
        let projection = ProjectionMask::roots(file.parquet_schema(), wanted.iter().copied());
        let chunk_rows = (CHUNK_BYTES / self.row_bytes).clamp(1, CHUNK_ROWS);
        let mut rows_before = 0;
        for batch in file.with_projection(projection).with_batch_size(chunk_rows).build()? {
            let batch = batch?;
            let arrays = table.fields().iter().zip(positions).map(|(field, position)| {
                let column = batch.column(wanted.binary_search(position.as_ref()?).ok()?);
                Some(crate::conform::column(column, field, rows_before).map_err(Fault::new))
            });
            emit(arrays.map(Option::transpose).collect::<Result<_, _>>()?, batch.num_rows())?;
            rows_before += batch.num_rows();
            advance(input.bytes * batch.num_rows() as u64 / self.rows.max(1) as u64);
        }
        Ok(())
    }
}

/// The nearest type that a table has.
fn storable(found: &DataType) -> Option<DataType> {
    use DataType::*;
    Some(match found {
        Dictionary(_, values) => storable(values)?,
        Utf8 | LargeUtf8 | Utf8View | Binary | LargeBinary | BinaryView | Time32(_) | Time64(_) => {
            Utf8
        }
        Float16 => Float32,
        Date32 | Date64 => Date32,
        Timestamp(_, zone) => Timestamp(TimeUnit::Microsecond, zone.as_ref().map(|_| "UTC".into())),
        Decimal32(precision, scale) | Decimal64(precision, scale) => Decimal128(*precision, *scale),
        Null | Boolean | Float32 | Float64 | Decimal128(..) => found.clone(),
        integer if integer.is_integer() => found.clone(),
        _ => return None,
    })
}
