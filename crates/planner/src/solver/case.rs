//! A part of the graph with some vertices decided, and what is known of it at each price of bytes.

use std::rc::Rc;

use super::branch;
use super::graph::{Graph, Role};
use super::knapsack::Item;
use super::search::Choice;

#[derive(Clone)]
pub(super) struct Case<'a> {
    graph: Graph,
    /// By vertex id.
    bytes: &'a [f64],
    /// In the order of their prices.
    bounds: Vec<Bound>,
    /// Empty if it has no solution.
    pub items: Vec<Rc<Item>>,
}

#[derive(Clone, Copy)]
struct Bound {
    price: f64,
    value: f64,
    /// What solving at this price left open, and with what effort.
    gap: f64,
    effort: f64,
}

impl<'a> Case<'a> {
    pub fn new(graph: Graph, bytes: &'a [f64]) -> Self {
        Self { graph, bytes, bounds: Vec::new(), items: Vec::new() }
    }

    /// With one more vertex decided, and all that still holds of what was known.
    pub fn decided(&self, id: usize, opens: bool) -> Self {
        let mut case = self.clone();
        for vertex in case.graph.vertices.iter_mut().filter(|vertex| vertex.id == id) {
            if opens { vertex.role = Role::Forced } else { vertex.close() }
        }
        case.items.retain(|item| item.opened.binary_search(&id).is_ok() == opens);
        case
    }

    /// Does nothing where the bounds at other prices already show that no item is missing.
    /// `effort` is in multiples of its size.
    pub fn solve_at(&mut self, price: f64, tolerance: f64, effort: f64, spent: &mut f64) {
        let (known, best) = (self.known_at(price), self.best_at(price));
        if best * (1.0 - tolerance)
            <= known.value + if known.effort < effort { 0.0 } else { known.gap }
        {
            return;
        }
        let mut graph = self.graph.clone();
        graph.vertices.iter_mut().for_each(|vertex| vertex.weight += price * self.bytes[vertex.id]);
        let size = graph.size() as f64;
        let outcome = branch::solve(graph, tolerance, size * effort, spent);
        let Some(Choice { mut opened, .. }) = outcome.best else { return };
        opened.sort_unstable();
        let bytes = opened.iter().map(|vertex| self.bytes[*vertex]).sum();
        // Summed anew, since at a high price the cost is lost in the rounding of the bytes' price.
        self.items.push(Rc::new(Item { cost: self.cost_with(&opened), bytes, opened }));
        let value = outcome.lower_bound.max(known.value);
        let bound = Bound { price, value, gap: (self.best_at(price) - value).max(0.0), effort };
        self.bounds.retain(|bound| bound.price != price);
        self.bounds.insert(self.bounds.partition_point(|bound| bound.price < price), bound);
    }

    /// Takes sorted ids.
    fn cost_with(&self, opened: &[usize]) -> f64 {
        let vertices = self.graph.vertices.iter();
        let is_open: Vec<_> = vertices.map(|it| opened.binary_search(&it.id).is_ok()).collect();
        self.graph.cost(&is_open)
    }

    pub fn best_at(&self, price: f64) -> f64 {
        self.items.iter().map(|item| item.cost + price * item.bytes).fold(f64::INFINITY, f64::min)
    }

    pub fn bound_at(&self, price: f64) -> f64 {
        self.known_at(price).value
    }

    /// The least cost is a concave, rising function of the price, so it lies above its chords.
    fn known_at(&self, price: f64) -> Bound {
        let (below, above) =
            self.bounds.split_at(self.bounds.partition_point(|b| b.price <= price));
        match (below.last(), above.first()) {
            (None, _) => Bound { price, value: 0.0, gap: 0.0, effort: 0.0 },
            (Some(last), None) => *last,
            (Some(low), Some(high)) => {
                let share = (price - low.price) / (high.price - low.price);
                let between = |low: f64, high: f64| low + (high - low) * share;
                let (value, gap) = (between(low.value, high.value), between(low.gap, high.gap));
                let effort = if share < 0.5 { low.effort } else { high.effort };
                Bound { price, value, gap, effort }
            }
        }
    }
}
