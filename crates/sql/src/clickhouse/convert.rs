//! ClickHouse's conversions between types, a column at a time.

use std::sync::Arc;

use chrono_tz::Tz;
use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Date32Array, Decimal128Array, Float64Array, Int64Array,
    PrimitiveArray, StringArray, StringBuilder, make_array, new_null_array,
};
use datafusion::arrow::compute::kernels::cast_utils::{Parser, parse_decimal};
use datafusion::arrow::compute::{CastOptions, cast, cast_with_options, nullif};
use datafusion::arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Float64Type, Int8Type, Int16Type, Int32Type, Int64Type,
};
use datafusion::arrow::error::ArrowError;

use super::calendar::{DAY, SECOND, from_wall, parse_time, tick, to_wall};
use super::output::{Style, cells};
use super::types::Kind;

type Converted = Result<ArrayRef, ArrowError>;

/// The same bytes under another type of the same width.
pub fn relabel(array: &dyn Array, to: DataType) -> Converted {
    Ok(make_array(array.to_data().into_builder().data_type(to).build()?))
}

/// The same values in exactly the Arrow type of `kind`, without a copy where that is possible.
pub fn conform(array: &ArrayRef, kind: &Kind) -> Converted {
    let strict = CastOptions { safe: false, ..CastOptions::default() };
    match (array.data_type(), kind.arrow()) {
        (from, to) if *from == to => Ok(Arc::clone(array)),
        (DataType::Timestamp(..), to @ DataType::Timestamp(unit, _)) => {
            relabel(&cast_with_options(array, &DataType::Timestamp(unit, None), &strict)?, to)
        }
        // ClickHouse lets a computed decimal outgrow its precision.
        (DataType::Decimal128(_, from), to @ DataType::Decimal128(_, scale)) if *from == scale => {
            relabel(array, to)
        }
        (_, to) => cast_with_options(array, &to, &strict),
    }
}

/// Integers wrap around, fractions are cut off, and dates stop at the ends of their range.
/// `zone` stands in where a type names none.
pub fn convert(array: &ArrayRef, from: &Kind, to: &Kind, zone: Tz) -> Converted {
    let converted = convert_or_null(array, from, to, zone)?;
    if let Some(row) = first_lost(array, &converted) {
        return Err(ArrowError::CastError(refusal(array, row, from, to)));
    }
    let Some(last) = to.last() else { return Ok(converted) };
    cast(&wide(&converted)?.unary::<_, Int64Type>(|value| value.clamp(0, last)), &to.arrow())
}

/// Gives NULL for a date or time that `kind` cannot hold.
pub fn within_range(array: ArrayRef, kind: &Kind) -> Converted {
    let Some(last) = kind.last() else { return Ok(array) };
    let outside = BooleanArray::from_unary(&wide(&array)?, |value| !(0..=last).contains(&value));
    if outside.true_count() == 0 { Ok(array) } else { nullif(&array, &outside) }
}

/// The first row that had a value before a conversion and has none after it.
pub fn first_lost(before: &ArrayRef, after: &ArrayRef) -> Option<usize> {
    let lost = after.logical_null_count() > before.logical_null_count();
    lost.then(|| (0..after.len()).find(|row| after.is_null(*row) && before.is_valid(*row)))?
}

pub fn refusal(array: &ArrayRef, row: usize, from: &Kind, to: &Kind) -> String {
    let mut value = Vec::new();
    if let Ok(array) = conform(array, from) {
        cells(&array, from, Style::Quoted, Tz::UTC)(row, &mut value);
    }
    format!("{} is not a valid {to}", String::from_utf8_lossy(&value[..value.len().min(80)]))
}

/// Gives NULL for a value that cannot be converted.
pub fn convert_or_null(array: &ArrayRef, from: &Kind, to: &Kind, zone: Tz) -> Converted {
    if *from == Kind::Nothing {
        return Ok(new_null_array(&to.arrow(), array.len()));
    }
    let array = conform(array, from)?;
    if from == to {
        return Ok(array);
    }
    let zone = [from, to].into_iter().find_map(Kind::zone).unwrap_or(zone);
    match (from, to) {
        (Kind::String, _) => parse(array.as_string(), to, zone),
        (_, Kind::String) => Ok(spell(&array, from, zone)),
        (Kind::Array(_) | Kind::Tuple(_), _) | (_, Kind::Array(_) | Kind::Tuple(_)) => {
            Err(ArrowError::CastError(format!("{from} cannot be converted to {to}")))
        }
        (Kind::Date { .. }, Kind::Date { .. }) => Ok(array),
        (Kind::Date { .. }, Kind::Time { digits, .. }) => {
            let midnight = |day| Some(from_wall(DAY.checked_mul(day)?, zone)? / tick(*digits));
            relabel(&wide(&array)?.unary_opt::<_, Int64Type>(midnight), to.arrow())
        }
        (Kind::Time { digits, .. }, Kind::Date { .. }) => {
            let day = |ticks| day_of(tick(*digits).checked_mul(ticks)?, zone);
            let days: Date32Array = wide(&array)?.unary_opt(day);
            Ok(Arc::new(days))
        }
        (_, Kind::Date { wide: is_wide }) => {
            // Past the last date, a number is a count of seconds.
            let last = to.last().unwrap_or(120_529);
            let days: Date32Array = wide(&scaled(&array, from, 0)?)?.unary_opt(|number| {
                if number <= last {
                    number.try_into().ok()
                } else {
                    day_of(
                        SECOND
                            * number.min(if *is_wide { 10_413_791_999 } else { u32::MAX.into() }),
                        zone,
                    )
                }
            });
            Ok(Arc::new(days))
        }
        (_, Kind::Time { digits, .. }) => {
            relabel(&wide(&scaled(&array, from, digits.unwrap_or(0))?)?, to.arrow())
        }
        (_, Kind::Decimal { precision, scale }) => {
            let values = scaled(&array, from, *scale)?;
            let fitting =
                values.as_primitive::<Decimal128Type>().null_if_overflow_precision(*precision);
            relabel(&fitting, to.arrow())
        }
        (Kind::Time { digits, .. }, Kind::Float { .. }) => {
            let per_second = (SECOND / tick(*digits)) as f64;
            let seconds: Float64Array = wide(&array)?.unary(|ticks| ticks as f64 / per_second);
            cast(&seconds, &to.arrow())
        }
        (Kind::Date { .. }, Kind::Float { .. }) => cast(&wide(&array)?, &to.arrow()),
        (_, Kind::Integer { bits, .. }) => {
            let whole = if from.integer().is_some() { array } else { scaled(&array, from, 0)? };
            let whole = wide(&whole)?;
            match bits {
                8 => relabel(&whole.unary::<_, Int8Type>(|value| value as i8), to.arrow()),
                16 => relabel(&whole.unary::<_, Int16Type>(|value| value as i16), to.arrow()),
                32 => relabel(&whole.unary::<_, Int32Type>(|value| value as i32), to.arrow()),
                _ => relabel(&whole, to.arrow()),
            }
        }
        _ => cast(&array, &to.arrow()),
    }
}

fn day_of(instant: i64, zone: Tz) -> Option<i32> {
    to_wall(instant, zone)?.div_euclid(DAY).try_into().ok()
}

/// The low 64 bits of the integers that hold the values.
pub fn wide(array: &ArrayRef) -> Result<Int64Array, ArrowError> {
    let wide = match array.data_type() {
        DataType::UInt64 => relabel(array, DataType::Int64)?,
        DataType::Decimal128(..) => {
            return Ok(array.as_primitive::<Decimal128Type>().unary(|value| value as i64));
        }
        _ => cast(array, &DataType::Int64)?,
    };
    Ok(wide.as_primitive().clone())
}

/// Numbers, days or seconds as whole multiples of 10^-`scale`.
fn scaled(array: &ArrayRef, from: &Kind, scale: u8) -> Converted {
    let widened = |array| Ok::<_, ArrowError>(wide(array)?.unary(i128::from));
    let (values, own): (Decimal128Array, u8) = match *from {
        Kind::Float { .. } => {
            let (floats, factor) = (cast(array, &DataType::Float64)?, 10_f64.powi(scale.into()));
            let whole = |value: f64| value.is_finite().then_some((value * factor) as i128);
            (floats.as_primitive::<Float64Type>().unary_opt(whole), scale)
        }
        Kind::Decimal { scale, .. } => (array.as_primitive().clone(), scale),
        Kind::UINT64 => (wide(array)?.unary(|bits| (bits as u64).into()), 0),
        Kind::Time { digits, .. } => (widened(array)?, digits.unwrap_or(0)),
        _ => (widened(array)?, 0),
    };
    let factor = 10_i128.pow(own.abs_diff(scale).into());
    Ok(Arc::new(match own.cmp(&scale) {
        std::cmp::Ordering::Equal => values,
        std::cmp::Ordering::Less => values.unary_opt(|value| value.checked_mul(factor)),
        std::cmp::Ordering::Greater => values.unary(|value| value / factor),
    }))
}

fn parse(texts: &StringArray, to: &Kind, zone: Tz) -> Converted {
    match *to {
        Kind::Time { digits, .. } => {
            let ticks = |text| Some(parse_time(text, digits, zone)?.div_euclid(tick(digits)));
            relabel(&Int64Array::from_iter(texts.iter().map(|text| ticks(text?))), to.arrow())
        }
        Kind::Date { .. } => {
            let day = |text: &str| match text.parse::<u16>() {
                Ok(day) => Some(day.into()),
                Err(_) if text.len() == 8 => Date32Type::parse(text),
                Err(_) => day_of(parse_time(text, None, Tz::UTC)?, Tz::UTC),
            };
            Ok(Arc::new(Date32Array::from_iter(texts.iter().map(|text| day(text?)))))
        }
        Kind::Decimal { precision, scale } => {
            let number = |text| parse_decimal::<Decimal128Type>(text, precision, scale as i8).ok();
            let numbers: PrimitiveArray<Decimal128Type> =
                texts.iter().map(|text| number(text?)).collect();
            relabel(&numbers, to.arrow())
        }
        _ => cast(texts, &to.arrow()),
    }
}

fn spell(array: &ArrayRef, kind: &Kind, zone: Tz) -> ArrayRef {
    let write = cells(array, kind, Style::Raw, zone);
    let (mut texts, mut text) = (StringBuilder::new(), Vec::new());
    for row in 0..array.len() {
        text.clear();
        write(row, &mut text);
        texts.append_option(array.is_valid(row).then(|| String::from_utf8_lossy(&text)));
    }
    Arc::new(texts.finish())
}
