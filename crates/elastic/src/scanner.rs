//! Reads JSON token by token, without copying. Numbers keep their text, so none is rounded twice.

use std::borrow::Cow;

use serde_json::{Map, Number, Value};

use crate::error::{Error, Result};

pub const MOST_DEPTH: usize = 100;

#[derive(Clone)]
pub enum Token<'a> {
    Null,
    Bool(bool),
    Number(&'a str),
    Text(Cow<'a, str>),
    /// Its members follow, from [`Scanner::key`].
    Object,
    /// Its items follow, from [`Scanner::has_item`].
    Array,
}

pub struct Scanner<'a> {
    text: &'a str,
    at: usize,
}

/// A whole JSON text.
pub fn parse(text: &str) -> Result<Value> {
    let mut scanner = Scanner::new(text);
    let first = scanner.token()?;
    let value = scanner.value(first, 0)?;
    scanner.end().map(|()| value)
}

/// How many of the first bytes are no quote, backslash or control character, at least.
#[inline]
fn plain_length(bytes: &[u8]) -> usize {
    const ONES: u64 = u64::MAX / 255;
    // Flags the first byte below the limit, and perhaps later ones.
    let below = |word: u64, limit: u64| word.wrapping_sub(ONES * limit) & !word & (ONES << 7);
    let words = bytes.as_chunks().0;
    for (position, word) in words.iter().enumerate() {
        let word = u64::from_le_bytes(*word);
        let equal = |byte: u8| below(word ^ (ONES * u64::from(byte)), 1);
        let flags = equal(b'"') | equal(b'\\') | below(word, b' '.into());
        if flags != 0 {
            return position * 8 + flags.trailing_zeros() as usize / 8;
        }
    }
    words.len() * 8
}

impl<'a> Scanner<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, at: 0 }
    }

    #[inline]
    pub fn token(&mut self) -> Result<Token<'a>> {
        let (token, word) = match self.peek() {
            b'"' => return self.string().map(Token::Text),
            b'-' | b'0'..=b'9' => return self.number().map(Token::Number),
            b'{' => (Token::Object, "{"),
            b'[' => (Token::Array, "["),
            b't' => (Token::Bool(true), "true"),
            b'f' => (Token::Bool(false), "false"),
            _ => (Token::Null, "null"),
        };
        if !self.text[self.at..].starts_with(word) {
            return Err(self.expected("a value"));
        }
        self.at += word.len();
        Ok(token)
    }

    /// The name of an object's next member, or `None` at its end.
    #[inline]
    pub fn key(&mut self, is_first: bool) -> Result<Option<Cow<'a, str>>> {
        if !self.has_more(is_first, b'}')? {
            return Ok(None);
        }
        if self.peek() != b'"' {
            return Err(self.expected("a name in double quotes"));
        }
        let key = self.string()?;
        if self.take(b':') { Ok(Some(key)) } else { Err(self.expected("a colon")) }
    }

    /// Takes an object's next name if it is written just as `key` is, with quotes and colon.
    #[inline]
    pub fn take_key(&mut self, is_first: bool, key: &str) -> bool {
        let after_comma = if is_first {
            Some(&self.text[self.at..])
        } else {
            self.text[self.at..].strip_prefix(',')
        };
        let rest =
            after_comma.and_then(|rest| rest.strip_prefix(' ').unwrap_or(rest).strip_prefix(key));
        rest.map(|rest| self.at = self.text.len() - rest.len()).is_some()
    }

    pub fn has_item(&mut self, is_first: bool) -> Result<bool> {
        self.has_more(is_first, b']')
    }

    pub fn end(&mut self) -> Result<()> {
        self.peek();
        if self.at == self.text.len() { Ok(()) } else { Err(self.expected("the end")) }
    }

    /// The value that starts with `token`.
    pub fn value(&mut self, token: Token<'a>, depth: usize) -> Result<Value> {
        if depth > MOST_DEPTH {
            return Err(Error::content(format!("JSON is nested more than {MOST_DEPTH} deep")));
        }
        Ok(match token {
            Token::Null => Value::Null,
            Token::Bool(flag) => flag.into(),
            Token::Text(text) => text.into_owned().into(),
            Token::Number(text) => {
                let whole = text.parse().ok().and_then(Number::from_i128);
                let number = whole.or_else(|| Number::from_f64(text.parse().ok()?));
                number.ok_or_else(|| self.expected("a finite number"))?.into()
            }
            Token::Array => {
                let mut items = Vec::new();
                while self.has_item(items.is_empty())? {
                    let token = self.token()?;
                    items.push(self.value(token, depth + 1)?);
                }
                items.into()
            }
            Token::Object => {
                let mut members = Map::new();
                while let Some(key) = self.key(members.is_empty())? {
                    if members.contains_key(&*key) {
                        return Err(Error::content(format!("Duplicate field '{key}'")));
                    }
                    let token = self.token()?;
                    members.insert(key.into_owned(), self.value(token, depth + 1)?);
                }
                members.into()
            }
        })
    }

    #[inline]
    fn has_more(&mut self, is_first: bool, close: u8) -> Result<bool> {
        if self.take(close) {
            Ok(false)
        } else if is_first || self.take(b',') {
            Ok(true)
        } else {
            Err(self.expected("a comma"))
        }
    }

    #[inline]
    fn byte(&self) -> u8 {
        self.text.as_bytes().get(self.at).copied().unwrap_or(0)
    }

    #[inline]
    fn peek(&mut self) -> u8 {
        while matches!(self.byte(), b' ' | b'\t' | b'\r' | b'\n') {
            self.at += 1;
        }
        self.byte()
    }

    #[inline]
    fn take(&mut self, wanted: u8) -> bool {
        self.peek();
        self.skip(wanted)
    }

    #[inline]
    fn skip(&mut self, wanted: u8) -> bool {
        // Adding the comparison's result to `at` instead is miscompiled by Rust 1.95 when optimised.
        if self.byte() != wanted {
            return false;
        }
        self.at += 1;
        true
    }

    #[inline]
    fn string(&mut self) -> Result<Cow<'a, str>> {
        let (bytes, start) = (self.text.as_bytes(), self.at);
        let (mut end, mut has_escapes) = (start + 1 + plain_length(&bytes[start + 1..]), false);
        loop {
            match bytes.get(end) {
                Some(b'"') => break,
                Some(b'\\') => (end, has_escapes) = (end + 2, true),
                Some(b' '..) => end += 1,
                _ => return Err(self.expected("a string that ends on its line")),
            }
        }
        self.at = end + 1;
        if !has_escapes {
            return Ok(Cow::Borrowed(&self.text[start + 1..end]));
        }
        let unescaped = serde_json::from_str::<String>(&self.text[start..=end]);
        unescaped.map(Cow::Owned).map_err(|_| self.expected("valid escapes in the string"))
    }

    #[inline]
    fn number(&mut self) -> Result<&'a str> {
        let start = self.at;
        self.skip(b'-');
        let (first, whole) = (self.byte(), self.digits());
        let mut is_valid = whole == 1 || whole > 1 && first != b'0';
        if self.byte() == b'.' {
            self.at += 1;
            is_valid &= self.digits() > 0;
        }
        if matches!(self.byte(), b'e' | b'E') {
            self.at += 1;
            let _ = self.skip(b'+') || self.skip(b'-');
            is_valid &= self.digits() > 0;
        }
        if is_valid { Ok(&self.text[start..self.at]) } else { Err(self.expected("a number")) }
    }

    #[inline]
    fn digits(&mut self) -> usize {
        let start = self.at;
        while self.byte().is_ascii_digit() {
            self.at += 1;
        }
        self.at - start
    }

    #[cold]
    fn expected(&self, what: &str) -> Error {
        let reason = format!("invalid JSON: expected {what} at byte {}", self.at);
        Error::new(400, "json_parse_exception", reason)
    }
}
