//! The options in a `WITH` clause.

use datafusion::arrow::datatypes::{DataType, IntervalUnit};
use datafusion::common::ScalarValue;
use datafusion::sql::sqlparser::ast::{Expr, SqlOption, Value};
use panewise_model::Duration;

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
        let (text, kind) = (self.text.as_str(), DataType::Interval(IntervalUnit::MonthDayNano));
        let interval = || match ScalarValue::from(text).cast_to(&kind) {
            Ok(ScalarValue::IntervalMonthDayNano(Some(length))) if length.months == 0 => {
                let days = Duration::from_mins(1440) * length.days.into();
                Some(days + Duration::from_micros(length.nanoseconds / 1_000))
            }
            _ => None,
        };
        let has_unit = text.contains(char::is_alphabetic);
        let length = text.parse().ok().or_else(interval);
        let is_usable = |length: &Duration| has_unit && (1..1 << 60).contains(&length.micros());
        length.filter(is_usable).ok_or_else(|| self.invalid("'30 days' or '12h'"))
    }
}
