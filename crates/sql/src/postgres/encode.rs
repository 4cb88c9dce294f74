//! Result rows, in PostgreSQL's text and binary forms.

use std::collections::VecDeque;
use std::fmt::Write;
use std::sync::Arc;

use chrono::{DateTime, Offset, TimeZone};
use chrono_tz::Tz;
use datafusion::arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::{
    DataType, Field, Float32Type, Float64Type, Schema, SchemaRef, TimeUnit,
    TimestampMicrosecondType,
};
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion_postgres::arrow_pg::datatypes::{field_into_pg_type, into_pg_type};
use datafusion_postgres::arrow_pg::encoder::encode_value;
use datafusion_postgres::pgwire::api::Type;
use datafusion_postgres::pgwire::api::results::{DataRowEncoder, FieldFormat, FieldInfo};
use datafusion_postgres::pgwire::messages::PgWireBackendMessage;
use datafusion_postgres::pgwire::messages::data::{DataRow, RowDescription};

use super::failure::{Failure, c_string, code};
use super::wire::Wire;

const ROWS_AT_ONCE: usize = 1_024;

pub struct Table {
    pub schema: SchemaRef,
    pub batches: Vec<RecordBatch>,
}

/// A result and how much of it is still to be sent.
pub struct Cursor {
    fields: Vec<Field>,
    columns: Arc<Vec<FieldInfo>>,
    batches: VecDeque<RecordBatch>,
    zone: Tz,
}

impl Cursor {
    /// A client that was told the `promised` types beforehand will decode the rows by them.
    pub fn new(
        table: Table,
        promised: Option<&Schema>,
        formats: &[i16],
        zone: Tz,
    ) -> Result<Self, Failure> {
        let schema = promised.unwrap_or(&table.schema);
        if schema.fields().len() != table.schema.fields().len() {
            return Err(Failure::new(
                code::FEATURE_NOT_SUPPORTED,
                "cached plan must not change result type",
            ));
        }
        if formats.len() > 1 && formats.len() != schema.fields().len() {
            let cause = "the result formats and the result's columns differ in number";
            return Err(Failure::new(code::PROTOCOL_VIOLATION, cause));
        }
        let fields = schema.fields().iter().map(|field| sendable(field)).collect();
        Ok(Self {
            fields,
            columns: Arc::new(columns(schema, formats)),
            batches: table.batches.into(),
            zone,
        })
    }

    pub fn description(&self) -> RowDescription {
        RowDescription::new(self.columns.iter().map(Into::into).collect())
    }

    /// Sends at most `limit` rows, and says how many.
    pub async fn send(&mut self, wire: &mut Wire, limit: usize) -> Result<usize, Failure> {
        let mut sent = 0;
        while sent < limit
            && let Some(batch) = self.batches.pop_front()
        {
            let rows = batch.num_rows().min(ROWS_AT_ONCE).min(limit - sent);
            if rows < batch.num_rows() {
                self.batches.push_front(batch.slice(rows, batch.num_rows() - rows));
            }
            for row in self.encode(&batch.slice(0, rows))? {
                wire.put(PgWireBackendMessage::DataRow(row)).await?;
            }
            sent += rows;
        }
        Ok(sent)
    }

    fn encode(&self, batch: &RecordBatch) -> Result<Vec<DataRow>, Failure> {
        let strict = CastOptions { safe: false, ..CastOptions::default() };
        let arrays = batch.columns().iter().zip(&self.fields).map(|(array, field)| {
            // An instant keeps its number whatever zone it is shown in.
            let data_type = match (array.data_type(), field.data_type()) {
                (DataType::Timestamp(_, zone), DataType::Timestamp(unit, _)) => {
                    &DataType::Timestamp(*unit, zone.clone())
                }
                (_, data_type) => data_type,
            };
            cast_with_options(array, data_type, &strict)
        });
        let arrays = arrays.collect::<Result<Vec<_>, _>>()?;
        let mut spellers = Vec::new();
        for (array, column) in arrays.iter().zip(self.columns.iter()) {
            let is_text = column.format() == FieldFormat::Text;
            spellers.push(if is_text {
                speller(array, column.datatype(), self.zone)?
            } else {
                None
            });
        }
        let mut encoder = DataRowEncoder::new(Arc::clone(&self.columns));
        let (mut rows, mut text) = (Vec::with_capacity(batch.num_rows()), String::new());
        for row in 0..batch.num_rows() {
            for (column, array) in arrays.iter().enumerate() {
                let encoded = match &spellers[column] {
                    _ if array.is_null(row) => encoder.encode_field(&None::<i8>),
                    Some(spell) => {
                        text.clear();
                        spell(row, &mut text).ok_or_else(|| unsendable("it is out of range"))?;
                        encoder.encode_field(&text)
                    }
                    None => encode_value(
                        &mut encoder,
                        array,
                        row,
                        &self.fields[column],
                        &self.columns[column],
                    ),
                };
                encoded.map_err(unsendable)?;
            }
            rows.push(encoder.take_row());
        }
        Ok(rows)
    }
}

fn unsendable(cause: impl std::fmt::Display) -> Failure {
    Failure::new(code::DATA_EXCEPTION, format!("a value cannot be sent: {cause}"))
}

pub fn row_description(schema: &Schema, formats: &[i16]) -> RowDescription {
    RowDescription::new(columns(schema, formats).iter().map(Into::into).collect())
}

/// No code means text, and one code holds for all.
pub fn format_at(formats: &[i16], position: usize) -> FieldFormat {
    formats
        .get(position)
        .or(formats.first())
        .map_or(FieldFormat::Text, |format| FieldFormat::from(*format))
}

fn columns(schema: &Schema, formats: &[i16]) -> Vec<FieldInfo> {
    let column = |(position, field): (usize, &Arc<Field>)| {
        let kind = field_into_pg_type(&Arc::new(sendable(field))).unwrap_or(Type::TEXT);
        FieldInfo::new(c_string(field.name()), None, None, kind, format_at(formats, position))
    };
    schema.fields().iter().enumerate().map(column).collect()
}

/// The field with the nearest type that PostgreSQL has.
fn sendable(field: &Field) -> Field {
    let data_type = match field.data_type() {
        DataType::Int8 => DataType::Int16,
        DataType::Float16 => DataType::Float32,
        DataType::Timestamp(_, zone) => DataType::Timestamp(TimeUnit::Microsecond, zone.clone()),
        DataType::Dictionary(_, values) => {
            return sendable(&field.clone().with_data_type(*values.clone()));
        }
        other if other.is_null() || into_pg_type(other).is_err() => DataType::Utf8,
        other => other.clone(),
    };
    field.clone().with_data_type(data_type)
}

type Speller<'a> = Box<dyn Fn(usize, &mut String) -> Option<()> + 'a>;

/// For the types that the library spells otherwise than PostgreSQL, with fewer digits, or slowly.
fn speller<'a>(array: &'a ArrayRef, kind: &Type, zone: Tz) -> Result<Option<Speller<'a>>, Failure> {
    Ok(Some(match array.data_type() {
        DataType::Float32 => {
            let values = array.as_primitive::<Float32Type>();
            Box::new(move |row, text| spell_float(values.value(row), 1e6, text))
        }
        DataType::Float64 => {
            let values = array.as_primitive::<Float64Type>();
            Box::new(move |row, text| spell_float(values.value(row), 1e15, text))
        }
        DataType::Int16 | DataType::Int32 | DataType::Int64 | DataType::Decimal128(..) => {
            let formatter = ArrayFormatter::try_new(array, &FormatOptions::new())?;
            Box::new(move |row, text| formatter.value(row).write(text).ok())
        }
        DataType::Timestamp(..) => {
            let values = array.as_primitive::<TimestampMicrosecondType>();
            let zone = (*kind == Type::TIMESTAMPTZ).then_some(zone);
            Box::new(move |row, text| spell_timestamp(values.value(row), zone, text))
        }
        _ => return Ok(None),
    }))
}

/// The shortest digits that read back the same, with an exponent outside `1e-4..plain_below`.
fn spell_float<F>(value: F, plain_below: f64, text: &mut String) -> Option<()>
where
    F: zmij::Float + Into<f64> + std::fmt::Display + std::fmt::LowerExp,
{
    let wide: f64 = value.into();
    if wide.is_infinite() {
        text.push_str(if wide > 0.0 { "Infinity" } else { "-Infinity" });
        return Some(());
    }
    if wide == 0.0 || wide.is_nan() || (1e-4..plain_below).contains(&wide.abs()) {
        let mut buffer = zmij::Buffer::new();
        return match buffer.format(value) {
            digits if digits.contains('e') => write!(text, "{value}"),
            digits => text.write_str(digits.strip_suffix(".0").unwrap_or(digits)),
        }
        .ok();
    }
    write!(text, "{value:e}").ok()?;
    let mark = text.rfind('e')? + 1;
    let power: i32 = text[mark..].parse().ok()?;
    text.truncate(mark);
    write!(text, "{power:+03}").ok()
}

fn spell_timestamp(micros: i64, zone: Option<Tz>, text: &mut String) -> Option<()> {
    let utc = DateTime::from_timestamp_micros(micros)?.naive_utc();
    let offset = zone.unwrap_or(Tz::UTC).offset_from_utc_datetime(&utc).fix();
    write!(text, "{}", utc.checked_add_offset(offset)?).ok()?;
    if micros % 1_000_000 != 0 {
        text.truncate(text.trim_end_matches('0').len());
    }
    if zone.is_some() {
        write!(text, "{offset}").ok()?;
        if offset.local_minus_utc() % 3_600 == 0 {
            text.truncate(text.len() - ":00".len());
        }
    }
    Some(())
}
