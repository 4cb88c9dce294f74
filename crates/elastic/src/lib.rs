//! Elasticsearch's API over the engine's tables.
//!
//! An index is a table. A search is lowered to the model's aggregations, which the engine answers
//! from the same views as SQL's, and the reply is shaped from their rows.

mod aggs;
mod api;
mod catalog;
mod date;
mod error;
mod expr;
mod hits;
mod mapping;
mod object;
mod query;
mod range;
mod readers;
mod remote;
mod scanner;
mod script;
mod search;
mod value;
mod write;
mod writer;

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use panewise_engine::{Engine, Route};
use panewise_model::{Aggregation, Timestamp};

pub use self::api::{Reply, Request};
use self::catalog::Catalog;
pub use self::error::Error;
pub use self::expr::expressions;
pub use self::mapping::is_index;
pub use self::readers::readers;
pub use self::remote::{Remote, RemoteLeaf, RemoteRow};
pub use self::scanner::parse as parse_json;

/// The default of `search.max_buckets`, and the most that it can be set to.
const MOST_BUCKETS: usize = 65_535;

/// Every call blocks.
pub struct Elastic {
    engine: Arc<Engine>,
    catalog: Catalog,
    ids: write::Ids,
    most_buckets: AtomicUsize,
    observer: Option<Box<Observer>>,
}

type Observer = dyn Fn(Observation<'_>) + Send + Sync;

/// One answered search.
pub struct Observation<'a> {
    /// `{"index": …, "body": …}`, as a workload declares it.
    pub search: &'a str,
    pub leaves: &'a [Aggregation],
    pub now: Timestamp,
    pub took: std::time::Duration,
    /// Of its leaves.
    pub route: Route,
    /// The reply's route and error bound; `None` if this attempt gave none.
    pub reply: Option<(Route, Option<f64>)>,
}

impl Elastic {
    /// The engine must have been opened with [`expressions`].
    pub fn new(engine: Arc<Engine>) -> Self {
        let catalog = Catalog::new(Arc::clone(&engine));
        Self {
            engine,
            catalog,
            ids: write::Ids::default(),
            most_buckets: MOST_BUCKETS.into(),
            observer: None,
        }
    }

    pub fn observed_by(self, observer: impl Fn(Observation<'_>) + Send + Sync + 'static) -> Self {
        Self { observer: Some(Box::new(observer)), ..self }
    }
}
