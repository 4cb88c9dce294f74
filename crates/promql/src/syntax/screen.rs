//! Rewrites a query into text that `promql-parser` reads as Prometheus would read the original.
//!
//! Left to itself, the parser compiles patterns in another dialect than RE2, looks for escapes in
//! raw strings, refuses `offset 0s` and `1_000`, drops the parts of a duration that overflow,
//! panics on `[1e30]`, and recurses as deep as the query nests.

use panewise_model::Duration;
use promql_parser::util::{parse_duration, parse_str_radix, unquote_string};

use super::token::{Kind, first_token};
use crate::Invalid;

const MAX_DEPTH: usize = 256;
/// Prometheus keeps durations as 64-bit nanoseconds.
const MAX_DURATION_SECS: f64 = i64::MAX as f64 / 1e9;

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

pub fn screen(text: &str) -> Result<(String, Strings), Invalid> {
    let mut screen = Screen::default();
    let mut rest = text;
    while let Some((kind, token)) = first_token(rest, screen.in_brackets)? {
        rest = &rest[token.len()..];
        if kind != Kind::Blank {
            screen.take(kind, token)?;
            screen.previous = token;
            screen.out.push(' ');
        }
    }
    Ok((screen.out, screen.strings))
}

#[derive(Default)]
struct Screen<'a> {
    out: String,
    strings: Strings,
    depth: Depth,
    previous: &'a str,
    in_braces: bool,
    in_brackets: bool,
    /// Whether the last token ended an expression, so that a word here is an operator or a modifier.
    after_operand: bool,
    after_offset: bool,
}

impl Screen<'_> {
    fn take(&mut self, kind: Kind, token: &str) -> Result<(), Invalid> {
        let is = |word: &str| token.eq_ignore_ascii_case(word);
        let after_offset = std::mem::take(&mut self.after_offset);
        let after_operand = std::mem::take(&mut self.after_operand);
        match (kind, token) {
            (Kind::Quoted, _) => return self.lift(token),
            (Kind::Numeric, _) => {
                self.after_operand = true;
                let number = number(token, self.in_brackets || after_offset)?;
                self.out.push_str(&format!("{number:?}"));
                return Ok(());
            }
            (_, "=~" | "!~" | "!=") if self.in_braces => {
                self.out.push('=');
                return Ok(());
            }
            (_, "{" | "}") => (self.in_braces, self.after_operand) = (token == "{", token == "}"),
            _ if self.in_braces => {}
            (_, "+" | "-") if after_offset => {
                self.after_offset = true;
                self.depth.operate()?;
            }
            (Kind::Word, _) if is("inf") || is("nan") => {
                if after_offset {
                    return Err(Invalid::syntax("duration out of range"));
                }
                self.after_operand = true;
            }
            (Kind::Word, _) | (_, "(" | "+" | "-" | "*" | "/" | "%" | "^")
                if self.in_brackets || (after_offset && !after_operand) =>
            {
                return Err(not_a_duration(kind, token));
            }
            (Kind::Word, _)
                if after_operand && self.previous != ")" && (is("anchored") || is("smoothed")) =>
            {
                return Err(Invalid::Experimental(format!("the modifier `{token}`")));
            }
            (Kind::Word, _) if is("offset") => {
                (self.after_offset, self.after_operand) = (true, !after_operand);
            }
            (Kind::Word, _) if ["and", "or", "unless", "atan2"].into_iter().any(is) => {
                // Where an operand is due, the word is a metric's name.
                self.after_operand = !after_operand;
                self.depth.operate()?;
            }
            (Kind::Word, _) => self.after_operand = true,
            (_, "</" | ">/") => return Err(Invalid::NativeHistograms("a trim operator")),
            (_, "(") => self.depth.open()?,
            (_, ")") => {
                self.depth.close();
                self.after_operand = true;
            }
            (_, "[") => self.in_brackets = true,
            (_, "]") => {
                (self.in_brackets, self.after_operand) = (false, true);
                self.depth.operate()?;
            }
            (_, "," | ":" | "@") => {}
            _ => self.depth.operate()?,
        }
        self.out.push_str(token);
        Ok(())
    }

    fn lift(&mut self, quoted: &str) -> Result<(), Invalid> {
        let text = unquote_string(quoted).map_err(|_| {
            Invalid::syntax(format!("a bad escape, a line break or invalid UTF-8 in {quoted}"))
        })?;
        self.out.push_str(&format!("\"{}\"", self.strings.0.len()));
        let (is_pattern, negated) = (self.previous.ends_with('~'), self.previous.starts_with('!'));
        self.strings.0.push(Lifted { text, is_pattern, negated });
        self.after_operand = true;
        Ok(())
    }
}

fn not_a_duration(kind: Kind, token: &str) -> Invalid {
    if kind == Kind::Word
        && !matches!(&*token.to_lowercase(), "step" | "range" | "min_of" | "max_of")
    {
        return Invalid::syntax(format!("unexpected {token:?}, expected a duration"));
    }
    Invalid::Experimental("arithmetic in a duration".into())
}

/// The value of a number, or of a duration in seconds.
fn number(token: &str, is_duration: bool) -> Result<f64, Invalid> {
    let digits = token.replace('_', "");
    let has_radix = digits.contains(['x', 'X']) || digits.bytes().all(|b| b.is_ascii_digit());
    let plain = if has_radix { parse_str_radix(&digits).ok() } else { digits.parse().ok() };
    let value = plain.or_else(|| duration_secs(token)).filter(|value| value.is_finite());
    match value {
        None => Err(Invalid::syntax(format!("bad number or duration syntax: {token:?}"))),
        Some(secs) if secs > MAX_DURATION_SECS && (is_duration || plain.is_none()) => {
            Err(Invalid::syntax("duration out of range"))
        }
        Some(value) => Ok(value),
    }
}

fn duration_secs(token: &str) -> Option<f64> {
    // The parser knows which units may follow which, and the model adds them up without loss.
    let units = token.split(|c: char| c.is_ascii_digit()).filter(|unit| !unit.is_empty());
    parse_duration(&units.flat_map(|unit| ["1", unit]).collect::<String>()).ok()?;
    Some(token.parse::<Duration>().ok()?.secs_f64())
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
