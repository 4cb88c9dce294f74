//! Greedy selection, improved by local search.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::graph::{Graph, Role, Supply};
use super::stakes::Stakes;

/// Bounds the effort. Most graphs stop improving after one or two.
const MOST_PASSES: usize = 4;
/// Savings below this share of a vertex's cost are taken for rounding.
const NEGLIGIBLE: f64 = 1e-9;
/// Makes it worth opening the path that a vertex would fall back on.
const FALLBACK_MARKUP: f64 = 1.0 + 1e-6;

/// The ids of some open vertices, and the cost of the solution that they make.
#[derive(Clone)]
pub(super) struct Choice {
    pub cost: f64,
    pub opened: Vec<usize>,
}

/// A set of open vertices. One that no open vertex supplies is charged for a path of its own.
struct Search<'a> {
    graph: &'a Graph,
    /// For each vertex, those that it can supply, and at what cost.
    outputs: Vec<Vec<(usize, f64)>>,
    /// For each vertex, the cost of a path of its own and the last vertex on that.
    fallbacks: Vec<Supply>,
    /// Terminals are always open.
    is_open: Vec<bool>,
    /// What each vertex pays, or would if it were open, and to which other.
    supplies: Vec<Supply>,
    /// The vertices toggled by the move under trial, and what that has added to the total cost.
    toggled: Vec<usize>,
    change: f64,
    /// Worked out when first needed after a move.
    stakes: Option<Stakes>,
}

/// Takes a reduced graph, and the vertices to start from.
pub(super) fn improve(graph: &Graph, start: &[bool]) -> Choice {
    let paths = graph.shortest_paths();
    let marked_up = |&(cost, via): &Supply| (via.map_or(cost, |_| cost * FALLBACK_MARKUP), via);
    let fallbacks: Vec<_> = paths.iter().map(marked_up).collect();
    let mut search = Search {
        graph,
        outputs: vec![Vec::new(); paths.len()],
        is_open: graph.vertices.iter().map(|vertex| vertex.role == Role::Terminal).collect(),
        supplies: fallbacks.iter().map(|(cost, _)| (*cost, None)).collect(),
        fallbacks,
        toggled: Vec::new(),
        change: 0.0,
        stakes: None,
    };
    for (position, vertex) in graph.vertices.iter().enumerate() {
        vertex.arcs.iter().for_each(|arc| search.outputs[arc.from].push((position, arc.cost)));
    }
    let optional: Vec<_> = (0..paths.len()).filter(|vertex| !search.is_open[*vertex]).collect();
    optional.iter().filter(|vertex| start[**vertex]).for_each(|vertex| search.toggle(*vertex));
    for _ in 0..MOST_PASSES {
        if optional.iter().rev().filter(|vertex| search.try_move(**vertex)).count() == 0 {
            break;
        }
    }
    search.finish()
}

impl Search<'_> {
    /// Opens the paths that were fallen back on, and closes whatever is unused.
    fn finish(self) -> Choice {
        let vertices = &self.graph.vertices;
        let mut is_used = vec![false; vertices.len()];
        for (position, vertex) in vertices.iter().enumerate().rev() {
            is_used[position] |= vertex.role == Role::Terminal;
            let supplier = self.supplies[position].1.or(self.fallbacks[position].1);
            supplier.into_iter().for_each(|supplier| is_used[supplier] |= is_used[position]);
        }
        let used = vertices.iter().zip(&is_used).filter_map(|(v, used)| used.then_some(v));
        let opened = used.filter(|v| v.role == Role::Optional).map(|v| v.id).collect();
        Choice { cost: self.graph.cost(&is_used), opened }
    }

    /// Opens a vertex in place of those that it makes needless, or closes one and opens others for
    /// its users. The move stands if it saves something.
    fn try_move(&mut self, vertex: usize) -> bool {
        self.toggled.clear();
        self.change = 0.0;
        let negligible = self.own_cost(vertex) * NEGLIGIBLE;
        if self.is_open[vertex] {
            let outputs = self.outputs[vertex].iter().map(|(output, _)| *output);
            let users =
                outputs.filter(|it| self.is_open[*it] && self.supplies[*it].1 == Some(vertex));
            let others = users.flat_map(|user| &self.graph.vertices[user].arcs).map(|arc| arc.from);
            let others = distinct(others.filter(|other| !self.is_open[*other]));
            let supplier = self.supplies[vertex].1;
            self.toggle(vertex);
            self.open_greedily(&others);
            self.close_needless(supplier.as_slice());
        } else {
            let Some(needless) = self.worth_opening(vertex) else { return false };
            self.open(vertex);
            self.close_needless(&needless);
        }
        let stands = self.change < -negligible;
        if stands {
            self.stakes = None;
        } else {
            std::mem::take(&mut self.toggled).into_iter().for_each(|vertex| self.toggle(vertex));
        }
        stands
    }

    /// The vertices to close in its place, unless the move is hopeless.
    fn worth_opening(&mut self, vertex: usize) -> Option<Vec<usize>> {
        let mut stakes = self.stakes.take().unwrap_or_else(|| {
            let second_price = |user, supplier| self.supply_without(user, supplier).0;
            Stakes::new(self.graph, &self.is_open, &self.supplies, second_price)
        });
        let path = std::iter::successors(Some(vertex), |it| self.lacking(*it));
        let offers = path.flat_map(|it| &self.outputs[it]).filter(|(it, _)| self.is_open[*it]);
        let (saving, needless) = stakes.weigh(offers.copied(), &self.supplies);
        self.stakes = Some(stakes);
        (saving > self.own_cost(vertex)).then_some(needless)
    }

    /// Opens the vertex that saves the most until none saves anything. Opening one seldom raises
    /// another's saving, so a saving is recomputed only when it reaches the top.
    fn open_greedily(&mut self, closed: &[usize]) {
        // Positive floats are ordered as their bits are.
        let entry = |search: &Self, vertex: usize| {
            let saving = search.saving_if_opened(vertex);
            (saving > 0.0 && !search.is_open[vertex]).then_some((saving.to_bits(), Reverse(vertex)))
        };
        let mut queue: BinaryHeap<_> = closed.iter().filter_map(|v| entry(self, *v)).collect();
        while let Some((_, Reverse(vertex))) = queue.pop() {
            match entry(self, vertex) {
                Some(fresh) if queue.peek().is_some_and(|next| *next > fresh) => queue.push(fresh),
                Some(_) => self.open(vertex),
                None => {}
            }
        }
    }

    /// The closed vertex that it would fall back on.
    fn lacking(&self, vertex: usize) -> Option<usize> {
        self.fallbacks[vertex]
            .1
            .filter(|via| self.supplies[vertex].1.is_none() && !self.is_open[*via])
    }

    /// With the path that it needs.
    fn open(&mut self, vertex: usize) {
        let mut next = Some(vertex);
        while let Some(vertex) = next {
            next = self.lacking(vertex);
            self.toggle(vertex);
        }
    }

    /// Last first, since closing a vertex may leave its suppliers with nothing to do.
    fn close_needless(&mut self, open: &[usize]) {
        for vertex in open.iter().rev() {
            let mut next = Some(*vertex);
            while let Some(vertex) = next.filter(|it| self.is_open[*it] && self.is_needless(*it)) {
                next = self.supplies[vertex].1;
                self.toggle(vertex);
            }
        }
    }

    fn own_cost(&self, vertex: usize) -> f64 {
        self.graph.vertices[vertex].weight + self.supplies[vertex].0
    }

    fn supply_without(&self, vertex: usize, closed: usize) -> Supply {
        let mut arcs = self.graph.vertices[vertex].arcs.iter();
        let open = arcs.find(|arc| self.is_open[arc.from] && arc.from != closed);
        open.map_or((self.fallbacks[vertex].0, None), |arc| (arc.cost, Some(arc.from)))
    }

    fn saving_if_opened(&self, vertex: usize) -> f64 {
        let outputs = self.outputs[vertex].iter().filter(|(output, _)| self.is_open[*output]);
        let saved = outputs.map(|(output, cost)| (self.supplies[*output].0 - cost).max(0.0));
        saved.sum::<f64>() - self.own_cost(vertex)
    }

    /// Whether closing it would save something. Most vertices fail at their first users.
    fn is_needless(&self, vertex: usize) -> bool {
        let outputs = self.outputs[vertex].iter();
        let mut users =
            outputs.filter(|(it, _)| self.supplies[*it].1 == Some(vertex) && self.is_open[*it]);
        let mut saving = self.own_cost(vertex);
        saving > 0.0
            && users.all(|(user, cost)| {
                saving -= self.supply_without(*user, vertex).0 - cost;
                saving > 0.0
            })
    }

    fn toggle(&mut self, vertex: usize) {
        let opens = !self.is_open[vertex];
        self.change += if opens { self.own_cost(vertex) } else { -self.own_cost(vertex) };
        self.toggled.push(vertex);
        self.is_open[vertex] = opens;
        for &(output, cost) in &self.outputs[vertex] {
            let (paid, supplier) = self.supplies[output];
            self.supplies[output] = match opens {
                true if cost < paid => (cost, Some(vertex)),
                false if supplier == Some(vertex) => self.supply_without(output, vertex),
                _ => continue,
            };
            if self.is_open[output] {
                self.change += self.supplies[output].0 - paid;
            }
        }
    }
}

fn distinct(vertices: impl Iterator<Item = usize>) -> Vec<usize> {
    let mut vertices: Vec<_> = vertices.collect();
    vertices.sort_unstable();
    vertices.dedup();
    vertices
}
