//! One key of a sort.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::RecordBatch;
use serde_json::{Value as Json, json};

use super::each_value;
use crate::date::Zone;
use crate::error::{Error, Result};
use crate::mapping::{Field, Index, Kind};
use crate::object::{Object, number_of, text_of};
use crate::value::{self, Value, address_rank};
use crate::writer::Writer;

pub const SCORE: &str = "_score";
pub const POSITION: &str = "_doc";

pub struct Criterion<'a> {
    pub name: &'a str,
    /// What its values are like, over all the indices.
    field: Field,
    pub descends: bool,
    missing_first: bool,
    takes_greatest: bool,
}

impl<'a> Criterion<'a> {
    pub fn of(name: &'a str, options: &Json, indices: &[Arc<Index>]) -> Result<Self> {
        let options = if options.is_object() { options.clone() } else { json!({"order": options}) };
        let options = Object::of("sort", &options, "order unmapped_type missing mode")?;
        let field = match name {
            SCORE => Field::of_type(name, "float"),
            POSITION => Field::of_type(name, "long"),
            _ => common_field(name, options.text("unmapped_type")?, indices)?,
        };
        let descends =
            options.word("order", &["asc", "desc"])?.map_or(name == SCORE, |order| order == "desc");
        let missing_first = options.word("missing", &["_first", "_last"])? == Some("_first");
        let takes_greatest =
            options.word("mode", &["min", "max"])?.map_or(descends, |mode| mode == "max");
        Ok(Self { name, field, descends, missing_first, takes_greatest })
    }

    /// Whether it gives the order that hits have without a sort.
    pub fn is_best_first(&self) -> bool {
        self.name == SCORE && self.descends
    }

    pub fn values(
        &self,
        field: Option<&Field>,
        batch: &RecordBatch,
        first_row: usize,
    ) -> Result<Vec<Value>> {
        let rows = first_row..first_row + batch.num_rows();
        match self.name {
            SCORE => return Ok(vec![Value::Float(1.0); rows.len()]),
            POSITION => return Ok(rows.map(|row| Value::Integer(row as i128)).collect()),
            _ => {}
        }
        let mut values = vec![Value::Null; rows.len()];
        if let Some(field) = field {
            each_value(field, batch, |row, value| {
                if values[row].is_null() || (value > values[row]) == self.takes_greatest {
                    values[row] = value;
                }
            })?;
        }
        let missing = self.missing();
        values
            .iter_mut()
            .filter(|value| value.is_null())
            .for_each(|value| value.clone_from(&missing));
        Ok(values)
    }

    /// A missing number is the greatest or the least that there is.
    fn missing(&self) -> Value {
        let is_greatest = self.descends == self.missing_first;
        match self.field.kind {
            Kind::Float | Kind::Double => {
                Value::Float(if is_greatest { f64::INFINITY } else { f64::NEG_INFINITY })
            }
            kind if kind.is_numeric() => {
                Value::Integer(if is_greatest { i64::MAX } else { i64::MIN }.into())
            }
            _ => Value::Null,
        }
    }

    #[inline]
    pub fn compare(&self, a: &Value, b: &Value) -> Ordering {
        let is_reversed =
            if a.is_null() || b.is_null() { !self.missing_first } else { self.descends };
        if is_reversed { b.cmp(a) } else { a.cmp(b) }
    }

    pub fn write(&self, key: &Value, out: &mut Writer) {
        match (key, self.field.kind) {
            (Value::Float(float), Kind::Float) => out.single(*float),
            (Value::Integer(rank), Kind::Ip) => out.text(&value::address_text(*rank)),
            _ => out.value(key),
        };
    }

    /// The inverse of [`Self::write`], which also takes a date as its field does.
    pub fn read(&self, json: &Json) -> Option<Value> {
        if json.is_null() {
            return Some(self.missing());
        }
        let text = text_of(json)?;
        let whole = || text.parse().ok().or(json.as_f64().map(|number| number as i128));
        Some(match self.field.kind {
            Kind::Keyword => Value::Text(Arc::from(&*text)),
            Kind::Ip => Value::Integer(address_rank(&text)?),
            Kind::Float => Value::Float((number_of(json)? as f32).into()),
            Kind::Double => Value::Float(number_of(json)?),
            Kind::Date if json.is_string() => {
                let date = self.field.format.parse(&text, Zone::UTC, false);
                Value::Integer(date.map(i128::from).or_else(whole)?)
            }
            _ => Value::Integer(whole()?),
        })
    }
}

/// Among floats and doubles it is a double. `unmapped_type` holds only if no index has the field.
fn common_field(name: &str, unmapped_type: Option<&str>, indices: &[Arc<Index>]) -> Result<Field> {
    let unmapped = Field::of_type(name, unmapped_type.unwrap_or("keyword"));
    let mut common: Option<&Field> = None;
    for index in indices.iter().filter(|index| !index.is_absent()) {
        match (index.values_of(name)?, common) {
            (None, _) if unmapped_type.is_none() => {
                return Err(Error::query(format!(
                    "No mapping found for [{name}] in order to sort on"
                )));
            }
            (None, _) => _ = unmapped.with_values()?,
            (Some(field), Some(other)) if !are_alike(field.kind, other.kind) => {
                return Err(Error::argument(format!(
                    "[{name}] has several types, and cannot be sorted on"
                )));
            }
            (Some(field), Some(_)) if field.kind != Kind::Double => {}
            (field, _) => common = field,
        }
    }
    Ok(common.unwrap_or(&unmapped).clone())
}

/// An address is stored as a text, but sorts as a number.
fn are_alike(one: Kind, other: Kind) -> bool {
    one.data_type() == other.data_type() && (one == Kind::Ip) == (other == Kind::Ip)
}
