//! What `query_string` and `simple_query_string` share: their options, and escapes.

use super::{Lowering, Tests};
use crate::date::Zone;
use crate::error::{Error, Result};
use crate::expr::Expr;
use crate::object::{Object, strings_of};

/// How the terms of a query string are read.
#[derive(Clone, Copy)]
pub struct Defaults<'a> {
    pub lowering: Lowering<'a>,
    zone: Zone,
    pub requires_all: bool,
    is_lenient: bool,
}

impl<'a> Defaults<'a> {
    /// With the query's text, and the fields of the terms that name none.
    pub fn of(
        lowering: Lowering<'a>,
        options: Object<'a>,
    ) -> Result<(&'a str, Vec<&'a str>, Self)> {
        let text = options.required_text("query")?;
        let listed = options.read("fields", strings_of)?;
        let fields = listed.unwrap_or(options.text("default_field")?.into_iter().collect());
        let defaults = Self {
            lowering,
            zone: Zone::of(options)?,
            requires_all: options.word("default_operator", &["and", "or"])? == Some("and"),
            is_lenient: options.flag("lenient")? == Some(true),
        };
        Ok((text, fields, defaults))
    }

    pub fn test(&self, fields: &[&str], test: impl Fn(Tests<'_>) -> Result<Expr>) -> Result<Expr> {
        if fields.is_empty() || fields.iter().any(|name| name.contains(['*', '^'])) {
            return Err(Error::unsupported(
                "each term needs one field, as in [level:error] or from [fields], since full-text search of all fields",
            ));
        }
        let on = |name: &&str| match self
            .lowering
            .on(name, |tests| test(Tests { zone: self.zone, ..tests }))
        {
            // Only a value of the wrong type is forgiven.
            Err(error) if self.is_lenient && error.kind != "illegal_argument_exception" => {
                Ok(Expr::Constant(false))
            }
            outcome => outcome,
        };
        Ok(Expr::any(fields.iter().map(on).collect::<Result<Vec<_>>>()?))
    }
}

/// Up to the first unescaped character that `ends` it.
pub fn until(text: &str, mut ends: impl FnMut(char) -> bool) -> &str {
    let mut is_escaped = false;
    let end = text.find(|c| {
        let was_escaped = std::mem::replace(&mut is_escaped, false);
        is_escaped = c == '\\' && !was_escaped;
        !was_escaped && ends(c)
    });
    &text[..end.unwrap_or(text.len())]
}

pub fn unescape(text: &str) -> String {
    let mut rest = text.chars();
    std::iter::from_fn(|| rest.next().and_then(|c| if c == '\\' { rest.next() } else { Some(c) }))
        .collect()
}

pub fn fuzzy() -> Error {
    Error::unsupported("a fuzzy or proximity search")
}
