//! Parquet and Arrow, with the types that ClickHouse picks for them.

use std::sync::Arc;

use chrono_tz::Tz;
use datafusion::arrow::array::{RecordBatch, RecordBatchWriter};
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimeUnit};
use datafusion::arrow::ipc::writer::{FileWriter, StreamWriter};
use datafusion::error::DataFusionError;
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::parquet::basic::Compression;
use datafusion::parquet::file::properties::WriterProperties;

use super::Table;
use crate::Error;
use crate::clickhouse::types::Kind;

pub fn arrow(table: &Table<'_>, as_file: bool, zone: Tz, out: &mut Vec<u8>) -> Result<(), Error> {
    let schema = schema(table, zone, |kind| {
        matches!(kind, Kind::Time { digits: None, .. }).then_some(DataType::UInt32)
    });
    match as_file {
        true => write(table, &schema, FileWriter::try_new(out, &schema)?),
        false => write(table, &schema, StreamWriter::try_new(out, &schema)?),
    }
}

pub fn parquet(table: &Table<'_>, zone: Tz, out: &mut Vec<u8>) -> Result<(), Error> {
    // Parquet has no unit of seconds.
    let schema = schema(table, zone, |kind| {
        let in_seconds = matches!(kind, Kind::Time { digits: None | Some(0), .. });
        in_seconds.then(|| DataType::Timestamp(TimeUnit::Millisecond, Some("UTC".into())))
    });
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    let writer = ArrowWriter::try_new(out, Arc::clone(&schema), Some(properties));
    write(table, &schema, writer.map_err(DataFusionError::from)?)
}

fn write(
    table: &Table<'_>,
    schema: &SchemaRef,
    mut writer: impl RecordBatchWriter,
) -> Result<(), Error> {
    for batch in table.batches {
        writer.write(&retyped(batch, schema)?)?;
    }
    Ok(writer.close()?)
}

fn schema(table: &Table<'_>, zone: Tz, special: fn(&Kind) -> Option<DataType>) -> SchemaRef {
    let fields = table.names.iter().zip(&table.types).map(|(name, ty)| {
        let data_type = special(&ty.kind).unwrap_or_else(|| match ty.kind.arrow() {
            DataType::Timestamp(unit, _) => {
                DataType::Timestamp(unit, Some(ty.kind.zone().unwrap_or(zone).name().into()))
            }
            other => other,
        });
        Field::new(*name, data_type, ty.nullable)
    });
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}

fn retyped(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch, Error> {
    let strict = CastOptions { safe: false, ..CastOptions::default() };
    let columns = batch.columns().iter().zip(schema.fields());
    let columns =
        columns.map(|(array, field)| cast_with_options(array, field.data_type(), &strict));
    Ok(RecordBatch::try_new(Arc::clone(schema), columns.collect::<Result<_, _>>()?)?)
}
