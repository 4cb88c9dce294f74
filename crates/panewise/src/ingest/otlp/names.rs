//! OpenTelemetry's names and attribute values, as Prometheus 3 spells them by default.

use std::borrow::Cow;
use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::schema::Value;
use crate::ingest::descriptions::Type;

const UNITS: [(&str, &str); 26] = [
    ("d", "days"),
    ("h", "hours"),
    ("min", "minutes"),
    ("s", "seconds"),
    ("ms", "milliseconds"),
    ("us", "microseconds"),
    ("ns", "nanoseconds"),
    ("By", "bytes"),
    ("KiBy", "kibibytes"),
    ("MiBy", "mebibytes"),
    ("GiBy", "gibibytes"),
    // Not "tebibytes": dashboards know the name that Prometheus gives.
    ("TiBy", "tibibytes"),
    ("KBy", "kilobytes"),
    ("MBy", "megabytes"),
    ("GBy", "gigabytes"),
    ("TBy", "terabytes"),
    ("m", "meters"),
    ("V", "volts"),
    ("A", "amperes"),
    ("J", "joules"),
    ("W", "watts"),
    ("g", "grams"),
    ("Cel", "celsius"),
    ("Hz", "hertz"),
    ("1", ""),
    ("%", "percent"),
];
const DIVISORS: [(&str, &str); 7] = [
    ("s", "second"),
    ("m", "minute"),
    ("h", "hour"),
    ("d", "day"),
    ("w", "week"),
    ("mo", "month"),
    ("y", "year"),
];

fn is_separator(c: char) -> bool {
    !c.is_ascii_alphanumeric() && c != ':'
}

/// The name's words, then its unit's, then `total` or `ratio`. Empty if the name has no words.
pub fn metric(name: &str, unit: &str, kind: Type) -> String {
    let mut words: Vec<_> = name.split(is_separator).filter(|word| !word.is_empty()).collect();
    if words.is_empty() {
        return String::new();
    }
    let (dividend, divisor) = unit.split_once('/').unwrap_or((unit, ""));
    let dividend = unit_suffix("", dividend, &UNITS);
    let divisor = unit_suffix("per_", divisor, &DIVISORS);
    let is_due = |suffix: &&str| !suffix.is_empty() && !words.contains(suffix);
    let divisor = Some(divisor.trim_end_matches('_')).filter(|per| *per != "per").filter(is_due);
    let dividend = Some(&*dividend).filter(is_due);
    words.extend(
        dividend.map(|unit| if divisor.is_some() { unit.trim_end_matches('_') } else { unit }),
    );
    words.extend(divisor);
    let last = match kind {
        Type::Counter => Some("total"),
        Type::Gauge if unit == "1" => Some("ratio"),
        _ => None,
    };
    words.retain(|word| Some(*word) != last);
    words.extend(last);
    let joined = words.join("_");
    if joined.starts_with(|c: char| c.is_ascii_digit()) { format!("_{joined}") } else { joined }
}

fn unit_suffix(prefix: &str, unit: &str, spellings: &[(&str, &str)]) -> String {
    let unit = unit.trim();
    // Braces hold a remark, such as `{request}`.
    if unit.is_empty() || unit.contains(['{', '}']) {
        return String::new();
    }
    let spelled = spellings.iter().find(|(short, _)| *short == unit).map_or(unit, |(_, long)| long);
    let mut suffix = prefix.to_owned();
    for c in spelled.chars() {
        if !is_separator(c) {
            suffix.push(c);
        } else if !suffix.is_empty() && !suffix.ends_with('_') {
            suffix.push('_');
        }
    }
    suffix
}

pub fn label(key: &str) -> Cow<'_, str> {
    let is_foreign = |c: char| !c.is_ascii_alphanumeric() && c != '_';
    let name: Cow<'_, str> =
        if key.contains(is_foreign) { key.replace(is_foreign, "_").into() } else { key.into() };
    match name.as_bytes() {
        [b'0'..=b'9', ..] => format!("key_{name}").into(),
        [b'_', b'_', ..] => name,
        [b'_', ..] => format!("key{name}").into(),
        _ => name,
    }
}

/// A bucket's bound or a quantile.
pub fn decimal(number: f64) -> String {
    match number {
        f64::INFINITY => "+Inf".to_owned(),
        f64::NEG_INFINITY => "-Inf".to_owned(),
        _ => number.to_string(),
    }
}

/// Strings stand for themselves, bytes are in base64, and all else is JSON.
pub fn text(value: Option<&Value>) -> Cow<'_, str> {
    let Some(value) = value else { return "".into() };
    if let Some(string) = &value.string_value {
        string.into()
    } else if let Some(bytes) = &value.bytes_value {
        BASE64_STANDARD.encode(bytes).into()
    } else {
        json(value).unwrap_or_default().into()
    }
}

/// As Go writes it.
fn json(value: &Value) -> Option<String> {
    let or_null = |value: Option<&Value>| value.and_then(json).unwrap_or_else(|| "null".to_owned());
    if value.string_value.is_some() || value.bytes_value.is_some() {
        Some(quoted(&text(Some(value))))
    } else if let Some(array) = &value.array_value {
        let items: Vec<_> = array.values.iter().map(|item| or_null(Some(item))).collect();
        Some(format!("[{}]", items.join(",")))
    } else if let Some(map) = &value.kvlist_value {
        let sorted: BTreeMap<_, _> =
            map.values.iter().map(|entry| (&entry.key, entry.value.as_ref())).collect();
        let entries = sorted.into_iter().map(|(key, item)| quoted(key) + ":" + &or_null(item));
        Some(format!("{{{}}}", entries.collect::<Vec<_>>().join(",")))
    } else if let Some(number) = value.double_value {
        Some(match number.abs() {
            size if size.is_finite() && size >= 1e21 => format!("{number:e}").replace('e', "e+"),
            size if size > 0.0 && size < 1e-6 => format!("{number:e}"),
            _ => decimal(number),
        })
    } else {
        (value.int_value.map(|int| int.to_string()))
            .or(value.bool_value.map(|flag| flag.to_string()))
    }
}

fn quoted(text: &str) -> String {
    let escape = |json: String, c| json.replace(c, &format!("\\u{:04x}", c as u32));
    let json = serde_json::Value::from(text).to_string();
    ['<', '>', '&', '\u{2028}', '\u{2029}'].into_iter().fold(json, escape)
}
