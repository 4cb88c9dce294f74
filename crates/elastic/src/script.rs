//! The arithmetic part of Painless: numbers, variables, `+ - * / %`, comparisons, `?:` and `Math`.

use serde_json::Value as Json;

use crate::error::{Error, Result};
use crate::object::{Object, number_of};

const MOST_BYTES: usize = 4_096;
const MOST_DEPTH: usize = 64;
/// From the loosest to the tightest. Within a level, longer signs come first.
const LEVELS: [&[&str]; 6] =
    [&["||"], &["&&"], &["==", "!="], &["<=", ">=", "<", ">"], &["+", "-"], &["*", "/", "%"]];

#[derive(Clone)]
pub enum Script {
    /// Division of two of these drops the remainder.
    Whole(i32),
    Number(f64),
    Variable(usize),
    Unary(fn(f64) -> f64, Box<Script>),
    Binary(fn(f64, f64) -> f64, Box<[Script; 2]>),
    Choice(Box<[Script; 3]>),
}

/// The text of a request's `script`, and its parameters by the names that the text has for them.
pub fn source(json: &Json) -> Result<(&str, Vec<(String, f64)>)> {
    if let Some(text) = json.as_str() {
        return Ok((text, Vec::new()));
    }
    let script = Object::of("script", json, "source inline lang params")?;
    script.word("lang", &["painless"])?;
    let text =
        script.text("source")?.or(script.text("inline")?).ok_or_else(|| script.lacks("source"))?;
    let parameters = script.named("params")?;
    let parameters = parameters.into_iter().flatten().map(|(name, value)| {
        Ok((format!("params.{name}"), number_of(value).ok_or_else(|| script.invalid("params"))?))
    });
    Ok((text, parameters.collect::<Result<_>>()?))
}

/// Without a `return` and a semicolon around it.
pub fn bare(text: &str) -> &str {
    let text = text.trim().trim_end_matches(';');
    text.strip_prefix("return ").unwrap_or(text).trim()
}

impl Script {
    /// A metric's script, over `_value`.
    pub fn of_value(text: &str) -> Result<Self> {
        Self::parse(text, &["_value".to_owned()])
    }

    pub fn parse(text: &str, variables: &[String]) -> Result<Self> {
        let mut parser = Parser { rest: bare(text), variables, depth: 0 };
        let script = (text.len() <= MOST_BYTES).then(|| parser.choice()).flatten();
        script.filter(|_| parser.rest.is_empty()).ok_or_else(|| {
            let (rest, variables) = (parser.rest, variables.join(", "));
            let reason = format!("compile error at [{rest:.40}]: a script may only be short arithmetic over [{variables}]");
            Error::script(reason)
        })
    }

    pub fn evaluate(&self, variables: &[f64]) -> f64 {
        match self {
            Self::Whole(whole) => f64::from(*whole),
            Self::Number(number) => *number,
            Self::Variable(position) => variables[*position],
            Self::Unary(apply, operand) => apply(operand.evaluate(variables)),
            Self::Binary(apply, sides) => {
                apply(sides[0].evaluate(variables), sides[1].evaluate(variables))
            }
            Self::Choice(parts) => {
                parts[if parts[0].evaluate(variables) == 0.0 { 2 } else { 1 }].evaluate(variables)
            }
        }
    }

    fn binary(sign: &str, left: Self, right: Self) -> Option<Self> {
        if let (Self::Whole(a), Self::Whole(b), "+" | "-" | "*" | "/" | "%") = (&left, &right, sign)
        {
            return Some(Self::Whole(match sign {
                "+" => a.wrapping_add(*b),
                "-" => a.wrapping_sub(*b),
                "*" => a.wrapping_mul(*b),
                "/" => a.checked_div(*b)?,
                _ => a.checked_rem(*b)?,
            }));
        }
        let apply: fn(f64, f64) -> f64 = match sign {
            "+" => |a, b| a + b,
            "-" => |a, b| a - b,
            "*" => |a, b| a * b,
            "/" => |a, b| a / b,
            "%" => |a, b| a % b,
            "<" => |a, b| (a < b).into(),
            "<=" => |a, b| (a <= b).into(),
            ">" => |a, b| (a > b).into(),
            ">=" => |a, b| (a >= b).into(),
            "==" => |a, b| (a == b).into(),
            "!=" => |a, b| (a != b).into(),
            "&&" => |a, b| (a != 0.0 && b != 0.0).into(),
            "||" => |a, b| (a != 0.0 || b != 0.0).into(),
            "Math.pow" => f64::powf,
            "Math.min" => |a, b| if a < b || a.is_nan() { a } else { b },
            "Math.max" => |a, b| if a > b || a.is_nan() { a } else { b },
            _ => return None,
        };
        Some(Self::Binary(apply, Box::new([left, right])))
    }

    fn unary(name: &str, operand: Self) -> Option<Self> {
        let apply = match name {
            "Math.abs" => f64::abs,
            "Math.sqrt" => f64::sqrt,
            "Math.log" => f64::ln,
            "Math.log10" => f64::log10,
            "Math.exp" => f64::exp,
            "Math.floor" => f64::floor,
            "Math.ceil" => f64::ceil,
            _ => return None,
        };
        Some(Self::Unary(apply, Box::new(operand)))
    }
}

struct Parser<'a> {
    rest: &'a str,
    variables: &'a [String],
    depth: usize,
}

impl Parser<'_> {
    fn take(&mut self, sign: &str) -> bool {
        self.rest.strip_prefix(sign).map(|rest| self.rest = rest.trim_start()).is_some()
    }

    fn deeper(&mut self, parse: fn(&mut Self) -> Option<Script>) -> Option<Script> {
        self.depth = Some(self.depth + 1).filter(|depth| *depth < MOST_DEPTH)?;
        parse(self).inspect(|_| self.depth -= 1)
    }

    fn choice(&mut self) -> Option<Script> {
        let test = self.level(0)?;
        if !self.take("?") {
            return Some(test);
        }
        let then = self.deeper(Self::choice).filter(|_| self.take(":"))?;
        Some(Script::Choice(Box::new([test, then, self.deeper(Self::choice)?])))
    }

    fn level(&mut self, level: usize) -> Option<Script> {
        let Some(signs) = LEVELS.get(level) else { return self.deeper(Self::operand) };
        let mut left = self.level(level + 1)?;
        while let Some(sign) = signs.iter().find(|sign| self.take(sign)) {
            left = Script::binary(sign, left, self.level(level + 1)?)?;
        }
        Some(left)
    }

    fn operand(&mut self) -> Option<Script> {
        if self.take("-") {
            return Script::binary("*", Script::Whole(-1), self.deeper(Self::operand)?);
        }
        if self.take("(") {
            return self.choice().filter(|_| self.take(")"));
        }
        let end = self.rest.find(|c: char| !c.is_alphanumeric() && !"_.".contains(c));
        let word = &self.rest[..end.unwrap_or(self.rest.len())];
        if word.starts_with("Math.") && self.take(word) && self.take("(") {
            let first = self.choice()?;
            let call = if self.take(",") {
                Script::binary(word, first, self.choice()?)
            } else {
                Script::unary(word, first)
            };
            return call.filter(|_| self.take(")"));
        }
        let operand = match self.variables.iter().position(|name| name == word) {
            Some(position) => Script::Variable(position),
            None if word.starts_with(|first: char| first.is_ascii_digit()) => word
                .parse()
                .map(Script::Whole)
                .or_else(|_| word.parse().map(Script::Number))
                .ok()?,
            None => return None,
        };
        self.take(word).then_some(operand)
    }
}
