//! Lowered queries, by their text.

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;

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
}

impl QueryCache {
    pub fn get(&self, text: &str) -> Result<Arc<Query>, Error> {
        let mut generations = self.0.lock();
        if let Some(query) = generations.current.get(text) {
            return Ok(Arc::clone(query));
        }
        let kept = generations.previous.remove(text);
        drop(generations);
        let query = kept.map_or_else(|| Query::parse(text).map(Arc::new), Ok)?;
        self.0.lock().insert(text, Arc::clone(&query));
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
