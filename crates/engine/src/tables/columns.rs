//! Between Arrow's many types and the few that states and group labels know.

use std::fmt::Write;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, Decimal128Array, Float64Array, Int64Array, StringArray, UInt64Array,
};
use arrow::buffer::ScalarBuffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Decimal128Type, Float64Type, Int32Type, Int64Type, UInt64Type};
use arrow::error::ArrowError;
use panewise_model::{Key, Labels};
use panewise_summary::{Input, Scalar};

/// An array's values. Those at its NULLs are arbitrary.
pub enum Values<'a> {
    Nulls,
    Floats(ScalarBuffer<f64>),
    Integers(ScalarBuffer<i64>),
    Decimals(ScalarBuffer<i128>),
    Texts(Vec<&'a str>),
}

impl<'a> Values<'a> {
    pub fn of(array: &'a dyn Array) -> Result<Self, ArrowError> {
        fn texts<'a>(array: impl IntoIterator<Item = Option<&'a str>>) -> Values<'a> {
            Values::Texts(array.into_iter().map(Option::unwrap_or_default).collect())
        }
        Ok(match array.data_type() {
            DataType::Null => Self::Nulls,
            DataType::Utf8 => texts(array.as_string::<i32>()),
            DataType::Dictionary(..) => {
                let strings = array
                    .as_dictionary_opt::<Int32Type>()
                    .and_then(|array| array.downcast_dict::<StringArray>());
                texts(strings.ok_or_else(|| {
                    ArrowError::InvalidArgumentError("only strings are read as a dictionary".into())
                })?)
            }
            DataType::LargeUtf8 => texts(array.as_string::<i64>()),
            DataType::Utf8View => texts(array.as_string_view()),
            DataType::Decimal128(..) => {
                Self::Decimals(array.as_primitive::<Decimal128Type>().values().clone())
            }
            DataType::UInt64 => Self::Decimals(
                array
                    .as_primitive::<UInt64Type>()
                    .values()
                    .iter()
                    .map(|value| i128::from(*value))
                    .collect(),
            ),
            float if float.is_floating() => Self::floats(array)?,
            whole if whole.is_integer() || whole.is_temporal() || *whole == DataType::Boolean => {
                Self::Integers(
                    cast(array, &DataType::Int64)?.as_primitive::<Int64Type>().values().clone(),
                )
            }
            other => {
                return Err(ArrowError::InvalidArgumentError(format!(
                    "values of type {other} cannot be summarised"
                )));
            }
        })
    }

    pub fn floats(array: &dyn Array) -> Result<Self, ArrowError> {
        Ok(Self::Floats(
            cast(array, &DataType::Float64)?.as_primitive::<Float64Type>().values().clone(),
        ))
    }

    pub fn input(&self) -> Input<'_> {
        match self {
            Self::Nulls => Input::Nulls,
            Self::Floats(floats) => Input::Floats(floats),
            Self::Integers(integers) => Input::Integers(integers),
            Self::Decimals(decimals) => Input::Decimals(decimals),
            Self::Texts(texts) => Input::Texts(texts),
        }
    }

    #[inline]
    pub fn get(&self, row: usize) -> Scalar<&str> {
        match self {
            Self::Nulls => Scalar::Null,
            Self::Floats(floats) => Scalar::Float(floats[row]),
            Self::Integers(integers) => Scalar::Integer(integers[row].into()),
            Self::Decimals(decimals) => Scalar::Integer(decimals[row]),
            Self::Texts(texts) => Scalar::Text(texts[row]),
        }
    }

    /// A row's value as that of a label. It starts with a mark, so that it is never empty, as NULL is.
    pub fn write_label(&self, row: usize, label: &mut String) {
        // Writing to a string cannot fail.
        let _ = match self {
            Self::Nulls => Ok(()),
            Self::Floats(floats) => write!(label, "~{}", floats[row] + 0.0),
            Self::Integers(integers) => write!(label, "#{}", integers[row]),
            Self::Decimals(decimals) => write!(label, "#{}", decimals[row]),
            Self::Texts(texts) => write!(label, "'{}", texts[row]),
        };
    }
}

/// The inverse of [`Values::write_label`], for one key of each group.
pub fn key_array<'a>(
    groups: impl Iterator<Item = &'a Labels>,
    key: &Key,
    data_type: &DataType,
) -> Result<ArrayRef, ArrowError> {
    let scalar = |group: &'a Labels| match group.get(key.as_str()).split_at_checked(1) {
        Some(("#", integer)) => integer.parse().map_or(Scalar::Null, Scalar::Integer),
        Some(("~", float)) => float.parse().map_or(Scalar::Null, Scalar::Float),
        Some((_, text)) => Scalar::Text(text),
        None => Scalar::Null,
    };
    to_array(groups.map(scalar), data_type)
}

/// The inverse of [`Values::of`]. A whole number may also come as a float, as counts do.
pub fn to_array<'a>(
    scalars: impl Iterator<Item = Scalar<&'a str>>,
    data_type: &DataType,
) -> Result<ArrayRef, ArrowError> {
    let integer = |scalar| match scalar {
        Scalar::Integer(integer) => Some(integer),
        Scalar::Float(float) => Some(float as i128),
        Scalar::Null | Scalar::Text(_) => None,
    };
    let float = |scalar| if let Scalar::Float(float) = scalar { Some(float) } else { None };
    let text = |scalar| if let Scalar::Text(text) = scalar { Some(text) } else { None };
    let array: ArrayRef = match data_type {
        DataType::Null => Arc::new(arrow::array::NullArray::new(scalars.count())),
        DataType::Decimal128(..) => Arc::new(
            scalars.map(integer).collect::<Decimal128Array>().with_data_type(data_type.clone()),
        ),
        DataType::UInt64 => {
            Arc::new(scalars.map(|scalar| Some(integer(scalar)? as u64)).collect::<UInt64Array>())
        }
        DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => {
            Arc::new(scalars.map(text).collect::<StringArray>())
        }
        _ if data_type.is_floating() => Arc::new(scalars.map(float).collect::<Float64Array>()),
        _ => Arc::new(scalars.map(|scalar| Some(integer(scalar)? as i64)).collect::<Int64Array>()),
    };
    cast(&array, data_type)
}
