//! The options in a `WITH` clause.

use chrono_tz::Tz;
use datafusion::arrow::datatypes::{DataType, IntervalMonthDayNano, IntervalUnit};
use datafusion::common::ScalarValue;
use datafusion::sql::sqlparser::ast::{Expr, SqlOption, Value};
use panewise_model::{Bucket, CalendarUnit, Duration, Grid};

use crate::Error;
use crate::syntax::folded;

pub struct Setting {
    pub key: String,
    pub text: String,
    pub is_null: bool,
}

impl Setting {
    pub fn of(option: SqlOption) -> Result<Self, Error> {
        let SqlOption::KeyValue { key, value } = option else {
            return Err(Error::unsupported(format!("the option {option}")));
        };
        let text = match &value {
            Expr::Identifier(name) => folded(name),
            Expr::Value(text) => {
                text.value.clone().into_string().unwrap_or_else(|| text.to_string())
            }
            other => other.to_string(),
        };
        Ok(Self { key: folded(&key), text, is_null: value == Expr::value(Value::Null) })
    }

    pub fn unknown(&self) -> Error {
        Error::unsupported(format!("the option {}", self.key))
    }

    pub fn invalid(&self, examples: &str) -> Error {
        Error::Invalid(format!("'{}' is not a {} such as {examples}", self.text, self.key))
    }

    /// As in a workload, `15d`, or as an interval, `15 days`. Months have no one length.
    pub fn duration(&self) -> Result<Duration, Error> {
        let text = self.text.as_str();
        let interval = || {
            let length = self.interval().filter(|length| length.months == 0)?;
            let days = Duration::from_mins(1440) * length.days.into();
            Some(days + Duration::from_micros(length.nanoseconds / 1_000))
        };
        let has_unit = text.contains(char::is_alphabetic);
        let length = text.parse().ok().or_else(interval);
        let is_usable = |length: &Duration| has_unit && (1..1 << 60).contains(&length.micros());
        length.filter(is_usable).ok_or_else(|| self.invalid("'30 days' or '12h'"))
    }

    /// A duration counted from 1970, or a month, a quarter or a year in UTC.
    pub fn period(&self) -> Result<Bucket, Error> {
        let invalid = |_| self.invalid("'1 day', '12h', '1 month', '3 months' or '1 year'");
        let unit = match self.interval().map(|it| (it.months, it.days, it.nanoseconds)) {
            Some((1, 0, 0)) => CalendarUnit::Month,
            Some((3, 0, 0)) => CalendarUnit::Quarter,
            Some((12, 0, 0)) => CalendarUnit::Year,
            _ => {
                return Ok(Bucket::Fixed(Grid::new(
                    self.duration().map_err(invalid)?,
                    Duration::ZERO,
                )));
            }
        };
        Ok(Bucket::Calendar { unit, zone: Tz::UTC, offset: Duration::ZERO })
    }

    /// `None` for what a workload would read too, since its `1y` is 365 days.
    fn interval(&self) -> Option<IntervalMonthDayNano> {
        let text = self.text.as_str();
        let is_own = text.contains(char::is_alphabetic) && text.parse::<Duration>().is_err();
        match ScalarValue::from(text).cast_to(&DataType::Interval(IntervalUnit::MonthDayNano)) {
            Ok(ScalarValue::IntervalMonthDayNano(length)) if is_own => length,
            _ => None,
        }
    }
}
