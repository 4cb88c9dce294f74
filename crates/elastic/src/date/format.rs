//! A date field's `format`: one or more ways to write a date, of which the first is also printed.

use std::sync::{Arc, LazyLock};

use super::pattern::{Parts, Pattern, digits, fraction};
use super::zone::{self, Zone};
use super::{FARTHEST, SECOND};
use crate::error::{Error, Result};

const ISO: &str = "yyyy-MM-dd'T'HH:mm:ss.SSSXXX";
static DEFAULT: LazyLock<DateFormat> = LazyLock::new(|| DateFormat {
    text: "strict_date_optional_time||epoch_millis".into(),
    ways: Pattern::new(ISO).map(Way::Iso).into_iter().chain([Way::Epoch(1)]).collect(),
});

#[derive(Clone)]
enum Way {
    /// Reads ISO 8601 down to any precision, and prints by the pattern.
    Iso(Pattern),
    /// Counts units of so many milliseconds.
    Epoch(i64),
    Pattern(Pattern),
}

#[derive(Clone)]
pub struct DateFormat {
    pub text: Arc<str>,
    ways: Arc<[Way]>,
}

impl Default for DateFormat {
    fn default() -> Self {
        DEFAULT.clone()
    }
}

impl DateFormat {
    pub fn new(text: &str) -> Result<Self> {
        let unknown = || Error::argument(format!("Invalid or unsupported date format [{text}]"));
        let ways = text.split("||").map(way).collect::<Option<_>>().ok_or_else(unknown)?;
        Ok(Self { text: text.into(), ways })
    }

    /// `zone` holds for a date that names none. `round_up` takes the end of what is left out.
    #[inline]
    pub fn parse(&self, text: &str, zone: Zone, round_up: bool) -> Option<i64> {
        self.ways.iter().find_map(|way| match way {
            Way::Iso(_) => iso(text, round_up)?.instant(zone),
            Way::Pattern(pattern) => pattern.parse(text, round_up)?.instant(zone),
            Way::Epoch(unit) => epoch(text, *unit, round_up),
        })
    }

    pub fn print(&self, time: i64, zone: Zone, text: &mut String) {
        match self.ways.first() {
            Some(Way::Iso(pattern) | Way::Pattern(pattern)) => pattern.print(time, zone, text),
            Some(Way::Epoch(unit)) if time % unit == 0 => {
                text.push_str(itoa::Buffer::new().format(time / unit))
            }
            _ => text.push_str(&(time as f64 / SECOND as f64).to_string()),
        }
    }
}

fn way(name: &str) -> Option<Way> {
    let pattern = match name.strip_prefix("strict_").unwrap_or(name) {
        "epoch_millis" => return Some(Way::Epoch(1)),
        "epoch_second" => return Some(Way::Epoch(SECOND)),
        "date_optional_time" | "date_optional_time_nanos" | "iso8601" | "date_time" => {
            return Pattern::new(ISO).map(Way::Iso);
        }
        "date" | "year_month_day" => "yyyy-MM-dd",
        "date_hour" => "yyyy-MM-dd'T'HH",
        "date_hour_minute" => "yyyy-MM-dd'T'HH:mm",
        "date_hour_minute_second" => "yyyy-MM-dd'T'HH:mm:ss",
        "date_hour_minute_second_millis" | "date_hour_minute_second_fraction" => {
            "yyyy-MM-dd'T'HH:mm:ss.SSS"
        }
        "date_time_no_millis" => "yyyy-MM-dd'T'HH:mm:ssXXX",
        "basic_date" => "yyyyMMdd",
        "basic_date_time" => "yyyyMMdd'T'HHmmss.SSSXXX",
        "basic_date_time_no_millis" => "yyyyMMdd'T'HHmmssXXX",
        "hour_minute" => "HH:mm",
        "hour_minute_second" => "HH:mm:ss",
        "year_month" => "yyyy-MM",
        "year" => "yyyy",
        _ => name,
    };
    Pattern::new(pattern).map(Way::Pattern)
}

#[inline]
fn iso(mut text: &str, round_up: bool) -> Option<Parts> {
    let mut parts = Parts::defaults(round_up);
    parts.year = digits(&mut text, 4, 4)?;
    let Parts { month, day, hour, minute, second, .. } = &mut parts;
    let mut read = 0;
    for (mark, part) in [('-', month), ('-', day), ('T', hour), (':', minute), (':', second)] {
        let Some(rest) = text.strip_prefix(mark) else { break };
        text = rest;
        *part = digits(&mut text, 2, 2)?;
        read += 1;
    }
    if let Some(rest) = text.strip_prefix(['.', ',']).filter(|_| read == 5) {
        text = rest;
        parts.milli = fraction(&mut text, 1, 9)?;
    }
    if !text.is_empty() {
        parts.offset = Some(zone::offset(text).filter(|_| read >= 3)?);
    }
    Some(parts)
}

fn epoch(text: &str, unit: i64, round_up: bool) -> Option<i64> {
    let (sign, mut rest) = text.strip_prefix('-').map_or((1, text), |rest| (-1, rest));
    let whole = digits(&mut rest, 1, 16)?.checked_mul(unit).filter(|time| *time < FARTHEST)?;
    let Some(mut rest) = rest.strip_prefix('.') else {
        return rest.is_empty().then_some(sign * whole + if round_up { unit - 1 } else { 0 });
    };
    let part = fraction(&mut rest, 1, 9)? * unit / SECOND;
    rest.is_empty().then_some(sign * (whole + part))
}
