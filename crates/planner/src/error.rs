//! Why a workload has no valid plan.

use panewise_model::Duration;
use panewise_model::workload::ByteSize;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PlanError {
    #[error(
        "query `{query}` needs a view under `raw_data_retained: false`, and none serves {leaf}"
    )]
    NoView { query: String, leaf: String },
    #[error(
        "query `{query}` cannot meet its `max_latency` of {limit}: its fastest plan takes about \
         {fastest}"
    )]
    TooSlow { query: String, limit: Duration, fastest: Duration },
    #[error(
        "the views that queries cannot do without need about {needed}, over the `memory_budget` \
         of {budget}; query `{query}` needs the largest"
    )]
    OverBudget { query: String, needed: ByteSize, budget: ByteSize, raw_data_retained: bool },
    #[error("the statistics are so large that the costs cannot be computed")]
    Unpriceable,
}

impl PlanError {
    /// The name of the query at fault.
    pub fn query(&self) -> &str {
        match self {
            Self::NoView { query, .. }
            | Self::TooSlow { query, .. }
            | Self::OverBudget { query, .. } => query,
            Self::Unpriceable => "",
        }
    }

    /// What would make the workload valid.
    pub fn fix(&self) -> String {
        match self {
            Self::NoView { .. } => "set `raw_data_retained: true`, or remove the query".to_owned(),
            Self::Unpriceable => "correct the `statistics`".to_owned(),
            Self::TooSlow { fastest, .. } => {
                format!("raise `max_latency` to {fastest}, or ask for fewer groups or points")
            }
            Self::OverBudget { needed, raw_data_retained, .. } => {
                let other = match raw_data_retained {
                    true => "relax `max_latency`",
                    false => "set `raw_data_retained: true`",
                };
                format!("raise `memory_budget` above {needed}, narrow the query, or {other}")
            }
        }
    }
}
