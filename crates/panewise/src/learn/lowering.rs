//! From PromQL to the leaves that this deployment can keep views of.

use panewise_model::Schedule;
use panewise_promql::QueryCache;

use super::pattern::Leaves;

pub struct Lowering {
    /// Its own, so that zooms do not crowd out the queries that are asked.
    cache: QueryCache,
    raw_data_retained: bool,
}

impl Lowering {
    pub fn new(raw_data_retained: bool) -> Self {
        Self { cache: QueryCache::default(), raw_data_retained }
    }

    /// None for what only an origin can read.
    pub fn readers(&self, promql: &str, schedule: Schedule) -> Leaves {
        match self.cache.get(promql) {
            Ok(query) if self.raw_data_retained => query.readers(schedule),
            Ok(query) => query.stored_readers(schedule),
            Err(_) => Leaves::new(),
        }
    }
}
