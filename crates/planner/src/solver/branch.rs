//! Branch and bound. Each decision is followed by reductions, after which the graph often falls
//! into parts that are solved apart.

use super::ascent::{Dual, ascend};
use super::graph::{Graph, Reduced, Role};
use super::search::{Choice, improve};

/// A graph that the bound shrinks to this share of its size is examined again before it is branched.
const WORTH_ANOTHER_LOOK: f64 = 0.85;

pub(super) struct Outcome {
    pub lower_bound: f64,
    /// `None` if there is none, or none that could beat the cutoff.
    pub best: Option<Choice>,
}

/// When to stop.
#[derive(Clone, Copy)]
struct Goal {
    /// Only cheaper solutions are of use.
    cutoff: f64,
    /// The gap that may be left.
    slack: f64,
    /// The summed sizes of the graphs that may still be examined.
    effort: f64,
}

/// A connected part that no reduction applies to.
struct Part {
    graph: Graph,
    dual: Dual,
    lower_bound: f64,
    best: Choice,
}

/// Solves to within `tolerance` of the cost that reductions leave open, or until `effort` is spent.
/// Adds what it spent to `spent`.
pub(super) fn solve(graph: Graph, tolerance: f64, effort: f64, spent: &mut f64) -> Outcome {
    *spent += graph.size() as f64;
    let reduced = graph.reduce();
    let duals: Vec<_> = reduced.parts.iter().map(ascend).collect();
    let slack = tolerance * duals.iter().map(|dual| dual.bound).sum::<f64>();
    solve_parts(reduced, duals, Goal { cutoff: f64::INFINITY, slack, effort }, spent)
}

fn explore(graph: Graph, goal: Goal, spent: &mut f64) -> Outcome {
    let size = graph.size() as f64;
    *spent += size;
    let reduced = graph.reduce();
    let duals = reduced.parts.iter().map(ascend).collect();
    solve_parts(reduced, duals, Goal { effort: goal.effort - size, ..goal }, spent)
}

fn solve_parts(reduced: Reduced, duals: Vec<Dual>, goal: Goal, spent: &mut f64) -> Outcome {
    let Reduced { cost: decided, mut opened, parts } = reduced;
    let mut lower_bound = decided + duals.iter().map(|dual| dual.bound).sum::<f64>();
    if lower_bound >= goal.cutoff - goal.slack {
        return Outcome { lower_bound, best: None };
    }
    let examine = |(graph, dual): (Graph, Dual)| {
        let best = improve(&graph, &dual.suggestion());
        Part { lower_bound: dual.bound.min(best.cost), graph, dual, best }
    };
    let mut parts: Vec<_> = parts.into_iter().zip(duals).map(examine).collect();
    let mut cost = decided + parts.iter().map(|part| part.best.cost).sum::<f64>();

    // The widest gaps go first, and each gets its share of what the others have not used.
    parts.sort_by(|a, b| b.gap().total_cmp(&a.gap()));
    let mut gaps_ahead: f64 = parts.iter().map(Part::gap).sum();
    let (slack_per_gap, limit) = (goal.slack / gaps_ahead, *spent + goal.effort);
    for part in parts.iter_mut().take_while(|part| part.gap() > 0.0) {
        if cost.min(goal.cutoff) - lower_bound <= goal.slack {
            break;
        }
        let (gap, others_bound, others_cost) =
            (part.gap(), lower_bound - part.lower_bound, cost - part.best.cost);
        let own = Goal {
            cutoff: part.best.cost.min(goal.cutoff - others_bound),
            slack: slack_per_gap * gap,
            effort: (limit - *spent) * gap / gaps_ahead.max(gap),
        };
        part.refine(own, spent);
        gaps_ahead -= gap;
        (lower_bound, cost) = (others_bound + part.lower_bound, others_cost + part.best.cost);
    }
    opened.extend(parts.into_iter().flat_map(|part| part.best.opened));
    Outcome { lower_bound, best: Some(Choice { cost, opened }) }
}

impl Part {
    fn gap(&self) -> f64 {
        self.best.cost - self.lower_bound
    }

    fn refine(&mut self, goal: Goal, spent: &mut f64) {
        let (hopeful, mut bound) =
            self.dual.without_hopeless(&self.graph, goal.cutoff - goal.slack);
        let size = hopeful.size() as f64;
        let cases = if size <= self.graph.size() as f64 * WORTH_ANOTHER_LOOK {
            vec![hopeful]
        } else {
            let Some(vertex) = self.most_contested() else { return };
            let (mut open, mut closed) = (hopeful.clone(), hopeful);
            open.vertices[vertex].role = Role::Forced;
            closed.vertices[vertex].close();
            vec![open, closed]
        };
        if goal.effort < size * cases.len() as f64 {
            return;
        }
        let limit = *spent + goal.effort;
        for (cases_left, case) in (1..=cases.len()).rev().zip(cases) {
            let (cutoff, effort) = (goal.cutoff.min(self.best.cost), limit - *spent);
            let outcome =
                explore(case, Goal { cutoff, effort: effort / cases_left as f64, ..goal }, spent);
            bound = bound.min(outcome.lower_bound);
            if let Some(better) = outcome.best.filter(|found| found.cost < self.best.cost) {
                self.best = better;
            }
        }
        self.lower_bound = bound.max(self.lower_bound).min(self.best.cost);
    }

    /// The position of the dearest vertex that the best solution opens, or else of any.
    fn most_contested(&self) -> Option<usize> {
        let paths = self.graph.shortest_paths();
        let mut opened = self.best.opened.clone();
        opened.sort_unstable();
        let vertices = self.graph.vertices.iter().enumerate();
        let optional = vertices.filter(|(_, vertex)| vertex.role == Role::Optional);
        optional
            .max_by_key(|(position, vertex)| {
                let stake = vertex.weight + paths[*position].0;
                (opened.binary_search(&vertex.id).is_ok(), stake.to_bits())
            })
            .map(|(position, _)| position)
    }
}
