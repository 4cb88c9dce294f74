//! Time zones, by name or by offset.

use std::fmt;

use chrono::{DateTime, Offset, TimeZone};
use chrono_tz::Tz;

use super::{DAY, HOUR, MINUTE, SECOND};
use crate::error::{Error, Result};
use crate::object::Object;

#[derive(Clone, Copy, PartialEq)]
pub enum Zone {
    /// So many milliseconds ahead of UTC.
    Fixed(i64),
    Named(Tz),
}

impl Zone {
    pub const UTC: Self = Self::Fixed(0);

    /// The object's `time_zone`.
    pub fn of(object: Object<'_>) -> Result<Self> {
        object.text("time_zone")?.map_or(Ok(Self::UTC), Self::parse)
    }

    pub fn parse(name: &str) -> Result<Self> {
        let bare = ["UTC", "utc", "GMT", "Etc/UTC"].iter().find_map(|utc| name.strip_prefix(utc));
        let fixed = if bare == Some("") { Some(0) } else { offset(bare.unwrap_or(name)) };
        let zone = fixed.map(Self::Fixed).or_else(|| name.parse().ok().map(Self::Named));
        zone.ok_or_else(|| Error::argument(format!("Unknown time-zone ID: {name}")))
    }

    pub fn offset_at(self, time: i64) -> i64 {
        match self {
            Self::Fixed(offset) => offset,
            Self::Named(zone) => DateTime::from_timestamp_millis(time).map_or(0, |time| {
                i64::from(zone.offset_from_utc_datetime(&time.naive_utc()).fix().local_minus_utc())
                    * SECOND
            }),
        }
    }

    /// When its clocks show `local`. If they do so twice, then with the `preferred` offset or else
    /// the first time; if they skip it, as much later as they skip.
    pub fn instant(self, local: i64, preferred: Option<i64>) -> i64 {
        let before = self.offset_at(local - DAY);
        let mut offsets = preferred.into_iter().chain([before, self.offset_at(local + DAY)]);
        local - offsets.find(|offset| self.offset_at(local - offset) == *offset).unwrap_or(before)
    }
}

impl fmt::Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Named(zone) => zone.fmt(f),
            Self::Fixed(offset) => {
                let (sign, minutes) = (if *offset < 0 { '-' } else { '+' }, offset.abs() / MINUTE);
                write!(f, "{sign}{:02}:{:02}", minutes / 60, minutes % 60)
            }
        }
    }
}

/// `Z`, `+02`, `+0200` or `+02:00`.
#[inline]
pub fn offset(text: &str) -> Option<i64> {
    let (sign, digits) = match text.split_at_checked(1)? {
        ("Z", "") => return Some(0),
        ("+", digits) => (1, digits),
        ("-", digits) => (-1, digits),
        _ => return None,
    };
    let parts = digits.split_once(':').or(digits.split_at_checked(2).filter(|_| digits.len() == 4));
    let (hours, minutes) = parts.unwrap_or((digits, "0"));
    let (hours, minutes): (u8, u8) = (hours.parse().ok()?, minutes.parse().ok()?);
    (hours <= 18 && minutes < 60)
        .then(|| sign * (i64::from(hours) * HOUR + i64::from(minutes) * MINUTE))
}
