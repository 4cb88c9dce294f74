//! The budget, by Lagrangian relaxation.
//!
//! With a price on bytes the parts of the graph are independent again, and their summed bounds, less
//! the price of the whole budget, bound every solution that fits. The solutions found at each price
//! are combined as in a knapsack, whose first item that does not fit gives the next price. Where a
//! gap remains, the search branches on that item's largest vertex.

use std::rc::Rc;

use super::branch;
use super::graph::{Graph, Role};
use super::knapsack::{Item, Packing, pack};
use super::search::Choice;
use super::{Problem, ROUNDING, Solution};

/// How many times its own size may be examined for one graph at one price, and in all.
const EFFORT_AT_ONE_PRICE: f64 = 12.0;
const EFFORT_IN_ALL: f64 = 30.0;
/// What small problems get besides.
const LEAST_EFFORT: f64 = 500_000.0;
const MOST_PRICES: usize = 12;
/// At the highest price, the smallest vertex's bytes cost this many times the cheapest solution.
const PROHIBITIVE: f64 = 1e6;

/// A part of the graph, with some of its vertices decided.
#[derive(Clone)]
struct Case {
    graph: Graph,
    /// In the order of their prices.
    bounds: Vec<Bound>,
    items: Vec<Rc<Item>>,
}

#[derive(Clone, Copy)]
struct Bound {
    price: f64,
    value: f64,
    /// What solving at this price left open.
    gap: f64,
}

/// A case of each part.
struct Node {
    cases: Vec<usize>,
    bound: f64,
    /// A position in `cases`, the id of the vertex to decide there, and the price that showed it.
    contested: Option<(usize, usize, f64)>,
}

struct Search<'a> {
    problem: &'a Problem,
    tolerance: f64,
    highest_price: f64,
    cases: Vec<Case>,
    /// The cheapest that fits, or else the leanest.
    best: Option<Packing>,
    spent: f64,
}

pub(super) fn solve(problem: &Problem, tolerance: f64) -> Option<Solution> {
    let size = problem.graph.size() as f64;
    let effort = LEAST_EFFORT + size * EFFORT_AT_ONE_PRICE;
    let unlimited = branch::solve(problem.graph.clone(), tolerance, effort, &mut 0.0);
    let cheapest = problem.solution(&unlimited.best?.opened, unlimited.lower_bound);
    if cheapest.bytes <= problem.budget {
        return Some(cheapest);
    }

    let case = |graph| Case { graph, bounds: Vec::new(), items: Vec::new() };
    let cases: Vec<_> = problem.graph.clone().split().into_iter().map(case).collect();
    let smallest =
        problem.bytes.iter().filter(|bytes| **bytes > 0.0).fold(f64::MAX, |a, b| a.min(*b));
    let highest_price = cheapest.cost.max(ROUNDING) * PROHIBITIVE / smallest;
    let mut search = Search { problem, tolerance, highest_price, cases, best: None, spent: 0.0 };
    let all: Vec<_> = (0..search.cases.len()).collect();
    all.iter().for_each(|case| search.solve_at(*case, highest_price, tolerance));
    let lower_bound =
        search.branch(all, unlimited.lower_bound, LEAST_EFFORT + size * EFFORT_IN_ALL);
    let opened: Vec<_> = search.best?.items.iter().flat_map(|item| item.opened.clone()).collect();
    Some(problem.solution(&opened, lower_bound))
}

impl Problem {
    /// Without the vertices that were forced open for nothing.
    fn solution(&self, opened: &[usize], lower_bound: f64) -> Solution {
        let mut is_open = vec![false; self.bytes.len()];
        opened.iter().for_each(|vertex| is_open[*vertex] = true);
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
        let mut nodes = vec![self.relax(cases, known_bound, 0.0)];
        while self.spent < effort {
            let open = nodes.iter().enumerate().filter(|(_, node)| node.contested.is_some());
            let lowest = open.min_by(|(_, a), (_, b)| a.bound.total_cmp(&b.bound));
            let Some((lowest, _)) = lowest.filter(|(_, node)| !self.is_settled(node.bound)) else {
                break;
            };
            let node = nodes.swap_remove(lowest);
            let Some((part, vertex, price)) = node.contested else { break };
            for opens in [true, false] {
                let mut cases = node.cases.clone();
                cases[part] = self.decide(cases[part], vertex, opens);
                if !self.cases[cases[part]].items.is_empty() {
                    nodes.push(self.relax(cases, node.bound, price));
                }
            }
        }
        nodes.iter().map(|node| node.bound).fold(f64::INFINITY, f64::min)
    }

    fn is_settled(&self, bound: f64) -> bool {
        let best = self.best.as_ref().filter(|best| best.bytes <= self.problem.budget);
        best.is_some_and(|best| bound >= best.cost * (1.0 - 2.0 * self.tolerance))
    }

    /// A new case, with what is known of its parent. It has no items if it has no solution.
    fn decide(&mut self, parent: usize, id: usize, opens: bool) -> usize {
        let mut case = self.cases[parent].clone();
        for vertex in case.graph.vertices.iter_mut().filter(|vertex| vertex.id == id) {
            if opens { vertex.role = Role::Forced } else { vertex.close() }
        }
        case.items.retain(|item| item.opened.binary_search(&id).is_ok() == opens);
        self.cases.push(case);
        self.solve_at(self.cases.len() - 1, self.highest_price, self.tolerance);
        self.cases.len() - 1
    }

    /// Looks for the price that gives the highest bound.
    fn relax(&mut self, cases: Vec<usize>, mut bound: f64, mut price: f64) -> Node {
        let (budget, mut contested) = (self.problem.budget, None);
        for _ in 0..MOST_PRICES {
            // The bound is a difference, so its terms need more precision than it does.
            let share = if price > 0.0 { bound / (bound + price * budget) } else { 1.0 };
            let tolerance = (self.tolerance * share).max(ROUNDING);
            cases.iter().for_each(|case| self.solve_at(*case, price, tolerance));
            let values = cases.iter().map(|case| self.cases[*case].bound_at(price).value);
            bound = bound.max(values.sum::<f64>() - price * budget);
            let reached = cases.iter().map(|case| self.cases[*case].best_at(price));
            let reached = reached.sum::<f64>() - price * budget;

            let packing = pack(cases.iter().map(|case| &*self.cases[*case].items), budget);
            self.spent += cases.len() as f64;
            let (fits, fractional_cost) = (packing.bytes <= budget, packing.fractional_cost);
            contested = packing.left_out.as_ref().and_then(|left_out| {
                let size = |vertex: &&usize| self.problem.bytes[**vertex].to_bits();
                Some((left_out.group, *left_out.added.iter().max_by_key(size)?, left_out.price))
            });
            let rank = |found: &Packing| (found.bytes.max(budget), found.cost);
            if self.best.as_ref().is_none_or(|best| rank(&packing) < rank(best)) {
                self.best = Some(packing);
            }
            let next =
                if fits { contested.map_or(0.0, |(.., price)| price) } else { self.highest_price };
            let converged = fits && fractional_cost - reached <= fractional_cost * self.tolerance;
            if converged || next == price || self.is_settled(bound) {
                break;
            }
            price = next;
        }
        Node { cases, bound, contested }
    }

    /// Does nothing where the bounds at other prices already show that no item is missing.
    fn solve_at(&mut self, case: usize, price: f64, tolerance: f64) {
        let case = &mut self.cases[case];
        let (known, best) = (case.bound_at(price), case.best_at(price));
        if best * (1.0 - tolerance) <= known.value + known.gap {
            return;
        }
        let mut graph = case.graph.clone();
        graph.vertices.iter_mut().for_each(|v| v.weight += price * self.problem.bytes[v.id]);
        let effort = graph.size() as f64 * EFFORT_AT_ONE_PRICE;
        let outcome = branch::solve(graph, tolerance, effort, &mut self.spent);
        let Some(Choice { mut opened, .. }) = outcome.best else { return };
        opened.sort_unstable();
        let bytes = opened.iter().map(|vertex| self.problem.bytes[*vertex]).sum();
        // Summed anew, since at a high price the cost is lost in the rounding of the bytes' price.
        case.items.push(Rc::new(Item { cost: case.graph.cost_with(&opened), bytes, opened }));
        let value = outcome.lower_bound.max(known.value);
        let bound = Bound { price, value, gap: (case.best_at(price) - value).max(0.0) };
        case.bounds.retain(|bound| bound.price != price);
        case.bounds.insert(case.bounds.partition_point(|bound| bound.price < price), bound);
    }
}

impl Graph {
    /// Takes sorted ids.
    fn cost_with(&self, opened: &[usize]) -> f64 {
        let is_open: Vec<_> =
            self.vertices.iter().map(|vertex| opened.binary_search(&vertex.id).is_ok()).collect();
        let vertices = self.vertices.iter().zip(&is_open);
        let used = vertices.filter(|(vertex, is_open)| **is_open || vertex.role == Role::Terminal);
        used.map(|(vertex, _)| vertex.weight + vertex.supply(&is_open).0).sum()
    }
}

impl Case {
    fn best_at(&self, price: f64) -> f64 {
        self.items.iter().map(|item| item.cost + price * item.bytes).fold(f64::INFINITY, f64::min)
    }

    /// The least cost is a concave, rising function of the price, so it lies above its chords.
    fn bound_at(&self, price: f64) -> Bound {
        let (below, above) =
            self.bounds.split_at(self.bounds.partition_point(|b| b.price <= price));
        match (below.last(), above.first()) {
            (None, _) => Bound { price, value: 0.0, gap: 0.0 },
            (Some(last), None) => *last,
            (Some(low), Some(high)) => {
                let share = (price - low.price) / (high.price - low.price);
                let between = |low: f64, high: f64| low + (high - low) * share;
                Bound {
                    price,
                    value: between(low.value, high.value),
                    gap: between(low.gap, high.gap),
                }
            }
        }
    }
}
