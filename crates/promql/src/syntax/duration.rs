//! Works out the duration in a range, a subquery or an offset, which may be arithmetic.

use panewise_model::{Duration, Steps};
use promql_parser::util::{parse_duration, parse_str_radix};

use super::screen::MAX_DEPTH;
use super::token::{Kind, first_token};
use crate::Invalid;

/// Prometheus keeps durations as 64-bit nanoseconds.
const MAX_DURATION_SECS: f64 = i64::MAX as f64 / 1e9;
/// Stands for a duration that needs the request, so that the rest of the query can be checked.
const PLACEHOLDER_SECS: f64 = 60.0;

/// What `step()` and `range()` stand for, as far as that is known.
#[derive(Clone, Copy, Default)]
pub struct Extent {
    pub step: Option<Duration>,
    pub range: Option<Duration>,
}

impl From<Steps> for Extent {
    fn from(steps: Steps) -> Self {
        Self { step: Some(steps.step), range: Some(steps.last() - steps.first) }
    }
}

/// Takes one duration off the front of a query's text.
pub struct DurationReader<'a> {
    pub rest: &'a str,
    extent: Extent,
    /// Whether it met a part of the extent that is not known.
    pub is_open: bool,
    depth: usize,
}

impl<'a> DurationReader<'a> {
    pub fn new(rest: &'a str, extent: Extent) -> Self {
        Self { rest, extent, is_open: false, depth: 0 }
    }

    /// In seconds. `None` for the step that a subquery leaves out.
    pub fn in_brackets(&mut self) -> Result<Option<f64>, Invalid> {
        if matches!(self.peek()?, Some((_, "]", _))) {
            return Ok(None);
        }
        match self.operation(0).and_then(|secs| self.checked(secs))? {
            ..=0.0 => Err(Invalid::syntax("duration must be greater than 0")),
            secs => Ok(Some(secs)),
        }
    }

    /// Operators belong to an offset only inside parentheses.
    pub fn offset(&mut self) -> Result<f64, Invalid> {
        let sign = if self.take(&["+", "-"])? == Some("-") { -1.0 } else { 1.0 };
        self.operand().and_then(|secs| self.checked(sign * secs))
    }

    fn checked(&self, secs: f64) -> Result<f64, Invalid> {
        match secs.abs() <= MAX_DURATION_SECS {
            _ if self.is_open => Ok(PLACEHOLDER_SECS),
            true => Ok(secs),
            false => Err(out_of_range()),
        }
    }

    /// An operand, and the operators after it that bind at least as tightly as `level`.
    fn operation(&mut self, level: usize) -> Result<f64, Invalid> {
        const OPERATORS: [&str; 6] = ["+", "-", "*", "/", "%", "^"];
        const PRODUCT: usize = 2;
        const POWER: usize = 5;
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(Invalid::TooDeep { limit: MAX_DEPTH });
        }
        let mut left = match self.take(&["+", "-"])? {
            Some("-") => -self.operation(POWER)?,
            Some(_) => self.operation(POWER)?,
            None => self.operand()?,
        };
        while let Some(operator) = self.take(&OPERATORS[level..])? {
            let right =
                self.operation(if matches!(operator, "+" | "-") { PRODUCT } else { POWER })?;
            left = match operator {
                "/" if right == 0.0 => return Err(Invalid::syntax("division by zero")),
                "%" if right == 0.0 => return Err(Invalid::syntax("modulo by zero")),
                "+" => left + right,
                "-" => left - right,
                "*" => left * right,
                "/" => left / right,
                "%" => left % right,
                _ => left.powf(right),
            };
        }
        self.depth -= 1;
        Ok(left)
    }

    fn operand(&mut self) -> Result<f64, Invalid> {
        let (kind, token, rest) = self.peek()?.ok_or_else(|| unexpected("", "a duration"))?;
        self.rest = rest;
        match &*token.to_ascii_lowercase() {
            _ if kind == Kind::Numeric => number(token),
            "inf" | "nan" => Err(out_of_range()),
            "(" => self.until(")"),
            name @ ("step" | "range") => {
                self.expect("(").and_then(|()| self.expect(")"))?;
                let known = if name == "step" { self.extent.step } else { self.extent.range };
                self.is_open |= known.is_none();
                Ok(known.map_or(f64::NAN, Duration::secs_f64))
            }
            name @ ("min_of" | "max_of") => {
                self.expect("(")?;
                let (a, b) = (self.until(",")?, self.until(")")?);
                Ok(if a.is_nan() || (a < b) == (name == "min_of") && !b.is_nan() { a } else { b })
            }
            _ => Err(unexpected(token, "a duration")),
        }
    }

    fn until(&mut self, end: &str) -> Result<f64, Invalid> {
        let secs = self.operation(0)?;
        self.expect(end).map(|()| secs)
    }

    fn expect(&mut self, wanted: &str) -> Result<(), Invalid> {
        let found = self.peek()?.map_or("", |(_, token, _)| token);
        self.take(&[wanted])?.map(drop).ok_or_else(|| unexpected(found, &format!("{wanted:?}")))
    }

    fn take(&mut self, wanted: &[&str]) -> Result<Option<&'a str>, Invalid> {
        Ok(self.peek()?.filter(|(_, token, _)| wanted.contains(token)).map(|(_, token, rest)| {
            self.rest = rest;
            token
        }))
    }

    /// The next token, and the text after it.
    fn peek(&mut self) -> Result<Option<(Kind, &'a str, &'a str)>, Invalid> {
        while let Some((kind, token)) = first_token(self.rest, true)? {
            let rest = &self.rest[token.len()..];
            if kind != Kind::Blank {
                return Ok(Some((kind, token, rest)));
            }
            self.rest = rest;
        }
        Ok(None)
    }
}

fn unexpected(token: &str, wanted: &str) -> Invalid {
    let found = if token.is_empty() { "end of input".to_owned() } else { format!("{token:?}") };
    Invalid::syntax(format!("unexpected {found}, expected {wanted}"))
}

fn out_of_range() -> Invalid {
    Invalid::syntax("duration out of range")
}

/// The value of a number, or of a duration in seconds.
pub fn number(token: &str) -> Result<f64, Invalid> {
    let digits = token.replace('_', "");
    // The parser panics on any other number with an x.
    let is_hexadecimal = matches!(digits.as_bytes(), [b'0', b'x' | b'X', ..]);
    let has_radix = is_hexadecimal || digits.bytes().all(|b| b.is_ascii_digit());
    let plain = if has_radix { parse_str_radix(&digits).ok() } else { digits.parse().ok() };
    let value = plain.or_else(|| duration_secs(token)).filter(|value| value.is_finite());
    match value {
        None => Err(Invalid::syntax(format!("bad number or duration syntax: {token:?}"))),
        Some(secs) if secs > MAX_DURATION_SECS && plain.is_none() => Err(out_of_range()),
        Some(value) => Ok(value),
    }
}

fn duration_secs(token: &str) -> Option<f64> {
    // The parser knows which units may follow which, and the model adds them up without loss.
    let units = token.split(|c: char| c.is_ascii_digit()).filter(|unit| !unit.is_empty());
    parse_duration(&units.flat_map(|unit| ["1", unit]).collect::<String>()).ok()?;
    Some(token.parse::<Duration>().ok()?.secs_f64())
}
