//! The divisions of time behind `date_trunc`, `date_bin` and `time_bucket`.

use chrono::{DateTime, Datelike, NaiveDate, NaiveTime, Offset, TimeZone};
use chrono_tz::{GapInfo, Tz};
use datafusion::arrow::datatypes::{DataType, IntervalUnit, TimeUnit};
use datafusion::common::{Result, ScalarValue, not_impl_err, plan_datafusion_err, plan_err};
use panewise_model::{Bucket, CalendarUnit, Duration, Grid};

use super::time::complete_time;
use super::{zone_named, zone_of};

pub const SECOND: i64 = 1_000_000;
pub const DAY: i64 = 86_400 * SECOND;
/// 2000-01-03, a Monday, from which TimescaleDB counts.
const MONDAY: i64 = 10_959 * DAY;
/// 2000-01-01
const NEW_YEAR: i64 = 10_957 * DAY;

#[derive(Clone, Copy, Debug)]
pub enum Step {
    Micros(i64),
    Months(i32),
}

/// Steps from an origin, on a zone's wall clock.
#[derive(Clone, Copy, Debug)]
pub struct Division {
    pub step: Step,
    /// On the wall clock. For months, the start of one.
    pub origin: i64,
    pub zone: Tz,
}

impl Division {
    /// The division of a call whose second argument has the type `time`, given the others.
    pub fn of_call(name: &str, constants: &[&ScalarValue], time: &DataType) -> Result<Self> {
        let text = |value: &ScalarValue| value.try_as_str().flatten().map(str::to_lowercase);
        let (size, third) = match constants {
            [size] => (*size, None),
            [size, third] => (*size, Some(*third)),
            _ => return plan_err!("{name} takes two or three arguments"),
        };
        if name == "date_trunc" {
            let zone = third.map_or_else(|| zone_of(time), zone_named)?;
            return Self::of_unit(&text(size).unwrap_or_default(), zone);
        }
        let step = step_of(size)?;
        let origin = match step {
            _ if name == "date_bin" => 0,
            Step::Micros(_) => MONDAY,
            Step::Months(_) => NEW_YEAR,
        };
        let mut division = Self { step, origin, zone: Tz::UTC };
        if let Some(third) = third {
            if let (Ok(zone), "time_bucket") = (zone_named(third), name) {
                division.zone = zone;
            } else if let ScalarValue::IntervalMonthDayNano(Some(offset)) = third
                && offset.months == 0
            {
                let days = i64::from(offset.days).saturating_mul(DAY);
                division.origin = days.saturating_add(origin + offset.nanoseconds / 1_000);
            } else {
                let zone =
                    if let DataType::Timestamp(_, zone) = time { zone.clone() } else { None };
                let mut third = third.clone();
                complete_time(&mut third);
                match third.cast_to(&DataType::Timestamp(TimeUnit::Microsecond, zone))? {
                    ScalarValue::TimestampMicrosecond(Some(origin), _) => division.origin = origin,
                    _ => return plan_err!("the origin of {name} must not be NULL"),
                }
            }
        }
        let on_month = month_of(division.origin).and_then(month_start) == Some(division.origin);
        if matches!(step, Step::Months(_)) && !on_month {
            return not_impl_err!("{name} counts months only from the start of a month");
        }
        Ok(division)
    }

    pub fn of_unit(unit: &str, zone: Tz) -> Result<Self> {
        let step = match unit.strip_suffix('s').unwrap_or(unit) {
            "microsecond" => Step::Micros(1),
            "millisecond" => Step::Micros(1_000),
            "second" => Step::Micros(SECOND),
            "minute" => Step::Micros(60 * SECOND),
            "hour" => Step::Micros(3_600 * SECOND),
            "day" => Step::Micros(DAY),
            "week" => Step::Micros(7 * DAY),
            "month" => Step::Months(1),
            "quarter" => Step::Months(3),
            "year" => Step::Months(12),
            "decade" => Step::Months(120),
            _ => return plan_err!("'{unit}' is not a unit of time from microsecond to decade"),
        };
        let origin = if matches!(step, Step::Months(_)) { NEW_YEAR } else { MONDAY };
        Ok(Self { step, origin, zone })
    }

    /// The start of the step that holds `time`; `None` outside the calendar.
    #[inline]
    pub fn floor(self, time: i64) -> Option<i64> {
        let offset = offset_at(time, self.zone)?;
        let wall = time.checked_add(offset)?;
        let start = match self.step {
            Step::Micros(step) => {
                wall.checked_sub(wall.checked_sub(self.origin)?.rem_euclid(step))?
            }
            Step::Months(step) => {
                let month = month_of(wall)?;
                month_start(month - (month - month_of(self.origin)?).rem_euclid(step))?
            }
        };
        // An hour that the clock repeats is two hours, but its day is one day.
        let short = matches!(self.step, Step::Micros(..DAY));
        if self.zone == Tz::UTC || short && offset_at(start - offset, self.zone)? == offset {
            return Some(start - offset);
        }
        let start = DateTime::from_timestamp_micros(start)?.naive_utc();
        let instant = self.zone.from_local_datetime(&start).earliest();
        Some(instant.or_else(|| GapInfo::new(&start, &self.zone)?.end)?.timestamp_micros())
    }

    /// The widest buckets of which each lies within one step.
    pub fn bucket(self) -> Bucket {
        let calendar = |unit| Bucket::Calendar { unit, zone: self.zone, offset: Duration::ZERO };
        let step = match self.step {
            Step::Micros(step) => step,
            Step::Months(step) => {
                let origin = month_of(self.origin).unwrap_or(1);
                let whole = |months| step % months == 0 && origin % months == 0;
                return calendar(match (whole(12), whole(3)) {
                    (true, _) => CalendarUnit::Year,
                    (_, true) => CalendarUnit::Quarter,
                    _ => CalendarUnit::Month,
                });
            }
        };
        let whole =
            |length| step % length == 0 && self.origin.rem_euclid(length) == MONDAY % length;
        let grid = |offset| {
            let phase = Duration::from_micros(self.origin) - Duration::from_micros(offset);
            Grid::new(Duration::from_micros(step), phase)
        };
        match self.zone {
            Tz::UTC => Bucket::Fixed(grid(0)),
            _ if whole(7 * DAY) => calendar(CalendarUnit::Week),
            _ if whole(DAY) => calendar(CalendarUnit::Day),
            zone => {
                let seasons = (0..240).map(|season| NEW_YEAR + (season - 80) * 91 * DAY);
                let grids = seasons.filter_map(|time| offset_at(time, zone)).map(grid);
                Bucket::Fixed(grids.reduce(Grid::union).unwrap_or(grid(0)))
            }
        }
    }
}

/// How far the zone's clock is ahead of UTC.
#[inline]
pub fn offset_at(time: i64, zone: Tz) -> Option<i64> {
    if zone == Tz::UTC {
        return Some(0);
    }
    let offset = zone.offset_from_utc_datetime(&DateTime::from_timestamp_micros(time)?.naive_utc());
    Some(i64::from(offset.fix().local_minus_utc()) * SECOND)
}

/// What the zone's clocks show at an instant.
#[inline]
pub fn to_wall(instant: i64, zone: Tz) -> Option<i64> {
    instant.checked_add(offset_at(instant, zone)?)
}

fn step_of(size: &ScalarValue) -> Result<Step> {
    let interval = size.cast_to(&DataType::Interval(IntervalUnit::MonthDayNano))?;
    let step = || {
        let ScalarValue::IntervalMonthDayNano(Some(interval)) = interval else { return None };
        let days = i64::from(interval.days).checked_mul(DAY)?;
        match (interval.months, days.checked_add(interval.nanoseconds / 1_000)?) {
            (0, micros @ 1..) if interval.nanoseconds % 1_000 == 0 => Some(Step::Micros(micros)),
            (months @ 1.., 0) => Some(Step::Months(months)),
            _ => None,
        }
    };
    step().ok_or_else(|| {
        plan_datafusion_err!("a bucket must be a positive number of months or of microseconds")
    })
}

/// Counted from the year zero.
fn month_of(wall: i64) -> Option<i32> {
    let time = DateTime::from_timestamp_micros(wall)?;
    Some(time.year() * 12 + time.month0() as i32)
}

fn month_start(month: i32) -> Option<i64> {
    let day = NaiveDate::from_ymd_opt(month.div_euclid(12), month.rem_euclid(12) as u32 + 1, 1)?;
    Some(day.and_time(NaiveTime::MIN).and_utc().timestamp_micros())
}
