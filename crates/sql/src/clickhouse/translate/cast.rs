//! Conversions, and the common type of several values.

use std::sync::Arc;

use chrono_tz::Tz;
use datafusion::arrow::array::{
    ArrayRef, AsArray, BooleanArray, Float64Array, Int64Array, StringArray,
};
use datafusion::arrow::datatypes::Float64Type;

use super::bucket::{day_of, floor, steps, ticks_of};
use super::function::{Found, Function};
use super::time::midnight;
use super::value::{Form, Value, as_kind};
use crate::Error;
use crate::clickhouse::calendar::{SECOND, tick};
use crate::clickhouse::convert::{conform, convert, relabel, wide};
use crate::clickhouse::syntax::Literal;
use crate::clickhouse::types::{Kind, Type};
use crate::syntax::text_literal;

/// The type that `to…` converts to, if it takes no further argument.
pub fn kind_named(name: &str) -> Option<Kind> {
    let spelled = name.replace("int", "Int").replace("uI", "UI");
    match name {
        "string" => Some(Kind::String),
        "bool" => Some(Kind::Bool),
        _ => Kind::number_named(&spelled.replace("float", "Float")),
    }
}

pub fn to_named_type(function: &Function<'_>) -> Found {
    let ("cast" | "_cast", [value, name]) = (function.name, function.arguments) else {
        return Ok(None);
    };
    let Some(mut ty) = name.string().map(Type::parse).transpose()? else { return Ok(None) };
    if value.ty.nullable && !ty.nullable {
        let advice = format!("cast {} to Nullable({ty}), or use ifNull first", value.ty);
        return Err(Error::Unsupported(advice));
    }
    if let Kind::Time { zone: zone @ None, .. } = &mut ty.kind {
        *zone = value.kind().zone();
    }
    let parses = ty.nullable && *value.kind() == Kind::String;
    let mut value = if parses {
        kernel("clickhouse_convert_or_null", value, &ty.kind, function.zone)
    } else {
        cast(value, &ty.kind, function.zone)?
    };
    value.ty.nullable = ty.nullable;
    Ok(Some(value))
}

pub fn function(function: &Function<'_>) -> Found {
    let (name, zone) = (function.name, function.zone);
    let Some((value, rest)) = function.arguments.split_first() else { return Ok(None) };
    if let Some(plain) = name.strip_suffix("ornull").or(name.strip_suffix("orzero")) {
        let kind = plain.strip_prefix("to").and_then(kind_named);
        let (Some(kind), Kind::String, []) = (kind, value.kind(), rest) else { return Ok(None) };
        let mut parsed = kernel("clickhouse_convert_or_null", value, &kind, zone);
        if name.ends_with("ornull") {
            parsed.ty.nullable = true;
            return Ok(Some(parsed));
        }
        let mut text = format!("coalesce({}, {})", parsed.text, Value::default_of(&kind));
        if value.ty.nullable {
            text = format!("CASE WHEN {} IS NOT NULL THEN {text} END", value.text);
        }
        return Ok(Some(function.gives(text, kind)));
    }
    // The value as it reads in the zone that the call names.
    let moved = |rest| {
        let (mut value, named) = (value.clone(), function.zone_of(value, rest)?);
        if let Kind::Time { zone, .. } = &mut value.ty.kind {
            *zone = named;
        }
        Ok::<_, Error>((value, named))
    };
    let ((value, named), kind) = match (name, rest) {
        ("cast" | "_cast", _) => return to_named_type(function),
        ("tolowcardinality" | "materialize", []) => return Ok(Some(value.clone())),
        ("tostring", _) => (moved(rest)?, Kind::String),
        ("todate" | "date", _) => (moved(rest)?, Kind::DATE),
        ("todate32", _) => (moved(rest)?, Kind::Date { wide: true }),
        ("todatetime", _) | ("fromunixtimestamp" | "from_unixtime", []) => {
            (moved(rest)?, Kind::time(None, function.zone_of(value, rest)?)?)
        }
        ("todatetime64", [digits, rest @ ..]) if digits.count().is_some() => {
            (moved(rest)?, Kind::time(digits.integer(), function.zone_of(value, rest)?)?)
        }
        ("tounixtimestamp", _) if !value.kind().is_number() => {
            let time = cast(value, &Kind::time(None, function.zone_of(value, rest)?)?, zone)?;
            ((time, None), Kind::UINT32)
        }
        ("todecimal32" | "todecimal64" | "todecimal128", [scale]) if scale.count().is_some() => {
            let ty = Type::parse(&format!("{}({})", &name[2..], scale.count().unwrap_or(0)))?;
            ((value.clone(), None), ty.kind)
        }
        (_, []) if let Some(kind) = name.strip_prefix("to").and_then(kind_named) => {
            ((value.clone(), None), kind)
        }
        _ => return Ok(None),
    };
    cast(&value, &kind, named.unwrap_or(zone)).map(Some)
}

/// `zone` stands in where neither type names one.
pub fn cast(value: &Value, to: &Kind, zone: Tz) -> Result<Value, Error> {
    let (from, ty) = (value.kind(), to.clone().or_null(value.ty.nullable));
    if from == to {
        return Ok(value.clone());
    }
    let is_packed_date =
        |text: &str| text.len() == 8 && text.bytes().all(|byte| byte.is_ascii_digit());
    if matches!(to, Kind::Time { .. }) && value.string().is_some_and(is_packed_date) {
        return cast(&cast(value, &Kind::DATE, zone)?, to, zone);
    }
    if let Form::Constant(literal) = &value.form
        && let Some(mut folded) = fold(literal, from, to, zone)?
    {
        folded.ty.nullable |= value.ty.nullable;
        return Ok(folded);
    }
    let retyped = || Value { ty: ty.clone(), ..value.clone() };
    Ok(match (from, to, &value.form) {
        (Kind::Date { .. }, Kind::Date { .. }, _) => retyped(),
        (Kind::Time { digits: from, .. }, Kind::Time { digits, .. }, _) => {
            if tick(*digits) <= tick(*from) { retyped() } else { floor(&retyped(), tick(*digits)) }
        }
        (Kind::Time { zone: own, .. }, Kind::Date { .. }, _) => {
            Value { ty, ..day_of(value, own.unwrap_or(zone)) }
        }
        (Kind::Date { .. }, Kind::Time { zone: own, .. }, _) => {
            Value::new(midnight(&value.text, own.unwrap_or(zone)), ty).mapping(value)
        }
        (Kind::Time { .. }, Kind::Integer { signed, bits }, _) if bits - u8::from(*signed) > 30 => {
            ticks_of(value, SECOND, ty)
        }
        (Kind::Time { .. }, &Kind::FLOAT64, Form::Plain) if value.bucket.is_none() => {
            let form = Form::Seconds { time: value.text.clone(), factor: 1 };
            kernel("clickhouse_convert", value, to, zone).with_form(form)
        }
        (Kind::Integer { .. }, Kind::Time { .. }, Form::Steps { time, width, factor })
            if factor.checked_mul(SECOND) == Some(*width) =>
        {
            steps(time, *width, *width, ty)
        }
        _ if widens(from, to) => Value::new(as_kind(&value.text, to), ty),
        (Kind::Array(_), Kind::Array(_), _) if supertype([from, to]).is_ok_and(|k| k == *to) => {
            Value::new(as_kind(&value.text, to), ty)
        }
        _ => kernel("clickhouse_convert", value, to, zone),
    })
}

/// Whether DataFusion's own cast gives the same.
fn widens(from: &Kind, to: &Kind) -> bool {
    match (from.integer(), to) {
        (Some((was_signed, had)), &Kind::Integer { signed, bits }) => {
            was_signed == signed && bits >= had || signed && bits > had
        }
        _ => from.is_number() && to.is_float() || *from == Kind::Nothing,
    }
}

fn kernel(name: &str, value: &Value, to: &Kind, zone: Tz) -> Value {
    let [from, named] = [value.kind(), to].map(|kind| text_literal(&kind.to_string()));
    let text = format!("{name}({}, {named}, {from}, '{zone}')", value.sql());
    Value::new(text, to.clone().or_null(value.ty.nullable))
}

/// Converts a constant now, so that a time bound reaches the plan as a literal.
fn fold(literal: &Literal, from: &Kind, to: &Kind, zone: Tz) -> Result<Option<Value>, Error> {
    let array: ArrayRef = match (literal, from) {
        (Literal::Null, _) => return Ok(Some(Value::constant(Literal::Null, to.clone()))),
        (Literal::Bool(value), _) => Arc::new(BooleanArray::from(vec![*value])),
        (Literal::Float(value), _) => Arc::new(Float64Array::from(vec![*value])),
        (Literal::Text(text), _) => Arc::new(StringArray::from(vec![text.as_str()])),
        (Literal::Integer(value), _) => {
            let holder = match from {
                Kind::Time { .. } => Kind::INSTANT,
                &Kind::UINT64 => Kind::UINT64,
                _ => Kind::INT64,
            };
            relabel(&Int64Array::from(vec![*value as i64]), holder.arrow())?
        }
    };
    let result = convert(&array, from, to, zone)?;
    let literal = match *to {
        Kind::String => Literal::Text(result.as_string::<i32>().value(0).to_owned()),
        Kind::Bool => Literal::Bool(result.as_boolean().value(0)),
        Kind::Float { .. } => {
            Literal::Float(conform(&result, &Kind::FLOAT64)?.as_primitive::<Float64Type>().value(0))
        }
        Kind::UINT64 => Literal::Integer((wide(&result)?.value(0) as u64).into()),
        Kind::Integer { .. } | Kind::Date { .. } => {
            Literal::Integer(wide(&result)?.value(0).into())
        }
        Kind::Time { digits, .. } => {
            Literal::Integer(wide(&result)?.value(0).saturating_mul(tick(digits)).into())
        }
        _ => return Ok(None),
    };
    Ok(Some(Value::constant(literal, to.clone())))
}

/// The narrowest type that holds every value of these.
pub fn supertype<'a>(kinds: impl IntoIterator<Item = &'a Kind>) -> Result<Kind, Error> {
    kinds.into_iter().try_fold(Kind::Nothing, |first, second| {
        let common = either(&first, second).or_else(|| either(second, &first));
        common.ok_or_else(|| Error::Invalid(format!("{first} and {second} have no common type")))
    })
}

fn either(first: &Kind, second: &Kind) -> Option<Kind> {
    if let (Some((signed, bits)), Some((false, other))) = (first.integer(), second.integer())
        && first != second
    {
        let bits = bits.max(if signed { other * 2 } else { other });
        return (bits <= 64).then_some(Kind::Integer { signed, bits });
    }
    Some(match (first, second) {
        _ if first == second || *second == Kind::Nothing => first.clone(),
        (Kind::Integer { signed: true, bits }, Kind::Integer { signed: true, bits: other }) => {
            Kind::Integer { signed: true, bits: *bits.max(other) }
        }
        (Kind::Float { bits: 32 }, _) if second.integer().is_some_and(|(_, bits)| bits <= 16) => {
            first.clone()
        }
        (Kind::Float { .. }, _) if second.is_number() => Kind::FLOAT64,
        (&Kind::Decimal { precision, scale }, _) => {
            let (whole, other_scale) = match *second {
                Kind::Decimal { precision, scale } => (precision - scale, scale),
                _ => (if second.integer()?.1 == 64 { 19 } else { 9 }, 0),
            };
            let scale = scale.max(other_scale);
            Kind::Decimal { precision: storage_digits(precision.max(whole + scale)), scale }
        }
        (Kind::Date { .. }, Kind::Date { .. }) => Kind::Date { wide: true },
        (Kind::Time { .. }, Kind::Date { .. }) => first.clone(),
        (Kind::Time { digits, zone }, Kind::Time { digits: other, .. }) => {
            Kind::Time { digits: *digits.max(other), zone: *zone }
        }
        (Kind::Array(item), Kind::Array(other)) if !item.kind.is_temporal() => {
            let kind = supertype([&item.kind, &other.kind]).ok()?;
            Kind::Array(Box::new(kind.or_null(item.nullable || other.nullable)))
        }
        _ => return None,
    })
}

/// The digits that the integer behind a decimal can hold.
pub fn storage_digits(precision: u8) -> u8 {
    [9, 18].into_iter().find(|digits| precision <= *digits).unwrap_or(38)
}

/// The values in their common type.
pub fn unified(values: &[&Value], zone: Tz) -> Result<(Vec<String>, Kind), Error> {
    let kind = supertype(values.iter().map(|value| value.kind()))?;
    let texts = values.iter().map(|value| cast(value, &kind, zone).map(|value| value.sql()));
    Ok((texts.collect::<Result<_, _>>()?, kind))
}
