//! Tests of one field, with their operands read as its type reads them.

use std::borrow::Cow;

use panewise_model::SharedRegex;

use crate::date::{DateFormat, DateParser, Zone};
use crate::error::{Error, Result};
use crate::expr::{Expr, Function, Op};
use crate::mapping::{Field, Kind};
use crate::range::Range;
use crate::value::{Value, address_rank, address_text};

/// One end of a range.
pub struct End {
    pub text: String,
    pub is_closed: bool,
}

#[derive(Clone, Copy)]
pub struct Tests<'a> {
    pub field: &'a Field,
    pub format: &'a DateFormat,
    pub zone: Zone,
    pub now: i64,
}

impl Tests<'_> {
    pub fn exists(self) -> Result<Expr> {
        if self.field.kind == Kind::Text { Ok(()) } else { self.check() }
            .map(|()| self.field.exists())
    }

    pub fn one_of(self, texts: &[Cow<'_, str>]) -> Result<Expr> {
        self.check()?;
        let (subject, mut values, mut others) = (self.field.value(), Vec::new(), Vec::new());
        for text in texts {
            let closed = || Some(End { text: text.to_string(), is_closed: true });
            match self.field.kind {
                // A date stands for all that it leaves out.
                Kind::Date | Kind::Range => others.push(self.between(closed(), closed())?),
                Kind::Boolean if self.operand(text)? == Value::Integer(1) => {
                    others.push(subject.clone())
                }
                Kind::Boolean => others.push(Expr::IsFalse(subject.clone().into())),
                Kind::Ip if text.contains('/') => others.push(self.network(text)?),
                Kind::Ip => values.push(Value::Text(address_text(self.address(text)?).into())),
                Kind::Integer(_) => values.extend(
                    Some(self.operand(text)?).filter(|value| matches!(value, Value::Integer(_))),
                ),
                _ => values.push(self.operand(text)?),
            }
        }
        Ok(self.field.any(Expr::any(others.into_iter().chain([subject.one_of(values)]))))
    }

    pub fn range(self, lower: Option<End>, upper: Option<End>) -> Result<Expr> {
        self.check()?;
        match (&lower, &upper) {
            (None, None) => self.exists(),
            _ => Ok(self.field.any(self.between(lower, upper)?)),
        }
    }

    /// `*` and `?` are wild, unless they follow a backslash.
    pub fn wildcard(self, pattern: &str, ignores_case: bool) -> Result<Expr> {
        self.check()?;
        let Field { name, type_name, kind, .. } = self.field;
        if *kind != Kind::Keyword {
            return Err(Error::query(format!(
                "patterns match only keyword fields, not [{name}] of type [{type_name}]"
            )));
        }
        let subject = self.field.value();
        let prefix =
            pattern.strip_suffix('*').filter(|prefix| !prefix.contains(['*', '?', '\\', '%', '_']));
        if let Some(prefix) = prefix.filter(|_| !ignores_case) {
            return Ok(self.field.any(Expr::StartsWith(subject.into(), prefix.to_owned())));
        }
        let (mut regex, mut rest) = ("(?s)^".to_owned(), pattern.chars());
        while let Some(next) = rest.next() {
            regex += &match if next == '\\' { rest.next().unwrap_or(next) } else { next } {
                _ if next == '*' => ".*".to_owned(),
                _ if next == '?' => ".".to_owned(),
                letter if ignores_case && letter.is_ascii_alphabetic() => {
                    format!("(?i-u:{letter})")
                }
                other => regex::escape(&other.to_string()),
            };
        }
        regex.push('$');
        SharedRegex::new(&regex)
            .map_err(|_| Error::query(format!("the pattern for [{name}] is too long")))?;
        Ok(self.field.any(Expr::Call(Function::Matches, vec![subject, Expr::text(&regex)])))
    }

    /// Whether a field of ranges has one that `intersects`, `contains` or lies `within` this one.
    pub fn related(self, relation: &str, ends: [Option<End>; 2]) -> Result<Expr> {
        let Field { name, kind, .. } = self.field;
        if *kind != Kind::Range {
            return Err(Error::query(format!(
                "[relation] needs a field of ranges, and [{name}] is none"
            )));
        }
        Ok(self.field.any(self.relate(relation, ends)?))
    }

    /// The test of a single range.
    fn relate(self, relation: &str, [lower, upper]: [Option<End>; 2]) -> Result<Expr> {
        let field = &self.field.ends();
        let given = |end: Option<End>, is_upper| {
            let Some(End { text, is_closed }) = end else { return Ok(None) };
            match (field.kind, Tests { field, ..self }.operand(&text)?) {
                (Kind::Date, _) => Ok(Some((
                    Value::Integer(self.date(&text, is_closed == is_upper)?.into()),
                    is_closed,
                ))),
                (Kind::Integer(_), Value::Float(_)) => Err(self.invalid(&text)),
                (_, value) => Ok(Some((value, is_closed))),
            }
        };
        let Some(Range([lower, upper])) =
            Range::of(field.kind, [given(lower, false)?, given(upper, true)?])
        else {
            return Ok(Expr::Constant(false));
        };
        let is_float = Expr::Constant(matches!(field.kind, Kind::Float | Kind::Double));
        let [first, last] = [0, 1].map(|end| {
            Expr::Call(
                Function::End,
                vec![self.field.value(), Expr::integer(end), is_float.clone()],
            )
        });
        Ok(Expr::all(match relation {
            "within" => [first.compare(Op::AtLeast, lower), last.compare(Op::AtMost, upper)],
            "contains" => [first.compare(Op::AtMost, lower), last.compare(Op::AtLeast, upper)],
            _ => [last.compare(Op::AtLeast, lower), first.compare(Op::AtMost, upper)],
        }))
    }

    /// The test of a single value.
    fn between(self, lower: Option<End>, upper: Option<End>) -> Result<Expr> {
        if self.field.kind == Kind::Range {
            return self.relate("intersects", [lower, upper]);
        }
        let lower =
            lower.map(|end| (if end.is_closed { Op::AtLeast } else { Op::Greater }, end.text));
        let upper = upper.map(|end| (if end.is_closed { Op::AtMost } else { Op::Less }, end.text));
        let tests = lower.into_iter().chain(upper).map(|(op, text)| self.compare(op, &text));
        Ok(Expr::all(tests.collect::<Result<Vec<_>>>()?))
    }

    fn compare(self, op: Op, text: &str) -> Result<Expr> {
        let (subject, rounds_up) = (self.field.number(), matches!(op, Op::Greater | Op::AtMost));
        Ok(match self.field.kind {
            Kind::Date => subject.compare(op, Value::Integer(self.date(text, rounds_up)?.into())),
            Kind::Ip => self.compare_address(op, self.address(text)?),
            Kind::Integer(_) => match self.operand(text)? {
                Value::Float(limit) => {
                    let whole = if rounds_up { limit.floor() } else { limit.ceil() };
                    subject.compare(op, Value::Integer(whole as i128))
                }
                whole => subject.compare(op, whole),
            },
            _ => subject.compare(op, self.operand(text)?),
        })
    }

    fn compare_address(self, op: Op, rank: i128) -> Expr {
        let limit = Value::Text(Expr::sortable_address(rank).into());
        Expr::Call(Function::Address, vec![self.field.value()]).compare(op, limit)
    }

    fn network(self, text: &str) -> Result<Expr> {
        let (address, length) = text.split_once('/').unwrap_or((text, ""));
        let bits = if address.contains(':') { 128_u32 } else { 32 };
        let free = length
            .parse()
            .ok()
            .and_then(|length| bits.checked_sub(length))
            .ok_or_else(|| self.invalid(text))?;
        let (bits, mask) =
            (self.address(address)? ^ i128::MIN, u128::MAX.unbounded_shr(128 - free) as i128);
        let ends = [(Op::AtLeast, bits & !mask), (Op::AtMost, bits | mask)];
        Ok(Expr::all(ends.map(|(op, bits)| self.compare_address(op, bits ^ i128::MIN))))
    }

    /// For a field of integers, a number with a fraction stays a float.
    pub fn operand(self, text: &str) -> Result<Value> {
        let finite = |number: Option<f64>| {
            number.filter(|number| number.is_finite()).ok_or_else(|| self.invalid(text))
        };
        Ok(match self.field.kind {
            Kind::Keyword | Kind::Text | Kind::Range | Kind::Opaque => Value::Text(text.into()),
            Kind::Date => Value::Integer(self.date(text, false)?.into()),
            Kind::Ip => Value::Integer(self.address(text)?),
            Kind::Boolean => {
                Value::Integer(text.parse::<bool>().map_err(|_| self.invalid(text))?.into())
            }
            Kind::Float => Value::Float(finite(text.parse::<f32>().ok().map(f64::from))?),
            Kind::Double => Value::Float(finite(text.parse().ok())?),
            Kind::Integer(_) => {
                let number = finite(
                    text.parse().ok().filter(|number: &f64| number.abs() <= u64::MAX as f64),
                )?;
                let whole = text.parse().ok().or((number.fract() == 0.0).then_some(number as i128));
                whole.map_or(Value::Float(number), Value::Integer)
            }
        })
    }

    fn date(self, text: &str, round_up: bool) -> Result<i64> {
        DateParser { format: self.format, zone: self.zone, now: self.now }.parse(text, round_up)
    }

    fn address(self, text: &str) -> Result<i128> {
        address_rank(text).ok_or_else(|| self.invalid(text))
    }

    fn invalid(self, text: &str) -> Error {
        let Field { name, type_name, .. } = self.field;
        Error::query(format!("[{text}] is no value of field [{name}] of type [{type_name}]"))
    }

    fn check(self) -> Result<()> {
        let Field { name, type_name, .. } = self.field;
        match self.field.kind {
            Kind::Text => Err(Error::unsupported(format!(
                "[{name}] is a text field: use a keyword field such as [{name}.keyword], since analysed full-text search"
            ))),
            Kind::Opaque => {
                Err(Error::unsupported(format!("a query on [{name}] of type [{type_name}]")))
            }
            _ => Ok(()),
        }
    }
}
