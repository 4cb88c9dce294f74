//! Chooses the views for a workload.
//!
//! [`plan`] is a pure function that knows no query language. It proposes candidate views, asks
//! [`panewise_model::serves`] who can read each one, and selects the cheapest set that fits.
//!
//! The crate does no I/O, and of Panewise it needs only `panewise-model`, whose types describe the
//! queries. So another system can use it to decide what to precompute:
//!
//! 1. Describe each [`Query`] by the [aggregations](panewise_model::Aggregation) that it reads, the
//!    times at which it evaluates them, and how often it is asked.
//! 2. Say what is known of the data in [`Statistics`], and give the budget in a [`Deployment`].
//! 3. Read the [`Plan`]: its views, who reads each, and why others were refused. It serialises to
//!    the JSON of `panewise plan --json`. [`Stages`] has the steps in between.
//!
//! Two panels that group one rate in different ways share a view:
//!
//! ```
//! use panewise_model::workload::{Deployment, MetricStatistics};
//! use panewise_model::*;
//! use panewise_planner::{Query, Statistics, plan};
//!
//! // sum by (KEYS) (rate(requests[5m])), over 240 steps of 15 s, refreshed every 30 s
//! let panel = |name: &str, keys: &[&str]| {
//!     let leaf = Aggregation {
//!         source: Source::Metric("requests".into()),
//!         filter: Filter::default(),
//!         window: Window::trailing(Duration::from_mins(5), Duration::ZERO),
//!         bucket: None,
//!         per_series: Some(SeriesFunction::Rate),
//!         keys: Keys::by(keys.iter().copied()),
//!         measures: vec![Statistic::Sum.into()],
//!     };
//!     let steps = Schedule::Every(Grid::new(Duration::from_secs(15), Duration::ZERO));
//!     Query {
//!         name: name.into(),
//!         leaves: vec![(leaf, steps)],
//!         every: Some(Duration::from_secs(30)),
//!         points: 240,
//!         max_latency: None,
//!     }
//! };
//! let queries = [panel("by service", &["service"]), panel("total", &[])];
//!
//! let mut statistics = Statistics::default();
//! let requests = MetricStatistics {
//!     series: Some(40_000),
//!     distinct: [("service".into(), 50)].into(),
//!     ..MetricStatistics::default()
//! };
//! statistics.metrics.statistics.insert("requests".into(), requests);
//!
//! let plan = plan(&queries, &statistics, &Deployment::default())?;
//! assert_eq!(plan.views.len(), 1);
//! assert_eq!(plan.views[0].shape.keys, ["service"]);
//! assert_eq!(plan.views[0].readers, ["by service", "total"]);
//! assert!(plan.cost_per_second < plan.cost_per_second_without_views);
//! # Ok::<(), panewise_planner::PlanError>(())
//! ```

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
