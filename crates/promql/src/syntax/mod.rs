//! Text to a syntax tree, by way of `promql-parser`.

mod screen;
mod token;

use promql_parser::parser::Expr;

use crate::Invalid;
pub use screen::Strings;

const MAX_QUERY_BYTES: usize = 256 << 10;

/// Every quoted string in the tree stands for one of the returned [`Strings`].
pub fn parse(text: &str) -> Result<(Expr, Strings), Invalid> {
    if text.len() > MAX_QUERY_BYTES {
        return Err(Invalid::TooLong { limit: MAX_QUERY_BYTES });
    }
    let (screened, strings) = screen::screen(text)?;
    Ok((promql_parser::parser::parse(&screened).map_err(Invalid::Syntax)?, strings))
}
