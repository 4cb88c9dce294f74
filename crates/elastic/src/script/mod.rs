//! The arithmetic part of Painless: numbers, variables, `+ - * / %`, comparisons, `?:` and `Math`.

mod parse;

use serde_json::Value as Json;

use crate::error::Result;
use crate::object::Object;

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
    /// Gives a boolean, as 0 or 1.
    Test(OnFloats, Box<[Script; 2]>),
    /// Of a function of `Math`, which gives a double whatever it takes.
    Call(OnFloats, Box<[Script; 2]>),
    /// Arithmetic whose sides may both be integers. Then it wraps, and division drops the remainder.
    Mixed(OnWholes, OnFloats, Box<[Script; 2]>),
    Choice(Box<[Script; 3]>),
}

/// The text of a request's `script`, and its numeric parameters by the names that the text has for them.
pub fn source(json: &Json) -> Result<(&str, Vec<(String, Script)>)> {
    if let Some(text) = json.as_str() {
        return Ok((text, Vec::new()));
    }
    let script = Object::of("script", json, "source inline lang params")?;
    script.word("lang", &["painless"])?;
    let text =
        script.text("source")?.or(script.text("inline")?).ok_or_else(|| script.lacks("source"))?;
    let parameters = script.named("params")?;
    let parameters = parameters.into_iter().flatten().filter_map(|(name, value)| {
        Some((format!("params.{name}"), Script::Parameter(value.as_f64()?, value.is_i64())))
    });
    Ok((text, parameters.collect()))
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

    pub fn evaluate(&self, variables: &[f64]) -> f64 {
        match self {
            Self::Whole(whole) => f64::from(*whole),
            Self::Number(number) | Self::Parameter(number, _) => *number,
            Self::Variable(position) => variables[*position],
            Self::Unary(apply, operand) => apply(operand.evaluate(variables)),
            Self::Binary(apply, sides) | Self::Test(apply, sides) | Self::Call(apply, sides) => {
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

    fn is_boolean(&self) -> bool {
        match self {
            Self::Test(..) => true,
            Self::Choice(parts) => parts[1].is_boolean(),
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
    fn choice(test: Self, then: Self, otherwise: Self) -> Option<Self> {
        if !test.is_boolean() || then.is_boolean() != otherwise.is_boolean() {
            return None;
        }
        let differ = then.may_be_whole(|_| true) != otherwise.may_be_whole(|_| true);
        let choice = Self::Choice(Box::new([test, then, otherwise]));
        Some(if differ && !choice.is_dynamic() {
            Self::Unary(std::convert::identity, Box::new(choice))
        } else {
            choice
        })
    }

    fn binary(sign: &str, left: Self, right: Self) -> Option<Self> {
        let takes_booleans = match sign {
            "&&" | "||" => true,
            "==" | "!=" => left.is_boolean(),
            _ => false,
        };
        if [left.is_boolean(), right.is_boolean()] != [takes_booleans; 2] {
            return None;
        }
        let (on_floats, sides) = (Self::on_floats(sign)?, Box::new([left, right]));
        let on_wholes: OnWholes = match sign {
            "&&" | "||" | "==" | "!=" | "<" | "<=" | ">" | ">=" => {
                return Some(Self::Test(on_floats, sides));
            }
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
            _ => return None,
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
        (!operand.is_boolean()).then(|| Self::Unary(apply, Box::new(operand)))
    }
}
