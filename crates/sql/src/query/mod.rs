//! Runs queries: a template of the text finds a prepared plan, which is bound and read.

mod chain;
mod explain;
mod grouping_sets;
mod inputs;
mod integer_groups;
mod prepared;
mod program;
mod read;
mod rewrite;
mod stoppable;
mod template;
mod top;

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::sql::sqlparser::ast::Query;
use panewise_model::Accuracy;
use parking_lot::Mutex;

pub use explain::{explain, schema as explain_schema};
pub use grouping_sets::ForgetConstantKeys;
pub use prepared::{Prepared, analyze, parameter_types};
pub use program::Way;
pub use read::{Reading, Shared, bind, read, read_pinned};

use self::template::Template;
use crate::Error;
use crate::resolver::Resolver;

const MOST_PLANS: usize = 1024;
/// A larger query is planned each time.
const MOST_CACHED_EXPRESSIONS: usize = 2_000;

/// The prepared plans over one catalog.
#[derive(Default)]
pub struct Plans(Mutex<Generations>);

/// A plan that goes unused for a whole generation is dropped.
#[derive(Default)]
struct Generations {
    young: HashMap<Template, Arc<Prepared>, foldhash::fast::RandomState>,
    old: HashMap<Template, Arc<Prepared>, foldhash::fast::RandomState>,
}

impl Plans {
    /// Adds the values of the query's time bounds to the resolver's bindings.
    pub fn prepare(
        &self,
        query: Query,
        resolver: &mut Resolver<'_>,
        accuracy: Option<Accuracy>,
    ) -> Result<Arc<Prepared>, Error> {
        let template = Template::of(query, resolver, accuracy)?;
        let old = {
            let mut plans = self.0.lock();
            if let Some(prepared) = plans.young.get(&template) {
                return Ok(prepared.clone());
            }
            plans.old.remove(&template)
        };
        let prepared = match old {
            Some(prepared) => prepared,
            None => {
                let fixed = |position: &str| template.fixes(position);
                Arc::new(Prepared::new(template.query.clone(), resolver, fixed, accuracy)?)
            }
        };
        if resolver.is_reusable() && template.expressions <= MOST_CACHED_EXPRESSIONS {
            let mut plans = self.0.lock();
            if plans.young.len() >= MOST_PLANS / 2 {
                plans.old = std::mem::take(&mut plans.young);
            }
            plans.young.insert(template, prepared.clone());
        }
        Ok(prepared)
    }
}
