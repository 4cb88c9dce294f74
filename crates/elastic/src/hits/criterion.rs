//! One key of a sort.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::RecordBatch;
use serde_json::Value as Json;

use super::each_value;
use crate::error::{Error, Result};
use crate::mapping::{Field, Index, Kind};
use crate::object::{Object, number_of};
use crate::value::{self, Value, address_rank};
use crate::writer::Writer;

pub struct Criterion<'a> {
    pub name: &'a str,
    /// `None` for `_doc` and `_score`.
    kind: Option<Kind>,
    pub descends: bool,
    missing_first: bool,
    takes_greatest: bool,
}

impl<'a> Criterion<'a> {
    pub fn of(name: &'a str, options: &Json, indices: &[Arc<Index>]) -> Result<Self> {
        let options = if options.is_object() {
            options.clone()
        } else {
            serde_json::json!({"order": options})
        };
        let options = Object::of("sort", &options, "order unmapped_type missing mode")?;
        let mut kinds = Vec::new();
        for index in
            indices.iter().filter(|index| !index.is_absent() && !matches!(name, "_doc" | "_score"))
        {
            let unmapped =
                || Error::query(format!("No mapping found for [{name}] in order to sort on"));
            let field = index.values_of(name)?;
            field.map(drop).or(options.get("unmapped_type").map(drop)).ok_or_else(unmapped)?;
            kinds.extend(field.map(|field| field.kind));
        }
        if kinds.iter().any(|kind| kind.data_type() != kinds[0].data_type()) {
            return Err(Error::argument(format!(
                "[{name}] has several types, and cannot be sorted on"
            )));
        }
        let descends = options
            .word("order", &["asc", "desc"])?
            .map_or(name == "_score", |order| order == "desc");
        let missing_first = options.word("missing", &["_first", "_last"])? == Some("_first");
        let takes_greatest =
            options.word("mode", &["min", "max"])?.map_or(descends, |mode| mode == "max");
        Ok(Self { name, kind: kinds.first().copied(), descends, missing_first, takes_greatest })
    }

    pub fn values(
        &self,
        field: Option<&Field>,
        batch: &RecordBatch,
        first_row: usize,
    ) -> Result<Vec<Value>> {
        let mut values = vec![
            if self.name == "_score" { Value::Float(1.0) } else { Value::Null };
            batch.num_rows()
        ];
        match field {
            Some(field) => each_value(field, batch, |row, value| {
                if values[row].is_null() || (value > values[row]) == self.takes_greatest {
                    values[row] = value;
                }
            })?,
            None if self.name == "_doc" => {
                values = (first_row..first_row + values.len())
                    .map(|row| Value::Integer(row as i128))
                    .collect()
            }
            None => {}
        }
        Ok(values)
    }

    #[inline]
    pub fn compare(&self, a: &Value, b: &Value) -> Ordering {
        let is_reversed =
            if a.is_null() || b.is_null() { !self.missing_first } else { self.descends };
        if is_reversed { b.cmp(a) } else { a.cmp(b) }
    }

    /// A missing number is the greatest or the least that there is.
    pub fn write(&self, key: &Value, out: &mut Writer) {
        let is_greatest = self.descends == self.missing_first;
        match (key, self.kind) {
            (Value::Null, Some(Kind::Float | Kind::Double)) => {
                out.float(if is_greatest { f64::INFINITY } else { f64::NEG_INFINITY })
            }
            (Value::Null, Some(kind)) if kind.is_numeric() => {
                out.integer(if is_greatest { i64::MAX } else { i64::MIN })
            }
            (Value::Float(float), Some(Kind::Float)) => out.raw(&format!("{:?}", *float as f32)),
            (Value::Integer(rank), Some(Kind::Ip)) => out.text(&value::address_text(*rank)),
            _ => out.value(key),
        };
    }

    /// The inverse of [`Self::write`].
    pub fn read(&self, json: &Json) -> Option<Value> {
        Some(match self.kind {
            _ if json.is_null() || json == i64::MAX || json == i64::MIN => Value::Null,
            Some(Kind::Keyword) => Value::Text(json.as_str()?.into()),
            Some(Kind::Ip) => Value::Integer(address_rank(json.as_str()?)?),
            Some(Kind::Float | Kind::Double) if number_of(json)?.is_infinite() => Value::Null,
            Some(Kind::Float) => Value::Float((number_of(json)? as f32).into()),
            _ if self.kind == Some(Kind::Double) || self.name == "_score" => {
                Value::Float(number_of(json)?)
            }
            _ => Value::Integer(crate::object::text_of(json)?.parse().ok()?),
        })
    }
}
