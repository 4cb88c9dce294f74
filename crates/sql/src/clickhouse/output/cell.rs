//! How ClickHouse spells one value.

use std::fmt::LowerExp;
use std::io::Write;

use chrono::{Datelike, NaiveDate};
use chrono_tz::Tz;
use datafusion::arrow::array::{Array, ArrayRef, AsArray, downcast_integer_array};
use datafusion::arrow::buffer::ScalarBuffer;
use datafusion::arrow::datatypes::{Date32Type, Decimal128Type, Float32Type, Float64Type};

use crate::clickhouse::calendar::{DAY, SECOND, tick, to_wall};
use crate::clickhouse::types::Kind;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Style {
    /// As `toString` gives it.
    Raw,
    /// As in TabSeparated.
    Escaped,
    /// As in SQL, and inside arrays.
    Quoted,
    Csv,
    Json {
        quote_64_bit_integers: bool,
    },
}

/// Appends the value of a row.
pub type Cells<'a> = Box<dyn Fn(usize, &mut Vec<u8>) + 'a>;

/// The array must have the Arrow type of `kind`.
pub fn cells<'a>(array: &'a ArrayRef, kind: &Kind, style: Style, zone: Tz) -> Cells<'a> {
    let write = present(array, kind, style, kind.zone().unwrap_or(zone));
    let Some(nulls) = array.logical_nulls().filter(|nulls| nulls.null_count() > 0) else {
        return write;
    };
    let null: &[u8] = match style {
        Style::Json { .. } => b"null",
        Style::Quoted | Style::Raw => b"NULL",
        Style::Escaped | Style::Csv => b"\\N",
    };
    Box::new(move |row, out| if nulls.is_null(row) { out.extend(null) } else { write(row, out) })
}

fn present<'a>(array: &'a ArrayRef, kind: &Kind, style: Style, zone: Tz) -> Cells<'a> {
    let is_json = matches!(style, Style::Json { .. });
    let inner = if is_json { style } else { Style::Quoted };
    match *kind {
        Kind::Nothing => Box::new(|_, _| {}),
        Kind::Bool => {
            let values = array.as_boolean();
            Box::new(|row, out| out.extend(if values.value(row) { &b"true"[..] } else { b"false" }))
        }
        Kind::Integer { bits, .. } => {
            let plain: Cells<'a> = downcast_integer_array!(
                array => Box::new(|row, out| write_integer(array.value(row), out)),
                _ => Box::new(|_, _| {})
            );
            let quoted = bits == 64 && style == Style::Json { quote_64_bit_integers: true };
            if quoted { in_quotes(plain, style) } else { plain }
        }
        Kind::Float { bits: 32 } => floats(array.as_primitive::<Float32Type>().values(), is_json),
        Kind::Float { .. } => floats(array.as_primitive::<Float64Type>().values(), is_json),
        Kind::Decimal { scale, .. } => {
            let values = array.as_primitive::<Decimal128Type>();
            Box::new(move |row, out| write_decimal(values.value(row), scale, out))
        }
        Kind::String => {
            let values = array.as_string::<i32>();
            Box::new(move |row, out| write_text(values.value(row).as_bytes(), style, out))
        }
        Kind::Date { .. } => {
            let days = array.as_primitive::<Date32Type>();
            in_quotes(Box::new(|row, out| write_date(days.value(row), out)), style)
        }
        Kind::Time { digits, .. } => {
            let data = array.to_data();
            let ticks =
                ScalarBuffer::<i64>::new(data.buffers()[0].clone(), data.offset(), data.len());
            in_quotes(Box::new(move |row, out| write_time(ticks[row], digits, zone, out)), style)
        }
        Kind::Array(ref item) => {
            let list = array.as_list::<i32>();
            let (items, bounds) = (cells(list.values(), &item.kind, inner, zone), list.offsets());
            let plain: Cells<'a> = Box::new(move |row, out| {
                let range = bounds[row] as usize..bounds[row + 1] as usize;
                write_list(range, b"[", b"]", out, &items);
            });
            if style != Style::Csv {
                return plain;
            }
            let text = std::cell::RefCell::new(Vec::new());
            Box::new(move |row, out| {
                let text = &mut *text.borrow_mut();
                text.clear();
                plain(row, text);
                write_text(text, style, out);
            })
        }
        Kind::Tuple(ref types) => {
            let (open, close, inner): (&[u8], &[u8], _) = match style {
                Style::Csv => (b"", b"", style),
                Style::Json { .. } => (b"[", b"]", inner),
                _ => (b"(", b")", inner),
            };
            let columns = array.as_struct().columns().iter().zip(types);
            let parts: Vec<_> =
                columns.map(|(part, ty)| cells(part, &ty.kind, inner, zone)).collect();
            Box::new(move |row, out| {
                write_list(&parts, open, close, out, |part, out| part(row, out));
            })
        }
    }
}

fn write_list<T>(
    items: impl IntoIterator<Item = T>,
    open: &[u8],
    close: &[u8],
    out: &mut Vec<u8>,
    write: impl Fn(T, &mut Vec<u8>),
) {
    out.extend(open);
    for (at, item) in items.into_iter().enumerate() {
        out.extend((at > 0).then_some(b','));
        write(item, out);
    }
    out.extend(close);
}

fn in_quotes(plain: Cells<'_>, style: Style) -> Cells<'_> {
    let mark = match style {
        Style::Raw | Style::Escaped => return plain,
        Style::Quoted => b'\'',
        Style::Csv | Style::Json { .. } => b'"',
    };
    Box::new(move |row, out| {
        out.push(mark);
        plain(row, out);
        out.push(mark);
    })
}

fn floats<T: zmij::Float + Into<f64> + LowerExp + std::fmt::Display>(
    values: &[T],
    finite_only: bool,
) -> Cells<'_> {
    Box::new(move |row, out| match values[row] {
        value if finite_only && !value.into().is_finite() => out.extend(b"null"),
        value => write_float(value, out),
    })
}

fn write_integer(value: impl itoa::Integer, out: &mut Vec<u8>) {
    out.extend(itoa::Buffer::new().format(value).as_bytes());
}

/// The shortest digits that read back the same, with an exponent only outside 1e-6 to 1e21.
pub fn write_float<T>(value: T, out: &mut Vec<u8>)
where
    T: zmij::Float + Into<f64> + LowerExp + std::fmt::Display,
{
    let mut buffer = zmij::Buffer::new();
    let text = buffer.format(value);
    // Writing to a vector cannot fail.
    let _ = match text.split_once('e').map(|(_, exponent)| exponent.parse()) {
        Some(Ok(-6..21)) => write!(out, "{value}"),
        Some(_) => write!(out, "{value:e}"),
        None if value.into().is_nan() => out.write_all(b"nan"),
        None => out.write_all(text.strip_suffix(".0").unwrap_or(text).as_bytes()),
    };
}

fn write_padded(value: impl itoa::Integer, width: usize, out: &mut Vec<u8>) {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(value).as_bytes();
    out.resize(out.len() + width.saturating_sub(digits.len()), b'0');
    out.extend(digits);
}

fn write_decimal(value: i128, scale: u8, out: &mut Vec<u8>) {
    let (size, one) = (value.unsigned_abs(), 10_u128.pow(scale.into()));
    out.extend((value < 0).then_some(b'-'));
    write_integer(size / one, out);
    if !size.is_multiple_of(one) {
        out.push(b'.');
        write_padded(size % one, scale.into(), out);
        while out.pop_if(|digit| *digit == b'0').is_some() {}
    }
}

fn write_date(day: i32, out: &mut Vec<u8>) {
    let date = NaiveDate::from_epoch_days(day).unwrap_or(NaiveDate::MAX);
    write_padded(date.year(), 4, out);
    write_pair(b'-', date.month().into(), out);
    write_pair(b'-', date.day().into(), out);
}

fn write_pair(mark: u8, two_digits: i64, out: &mut Vec<u8>) {
    out.extend([mark, b'0' + (two_digits / 10) as u8, b'0' + (two_digits % 10) as u8]);
}

fn write_time(ticks: i64, digits: Option<u8>, zone: Tz, out: &mut Vec<u8>) {
    let instant = ticks.saturating_mul(tick(digits));
    let wall = to_wall(instant, zone).unwrap_or(instant);
    write_date(wall.div_euclid(DAY) as i32, out);
    let seconds = wall.rem_euclid(DAY) / SECOND;
    for (mark, part) in [(b' ', seconds / 3600), (b':', seconds / 60 % 60), (b':', seconds % 60)] {
        write_pair(mark, part, out);
    }
    if let Some(width @ 1..) = digits {
        out.push(b'.');
        write_padded(wall.rem_euclid(SECOND) / tick(digits), width.into(), out);
    }
}

pub fn quote(text: &str, out: &mut Vec<u8>) {
    write_text(text.as_bytes(), Style::Quoted, out);
}

pub(super) fn write_text(text: &[u8], style: Style, out: &mut Vec<u8>) {
    let mark = match style {
        Style::Raw => return out.extend(text),
        Style::Escaped => None,
        Style::Quoted => Some(b'\''),
        Style::Csv | Style::Json { .. } => Some(b'"'),
    };
    out.extend(mark);
    let is_json = matches!(style, Style::Json { .. });
    let is_special =
        |byte: &u8| matches!(byte, ..b' ' | b'"' | b'\'' | b'\\') || (*byte == b'/' && is_json);
    for piece in text.split_inclusive(is_special) {
        let Some((&last, plain)) = piece.split_last() else { continue };
        out.extend(plain);
        match (style, last) {
            (Style::Csv, b'"') => out.extend(b"\"\""),
            (Style::Csv, _) => out.push(last),
            (_, 8) => out.extend(b"\\b"),
            (_, 9) => out.extend(b"\\t"),
            (_, 10) => out.extend(b"\\n"),
            (_, 12) => out.extend(b"\\f"),
            (_, 13) => out.extend(b"\\r"),
            (Style::Json { .. }, ..b' ') => {
                out.extend([b'\\', b'u', b'0', b'0', b'0' + last / 16]);
                out.push(b"0123456789ABCDEF"[usize::from(last % 16)]);
            }
            (_, b'\\') | (Style::Json { .. }, b'"' | b'/') => out.extend([b'\\', last]),
            (Style::Escaped | Style::Quoted, b'\'') => out.extend(b"\\'"),
            (_, 0) => out.extend(b"\\0"),
            _ => out.push(last),
        }
    }
    out.extend(mark);
}
