//! The tests of a `WHERE` clause that a dashboard's variable may have written.

use super::block::Block;
use super::tokens::{self, Flavor, Kind, Token, Tokens};
use crate::tables::{Literal, Test};

/// `column = literal`, or `column IN (literal, …)`.
pub fn read<'t>(block: &Block<'t>, test: Tokens<'t>, flavor: Flavor) -> Option<Test> {
    let (column, rest) = block.column(test, flavor)?;
    let values = match rest {
        [operator, value] if operator.is("=") => vec![literal(value)?],
        [operator, list] if operator.is("in") && list.kind == Kind::Round => {
            let items = list.inner.split(|token| token.is(","));
            let values = items.map(|item| if let [value] = item { literal(value) } else { None });
            values.collect::<Option<_>>()?
        }
        _ => return None,
    };
    Some(Test { column: column.name(flavor)?, values, text: tokens::text(test).to_owned() })
}

/// What Grafana puts in place of a test when all values are picked.
pub fn is_always_true(test: Tokens<'_>) -> bool {
    matches!(test, [one, operator, other] if operator.is("=") && one.text() == "1" && other.text() == "1")
}

fn literal(token: &Token<'_>) -> Option<Literal> {
    match token.kind {
        Kind::Number => Some(Literal { content: token.text().to_owned(), is_quoted: false }),
        Kind::Text if !token.text().contains('\\') => {
            Some(Literal { content: token.content().replace("''", "'"), is_quoted: true })
        }
        _ => None,
    }
}
