//! The text of a key or a value, for `key_as_string` and its kin.

use super::decimal::Decimal;
use crate::date::{DateFormat, Zone};
use crate::error::{Error, Result};
use crate::mapping::{Field, Kind};
use crate::object::Object;
use crate::value::{Value, address_text, float_of};
use crate::writer::{Writer, java_text};

const MOST_PATTERN_BYTES: usize = 256;

#[derive(Clone)]
pub enum Format {
    Raw,
    Boolean,
    Ip,
    Date(DateFormat, Zone),
    Decimal(Decimal),
}

impl Format {
    /// From the `format` and `time_zone` among the options.
    pub fn of(field: &Field, options: Object<'_>) -> Result<Self> {
        Ok(match (field.kind, pattern(options)?) {
            (Kind::Date, Some(text)) => Self::Date(DateFormat::new(text)?, Zone::of(options)?),
            (Kind::Date, None) => Self::Date(field.format.clone(), Zone::of(options)?),
            (Kind::Integer(_) | Kind::Float | Kind::Double, _) => Self::of_numbers(options)?,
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

    /// From the `format` among the options, for numbers.
    pub fn of_numbers(options: Object<'_>) -> Result<Self> {
        pattern(options)?.map_or(Ok(Self::Raw), |text| Decimal::new(text).map(Self::Decimal))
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
            (Self::Decimal(decimal), _) => decimal.text(value),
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

fn pattern(options: Object<'_>) -> Result<Option<&str>> {
    match options.text("format")? {
        Some(text) if text.len() > MOST_PATTERN_BYTES => {
            Err(Error::argument(format!("a [format] has at most {MOST_PATTERN_BYTES} bytes")))
        }
        text => Ok(text),
    }
}
