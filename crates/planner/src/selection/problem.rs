//! Writes the choice down as a graph for the solver. Every cost is in dollars a second.
//!
//! First come the heads, one for each length that a view of a metric needs; then the candidates,
//! finest first; then the readers. A candidate is a chain of vertices, each of which adds the cells
//! that a reader who looks further back keeps in memory.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use panewise_model::{Keys, Source, View};

use super::latency;
use super::preference::{self, Wishes};
use crate::PlanError;
use crate::cost::{Costs, Upkeep};
use crate::eligibility::{Eligibility, Offer, Verdicts};
use crate::readers::{Reader, Readers};
use crate::solver::{Arc, Graph, Problem, Role, Solution, Vertex};

pub(crate) struct Encoding {
    pub problem: Problem,
    /// For each candidate, the first vertex of its chain.
    vertex_of: Vec<usize>,
    /// For each vertex before the readers; `None` for a head.
    candidate_of: Vec<Option<usize>>,
    /// For each reader.
    wishes: Vec<Wishes>,
}

/// What a reader may choose from.
struct Choices<'a> {
    offers: Vec<&'a Offer>,
    may_scan: bool,
}

/// Some vertices, by the bytes that they make room for.
type BySize = BTreeMap<u64, usize>;

impl Encoding {
    pub(super) fn new(
        readers: &Readers<'_>,
        candidates: &[View],
        eligibility: &Eligibility,
        costs: Costs<'_>,
    ) -> Result<Self, PlanError> {
        let budget = costs.deployment.memory_budget.bytes() as f64;
        let mut encoding = Self {
            problem: Problem { graph: Graph::default(), bytes: Vec::new(), budget },
            vertex_of: vec![0; candidates.len()],
            candidate_of: Vec::new(),
            wishes: Vec::new(),
        };
        let choices = choices(readers, eligibility, budget)?;
        let mut chains = vec![BySize::new(); candidates.len()];
        for offer in choices.iter().flat_map(|choices| &choices.offers) {
            chains[offer.candidate].insert(offer.resident_bytes as u64, 0);
        }
        encoding.add_views(candidates, eligibility, costs, &mut chains);

        let liftings = preference::liftings(&readers.distinct);
        for (index, (reader, Choices { offers, may_scan })) in
            readers.distinct.iter().zip(choices).enumerate()
        {
            let (scan_ns, context) =
                (eligibility.verdicts[index].scan_ns, (candidates, eligibility, costs));
            let wished = Wishes::new(reader, scan_ns, &liftings[index], &offers, context);
            let cost = |ns, candidate| {
                costs.of_cpu(ns * reader.reads_per_second) + wished.penalty(candidate)
            };
            let arcs = offers.iter().map(|offer| Arc {
                from: chains[offer.candidate][&(offer.resident_bytes as u64)],
                cost: cost(offer.read_ns, Some(offer.candidate)),
            });
            let direct = if may_scan { cost(scan_ns, None) } else { f64::INFINITY };
            encoding.problem.push(Role::Terminal, 0.0, direct, arcs.collect(), 0.0);
            encoding.wishes.push(wished);
        }
        Ok(encoding)
    }

    /// Takes the sizes of each candidate's chain, and fills in their vertices.
    fn add_views(
        &mut self,
        candidates: &[View],
        eligibility: &Eligibility,
        costs: Costs<'_>,
        chains: &mut [BySize],
    ) {
        let problem = &mut self.problem;
        let mut heads = BTreeMap::<&Source, BySize>::new();
        for (view, Upkeep { head_bytes, .. }) in candidates.iter().zip(&eligibility.upkeep) {
            if *head_bytes > 0.0 {
                heads.entry(&view.source).or_default().entry(*head_bytes as u64).or_insert_with(
                    || {
                        problem.push(
                            Role::Optional,
                            costs.of_memory(*head_bytes),
                            0.0,
                            Vec::new(),
                            *head_bytes,
                        )
                    },
                );
            }
        }
        self.candidate_of.resize(problem.bytes.len(), None);

        let mut finest_first: Vec<_> = (0..candidates.len()).collect();
        finest_first.sort_by_key(|candidate| coarseness(&candidates[*candidate]));
        for candidate in finest_first {
            let Upkeep { own, folded, head_bytes } = eligibility.upkeep[candidate];
            let long_enough = (heads.get(&candidates[candidate].source).into_iter())
                .flat_map(|heads| heads.range(head_bytes as u64..))
                .map(|(_, head)| Arc { from: *head, cost: costs.of(folded) });
            let feeders = eligibility.feeders[candidate].iter().map(|feeder| Arc {
                from: self.vertex_of[feeder.candidate],
                cost: costs.of_cpu(feeder.ns_per_second),
            });
            let direct = if head_bytes > 0.0 { f64::INFINITY } else { costs.of(folded) };
            let arcs = long_enough.chain(feeders).collect();
            let mut last =
                problem.push(Role::Optional, costs.of(own), direct, arcs, own.memory_bytes);
            self.vertex_of[candidate] = last;
            let mut held = 0;
            for (size, vertex) in &mut chains[candidate] {
                let more = (size - std::mem::replace(&mut held, *size)) as f64;
                if more > 0.0 {
                    let arcs = vec![Arc { from: last, cost: 0.0 }];
                    last = problem.push(
                        Role::Optional,
                        costs.of_memory(more),
                        f64::INFINITY,
                        arcs,
                        more,
                    );
                }
                *vertex = last;
            }
            self.candidate_of.resize(problem.bytes.len(), Some(candidate));
        }
    }

    /// The same problem with only some of the candidates.
    pub(super) fn among(&self, is_allowed: impl Fn(usize) -> bool) -> Problem {
        let mut problem = self.problem.clone();
        let barred = self.vertex_of.iter().enumerate().filter(|(c, _)| !is_allowed(*c));
        barred.for_each(|(_, vertex)| problem.graph.vertices[*vertex].close());
        problem
    }

    /// The candidate that supplies a vertex, unless raw data does.
    fn supplier(&self, vertex: usize, solution: &Solution) -> Option<usize> {
        let (_, supplier) = self.problem.graph.vertices[vertex].supply(&solution.is_open);
        self.candidate_of[supplier?]
    }

    /// `None` if the candidate is not kept.
    pub(super) fn supplier_of_view(
        &self,
        candidate: usize,
        solution: &Solution,
    ) -> Option<Option<usize>> {
        let vertex = self.vertex_of[candidate];
        solution.is_open[vertex].then(|| self.supplier(vertex, solution))
    }

    pub(super) fn supplier_of_reader(&self, reader: usize, solution: &Solution) -> Option<usize> {
        self.supplier(self.candidate_of.len() + reader, solution)
    }

    /// Those of the readers that do not get what they wish.
    pub(super) fn penalties(&self, solution: &Solution) -> impl Iterator<Item = f64> {
        let penalties = (self.wishes.iter().enumerate())
            .map(|(reader, wished)| wished.penalty(self.supplier_of_reader(reader, solution)));
        penalties.filter(|penalty| *penalty > 0.0)
    }

    pub(super) fn head_bytes(&self, solution: &Solution) -> f64 {
        let open = (0..self.candidate_of.len())
            .filter(|it| self.candidate_of[*it].is_none() && solution.is_open[*it]);
        open.fold(0.0, |bytes, head| bytes + self.problem.bytes[head])
    }
}

/// For each reader, what is quick enough for its queries. Nothing is built for one that is asked once.
fn choices<'a>(
    readers: &Readers<'_>,
    eligibility: &'a Eligibility,
    budget: f64,
) -> Result<Vec<Choices<'a>>, PlanError> {
    let limits = latency::limits(readers, eligibility)?;
    let of_reader = |((reader, verdicts), limit): ((&Reader<'_>, &'a Verdicts), f64)| {
        let offers = verdicts.offers.iter().filter(|it| reader.repeats() && it.read_ns <= limit);
        let mut offers: Vec<_> = offers.collect();
        let may_scan = offers.is_empty() || (verdicts.can_scan && verdicts.scan_ns <= limit);
        // A reader without a choice keeps them all, so that the error can say what it needs.
        offers.retain(|offer| !may_scan || eligibility.alone(offer, reader).memory_bytes <= budget);
        Choices { offers, may_scan }
    };
    Ok(readers.distinct.iter().zip(&eligibility.verdicts).zip(limits).map(of_reader).collect())
}

impl Problem {
    fn push(
        &mut self,
        role: Role,
        weight: f64,
        direct: f64,
        mut arcs: Vec<Arc>,
        bytes: f64,
    ) -> usize {
        let id = self.bytes.len();
        arcs.sort_by(|left, right| left.cost.total_cmp(&right.cost));
        self.graph.vertices.push(Vertex { id, role, weight, direct, arcs });
        self.bytes.push(bytes);
        id
    }
}

/// A view comes after every other that can fill it.
fn coarseness(view: &View) -> impl Ord + use<> {
    let keys = match &view.keys {
        Keys::Series => (0, 0),
        Keys::Without(dropped) => (1, dropped.len()),
        Keys::By(kept) => (2, usize::MAX - kept.len()),
    };
    (keys, view.filter.predicates().count(), view.layout.grid().step(), Reverse(view.states.len()))
}
