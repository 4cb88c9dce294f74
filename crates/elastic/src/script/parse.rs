//! From a script's text to its tree.

use super::{Script, bare};
use crate::error::{Error, Result};

const MOST_BYTES: usize = 4_096;
const MOST_DEPTH: usize = 64;
/// From the loosest to the tightest. Within a level, longer signs come first.
const LEVELS: [&[&str]; 6] =
    [&["||"], &["&&"], &["==", "!="], &["<=", ">=", "<", ">"], &["+", "-"], &["*", "/", "%"]];

impl Script {
    pub fn parse(text: &str, variables: &[String], parameters: &[(String, Self)]) -> Result<Self> {
        let mut parser = Parser { rest: bare(text), variables, parameters, depth: 0 };
        // Two minus signs decrement.
        let script =
            (text.len() <= MOST_BYTES && !text.contains("--")).then(|| parser.choice()).flatten();
        script.filter(|script| parser.rest.is_empty() && !script.is_boolean()).ok_or_else(|| {
            let (rest, variables) = (parser.rest, variables.join(", "));
            Error::script(format!(
                "compile error at [{rest:.40}]: a script may only be short arithmetic over \
                 [{variables}], with booleans and numbers kept apart, integers of 32 bits and no \
                 division of them that may be by zero"
            ))
        })
    }
}

struct Parser<'a> {
    rest: &'a str,
    variables: &'a [String],
    parameters: &'a [(String, Script)],
    depth: usize,
}

impl Parser<'_> {
    fn take(&mut self, sign: &str) -> bool {
        self.rest.strip_prefix(sign).map(|rest| self.rest = rest.trim_start()).is_some()
    }

    fn deeper(&mut self, parse: fn(&mut Self) -> Option<Script>) -> Option<Script> {
        self.depth = Some(self.depth + 1).filter(|depth| *depth < MOST_DEPTH)?;
        parse(self).inspect(|_| self.depth -= 1)
    }

    fn choice(&mut self) -> Option<Script> {
        let test = self.level(0)?;
        if !self.take("?") {
            return Some(test);
        }
        let then = self.deeper(Self::choice).filter(|_| self.take(":"))?;
        Script::choice(test, then, self.deeper(Self::choice)?)
    }

    fn level(&mut self, level: usize) -> Option<Script> {
        let Some(signs) = LEVELS.get(level) else { return self.deeper(Self::operand) };
        let mut left = self.level(level + 1)?;
        while let Some(sign) = signs.iter().find(|sign| self.take(sign)) {
            left = Script::binary(sign, left, self.level(level + 1)?)?;
        }
        Some(left)
    }

    fn operand(&mut self) -> Option<Script> {
        if self.take("-") {
            return Script::binary("*", Script::Whole(-1), self.deeper(Self::operand)?);
        }
        if self.take("(") {
            return self.choice().filter(|_| self.take(")"));
        }
        let end = self.rest.find(|c: char| !c.is_alphanumeric() && !"_.".contains(c));
        let word = &self.rest[..end.unwrap_or(self.rest.len())];
        if word.starts_with("Math.") && self.take(word) && self.take("(") {
            let first = self.choice()?;
            let call = if self.take(",") {
                Script::binary(word, first, self.choice()?)
            } else {
                Script::unary(word, first)
            };
            return call.filter(|_| self.take(")"));
        }
        let operand = match self.variables.iter().position(|name| name == word) {
            Some(position) => Script::Variable(position),
            None if word.starts_with(|first: char| first.is_ascii_digit()) => literal(word)?,
            None => self.parameters.iter().find(|(name, _)| name == word)?.1.clone(),
        };
        self.take(word).then_some(operand)
    }
}

/// A leading zero makes it octal. An integer beyond 32 bits does not compile.
fn literal(word: &str) -> Option<Script> {
    match word.as_bytes() {
        [b'0', b'0'..=b'9', ..] => i32::from_str_radix(word, 8).ok().map(Script::Whole),
        digits if digits.iter().all(u8::is_ascii_digit) => word.parse().ok().map(Script::Whole),
        [.., b'.'] => None,
        _ => word.parse().ok().map(Script::Number),
    }
}
