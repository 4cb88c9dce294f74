//! The way back from an expression's text. It reads only what is printed, not all of SQL.

use super::{Expr, FUNCTIONS, OPS};
use crate::value::{Value, number};

const MOST_DEPTH: usize = 400;

pub fn parse(text: &str) -> Option<Expr> {
    let mut parser = Parser { rest: text, depth: 0 };
    parser.expression().filter(|_| parser.rest.is_empty())
}

struct Parser<'a> {
    rest: &'a str,
    depth: usize,
}

impl Parser<'_> {
    fn take(&mut self, text: &str) -> bool {
        self.rest.strip_prefix(text).map(|rest| self.rest = rest).is_some()
    }

    fn expression(&mut self) -> Option<Expr> {
        if self.take("NOT ") {
            return Some(Expr::IsFalse(self.operand()?.into()));
        }
        let first = self.operand()?;
        for (word, join) in [(" AND ", Expr::All as fn(_) -> _), (" OR ", Expr::Any)] {
            if self.take(word) {
                return Some(join([vec![first], self.list(word, Self::operand)?].concat()));
            }
        }
        let first = Box::new(first);
        Some(if self.take(" IS NOT NULL") {
            Expr::Exists(first)
        } else if self.take(" IS NOT TRUE") {
            Expr::Not(first)
        } else if self.take(" IN (") {
            Expr::In(first, self.list(", ", Self::literal).filter(|_| self.take(")"))?)
        } else if self.take(" LIKE ") {
            let pattern = self.quoted('\'')?;
            let prefix =
                pattern.strip_suffix('%').filter(|prefix| !prefix.contains(['%', '_', '\\']));
            Expr::StartsWith(first, prefix?.to_owned())
        } else if let Some((op, _)) = OPS.iter().find(|(_, sign)| self.take(&format!(" {sign} "))) {
            Expr::Compare(first, *op, self.literal()?)
        } else {
            *first
        })
    }

    fn list<T>(&mut self, separator: &str, item: fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.take(separator) {
            items.push(item(self)?);
        }
        Some(items)
    }

    fn operand(&mut self) -> Option<Expr> {
        self.depth = Some(self.depth + 1).filter(|depth| *depth < MOST_DEPTH)?;
        let operand = match self.rest.chars().next()? {
            '(' if self.take("(") => self.expression().filter(|_| self.take(")"))?,
            '"' => Expr::Column(self.quoted('"')?),
            'a'..='z' => match self.word().as_str() {
                name if self.take("(") => {
                    let (function, _) = FUNCTIONS.iter().find(|(_, known)| *known == name)?;
                    Expr::Call(
                        *function,
                        self.list(", ", Self::operand).filter(|_| self.take(")"))?,
                    )
                }
                name => name.parse().map_or_else(|_| Expr::Column(name.to_owned()), Expr::Constant),
            },
            _ => Expr::Literal(self.literal()?),
        };
        self.depth -= 1;
        Some(operand)
    }

    fn literal(&mut self) -> Option<Value> {
        if self.rest.starts_with('\'') {
            return Some(Value::Text(self.quoted('\'')?.into()));
        }
        number(&self.word())
    }

    fn word(&mut self) -> String {
        let (word, rest) =
            self.rest.split_at(self.rest.find([' ', ',', '(', ')']).unwrap_or(self.rest.len()));
        self.rest = rest;
        word.to_owned()
    }

    fn quoted(&mut self, quote: char) -> Option<String> {
        let mut pieces = Vec::new();
        while let Some(inside) = self.rest.strip_prefix(quote) {
            let (piece, rest) = inside.split_once(quote)?;
            pieces.push(piece);
            self.rest = rest;
        }
        (!pieces.is_empty()).then(|| pieces.join(&quote.to_string()))
    }
}
