//! Parquet files of rows in time order.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow::array::{BooleanArray, RecordBatch, RecordBatchOptions, new_null_array};
use arrow::compute::filter_record_batch;
use arrow::datatypes::{DataType, Schema, SchemaRef};
use arrow::error::ArrowError;
use bytes::Bytes;
use panewise_model::{Span, Timestamp};
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder, RowSelection,
    RowSelectionPolicy,
};
use parquet::arrow::{ArrowWriter, ProjectionMask};
use parquet::basic::{Compression, Encoding};
use parquet::errors::ParquetError;
use parquet::file::metadata::PageIndexPolicy;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use serde::{Deserialize, Serialize};

use super::definition::TableDefinition;
use super::rows::PART_ROWS;
use super::run::positions;
use crate::StorageError;
use crate::disk::pack::Blob;

/// Pages are this short so that the edge of a window decodes little else.
pub const PAGE_ROWS: usize = 4_096;

#[derive(Clone, Serialize, Deserialize)]
pub struct File {
    pub blob: Blob,
    pub span: Span,
    pub rows: usize,
    /// The time of the first of every `PAGE_ROWS` rows.
    marks: Vec<i64>,
    #[serde(skip)]
    metadata: [OnceLock<ArrowReaderMetadata>; 2],
}

/// The form in which a file gives back its strings.
#[derive(Clone, Copy)]
pub enum Strings {
    Plain,
    /// As it stores them, which spares a fold from copying and hashing each row's.
    Dictionary,
}

impl File {
    /// The pages that may hold rows of `span`.
    pub fn positions(&self, span: Span) -> Range<usize> {
        let pages = positions(&self.marks, span);
        pages.start.saturating_sub(1) * PAGE_ROWS..self.rows.min(pages.end * PAGE_ROWS)
    }

    /// Those of `rows` that lie in `span`. Only the times of the pages at its two ends are decoded.
    pub fn rows_in(
        &self,
        definition: &TableDefinition,
        rows: Range<usize>,
        span: Span,
    ) -> Result<Range<usize>, StorageError> {
        let (time_column, held) = (Vec::from_iter(definition.time_column), self.span_of(&rows));
        let first_since = |time: Timestamp| match time {
            _ if time <= held.start => Ok(rows.start),
            _ if time >= held.end => Ok(rows.end),
            _ => {
                let page = self.marks.partition_point(|mark| *mark < time.micros()).max(1) - 1;
                let page = page * PAGE_ROWS..self.rows.min((page + 1) * PAGE_ROWS);
                let before = Span::before(time);
                let earlier = self.read(
                    definition,
                    page.clone(),
                    None,
                    before,
                    &time_column,
                    Strings::Plain,
                )?;
                Ok::<_, StorageError>((page.start + earlier.num_rows()).clamp(rows.start, rows.end))
            }
        };
        Ok(first_since(span.start)?..first_since(span.end.max(span.start))?)
    }

    /// A span that holds the times of `rows`.
    pub fn span_of(&self, rows: &Range<usize>) -> Span {
        let mark = |page: usize| self.marks.get(page).copied().map(Timestamp::from_micros);
        let last = mark(rows.end.div_ceil(PAGE_ROWS)).unwrap_or(self.span.last());
        Span::inclusive(mark(rows.start / PAGE_ROWS).unwrap_or(self.span.start), last)
    }

    /// The table's `columns` of those `rows` that are `alive` and lie in `span`.
    pub fn read(
        &self,
        definition: &TableDefinition,
        rows: Range<usize>,
        alive: Option<&BooleanArray>,
        span: Span,
        columns: &[usize],
        strings: Strings,
    ) -> Result<RecordBatch, StorageError> {
        let bytes = self.blob.shared()?;
        let metadata = self.metadata(&bytes, strings)?;
        let held = self.span_of(&rows);
        let needs_trim = !span.covers(held);
        let mut stored: Vec<_> =
            columns.iter().copied().chain(definition.time_column.filter(|_| needs_trim)).collect();
        stored.retain(|column| *column < metadata.schema().fields().len());
        stored.sort_unstable();
        stored.dedup();
        if stored.is_empty() {
            let count = alive.map_or(rows.len(), BooleanArray::true_count);
            return Ok(definition.assemble(columns, count, |_| None)?);
        }

        let groups = rows.start / PART_ROWS..rows.end.div_ceil(PART_ROWS);
        let skipped = groups.start * PART_ROWS;
        let selection = RowSelection::from_consecutive_ranges(
            std::iter::once(rows.start - skipped..rows.end - skipped),
            rows.end - skipped,
        );
        let mut reader =
            ParquetRecordBatchReaderBuilder::new_with_metadata(bytes, metadata.clone())
                .with_projection(ProjectionMask::roots(
                    metadata.parquet_schema(),
                    stored.iter().copied(),
                ))
                .with_row_groups(groups.collect())
                .with_row_selection_policy(RowSelectionPolicy::Selectors)
                .with_row_selection(selection)
                .with_batch_size(rows.len())
                .build()?;
        let mut batch = reader
            .next()
            .transpose()?
            .filter(|batch| batch.num_rows() == rows.len())
            .ok_or_else(|| self.blob.damaged())?;
        if let Some(alive) = alive {
            batch = filter_record_batch(&batch, alive)?;
        }
        if needs_trim {
            let inside = positions(&definition.times(&batch, &stored)?, span);
            batch = batch.slice(inside.start, inside.len());
        }
        let find = |column| {
            stored.binary_search(&column).ok().map(|position| Arc::clone(batch.column(position)))
        };
        let schema = definition.schema.project(columns)?;
        let arrays: Vec<_> = columns
            .iter()
            .zip(schema.fields())
            .map(|(column, field)| {
                find(*column).unwrap_or_else(|| new_null_array(field.data_type(), batch.num_rows()))
            })
            .collect();
        let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        Ok(RecordBatch::try_new_with_options(
            retyped(&schema, |position| arrays[position].data_type().clone()),
            arrays,
            &options,
        )?)
    }

    /// The stored columns of `rows`, which ascend. Only their pages are decoded.
    pub fn take(&self, rows: &[usize]) -> Result<RecordBatch, StorageError> {
        let bytes = self.blob.shared()?;
        let metadata = self.metadata(&bytes, Strings::Plain)?.clone();
        let ranges = rows.iter().map(|row| *row..row + 1);
        let mut reader = ParquetRecordBatchReaderBuilder::new_with_metadata(bytes, metadata)
            .with_row_selection_policy(RowSelectionPolicy::Selectors)
            .with_row_selection(RowSelection::from_consecutive_ranges(ranges, self.rows))
            .with_batch_size(rows.len())
            .build()?;
        let batch = reader.next().transpose()?.filter(|batch| batch.num_rows() == rows.len());
        batch.ok_or_else(|| self.blob.damaged())
    }

    fn metadata(
        &self,
        bytes: &Bytes,
        strings: Strings,
    ) -> Result<&ArrowReaderMetadata, ParquetError> {
        let cached = &self.metadata[strings as usize];
        if let Some(metadata) = cached.get() {
            return Ok(metadata);
        }
        let options = ArrowReaderOptions::new().with_offset_index_policy(PageIndexPolicy::Optional);
        let mut loaded = ArrowReaderMetadata::load(bytes, options.clone())?;
        if let Strings::Dictionary = strings {
            let schema = retyped(loaded.schema(), |position| {
                match loaded.schema().field(position).data_type() {
                    DataType::Utf8 => {
                        DataType::Dictionary(DataType::Int32.into(), DataType::Utf8.into())
                    }
                    other => other.clone(),
                }
            });
            loaded = ArrowReaderMetadata::try_new(
                Arc::clone(loaded.metadata()),
                options.with_schema(schema),
            )?;
        }
        Ok(cached.get_or_init(|| loaded))
    }

    /// Takes the rows in time order, and their times.
    pub fn write(
        definition: &TableDefinition,
        times: &[i64],
        batches: impl Iterator<Item = Result<RecordBatch, ArrowError>>,
    ) -> Result<Self, ParquetError> {
        let mut properties = WriterProperties::builder()
            .set_compression(Compression::LZ4_RAW)
            .set_max_row_group_row_count(Some(PART_ROWS))
            .set_data_page_row_count_limit(PAGE_ROWS)
            .set_write_batch_size(PAGE_ROWS)
            .set_statistics_enabled(EnabledStatistics::None)
            .set_dictionary_page_size_limit(128 << 10);
        // A large dictionary would have to be decoded for every page that is read.
        for field in
            definition.schema.fields().iter().filter(|field| *field.data_type() != DataType::Utf8)
        {
            let column = || vec![field.name().clone()].into();
            properties = properties.set_column_dictionary_enabled(column(), false);
            if field.data_type().is_integer() || field.data_type().is_temporal() {
                properties =
                    properties.set_column_encoding(column(), Encoding::DELTA_BINARY_PACKED);
            }
        }
        let mut writer =
            ArrowWriter::try_new(Vec::new(), definition.schema.clone(), Some(properties.build()))?;
        for batch in batches {
            writer.write(&batch?)?;
        }
        Ok(Self {
            blob: Blob::in_memory(writer.into_inner()?),
            span: Span::inclusive(
                Timestamp::from_micros(times[0]),
                Timestamp::from_micros(times[times.len() - 1]),
            ),
            rows: times.len(),
            marks: times.iter().step_by(PAGE_ROWS).copied().collect(),
            metadata: Default::default(),
        })
    }
}

fn retyped(schema: &Schema, type_of: impl Fn(usize) -> DataType) -> SchemaRef {
    let fields = schema
        .fields()
        .iter()
        .enumerate()
        .map(|(position, field)| (**field).clone().with_data_type(type_of(position)));
    Arc::new(Schema::new_with_metadata(fields.collect::<Vec<_>>(), schema.metadata().clone()))
}
