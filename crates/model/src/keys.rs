//! What an aggregation or a view groups by.

use std::borrow::Borrow;
use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Labels, LabelsRef, METRIC_NAME, Predicate};

/// A label, a column, or the canonical text of an expression over columns.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Key(Arc<str>);

impl Key {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<&str> for Key {
    fn from(name: &str) -> Self {
        Self(name.into())
    }
}

impl Borrow<str> for Key {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Keys {
    By(BTreeSet<Key>),
    /// Every label but these and the metric's name.
    Without(BTreeSet<Key>),
    /// Every label, the metric's name too: each series is a group of its own.
    Series,
}

impl Keys {
    pub fn by<'a>(names: impl IntoIterator<Item = &'a str>) -> Self {
        Self::By(names.into_iter().map(Key::from).collect())
    }

    pub fn without<'a>(names: impl IntoIterator<Item = &'a str>) -> Self {
        Self::Without(
            names.into_iter().filter(|name| *name != METRIC_NAME).map(Key::from).collect(),
        )
    }

    /// The coarsest keys whose groups the predicates can be applied to.
    pub fn deciding<'a>(predicates: impl IntoIterator<Item = &'a Predicate>) -> Self {
        Self::By(predicates.into_iter().flat_map(Predicate::keys).cloned().collect())
    }

    #[inline]
    pub fn keeps(&self, name: &str) -> bool {
        match self {
            Self::By(kept) => kept.contains(name),
            Self::Without(dropped) => name != METRIC_NAME && !dropped.contains(name),
            Self::Series => true,
        }
    }

    /// Whether each group of `coarser` is a union of groups of `self`.
    pub fn rolls_up_to(&self, coarser: &Self) -> bool {
        match (self, coarser) {
            (Self::Series, _) => true,
            (_, Self::By(wanted)) => wanted.iter().all(|key| self.keeps(key.as_str())),
            (Self::Without(dropped), Self::Without(more)) => dropped.is_subset(more),
            (Self::By(_), Self::Without(_)) | (_, Self::Series) => false,
        }
    }

    /// The coarsest keys that roll up to both.
    pub fn union(&self, other: &Self) -> Self {
        match (self, other) {
            (Self::Series, _) | (_, Self::Series) => Self::Series,
            (Self::By(left), Self::By(right)) => Self::By(left | right),
            (Self::Without(left), Self::Without(right)) => Self::Without(left & right),
            (Self::By(kept), Self::Without(dropped)) | (Self::Without(dropped), Self::By(kept)) => {
                if kept.contains(METRIC_NAME) {
                    Self::Series
                } else {
                    Self::Without(dropped - kept)
                }
            }
        }
    }

    /// The group that `labels` falls into, encoded in `buffer` if it differs from them.
    pub fn project<'a>(&self, labels: &'a Labels, buffer: &'a mut String) -> LabelsRef<'a> {
        match self {
            Self::Series => labels.borrowed(),
            Self::By(kept) => {
                // Most names differ from every key in length, which spares comparing them.
                let bit = |name: &str| 1u64 << (name.len() % 64);
                let lengths = kept.iter().fold(0, |bits, key| bits | bit(key.as_str()));
                let is_kept = |name: &str| lengths & bit(name) != 0 && kept.contains(name);
                labels.borrowed().retain(kept.len(), is_kept, buffer)
            }
            Self::Without(_) => {
                labels.borrowed().retain(usize::MAX, |name| self.keeps(name), buffer)
            }
        }
    }
}

impl fmt::Display for Keys {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (word, keys) = match self {
            Self::By(keys) => ("by", keys),
            Self::Without(keys) => ("without", keys),
            Self::Series => return f.write_str("by series"),
        };
        let names: Vec<_> = keys.iter().map(Key::as_str).collect();
        write!(f, "{word} ({})", names.join(", "))
    }
}
