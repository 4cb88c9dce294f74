//! Arithmetic, whose results ClickHouse makes wide enough for the operands.

use chrono_tz::Tz;

use super::bucket::steps;
use super::cast::{cast, storage_digits};
use super::function::{Found, Function};
use super::value::{Form, Value, as_kind};
use crate::Error;
use crate::clickhouse::calendar::SECOND;
use crate::clickhouse::syntax::Literal;
use crate::clickhouse::types::{Kind, Type};

pub fn function(function: &Function<'_>) -> Found {
    if !function.arguments.iter().take(2).all(|argument| argument.kind().is_number()) {
        return Ok(None);
    }
    let (name, arguments) = (function.name, function.arguments);
    let operator = match name {
        "plus" => '+',
        "minus" => '-',
        "multiply" => '*',
        "divide" => '/',
        "modulo" | "mod" => '%',
        _ => ' ',
    };
    let is_decimal = |value: &Value| matches!(value.kind(), Kind::Decimal { .. });
    Ok(Some(match (name, arguments) {
        ("negate", [value]) => match value.kind().integer() {
            Some((signed, bits)) => {
                let kind =
                    Kind::Integer { signed: true, bits: if signed { bits } else { wider(bits) } };
                integers(&Value::literal(Literal::Integer(0)), '-', value, kind)?
            }
            None => Value::new(format!("(- {})", value.text), value.ty.clone()),
        },
        ("abs", [value]) => match value.kind().integer() {
            Some((false, _)) => value.clone(),
            Some((true, bits)) => {
                let kind = Kind::unsigned(bits);
                function.gives(as_kind(&format!("abs({})", value.int64()), &kind), kind)
            }
            None => Value::new(format!("abs({})", value.text), value.ty.clone()),
        },
        ("round" | "floor" | "ceil" | "ceiling" | "trunc" | "truncate", [value, rest @ ..]) => {
            return match rest {
                [] => Ok(round(name, value, 0)),
                [digits] => Ok(digits.count().and_then(|digits| round(name, value, digits))),
                _ => Ok(None),
            };
        }
        ("intdiv", [a, b]) if !is_decimal(a) && !is_decimal(b) => whole_quotient(a, b)?,
        (_, [a, b]) if operator != ' ' => match (a.kind().integer(), b.kind().integer()) {
            (Some((signed, _)), Some((_, bits))) if operator == '%' => {
                let kind = Kind::Integer { signed, bits: if signed { wider(bits) } else { bits } };
                divided(a, '%', b, kind)?
            }
            (Some((a_signed, a_bits)), Some((b_signed, b_bits))) if operator != '/' => {
                let signed = a_signed || b_signed || operator == '-';
                integers(a, operator, b, Kind::Integer { signed, bits: wider(a_bits.max(b_bits)) })?
            }
            _ if (is_decimal(a) || is_decimal(b))
                && !a.kind().is_float()
                && !b.kind().is_float() =>
            {
                return decimals(a, operator, b);
            }
            _ => floats(a, operator, b),
        },
        _ => return Ok(None),
    }))
}

fn wider(bits: u8) -> u8 {
    (bits * 2).min(64)
}

fn result(kind: Kind, a: &Value, b: &Value) -> Type {
    kind.or_null(a.ty.nullable || b.ty.nullable)
}

/// A factor that cannot make two buckets collide, or overflow.
fn small_factor(value: &Value) -> Option<i64> {
    value.count().filter(|factor| (1..=1_000_000_000).contains(factor))
}

fn integers(a: &Value, operator: char, b: &Value, kind: Kind) -> Result<Value, Error> {
    let ty = result(kind.clone(), a, b);
    if let (Some(a), Some(b), false) = (a.count(), b.count(), ty.nullable) {
        let exact = match operator {
            '+' => a.wrapping_add(b),
            '-' => a.wrapping_sub(b),
            _ => a.wrapping_mul(b),
        };
        return cast(&Value::constant(Literal::Integer(exact.into()), Kind::INT64), &kind, Tz::UTC);
    }
    let scaled = [(a, b), (b, a)].into_iter().find_map(|(a, b)| Some((a, small_factor(b)?)));
    let scaled = scaled.filter(|_| operator == '*');
    if let Some((Value { form: Form::Steps { time, width, factor }, .. }, by)) = scaled
        && let Some(factor) = factor.checked_mul(by).filter(|factor| factor <= width)
    {
        return Ok(steps(time, *width, factor, ty));
    }
    let [left, right] = [cast(a, &kind, Tz::UTC)?.sql(), cast(b, &kind, Tz::UTC)?.sql()];
    let is_wide = |value: &Value| value.kind().integer().is_some_and(|(_, bits)| bits == 64);
    let text = match operator {
        // Narrower operands cannot overflow, and a bucket is recognised by its operator.
        _ if scaled.is_some() || !is_wide(a) && !is_wide(b) => {
            format!("({left} {operator} {right})")
        }
        '+' => format!("wrapping_add({left}, {right})"),
        '-' => format!("wrapping_sub({left}, {right})"),
        _ => format!("wrapping_mul({left}, {right})"),
    };
    let value = Value::new(text, ty);
    Ok(match scaled {
        Some((input, _)) => value.mapping(input),
        None => value,
    })
}

/// An integer quotient or remainder, computed in 64 bits.
fn divided(a: &Value, operator: char, b: &Value, kind: Kind) -> Result<Value, Error> {
    if let (Some(x), Some(y), false) = (a.count(), b.count(), a.ty.nullable || b.ty.nullable)
        && let Some(exact) = if operator == '/' { x.checked_div(y) } else { x.checked_rem(y) }
    {
        return cast(&Value::constant(Literal::Integer(exact.into()), Kind::INT64), &kind, Tz::UTC);
    }
    let signed =
        [a, b].iter().any(|value| matches!(value.kind(), Kind::Integer { signed: true, .. }));
    let wide = Kind::Integer { signed, bits: 64 };
    let text = format!("({} {operator} {})", as_kind(&a.text, &wide), as_kind(&b.text, &wide));
    cast(&Value::new(text, result(wide, a, b)), &kind, Tz::UTC)
}

fn whole_quotient(a: &Value, b: &Value) -> Result<Value, Error> {
    let is_unsigned = |value: &Value| matches!(value.kind().integer(), Some((false, _)));
    let bits =
        if let Kind::Float { bits } | Kind::Integer { bits, .. } = a.kind() { *bits } else { 8 };
    let kind = Kind::Integer { signed: !is_unsigned(a) || !is_unsigned(b), bits };
    let ty = result(kind.clone(), a, b);
    let width = match (&a.form, b.count().filter(|divisor| *divisor > 0)) {
        (Form::Steps { time, width, factor }, Some(divisor)) if divisor % factor == 0 => {
            width.checked_mul(divisor / factor).map(|width| (time, width))
        }
        // Floats hold whole seconds exactly, so no row falls on the wrong side of a boundary.
        (Form::Seconds { time, factor }, Some(divisor)) if divisor % factor == 0 => {
            SECOND.checked_mul(divisor / factor).map(|width| (time, width))
        }
        _ => None,
    };
    match width {
        Some((time, width)) => Ok(steps(time, width, 1, ty)),
        None if a.kind().is_float() || b.kind().is_float() => {
            cast(&floats(a, '/', b), &kind, Tz::UTC)
        }
        None => divided(a, '/', b, kind),
    }
}

fn floats(a: &Value, operator: char, b: &Value) -> Value {
    let ty = result(Kind::FLOAT64, a, b);
    if let (Some(a), Some(b), false) = (a.float(), b.float(), ty.nullable) {
        return Value::literal(Literal::Float(match operator {
            '+' => a + b,
            '-' => a - b,
            '*' => a * b,
            '/' => a / b,
            _ => a % b,
        }));
    }
    let (left, right) = (a.float64(), b.float64());
    let text = match operator {
        '/' => format!("clickhouse_divide({left}, {right}, 'Float64')"),
        _ => format!("({left} {operator} {right})"),
    };
    let value = Value::new(text, ty);
    match (&a.form, operator, small_factor(b)) {
        (Form::Seconds { time, factor: 1 }, '*', Some(factor @ ..=1000)) => {
            value.with_form(Form::Seconds { time: time.clone(), factor })
        }
        _ => value,
    }
}

fn decimals(a: &Value, operator: char, b: &Value) -> Found {
    let shape = |value: &Value| match *value.kind() {
        Kind::Decimal { precision, scale } => Some((precision, scale)),
        _ => None,
    };
    let (precision, scale) = match (shape(a), shape(b), operator) {
        (.., '%') | (None, None, _) => return Ok(None),
        (Some(only), None, _) | (None, Some(only), _) => only,
        (Some((p, s)), Some((q, t)), _) => (
            storage_digits(p.max(q)),
            match operator {
                '*' => s + t,
                '/' => s,
                _ => s.max(t),
            },
        ),
    };
    let ty = result(Kind::decimal(precision.into(), scale.into())?, a, b);
    let widest = |scale| Kind::Decimal { precision: 38, scale };
    let [left, right] =
        [a, b].map(|value| as_kind(&value.number(), &widest(shape(value).unwrap_or_default().1)));
    let kind = widest(scale);
    let text = match operator {
        '/' => format!("clickhouse_divide({}, {right}, '{kind}')", as_kind(&left, &kind)),
        _ => format!("({left} {operator} {right})"),
    };
    Ok(Some(Value::new(text, ty)))
}

fn round(name: &str, value: &Value, digits: i64) -> Option<Value> {
    let name = name.trim_end_matches("ing").trim_end_matches("ate");
    let text = match *value.kind() {
        Kind::Float { .. } if digits.unsigned_abs() < 300 => as_kind(
            &format!("clickhouse_float({}, '{name}', '{digits}')", value.text),
            value.kind(),
        ),
        Kind::Decimal { scale, .. } if digits >= scale.into() => value.text.clone(),
        Kind::Decimal { scale, .. } if name == "round" && digits >= 0 => {
            let rounded =
                as_kind(&value.text, &Kind::Decimal { precision: 38, scale: digits as u8 });
            as_kind(&rounded, &Kind::Decimal { precision: 38, scale })
        }
        Kind::Integer { .. } if digits >= 0 => value.sql(),
        Kind::Integer { .. } if digits > -18 => {
            let (whole, step) = (value.int64(), 10_i64.pow(digits.unsigned_abs() as u32));
            let rounded = match name {
                "floor" => format!("{whole} - ({whole} % {step} + {step}) % {step}"),
                "ceil" => format!("{whole} + ({step} - {whole} % {step}) % {step}"),
                "trunc" => format!("{whole} - {whole} % {step}"),
                _ => format!("({whole} + {whole} % {step}) / {step} * {step}"),
            };
            let rounded = Value::new(format!("({rounded})"), Kind::INT64);
            cast(&rounded, value.kind(), Tz::UTC).ok()?.text
        }
        _ => return None,
    };
    Some(Value::new(text, value.ty.clone()))
}
