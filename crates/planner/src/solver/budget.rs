//! The budget, by Lagrangian relaxation.
//!
//! With a price on bytes the parts of the graph are independent again, and their summed bounds, less
//! the price of the whole budget, bound every solution that fits. The solutions found at each price
//! are combined as in a knapsack, whose first item that does not fit gives the next price. Where a
//! gap remains, the search branches on that item's largest vertex.

use super::case::Case;
use super::graph::Role;
use super::knapsack::{Packing, pack};
use super::{Problem, ROUNDING, Solution, branch};

/// How many times its own size may be examined for one graph at one price, and in all.
const EFFORT_AT_ONE_PRICE: f64 = 12.0;
const EFFORT_IN_ALL: f64 = 30.0;
/// What small problems get besides.
const LEAST_EFFORT: f64 = 500_000.0;
/// The whole may miss its bound by so many times what each part may.
const WHOLE_OVER_PART: f64 = 3.0;
const MOST_PRICES: usize = 12;
/// At the highest price, the smallest vertex's bytes cost this many times the cheapest solution.
const PROHIBITIVE: f64 = 1e6;

/// A case of each part.
#[derive(Clone)]
struct Node {
    cases: Vec<usize>,
    bound: f64,
    /// The last that was tried.
    price: f64,
    /// A position in `cases`, and the id of the vertex to decide there.
    contested: Option<(usize, usize)>,
}

struct Search<'a> {
    problem: &'a Problem,
    stake_of: &'a dyn Fn(&Solution) -> f64,
    tolerance: f64,
    highest_price: f64,
    cases: Vec<Case<'a>>,
    /// The cheapest that fits, or else the leanest.
    best: Solution,
    stake: f64,
    spent: f64,
}

pub(super) fn solve(
    problem: &Problem,
    tolerance: f64,
    stake_of: &dyn Fn(&Solution) -> f64,
) -> Option<Solution> {
    let size = problem.graph.size() as f64;
    let effort = LEAST_EFFORT + size * EFFORT_AT_ONE_PRICE;
    let unlimited = branch::solve(problem.graph.clone(), tolerance, effort, &mut 0.0);
    let best = problem.solution(unlimited.best?.opened.iter(), unlimited.lower_bound);
    if best.bytes <= problem.budget {
        return Some(best);
    }

    let parts = problem.graph.clone().split().into_iter();
    let mut cases: Vec<_> = parts.map(|graph| Case::new(graph, &problem.bytes)).collect();
    let smallest =
        problem.bytes.iter().filter(|bytes| **bytes > 0.0).fold(f64::MAX, |a, b| a.min(*b));
    let highest_price = best.cost.max(ROUNDING) * PROHIBITIVE / smallest;
    let mut spent = 0.0;
    cases.iter_mut().for_each(|case| case.solve_at(highest_price, tolerance, 0.0, &mut spent));
    let (all, stake) = ((0..cases.len()).collect(), best.cost);
    let mut search =
        Search { problem, stake_of, tolerance, highest_price, cases, best, stake, spent };
    let bound = search.branch(all, unlimited.lower_bound, LEAST_EFFORT + size * EFFORT_IN_ALL);
    Some(Solution { lower_bound: bound.min(search.best.cost), ..search.best })
}

impl Problem {
    /// Without the vertices that were forced open for nothing.
    fn solution<'a>(&self, opened: impl Iterator<Item = &'a usize>, lower_bound: f64) -> Solution {
        let mut is_open = vec![false; self.bytes.len()];
        opened.for_each(|vertex| is_open[*vertex] = true);
        let (mut is_used, mut cost, mut bytes) = (vec![false; is_open.len()], 0.0, 0.0);
        for vertex in self.graph.vertices.iter().rev() {
            if vertex.role == Role::Terminal || is_used[vertex.id] {
                let (paid, supplier) = vertex.supply(&is_open);
                supplier.iter().for_each(|supplier| is_used[*supplier] = true);
                cost += vertex.weight + paid;
                bytes += self.bytes[vertex.id];
            }
        }
        Solution { is_open: is_used, cost, bytes, lower_bound: lower_bound.min(cost) }
    }
}

impl Search<'_> {
    /// Always branches where the bound is lowest, and returns that bound.
    fn branch(&mut self, cases: Vec<usize>, known_bound: f64, effort: f64) -> f64 {
        let mut nodes =
            vec![self.relax(Node { cases, bound: known_bound, price: 0.0, contested: None })];
        while self.spent < effort {
            let open = nodes
                .iter()
                .enumerate()
                .filter_map(|(at, node)| Some((at, node.bound, node.contested?)));
            let lowest = open.min_by(|a, b| a.1.total_cmp(&b.1));
            let Some((lowest, _, (part, vertex))) = lowest.filter(|it| !self.is_settled(it.1))
            else {
                break;
            };
            let node = nodes.swap_remove(lowest);
            for opens in [true, false] {
                let mut case = self.cases[node.cases[part]].decided(vertex, opens);
                case.solve_at(self.highest_price, self.tolerance, 0.0, &mut self.spent);
                if !case.items.is_empty() {
                    let mut child = node.clone();
                    child.cases[part] = self.cases.len();
                    self.cases.push(case);
                    nodes.push(self.relax(child));
                }
            }
        }
        nodes.iter().map(|node| node.bound).fold(f64::INFINITY, f64::min)
    }

    fn is_settled(&self, bound: f64) -> bool {
        self.best.bytes <= self.problem.budget
            && self.best.cost - bound <= self.stake * self.tolerance * WHOLE_OVER_PART
    }

    /// Looks for the price that gives the highest bound: first roughly, and then with effort.
    fn relax(&mut self, mut node: Node) -> Node {
        // A small graph is solved to the end.
        let thorough = if self.tolerance > ROUNDING { EFFORT_AT_ONE_PRICE } else { LEAST_EFFORT };
        for effort in [0.0, thorough] {
            for _ in 0..MOST_PRICES {
                if self.is_settled(node.bound) || !self.try_price(&mut node, effort) {
                    break;
                }
            }
        }
        node
    }

    /// Says whether it has moved on to another price that is worth trying.
    fn try_price(&mut self, node: &mut Node, effort: f64) -> bool {
        let (budget, price) = (self.problem.budget, node.price);
        // The bound is a difference, so its terms need more precision than it does.
        let share = (self.stake / (node.bound + price * budget)).min(1.0);
        let tolerance = (self.tolerance * share).max(ROUNDING);
        let (mut bound, mut reached) = (-price * budget, -price * budget);
        for case in &node.cases {
            let case = &mut self.cases[*case];
            case.solve_at(price, tolerance, effort, &mut self.spent);
            bound += case.bound_at(price);
            reached += case.best_at(price);
        }
        node.bound = node.bound.max(bound);

        let packing = pack(node.cases.iter().map(|case| &*self.cases[*case].items), budget);
        self.spent += node.cases.len() as f64;
        self.offer(&packing);
        node.contested = packing.left_out.as_ref().and_then(|left_out| {
            let size = |vertex: &&usize| self.problem.bytes[**vertex].to_bits();
            Some((left_out.group, *left_out.added.iter().max_by_key(size)?))
        });
        let fits = packing.bytes <= budget;
        if fits && packing.fractional_cost - reached <= self.stake * self.tolerance {
            return false;
        }
        node.price =
            if fits { packing.left_out.map_or(0.0, |it| it.price) } else { self.highest_price };
        node.price != price
    }

    fn offer(&mut self, packing: &Packing) {
        let rank = |bytes: f64, cost| (bytes.max(self.problem.budget), cost);
        if rank(packing.bytes, packing.cost) < rank(self.best.bytes, self.best.cost) {
            self.best =
                self.problem.solution(packing.items.iter().flat_map(|item| &item.opened), 0.0);
            self.stake = (self.stake_of)(&self.best);
        }
    }
}
