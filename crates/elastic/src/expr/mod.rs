//! The predicates, keys and inputs of leaves.
//!
//! A view names them by their text. Where SQL can say the same, that text is SQL's canonical one,
//! so both languages read one view. The rest are calls that only this crate evaluates.

mod evaluate;
mod parse;

use std::collections::BTreeSet;
use std::fmt;

use panewise_model::{Key, Predicate};

pub use self::evaluate::{Program, expressions};
pub use self::parse::parse;
use crate::value::Value;

/// SQL nests a chain as deep as it is long, so a longer one is written as a call.
const LONGEST_CHAIN: usize = 16;
/// SQL quotes these names, or would take them for something other than a column.
const RESERVED: &str = "array case cast ceil false floor interval left not null overlay position \
    right substr true user current_catalog current_date current_time current_timestamp \
    current_user localtime localtimestamp session_user";

#[derive(Clone, Copy, PartialEq)]
pub enum Op {
    Equal,
    Less,
    AtMost,
    Greater,
    AtLeast,
}

const OPS: [(Op, &str); 5] = [
    (Op::AtMost, "<="),
    (Op::AtLeast, ">="),
    (Op::Equal, "="),
    (Op::Less, "<"),
    (Op::Greater, ">"),
];

#[derive(Clone, Copy, PartialEq)]
pub enum Function {
    /// `(column[, is_absent])`: see [`crate::value::normalised`].
    Value,
    /// `(address)`: text that sorts as addresses do.
    Address,
    /// `(column, list, longest, test)`: whether the test holds for one of the document's values.
    Any,
    /// `(text, regex)`
    Matches,
    /// `(count, tests…)`
    AtLeast,
    /// `(number, interval, offset)`
    Floor,
    /// `(date, interval, zone, offset)`
    Round,
    /// `(number, script)`
    Script,
    /// `(range, 0 or 1, whether it is of floats)`
    End,
}

const FUNCTIONS: [(Function, &str); 9] = [
    (Function::Value, "elastic_value"),
    (Function::Address, "elastic_address"),
    (Function::Any, "elastic_any"),
    (Function::Matches, "elastic_matches"),
    (Function::AtLeast, "elastic_at_least"),
    (Function::Floor, "elastic_floor"),
    (Function::Round, "elastic_round"),
    (Function::Script, "elastic_script"),
    (Function::End, "elastic_end"),
];

#[derive(Clone, PartialEq)]
pub enum Expr {
    Column(String),
    Literal(Value),
    Constant(bool),
    Compare(Box<Expr>, Op, Value),
    In(Box<Expr>, Vec<Value>),
    /// The prefix has none of `LIKE`'s special characters.
    StartsWith(Box<Expr>, String),
    Exists(Box<Expr>),
    IsFalse(Box<Expr>),
    /// Also true for NULL.
    Not(Box<Expr>),
    All(Vec<Expr>),
    Any(Vec<Expr>),
    Call(Function, Vec<Expr>),
}

impl Expr {
    pub fn text(text: &str) -> Self {
        Self::Literal(Value::Text(text.into()))
    }

    pub fn integer(integer: i64) -> Self {
        Self::Literal(Value::Integer(integer.into()))
    }

    pub fn compare(&self, op: Op, value: Value) -> Self {
        Self::Compare(Box::new(self.clone()), op, value)
    }

    pub fn one_of(&self, values: Vec<Value>) -> Self {
        // SQL spells a short list out.
        if values.len() > 3 {
            return Self::In(Box::new(self.clone()), values);
        }
        Self::any(values.into_iter().map(|value| self.compare(Op::Equal, value)))
    }

    pub fn negated(self) -> Self {
        match self {
            Self::Constant(holds) => Self::Constant(!holds),
            other => Self::Not(Box::new(other)),
        }
    }

    pub fn all(tests: impl IntoIterator<Item = Self>) -> Self {
        Self::joined(tests.into_iter().flat_map(Self::conjuncts), true, Self::All)
    }

    pub fn any(tests: impl IntoIterator<Item = Self>) -> Self {
        let flat = |test| if let Self::Any(tests) = test { tests } else { vec![test] };
        Self::joined(tests.into_iter().flat_map(flat), false, Self::Any)
    }

    fn joined(
        tests: impl Iterator<Item = Self>,
        neutral: bool,
        join: fn(Vec<Self>) -> Self,
    ) -> Self {
        let mut tests = Vec::from_iter(tests.filter(|test| *test != Self::Constant(neutral)));
        match tests.len() {
            _ if tests.contains(&Self::Constant(!neutral)) => Self::Constant(!neutral),
            0 => Self::Constant(neutral),
            1 => tests.remove(0),
            _ => join(tests),
        }
    }

    pub fn conjuncts(self) -> Vec<Self> {
        match self {
            Self::All(tests) => tests,
            Self::Constant(true) => Vec::new(),
            other => vec![other],
        }
    }

    /// One test for a chain of equalities with the same column, as SQL has.
    pub fn gathered(self) -> Self {
        let Self::Any(tests) = &self else { return self };
        let Some(Self::Compare(first, ..)) = tests.first() else { return self };
        let values = tests.iter().map(|test| match test {
            Self::Compare(tested, Op::Equal, value) if tested == first => Some(value.clone()),
            _ => None,
        });
        values.collect::<Option<_>>().map_or_else(|| self.clone(), |values| first.one_of(values))
    }

    pub fn columns(&self) -> BTreeSet<&str> {
        match self {
            Self::Column(name) => BTreeSet::from([name.as_str()]),
            Self::Literal(_) | Self::Constant(_) => BTreeSet::new(),
            Self::Compare(inner, ..) | Self::In(inner, _) | Self::StartsWith(inner, _) => {
                inner.columns()
            }
            Self::Exists(inner) | Self::IsFalse(inner) | Self::Not(inner) => inner.columns(),
            Self::All(parts) | Self::Any(parts) | Self::Call(_, parts) => {
                parts.iter().flat_map(Self::columns).collect()
            }
        }
    }

    pub fn key(&self) -> Key {
        match self {
            Self::Column(name) => name.as_str().into(),
            _ => self.to_string().as_str().into(),
        }
    }

    pub fn predicate(&self) -> Predicate {
        let reads = self.columns().into_iter().map(Key::from).collect();
        Predicate::Opaque { expression: self.key(), reads }
    }

    fn operand(&self) -> String {
        match self {
            Self::Column(_) | Self::Literal(_) | Self::Constant(_) | Self::Call(..) => {
                self.to_string()
            }
            _ => format!("({self})"),
        }
    }
}

impl fmt::Display for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let join =
            |parts: &[Self], word| Vec::from_iter(parts.iter().map(Self::operand)).join(word);
        match self {
            Self::Column(name) if is_plain(name) => f.write_str(name),
            Self::Column(name) => write!(f, "\"{}\"", name.replace('"', "\"\"")),
            Self::Literal(value) => f.write_str(&literal(value)),
            Self::Constant(holds) => holds.fmt(f),
            Self::Compare(tested, op, value) => {
                let sign = OPS.iter().find(|(known, _)| known == op).map_or("", |(_, sign)| sign);
                write!(f, "{} {sign} {}", tested.operand(), literal(value))
            }
            Self::In(tested, values) => {
                write!(
                    f,
                    "{} IN ({})",
                    tested.operand(),
                    Vec::from_iter(values.iter().map(literal)).join(", ")
                )
            }
            Self::StartsWith(tested, prefix) => {
                write!(f, "{} LIKE {}", tested.operand(), Self::text(&format!("{prefix}%")))
            }
            Self::Exists(tested) => write!(f, "{} IS NOT NULL", tested.operand()),
            Self::IsFalse(tested) => write!(f, "NOT {}", tested.operand()),
            Self::Not(test) => write!(f, "{} IS NOT TRUE", test.operand()),
            Self::All(tests) | Self::Any(tests) if tests.len() > LONGEST_CHAIN => {
                let count = if let Self::All(_) = self { tests.len() } else { 1 };
                let arguments = [&[Self::integer(count as i64)], tests.as_slice()].concat();
                Self::Call(Function::AtLeast, arguments).fmt(f)
            }
            Self::All(tests) => f.write_str(&join(tests, " AND ")),
            Self::Any(tests) => f.write_str(&join(tests, " OR ")),
            Self::Call(function, arguments) => {
                let name = FUNCTIONS.iter().find(|(known, _)| known == function);
                write!(f, "{}({})", name.map_or("", |(_, name)| name), join(arguments, ", "))
            }
        }
    }
}

pub fn literal(value: &Value) -> String {
    match value {
        Value::Null => "NULL".to_owned(),
        Value::Integer(integer) => integer.to_string(),
        Value::Float(float) => format!("{float:?}"),
        Value::Text(text) => format!("'{}'", text.replace('\'', "''")),
    }
}

fn is_plain(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_lowercase())
        && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'))
        && RESERVED.split_whitespace().all(|word| word != name)
}
