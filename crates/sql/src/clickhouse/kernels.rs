//! The functions that translated queries call where DataFusion's own would answer differently.
//! Each takes its values first, then constant strings.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use chrono::DateTime;
use chrono::format::StrftimeItems;
use chrono_tz::Tz;
use datafusion::arrow::array::{
    ArrayRef, AsArray, BooleanArray, Float64Array, StringArray, StringBuilder,
};
use datafusion::arrow::compute::cast;
use datafusion::arrow::compute::kernels::numeric::div;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Float64Type, Int64Type};
use datafusion::common::{Result, ScalarValue, exec_datafusion_err, plan_datafusion_err};
use datafusion::logical_expr::{
    ColumnarValue, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility,
};

use super::calendar::{from_wall, to_wall};
use super::convert::{conform, convert, convert_or_null, relabel, wide};
use super::types::{Kind, Type};

pub fn functions() -> Vec<ScalarUDF> {
    let kernel = |name, values, constants, returns, run| {
        let signature = Signature::any(values + constants, Volatility::Immutable);
        ScalarUDF::from(Kernel { name, values, signature, returns, run })
    };
    vec![
        kernel("clickhouse_convert", 1, 3, None, |values, words| {
            Ok(convert(&values[0], &kind(words[1])?, &kind(words[0])?, zone(words[2])?)?)
        }),
        kernel("clickhouse_convert_or_null", 1, 3, None, |values, words| {
            Ok(convert_or_null(&values[0], &kind(words[1])?, &kind(words[0])?, zone(words[2])?)?)
        }),
        kernel("clickhouse_to_wall", 1, 1, Some(Kind::INSTANT), |values, words| {
            shift(&values[0], zone(words[0])?, to_wall)
        }),
        kernel("clickhouse_from_wall", 1, 1, Some(Kind::INSTANT), |values, words| {
            shift(&values[0], zone(words[0])?, from_wall)
        }),
        kernel("clickhouse_divide", 2, 1, None, divide),
        kernel("clickhouse_compare", 2, 1, Some(Kind::Bool), compare),
        kernel("clickhouse_float", 1, 2, Some(Kind::FLOAT64), float),
        kernel("clickhouse_text", 1, 1, Some(Kind::String), text),
        kernel("clickhouse_format_time", 1, 2, Some(Kind::String), format_time),
        kernel("clickhouse_readable_size", 1, 0, Some(Kind::String), readable_size),
    ]
}

#[derive(Debug)]
struct Kernel {
    name: &'static str,
    values: usize,
    signature: Signature,
    /// Without one, the first constant names it.
    returns: Option<Kind>,
    run: fn(&[ArrayRef], &[&str]) -> Result<ArrayRef>,
}

impl PartialEq for Kernel {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Kernel {}

impl Hash for Kernel {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl Kernel {
    fn word<'a>(&self, constant: Option<&'a ScalarValue>) -> Result<&'a str> {
        let word = constant.and_then(ScalarValue::try_as_str).flatten();
        word.ok_or_else(|| plan_datafusion_err!("{} needs constant strings", self.name))
    }
}

impl ScalarUDFImpl for Kernel {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        let fixed = self.returns.as_ref().map(Kind::arrow);
        fixed.ok_or_else(|| plan_datafusion_err!("{} needs constant strings", self.name))
    }

    fn return_field_from_args(&self, arguments: ReturnFieldArgs) -> Result<FieldRef> {
        let named = arguments.scalar_arguments.get(self.values).copied().flatten();
        let returns = self.returns.clone().map_or_else(|| kind(self.word(named)?), Ok)?;
        Ok(Arc::new(Field::new(self.name, returns.arrow(), true)))
    }

    fn invoke_with_args(&self, arguments: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let (values, constants) = arguments.args.split_at(self.values);
        let words = constants.iter().map(|constant| match constant {
            ColumnarValue::Scalar(constant) => self.word(Some(constant)),
            ColumnarValue::Array(_) => self.word(None),
        });
        let arrays = values.iter().map(|value| value.to_array(arguments.number_rows));
        let arrays: Vec<_> = arrays.collect::<Result<_>>()?;
        (self.run)(&arrays, &words.collect::<Result<Vec<_>>>()?).map(ColumnarValue::Array)
    }
}

fn kind(name: &str) -> Result<Kind> {
    Type::parse(name).map(|ty| ty.kind).map_err(|error| plan_datafusion_err!("{error}"))
}

fn zone(name: &str) -> Result<Tz> {
    name.parse().map_err(|_| plan_datafusion_err!("{name} is not a time zone"))
}

fn floats(array: &ArrayRef) -> Result<Float64Array> {
    Ok(cast(array, &DataType::Float64)?.as_primitive::<Float64Type>().clone())
}

fn shift(times: &ArrayRef, zone: Tz, shift: fn(i64, Tz) -> Option<i64>) -> Result<ArrayRef> {
    let shifted = wide(&conform(times, &Kind::INSTANT)?)?.try_unary::<_, Int64Type, _>(|time| {
        shift(time, zone).ok_or_else(|| exec_datafusion_err!("a time lies outside the calendar"))
    })?;
    Ok(relabel(&shifted, Kind::INSTANT.arrow())?)
}

/// A float divides by zero, and a decimal's further digits are cut off.
fn divide(values: &[ArrayRef], words: &[&str]) -> Result<ArrayRef> {
    let quotients = div(&values[0], &values[1])?;
    let from = Kind::of(quotients.data_type()).map_err(|error| plan_datafusion_err!("{error}"))?;
    Ok(convert(&quotients, &from, &kind(words[0])?, Tz::UTC)?)
}

/// By IEEE 754, whereas DataFusion ranks NaN among the numbers.
fn compare(values: &[ArrayRef], words: &[&str]) -> Result<ArrayRef> {
    let (left, right) = (floats(&values[0])?, floats(&values[1])?);
    Ok(Arc::new(match words[0] {
        "=" => BooleanArray::from_binary(&left, &right, |a, b| a == b),
        "<>" => BooleanArray::from_binary(&left, &right, |a, b| a != b),
        "<" => BooleanArray::from_binary(&left, &right, |a, b| a < b),
        "<=" => BooleanArray::from_binary(&left, &right, |a, b| a <= b),
        ">" => BooleanArray::from_binary(&left, &right, |a, b| a > b),
        ">=" => BooleanArray::from_binary(&left, &right, |a, b| a >= b),
        other => return Err(plan_datafusion_err!("{other} is no comparison")),
    }))
}

/// Takes the function's name, and the digits after the point for those that round.
fn float(values: &[ArrayRef], words: &[&str]) -> Result<ArrayRef> {
    let function = match words[0] {
        "round" => f64::round_ties_even,
        "floor" => f64::floor,
        "ceil" => f64::ceil,
        "trunc" => f64::trunc,
        // DataFusion fails outside the domain of these, where ClickHouse gives NaN.
        "sqrt" => f64::sqrt,
        "log" => f64::ln,
        "log2" => f64::log2,
        "log10" => f64::log10,
        other => return Err(plan_datafusion_err!("{other} is no function")),
    };
    let digits: i32 = words[1].parse().map_err(|_| plan_datafusion_err!("digits are a number"))?;
    let factor = 10_f64.powf(digits.unsigned_abs().into());
    let results: Float64Array = floats(&values[0])?.unary(|value| match digits {
        0.. if (value * factor).is_infinite() => function(value),
        0.. => function(value * factor) / factor,
        _ => function(value / factor) * factor,
    });
    Ok(Arc::new(results))
}

/// ClickHouse's plain string functions see bytes, and so leave all but ASCII as it is.
fn text(values: &[ArrayRef], words: &[&str]) -> Result<ArrayRef> {
    let texts = cast(&values[0], &DataType::Utf8)?;
    let (offsets, bytes, nulls) = texts.as_string::<i32>().clone().into_parts();
    let bytes = match words[0] {
        "lower" => bytes.to_ascii_lowercase(),
        "upper" => bytes.to_ascii_uppercase(),
        "ascii" if bytes.is_ascii() => return Ok(texts),
        "ascii" => {
            let is_ascii = texts.as_string::<i32>().iter().flatten().all(str::is_ascii);
            let advice = "this function counts bytes; use its UTF8 form on text that is not ASCII";
            return if is_ascii { Ok(texts) } else { Err(exec_datafusion_err!("{advice}")) };
        }
        other => return Err(plan_datafusion_err!("{other} is no function")),
    };
    Ok(Arc::new(StringArray::try_new(offsets, bytes.into(), nulls)?))
}

/// Takes a pattern in the terms of `strftime`, and a zone.
fn format_time(values: &[ArrayRef], words: &[&str]) -> Result<ArrayRef> {
    let invalid = || exec_datafusion_err!("a time cannot be formatted as {}", words[0]);
    let (pattern, zone) =
        (StrftimeItems::new(words[0]).parse().map_err(|_| invalid())?, zone(words[1])?);
    let mut texts = StringBuilder::new();
    for micros in &wide(&conform(&values[0], &Kind::INSTANT)?)? {
        match micros
            .map(|micros| DateTime::from_timestamp_micros(micros).ok_or_else(invalid))
            .transpose()?
        {
            Some(time) => {
                let shown = time.with_timezone(&zone).format_with_items(pattern.iter());
                shown.write_to(&mut texts).map_err(|_| invalid())?;
                texts.append_value("");
            }
            None => texts.append_null(),
        }
    }
    Ok(Arc::new(texts.finish()))
}

fn readable_size(values: &[ArrayRef], _: &[&str]) -> Result<ArrayRef> {
    let readable = |mut size: f64| {
        let mut units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB", "ZiB", "YiB"].as_slice();
        while size.abs() >= 1024.0 && units.len() > 1 {
            (size, units) = (size / 1024.0, &units[1..]);
        }
        format!("{size:.2} {}", units[0])
    };
    Ok(Arc::new(StringArray::from_iter(floats(&values[0])?.iter().map(|size| size.map(readable)))))
}
