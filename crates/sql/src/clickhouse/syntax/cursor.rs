//! Reads tokens on demand, since an `INSERT` is followed by data that is no SQL.

use std::borrow::Cow;
use std::collections::HashMap;

use crate::Error;

/// The values of `{name:Type}`, by name.
pub type Parameters = HashMap<String, String>;

const MAX_DEPTH: usize = 100;
const MAX_CLAUSE_ITEMS: usize = 2000;
/// ClickHouse's own default.
const MAX_QUERY_BYTES: usize = 256 << 10;

#[derive(Clone, Copy)]
pub struct Cursor<'a> {
    text: &'a [u8],
    /// The end of the last token read.
    at: usize,
    /// Where the text that counts against the length limit starts.
    counted_from: usize,
    pub(super) depth: usize,
    pub(super) parameters: Option<&'a Parameters>,
}

fn is_word_part(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a [u8], parameters: Option<&'a Parameters>) -> Self {
        Self { text, at: 0, counted_from: 0, depth: 0, parameters }
    }

    pub fn position(&self) -> usize {
        self.at
    }

    /// Lets the length limit apply to each value of an insert rather than to all of them.
    pub fn restart_count(&mut self) {
        self.counted_from = self.at;
    }

    /// The text from the next token on.
    fn ahead(&self) -> &'a [u8] {
        let mut rest = &self.text[self.at..];
        loop {
            rest = rest.trim_ascii_start();
            let end = match rest {
                [b'-', b'-', ..] | [b'#', b' ' | b'!', ..] => {
                    rest.iter().position(|byte| *byte == b'\n').or(Some(rest.len()))
                }
                [b'/', b'*', inside @ ..] => {
                    inside.windows(2).position(|pair| pair == b"*/").map(|at| at + 4)
                }
                _ => None,
            };
            let Some(end) = end else { return rest };
            rest = &rest[end..];
        }
    }

    fn advance_to(&mut self, rest: &[u8]) {
        self.at = self.text.len() - rest.len();
    }

    pub fn is_done(&self) -> bool {
        self.ahead().is_empty()
    }

    pub fn expected(&self, what: &str) -> Error {
        let ahead = self.ahead();
        let position = self.text.len() - ahead.len() + 1;
        let found = match String::from_utf8_lossy(&ahead[..ahead.len().min(30)]) {
            found if found.is_empty() => "the end".to_owned(),
            found => format!("{found:?}"),
        };
        Error::Syntax(format!("expected {what} at position {position}, but found {found}"))
    }

    pub(super) fn descend(&mut self) -> Result<(), Error> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(Error::Limit(format!("the query nests deeper than {MAX_DEPTH} levels")));
        }
        if self.at - self.counted_from > MAX_QUERY_BYTES {
            return Err(Error::Limit(format!("the query is longer than {MAX_QUERY_BYTES} bytes")));
        }
        Ok(())
    }

    pub fn sees(&self, tokens: &str) -> bool {
        { *self }.take(tokens)
    }

    /// Reads all of these keywords and symbols, which spaces separate, or none.
    pub fn take(&mut self, tokens: &str) -> bool {
        let mut ahead = *self;
        for token in tokens.as_bytes().split(|byte| *byte == b' ') {
            let Some((found, rest)) = ahead.ahead().split_at_checked(token.len()) else {
                return false;
            };
            let in_word = |byte: Option<&u8>| byte.is_some_and(|byte| is_word_part(*byte));
            if !found.eq_ignore_ascii_case(token) || in_word(token.last()) && in_word(rest.first())
            {
                return false;
            }
            ahead.advance_to(rest);
        }
        *self = ahead;
        true
    }

    pub fn expect(&mut self, tokens: &str) -> Result<(), Error> {
        if self.take(tokens) { Ok(()) } else { Err(self.expected(tokens)) }
    }

    pub fn take_any(&mut self, choices: &[&'static str]) -> Option<&'static str> {
        choices.iter().copied().find(|choice| self.take(choice))
    }

    /// Names a clause that ClickHouse has and Panewise lacks, if one comes next.
    pub(super) fn refuse(&mut self, clauses: &[&'static str]) -> Result<(), Error> {
        self.take_any(clauses).map_or(Ok(()), |clause| Err(Error::unsupported(clause)))
    }

    pub fn word(&mut self) -> Option<&'a str> {
        let ahead = self.ahead();
        ahead.first().filter(|first| is_word_part(**first) && !first.is_ascii_digit())?;
        let length = ahead.iter().take_while(|byte| is_word_part(**byte)).count();
        self.advance_to(&ahead[length..]);
        str::from_utf8(&ahead[..length]).ok()
    }

    /// The text of what starts as a number does, with its sign.
    pub fn number(&mut self) -> Option<&'a str> {
        let ahead = self.ahead();
        let mut length = usize::from(ahead.first() == Some(&b'-'));
        if !matches!(ahead[length..], [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..]) {
            return None;
        }
        while let Some(&byte) = ahead.get(length) {
            let after_exponent = || ahead[length - 1] | 0x20 == b'e' && !ahead.starts_with(b"0x");
            if !(is_word_part(byte) || byte == b'.' || b"+-".contains(&byte) && after_exponent()) {
                break;
            }
            length += 1;
        }
        self.advance_to(&ahead[length..]);
        str::from_utf8(&ahead[..length]).ok()
    }

    pub fn quoted(&mut self, quote: u8) -> Result<Option<Cow<'a, str>>, Error> {
        let Some(inside) = self.ahead().strip_prefix(&[quote]) else { return Ok(None) };
        let (mut length, mut plain) = (0, true);
        loop {
            match inside.get(length..) {
                Some([first, second, ..])
                    if *first == b'\\' || *first == quote && *second == quote =>
                {
                    (length, plain) = (length + 2, false);
                }
                Some([first, ..]) if *first == quote => break,
                Some([_, ..]) => length += 1,
                _ => return Err(self.expected("a closing quote for the text")),
            }
        }
        let text = if plain {
            str::from_utf8(&inside[..length]).ok().map(Cow::Borrowed)
        } else {
            let mut bytes = Vec::with_capacity(length);
            unescape(&inside[..length], Some(quote), &mut bytes);
            String::from_utf8(bytes).ok().map(Cow::Owned)
        };
        let text = text.ok_or_else(|| self.expected("text in UTF-8"))?;
        self.advance_to(&inside[length + 1..]);
        Ok(Some(text))
    }

    pub fn string(&mut self) -> Result<String, Error> {
        self.quoted(b'\'')?.map(Cow::into_owned).ok_or_else(|| self.expected("a string"))
    }

    pub(super) fn quoted_name(&mut self) -> Result<Option<String>, Error> {
        let mut ahead = *self;
        if let (true, Some(name), true) =
            (ahead.take("{"), ahead.word(), ahead.take(": Identifier }"))
        {
            *self = ahead;
            return self.parameter(name).map(|name| Some(name.to_owned()));
        }
        let quote = if self.sees("`") { b'`' } else { b'"' };
        Ok(self.quoted(quote)?.map(Cow::into_owned))
    }

    pub fn name(&mut self) -> Result<String, Error> {
        let name = self.quoted_name()?.or_else(|| self.word().map(str::to_owned));
        name.ok_or_else(|| self.expected("a name"))
    }

    pub(super) fn parameter(&self, name: &str) -> Result<&'a str, Error> {
        let value = self.parameters.and_then(|parameters| parameters.get(name));
        let missing = || Error::Invalid(format!("the query parameter {name} has no value"));
        value.map(String::as_str).ok_or_else(missing)
    }

    /// The items of a clause.
    pub fn list<T>(
        &mut self,
        mut item: impl FnMut(&mut Self) -> Result<T, Error>,
    ) -> Result<Vec<T>, Error> {
        let mut items = vec![item(self)?];
        while self.take(",") {
            if items.len() == MAX_CLAUSE_ITEMS {
                return Err(Error::Limit(format!("a clause lists over {MAX_CLAUSE_ITEMS} items")));
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// A list that may be empty or end in a comma, up to and with its closing bracket.
    pub fn list_until<T>(
        &mut self,
        close: &str,
        mut item: impl FnMut(&mut Self) -> Result<T, Error>,
    ) -> Result<Vec<T>, Error> {
        let mut items = Vec::new();
        while !self.take(close) {
            items.push(item(self)?);
            if !self.take(",") && !self.sees(close) {
                return Err(self.expected(&format!("a comma or {close}")));
            }
        }
        Ok(items)
    }
}

/// Undoes backslash escapes, and the doubling of `quote`.
pub fn unescape(mut text: &[u8], quote: Option<u8>, out: &mut Vec<u8>) {
    let hex = |digit: u8| char::from(digit).to_digit(16).unwrap_or_default() as u8;
    loop {
        let (byte, length) = match *text {
            [] => return,
            [b'\\', b'x', high, low, ..] if high.is_ascii_hexdigit() && low.is_ascii_hexdigit() => {
                (hex(high) << 4 | hex(low), 4)
            }
            [b'\\', escaped, ..] => match escaped {
                b'0' => (0, 2),
                b'a' => (7, 2),
                b'b' => (8, 2),
                b't' => (9, 2),
                b'n' => (10, 2),
                b'v' => (11, 2),
                b'f' => (12, 2),
                b'r' => (13, 2),
                b'e' => (27, 2),
                b'\\' | b'\'' | b'"' | b'`' | b'/' | b'=' | ..b' ' => (escaped, 2),
                // The backslash stays, for the sake of LIKE and regular expressions.
                _ => (b'\\', 1),
            },
            [first, second, ..] if Some(first) == quote && second == first => (first, 2),
            [byte, ..] => (byte, 1),
        };
        out.push(byte);
        text = &text[length..];
    }
}
