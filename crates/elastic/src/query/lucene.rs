//! `query_string`: Lucene's syntax, on structured fields.

use serde_json::Value as Json;

use super::strings::{Defaults, fuzzy, unescape, until};
use super::{End, Lowering, MOST_CLAUSES};
use crate::error::{Error, Result};
use crate::expr::Expr;
use crate::object::Object;

const MOST_DEPTH: usize = 50;

#[derive(Clone, Copy, PartialEq)]
enum Occur {
    Must,
    Should,
    MustNot,
}

pub fn lower(lowering: Lowering<'_>, body: &Json) -> Result<Expr> {
    let keys =
        "query default_field fields default_operator analyze_wildcard time_zone lenient boost";
    let options = Object::of("query_string", body, keys)?;
    let (text, fields, defaults) = Defaults::of(lowering, options)?;
    if text.replace(r"\\", "").contains(r"\u") {
        return Err(Error::unsupported("a Unicode escape in a query string"));
    }
    let mut parser = Parser { defaults, rest: text.trim_start(), clauses: 0 };
    if parser.rest.is_empty() {
        return Ok(Expr::Constant(false));
    }
    let test = parser.group(&fields, 0)?;
    if parser.rest.is_empty() { Ok(test) } else { Err(parser.stuck()) }
}

#[derive(Clone)]
struct Parser<'a> {
    defaults: Defaults<'a>,
    /// Never starts with a space.
    rest: &'a str,
    clauses: usize,
}

impl<'a> Parser<'a> {
    /// Lucene has no precedence: an operator only says whether its two neighbours are required.
    fn group(&mut self, fields: &[&str], depth: usize) -> Result<Expr> {
        let mut clauses: Vec<(Occur, Expr)> = Vec::new();
        while clauses.is_empty() || !self.rest.is_empty() && !self.rest.starts_with(')') {
            self.clauses += 1;
            if depth > MOST_DEPTH || self.clauses > MOST_CLAUSES {
                return Err(Error::query(format!(
                    "a query string has at most {MOST_CLAUSES} clauses, {MOST_DEPTH} deep"
                )));
            }
            let and = !clauses.is_empty() && (self.keyword("AND") || self.keyword("&&"));
            let or = !clauses.is_empty() && !and && (self.keyword("OR") || self.keyword("||"));
            match clauses.last_mut() {
                Some((occur @ Occur::Should, _)) if and => *occur = Occur::Must,
                Some((occur @ Occur::Must, _)) if or && self.defaults.requires_all => {
                    *occur = Occur::Should
                }
                _ => {}
            }
            let unmarked = self.rest.len();
            let occur = if self.keyword("NOT") || self.take("-") || self.take("!") {
                Occur::MustNot
            } else if self.take("+") && !self.defaults.requires_all
                || and
                || self.defaults.requires_all && !or
            {
                Occur::Must
            } else {
                Occur::Should
            };
            let words =
                (!and && !or && self.rest.len() == unmarked).then(|| self.words()).flatten();
            clauses.push((
                occur,
                match words {
                    Some(words) => self
                        .defaults
                        .test(fields, |tests| tests.one_of(&[words.as_str().into()]))?,
                    None => self.clause(fields, depth)?,
                },
            ));
        }
        let those = |wanted| {
            clauses
                .iter()
                .filter(|(occur, _)| *occur == wanted)
                .map(|(_, test)| test.clone())
                .collect()
        };
        Ok(self.defaults.lowering.combine(
            those(Occur::Must),
            those(Occur::Should),
            those(Occur::MustNot),
            0,
        ))
    }

    /// Plain words with only spaces between them are one value of a structured field.
    fn words(&mut self) -> Option<String> {
        let mut words = Vec::new();
        let mut ahead = self.clone();
        let mut rest = self.rest;
        while let Some(word) = ahead.term().filter(|word| !is_wild(word)) {
            let is_bound = ahead.rest.starts_with([':', '~', '^'])
                || ["AND", "OR", "&&", "||"].contains(&ahead.next_word());
            if is_bound {
                break;
            }
            words.push(unescape(word));
            rest = ahead.rest;
        }
        (words.len() > 1).then(|| self.rest = rest).map(|()| words.join(" "))
    }

    fn clause(&mut self, fields: &[&str], depth: usize) -> Result<Expr> {
        let mut ahead = self.clone();
        let named = ahead.term().filter(|_| ahead.take(":")).map(unescape);
        let own = Vec::from_iter(named.as_deref());
        let fields = if named.is_some() {
            self.rest = ahead.rest;
            &own
        } else {
            fields
        };
        let test = if self.take("(") {
            let group = self.group(fields, depth + 1)?;
            Some(group).filter(|_| self.take(")")).ok_or_else(|| self.stuck())?
        } else if self.rest.starts_with(['[', '{']) {
            self.range(fields)?
        } else if self.rest.starts_with('"') {
            let phrase = self.phrase().ok_or_else(|| self.stuck())?;
            self.value(fields, &phrase)?
        } else {
            let term = self.term().ok_or_else(|| self.stuck())?;
            self.single(fields, term)?
        };
        if self.take("^") && self.term().is_none_or(|boost| boost.parse::<f64>().is_err()) {
            return Err(self.stuck());
        }
        Ok(test)
    }

    fn single(&self, fields: &[&str], term: &str) -> Result<Expr> {
        let text = unescape(term);
        let end = |open: &str, closed: &str| {
            let (text, is_closed) = text
                .strip_prefix(closed)
                .map(|text| (text, true))
                .or(text.strip_prefix(open).map(|text| (text, false)))?;
            (!text.is_empty()).then(|| End { text: text.to_owned(), is_closed })
        };
        match fields {
            [] | ["*"] if term == "*" => Ok(Expr::Constant(true)),
            [name] if term == "*" => self.defaults.lowering.exists(name),
            _ if is_wild(term) => self.defaults.test(fields, |tests| tests.wildcard(term, false)),
            _ if end(">", ">=").or(end("<", "<=")).is_some() => {
                self.defaults.test(fields, |tests| tests.range(end(">", ">="), end("<", "<=")))
            }
            _ => self.value(fields, &text),
        }
    }

    fn value(&self, fields: &[&str], text: &str) -> Result<Expr> {
        match fields {
            ["_exists_"] => self.defaults.lowering.exists(text),
            _ => self.defaults.test(fields, |tests| tests.one_of(&[text.into()])),
        }
    }

    fn range(&mut self, fields: &[&str]) -> Result<Expr> {
        let includes_lower = self.take("[") || !self.take("{");
        let lower = self.range_end().filter(|_| self.take("TO")).ok_or_else(|| self.stuck())?;
        let upper = self.range_end().ok_or_else(|| self.stuck())?;
        let includes_upper = self.take("]");
        if !includes_upper && !self.take("}") {
            return Err(self.stuck());
        }
        let end =
            |text: &String, is_closed| (text != "*").then(|| End { text: text.clone(), is_closed });
        self.defaults.test(fields, |tests| {
            tests.range(end(&lower, includes_lower), end(&upper, includes_upper))
        })
    }

    fn range_end(&mut self) -> Option<String> {
        if self.rest.starts_with('"') {
            return self.phrase();
        }
        let text = until(self.rest, |c| c.is_whitespace() || c == ']' || c == '}');
        self.take(text);
        (!text.is_empty()).then(|| unescape(text))
    }

    fn take(&mut self, text: &str) -> bool {
        self.rest.strip_prefix(text).map(|rest| self.rest = rest.trim_start()).is_some()
    }

    fn keyword(&mut self, word: &str) -> bool {
        self.next_word() == word && self.take(word)
    }

    fn next_word(&self) -> &'a str {
        until(self.rest, |c| c.is_whitespace() || "!():^[]\"{}~/".contains(c))
    }

    /// Still escaped.
    fn term(&mut self) -> Option<&'a str> {
        let word = self.next_word();
        let is_operator =
            word.starts_with(['+', '-']) || ["AND", "OR", "NOT", "&&", "||"].contains(&word);
        (!word.is_empty() && !is_operator && self.take(word)).then_some(word)
    }

    fn phrase(&mut self) -> Option<String> {
        self.rest = self.rest.strip_prefix('"')?;
        let text = until(self.rest, |c| c == '"');
        self.rest = &self.rest[text.len()..];
        self.take("\"").then(|| unescape(text))
    }

    fn stuck(&self) -> Error {
        match self.rest.chars().next() {
            Some('/') => Error::unsupported("a regular expression in a query string"),
            Some('~') => fuzzy(),
            Some(_) => {
                Error::query(format!("Failed to parse the query string at [{:.40}]", self.rest))
            }
            None => Error::query("Failed to parse the query string: it ends too soon"),
        }
    }
}

fn is_wild(term: &str) -> bool {
    term.replace("\\\\", "").replace("\\*", "").replace("\\?", "").contains(['*', '?'])
}
