//! Rewrites a query into text that `promql-parser` reads as Prometheus would read the original.
//!
//! Left to itself, the parser compiles patterns in another dialect than RE2, looks for escapes in
//! raw strings, refuses `offset 0s` and `1_000`, drops the parts of a duration that overflow,
//! panics on `[1e30]`, lacks the trim operators and arithmetic in durations,
//! and recurses as deep as the query nests.

use promql_parser::util::unquote_string;

use super::duration::{DurationReader, Extent, number};
use super::token::{Kind, first_token};
use crate::Invalid;

pub const MAX_DEPTH: usize = 256;
/// The modifiers of a binary operator that take parentheses.
const MODIFIERS: [&str; 7] =
    ["on", "ignoring", "group_left", "group_right", "fill", "fill_left", "fill_right"];

/// The query's strings. The parser sees only each one's position, which no bare name looks like.
#[derive(Default)]
pub struct Strings(Vec<Lifted>);

struct Lifted {
    text: String,
    is_pattern: bool,
    negated: bool,
}

impl Strings {
    fn find(&self, parsed: &str) -> Option<&Lifted> {
        self.0.get(parsed.parse::<usize>().ok()?)
    }

    /// What the query said, where the parser reports a name or a string.
    pub fn text<'a>(&'a self, parsed: &'a str) -> &'a str {
        self.find(parsed).map_or(parsed, |lifted| &lifted.text)
    }

    /// Whether a matcher's value followed `=~` or `!~`. The parser sees every matcher as `=`.
    pub fn is_pattern(&self, parsed: &str) -> bool {
        self.find(parsed).is_some_and(|lifted| lifted.is_pattern)
    }

    /// Whether a matcher's value followed `!=` or `!~`.
    pub fn is_negated(&self, parsed: &str) -> bool {
        self.find(parsed).is_some_and(|lifted| lifted.negated)
    }
}

#[derive(Default)]
pub struct Screened {
    pub text: String,
    pub strings: Strings,
    /// For each `<` and `>` in the text, whether it stands for a trim operator.
    pub trims: Vec<bool>,
    /// Whether some duration depends on a part of the extent that is not known.
    pub is_open: bool,
}

pub fn screen(text: &str, extent: Extent) -> Result<Screened, Invalid> {
    let mut screen = Screen::default();
    let mut rest = text;
    while let Some((kind, token)) = first_token(rest, screen.in_brackets)? {
        rest = &rest[token.len()..];
        if kind == Kind::Blank {
            continue;
        }
        let is_offset =
            screen.after_operand && !screen.in_braces && token.eq_ignore_ascii_case("offset");
        screen.take(kind, token)?;
        screen.previous = token;
        screen.out.text.push(' ');
        if is_offset || screen.in_brackets && matches!(token, "[" | ":") {
            let mut reader = DurationReader::new(rest, extent);
            let secs = if is_offset { Some(reader.offset()?) } else { reader.in_brackets()? };
            screen.out.text.extend(secs.map(|secs| format!("{secs:?} ")));
            screen.out.is_open |= reader.is_open;
            (rest, screen.after_operand) = (reader.rest, true);
        }
    }
    Ok(screen.out)
}

#[derive(Default)]
struct Screen<'a> {
    out: Screened,
    depth: Depth,
    previous: &'a str,
    in_braces: bool,
    in_brackets: bool,
    /// Inside the parentheses of one of the [`MODIFIERS`], after which an operand is still due.
    in_modifier: bool,
    /// Whether the last token ended an expression, so that a word here is an operator or a modifier.
    after_operand: bool,
}

impl Screen<'_> {
    fn take(&mut self, kind: Kind, token: &str) -> Result<(), Invalid> {
        let is = |word: &str| token.eq_ignore_ascii_case(word);
        let after_operand = std::mem::take(&mut self.after_operand);
        match (kind, token) {
            (Kind::Quoted, _) => return self.lift(token),
            (Kind::Numeric, _) => {
                self.after_operand = true;
                let number = number(token)?;
                self.out.text.push_str(&format!("{number:?}"));
                return Ok(());
            }
            (_, "=~" | "!~" | "!=") if self.in_braces => {
                self.out.text.push('=');
                return Ok(());
            }
            (_, "{" | "}") => (self.in_braces, self.after_operand) = (token == "{", token == "}"),
            _ if self.in_braces => {}
            (Kind::Word, _)
                if after_operand && self.previous != ")" && (is("anchored") || is("smoothed")) =>
            {
                return Err(Invalid::Experimental(format!("the modifier `{token}`")));
            }
            (Kind::Word, _) if is("bool") && matches!(self.previous, "</" | ">/") => {
                return Err(Invalid::syntax(
                    "bool modifier can only be used on comparison operators",
                ));
            }
            (Kind::Word, _) if ["and", "or", "unless", "atan2"].into_iter().any(is) => {
                // Where an operand is due, the word is a metric's name.
                self.after_operand = !after_operand;
                self.depth.operate()?;
            }
            (Kind::Word, _) => {
                self.after_operand = !["bool", "group_left", "group_right"].into_iter().any(is);
            }
            (_, "<" | ">" | "</" | ">/") => {
                self.out.trims.push(token.ends_with('/'));
                self.out.text.push_str(&token[..1]);
                return self.depth.operate();
            }
            (_, "(") => {
                self.in_modifier =
                    MODIFIERS.iter().any(|it| self.previous.eq_ignore_ascii_case(it));
                self.depth.open()?;
            }
            (_, ")") => {
                self.depth.close();
                self.after_operand = !std::mem::take(&mut self.in_modifier);
            }
            (_, "[") => self.in_brackets = true,
            (_, "]") => {
                (self.in_brackets, self.after_operand) = (false, true);
                self.depth.operate()?;
            }
            (_, "," | ":" | "@") => {}
            _ => self.depth.operate()?,
        }
        self.out.text.push_str(token);
        Ok(())
    }

    fn lift(&mut self, quoted: &str) -> Result<(), Invalid> {
        let text = unquote_string(quoted).map_err(|_| {
            Invalid::syntax(format!("a bad escape, a line break or invalid UTF-8 in {quoted}"))
        })?;
        self.out.text.push_str(&format!("\"{}\"", self.out.strings.0.len()));
        let (is_pattern, negated) = (self.previous.ends_with('~'), self.previous.starts_with('!'));
        self.out.strings.0.push(Lifted { text, is_pattern, negated });
        self.after_operand = true;
        Ok(())
    }
}

/// An upper bound on the depth of the syntax tree: each operator may lie above all its neighbours.
#[derive(Default)]
struct Depth {
    enclosing: Vec<Level>,
    level: Level,
}

#[derive(Default)]
struct Level {
    /// The operators and parentheses so far in the levels that enclose this one.
    above: usize,
    operators: usize,
    deepest_parenthesis: usize,
}

impl Depth {
    fn operate(&mut self) -> Result<(), Invalid> {
        self.level.operators += 1;
        self.check()
    }

    fn open(&mut self) -> Result<(), Invalid> {
        let inner =
            Level { above: self.level.above + self.level.operators + 1, ..Level::default() };
        self.enclosing.push(std::mem::replace(&mut self.level, inner));
        self.check()
    }

    fn close(&mut self) {
        if let Some(outer) = self.enclosing.pop() {
            let inner = std::mem::replace(&mut self.level, outer);
            let depth = 1 + inner.operators + inner.deepest_parenthesis;
            self.level.deepest_parenthesis = self.level.deepest_parenthesis.max(depth);
        }
    }

    fn check(&self) -> Result<(), Invalid> {
        let Level { above, operators, deepest_parenthesis } = self.level;
        if above + operators + deepest_parenthesis > MAX_DEPTH {
            return Err(Invalid::TooDeep { limit: MAX_DEPTH });
        }
        Ok(())
    }
}
