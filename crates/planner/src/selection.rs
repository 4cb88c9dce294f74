//! Stage three: which candidates to keep, how each is filled, and who reads it.

mod latency;
mod preference;
mod problem;

use std::collections::BTreeSet;

use panewise_model::workload::ByteSize;
use panewise_model::{Source, View};

use crate::PlanError;
use crate::cost::Costs;
use crate::eligibility::{Eligibility, Feeder, Offer};
use crate::readers::Readers;
use crate::solver::Solution;
use problem::Encoding;

/// The views that are running stay for as long as they cost at most this many times the best ones.
const WORTH_A_CHANGE: f64 = 1.25;

pub(crate) struct Selection {
    /// For each reader, the view that it reads.
    pub assigned: Vec<Option<Offer>>,
    /// For each candidate, how it is filled if it is kept.
    pub filling: Vec<Option<Filling>>,
    /// For each candidate, the cells that its readers keep in memory.
    pub resident_bytes: Vec<f64>,
    /// The dollars a second, penalties included, that another choice could save at most.
    pub excess: f64,
    /// The samples that the head holds for the views.
    pub head_bytes: f64,
    pub encoding: Encoding,
}

#[derive(Clone, Copy)]
pub(crate) enum Filling {
    Folded,
    RolledUp(Feeder),
}

pub(crate) fn select(
    readers: &Readers<'_>,
    candidates: &[View],
    eligibility: &Eligibility,
    costs: Costs<'_>,
    running: &[View],
) -> Result<Selection, PlanError> {
    require_views_of_tables(readers, eligibility)?;
    let encoding = Encoding::new(readers, candidates, eligibility, costs)?;
    let without_penalties = |found: &Solution| found.cost - encoding.penalties(found).sum::<f64>();
    let mut solution = encoding.problem.solve(&without_penalties).ok_or(PlanError::Unpriceable)?;
    let lower_bound = solution.lower_bound;
    let budget = encoding.problem.budget;
    if solution.bytes <= budget && !running.is_empty() {
        let running = BTreeSet::from_iter(running);
        let is_running = |candidate: usize| running.contains(&candidates[candidate]);
        let penalty = |solution: &Solution| encoding.penalties(solution).count();
        let is_good_enough = |kept: &Solution| {
            kept.bytes <= budget
                && kept.cost <= solution.cost * WORTH_A_CHANGE
                && penalty(kept) <= penalty(&solution)
        };
        if let Some(kept) =
            encoding.among(is_running).solve(&without_penalties).filter(is_good_enough)
        {
            solution = kept;
        }
    }

    let filling = (0..candidates.len()).map(|candidate| {
        let supplier = encoding.supplier_of_view(candidate, &solution)?;
        let mut feeders = eligibility.feeders[candidate].iter().copied();
        Some(
            feeders
                .find(|it| Some(it.candidate) == supplier)
                .map_or(Filling::Folded, Filling::RolledUp),
        )
    });
    let filling: Vec<_> = filling.collect();
    let assign = |index: usize| {
        let mut offers = eligibility.verdicts[index].offers.iter().copied();
        if readers.distinct[index].repeats() {
            let supplier = encoding.supplier_of_reader(index, &solution);
            offers.find(|offer| Some(offer.candidate) == supplier)
        } else {
            let kept = offers.filter(|offer| filling[offer.candidate].is_some());
            kept.min_by(|left, right| left.read_ns.total_cmp(&right.read_ns))
        }
    };
    let assigned: Vec<_> = (0..readers.distinct.len()).map(assign).collect();
    if solution.bytes > budget {
        return Err(over_budget(readers, eligibility, &assigned, solution.bytes, costs));
    }
    let mut resident_bytes = vec![0.0; candidates.len()];
    for (offer, _) in assigned.iter().zip(&readers.distinct).filter(|(_, reader)| reader.repeats())
    {
        if let Some(Offer { candidate, resident_bytes: needed, .. }) = offer {
            resident_bytes[*candidate] = needed.max(resident_bytes[*candidate]);
        }
    }
    Ok(Selection {
        resident_bytes,
        excess: solution.cost - lower_bound,
        head_bytes: encoding.head_bytes(&solution),
        assigned,
        filling,
        encoding,
    })
}

fn over_budget(
    readers: &Readers<'_>,
    eligibility: &Eligibility,
    assigned: &[Option<Offer>],
    needed: f64,
    costs: Costs<'_>,
) -> PlanError {
    // Of the readers of one view, the one whose leanest offer is largest is to blame.
    let need = |reader: &usize| {
        let size = |offer: &Offer| {
            eligibility.alone(offer, &readers.distinct[*reader]).memory_bytes as u64
        };
        assigned[*reader].and(eligibility.verdicts[*reader].offers.iter().map(size).min())
    };
    let repeating = (0..assigned.len()).filter(|reader| readers.distinct[*reader].repeats());
    let query = repeating.rev().max_by_key(need).map(|reader| &readers.distinct[reader].query.name);
    PlanError::OverBudget {
        query: query.cloned().unwrap_or_default(),
        needed: ByteSize::from_bytes(needed.ceil() as u64),
        budget: costs.deployment.memory_budget,
        raw_data_retained: costs.deployment.raw_data_retained,
    }
}

/// A metric always has its head to answer from, but a table without raw data has only its views.
fn require_views_of_tables(
    readers: &Readers<'_>,
    eligibility: &Eligibility,
) -> Result<(), PlanError> {
    for (reader, verdicts) in readers.distinct.iter().zip(&eligibility.verdicts) {
        let of_table = matches!(reader.aggregation.source, Source::Table(_));
        if of_table && reader.repeats() && !verdicts.can_scan && verdicts.offers.is_empty() {
            let (query, leaf) = (reader.query.name.clone(), reader.aggregation.to_string());
            return Err(PlanError::NoView { query, leaf });
        }
    }
    Ok(())
}
