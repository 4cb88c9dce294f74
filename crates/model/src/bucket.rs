//! Divisions of time that an aggregation groups by.

use chrono::{DateTime, Datelike, Days, Months, NaiveDate, NaiveTime, TimeZone};
use chrono_tz::{GapInfo, Tz};
use serde::{Deserialize, Serialize};

use crate::{Duration, Grid, Span, Timestamp};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum CalendarUnit {
    Day,
    /// From Monday.
    Week,
    Month,
    Quarter,
    Year,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Bucket {
    Fixed(Grid),
    /// Starts `offset` after a local midnight, so its length follows the zone's clock changes.
    Calendar {
        unit: CalendarUnit,
        zone: Tz,
        offset: Duration,
    },
}

impl Bucket {
    /// The bucket that holds `time`, or `None` outside the calendar's range.
    pub fn around(self, time: Timestamp) -> Option<Span> {
        match self {
            Self::Fixed(grid) => Some(grid.span(grid.slot(time)..grid.slot(time) + 1)),
            Self::Calendar { unit, zone, offset } => {
                let local =
                    DateTime::from_timestamp_micros((time - offset).micros())?.with_timezone(&zone);
                let (first, next) = unit.days_around(local.date_naive())?;
                Some(Span::new(start_of(first, zone)? + offset, start_of(next, zone)? + offset))
            }
        }
    }

    /// A grid that holds every boundary. Zones have differed from UTC by whole quarter hours since 1979.
    pub fn boundaries(self) -> Grid {
        match self {
            Self::Fixed(grid) => grid,
            Self::Calendar { zone: Tz::UTC, offset, .. } => {
                Grid::new(Duration::from_mins(1440), offset)
            }
            Self::Calendar { offset, .. } => Grid::new(Duration::from_mins(15), offset),
        }
    }
}

impl CalendarUnit {
    /// The first day of the unit that holds `day`, and that of the next.
    fn days_around(self, day: NaiveDate) -> Option<(NaiveDate, NaiveDate)> {
        let months = match self {
            Self::Day => return Some((day, day.succ_opt()?)),
            Self::Week => {
                let monday = day.week(chrono::Weekday::Mon).checked_first_day()?;
                return Some((monday, monday.checked_add_days(Days::new(7))?));
            }
            Self::Month => 1,
            Self::Quarter => 3,
            Self::Year => 12,
        };
        let first = NaiveDate::from_ymd_opt(day.year(), day.month0() / months * months + 1, 1)?;
        Some((first, first.checked_add_months(Months::new(months))?))
    }
}

fn start_of(day: NaiveDate, zone: Tz) -> Option<Timestamp> {
    let midnight = day.and_time(NaiveTime::MIN);
    let start = zone.from_local_datetime(&midnight).earliest();
    // Some zones move their clocks at midnight, and that day starts when the gap ends.
    let start = start.or_else(|| GapInfo::new(&midnight, &zone)?.end)?;
    Some(Timestamp::from_micros(start.timestamp_micros()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn minutes_of_day(zone: Tz, noon: &str) -> i64 {
        let noon = Timestamp::from_secs(DateTime::parse_from_rfc3339(noon).unwrap().timestamp());
        let bucket = Bucket::Calendar { unit: CalendarUnit::Day, zone, offset: Duration::ZERO };
        bucket.around(noon).unwrap().length().millis() / 60_000
    }

    #[test]
    fn days_follow_clock_changes() {
        assert_eq!(minutes_of_day(Tz::America__Chicago, "2022-11-06T12:00:00-06:00"), 1500);
        assert_eq!(minutes_of_day(Tz::America__Sao_Paulo, "2018-11-04T12:00:00-02:00"), 1380);
    }
}
