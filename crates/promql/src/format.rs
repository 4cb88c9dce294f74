//! A query laid out for reading.

use crate::{Error, Query};

/// The parser library misreads some text (see `syntax`), so a query that would not mean the same
/// afterwards is returned as it came.
pub fn format(text: &str) -> Result<String, Error> {
    let meaning = |text: &str| Query::parse(text).map(|query| format!("{query:?}"));
    let original = meaning(text)?;
    let formatted = promql_parser::parser::parse(text).ok().map(|parsed| parsed.prettify());
    let is_faithful = |formatted: &String| meaning(formatted).is_ok_and(|new| new == original);
    Ok(formatted.filter(is_faithful).unwrap_or_else(|| text.trim().to_owned()))
}
