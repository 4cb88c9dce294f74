//! Lowered queries, by their text.

use std::sync::Arc;

use foldhash::HashMap;
use panewise_model::Accuracy;
use parking_lot::Mutex;

use crate::lower::identity;
use crate::{Error, Query};

const GENERATION_QUERIES: usize = 2048;
const GENERATION_TEXT_BYTES: usize = 4 << 20;

/// Keeps the queries in use. When a generation fills, those that it never saw are dropped.
#[derive(Default)]
pub struct QueryCache(Mutex<Generations>);

#[derive(Default)]
struct Generations {
    current: HashMap<Box<str>, Arc<Query>>,
    current_bytes: usize,
    previous: HashMap<Box<str>, Arc<Query>>,
    targets: Arc<Targets>,
}

/// A query of a workload.
pub struct Declared<'a> {
    pub text: &'a str,
    /// The labels whose matchers differ between its requests.
    pub varying: &'a [String],
    pub accuracy: Accuracy,
}

/// For each list of varying labels, each declared query's position and target by its identity.
#[derive(Default)]
struct Targets(HashMap<Vec<String>, HashMap<String, (usize, Accuracy)>>);

impl Targets {
    fn of(&self, text: &str) -> Accuracy {
        let found = self.0.iter().filter_map(|(varying, all)| all.get(&identity(text, varying)));
        found.min().map_or(Accuracy::Exact, |(_, accuracy)| *accuracy)
    }
}

impl QueryCache {
    /// Whoever asks one of these queries gets its accuracy. Of equal ones, the first counts.
    pub fn declare(&self, declared: &[Declared<'_>]) {
        let mut targets = Targets::default();
        if declared.iter().any(|query| query.accuracy != Accuracy::Exact) {
            for (position, Declared { text, varying, accuracy }) in declared.iter().enumerate() {
                let queries = targets.0.entry(varying.to_vec()).or_default();
                queries.entry(identity(text, varying)).or_insert((position, *accuracy));
            }
        }
        *self.0.lock() = Generations { targets: Arc::new(targets), ..Generations::default() };
    }

    /// Parses nothing.
    pub fn known(&self, text: &str) -> Option<Arc<Query>> {
        self.0.lock().current.get(text).cloned()
    }

    pub fn get(&self, text: &str) -> Result<Arc<Query>, Error> {
        let mut generations = self.0.lock();
        if let Some(query) = generations.current.get(text) {
            return Ok(Arc::clone(query));
        }
        let (kept, targets) = (generations.previous.remove(text), Arc::clone(&generations.targets));
        drop(generations);
        let parse = || Query::parse_within(text, targets.of(text)).map(Arc::new);
        let query = kept.map_or_else(parse, Ok)?;
        let mut generations = self.0.lock();
        if Arc::ptr_eq(&generations.targets, &targets) {
            generations.insert(text, Arc::clone(&query));
        }
        Ok(query)
    }
}

impl Generations {
    fn insert(&mut self, text: &str, query: Arc<Query>) {
        if self.current.len() >= GENERATION_QUERIES || self.current_bytes >= GENERATION_TEXT_BYTES {
            self.previous = std::mem::take(&mut self.current);
            self.current_bytes = 0;
        }
        self.current_bytes += text.len();
        self.current.insert(text.into(), query);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_query_in_use_outlives_a_flood_of_others() {
        let cache = QueryCache::default();
        let (used, idle) = (cache.get("used").unwrap(), cache.get("idle").unwrap());
        let padding = " ".repeat(GENERATION_TEXT_BYTES / 64);
        for number in 0..130 {
            cache.0.lock().insert(&format!("{number}{padding}"), Arc::clone(&idle));
            assert!(Arc::ptr_eq(&used, &cache.get("used").unwrap()));
        }
        assert!(!Arc::ptr_eq(&idle, &cache.get("idle").unwrap()));
    }
}
