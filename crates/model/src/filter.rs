//! Canonical conjunctions of predicates.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Key, Labels, Pattern};

/// A test of one key's value. A series without the label has the empty value.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Test {
    Equals(String),
    Differs(String),
    Matches(Pattern),
    Mismatches(Pattern),
}

impl Test {
    pub fn accepts(&self, value: &str) -> bool {
        match self {
            Self::Equals(wanted) => value == wanted,
            Self::Differs(unwanted) => value != unwanted,
            Self::Matches(pattern) => pattern.matches(value),
            Self::Mismatches(pattern) => !pattern.matches(value),
        }
    }

    /// The plainest test that accepts the same values; `None` if it accepts all.
    fn canonical(self) -> Option<Self> {
        let literal = |pattern: &Pattern| {
            let special = |c| c != '-' && regex_syntax::is_meta_character(c);
            !pattern.text().contains(special)
        };
        Some(match self {
            // Dashboards write `$pod.*`, which is `.*.*` for all pods.
            Self::Matches(pattern)
                if pattern
                    .text()
                    .strip_prefix(".*")
                    .is_some_and(|rest| rest.trim_start_matches(".*").is_empty()) =>
            {
                return None;
            }
            Self::Matches(pattern) if pattern.text() == ".+" => Self::Differs(String::new()),
            Self::Matches(pattern) if literal(&pattern) => Self::Equals(pattern.into()),
            Self::Mismatches(pattern) if literal(&pattern) => Self::Differs(pattern.into()),
            test => test,
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Predicate {
    Key(Key, Test),
    /// An expression that only its front end can evaluate, matched by equality, and its columns.
    Opaque {
        expression: Key,
        reads: BTreeSet<Key>,
    },
    /// For planning only: a test that differs from request to request. No view may keep it.
    Varies(Key),
}

impl Predicate {
    /// The keys that decide the predicate.
    pub fn keys(&self) -> impl Iterator<Item = &Key> {
        let (one, several) = match self {
            Self::Key(key, _) | Self::Varies(key) => (Some(key), None),
            Self::Opaque { reads, .. } => (None, Some(reads)),
        };
        one.into_iter().chain(several.into_iter().flatten())
    }
}

impl fmt::Display for Predicate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Key(key, Test::Equals(value)) => write!(f, "{key}={value:?}"),
            Self::Key(key, Test::Differs(value)) => write!(f, "{key}!={value:?}"),
            Self::Key(key, Test::Matches(pattern)) => write!(f, "{key}=~{:?}", pattern.text()),
            Self::Key(key, Test::Mismatches(pattern)) => write!(f, "{key}!~{:?}", pattern.text()),
            Self::Opaque { expression, .. } => expression.fmt(f),
            Self::Varies(key) => write!(f, "{key} varies"),
        }
    }
}

/// Passes what every one of its predicates passes.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Filter(BTreeSet<Predicate>);

impl Filter {
    pub fn predicates(&self) -> impl Iterator<Item = &Predicate> {
        self.0.iter()
    }

    /// The predicates on keys.
    pub fn tests(&self) -> impl Iterator<Item = (&Key, &Test)> {
        self.0.iter().filter_map(|predicate| match predicate {
            Predicate::Key(key, test) => Some((key, test)),
            Predicate::Opaque { .. } | Predicate::Varies(_) => None,
        })
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// What is left to apply after `applied`; `None` if that dropped rows which this one passes.
    pub fn after(&self, applied: &Self) -> Option<Self> {
        applied.0.is_subset(&self.0).then(|| Self(&self.0 - &applied.0))
    }

    /// Whether only one value of `key` passes.
    pub fn pins(&self, key: &Key) -> bool {
        self.tests().any(|(tested, test)| tested == key && matches!(test, Test::Equals(_)))
    }

    /// Whether the labels pass every predicate on a key.
    pub fn accepts(&self, labels: &Labels) -> bool {
        self.tests().all(|(key, test)| test.accepts(labels.get(key.as_str())))
    }
}

impl FromIterator<Predicate> for Filter {
    fn from_iter<I: IntoIterator<Item = Predicate>>(predicates: I) -> Self {
        let canonical = |predicate| match predicate {
            Predicate::Key(key, test) => Some(Predicate::Key(key, test.canonical()?)),
            other => Some(other),
        };
        Self(predicates.into_iter().filter_map(canonical).collect())
    }
}

/// In braces, or nothing for the empty filter.
impl fmt::Display for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_empty() {
            return Ok(());
        }
        let predicates: Vec<_> = self.0.iter().map(Predicate::to_string).collect();
        write!(f, "{{{}}}", predicates.join(", "))
    }
}
