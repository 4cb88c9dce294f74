//! A field's values as searches see them, whatever their column's type.

use std::net::{IpAddr, Ipv6Addr};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int64Type, TimeUnit};
use arrow::error::ArrowError;
use panewise_engine::ColumnValues;
use panewise_summary::Scalar;
use serde_json::Value as Json;

use crate::date::DAY;
use crate::scanner;

/// A date is its milliseconds since 1970, and a boolean is 0 or 1.
pub type Value = Scalar<Arc<str>>;

/// With dates in milliseconds, and every number that has a fraction as a double.
pub fn normalised(array: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    let (times, over) = match array.data_type() {
        DataType::Float32 | DataType::Decimal128(..) => return cast(array, &DataType::Float64),
        DataType::Date32 => (DAY, 1),
        DataType::Timestamp(TimeUnit::Second, _) => (1_000, 1),
        DataType::Timestamp(TimeUnit::Millisecond, _) => return cast(array, &DataType::Int64),
        DataType::Timestamp(..) => (1, 1_000),
        _ => return Ok(Arc::clone(array)),
    };
    let ticks = cast(array, &DataType::Int64)?;
    let millis = |ticks: i64| ticks.saturating_mul(times).div_euclid(over);
    Ok(Arc::new(ticks.as_primitive::<Int64Type>().unary::<_, Int64Type>(millis)))
}

pub fn of_array(array: &ArrayRef) -> Result<Vec<Value>, ArrowError> {
    let array = normalised(array)?;
    let (column, nulls) = (ColumnValues::of(&array)?, array.logical_nulls());
    let mut values: Vec<Value> = Vec::with_capacity(array.len());
    for row in 0..array.len() {
        values.push(match (column.get(row), values.last()) {
            _ if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) => Value::Null,
            // The rows of a group come together.
            (Scalar::Text(text), Some(same @ Value::Text(last))) if text == &**last => same.clone(),
            (Scalar::Text(text), _) => Value::Text(text.into()),
            (Scalar::Integer(integer), _) => Value::Integer(integer),
            (Scalar::Float(float), _) => Value::Float(float),
            (Scalar::Null, _) => Value::Null,
        });
    }
    Ok(values)
}

/// Visits a document's values: those of its `list` if it has one, and else its `only` one.
pub fn each_of(only: &Value, list: &Value, longest: usize, mut visit: impl FnMut(Value)) {
    let Value::Text(list) = list else {
        if !only.is_null() {
            visit(only.clone());
        }
        return;
    };
    let Ok(Json::Array(items)) = scanner::parse(list) else { return };
    for item in items {
        match item {
            Json::String(text) if !is_longer(&text, longest) => visit(Value::Text(text.into())),
            Json::Number(number) => visit(match number.as_i128() {
                Some(integer) => Value::Integer(integer),
                None => number.as_f64().map_or(Value::Null, Value::Float),
            }),
            _ => {}
        }
    }
}

/// Elasticsearch counts UTF-16 units.
#[inline]
pub fn is_longer(text: &str, longest: usize) -> bool {
    text.len() > longest && text.encode_utf16().count() > longest
}

pub fn number(text: &str) -> Option<Value> {
    text.parse().map(Value::Integer).or_else(|_| text.parse().map(Value::Float)).ok()
}

/// NaN for what is no number.
pub fn float_of(value: &Value) -> f64 {
    match value {
        Value::Integer(integer) => *integer as f64,
        Value::Float(float) => *float,
        Value::Null | Value::Text(_) => f64::NAN,
    }
}

/// An address as a number, so that addresses sort as Elasticsearch sorts them.
pub fn address_rank(text: &str) -> Option<i128> {
    let address = match text.parse().ok()? {
        IpAddr::V4(address) => address.to_ipv6_mapped(),
        IpAddr::V6(address) => address,
    };
    Some(address.to_bits() as i128 ^ i128::MIN)
}

pub fn address_text(rank: i128) -> String {
    Ipv6Addr::from_bits((rank ^ i128::MIN) as u128).to_canonical().to_string()
}
