//! Chooses the views for a workload.
//!
//! [`plan`] is a pure function that knows no query language. It proposes candidate views, asks
//! [`panewise_model::serves`] who can read each one, and selects the cheapest set that fits.

mod candidates;
mod cost;
mod eligibility;
mod error;
mod explain;
mod plan;
mod readers;
mod selection;
mod statistics;

use panewise_model::workload::Deployment;

pub use error::PlanError;
pub use plan::{Plan, PlannedLeaf, PlannedQuery, PlannedView, Rejection, Shape, Supply};
pub use readers::Query;
pub use statistics::Statistics;

/// Plans queries with distinct names. Their order changes only the order of [`Plan::queries`].
pub fn plan(
    queries: &[Query],
    statistics: &Statistics,
    deployment: &Deployment,
) -> Result<Plan, PlanError> {
    let costs = cost::Costs { statistics, deployment };
    let readers = readers::Readers::of(queries);
    let candidates = candidates::propose(&readers.distinct, statistics, deployment);
    let eligibility = eligibility::judge(&candidates, &readers.distinct, costs);
    let selection = selection::select(&readers, &candidates, &eligibility, costs)?;
    Ok(explain::explain(&readers, &candidates, &eligibility, &selection, costs))
}
