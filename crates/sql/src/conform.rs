//! Converts values to a column's type, or names the first that would not arrive as it is.

use std::borrow::Cow;
use std::sync::Arc;

use chrono_tz::Tz;
use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, RecordBatch, StringArray, new_null_array,
};
use datafusion::arrow::compute::kernels::cmp::distinct;
use datafusion::arrow::compute::{can_cast_types, cast};
use datafusion::arrow::datatypes::{DataType, Field, Float64Type, SchemaRef, TimeUnit};
use datafusion::arrow::error::ArrowError;
use datafusion::arrow::util::display::array_value_to_string;

use crate::functions::with_seconds;
use crate::{Error, type_name};

/// The key in a field's metadata that holds the `n` of `VARCHAR(n)`.
pub const MAX_LENGTH: &str = "max_length";

/// A row's position, and what is wrong with its value.
pub struct Refusal(pub usize, pub String);

impl Refusal {
    pub fn in_column(self, field: &Field, rows_before: usize) -> Error {
        let Self(row, cause) = self;
        Error::Invalid(format!("row {}, column {}: {cause}", rows_before + row + 1, field.name()))
    }
}

/// Puts named columns in the table's order, with NULLs for those that are absent.
pub fn batch(
    given: &RecordBatch,
    table: &SchemaRef,
    rows_before: usize,
    zone: Option<Tz>,
) -> Result<RecordBatch, Error> {
    let names: Vec<_> = given.schema_ref().fields().iter().map(|field| field.name()).collect();
    check_names(&names, table)?;
    let columns = table.fields().iter().map(|field| {
        let absent = || new_null_array(field.data_type(), given.num_rows());
        let values = given.column_by_name(field.name()).cloned().unwrap_or_else(absent);
        convert(&values, field, zone).map_err(|refusal| refusal.in_column(field, rows_before))
    });
    Ok(RecordBatch::try_new(table.clone(), columns.collect::<Result<_, _>>()?)?)
}

pub fn check_names(names: &[&String], table: &SchemaRef) -> Result<(), Error> {
    for (position, name) in names.iter().enumerate() {
        if table.index_of(name).is_err() {
            return Err(Error::Invalid(format!("the table has no column {name}")));
        }
        if names[..position].contains(name) {
            return Err(Error::Invalid(format!("column {name} is given twice")));
        }
    }
    Ok(())
}

pub fn column(values: &ArrayRef, field: &Field, rows_before: usize) -> Result<ArrayRef, Error> {
    convert(values, field, None).map_err(|refusal| refusal.in_column(field, rows_before))
}

/// Times without an offset are read in `zone`, or else in the column's.
pub fn convert(values: &ArrayRef, field: &Field, zone: Option<Tz>) -> Result<ArrayRef, Refusal> {
    let to = field.data_type();
    let cannot = |_| {
        let (from, to) = (type_name(values.data_type()), type_name(to));
        let first = values.logical_nulls().and_then(|nulls| nulls.valid_indices().next());
        Refusal(first.unwrap_or(0), format!("{from} cannot be stored as {to}"))
    };
    let (converted, changed) = if values.data_type() == to {
        (values.clone(), None)
    } else if values.logical_null_count() == values.len() {
        (new_null_array(to, values.len()), None)
    } else {
        change_type(values, to, zone).map_err(cannot)?
    };
    let shown = |row| {
        let text = array_value_to_string(values, row).unwrap_or_default();
        let cut: String = text.chars().take(60).collect();
        if cut.len() < text.len() { format!("'{cut}…'") } else { format!("'{text}'") }
    };
    let given = values.logical_nulls();
    let is_given = |row: &usize| given.as_ref().is_none_or(|given| given.is_valid(*row));
    let lost = (converted.null_count() > values.logical_null_count())
        .then(|| (0..values.len()).filter(is_given).find(|row| converted.is_null(*row)));
    if let Some(row) = lost.flatten() {
        let cause =
            if values.data_type().is_string() { "is not a valid" } else { "is out of range for" };
        return Err(Refusal(row, format!("{} {cause} {}", shown(row), type_name(to))));
    }
    if let Some(row) = changed {
        return Err(Refusal(row, format!("{} does not fit {} exactly", shown(row), type_name(to))));
    }
    if !field.is_nullable()
        && converted.null_count() > 0
        && let Some(row) = (0..values.len()).find(|row| converted.is_null(*row))
    {
        return Err(Refusal(row, "NULL is not allowed".into()));
    }
    let most = field.metadata().get(MAX_LENGTH).and_then(|most| most.parse::<usize>().ok());
    if let (Some(most), Some(texts)) = (most, converted.as_string_opt::<i32>())
        && let Some(row) =
            texts.iter().position(|text| text.is_some_and(|t| t.chars().count() > most))
    {
        return Err(Refusal(row, format!("{} has more than {most} characters", shown(row))));
    }
    Ok(converted)
}

fn complete_times(values: &ArrayRef) -> ArrayRef {
    let Some(texts) = values.as_string_opt::<i32>() else { return values.clone() };
    let complete = |text| with_seconds(text).map_or(Cow::Borrowed(text), Cow::Owned);
    Arc::new(texts.iter().map(|text| text.map(complete)).collect::<StringArray>())
}

/// NULL for a value that does not convert, and the first row whose value was changed.
fn change_type(
    values: &ArrayRef,
    to: &DataType,
    zone: Option<Tz>,
) -> Result<(ArrayRef, Option<usize>), ArrowError> {
    let from = values.data_type();
    let first_change = |before: &ArrayRef, after: &ArrayRef| {
        let changed = distinct(before, &cast(after, before.data_type())?)?;
        Ok::<_, ArrowError>(changed.values().set_indices().next())
    };
    let is_time = |kind: &DataType| {
        matches!(kind, DataType::Timestamp(..) | DataType::Date32 | DataType::Date64)
    };
    if let DataType::Dictionary(_, plain) = from {
        return change_type(&cast(values, plain)?, to, zone);
    }
    match to {
        _ if is_time(to) && (is_time(from) || from.is_string()) => {
            let read_in = match (from, to) {
                (_, DataType::Timestamp(_, Some(own))) => {
                    Some(zone.map_or(own.clone(), |zone| zone.name().into()))
                }
                (DataType::Timestamp(_, given), DataType::Date32) => given.clone(),
                _ => None,
            };
            let instants = cast(
                &complete_times(values),
                &DataType::Timestamp(TimeUnit::Microsecond, read_in),
            )?;
            let converted = cast(&instants, to)?;
            let changed = first_change(&instants, &converted)?;
            Ok((converted, changed))
        }
        // A bare number does not say what it counts.
        _ if is_time(to) || is_time(from) && !to.is_string() || !can_cast_types(from, to) => {
            Err(ArrowError::CastError(String::new()))
        }
        DataType::Float32 | DataType::Float64 => {
            let converted = cast(values, to)?;
            let wide = cast(&converted, &DataType::Float64)?;
            let mut floats = wide.as_primitive::<Float64Type>().iter().enumerate();
            let overflowed = floats.position(|(row, float)| {
                let text = || array_value_to_string(values, row).unwrap_or_default();
                float.is_some_and(f64::is_infinite) && !text().to_lowercase().contains("inf")
            });
            Ok((converted, overflowed))
        }
        _ => {
            let converted = cast(values, to)?;
            let truncates = match to {
                DataType::Boolean => from.is_numeric(),
                _ => to.is_integer() && (from.is_floating() || from.is_decimal()),
            };
            let changed = if truncates { first_change(values, &converted)? } else { None };
            Ok((converted, changed))
        }
    }
}
