//! The planner's result. Its serialised form is the plan's JSON.

use panewise_model::{Keys, Layout, Reason, View};
use serde::Serialize;

/// Every figure is an estimate, and every cost is in dollars a second.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Plan {
    pub cost_per_second: f64,
    /// Of reading every query from raw data, and of keeping that if the deployment does not.
    pub cost_per_second_without_views: f64,
    /// The share of the cost that a better choice among the same candidates could save at most.
    pub optimality_gap: f64,
    /// For keeping the views and reading the queries.
    pub vcpus: f64,
    pub vcpus_without_views: f64,
    /// The views, and the samples that the head holds for them.
    pub memory_bytes: u64,
    /// The views, once they reach over the whole retention.
    pub disk_bytes: u64,
    /// How many views were considered.
    pub candidates: usize,
    pub views: Vec<PlannedView>,
    /// In the order in which they were given.
    pub queries: Vec<PlannedQuery>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct PlannedView {
    pub id: String,
    #[serde(skip)]
    pub view: View,
    #[serde(flatten)]
    pub shape: Shape,
    /// The id of the finer view that it takes its cells from, if it does not fold raw data.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub filled_from: Option<String>,
    /// How far back such a view is kept, if not as far as the finer one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reach_ms: Option<i64>,
    pub groups: u64,
    pub vcpus: f64,
    pub memory_bytes: u64,
    pub disk_bytes: u64,
    /// Of keeping it, without its reads.
    pub cost_per_second: f64,
    /// The names of the queries that read it, sorted.
    pub readers: Vec<String>,
}

/// A view's definition in plain fields.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Shape {
    /// `panes` or `steps`.
    pub kind: &'static str,
    pub source: String,
    /// The keys that it keeps or, where `grouping` is `without`, those that it drops.
    pub keys: Vec<String>,
    /// `by`, `without` or `series`.
    pub grouping: &'static str,
    /// The width of a pane, or the distance between steps.
    pub width_ms: i64,
    pub filter: Vec<String>,
    pub states: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub phase_ms: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub window_ms: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub function: Option<String>,
}

impl From<&View> for Shape {
    fn from(view: &View) -> Self {
        let (kind, phase_ms, window_ms) = match view.layout {
            Layout::Panes { .. } => ("panes", None, None),
            Layout::Steps { grid, window, .. } => {
                ("steps", Some(grid.phase().millis()), Some(window.millis()))
            }
        };
        let (grouping, keys) = match &view.keys {
            Keys::By(keys) => ("by", Some(keys)),
            Keys::Without(keys) => ("without", Some(keys)),
            Keys::Series => ("series", None),
        };
        Self {
            kind,
            source: view.source.to_string(),
            keys: keys.into_iter().flatten().map(ToString::to_string).collect(),
            grouping,
            width_ms: view.layout.grid().step().millis(),
            filter: view.filter.predicates().map(ToString::to_string).collect(),
            states: view.states.iter().map(ToString::to_string).collect(),
            phase_ms,
            window_ms,
            function: view.layout.per_series().map(|function| function.to_string()),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct PlannedQuery {
    pub name: String,
    /// The ids of the views that it reads.
    pub views: Vec<String>,
    /// The nearest misses among the views of its sources, nearest first.
    pub rejected: Vec<Rejection>,
    /// In the order of [`crate::Query::leaves`].
    pub leaves: Vec<PlannedLeaf>,
    /// The time that one read spends on its leaves, on one core.
    pub latency_ms: f64,
    pub latency_ms_without_views: f64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct PlannedLeaf {
    pub aggregation: String,
    pub source: String,
    pub view: Option<String>,
    pub supply: Supply,
}

/// Where a leaf's data comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Supply {
    View,
    /// Whole panes, and raw data for the edges of each window.
    ViewAndRawEdges,
    RawData,
    Head,
    /// It has no view and reads further back than the head, so the engine will refuse it.
    Unavailable,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Rejection {
    /// The candidate's definition.
    pub view: String,
    pub reason: Reason,
    /// Its id, if the plan keeps it for another reader.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    pub kind: &'static str,
    pub width_ms: i64,
}
