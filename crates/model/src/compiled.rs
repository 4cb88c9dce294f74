//! Users' regular expressions, compiled within one budget for the whole process.
//!
//! A few bytes of text can compile to megabytes, and whatever keeps queries counts only their text.
//! So nothing but this module holds a compiled form for long. One that it drops is compiled again
//! when it is next used.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError, RwLock, Weak};

use regex::{Error, Regex, RegexBuilder};

const MOST_KEPT_BYTES: usize = 256 << 20;
/// Well within that, or a query's expressions would drop each other at every value.
pub const MOST_QUERY_BYTES: usize = MOST_KEPT_BYTES / 2;
const SMALLEST_AUTOMATON: usize = 32 << 10;
const LARGEST_AUTOMATON: usize = 10 << 20;
/// Plain text takes a little less, so it fits at the first try.
const BYTES_A_CHARACTER: usize = 64;
const LARGEST_SEARCH_CACHE: usize = 2 << 20;
/// The `regex` crate's own limit on the further automaton that it builds where there are groups.
const ONE_PASS_BYTES: usize = 1 << 20;

/// Oldest first, each with its bytes.
static KEPT: Mutex<VecDeque<(Arc<Regex>, usize)>> = Mutex::new(VecDeque::new());

/// A valid expression in the syntax of the `regex` crate, which itself holds only its text.
#[derive(Debug)]
pub struct SharedRegex {
    source: Box<str>,
    bytes: usize,
    compiled: RwLock<Weak<Regex>>,
}

impl SharedRegex {
    pub fn new(source: &str) -> Result<Self, Error> {
        let (regex, bytes) = kept(source)?;
        Ok(Self { source: source.into(), bytes, compiled: RwLock::new(Arc::downgrade(&regex)) })
    }

    /// What it counts as in the budget.
    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    /// To be held for one piece of work, and not kept.
    pub fn compiled(&self) -> Arc<Regex> {
        let known = self.compiled.read().unwrap_or_else(PoisonError::into_inner).upgrade();
        known.unwrap_or_else(|| {
            let (regex, _) = kept(&self.source).expect("it has compiled before");
            *self.compiled.write().unwrap_or_else(PoisonError::into_inner) = Arc::downgrade(&regex);
            regex
        })
    }
}

fn kept(source: &str) -> Result<(Arc<Regex>, usize), Error> {
    let all = || KEPT.lock().unwrap_or_else(PoisonError::into_inner);
    let known = all().iter().find(|(regex, _)| regex.as_str() == source).cloned();
    if let Some(known) = known {
        return Ok(known);
    }
    let (regex, bytes) = compile(source)?;
    let (regex, mut all) = (Arc::new(regex), all());
    let mut total = bytes + all.iter().map(|(_, bytes)| bytes).sum::<usize>();
    while total > MOST_KEPT_BYTES
        && let Some((_, freed)) = all.pop_front()
    {
        total -= freed;
    }
    all.push_back((Arc::clone(&regex), bytes));
    Ok((regex, bytes))
}

/// The `regex` crate does not tell a size, so that is taken from the first limit that it meets.
fn compile(source: &str) -> Result<(Regex, usize), Error> {
    let mut limit = (source.len() * BYTES_A_CHARACTER).clamp(SMALLEST_AUTOMATON, LARGEST_AUTOMATON);
    loop {
        let cache = (limit * 8).min(LARGEST_SEARCH_CACHE);
        let mut builder = RegexBuilder::new(source);
        match builder.octal(true).size_limit(limit).dfa_size_limit(cache).build() {
            Err(Error::CompiledTooBig(_)) if limit < LARGEST_AUTOMATON => {
                limit = (limit * 4).min(LARGEST_AUTOMATON);
            }
            Err(error) => return Err(error),
            Ok(regex) => {
                // There is an automaton for each direction. A search notes each group at each state.
                let groups = regex.captures_len() - 1;
                let one_pass = if groups > 0 { ONE_PASS_BYTES } else { 0 };
                return match source.len() + limit * (2 + groups) + one_pass + cache {
                    bytes if bytes <= MOST_QUERY_BYTES => Ok((regex, bytes)),
                    _ => Err(Error::CompiledTooBig(MOST_QUERY_BYTES)),
                };
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn expressions_that_are_held_past_the_budget_are_dropped_and_still_match() {
        let first = SharedRegex::new("^first.*").unwrap();
        let compiled = Arc::downgrade(&first.compiled());
        let flood = (0..MOST_KEPT_BYTES / ONE_PASS_BYTES).map(|number| format!("(a){number}"));
        let held = Vec::from_iter(flood.map(|source| SharedRegex::new(&source).unwrap()));
        assert!(compiled.upgrade().is_none());
        assert!(first.compiled().is_match("first one") && held[0].compiled().is_match("a0"));
    }

    #[test]
    fn an_expression_counts_by_its_compiled_size() {
        let bytes = |source: &str| SharedRegex::new(source).map(|regex| regex.bytes());
        assert!(bytes("5..").unwrap() < 400 << 10);
        assert!(bytes(r"\pL{20}").unwrap() > 2 << 20);
        assert!(bytes(&"(a)".repeat(2_000)).is_err());
    }
}
