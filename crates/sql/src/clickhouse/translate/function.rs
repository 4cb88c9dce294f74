//! Scalar functions. Only those that are listed in these modules exist.

use chrono_tz::Tz;

use super::value::{Form, Value};
use super::{arithmetic, bucket, cast, compare, condition, joined, scalar, time};
use crate::Error;
use crate::clickhouse::syntax::Literal;
use crate::clickhouse::types::{Kind, zone_named};

/// A call whose arguments are translated.
pub struct Function<'a> {
    /// In lower case.
    pub name: &'a str,
    /// As the query spells it.
    pub written: &'a str,
    pub arguments: &'a [Value],
    /// For times whose type names none.
    pub zone: Tz,
}

/// `None` if the module has no such function for these arguments.
pub type Found = Result<Option<Value>, Error>;

impl Function<'_> {
    pub fn translate(&self) -> Result<Value, Error> {
        let has = |test: fn(&Value) -> bool| self.arguments.iter().any(test);
        let modules: &[fn(&Function<'_>) -> Found] =
            if has(|a| matches!(a.form, Form::Interval(..))) {
                &[time::with_interval, bucket::of_interval]
            } else if has(|argument| *argument.kind() == Kind::Nothing) {
                &[condition::function, cast::to_named_type, compare::membership, null]
            } else {
                &[
                    compare::function,
                    condition::function,
                    arithmetic::function,
                    bucket::function,
                    cast::function,
                    time::function,
                    scalar::function,
                ]
            };
        let found = modules.iter().find_map(|module| module(self).transpose());
        found.unwrap_or_else(|| Err(unknown(self.written, self.arguments)))
    }

    pub fn is_nullable(&self) -> bool {
        self.arguments.iter().any(|argument| argument.ty.nullable)
    }

    /// The result of a function that gives NULL for any NULL.
    pub fn gives(&self, text: String, kind: Kind) -> Value {
        Value::new(text, kind.or_null(self.is_nullable()))
    }

    /// The zone that a last, optional argument names, or else that of the time.
    pub fn zone_of(&self, time: &Value, rest: &[Value]) -> Result<Option<Tz>, Error> {
        match rest {
            [] => Ok(time.kind().zone()),
            [zone] if let Some(name) = zone.string() => zone_named(name).map(Some),
            _ => Err(unknown(self.written, self.arguments)),
        }
    }
}

/// Operators and conversions give NULL for the literal NULL.
fn null(function: &Function<'_>) -> Found {
    let operators = ["plus", "minus", "multiply", "divide", "modulo", "negate", "concat", "like"];
    let passes_null = operators.contains(&function.name)
        || compare::operator(function.name).is_some()
        || function.name.strip_prefix("to").and_then(cast::kind_named).is_some();
    Ok(passes_null.then(|| Value::literal(Literal::Null)))
}

pub fn unknown(name: &str, arguments: &[Value]) -> Error {
    let types = joined(arguments.iter().map(|argument| argument.ty.to_string()), ", ");
    Error::unsupported(format!("the function {name}({types})"))
}
