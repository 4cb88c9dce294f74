//! Takes values out of ClickHouse and puts them back, and has it compute sketches.

use std::fmt::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use panewise_engine::protobuf::take_varint;

use super::ClickHouse;
use crate::sql::{Cell, Class, Dialect, Function, Measure, Merge, Partial};
use crate::tables::{
    Comparable, Literal, Number, ROUNDED_BITS, SLOT_BITS, State, distinct_precision,
};

/// How a value is written as a text of digits and letters.
#[derive(PartialEq)]
enum Carrier {
    Decimal,
    /// Parsing a float is not exact, and a local time may be ambiguous.
    Bits,
    Hex,
}

pub fn literal_text(text: &str) -> String {
    format!("'{}'", text.replace('\\', "\\\\").replace('\'', "\\'"))
}

pub fn unwrapped(type_name: &str) -> &str {
    ["LowCardinality(", "Nullable("].into_iter().fold(type_name, |name, wrapper| {
        name.strip_prefix(wrapper).and_then(|inner| inner.strip_suffix(')')).unwrap_or(name)
    })
}

pub fn class(type_name: &str) -> Class {
    match unwrapped(type_name).split('(').next().unwrap_or_default() {
        "Int8" | "Int16" | "Int32" | "Int64" | "UInt8" | "UInt16" | "UInt32" | "UInt64" => {
            Class::Integer
        }
        "Decimal" => Class::Decimal,
        "Float64" => Class::Double,
        "String" | "FixedString" | "Enum8" | "Enum16" | "Bool" | "UUID" | "IPv4" | "IPv6"
        | "Date" | "Date32" | "DateTime" | "DateTime64" | "Float32" => Class::Portable,
        _ => Class::Other,
    }
}

pub fn comparable(type_name: &str) -> Option<Comparable> {
    match class(type_name) {
        Class::Integer => Some(Comparable::Integer),
        _ => (unwrapped(type_name) == "String").then_some(Comparable::Text),
    }
}

pub fn key_text(kind: Comparable, value: &Literal) -> Option<String> {
    let text = value.printed(kind)?;
    match kind {
        Comparable::Text => Some(text.bytes().map(|byte| format!("{byte:02X}")).collect()),
        // A text may wrap around on its way to a narrow integer.
        Comparable::Integer => (!value.is_quoted).then(|| text.to_owned()),
    }
}

fn carrier(Partial { column, .. }: &Partial) -> Carrier {
    match (column.class, unwrapped(&column.type_name)) {
        (Class::Integer | Class::Decimal, _) => Carrier::Decimal,
        (_, name) if name.starts_with("Float") || name.starts_with("DateTime") => Carrier::Bits,
        _ => Carrier::Hex,
    }
}

pub fn exported(name: &str, partial: &Partial) -> Option<String> {
    match (partial.merge, carrier(partial)) {
        (Merge::Key | Merge::Opaque, Carrier::Bits) => Some(format!("reinterpretAsInt64({name})")),
        (Merge::Key | Merge::Opaque, Carrier::Hex) => Some(format!("hex(toString({name}))")),
        _ => None,
    }
}

/// Each column is one string, which is parsed far quicker than as many literals.
pub fn literal<'a>(columns: impl Iterator<Item = (&'a Partial, Vec<Cell<'a>>)>) -> String {
    let (mut items, mut arrays) = (Vec::new(), Vec::new());
    for (position, (partial, cells)) in columns.enumerate() {
        let (name, type_name) = (&partial.column.name, &partial.column.type_name);
        let (is_nullable, mut list) = (type_name.contains("Nullable("), String::new());
        for cell in cells {
            let _ = match cell {
                Cell::Null if is_nullable => write!(list, ",N"),
                // The quantile of no values.
                Cell::Null => write!(list, ",{}", f64::NAN.to_bits()),
                Cell::Number(Number::Float(float)) => write!(list, ",{}", float.to_bits() as i64),
                Cell::Number(number) => write!(list, ",{number}"),
                Cell::Text(text) => write!(list, ",{text}"),
            };
        }
        let text = format!("panewise_text{position}");
        arrays.push(format!("arrayPopFront(splitByChar(',', {})) AS {text}", literal_text(&list)));
        let text = if is_nullable { format!("nullIf({text}, 'N')") } else { text };
        let value = match carrier(partial) {
            Carrier::Decimal => text,
            Carrier::Hex => format!("unhex({text})"),
            Carrier::Bits => format!(
                "reinterpret(toInt64OrZero({text}), {})",
                literal_text(unwrapped(type_name))
            ),
        };
        items.push(format!("CAST({value} AS {type_name}) AS {name}"));
    }
    format!("SELECT {} FROM system.one ARRAY JOIN {}", items.join(", "), arrays.join(", "))
}

pub fn sketch(Measure { function, input, condition, .. }: &Measure) -> (String, String) {
    let exact = |name: &str, parameter: &str| {
        ClickHouse::aggregate(name, input, condition.as_deref()).replacen(
            '(',
            &format!("{parameter}("),
            1,
        )
    };
    let test = format!("isNotNull({input}) AND ifNull({}, 0)", condition.as_deref().unwrap_or("1"));
    if let Function::EstimateQuantile(share) = function {
        let value = format!("toFloat64(assumeNotNull({input}))");
        let half = 1_u64 << (ROUNDED_BITS - 1);
        let bits = format!(
            "toUInt32(bitShiftRight(reinterpretAsUInt64({value}) + {half}, {ROUNDED_BITS}))"
        );
        let weights = format!("sumMapIf(map({bits}, toUInt64(1)), {test} AND NOT isNaN({value}))");
        return (weights, exact("quantileExactInclusive", &format!("({share})")));
    }
    let precision = distinct_precision();
    let state = format!("uniqCombined64IfState({precision})(assumeNotNull({input}), {test})");
    (format!("base64Encode(toString({state}))"), exact("uniqExact", ""))
}

pub fn read_sketch(merge: Merge, text: &str) -> Option<State> {
    let Merge::Quantile(_) = merge else {
        return read_uniq_combined(&BASE64_STANDARD.decode(text).ok()?);
    };
    let numbers = text.split(|c: char| !c.is_ascii_digit()).filter(|digits| !digits.is_empty());
    let numbers = numbers.map(|digits| digits.parse().ok()).collect::<Option<Vec<u64>>>()?;
    let weights = numbers.as_chunks().0.iter().map(|[bits, weight]| (*bits as u32, *weight));
    Some(State::Weights(weights.collect()))
}

/// As ClickHouse stores it: its form, and then counted hashes, or registers of six bits each.
fn read_uniq_combined(state: &[u8]) -> Option<State> {
    let precision = u32::from(distinct_precision());
    match state.split_first()? {
        (1 | 2, mut rest) => {
            let count = take_varint(&mut rest)?;
            let (hashes, []) = rest.as_chunks() else { return None };
            // Its low bits pick a register, and the zeros above them give its rank.
            let ranks = hashes.iter().map(|hash| u64::from_le_bytes(*hash)).map(|hash| {
                let highest = hash >> (64 - (SLOT_BITS - precision));
                let slot = (highest << precision) | (hash % (1 << precision));
                (slot as u32, (hash >> precision).trailing_zeros() as u8 + 1)
            });
            (hashes.len() as u64 == count).then(|| State::distinct(ranks))
        }
        (3, rest) => {
            let ranks =
                rest.get(..(6 << precision) / 8)?.as_chunks().0.iter().flat_map(|[a, b, c]| {
                    let four = u32::from_le_bytes([*a, *b, *c, 0]);
                    [0, 6, 12, 18].map(|shift| (four >> shift) as u8 % 64)
                });
            Some(State::distinct((0..).zip(ranks)))
        }
        _ => None,
    }
}
