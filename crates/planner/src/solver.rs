//! Selection in plain numbers: the cheapest way to connect every terminal of an acyclic graph to
//! its root, within a budget of bytes.
//!
//! The root is raw data, the terminals are readers and the vertices between them are views. With
//! no arc between views this is facility location; with them it is a Steiner arborescence. The
//! integer program is solved by branch and bound, with bounds from dual ascent. Effort is counted
//! in arcs visited and never in time, so the result is the same on every machine.

mod ascent;
mod branch;
mod budget;
mod case;
mod graph;
mod knapsack;
mod search;
mod stakes;

pub use graph::{Arc, Graph, Role, Vertex};

/// The search stops at this share of the cost above the bound, unless the graph is small.
const TOLERANCE: f64 = 2e-3;
const SMALL_GRAPH_SIZE: usize = 1_000;
/// Costs that differ by this share are the same sum, rounded in another order.
const ROUNDING: f64 = 1e-12;

#[derive(Clone, Debug)]
pub struct Problem {
    /// Each vertex's id is its position.
    pub graph: Graph,
    /// What each vertex takes from the budget if it is open.
    pub bytes: Vec<f64>,
    pub budget: f64,
}

#[derive(Clone, Debug)]
pub struct Solution {
    /// By vertex. Each open vertex, and each terminal, takes its cheapest arc from an open one.
    pub is_open: Vec<bool>,
    pub cost: f64,
    /// Over the budget only if nothing that fits was found; it is then the leanest that was.
    pub bytes: f64,
    /// No solution within the budget costs less.
    pub lower_bound: f64,
}

impl Problem {
    /// `None` if some terminal cannot be reached at all.
    ///
    /// Under a binding budget the gap is judged against `stake`, some part of a solution's cost.
    pub fn solve(&self, stake: &dyn Fn(&Solution) -> f64) -> Option<Solution> {
        let tolerance = if self.graph.size() <= SMALL_GRAPH_SIZE { ROUNDING } else { TOLERANCE };
        budget::solve(self, tolerance, stake)
    }
}
