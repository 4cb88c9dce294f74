//! A lower bound, by Wong's dual ascent.
//!
//! Every solution crosses every cut that parts a terminal from the root. So an amount may be taken
//! off each edge of such a cut and added to the bound, for as long as no edge falls below zero. A
//! terminal's cut lies around all that reaches it by edges with nothing left. A vertex is two nodes,
//! with its weight on the edge between them.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::graph::{Graph, Role};

/// A solution costs the bound, and at least what is left of the edges that it uses.
pub(super) struct Dual {
    pub bound: f64,
    /// The graph with what is left of each cost. Its arcs are in their old order.
    pub left: Graph,
}

const ROOT: u32 = 0;

fn entrance(position: usize) -> u32 {
    position as u32 * 2 + 1
}

fn exit(position: usize) -> u32 {
    entrance(position) + 1
}

struct Edge {
    tail: u32,
    left: f64,
}

/// The edges, in the order of the nodes that they enter.
struct Network {
    edges: Vec<Edge>,
    /// Where each node's edges start, and the last one's end.
    starts: Vec<u32>,
}

struct Cut {
    terminal: usize,
    /// All that has been taken off its edges.
    charge: f64,
    /// How many of the terminal's own arcs the charge has covered. No other cut has those.
    covered: usize,
    shared: Vec<u32>,
    /// A bit for each node.
    inside: Vec<u64>,
}

/// Takes a reduced graph.
pub(super) fn ascend(graph: &Graph) -> Dual {
    let mut network = Network::of(graph);
    let terminals = graph.vertices.iter().enumerate().filter(|(_, v)| v.role == Role::Terminal);
    let inside = vec![0; network.starts.len().div_ceil(64)];
    let cut = |(terminal, _)| Cut {
        terminal,
        charge: 0.0,
        covered: 0,
        shared: Vec::new(),
        inside: inside.clone(),
    };
    let mut cuts: Vec<_> = terminals.map(cut).collect();

    // The cut with the fewest shared edges goes first, since it uses up least for what it adds.
    let mut queue: BinaryHeap<_> = (0..cuts.len()).map(|cut| Reverse((0, cut))).collect();
    while let Some(Reverse((_, number))) = queue.pop() {
        let cut = &mut cuts[number];
        let smallest_other = queue.peek().map_or(usize::MAX, |Reverse((size, _))| *size);
        while cut.widen(graph, &network) {
            if cut.shared.len() > smallest_other {
                queue.push(Reverse((cut.shared.len(), number)));
                break;
            }
            cut.raise(graph, &mut network);
        }
    }
    Dual { bound: cuts.iter().map(|cut| cut.charge).sum(), left: network.left_of(graph, &cuts) }
}

impl Network {
    fn of(graph: &Graph) -> Self {
        let (mut edges, mut starts) = (Vec::new(), vec![0, 0]);
        for (position, vertex) in graph.vertices.iter().enumerate() {
            if vertex.role == Role::Optional {
                let direct = Some(vertex.direct).filter(|cost| cost.is_finite());
                edges.extend(direct.map(|left| Edge { tail: ROOT, left }));
                let arcs = vertex.arcs.iter();
                edges.extend(arcs.map(|arc| Edge { tail: exit(arc.from), left: arc.cost }));
            }
            starts.push(edges.len() as u32);
            edges.push(Edge { tail: entrance(position), left: vertex.weight });
            starts.push(edges.len() as u32);
        }
        Self { edges, starts }
    }

    fn entering(&self, node: u32) -> std::ops::Range<u32> {
        self.starts[node as usize]..self.starts[node as usize + 1]
    }

    fn left_of(&self, graph: &Graph, cuts: &[Cut]) -> Graph {
        let mut left = graph.clone();
        let mut charges = cuts.iter().map(|cut| cut.charge);
        for (position, vertex) in left.vertices.iter_mut().enumerate() {
            let direct = Some(&mut vertex.direct).filter(|cost| cost.is_finite());
            let costs = direct.into_iter().chain(vertex.arcs.iter_mut().map(|arc| &mut arc.cost));
            if vertex.role == Role::Terminal {
                let charge = charges.next().unwrap_or_default();
                costs.for_each(|cost| *cost = (*cost - charge).max(0.0));
            } else {
                let edges = &self.edges[self.entering(entrance(position)).start as usize..];
                let costs = costs.chain([&mut vertex.weight]);
                costs.zip(edges).for_each(|(cost, edge)| *cost = edge.left);
            }
        }
        left
    }
}

impl Cut {
    fn holds(&self, node: u32) -> bool {
        self.inside[node as usize / 64] >> (node % 64) & 1 == 1
    }

    fn take_in(&mut self, node: u32, network: &Network) {
        if !self.holds(node) {
            self.inside[node as usize / 64] |= 1 << (node % 64);
            self.shared.extend(network.entering(node));
        }
    }

    /// Moves the cut past the edges that have nothing left. False once it has reached the root.
    fn widen(&mut self, graph: &Graph, network: &Network) -> bool {
        let terminal = &graph.vertices[self.terminal];
        while let Some(arc) = terminal.arcs.get(self.covered).filter(|arc| arc.cost <= self.charge)
        {
            self.take_in(exit(arc.from), network);
            self.covered += 1;
        }
        let mut next = 0;
        while let Some(edge) = self.shared.get(next).filter(|_| !self.holds(ROOT)) {
            let edge = &network.edges[*edge as usize];
            if edge.left <= 0.0 {
                self.take_in(edge.tail, network);
            }
            next += 1;
        }
        let mut shared = std::mem::take(&mut self.shared);
        shared.retain(|edge| !self.holds(network.edges[*edge as usize].tail));
        self.shared = shared;
        !self.holds(ROOT) && self.charge < terminal.direct
    }

    /// Takes off as much as the edge with the least has left.
    fn raise(&mut self, graph: &Graph, network: &mut Network) {
        let terminal = &graph.vertices[self.terminal];
        let next_own = terminal.arcs.get(self.covered).map_or(terminal.direct, |arc| arc.cost);
        let left = self.shared.iter().map(|edge| network.edges[*edge as usize].left);
        let wanted = next_own - self.charge;
        let rise = left.fold(wanted, f64::min);
        self.shared.iter().for_each(|edge| network.edges[*edge as usize].left -= rise);
        self.charge = if rise < wanted { self.charge + rise } else { next_own };
    }
}

impl Dual {
    /// The graph without the arcs that only solutions of `cutoff` or more can use, and the least
    /// that one of those costs.
    pub fn without_hopeless(&self, graph: &Graph, cutoff: f64) -> (Graph, f64) {
        let from_root = self.left.shortest_paths();
        let mut to_terminal = vec![f64::INFINITY; from_root.len()];
        let (mut kept, mut least) = (graph.clone(), f64::INFINITY);
        let mut is_hopeful = |excess: f64| {
            let cost = self.bound + excess;
            least = if cost < cutoff { least } else { least.min(cost) };
            cost < cutoff
        };
        for (position, vertex) in kept.vertices.iter_mut().enumerate().rev() {
            let left = &self.left.vertices[position];
            let is_terminal = vertex.role == Role::Terminal;
            let onward = if is_terminal { 0.0 } else { left.weight + to_terminal[position] };
            if !is_hopeful(left.direct + onward) {
                vertex.direct = f64::INFINITY;
            }
            let mut arcs = left.arcs.iter();
            vertex.arcs.retain(|_| {
                arcs.next().is_some_and(|arc| {
                    let before = from_root[arc.from].0 + self.left.vertices[arc.from].weight;
                    to_terminal[arc.from] = to_terminal[arc.from].min(arc.cost + onward);
                    is_hopeful(before + arc.cost + onward)
                })
            });
        }
        (kept, least)
    }

    /// The vertices of a solution whose edges have nothing left, which is seldom far from the best.
    pub fn suggestion(&self) -> Vec<bool> {
        let paths = self.left.shortest_paths();
        let mut is_open = vec![false; paths.len()];
        for (position, vertex) in self.left.vertices.iter().enumerate().rev() {
            if vertex.role == Role::Terminal || is_open[position] {
                let is_supplied =
                    vertex.arcs.iter().any(|arc| arc.cost <= 0.0 && is_open[arc.from]);
                paths[position].1.iter().for_each(|via| is_open[*via] |= !is_supplied);
            }
        }
        is_open
    }
}
