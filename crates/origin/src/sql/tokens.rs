//! SQL as nested tokens that know their place in the text, so that it can be cut and not respelled.
//!
//! Anything that the two dialects might read otherwise than this does makes a text unreadable.

use std::ops::Range;

const MOST_DEPTH: usize = 32;
const OPERATOR_BYTES: &[u8] = b"+-*/<>=~!@#%^&|?:";

#[derive(Clone, Copy, PartialEq)]
pub enum Flavor {
    Postgres,
    ClickHouse,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Word,
    QuotedName,
    Text,
    Number,
    Symbol,
    Round,
    Square,
}

#[derive(Debug)]
pub struct Token<'a> {
    pub kind: Kind,
    source: &'a str,
    range: Range<usize>,
    /// Of brackets.
    pub inner: Vec<Token<'a>>,
}

pub type Tokens<'t> = &'t [Token<'t>];

impl<'a> Token<'a> {
    pub fn text(&self) -> &'a str {
        &self.source[self.range.clone()]
    }

    /// Takes keywords or symbols, with spaces between them.
    pub fn is(&self, any_of: &str) -> bool {
        matches!(self.kind, Kind::Word | Kind::Symbol)
            && any_of.split(' ').any(|word| self.text().eq_ignore_ascii_case(word))
    }

    /// What is between its quotes.
    pub fn content(&self) -> &'a str {
        let text = self.text();
        &text[1..text.len() - 1]
    }

    /// As the origin's catalog spells it.
    pub fn name(&self, flavor: Flavor) -> Option<String> {
        match (self.kind, flavor) {
            (Kind::Word, Flavor::Postgres) => Some(self.text().to_ascii_lowercase()),
            (Kind::Word, Flavor::ClickHouse) => Some(self.text().to_owned()),
            (Kind::QuotedName, _) => Some(self.content().to_owned()),
            _ => None,
        }
    }
}

pub fn range(tokens: Tokens<'_>) -> Range<usize> {
    let ends = tokens.first().zip(tokens.last());
    ends.map_or(0..0, |(first, last)| first.range.start..last.range.end)
}

pub fn text<'a>(tokens: &[Token<'a>]) -> &'a str {
    tokens.first().map_or("", |first| &first.source[range(tokens)])
}

pub fn list(tokens: Tokens<'_>) -> Vec<Tokens<'_>> {
    tokens.split(|token| token.is(",")).filter(|item| !item.is_empty()).collect()
}

/// The tokens themselves, and those inside each pair of brackets.
pub fn levels(tokens: Tokens<'_>) -> Vec<Tokens<'_>> {
    let nested = tokens.iter().filter(|token| !token.inner.is_empty());
    [tokens].into_iter().chain(nested.flat_map(|token| levels(&token.inner))).collect()
}

/// Whether they differ only in spacing, and in how names are quoted.
pub fn are_same(a: Tokens<'_>, b: Tokens<'_>, flavor: Flavor) -> bool {
    let is_same = |(a, b): (&Token<'_>, &Token<'_>)| match (a.name(flavor), a.kind) {
        (Some(name), _) => Some(name) == b.name(flavor),
        (_, Kind::Round | Kind::Square) => a.kind == b.kind && are_same(&a.inner, &b.inner, flavor),
        _ => a.text() == b.text(),
    };
    a.len() == b.len() && a.iter().zip(b).all(is_same)
}

/// That part of `source`, with other texts for some ranges inside it, which do not overlap.
pub fn edited(source: &str, part: Range<usize>, edits: &[(Range<usize>, String)]) -> String {
    let is_inside = |range: &Range<usize>| part.start <= range.start && range.end <= part.end;
    let mut edits = Vec::from_iter(edits.iter().filter(|(range, _)| is_inside(range)));
    edits.sort_by_key(|(range, _)| (range.start, range.end));
    let (mut out, mut done) = (String::new(), part.start);
    for (range, text) in edits {
        out.extend([&source[done..range.start], " ", text, " "]);
        done = range.end;
    }
    out + &source[done..part.end]
}

pub fn read(source: &str, flavor: Flavor) -> Option<Vec<Token<'_>>> {
    Reader { source, flavor, at: 0 }.until(None, 0)
}

struct Reader<'a> {
    source: &'a str,
    flavor: Flavor,
    at: usize,
}

impl<'a> Reader<'a> {
    fn rest(&self) -> &'a [u8] {
        &self.source.as_bytes()[self.at..]
    }

    fn skip_while(&mut self, holds: impl Fn(&[u8]) -> bool) {
        while !self.rest().is_empty() && holds(self.rest()) {
            self.at += 1;
        }
    }

    fn until(&mut self, close: Option<u8>, depth: usize) -> Option<Vec<Token<'a>>> {
        let mut tokens = Vec::new();
        let is_of_word = |rest: &[u8]| rest[0].is_ascii_alphanumeric() || rest[0] == b'_';
        loop {
            self.skip_blanks()?;
            let (start, first, mut inner) = (self.at, self.rest().first().copied(), Vec::new());
            if first == close {
                self.at += usize::from(close.is_some());
                return Some(tokens);
            }
            self.at += 1;
            let kind = match first? {
                open @ (b'(' | b'[') if depth < MOST_DEPTH => {
                    let (kind, close) =
                        if open == b'(' { (Kind::Round, b')') } else { (Kind::Square, b']') };
                    inner = self.until(Some(close), depth + 1)?;
                    kind
                }
                quote @ (b'\'' | b'"' | b'`') => self.quoted(quote)?,
                b',' | b'.' | b';' => Kind::Symbol,
                b'0'..=b'9' => {
                    self.skip_while(|rest| is_of_word(rest) || rest[0] == b'.');
                    Kind::Number
                }
                byte if is_of_word(&[byte]) => {
                    self.skip_while(is_of_word);
                    Kind::Word
                }
                byte if OPERATOR_BYTES.contains(&byte) => {
                    let opens_comment =
                        |rest: &[u8]| rest.starts_with(b"--") || rest.starts_with(b"/*");
                    self.skip_while(|rest| {
                        OPERATOR_BYTES.contains(&rest[0]) && !opens_comment(rest)
                    });
                    let symbol = &self.source[start..self.at];
                    // Two more kinds of comment, and an operator that binds more loosely than AND.
                    let is_odd = symbol.contains(['#', '?']) || symbol.contains("//");
                    (self.flavor == Flavor::Postgres || !is_odd).then_some(Kind::Symbol)?
                }
                _ => return None,
            };
            tokens.push(Token { kind, source: self.source, range: start..self.at, inner });
        }
    }

    fn skip_blanks(&mut self) -> Option<()> {
        loop {
            self.skip_while(|rest| rest[0].is_ascii_whitespace());
            let rest = self.source.get(self.at..)?;
            let (comment, is_plain) = if rest.starts_with("--") {
                let line = rest.split('\n').next()?;
                (line.len(), !line.trim_end().contains('\r'))
            } else if let Some(inside) = rest.strip_prefix("/*") {
                let end = inside.find("*/")?;
                (end + 4, !inside[..=end].contains("/*"))
            } else {
                return Some(());
            };
            self.at += is_plain.then_some(comment)?;
        }
    }

    fn quoted(&mut self, quote: u8) -> Option<Kind> {
        let before = self.source.as_bytes()[..self.at - 1].last();
        // In PostgreSQL a prefix, such as E, may give backslashes a meaning.
        let has_prefix = before.is_some_and(|byte| byte.is_ascii_alphabetic() || *byte == b'&');
        let is_text = quote == b'\'';
        loop {
            match (self.rest(), self.flavor) {
                ([], _) => return None,
                ([b'\\', ..], _) if !is_text || has_prefix => return None,
                ([b'\\', _, ..], Flavor::ClickHouse) => self.at += 2,
                ([a, b, ..], _) if *a == quote && *b == quote => self.at += is_text.then_some(2)?,
                ([byte, ..], _) if *byte == quote => break,
                _ => self.at += 1,
            }
        }
        self.at += 1;
        Some(if is_text { Kind::Text } else { Kind::QuotedName })
    }
}
