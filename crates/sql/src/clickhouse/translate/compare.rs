//! Comparisons. One on a division of time becomes a bound on the time itself, which views need.

use chrono_tz::Tz;

use super::cast::cast;
use super::function::{Found, Function};
use super::joined;
use super::time::midnight;
use super::value::{Form, Value, as_kind, time_literal};
use crate::Error;
use crate::clickhouse::calendar::{DAY, from_wall};
use crate::clickhouse::types::Kind;

pub fn operator(name: &str) -> Option<&'static str> {
    Some(match name {
        "equals" => "=",
        "notequals" => "<>",
        "less" => "<",
        "lessorequals" => "<=",
        "greater" => ">",
        "greaterorequals" => ">=",
        _ => return None,
    })
}

pub fn function(function: &Function<'_>) -> Found {
    match (operator(function.name), function.arguments) {
        (Some(operator), [a, b]) => compare(a, operator, b, function.zone).map(Some),
        _ => membership(function),
    }
}

pub fn compare(a: &Value, operator: &str, b: &Value, zone: Tz) -> Result<Value, Error> {
    let nullable = a.ty.nullable || b.ty.nullable;
    let (a, b) = (like(a, b, zone)?, like(b, a, zone)?);
    let mirrored = match operator {
        "<" => ">",
        "<=" => ">=",
        ">" => "<",
        ">=" => "<=",
        same => same,
    };
    let bound = time_bound(&a, operator, &b).or_else(|| time_bound(&b, mirrored, &a));
    let text = bound.unwrap_or_else(|| {
        let (left, right) = (operand(&a, &b), operand(&b, &a));
        if a.kind().is_float() || b.kind().is_float() {
            format!("clickhouse_compare({left}, {right}, '{operator}')")
        } else {
            format!("({left} {operator} {right})")
        }
    });
    Ok(Value::test(text, nullable))
}

/// `value` in a type that compares with `other`.
fn like(value: &Value, other: &Value, zone: Tz) -> Result<Value, Error> {
    let is_literal = |value: &Value| value.string().is_some();
    match (value.kind(), other.kind()) {
        (Kind::String, Kind::String) | (Kind::Nothing, _) | (_, Kind::Nothing) => Ok(value.clone()),
        // At full size, so that a constant outside the other's range stays outside it.
        (Kind::String, Kind::Integer { .. }) if is_literal(value) => {
            let signed = value.string().is_some_and(|text| text.starts_with('-'));
            cast(value, &Kind::Integer { signed, bits: 64 }, zone)
        }
        (Kind::String, to)
            if is_literal(value) && !matches!(to, Kind::Array(_) | Kind::Tuple(_)) =>
        {
            cast(value, to, zone)
        }
        (_, Kind::String) if is_literal(other) => Ok(value.clone()),
        (Kind::Date { .. }, to @ Kind::Time { .. }) => cast(value, to, zone),
        (from, Kind::Time { .. }) if from.is_number() => {
            cast(value, &Kind::time(from.integer().map_or(Some(6), |_| None), None)?, zone)
        }
        (Kind::Time { .. }, to) if to.is_number() => Ok(value.clone()),
        (from, to)
            if from.is_number() && to.is_number() || from.is_temporal() && to.is_temporal() =>
        {
            Ok(value.clone())
        }
        (from, to) => Err(Error::Invalid(format!("{from} cannot be compared with {to}"))),
    }
}

/// Constants are left untyped, so that a predicate reads the same in either dialect.
fn operand(value: &Value, other: &Value) -> String {
    match value.count() {
        Some(count) => count.to_string(),
        None if *other.kind() == Kind::Bool && *value.kind() == Kind::Bool => value.sql(),
        None => value.number(),
    }
}

fn time_bound(bucket: &Value, operator: &str, limit: &Value) -> Option<String> {
    // The first times whose value is at least the limit, and above it.
    let (time, reaches, passes) = match &bucket.form {
        Form::Steps { time, width, factor } => {
            let (limit, factor) = (limit.integer()?, i128::from(*factor));
            let start = |step: i128| {
                let micros = i64::try_from(step * i128::from(*width)).ok();
                micros.filter(|micros| micros.unsigned_abs() < 9 * 10_u64.pow(15)).map(time_literal)
            };
            (time, start(-(-limit).div_euclid(factor))?, start(limit.div_euclid(factor) + 1)?)
        }
        Form::Day { time, zone } if !limit.reads_columns() => {
            let start = |later: i64| match limit.integer() {
                Some(day) => {
                    from_wall(DAY.checked_mul(day as i64 + later)?, *zone).map(time_literal)
                }
                None => {
                    let day = as_kind(&format!("{} + {later}", limit.int64()), &Kind::DATE);
                    Some(midnight(&day, *zone))
                }
            };
            (time, start(0)?, start(1)?)
        }
        _ => return None,
    };
    Some(match operator {
        ">=" => format!("({time} >= {reaches})"),
        ">" => format!("({time} >= {passes})"),
        "<" => format!("({time} < {reaches})"),
        "<=" => format!("({time} < {passes})"),
        "=" => format!("({time} >= {reaches} AND {time} < {passes})"),
        _ => return None,
    })
}

/// Whether a function is `IN`, and if so whether it is negated.
pub fn is_negated_membership(name: &str) -> Option<bool> {
    match name.strip_prefix("global").unwrap_or(name) {
        "in" => Some(false),
        "notin" => Some(true),
        _ => None,
    }
}

/// `IN` with a list, in which a NULL matches nothing and spoils nothing.
pub fn membership(function: &Function<'_>) -> Found {
    let (Some(negated), [tested, list]) =
        (is_negated_membership(function.name), function.arguments)
    else {
        return Ok(None);
    };
    let items = match (&list.form, list.kind()) {
        (Form::Items(items), _) => items.as_slice(),
        (_, Kind::Array(_) | Kind::Tuple(_)) => return Ok(None),
        _ => std::slice::from_ref(list),
    };
    let mut texts = Vec::new();
    for item in items.iter().filter(|item| *item.kind() != Kind::Nothing) {
        let item = like(item, tested, function.zone)?;
        if item.ty.nullable || like(tested, &item, function.zone)?.text != tested.text {
            return Ok(None);
        }
        texts.push(if *item.kind() == Kind::Bool { item.number() } else { operand(&item, tested) });
    }
    Ok(Some(match texts.is_empty() {
        true => is_member(tested, negated.to_string()),
        false => {
            let word = if negated { "NOT IN" } else { "IN" };
            is_member(tested, format!("({} {word} ({}))", tested.number(), joined(texts, ", ")))
        }
    }))
}

/// Spells out that NULL gives NULL, which DataFusion forgets when it merges lists or joins.
pub fn is_member(tested: &Value, test: String) -> Value {
    match tested.ty.nullable {
        true => Value::test(format!("CASE WHEN {} IS NOT NULL THEN {test} END", tested.text), true),
        false => Value::test(test, false),
    }
}
