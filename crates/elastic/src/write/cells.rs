//! One column of the documents that are being gathered.

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Builder, Int64Builder, StringBuilder, new_null_array};
use arrow::compute::{CastOptions, cast, cast_with_options};
use arrow::datatypes::{DataType, Field as Column, TimeUnit};
use arrow::error::ArrowError;
use serde_json::Value as Json;

use crate::date::Zone;
use crate::mapping::{Field, Kind, definition_of};
use crate::object::{Object, text_of};
use crate::scanner::Token;
use crate::value::{Value, address_rank, address_text};

pub enum Cell {
    Integer(i64),
    Float(f64),
    /// In the document's buffer of texts.
    Text(Range<usize>),
}

enum Builder {
    Integers(Int64Builder),
    Floats(Float64Builder),
    Texts(StringBuilder),
}

pub struct Cells {
    /// Its `longest` is the least of its own and its multi-fields'.
    pub field: Field,
    /// The last part of its name, as it starts a member of an object.
    pub key: String,
    /// The length of the name of the object that it lies in.
    pub outer: usize,
    range: RangeInclusive<i64>,
    builder: Builder,
    rows: usize,
    /// The number of the last document that had a value in it.
    pub seen_in: usize,
    /// The number of the last object that had it as a key.
    pub named_in: usize,
}

impl Cells {
    /// With room for so many rows, and bytes of text.
    pub fn new(column: &Column, rows: usize, bytes: usize) -> Self {
        let definition = definition_of(column);
        let mut field = Field::new(column.name(), &definition);
        for inner in definition["fields"].as_object().into_iter().flat_map(|fields| fields.values())
        {
            field.longest = field.longest.min(Field::new("", inner).longest);
        }
        let stored = column.data_type().primitive_width().map_or(64, |bytes| bytes as u32 * 8);
        let range = match field.ends().kind {
            _ if column.data_type().is_unsigned_integer() => {
                0..=i64::MAX >> 63_u32.saturating_sub(stored)
            }
            Kind::Integer(bits) => {
                i64::MIN >> (64 - bits.min(stored))..=i64::MAX >> (64 - bits.min(stored))
            }
            _ => i64::MIN..=i64::MAX,
        };
        let builder = match field.kind {
            Kind::Keyword | Kind::Text | Kind::Ip | Kind::Range => {
                Builder::Texts(StringBuilder::with_capacity(rows, bytes))
            }
            Kind::Float | Kind::Double => Builder::Floats(Float64Builder::with_capacity(rows)),
            _ => Builder::Integers(Int64Builder::with_capacity(rows)),
        };
        let (outer, last) = field.name.rsplit_once('.').unwrap_or(("", &field.name));
        let (key, outer) = (format!("{}:", Json::from(last)), outer.len());
        Self { field, key, outer, range, builder, rows: 0, seen_in: 0, named_in: 0 }
    }

    /// `None` if the field cannot take the token, and `Some(None)` if it stands for no value.
    #[inline]
    pub fn read(&self, token: &Token<'_>, texts: &mut String) -> Option<Option<Cell>> {
        self.read_as(self.field.kind, token, texts)
    }

    /// `None` unless it is an object of bounds with something between them.
    pub fn read_range(&self, json: &Json, texts: &mut String) -> Option<Cell> {
        let (bounds, kind) =
            (Object::of("range", json, "gt gte lt lte").ok()?, self.field.ends().kind);
        let given = |open, closed| {
            let (end, is_closed) = match (bounds.get(open), bounds.get(closed)) {
                (None, None) => return Some(None),
                (Some(_), Some(_)) => return None,
                (open, closed) => (open.or(closed)?, closed.is_some()),
            };
            match self.read_as(kind, &Token::Text(text_of(end)?), &mut String::new())?? {
                Cell::Integer(integer) => Some(Some((Value::Integer(integer.into()), is_closed))),
                Cell::Float(float) => Some(Some((Value::Float(float), is_closed))),
                Cell::Text(_) => None,
            }
        };
        let range = crate::range::Range::of(kind, [given("gt", "gte")?, given("lt", "lte")?])?;
        Some(keep(&range.text(), texts))
    }

    #[inline]
    fn read_as(&self, kind: Kind, token: &Token<'_>, texts: &mut String) -> Option<Option<Cell>> {
        let text = match token {
            Token::Text(text) => text,
            Token::Number(text) => *text,
            Token::Bool(true) => "true",
            Token::Bool(false) => "false",
            Token::Null | Token::Object | Token::Array => return None,
        };
        let finite = |float: f64| float.is_finite().then_some(Cell::Float(float + 0.0));
        Some(Some(match kind {
            Kind::Keyword | Kind::Text => keep(text, texts),
            Kind::Range => return None,
            Kind::Ip => keep(&address_text(address_rank(text)?), texts),
            Kind::Date => Cell::Integer(self.field.format.parse(text, Zone::UTC, false)?),
            Kind::Boolean => Cell::Integer((!text.is_empty() && text.parse().ok()?).into()),
            _ if text.is_empty() => return Some(None),
            Kind::Float => finite(text.parse::<f32>().ok()?.into())?,
            Kind::Double => finite(text.parse().ok()?)?,
            Kind::Integer(_) => {
                let truncated = || {
                    Some(text.parse().ok().filter(|float: &f64| float.abs() < i64::MAX as f64)?
                        as i64)
                };
                Cell::Integer(
                    text.parse()
                        .ok()
                        .or_else(truncated)
                        .filter(|whole| self.range.contains(whole))?,
                )
            }
            Kind::Opaque => return Some(None),
        }))
    }

    /// The rows that were left out before `row` are NULL.
    #[inline]
    pub fn set(&mut self, row: usize, cell: &Cell, texts: &str) {
        if self.rows < row {
            self.pad(row);
        }
        self.rows += 1;
        match (&mut self.builder, cell) {
            (Builder::Integers(builder), Cell::Integer(integer)) => builder.append_value(*integer),
            (Builder::Floats(builder), Cell::Float(float)) => builder.append_value(*float),
            (Builder::Texts(builder), Cell::Text(range)) => {
                builder.append_value(&texts[range.clone()])
            }
            _ => self.rows -= 1,
        }
    }

    pub fn set_text(&mut self, row: usize, text: &str) {
        self.set(row, &Cell::Text(0..text.len()), text);
    }

    fn pad(&mut self, rows: usize) {
        let missing = rows - std::mem::replace(&mut self.rows, rows);
        match &mut self.builder {
            _ if missing == 0 => {}
            Builder::Integers(builder) => builder.append_nulls(missing),
            Builder::Floats(builder) => builder.append_nulls(missing),
            Builder::Texts(builder) => builder.append_nulls(missing),
        }
    }

    /// Dates are still integers.
    pub fn finish(&mut self, rows: usize) -> ArrayRef {
        self.pad(rows);
        match &mut self.builder {
            Builder::Integers(builder) => Arc::new(builder.finish()),
            Builder::Floats(builder) => Arc::new(builder.finish()),
            Builder::Texts(builder) => Arc::new(builder.finish()),
        }
    }
}

#[inline]
fn keep(text: &str, texts: &mut String) -> Cell {
    texts.push_str(text);
    Cell::Text(texts.len() - text.len()..texts.len())
}

/// Takes what [`Cells::finish`] gave.
pub fn as_stored(array: &ArrayRef, stored: &DataType) -> Result<ArrayRef, ArrowError> {
    let dates = |zone| cast(array, &DataType::Timestamp(TimeUnit::Millisecond, zone));
    let array = match stored {
        _ if array.null_count() == array.len() => return Ok(new_null_array(stored, array.len())),
        DataType::Timestamp(_, zone) => dates(zone.clone())?,
        DataType::Date32 => dates(None)?,
        _ => Arc::clone(array),
    };
    cast_with_options(&array, stored, &CastOptions { safe: false, ..CastOptions::default() })
}
