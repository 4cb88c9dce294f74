//! Units of time and wall clocks. Instants are microseconds since the epoch.

use chrono::{DateTime, Offset, TimeZone, Utc};
use chrono_tz::{GapInfo, Tz};
use datafusion::arrow::compute::kernels::cast_utils::string_to_datetime;

pub use crate::functions::{DAY, SECOND, to_wall};

const MINUTE: i64 = 60 * SECOND;
const HOUR: i64 = 60 * MINUTE;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unit {
    Microsecond,
    Millisecond,
    Second,
    Minute,
    Hour,
    Day,
    Week,
    Month,
    Quarter,
    Year,
}

impl Unit {
    /// In any case, singular or plural.
    pub fn named(name: &str) -> Option<Self> {
        let name = name.to_ascii_lowercase();
        Some(match name.strip_suffix('s').unwrap_or(&name) {
            "microsecond" => Self::Microsecond,
            "millisecond" => Self::Millisecond,
            "second" => Self::Second,
            "minute" => Self::Minute,
            "hour" => Self::Hour,
            "day" => Self::Day,
            "week" => Self::Week,
            "month" => Self::Month,
            "quarter" => Self::Quarter,
            "year" => Self::Year,
            _ => return None,
        })
    }

    /// Its length on a wall clock, if that is fixed.
    pub fn micros(self) -> Option<i64> {
        match self {
            Self::Microsecond => Some(1),
            Self::Millisecond => Some(1000),
            Self::Second => Some(SECOND),
            Self::Minute => Some(MINUTE),
            Self::Hour => Some(HOUR),
            Self::Day => Some(DAY),
            Self::Week => Some(7 * DAY),
            Self::Month | Self::Quarter | Self::Year => None,
        }
    }

    pub fn months(self) -> i64 {
        match self {
            Self::Month => 1,
            Self::Quarter => 3,
            Self::Year => 12,
            _ => 0,
        }
    }
}

/// The smallest step of a time with so many digits after the second.
pub fn tick(digits: Option<u8>) -> i64 {
    SECOND / 10_i64.pow(digits.unwrap_or(0).into())
}

/// As in ClickHouse, a repeated reading means its first time, and a skipped one is taken at the
/// offset that follows, unless that would move it to the day before.
pub fn from_wall(wall: i64, zone: Tz) -> Option<i64> {
    if zone == Tz::UTC {
        return Some(wall);
    }
    let reading = DateTime::from_timestamp_micros(wall)?.naive_utc();
    if let Some(instant) = zone.from_local_datetime(&reading).earliest() {
        return Some(instant.timestamp_micros());
    }
    let end = GapInfo::new(&reading, &zone)?.end?;
    let instant = wall - i64::from(end.offset().fix().local_minus_utc()) * SECOND;
    let same_day = to_wall(instant, zone)?.div_euclid(DAY) == wall.div_euclid(DAY);
    Some(if same_day { instant } else { end.timestamp_micros() })
}

/// Whether the zone's hours start with those of UTC, at each solstice from 1970 to 2040.
pub fn has_whole_hours(zone: Tz) -> bool {
    let solstices = (0..140).map(|half_year| (172 * 24 + half_year * 4383) * HOUR);
    solstices.map(|instant| to_wall(instant, zone)).all(|wall| wall.is_some_and(|w| w % HOUR == 0))
}

/// Reads a date, a date and time with or without an offset, or seconds since the epoch.
pub fn parse_time(text: &str, digits: Option<u8>, zone: Tz) -> Option<i64> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    if let Ok(whole) = whole.parse::<u64>() {
        let whole = i64::try_from(whole).ok()?;
        // ClickHouse takes what lies past the year 2299 as a count of ticks.
        if whole >= 10_413_792_000 {
            return whole.checked_mul(tick(digits)).filter(|_| fraction.is_empty());
        }
        let mut padded = fraction.chars().chain(std::iter::repeat('0')).take(6);
        let micros = padded.try_fold(0, |sum, digit| Some(sum * 10 + digit.to_digit(10)?))?;
        return Some(whole * SECOND + i64::from(micros));
    }
    let instant = string_to_datetime(&Utc, text).ok()?.timestamp_micros();
    let is_offset = |byte: u8| matches!(byte, b'+' | b'-') || byte.is_ascii_alphabetic();
    if text.bytes().skip(11).any(is_offset) { Some(instant) } else { from_wall(instant, zone) }
}
