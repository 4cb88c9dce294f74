//! The arithmetic part of Painless: numbers, variables, `+ - * / %`, comparisons, `?:` and `Math`.

use serde_json::Value as Json;

use crate::error::{Error, Result};
use crate::object::{Object, number_of};

const MOST_BYTES: usize = 4_096;
const MOST_DEPTH: usize = 64;
/// From the loosest to the tightest. Within a level, longer signs come first.
const LEVELS: [&[&str]; 6] =
    [&["||"], &["&&"], &["==", "!="], &["<=", ">=", "<", ">"], &["+", "-"], &["*", "/", "%"]];

type OnFloats = fn(f64, f64) -> f64;
type OnWholes = fn(i32, i32) -> i32;

#[derive(Clone)]
pub enum Script {
    Whole(i32),
    Number(f64),
    /// A constant from `params`, with whether it is an integer.
    Parameter(f64, bool),
    Variable(usize),
    Unary(fn(f64) -> f64, Box<Script>),
    Binary(OnFloats, Box<[Script; 2]>),
    /// Of a function of `Math`, which gives a double whatever it takes.
    Call(OnFloats, Box<[Script; 2]>),
    /// Arithmetic whose sides may both be integers. Then it wraps, and division drops the remainder.
    Mixed(OnWholes, OnFloats, Box<[Script; 2]>),
    Choice(Box<[Script; 3]>),
}

/// The text of a request's `script`, and its parameters by the names that the text has for them.
pub fn source(json: &Json) -> Result<(&str, Vec<(String, Script)>)> {
    if let Some(text) = json.as_str() {
        return Ok((text, Vec::new()));
    }
    let script = Object::of("script", json, "source inline lang params")?;
    script.word("lang", &["painless"])?;
    let text =
        script.text("source")?.or(script.text("inline")?).ok_or_else(|| script.lacks("source"))?;
    let parameters = script.named("params")?;
    let parameters = parameters.into_iter().flatten().map(|(name, value)| {
        let number = number_of(value).ok_or_else(|| script.invalid("params"))?;
        Ok((format!("params.{name}"), Script::Parameter(number, value.is_i64())))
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
        Self::parse(text, &["_value".to_owned()], &[])
    }

    pub fn parse(text: &str, variables: &[String], parameters: &[(String, Self)]) -> Result<Self> {
        let mut parser = Parser { rest: bare(text), variables, parameters, depth: 0 };
        let script = (text.len() <= MOST_BYTES).then(|| parser.choice()).flatten();
        script.filter(|_| parser.rest.is_empty()).ok_or_else(|| {
            let (rest, variables) = (parser.rest, variables.join(", "));
            let reason = format!("compile error at [{rest:.40}]: a script may only be short arithmetic over [{variables}], with integers of 32 bits and no division of them that may be by zero");
            Error::script(reason)
        })
    }

    pub fn evaluate(&self, variables: &[f64]) -> f64 {
        match self {
            Self::Whole(whole) => f64::from(*whole),
            Self::Number(number) | Self::Parameter(number, _) => *number,
            Self::Variable(position) => variables[*position],
            Self::Unary(apply, operand) => apply(operand.evaluate(variables)),
            Self::Binary(apply, sides) | Self::Call(apply, sides) => {
                apply(sides[0].evaluate(variables), sides[1].evaluate(variables))
            }
            Self::Mixed(..) => self.typed(variables).0,
            Self::Choice(parts) => Self::chosen(parts, variables).evaluate(variables),
        }
    }

    fn chosen<'a>([test, then, otherwise]: &'a [Self; 3], variables: &[f64]) -> &'a Self {
        if test.evaluate(variables) == 0.0 { otherwise } else { then }
    }

    /// Its value, and whether that is an integer.
    fn typed(&self, variables: &[f64]) -> (f64, bool) {
        match self {
            Self::Whole(whole) => (f64::from(*whole), true),
            Self::Parameter(number, is_whole) => (*number, *is_whole),
            Self::Choice(parts) => Self::chosen(parts, variables).typed(variables),
            Self::Mixed(on_wholes, on_floats, sides) => {
                match (sides[0].typed(variables), sides[1].typed(variables)) {
                    ((a, true), (b, true)) => (f64::from(on_wholes(a as i32, b as i32)), true),
                    ((a, _), (b, _)) => (on_floats(a, b), false),
                }
            }
            _ => (self.evaluate(variables), false),
        }
    }

    /// Whether it may give an integer that passes the test. A computed one counts as zero.
    fn may_be_whole(&self, test: fn(f64) -> bool) -> bool {
        match self {
            Self::Whole(whole) => test(f64::from(*whole)),
            Self::Parameter(number, is_whole) => *is_whole && test(*number),
            Self::Mixed(..) => test(0.0),
            Self::Choice(parts) => parts[1..].iter().any(|part| part.may_be_whole(test)),
            _ => false,
        }
    }

    /// Whether Painless learns its type only when it runs.
    fn is_dynamic(&self) -> bool {
        match self {
            Self::Parameter(..) | Self::Variable(_) => true,
            Self::Binary(_, sides) | Self::Mixed(_, _, sides) => sides.iter().any(Self::is_dynamic),
            Self::Choice(parts) => parts[1..].iter().any(Self::is_dynamic),
            _ => false,
        }
    }

    /// Between an integer and a double it gives a double, unless a branch is dynamic.
    fn choice(test: Self, then: Self, otherwise: Self) -> Self {
        let differ = then.may_be_whole(|_| true) != otherwise.may_be_whole(|_| true);
        let choice = Self::Choice(Box::new([test, then, otherwise]));
        if differ && !choice.is_dynamic() {
            Self::Unary(std::convert::identity, Box::new(choice))
        } else {
            choice
        }
    }

    fn binary(sign: &str, left: Self, right: Self) -> Option<Self> {
        let (on_floats, sides) = (Self::on_floats(sign)?, Box::new([left, right]));
        let on_wholes: OnWholes = match sign {
            _ if sign.starts_with("Math.") => return Some(Self::Call(on_floats, sides)),
            _ if !sides.iter().all(|side| side.may_be_whole(|_| true)) => {
                return Some(Self::Binary(on_floats, sides));
            }
            "+" => i32::wrapping_add,
            "-" => i32::wrapping_sub,
            "*" => i32::wrapping_mul,
            "/" | "%" if sides[1].may_be_whole(|divisor| divisor == 0.0) => return None,
            "/" => i32::wrapping_div,
            "%" => i32::wrapping_rem,
            _ => return Some(Self::Binary(on_floats, sides)),
        };
        if let [Self::Whole(a), Self::Whole(b)] = &*sides {
            return Some(Self::Whole(on_wholes(*a, *b)));
        }
        let has_long =
            sides.iter().any(|side| side.may_be_whole(|whole| f64::from(whole as i32) != whole));
        (!has_long).then_some(Self::Mixed(on_wholes, on_floats, sides))
    }

    fn on_floats(sign: &str) -> Option<OnFloats> {
        let apply: OnFloats = match sign {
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
        Some(apply)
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
    parameters: &'a [(String, Script)],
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
        Some(Script::choice(test, then, self.deeper(Self::choice)?))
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
            None if word.starts_with(|first: char| first.is_ascii_digit()) => literal(word)?,
            None => self.parameters.iter().find(|(name, _)| name == word)?.1.clone(),
        };
        self.take(word).then_some(operand)
    }
}

/// A leading zero makes it octal. An integer beyond 32 bits does not compile.
fn literal(word: &str) -> Option<Script> {
    match word.as_bytes() {
        [b'0', b'0'..=b'9', ..] => i32::from_str_radix(word, 8).ok().map(Script::Whole),
        digits if digits.iter().all(u8::is_ascii_digit) => word.parse().ok().map(Script::Whole),
        _ => word.parse().ok().map(Script::Number),
    }
}
