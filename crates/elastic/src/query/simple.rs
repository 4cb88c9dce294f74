//! `simple_query_string`, on structured fields. Nothing in it is a syntax error.

use serde_json::Value as Json;

use super::strings::{Defaults, fuzzy, unescape, until};
use super::{Lowering, escape_wildcards, least_of};
use crate::error::{Error, Result};
use crate::expr::Expr;
use crate::object::{Object, text_of};

const MOST_BYTES: usize = 32_000;
/// Each group nests, and so does each change from one operator to the other.
const MOST_NESTINGS: usize = 100;

/// Operators have no precedence: each joins all that came before it with what follows.
enum Tree {
    Term(Expr),
    /// With whether all must hold.
    Chain(Vec<Expr>, bool),
}

struct Parser<'a> {
    defaults: Defaults<'a>,
    fields: Vec<&'a str>,
    nestings: usize,
}

pub fn lower(lowering: Lowering<'_>, body: &Json) -> Result<Expr> {
    let keys = "query fields default_operator minimum_should_match analyze_wildcard lenient boost";
    let options = Object::of("simple_query_string", body, keys)?;
    let (text, fields, defaults) = Defaults::of(lowering, options)?;
    if text.len() > MOST_BYTES {
        return Err(Error::query(format!("a simple query string has at most {MOST_BYTES} bytes")));
    }
    if text.trim() == "*" {
        return Ok(Expr::Constant(true));
    }
    let (required, optional) = match (Parser { defaults, fields, nestings: 0 }).group(text)? {
        None => return Ok(Expr::Constant(false)),
        Some(Tree::Term(test)) => return Ok(test),
        Some(Tree::Chain(tests, true)) => (tests, Vec::new()),
        Some(Tree::Chain(tests, false)) => (Vec::new(), tests),
    };
    let least =
        options.read("minimum_should_match", |json| least_of(optional.len(), &text_of(json)?))?;
    Ok(lowering.combine(required, optional, Vec::new(), least.unwrap_or(0)))
}

impl Tree {
    fn test(self) -> Expr {
        match self {
            Self::Term(test) => test,
            Self::Chain(tests, true) => Expr::all(tests),
            Self::Chain(tests, false) => Expr::any(tests).gathered(),
        }
    }
}

impl Parser<'_> {
    fn group(&mut self, mut rest: &str) -> Result<Option<Tree>> {
        let (mut tree, mut operator, mut previous, mut is_negated) =
            (None::<Tree>, None, None, false);
        while let Some(first) = rest.chars().next() {
            let negates = std::mem::take(&mut is_negated);
            if first == '(' {
                self.nest()?;
            }
            let (length, branch) = match first {
                '-' => {
                    is_negated = !negates;
                    (1, None)
                }
                '+' | '|' => {
                    operator = operator.or(tree.as_ref().map(|_| first == '+'));
                    (1, None)
                }
                '(' | '"' => match enclosed(rest) {
                    None => (1, None),
                    Some("") => {
                        operator = None;
                        (2, None)
                    }
                    Some(inside) if first == '(' => (inside.len() + 2, self.group(inside)?),
                    Some(phrase) if rest[phrase.len() + 2..].starts_with('~') => {
                        return Err(fuzzy());
                    }
                    Some(phrase) => (phrase.len() + 2, Some(self.value(phrase)?)),
                },
                _ => match until(rest, |next| "\"|+() \t\n\r".contains(next)) {
                    "" => (1, None),
                    term => (term.len(), Some(self.term(term)?)),
                },
            };
            rest = &rest[length..];
            let Some(branch) = branch else { continue };
            let branch =
                if negates { Tree::Chain(vec![branch.test().negated()], false) } else { branch };
            let requires_all = operator.take().unwrap_or(self.defaults.requires_all);
            tree = Some(match tree {
                None => branch,
                Some(Tree::Chain(mut tests, _)) if previous == Some(requires_all) => {
                    tests.push(branch.test());
                    Tree::Chain(tests, requires_all)
                }
                Some(earlier) => {
                    self.nest()?;
                    previous = Some(requires_all);
                    Tree::Chain(vec![earlier.test(), branch.test()], requires_all)
                }
            });
        }
        Ok(tree)
    }

    fn nest(&mut self) -> Result<()> {
        self.nestings += 1;
        let refusal = || {
            Error::query(format!(
                "a simple query string has at most {MOST_NESTINGS} groups and changes of operator"
            ))
        };
        (self.nestings <= MOST_NESTINGS).then_some(()).ok_or_else(refusal)
    }

    fn term(&self, term: &str) -> Result<Tree> {
        if (1..term.len()).contains(&until(term, |next| next == '~').len()) {
            return Err(fuzzy());
        }
        let is_unescaped = |prefix: &&str| {
            !prefix.is_empty()
                && (prefix.len() - prefix.trim_end_matches('\\').len()).is_multiple_of(2)
        };
        let Some(prefix) = term.strip_suffix('*').filter(is_unescaped) else {
            return self.value(term);
        };
        let pattern = escape_wildcards(&unescape(prefix)) + "*";
        self.defaults.test(&self.fields, |tests| tests.wildcard(&pattern, false)).map(Tree::Term)
    }

    fn value(&self, text: &str) -> Result<Tree> {
        self.defaults
            .test(&self.fields, |tests| tests.one_of(&[unescape(text).into()]))
            .map(Tree::Term)
    }
}

/// What lies between the text's first bracket or quote and its partner, if it has one.
fn enclosed(text: &str) -> Option<&str> {
    let (is_phrase, rest, mut open) = (text.starts_with('"'), &text[1..], 1);
    let inside = until(rest, |next| {
        open += i32::from(next == '(') - i32::from(next == ')');
        if is_phrase { next == '"' } else { open == 0 }
    });
    (inside.len() < rest.len()).then_some(inside)
}
