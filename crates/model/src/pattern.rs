//! Whole-value regular expressions in RE2's syntax.

use std::cmp::Ordering;
use std::collections::{HashMap, HashSet};
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use regex_syntax::ast::parse::ParserBuilder;
use regex_syntax::ast::{AssertionKind, Ast};
use serde::{Deserialize, Serialize};

use crate::compiled::{MOST_QUERY_BYTES, SharedRegex};
use crate::re2::{from_re2, from_re2_without_captures};

/// Matches a whole value; `.` also matches a newline. Compared by its text.
#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Pattern {
    text: Arc<str>,
    matcher: Arc<Matcher>,
}

enum Matcher {
    /// What a dashboard's variable with several values becomes.
    Listed(HashSet<Box<str>>),
    Regex(SharedRegex),
}

/// Those of one query, within its limit. Each is read once, since a dashboard's variable is
/// repeated in every selector.
#[derive(Default)]
pub struct Patterns {
    tests: HashMap<String, Pattern>,
    capturing: HashMap<String, Arc<SharedRegex>>,
    bytes: usize,
}

#[derive(Debug, thiserror::Error)]
#[error("invalid regular expression {text:?}: {cause}")]
pub struct InvalidPattern {
    text: String,
    cause: String,
}

impl Pattern {
    pub fn new(text: &str) -> Result<Self, InvalidPattern> {
        let (translated, mut values) = (from_re2_without_captures(text), HashSet::new());
        let matcher = match list(&parse(text, &translated)?, &mut values) {
            Some(()) => Matcher::Listed(values),
            None => Matcher::Regex(anchored(text, &translated)?),
        };
        Ok(Self { text: text.into(), matcher: Arc::new(matcher) })
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn matches(&self, value: &str) -> bool {
        match &*self.matcher {
            Matcher::Listed(values) => values.contains(value),
            Matcher::Regex(regex) => regex.compiled().is_match(value),
        }
    }
}

impl Patterns {
    pub fn test(&mut self, text: &str) -> Result<Pattern, InvalidPattern> {
        if let Some(known) = self.tests.get(text) {
            return Ok(known.clone());
        }
        let pattern = Pattern::new(text)?;
        if let Matcher::Regex(regex) = &*pattern.matcher {
            self.count(text, regex)?;
        }
        self.tests.insert(text.to_owned(), pattern.clone());
        Ok(pattern)
    }

    /// It matches what the [`Pattern`] does, and tells what its groups have matched.
    pub fn capturing(&mut self, text: &str) -> Result<Arc<SharedRegex>, InvalidPattern> {
        if let Some(known) = self.capturing.get(text) {
            return Ok(Arc::clone(known));
        }
        let translated = from_re2(text);
        parse(text, &translated)?;
        let regex = Arc::new(anchored(text, &translated)?);
        self.count(text, &regex)?;
        self.capturing.insert(text.to_owned(), Arc::clone(&regex));
        Ok(regex)
    }

    fn count(&mut self, text: &str, regex: &SharedRegex) -> Result<(), InvalidPattern> {
        self.bytes += regex.bytes();
        if self.bytes > MOST_QUERY_BYTES {
            let most = MOST_QUERY_BYTES >> 20;
            return Err(invalid(text, format!("those of one query may compile to {most} MiB")));
        }
        Ok(())
    }
}

fn invalid(text: &str, cause: impl ToString) -> InvalidPattern {
    InvalidPattern { text: text.to_owned(), cause: cause.to_string() }
}

fn parse(text: &str, translated: &str) -> Result<Ast, InvalidPattern> {
    let mut parser = ParserBuilder::new().octal(true).build();
    parser.parse(translated).map_err(|error| invalid(text, error.kind()))
}

/// It must have parsed alone, or `a)|(b` would escape the anchors.
fn anchored(text: &str, translated: &str) -> Result<SharedRegex, InvalidPattern> {
    SharedRegex::new(&format!("^(?s:{translated})$")).map_err(|error| invalid(text, error))
}

/// Adds the values that it matches, if it only lists them.
fn list(ast: &Ast, values: &mut HashSet<Box<str>>) -> Option<()> {
    let is_anchor =
        |part: &Ast, kind: AssertionKind| matches!(part, Ast::Assertion(it) if it.kind == kind);
    let mut parts = match ast {
        Ast::Group(group) if group.flags().is_none_or(|flags| flags.items.is_empty()) => {
            return list(&group.ast, values);
        }
        Ast::Alternation(ways) => return ways.asts.iter().try_for_each(|way| list(way, values)),
        Ast::Concat(parts) => parts.asts.as_slice(),
        Ast::Empty(_) => &[],
        Ast::Literal(_) => std::slice::from_ref(ast),
        _ => return None,
    };
    if let [first, rest @ ..] = parts
        && is_anchor(first, AssertionKind::StartLine)
    {
        parts = rest;
    }
    if let [rest @ .., last] = parts
        && is_anchor(last, AssertionKind::EndLine)
    {
        parts = rest;
    }
    if let [group @ Ast::Group(_)] = parts {
        return list(group, values);
    }
    let character = |part: &Ast| if let Ast::Literal(it) = part { Some(it.c) } else { None };
    values.insert(parts.iter().map(character).collect::<Option<String>>()?.into());
    Some(())
}

impl fmt::Debug for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Pattern").field(&self.text).finish()
    }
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
            let found = Pattern::new(pattern).unwrap().matches(value);
            assert_eq!(found, matches, "{pattern} on {value}");
        }
    }

    #[test]
    fn a_list_matches_what_its_regular_expression_does() {
        let lists = ["", "a|", r"(a\.b|\x62|é)", "^(a|ab)$", "^a$|^$", "((a)|(?P<n>b))", r"\(a\)"];
        let others = ["a.b", "(?i)a|b", "(?i:a)", "a|(?i)b", "(a|b)b", "a^b", "$a", "(a)?"];
        for text in lists.into_iter().chain(others) {
            let pattern = Pattern::new(text).unwrap();
            let is_listed = matches!(*pattern.matcher, Matcher::Listed(_));
            assert_eq!(is_listed, lists.contains(&text), "{text}");
            let regex = Patterns::default().capturing(text).unwrap().compiled();
            for value in ["", "a", "A", "b", "B", "ab", "a.b", "axb", "é", "a\n", "(a)"] {
                assert_eq!(pattern.matches(value), regex.is_match(value), "{text} on {value:?}");
            }
        }
    }

    #[test]
    fn a_pattern_cannot_close_its_anchors() {
        assert!(Pattern::new("a)|(b").is_err());
        assert!(Patterns::default().capturing("a)|(b").is_err());
    }
}
