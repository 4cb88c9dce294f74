//! Just enough of PromQL's lexical structure to tell strings, numbers and nesting apart.

use crate::Invalid;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// White space or a comment.
    Blank,
    Quoted,
    /// A number or a duration.
    Numeric,
    Word,
    Symbol,
}

/// The kind and the text of the first token of `rest`; `None` at the end.
pub fn first_token(rest: &str, in_brackets: bool) -> Result<Option<(Kind, &str)>, Invalid> {
    let until = |stops: &dyn Fn(char) -> bool| rest.find(stops).unwrap_or(rest.len());
    let in_word = |c: char| c.is_ascii_alphanumeric() || c == '_' || (c == ':' && !in_brackets);
    let (kind, length) = match *rest.as_bytes() {
        [] => return Ok(None),
        [b'#', ..] => (Kind::Blank, until(&|c| c == '\n' || c == '\r')),
        [first, ..] if first.is_ascii_whitespace() => {
            (Kind::Blank, until(&|c| !c.is_ascii_whitespace()))
        }
        [quote @ (b'"' | b'\'' | b'`'), ..] => (Kind::Quoted, quoted_length(rest, quote)?),
        [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => (Kind::Numeric, numeric_length(rest)),
        [first, ..] if in_word(first.into()) => (Kind::Word, until(&|c| !in_word(c))),
        [b'=' | b'!', b'=' | b'~', ..] | [b'<' | b'>', b'=' | b'/', ..] => (Kind::Symbol, 2),
        _ => (Kind::Symbol, rest.ceil_char_boundary(1)),
    };
    Ok(Some((kind, &rest[..length])))
}

fn quoted_length(rest: &str, quote: u8) -> Result<usize, Invalid> {
    let mut bytes = rest.bytes().enumerate().skip(1);
    while let Some((position, byte)) = bytes.next() {
        if byte == quote {
            return Ok(position + 1);
        }
        if byte == b'\\' && quote != b'`' {
            bytes.next();
        }
    }
    Err(Invalid::syntax("unterminated quoted string"))
}

fn numeric_length(rest: &str) -> usize {
    let bytes = rest.as_bytes();
    let hexadecimal = matches!(bytes, [b'0', b'x' | b'X', ..]);
    let continues = |at: usize| match bytes[at] {
        b'+' | b'-' => !hexadecimal && bytes[at - 1].eq_ignore_ascii_case(&b'e'),
        byte => byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'.',
    };
    (1..bytes.len()).find(|at| !continues(*at)).unwrap_or(bytes.len())
}
