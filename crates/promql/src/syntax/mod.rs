//! Text to a syntax tree, by way of `promql-parser`.

mod duration;
mod screen;
mod sites;
mod token;
pub mod trim;

use promql_parser::parser::Expr;

use crate::Invalid;
pub use duration::Extent;
use screen::Screened;
pub use screen::Strings;
pub use sites::{Site, Sites};

const MAX_QUERY_BYTES: usize = 256 << 10;

/// Every quoted string in the tree stands for one of the returned [`Strings`].
pub fn parse(text: &str) -> Result<(Expr, Strings), Invalid> {
    parse_within(text, Extent::default()).map(|(expr, strings, _)| (expr, strings))
}

/// Also says whether the tree has placeholders, for durations that need more of the extent.
pub fn parse_within(text: &str, extent: Extent) -> Result<(Expr, Strings, bool), Invalid> {
    if text.len() > MAX_QUERY_BYTES {
        return Err(Invalid::TooLong { limit: MAX_QUERY_BYTES });
    }
    let Screened { text, strings, trims, is_open } = screen::screen(text, extent)?;
    let mut expr = promql_parser::parser::parse(&text).map_err(Invalid::Syntax)?;
    trim::restore(&mut expr, &mut trims.into_iter());
    Ok((expr, strings, is_open))
}

/// The operands, in the order in which they are written.
pub fn children(expr: &Expr) -> Vec<&Expr> {
    match expr {
        Expr::Aggregate(aggregate) => {
            aggregate.param.as_deref().into_iter().chain([&*aggregate.expr]).collect()
        }
        Expr::Binary(binary) => vec![&binary.lhs, &binary.rhs],
        Expr::Call(call) => call.args.args.iter().map(Box::as_ref).collect(),
        Expr::Paren(paren) => vec![&paren.expr],
        Expr::Subquery(subquery) => vec![&subquery.expr],
        Expr::Unary(unary) => vec![&unary.expr],
        _ => Vec::new(),
    }
}
