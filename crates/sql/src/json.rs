//! The reply of `POST /panewise/v1/sql`.

use chrono::{DateTime, Datelike, Timelike};
use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::datatypes::{
    DataType, Float64Type, Int64Type, TimeUnit, TimestampMicrosecondType,
};
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};

use crate::Rows;

type Writer<'a> = Box<dyn FnMut(usize, &mut Vec<u8>) + 'a>;

/// As a workload spells it.
pub fn type_name(kind: &DataType) -> String {
    match kind {
        text if text.is_string() => "string".into(),
        DataType::Timestamp(_, None) => "timestamp".into(),
        DataType::Timestamp(_, Some(_)) => "timestamptz".into(),
        DataType::Date32 | DataType::Date64 => "date".into(),
        DataType::Time32(_) | DataType::Time64(_) => "time".into(),
        DataType::Interval(_) | DataType::Duration(_) => "interval".into(),
        DataType::Decimal128(precision, scale) | DataType::Decimal256(precision, scale) => {
            format!("decimal({precision}, {scale})")
        }
        DataType::List(item) => format!("{}[]", type_name(item.data_type())),
        other => other.to_string().to_lowercase(),
    }
}

impl Rows {
    /// Appends `{"columns": [{"name", "type"}], "rows": [[…]]}`.
    pub fn write_json(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(br#"{"columns":["#);
        for field in self.schema.fields() {
            out.extend_from_slice(br#"{"name":"#);
            string(field.name(), out);
            out.extend_from_slice(br#","type":"#);
            string(&type_name(field.data_type()), out);
            out.extend_from_slice(b"},");
        }
        close(out);
        out.extend_from_slice(br#","rows":["#);
        for batch in &self.batches {
            let mut writers: Vec<_> = batch.columns().iter().map(writer).collect();
            for row in 0..batch.num_rows() {
                out.push(b'[');
                for write in &mut writers {
                    write(row, out);
                    out.push(b',');
                }
                close(out);
                out.push(b',');
            }
        }
        close(out);
        out.push(b'}');
    }
}

/// Ends an array whose items each have a comma after them.
fn close(out: &mut Vec<u8>) {
    out.pop_if(|last| *last == b',');
    out.push(b']');
}

fn string(text: &str, out: &mut Vec<u8>) {
    serde_json::to_writer(out, text).expect("a vector takes any text");
}

fn writer(array: &ArrayRef) -> Writer<'_> {
    let mut value = value_writer(array);
    match array.logical_nulls() {
        None => value,
        Some(nulls) => Box::new(move |row, out| match nulls.is_null(row) {
            true => out.extend_from_slice(b"null"),
            false => value(row, out),
        }),
    }
}

fn value_writer(array: &ArrayRef) -> Writer<'_> {
    match array.data_type() {
        DataType::Int64 => {
            let integers = array.as_primitive::<Int64Type>();
            Box::new(|row, out| {
                out.extend_from_slice(itoa::Buffer::new().format(integers.value(row)).as_bytes())
            })
        }
        DataType::Float64 => {
            let floats = array.as_primitive::<Float64Type>();
            Box::new(|row, out| number(zmij::Buffer::new().format(floats.value(row)), out))
        }
        DataType::Utf8 => {
            let texts = array.as_string::<i32>();
            Box::new(|row, out| string(texts.value(row), out))
        }
        DataType::Timestamp(TimeUnit::Microsecond, zone)
            if zone.as_deref().is_none_or(|zone| zone == "UTC") =>
        {
            let times = array.as_primitive::<TimestampMicrosecondType>();
            let mut other = displayed(array);
            Box::new(move |row, out| match whole_second(times.value(row)) {
                Some(text) => {
                    out.extend_from_slice(&text);
                    out.extend_from_slice(if zone.is_some() { b"Z\"" } else { b"\"" });
                }
                None => other(row, out),
            })
        }
        DataType::List(_) => {
            let lists = array.as_list::<i32>();
            let mut item = writer(lists.values());
            Box::new(move |row, out| {
                out.push(b'[');
                for position in lists.offsets()[row]..lists.offsets()[row + 1] {
                    item(position as usize, out);
                    out.push(b',');
                }
                close(out);
            })
        }
        _ => displayed(array),
    }
}

fn displayed(array: &ArrayRef) -> Writer<'_> {
    const OPTIONS: FormatOptions<'static> = FormatOptions::new();
    let formatter = ArrayFormatter::try_new(array, &OPTIONS);
    let bare = array.data_type().is_numeric() || *array.data_type() == DataType::Boolean;
    let mut text = String::new();
    Box::new(move |row, out| {
        text.clear();
        let written = formatter.as_ref().map(|formatter| formatter.value(row).write(&mut text));
        match written {
            Ok(Ok(())) if bare => number(&text, out),
            Ok(Ok(())) => string(&text, out),
            Ok(Err(cause)) => string(&cause.to_string(), out),
            Err(cause) => string(&cause.to_string(), out),
        }
    })
}

/// JSON has no numbers for NaN and the infinities.
fn number(text: &str, out: &mut Vec<u8>) {
    out.extend_from_slice(match text {
        "NaN" => br#""NaN""#,
        "inf" => br#""Infinity""#,
        "-inf" => br#""-Infinity""#,
        _ => text.as_bytes(),
    });
}

/// The start of a bucket, which is most of the times in a reply, after an opening quote.
fn whole_second(micros: i64) -> Option<[u8; 20]> {
    let time =
        DateTime::from_timestamp_micros(micros).filter(|_| micros % 1_000_000 == 0)?.naive_utc();
    let year = u32::try_from(time.year()).ok().filter(|year| *year < 10_000)?;
    let mut text = *b"\"0000-00-00T00:00:00";
    let date = [(1, year / 100), (3, year % 100), (6, time.month()), (9, time.day())];
    for (at, pair) in
        date.into_iter().chain([(12, time.hour()), (15, time.minute()), (18, time.second())])
    {
        text[at] += (pair / 10) as u8;
        text[at + 1] += (pair % 10) as u8;
    }
    Some(text)
}
