//! The plain patterns of Java's `DecimalFormat`, such as `Value is ##0.0#`.

use crate::error::{Error, Result};
use crate::value::{Value, float_of};

#[derive(Clone)]
pub struct Decimal {
    before: String,
    least_whole: usize,
    least_decimals: usize,
    most_decimals: usize,
    after: String,
}

impl Decimal {
    pub fn new(pattern: &str) -> Result<Self> {
        let unsupported = || Error::unsupported(format!("the number format [{pattern}]"));
        let (start, last) =
            pattern.find(['#', '0', '.']).zip(pattern.rfind(['#', '0'])).ok_or_else(unsupported)?;
        let (number, after) = (&pattern[start..=last], &pattern[last + 1..]);
        let (whole, decimals) = number.split_once('.').unwrap_or((number, ""));
        let zeros = [whole.trim_start_matches('#'), decimals.trim_end_matches('#')];
        if pattern.contains(['%', ';', ',', '\'', '¤', '‰'])
            || after.starts_with('E')
            || zeros.iter().any(|zeros| zeros.contains(|digit| digit != '0'))
        {
            return Err(unsupported());
        }
        // A point without any zero stands for one beside it.
        let [least_whole, least_decimals] = match zeros.map(str::len) {
            [0, 0] if whole.is_empty() => [0, 1],
            [0, 0] => [1, 0],
            given => given,
        };
        Ok(Self {
            before: pattern[..start].to_owned(),
            least_whole,
            least_decimals,
            most_decimals: decimals.len(),
            after: after.to_owned(),
        })
    }

    pub fn text(&self, value: &Value) -> String {
        let number = float_of(value);
        let digits = match value {
            Value::Integer(integer) => self.padded(&integer.unsigned_abs().to_string()),
            _ if number.is_nan() => return "NaN".to_owned(),
            _ if number.is_infinite() => "∞".to_owned(),
            _ => self.padded(&self.rounded(number.abs())),
        };
        let sign = if number.is_sign_negative() { "-" } else { "" };
        format!("{sign}{}{digits}{}", self.before, self.after)
    }

    /// Java never prints more digits than tell a double from its neighbours.
    fn rounded(&self, number: f64) -> String {
        let (shortest, most) = (number.to_string(), self.most_decimals);
        let is_short = shortest.split_once('.').is_none_or(|(_, decimals)| decimals.len() <= most);
        if is_short { shortest } else { format!("{number:.most$}") }
    }

    fn padded(&self, digits: &str) -> String {
        let Self { least_whole, least_decimals, .. } = *self;
        let (whole, decimals) = digits.split_once('.').unwrap_or((digits, ""));
        let whole = format!("{:0>least_whole$}", whole.trim_start_matches('0'));
        let decimals = format!("{:0<least_decimals$}", decimals.trim_end_matches('0'));
        if decimals.is_empty() { whole } else { format!("{whole}.{decimals}") }
    }
}
