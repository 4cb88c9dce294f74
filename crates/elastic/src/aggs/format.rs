//! The text of a key or a value, for `key_as_string` and its kin.

use crate::date::{DateFormat, Zone};
use crate::error::{Error, Result};
use crate::mapping::{Field, Kind};
use crate::object::Object;
use crate::value::{Value, address_text, float_of};
use crate::writer::{Writer, java_text};

#[derive(Clone)]
pub enum Format {
    Raw,
    Boolean,
    Ip,
    Date(DateFormat, Zone),
    /// Such as `Value is ##0.0#`.
    Decimal {
        before: String,
        least_whole: usize,
        least_decimals: usize,
        most_decimals: usize,
        after: String,
    },
}

impl Format {
    /// From the `format` and `time_zone` among the options.
    pub fn of(field: &Field, options: Object<'_>) -> Result<Self> {
        Ok(match (field.kind, options.text("format")?) {
            (Kind::Date, Some(text)) => Self::Date(DateFormat::new(text)?, Zone::of(options)?),
            (Kind::Date, None) => Self::Date(field.format.clone(), Zone::of(options)?),
            (Kind::Integer(_) | Kind::Float | Kind::Double, Some(text)) => Self::decimal(text)?,
            (_, Some(_)) => {
                return Err(Error::argument(format!(
                    "Field [{}] of type [{}] does not support custom formats",
                    field.name, field.type_name
                )));
            }
            (_, None) => Self::plain(field),
        })
    }

    pub fn plain(field: &Field) -> Self {
        match field.kind {
            Kind::Date => Self::Date(field.format.clone(), Zone::UTC),
            Kind::Boolean => Self::Boolean,
            Kind::Ip => Self::Ip,
            _ => Self::Raw,
        }
    }

    pub fn decimal(pattern: &str) -> Result<Self> {
        let unsupported = || Error::unsupported(format!("the number format [{pattern}]"));
        let (start, last) =
            pattern.find(['#', '0']).zip(pattern.rfind(['#', '0'])).ok_or_else(unsupported)?;
        let (whole, decimals) =
            pattern[start..=last].split_once('.').unwrap_or((&pattern[start..=last], ""));
        if pattern.contains(['%', ';', '\'', '¤', '‰'])
            || [whole, decimals].concat().contains(|c| c != '#' && c != '0')
            || pattern[..start].ends_with('.')
        {
            return Err(unsupported());
        }
        Ok(Self::Decimal {
            before: pattern[..start].to_owned(),
            least_whole: whole.matches('0').count(),
            least_decimals: decimals.matches('0').count(),
            most_decimals: decimals.len().min(340),
            after: pattern[last + 1..].to_owned(),
        })
    }

    pub fn is_raw(&self) -> bool {
        matches!(self, Self::Raw)
    }

    pub fn text(&self, value: &Value) -> String {
        let number = float_of(value);
        match (self, value) {
            (_, Value::Null) => "null".to_owned(),
            (_, Value::Text(text)) => text.to_string(),
            (Self::Raw, Value::Integer(integer)) => integer.to_string(),
            (Self::Ip, Value::Integer(rank)) => address_text(*rank),
            (Self::Raw | Self::Ip, Value::Float(float)) => java_text(*float),
            (Self::Boolean, _) => (number != 0.0).to_string(),
            (Self::Date(format, zone), _) => {
                let mut text = String::with_capacity(32);
                format.print(number as i64, *zone, &mut text);
                text
            }
            (Self::Decimal { before, least_whole, least_decimals, most_decimals, after }, _) => {
                let digits = format!("{:.most_decimals$}", number.abs());
                let (whole, decimals) = digits.split_once('.').unwrap_or((&digits, ""));
                let pad = |count: usize, has: &str| "0".repeat(count.saturating_sub(has.len()));
                let decimals = decimals.trim_end_matches('0');
                let decimals = format!("{decimals}{}", pad(*least_decimals, decimals));
                let (sign, point) = (
                    if number < 0.0 { "-" } else { "" },
                    if decimals.is_empty() { "" } else { "." },
                );
                format!("{sign}{before}{}{whole}{point}{decimals}{after}", pad(*least_whole, whole))
            }
        }
    }

    /// Its text, unless JSON has a better way to write it.
    pub fn write(&self, value: &Value, out: &mut Writer) {
        match self {
            _ if self.is_raw() || value.is_null() => out.value(value),
            Self::Boolean => out.raw(&self.text(value)),
            _ => out.text(&self.text(value)),
        };
    }
}
