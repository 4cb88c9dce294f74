//! Stage three: which candidates to keep. This is facility location under a memory budget, in
//! which candidates are sites and readers are clients.

mod bound;
mod latency;
mod preference;
mod problem;
mod search;

use panewise_model::workload::ByteSize;
use panewise_model::{Source, View};

use crate::PlanError;
use crate::cost::Costs;
use crate::eligibility::{Eligibility, Offer};
use crate::readers::Readers;
use problem::Problem;
use search::Search;

/// At 2^40 times its price, memory outweighs every other cost.
const MOST_DOUBLINGS: i32 = 40;

pub(crate) struct Selection {
    /// For each reader, the view that it reads.
    pub assigned: Vec<Option<Offer>>,
    /// The dollars a second below which no choice among these candidates can go.
    pub lower_bound: f64,
    pub memory_bytes: u64,
}

pub(crate) fn select(
    readers: &Readers<'_>,
    candidates: &[View],
    eligibility: &Eligibility,
    costs: Costs<'_>,
) -> Result<Selection, PlanError> {
    require_views_of_tables(readers, eligibility)?;
    let problem = Problem::new(readers, candidates, eligibility, costs)?;
    let budget = costs.deployment.memory_budget;
    let search = within(&problem, budget.bytes()).map_err(|leanest| {
        let size = |reader: &usize| leanest.choice(*reader).map(|site| problem.sites[site].size());
        let largest = (0..problem.clients.len()).rev().max_by_key(size);
        let query = largest.map(|reader| readers.distinct[reader].query.name.clone());
        PlanError::OverBudget {
            query: query.unwrap_or_default(),
            needed: ByteSize::from_bytes(leanest.memory_bytes()),
            budget,
            raw_data_retained: costs.deployment.raw_data_retained,
        }
    })?;

    let choices: Vec<_> = (0..problem.clients.len()).map(|reader| search.choice(reader)).collect();
    let mut is_read = vec![false; candidates.len()];
    choices.iter().flatten().for_each(|site| is_read[*site] = true);
    let assign = |(index, choice): (usize, &Option<usize>)| {
        let mut offers = eligibility.verdicts[index].offers.iter().copied();
        if readers.distinct[index].repeats() {
            offers.find(|offer| Some(offer.candidate) == *choice)
        } else {
            let kept = offers.filter(|offer| is_read[offer.candidate]);
            kept.min_by(|left, right| left.read_ns.total_cmp(&right.read_ns))
        }
    };
    Ok(Selection {
        assigned: choices.iter().enumerate().map(assign).collect(),
        lower_bound: bound::lower_bound(&problem, &choices),
        memory_bytes: search.memory_bytes(),
    })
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

/// The cheapest solution found that fits the budget, or else the leanest one.
fn within(problem: &Problem, budget: u64) -> Result<Search<'_>, Box<Search<'_>>> {
    let cheapest = Search::solve(problem, 0.0);
    if cheapest.memory_bytes() <= budget {
        return Ok(cheapest);
    }
    // Finds the lowest price of memory at which the solution fits, then spends what is left.
    let at_price = |doublings| Search::solve(problem, 2_f64.powi(doublings));
    let mut fitting = at_price(MOST_DOUBLINGS);
    if fitting.memory_bytes() > budget {
        return Err(Box::new(fitting));
    }
    let (mut low, mut high) = (0, MOST_DOUBLINGS);
    while low < high {
        let middle = (low + high) / 2;
        match at_price(middle) {
            search if search.memory_bytes() <= budget => (fitting, high) = (search, middle),
            _ => low = middle + 1,
        }
    }
    Ok(fitting.refill(budget))
}
