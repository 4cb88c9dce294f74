//! ClickHouse's own columnar format: blocks of named, typed columns.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayData, ArrayRef, AsArray, BinaryArray, BooleanArray, Date32Array, Decimal128Array,
    Int64Array, NullArray, make_array,
};
use datafusion::arrow::buffer::{BooleanBuffer, Buffer, OffsetBuffer};
use datafusion::arrow::compute::{TakeOptions, cast, nullif, take};
use datafusion::arrow::datatypes::DataType;

use super::{MAX_DECODED_BYTES, Target, too_large};
use crate::Error;
use crate::clickhouse::convert::relabel;
use crate::clickhouse::types::{Kind, Type};

pub fn read(data: &[u8], target: &mut Target) -> Result<(), Error> {
    let mut reader = Reader(data);
    while !reader.0.is_empty() {
        let (width, rows) = (reader.length()?, reader.length()?);
        let mut columns = Vec::new();
        for _ in 0..width {
            let (name, ty) = (reader.text()?, Type::parse(reader.text()?)?);
            if rows > 0 {
                columns.push((name, reader.column(&ty, rows)?));
            }
        }
        target.add_named(rows, columns)?;
    }
    Ok(())
}

fn damaged(cause: &str) -> Error {
    Error::Invalid(format!("the data is not valid Native: {cause}"))
}

/// Holds the bytes that are left.
struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn bytes(&mut self, count: usize, width: usize) -> Result<&'a [u8], Error> {
        let bytes = self.0.split_off(..count.saturating_mul(width));
        bytes.ok_or_else(|| damaged("it ends inside a block"))
    }

    fn items<const WIDTH: usize>(&mut self, count: usize) -> Result<&'a [[u8; WIDTH]], Error> {
        Ok(self.bytes(count, WIDTH)?.as_chunks().0)
    }

    fn word(&mut self) -> Result<usize, Error> {
        Ok(u64::from_le_bytes(self.items(1)?[0]) as usize)
    }

    fn length(&mut self) -> Result<usize, Error> {
        let mut length = 0;
        for shift in (0..63).step_by(7) {
            let byte = self.bytes(1, 1)?[0];
            length |= usize::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(length);
            }
        }
        Err(damaged("a length has too many bytes"))
    }

    fn string(&mut self) -> Result<&'a [u8], Error> {
        let length = self.length()?;
        self.bytes(length, 1)
    }

    fn text(&mut self) -> Result<&'a str, Error> {
        str::from_utf8(self.string()?).map_err(|_| damaged("a name is not UTF-8"))
    }

    fn flags(&mut self, rows: usize) -> Result<BooleanArray, Error> {
        let bytes = self.bytes(rows, 1)?;
        Ok(BooleanBuffer::collect_bool(rows, |row| bytes[row] != 0).into())
    }

    fn column(&mut self, ty: &Type, rows: usize) -> Result<ArrayRef, Error> {
        if ty.low_cardinality {
            return self.dictionary(ty, rows);
        }
        let nulls = ty.nullable.then(|| self.flags(rows)).transpose()?;
        let values = self.values(&ty.kind, rows)?;
        match nulls {
            Some(nulls) if ty.kind != Kind::Nothing => Ok(nullif(&values, &nulls)?),
            _ => Ok(values),
        }
    }

    fn dictionary(&mut self, ty: &Type, rows: usize) -> Result<ArrayRef, Error> {
        const HAS_OWN_KEYS: usize = 0x200;
        let (version, flags, size) = (self.word()?, self.word()?, self.word()?);
        if version != 1 || flags & 0x3fc != HAS_OWN_KEYS {
            return Err(damaged("a LowCardinality column has an unknown layout"));
        }
        let mut values = self.values(&ty.kind, size)?;
        if ty.nullable && ty.kind != Kind::Nothing {
            values = nullif(&values, &BooleanBuffer::collect_bool(size, |key| key == 0).into())?;
        }
        if self.word()? != rows {
            return Err(damaged("a LowCardinality column has another length than its block"));
        }
        let keys = self.values(&Kind::unsigned(8 << (flags & 3)), rows)?;
        if let Some(texts) = values.as_binary_opt::<i32>() {
            if texts.offsets().lengths().max().unwrap_or(0).saturating_mul(rows)
                > 8 * MAX_DECODED_BYTES
            {
                return Err(too_large());
            }
            // Checked once for each distinct text, rather than for each row.
            let checked = cast(&values, &DataType::Utf8)?;
            if checked.null_count() == values.null_count() {
                values = checked;
            }
        }
        take(&values, &keys, Some(TakeOptions { check_bounds: true }))
            .map_err(|error| damaged(&error.to_string()))
    }

    fn values(&mut self, kind: &Kind, rows: usize) -> Result<ArrayRef, Error> {
        Ok(match kind {
            Kind::Nothing => Arc::new(NullArray::new(self.bytes(rows, 1)?.len())),
            Kind::Bool => Arc::new(self.flags(rows)?),
            Kind::String => {
                let mut bounds = Vec::with_capacity(rows.min(self.0.len()) + 1);
                let mut bytes = Vec::new();
                bounds.push(0);
                for _ in 0..rows {
                    bytes.extend_from_slice(self.string()?);
                    bounds.push(i32::try_from(bytes.len()).map_err(|_| too_large())?);
                }
                Arc::new(BinaryArray::try_new(
                    OffsetBuffer::new(bounds.into()),
                    bytes.into(),
                    None,
                )?)
            }
            Kind::Date { wide: false } => {
                let days = self.items(rows)?.iter().map(|day| u16::from_le_bytes(*day).into());
                Arc::new(Date32Array::from_iter_values(days))
            }
            Kind::Time { digits: None, .. } => {
                let seconds = self.items(rows)?.iter().map(|time| u32::from_le_bytes(*time).into());
                relabel(&Int64Array::from_iter_values(seconds), kind.arrow())?
            }
            Kind::Decimal { precision: ..=9, .. } => {
                let values =
                    self.items(rows)?.iter().map(|value| i32::from_le_bytes(*value).into());
                relabel(&Decimal128Array::from_iter_values(values), kind.arrow())?
            }
            Kind::Decimal { precision: ..=18, .. } => {
                let values =
                    self.items(rows)?.iter().map(|value| i64::from_le_bytes(*value).into());
                relabel(&Decimal128Array::from_iter_values(values), kind.arrow())?
            }
            _ => {
                let width = kind.arrow().primitive_width();
                let width = width.ok_or_else(|| Error::unsupported(format!("inserting {kind}")))?;
                let values = Buffer::from_slice_ref(self.bytes(rows, width)?);
                make_array(ArrayData::builder(kind.arrow()).len(rows).add_buffer(values).build()?)
            }
        })
    }
}
