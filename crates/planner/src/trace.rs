//! What each stage did for one query.

use std::collections::BTreeMap;

use panewise_model::{Reason, View};

use crate::eligibility::Offer;
use crate::{PlannedLeaf, Stages};

pub struct LeafTrace {
    pub leaf: PlannedLeaf,
    /// Of building its answer from raw data at each read, whether or not that is kept.
    pub scan_ms: f64,
    pub scan_cost_per_second: f64,
    /// The candidates that serve it: the one that it reads, then the others, cheapest first.
    pub eligible: Vec<Weighed>,
    /// The candidates of its source that do not.
    pub refused: BTreeMap<Reason, Vec<View>>,
}

pub struct Weighed {
    pub view: View,
    pub id: Option<String>,
    pub outcome: Outcome,
    pub read_ms: f64,
    pub memory_bytes: u64,
    /// Of this leaf's reads, and of keeping the view.
    pub read_cost_per_second: f64,
    pub cost_per_second: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    Read,
    KeptForOthers,
    NotChosen,
    OverBudget,
    SlowerThanScan,
}

impl Stages<'_> {
    /// `None` if no query has the name.
    pub fn trace(&self, name: &str) -> Option<Vec<LeafTrace>> {
        let query = self.readers.queries.iter().position(|query| query.name == name)?;
        Some(self.readers.of_query[query].iter().map(|reader| self.trace_leaf(*reader)).collect())
    }

    fn trace_leaf(&self, index: usize) -> LeafTrace {
        let (verdicts, costs) = (&self.eligibility.verdicts[index], self.costs);
        let dollars = |ns| costs.of_cpu(ns * self.readers.distinct[index].reads_per_second);
        let read = self.selection.assigned[index].map(|offer| offer.candidate);
        let weigh = |offer: &Offer, is_slow: bool| {
            let (id, mut load) = (self.id(offer.candidate), self.load(offer.candidate));
            load.memory_bytes +=
                (offer.resident_bytes - self.selection.resident_bytes[offer.candidate]).max(0.0);
            let needed = load.memory_bytes + self.eligibility.upkeep[offer.candidate].head_bytes;
            let outcome = match id {
                _ if is_slow => Outcome::SlowerThanScan,
                _ if read == Some(offer.candidate) => Outcome::Read,
                Some(_) => Outcome::KeptForOthers,
                None if needed > self.problem().budget => Outcome::OverBudget,
                None => Outcome::NotChosen,
            };
            Weighed {
                view: self.candidates[offer.candidate].clone(),
                id,
                outcome,
                read_ms: offer.read_ns / 1e6,
                memory_bytes: load.memory_bytes as u64,
                read_cost_per_second: dollars(offer.read_ns),
                cost_per_second: costs.of(load),
            }
        };
        let slow = verdicts.slower_than_scan.iter().map(|offer| weigh(offer, true));
        let mut eligible: Vec<_> =
            verdicts.offers.iter().map(|o| weigh(o, false)).chain(slow).collect();
        eligible.sort_by_key(|it| {
            (it.outcome, (it.cost_per_second + it.read_cost_per_second).to_bits())
        });

        let mut refused = BTreeMap::<_, Vec<_>>::new();
        for (candidate, reason) in &verdicts.refusals {
            refused.entry(*reason).or_default().push(self.candidates[*candidate].clone());
        }
        LeafTrace {
            leaf: self.leaf(index),
            scan_ms: verdicts.scan_ns / 1e6,
            scan_cost_per_second: dollars(verdicts.scan_ns),
            eligible,
            refused,
        }
    }
}
