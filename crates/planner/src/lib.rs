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
mod rejections;
mod selection;
pub mod solver;
mod statistics;
mod trace;

use panewise_model::View;
use panewise_model::workload::Deployment;

pub use cost::units;
pub use error::PlanError;
pub use plan::{Plan, PlannedLeaf, PlannedQuery, PlannedView, Rejection, Shape, Supply};
pub use readers::Query;
pub use statistics::Statistics;
pub use trace::{LeafTrace, Outcome, Weighed};

/// Plans queries with distinct names. Their order changes only the order of [`Plan::queries`].
pub fn plan(
    queries: &[Query],
    statistics: &Statistics,
    deployment: &Deployment,
) -> Result<Plan, PlanError> {
    Ok(Stages::run(queries, statistics, deployment, &[])?.plan())
}

/// What each stage of planning found.
pub struct Stages<'a> {
    costs: cost::Costs<'a>,
    readers: readers::Readers<'a>,
    candidates: Vec<View>,
    eligibility: eligibility::Eligibility,
    selection: selection::Selection,
    /// The candidates that are kept, sorted. A view's id is its position here, from one.
    kept: Vec<usize>,
}

impl<'a> Stages<'a> {
    /// If some of the `running` views make a plan that is nearly as good, no others are chosen.
    pub fn run(
        queries: &'a [Query],
        statistics: &'a Statistics,
        deployment: &'a Deployment,
        running: &[View],
    ) -> Result<Self, PlanError> {
        let costs = cost::Costs::new(statistics, deployment);
        let readers = readers::Readers::of(queries);
        let candidates = candidates::propose(&readers.distinct, statistics, deployment, running);
        let eligibility = eligibility::judge(&candidates, &readers.distinct, costs);
        let selection = selection::select(&readers, &candidates, &eligibility, costs, running)?;
        let kept = (0..candidates.len()).filter(|it| selection.filling[*it].is_some()).collect();
        Ok(Self { costs, readers, candidates, eligibility, selection, kept })
    }

    /// What selection had to solve, for checking it by other means.
    pub fn problem(&self) -> &solver::Problem {
        &self.selection.encoding.problem
    }

    fn id(&self, candidate: usize) -> Option<String> {
        self.kept.binary_search(&candidate).ok().map(|position| format!("v{}", position + 1))
    }
}
