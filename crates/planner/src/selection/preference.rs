//! When a lifted filter is worth more than it costs.
//!
//! A view that keeps a filter serves one value of a dashboard's variable. With the filter lifted
//! into its keys it also serves the values that nobody declared, which no cost accounts for.

use std::collections::{BTreeSet, HashMap};

use panewise_model::{Aggregation, Filter, Key, Predicate, View};

use crate::readers::Reader;

/// How many times the cost of the cheapest view a lifted one may have, for a reader on its own.
const NEARLY_FREE: f64 = 1.25;
/// The same where readers differ only in what they test a key against, which marks a variable.
const WORTH_A_VARIABLE: f64 = 100.0;

pub(super) struct Lifting<'a> {
    keys: BTreeSet<&'a Key>,
    pub most_cost_ratio: f64,
}

impl Lifting<'_> {
    pub fn is_done_by(&self, view: &View) -> bool {
        view.filter.predicates().flat_map(Predicate::keys).all(|key| !self.keys.contains(key))
    }
}

/// For each reader, the keys that its view had better not filter on.
pub(super) fn liftings<'a>(readers: &[Reader<'a>]) -> Vec<Lifting<'a>> {
    let template = |reader: &Reader<'a>| {
        let leaf = reader.aggregation;
        let tested: Vec<_> =
            leaf.filter.predicates().map(|p| p.keys().collect::<Vec<_>>()).collect();
        (Aggregation { filter: Filter::default(), ..leaf.clone() }, tested)
    };
    let mut variables = HashMap::<_, (&Filter, BTreeSet<&Key>)>::new();
    for reader in readers.iter().filter(|reader| reader.repeats()) {
        let filter = &reader.aggregation.filter;
        let (first, keys) = variables.entry(template(reader)).or_insert((filter, BTreeSet::new()));
        let pairs = filter.predicates().zip(first.predicates());
        keys.extend(pairs.filter(|(own, first)| own != first).flat_map(|(own, _)| own.keys()));
    }
    let lifting = |reader: &Reader<'a>| match variables.get(&template(reader)) {
        Some((_, keys)) if !keys.is_empty() => {
            Lifting { keys: keys.clone(), most_cost_ratio: WORTH_A_VARIABLE }
        }
        _ => {
            let keys = reader.aggregation.filter.predicates().flat_map(Predicate::keys).collect();
            Lifting { keys, most_cost_ratio: NEARLY_FREE }
        }
    };
    readers.iter().map(lifting).collect()
}
