//! What a reader is better off with, beyond what any cost accounts for.
//!
//! A view answers at once, and without raw data it is the only history. And a view that keeps a
//! filter serves one value of a dashboard's variable, while with the filter lifted into its keys it
//! also serves the values that nobody declared. And somebody waits for each read, so panes should not be
//! so wide that most of its time goes to the raw rows at their edges.

use std::collections::{BTreeSet, HashMap};

use panewise_model::{Aggregation, Filter, Key, Predicate, View};

use crate::cost::Costs;
use crate::eligibility::{Eligibility, Offer};
use crate::readers::Reader;

/// How many times the cost of the cheapest view a lifted one may have, for a reader on its own.
const NEARLY_FREE: f64 = 1.25;
/// The same where readers differ only in what they test a key against, which marks a variable.
const WORTH_A_VARIABLE: f64 = 100.0;
/// A reader wishes for a view unless that takes this many times the CPU of its scans.
const WORTH_A_VIEW: f64 = 2.0;
/// A view that takes less than a thousandth of a core is always wished for.
const NEGLIGIBLE_NS_PER_SECOND: f64 = 1e6;
/// A read with edges is slow if it takes this many times as long as the quickest, and this much more.
const SLOWER: f64 = 1.5;
const UNNOTICED_NS: f64 = 2e5;
/// A penalty is this many times the cost of a view that would spare it.
const PENALTY_MARKUP: f64 = 1.05;

/// A wish that is not met costs more than meeting it would, so only the budget can prevent that.
#[derive(Default)]
pub(super) struct Wishes {
    penalty: f64,
    wants_view: bool,
    /// The candidates, sorted, that keep a filter which it wants lifted, or that are slow to read.
    unwished: Vec<usize>,
}

impl Wishes {
    pub fn new(
        reader: &Reader<'_>,
        scan_ns: f64,
        lifting: &Lifting<'_>,
        offers: &[&Offer],
        (candidates, eligibility, costs): (&[View], &Eligibility, Costs<'_>),
    ) -> Self {
        let alone = |offer: &&Offer| eligibility.alone(offer, reader);
        let cost = |offer: &&Offer| costs.of(alone(offer));
        let is_lifted = |offer: &&&Offer| lifting.is_done_by(&candidates[offer.candidate]);
        let Some(cheapest) = offers.iter().map(cost).reduce(f64::min) else {
            return Self::default();
        };
        let lifted = offers.iter().filter(is_lifted).map(cost).reduce(f64::min);
        let lifted = lifted.filter(|cost| *cost <= cheapest * lifting.most_cost_ratio);
        let is_fit = |offer: &&&Offer| lifted.is_none() || is_lifted(offer);
        // Judged without the states, or a looser target could make a plan dearer.
        let quickest = offers
            .iter()
            .filter(is_fit)
            .map(|offer| offer.plain_read_ns)
            .fold(f64::INFINITY, f64::min);
        let is_slow =
            |offer: &Offer| offer.ragged && offer.plain_read_ns > quickest * SLOWER + UNNOTICED_NS;
        let (wished, unwished): (Vec<&&Offer>, Vec<_>) =
            offers.iter().partition(|offer| is_fit(offer) && !is_slow(offer));
        let mut unwished: Vec<_> = unwished.iter().map(|offer| offer.candidate).collect();
        unwished.sort_unstable();

        let most_ns =
            (scan_ns * reader.reads_per_second * WORTH_A_VIEW).max(NEGLIGIBLE_NS_PER_SECOND);
        let wants_view = !costs.deployment.raw_data_retained
            || offers.iter().any(|offer| alone(offer).ns_per_second <= most_ns);
        // At prices of zero a view costs nothing, and a penalty must still be more.
        let penalty = (wished.into_iter().map(cost).reduce(f64::min).unwrap_or(cheapest)
            * PENALTY_MARKUP)
            .max(f64::MIN_POSITIVE);
        Self { penalty, wants_view, unwished }
    }

    /// For reading a candidate, or else raw data.
    pub fn penalty(&self, candidate: Option<usize>) -> f64 {
        let is_unmet =
            candidate.map_or(self.wants_view, |it| self.unwished.binary_search(&it).is_ok());
        if is_unmet { self.penalty } else { 0.0 }
    }
}

pub(super) struct Lifting<'a> {
    keys: BTreeSet<&'a Key>,
    pub most_cost_ratio: f64,
}

impl Lifting<'_> {
    pub fn is_done_by(&self, view: &View) -> bool {
        view.filter.predicates().flat_map(Predicate::keys).all(|key| !self.keys.contains(key))
    }
}

/// For each reader, the keys that its view had better not filter on.
pub(super) fn liftings<'a>(readers: &[Reader<'a>]) -> Vec<Lifting<'a>> {
    let template = |reader: &Reader<'a>| {
        let leaf = reader.aggregation;
        let tested: Vec<_> =
            leaf.filter.predicates().map(|p| p.keys().collect::<Vec<_>>()).collect();
        (Aggregation { filter: Filter::default(), ..leaf.clone() }, tested)
    };
    let mut variables = HashMap::<_, (&Filter, BTreeSet<&Key>)>::new();
    for reader in readers.iter().filter(|reader| reader.repeats()) {
        let filter = &reader.aggregation.filter;
        let (first, keys) = variables.entry(template(reader)).or_insert((filter, BTreeSet::new()));
        let pairs = filter.predicates().zip(first.predicates());
        keys.extend(pairs.filter(|(own, first)| own != first).flat_map(|(own, _)| own.keys()));
    }
    let lifting = |reader: &Reader<'a>| match variables.get(&template(reader)) {
        Some((_, keys)) if !keys.is_empty() => {
            Lifting { keys: keys.clone(), most_cost_ratio: WORTH_A_VARIABLE }
        }
        _ => {
            let keys = reader.aggregation.filter.predicates().flat_map(Predicate::keys).collect();
            Lifting { keys, most_cost_ratio: NEARLY_FREE }
        }
    };
    readers.iter().map(lifting).collect()
}
