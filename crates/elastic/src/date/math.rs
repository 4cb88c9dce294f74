//! Date math, such as `now-1d/d` and `2026-01-31||+1M`.

use chrono::{DateTime, Months};

use super::pattern::digits;
use super::{DAY, DateFormat, FARTHEST, HOUR, Interval, MINUTE, Rounding, SECOND, Zone};
use crate::error::{Error, Result};

pub struct DateParser<'a> {
    pub format: &'a DateFormat,
    pub zone: Zone,
    pub now: i64,
}

impl DateParser<'_> {
    /// With `round_up`, a rounding goes to the last millisecond of its unit.
    pub fn parse(&self, text: &str, round_up: bool) -> Result<i64> {
        let (anchor, math) = match (text.strip_prefix("now"), text.split_once("||")) {
            (Some(math), _) => (Some(self.now), math),
            (_, Some((date, math))) => (self.format.parse(date, self.zone, false), math),
            _ => (self.format.parse(text, self.zone, round_up), ""),
        };
        anchor.and_then(|anchor| self.apply(anchor, math, round_up)).ok_or_else(|| {
            let reason =
                format!("failed to parse date field [{text}] with format [{}]", self.format.text);
            Error::new(400, "parse_exception", reason)
        })
    }

    fn apply(&self, mut time: i64, mut math: &str, round_up: bool) -> Option<i64> {
        while let Some((operator, rest)) = math.split_at_checked(1) {
            math = rest;
            let count = digits(&mut math, 1, 9).unwrap_or(1);
            let (unit, rest) = math.split_at_checked(1)?;
            math = rest;
            time = match operator {
                "+" => self.add(time, count, unit)?,
                "-" => self.add(time, -count, unit)?,
                "/" if count == 1 && unit != "q" => {
                    let interval = Interval::calendar(&format!("1{}", unit.replace('H', "h")))?;
                    let rounding = Rounding { interval, zone: self.zone, offset: 0 };
                    let start = rounding.round(time);
                    if round_up { rounding.next(start) - 1 } else { start }
                }
                _ => return None,
            };
            time = Some(time).filter(|time| time.abs() < FARTHEST)?;
        }
        math.is_empty().then_some(time)
    }

    /// Days and longer units follow the zone's calendar.
    fn add(&self, time: i64, count: i64, unit: &str) -> Option<i64> {
        let offset = self.zone.offset_at(time);
        let months_later = |months: i64| {
            let local = DateTime::from_timestamp_millis(time + offset)?;
            let step = Months::new(months.unsigned_abs().try_into().ok()?);
            let moved = if months < 0 {
                local.checked_sub_months(step)
            } else {
                local.checked_add_months(step)
            };
            Some(moved?.timestamp_millis())
        };
        let local = match unit {
            "s" => return Some(time + count * SECOND),
            "m" => return Some(time + count * MINUTE),
            "h" | "H" => return Some(time + count * HOUR),
            "d" => time + offset + count * DAY,
            "w" => time + offset + count * 7 * DAY,
            "M" => months_later(count)?,
            "y" => months_later(count * 12)?,
            _ => return None,
        };
        Some(self.zone.instant(local, Some(offset)))
    }
}

/// The milliseconds of a fixed length, such as `30s` or `-6h`.
pub fn duration(text: &str) -> Option<i64> {
    let unsigned = text.strip_prefix('+').unwrap_or(text);
    let (sign, mut rest) = text.strip_prefix('-').map_or((1, unsigned), |rest| (-1, rest));
    let count = digits(&mut rest, 1, 15)?;
    let unit = match rest {
        "ms" => 1,
        "s" => SECOND,
        "m" => MINUTE,
        "h" => HOUR,
        "d" => DAY,
        "" if count == 0 => 0,
        _ => return None,
    };
    count.checked_mul(sign * unit).filter(|length| length.abs() < FARTHEST / 100)
}
