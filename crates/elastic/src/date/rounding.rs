//! The buckets of a date histogram.

use std::fmt;

use chrono_tz::Tz;
use panewise_model::{Bucket, CalendarUnit, Duration, Grid, Span, Timestamp};

use super::{DAY, FARTHEST, HOUR, MINUTE, SECOND, Zone, duration};

/// A longer window nearly always holds a change of the clocks, if its zone has any.
const LONGEST_PROBED: i64 = 400 * DAY;

#[derive(Clone, Copy)]
pub enum Interval {
    Fixed(i64),
    Calendar(CalendarUnit),
}

impl Interval {
    pub fn calendar(name: &str) -> Option<Self> {
        Some(match name {
            "1s" | "second" => Self::Fixed(SECOND),
            "1m" | "minute" => Self::Fixed(MINUTE),
            "1h" | "hour" => Self::Fixed(HOUR),
            "1d" | "day" => Self::Calendar(CalendarUnit::Day),
            "1w" | "week" => Self::Calendar(CalendarUnit::Week),
            "1M" | "month" => Self::Calendar(CalendarUnit::Month),
            "1q" | "quarter" => Self::Calendar(CalendarUnit::Quarter),
            "1y" | "year" => Self::Calendar(CalendarUnit::Year),
            _ => return None,
        })
    }

    pub fn fixed(text: &str) -> Option<Self> {
        duration(text).filter(|length| *length > 0).map(Self::Fixed)
    }

    pub fn either(text: &str) -> Option<Self> {
        Self::calendar(text).or_else(|| Self::fixed(text))
    }

    /// Its usual length.
    pub fn millis(self) -> i64 {
        match self {
            Self::Fixed(length) => length,
            Self::Calendar(CalendarUnit::Day) => DAY,
            Self::Calendar(CalendarUnit::Week) => 7 * DAY,
            Self::Calendar(CalendarUnit::Month) => 2_629_746 * SECOND,
            Self::Calendar(CalendarUnit::Quarter) => 3 * 2_629_746 * SECOND,
            Self::Calendar(CalendarUnit::Year) => 12 * 2_629_746 * SECOND,
        }
    }
}

/// As [`Interval::either`] reads it.
impl fmt::Display for Interval {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fixed(length) => write!(f, "{length}ms"),
            Self::Calendar(unit) => f.write_str(&format!("{unit:?}").to_lowercase()),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Rounding {
    pub interval: Interval,
    pub zone: Zone,
    pub offset: i64,
}

impl Rounding {
    /// The start of the bucket that holds `time`.
    pub fn round(self, time: i64) -> i64 {
        let time = time.clamp(-FARTHEST, FARTHEST);
        match self.interval {
            Interval::Fixed(length) => {
                floor_locally(time - self.offset, length, self.zone) + self.offset
            }
            Interval::Calendar(unit) => {
                let bucket = self.calendar(unit).around(Timestamp::from_millis(time));
                bucket.map_or(time, |bucket| bucket.start.millis())
            }
        }
    }

    /// The start of the bucket after the one that starts at `start`.
    pub fn next(self, start: i64) -> i64 {
        let length = self.interval.millis();
        if let (Interval::Fixed(_), Zone::Fixed(_)) = (self.interval, self.zone) {
            return start + length;
        }
        let probes = (1..64).map(|step| self.round(start + step * (length / 4).max(1)));
        probes.into_iter().find(|next| *next > start).unwrap_or(start + length)
    }

    /// The model's buckets within `window`, and whether they are finer and must be rounded again.
    pub fn bucket(self, window: Span) -> (Bucket, bool) {
        let grid = |length, phase| {
            Bucket::Fixed(Grid::new(Duration::from_millis(length), Duration::from_millis(phase)))
        };
        let length = match self.interval {
            Interval::Fixed(length) => length,
            Interval::Calendar(unit) => {
                // A grid says where the boundaries are, so whole hours of panes can serve it.
                return match (unit, self.steady_offset(window)) {
                    (CalendarUnit::Day, Some(ahead)) => (grid(DAY, self.offset - ahead), false),
                    _ => (self.calendar(unit), false),
                };
            }
        };
        if let Some(ahead) = self.steady_offset(window) {
            return (grid(length, self.offset - ahead), false);
        }
        let common = Duration::from_millis(length).gcd(Duration::from_mins(15)).millis();
        (grid(common, self.offset), common != length)
    }

    fn calendar(self, unit: CalendarUnit) -> Bucket {
        let (zone, ahead) = match self.zone {
            Zone::Fixed(ahead) => (Tz::UTC, ahead),
            Zone::Named(zone) => (zone, 0),
        };
        Bucket::Calendar { unit, zone, offset: Duration::from_millis(self.offset - ahead) }
    }

    /// The zone's offset, if it is the same in all the buckets that `window` touches.
    fn steady_offset(self, window: Span) -> Option<i64> {
        if let Zone::Fixed(ahead) = self.zone {
            return Some(ahead);
        }
        let margin = self.interval.millis() + self.offset.abs() + DAY;
        let (first, last) = (window.start.millis() - margin, window.end.millis() + margin);
        let ahead = self.zone.offset_at(first);
        let mut days = (first..=last).step_by(DAY as usize);
        (last - first <= LONGEST_PROBED && days.all(|day| self.zone.offset_at(day) == ahead))
            .then_some(ahead)
    }
}

/// The last instant up to `time` at which the zone's clocks showed, or skipped, a multiple of `length`.
fn floor_locally(time: i64, length: i64, zone: Zone) -> i64 {
    let ahead = zone.offset_at(time);
    let local = (time + ahead).div_euclid(length) * length;
    let (mut before, mut change) = (local - ahead, time);
    if zone.offset_at(before) == ahead {
        return before;
    }
    while change - before > 1 {
        let middle = before.midpoint(change);
        *(if zone.offset_at(middle) == ahead { &mut change } else { &mut before }) = middle;
    }
    let was_skipped = local >= change + zone.offset_at(before);
    if was_skipped { change } else { floor_locally(before, length, zone) }
}
