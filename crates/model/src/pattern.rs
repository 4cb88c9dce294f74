//! Whole-value regular expressions in RE2's syntax.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use regex::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize};

/// Matches a whole value; `.` also matches a newline. Compared by its text.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Pattern {
    text: Arc<str>,
    // Shared, because a cloned `Regex` starts with cold caches.
    regex: Arc<Regex>,
}

#[derive(Debug, thiserror::Error)]
#[error("invalid regular expression {text:?}: {cause}")]
pub struct InvalidPattern {
    text: String,
    cause: String,
}

impl Pattern {
    pub fn new(text: &str) -> Result<Self, InvalidPattern> {
        let invalid = |cause: String| InvalidPattern { text: text.to_owned(), cause };
        let translated = from_re2(text);
        // Parsed alone first, so that `a)|(b` cannot escape the anchors.
        let mut parser = regex_syntax::ast::parse::ParserBuilder::new().octal(true).build();
        parser.parse(&translated).map_err(|error| invalid(error.kind().to_string()))?;
        let regex = RegexBuilder::new(&format!("^(?s:{translated})$")).octal(true).build();
        let regex = regex.map_err(|error| invalid(error.to_string()))?;
        Ok(Self { text: text.into(), regex: Arc::new(regex) })
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn regex(&self) -> &Regex {
        &self.regex
    }
}

/// Rewrites the places where RE2 and the `regex` crate read the same text differently.
pub fn from_re2(pattern: &str) -> String {
    let mut out = String::with_capacity(pattern.len());
    let mut rest = pattern;
    while let Some(c) = take_char(&mut rest) {
        match c {
            '\\' => translate_escape(&mut rest, &mut out),
            '[' => translate_class(&mut rest, &mut out),
            '{' if !starts_repetition(rest) => out.extend(['\\', c]),
            _ => out.push(c),
        }
    }
    out
}

/// Takes what follows a backslash.
fn translate_escape(rest: &mut &str, out: &mut String) {
    match take_char(rest) {
        Some('d') => out.push_str("[0-9]"),
        Some('D') => out.push_str("[^0-9]"),
        Some('w') => out.push_str("[0-9A-Za-z_]"),
        Some('W') => out.push_str("[^0-9A-Za-z_]"),
        Some('s') => out.push_str(r"[\t\n\f\r ]"),
        Some('S') => out.push_str(r"[^\t\n\f\r ]"),
        Some(boundary @ ('b' | 'B')) => out.push_str(&format!(r"(?-u:\{boundary})")),
        Some('Q') => {
            let (literal, tail) = rest.split_once(r"\E").unwrap_or((rest, ""));
            out.push_str(&regex::escape(literal));
            *rest = tail;
        }
        Some(literal @ ('<' | '>')) => out.push(literal),
        escaped => {
            out.extend(['\\'].into_iter().chain(escaped));
            let leading = |most, is_part: fn(&u8) -> bool| {
                rest.bytes().take(most).take_while(is_part).count()
            };
            let length = match escaped {
                Some('p' | 'P' | 'x') if rest.starts_with('{') => through(rest, "}"),
                Some('p' | 'P') => leading(1, u8::is_ascii_alphabetic),
                Some('x') => leading(2, u8::is_ascii_hexdigit),
                Some('0'..='7') => leading(2, |byte| matches!(byte, b'0'..=b'7')),
                _ => 0,
            };
            copy(length, rest, out);
        }
    }
}

/// Takes what follows a `[`. RE2 has no nested classes and no set operators.
fn translate_class(rest: &mut &str, out: &mut String) {
    let character = |rest: &mut &str, out: &mut String| match take_char(rest) {
        Some('\\') => translate_escape(rest, out),
        Some(c) => out.push_str(&regex::escape(c.encode_utf8(&mut [0; 4]))),
        None => {}
    };
    out.push('[');
    copy(usize::from(rest.starts_with('^')), rest, out);
    // A `]` that comes first is a member.
    while !rest.is_empty() {
        match rest.as_bytes() {
            [b'[', b':', ..] if rest.contains(":]") => copy(through(rest, ":]"), rest, out),
            [b'\\', set, ..] if b"dDwWsSpP".contains(set) => character(rest, out),
            _ => {
                character(rest, out);
                if rest.starts_with('-') && !rest.starts_with("-]") {
                    copy(1, rest, out);
                    character(rest, out);
                }
            }
        }
        if rest.starts_with(']') {
            return copy(1, rest, out);
        }
    }
}

/// The length up to the end of `close`, or 0 without one.
fn through(rest: &str, close: &str) -> usize {
    rest.find(close).map_or(0, |at| at + close.len())
}

fn copy(length: usize, rest: &mut &str, out: &mut String) {
    out.push_str(&rest[..length]);
    *rest = &rest[length..];
}

fn take_char(rest: &mut &str) -> Option<char> {
    let mut chars = rest.chars();
    let first = chars.next();
    *rest = chars.as_str();
    first
}

/// Whether the text after a `{` reads `n}`, `n,}` or `n,m}`. Any other brace is a literal.
fn starts_repetition(rest: &str) -> bool {
    let digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    rest.split_once('}').is_some_and(|(inside, _)| {
        let (least, most) = inside.split_once(',').unwrap_or((inside, ""));
        !least.is_empty() && digits(least) && digits(most)
    })
}

impl TryFrom<String> for Pattern {
    type Error = InvalidPattern;

    fn try_from(text: String) -> Result<Self, InvalidPattern> {
        Self::new(&text)
    }
}

impl From<Pattern> for String {
    fn from(pattern: Pattern) -> Self {
        pattern.text().to_owned()
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl Eq for Pattern {}

impl Ord for Pattern {
    fn cmp(&self, other: &Self) -> Ordering {
        self.text.cmp(&other.text)
    }
}

impl PartialOrd for Pattern {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Hash for Pattern {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.text.hash(state);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_mean_what_they_mean_in_re2() {
        for (pattern, value, matches) in [
            ("a|b", "ab", false),
            (".*", "two\nlines", true),
            (r"\d+", "٣", false),
            (r"[\w-]+", "é", false),
            (r"[\w-]+", "a-1", true),
            ("/users/{id}", "/users/{id}", true),
            ("a{2}", "aa", true),
            ("a{,2}", "a{,2}", true),
            (r"\Qa.b\E.", "a.bc", true),
            (r"\Qa.b\E.", "axbc", false),
            ("[a&&b]", "&", true),
            ("[--9]+", "1.5", true),
            (r"[\--9]+", "1.5", true),
            ("[+--]", ",", true),
            ("[a-c--9]", ".", true),
            (r"[\x61-\x63--9]", ".", true),
            (r"[\d-z]", "a", false),
            (r"[\pL-z]", "-", true),
            ("[]-a]", "^", true),
            ("[^]]", "]", false),
            ("[a-]", "-", true),
            ("[[a]", "[", true),
            ("[]a]", "]", true),
            ("[[:alpha:]]", "x", true),
            (r"\<\p{Greek}\>", "<α>", true),
        ] {
            let regex = Pattern::new(pattern).unwrap();
            assert_eq!(regex.regex().is_match(value), matches, "{pattern} on {value}");
        }
    }

    #[test]
    fn a_pattern_cannot_close_its_anchors() {
        assert!(Pattern::new("a)|(b").is_err());
    }
}
