//! Expressions, by precedence climbing.

use super::{ARRAY, Cursor, Expr, Literal, TUPLE, TableName, unescape};
use crate::Error;
use crate::clickhouse::calendar::Unit;
use crate::clickhouse::types::{Kind, Type};

const TERNARY: u8 = 1;
const NOT: u8 = 4;
const COMPARISON: u8 = 5;
const SIGN: u8 = 9;

/// An operator comes before any that it starts with.
const INFIX: [(&str, &str, u8); 24] = [
    ("OR", "or", 2),
    ("AND", "and", 3),
    ("==", "equals", COMPARISON),
    ("=", "equals", COMPARISON),
    ("!=", "notEquals", COMPARISON),
    ("<>", "notEquals", COMPARISON),
    ("<=", "lessOrEquals", COMPARISON),
    (">=", "greaterOrEquals", COMPARISON),
    ("<", "less", COMPARISON),
    (">", "greater", COMPARISON),
    ("LIKE", "like", COMPARISON),
    ("ILIKE", "ilike", COMPARISON),
    ("NOT LIKE", "notLike", COMPARISON),
    ("NOT ILIKE", "notILike", COMPARISON),
    ("IN", "in", COMPARISON),
    ("NOT IN", "notIn", COMPARISON),
    ("GLOBAL IN", "globalIn", COMPARISON),
    ("GLOBAL NOT IN", "globalNotIn", COMPARISON),
    ("||", "concat", 6),
    ("+", "plus", 7),
    ("-", "minus", 7),
    ("*", "multiply", 8),
    ("/", "divide", 8),
    ("%", "modulo", 8),
];

impl Cursor<'_> {
    pub fn expression(&mut self) -> Result<Expr, Error> {
        let expr = self.binding(0)?;
        Ok(if self.take("AS") { Expr::Alias(Box::new(expr), self.name()?) } else { expr })
    }

    /// An expression whose operators all bind tighter than `floor`.
    pub(super) fn binding(&mut self, floor: u8) -> Result<Expr, Error> {
        let depth = self.depth;
        self.descend()?;
        let mut left = self.operand()?;
        while !self.sees(",") && !self.sees(")") {
            if self.sees("->") {
                return Err(Error::unsupported("a lambda function"));
            }
            left = if let Some((token, name, level)) =
                INFIX.into_iter().find(|(token, _, level)| *level > floor && self.take(token))
            {
                let mut operands = vec![left, self.binding(level)?];
                while matches!(name, "and" | "or" | "concat") && self.take(token) {
                    operands.push(self.binding(level)?);
                }
                Expr::call(name, operands)
            } else if self.take("::") {
                Expr::call("CAST", [left, Expr::text(Type::read(self)?.to_string())])
            } else if self.take("[") {
                let index = self.expression()?;
                self.expect("]")?;
                Expr::call("arrayElement", [left, index])
            } else if floor < COMPARISON && self.take("IS NULL") {
                Expr::call("isNull", [left])
            } else if floor < COMPARISON && self.take("IS NOT NULL") {
                Expr::call("isNotNull", [left])
            } else if floor < COMPARISON && self.take("BETWEEN") {
                self.range(left, ["and", "greaterOrEquals", "lessOrEquals"])?
            } else if floor < COMPARISON && self.take("NOT BETWEEN") {
                self.range(left, ["or", "less", "greater"])?
            } else if floor < TERNARY && self.take("?") {
                let then = self.binding(0)?;
                self.expect(":")?;
                Expr::call("if", [left, then, self.binding(0)?])
            } else {
                break;
            };
            self.descend()?;
        }
        self.depth = depth;
        Ok(left)
    }

    fn range(&mut self, tested: Expr, [both, lower, upper]: [&str; 3]) -> Result<Expr, Error> {
        // The tested expression is copied, so nested ranges would double at each level.
        fn size(expr: &Expr) -> usize {
            let own = if matches!(expr, Expr::Subquery(_)) { usize::from(u16::MAX) } else { 1 };
            own + expr.children().into_iter().map(size).sum::<usize>()
        }
        if size(&tested) > 200 {
            return Err(Error::unsupported("BETWEEN on a subquery or so long an expression"));
        }
        let lower = Expr::call(lower, [tested.clone(), self.binding(COMPARISON)?]);
        self.expect("AND")?;
        Ok(Expr::call(both, [lower, Expr::call(upper, [tested, self.binding(COMPARISON)?])]))
    }

    fn operand(&mut self) -> Result<Expr, Error> {
        if let Some(literal) = self.literal()? {
            Ok(Expr::Literal(literal))
        } else if self.take("(") {
            if self.sees("SELECT") || self.sees("WITH") {
                return Ok(Expr::Subquery(self.subquery()?));
            }
            let items = self.list_until(")", Self::expression)?;
            Ok(<[Expr; 1]>::try_from(items).map_or_else(|all| Expr::call(TUPLE, all), |[one]| one))
        } else if self.take("[") {
            Ok(Expr::call(ARRAY, self.list_until("]", Self::expression)?))
        } else if self.take("-") {
            Ok(Expr::call("negate", [self.binding(SIGN)?]))
        } else if self.take("+") {
            self.binding(SIGN)
        } else if self.take("NOT") {
            Ok(Expr::call("not", [self.binding(NOT)?]))
        } else if self.take("CASE") {
            self.case()
        } else if let Some(special) = self.keyword_form()? {
            Ok(special)
        } else if let Some(name) = self.quoted_name()? {
            self.column(name)
        } else if self.take("{") {
            self.placeholder()
        } else {
            let word = self.word().ok_or_else(|| self.expected("an expression"))?;
            if self.take("(") { self.call(word) } else { self.column(word.to_owned()) }
        }
    }

    pub fn literal(&mut self) -> Result<Option<Literal>, Error> {
        if let Some(text) = self.quoted(b'\'')? {
            return Ok(Some(Literal::Text(text.into_owned())));
        }
        if let Some(text) = self.number() {
            let digits = text.replace('_', "");
            let whole = match digits.strip_prefix("0x") {
                Some(hex) => i128::from_str_radix(hex, 16),
                None => digits.parse(),
            };
            let fits = |whole: &i128| (i64::MIN.into()..=u64::MAX.into()).contains(whole);
            let number = whole.ok().filter(fits).map(Literal::Integer);
            let number = number.or_else(|| digits.parse().ok().map(Literal::Float));
            return number.map(Some).ok_or_else(|| Error::Syntax(format!("{text} is no number")));
        }
        let keyword = self.take_any(&["NULL", "true", "false", "inf", "- inf", "nan"]);
        Ok(keyword.map(|keyword| match keyword {
            "NULL" => Literal::Null,
            "inf" => Literal::Float(f64::INFINITY),
            "- inf" => Literal::Float(f64::NEG_INFINITY),
            "nan" => Literal::Float(f64::NAN),
            truth => Literal::Bool(truth == "true"),
        }))
    }

    fn column(&mut self, first: String) -> Result<Expr, Error> {
        if !self.take(".") {
            return Ok(Expr::Name(None, first));
        }
        let second = self.name()?;
        let (table, name) = if self.take(".") {
            (TableName { database: Some(first), name: second }, self.name()?)
        } else {
            (TableName { database: None, name: first }, second)
        };
        if self.sees(".") {
            let cause = format!("{table}.{name} is no table: a column is [database.]table.name");
            return Err(Error::Invalid(cause));
        }
        Ok(Expr::Name(Some(Box::new(table)), name))
    }

    /// `{name:Type}`, whose value is data and never SQL.
    fn placeholder(&mut self) -> Result<Expr, Error> {
        let name = self.name()?;
        self.expect(":")?;
        let (ty, value) = (Type::read(self)?, self.parameter(&name)?);
        self.expect("}")?;
        let typed = |literal, ty: &Type| {
            Expr::call("_CAST", [Expr::Literal(literal), Expr::text(ty.to_string())])
        };
        if let Kind::Array(item) = &ty.kind {
            let mut list = Cursor::new(value.as_bytes(), None);
            list.expect("[")?;
            let items = list.list_until("]", |list| {
                Ok(typed(list.literal()?.ok_or_else(|| list.expected("a constant"))?, item))
            })?;
            let whole = list.is_done().then(|| Expr::call(ARRAY, items));
            return whole.ok_or_else(|| list.expected("the end of the array"));
        }
        if value == "\\N" {
            return Ok(typed(Literal::Null, &ty));
        }
        let mut text = Vec::new();
        unescape(value.as_bytes(), None, &mut text);
        let text = String::from_utf8(text);
        let text =
            text.map_err(|_| Error::Invalid(format!("the parameter {name} is not UTF-8")))?;
        Ok(typed(Literal::Text(text), &ty))
    }

    fn case(&mut self) -> Result<Expr, Error> {
        let tested = if self.sees("WHEN") { None } else { Some(self.expression()?) };
        let name = if tested.is_some() { "caseWithExpression" } else { "multiIf" };
        let mut arguments = Vec::from_iter(tested);
        while self.take("WHEN") {
            arguments.push(self.expression()?);
            self.expect("THEN")?;
            arguments.push(self.expression()?);
        }
        let otherwise = if self.take("ELSE") { Some(self.expression()?) } else { None };
        arguments.push(otherwise.unwrap_or(Expr::Literal(Literal::Null)));
        self.expect("END")?;
        Ok(Expr::call(name, arguments))
    }

    /// Forms that start with a word which may also be a column's name.
    fn keyword_form(&mut self) -> Result<Option<Expr>, Error> {
        let mut ahead = *self;
        let expr = match ahead.take_any(&["DATE", "TIMESTAMP", "INTERVAL", "CAST (", "EXTRACT ("]) {
            Some("DATE") if ahead.sees("'") => Expr::call("toDate", [Expr::text(ahead.string()?)]),
            Some("TIMESTAMP") if ahead.sees("'") => {
                Expr::call("toDateTime", [Expr::text(ahead.string()?)])
            }
            Some("INTERVAL") if ahead.sees_count() => ahead.interval()?,
            Some("CAST (") => {
                let value = ahead.binding(0)?;
                let ty = if ahead.take("AS") {
                    Type::read(&mut ahead)?.to_string()
                } else {
                    ahead.expect(",").and_then(|()| ahead.string())?
                };
                ahead.expect(")")?;
                Expr::call("CAST", [value, Expr::text(ty)])
            }
            Some("EXTRACT (") => match (ahead.word().and_then(Unit::named), ahead.take("FROM")) {
                (Some(Unit::Day), true) => ahead.call("toDayOfMonth")?,
                (Some(unit), true) => ahead.call(&format!("to{unit:?}"))?,
                _ => return Ok(None),
            },
            _ => return Ok(None),
        };
        *self = ahead;
        Ok(Some(expr))
    }

    fn sees_count(&self) -> bool {
        let mut ahead = *self;
        let named = ahead.word().is_some() && ahead.word().and_then(Unit::named).is_some();
        named || { *self }.number().is_some() || ["'", "(", "{"].iter().any(|s| self.sees(s))
    }

    fn interval(&mut self) -> Result<Expr, Error> {
        let (count, unit) = match self.binding(COMPARISON)? {
            Expr::Literal(Literal::Text(text)) => {
                let mut inside = Cursor::new(text.as_bytes(), None);
                let count = inside.literal()?.ok_or_else(|| inside.expected("a number"))?;
                let unit = inside.word().or_else(|| self.word()).and_then(Unit::named);
                (Expr::Literal(count), unit.filter(|_| inside.is_done()))
            }
            count => (count, self.word().and_then(Unit::named)),
        };
        let unit = unit.ok_or_else(|| self.expected("an interval with one unit before this"))?;
        Ok(Expr::call(format!("toInterval{unit:?}"), [count]))
    }
}
