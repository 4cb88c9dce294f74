//! Writes the stages' results down as a [`Plan`].

use std::collections::{BTreeMap, BTreeSet};

use panewise_model::{Reason, Source, View};

use crate::cost::Costs;
use crate::eligibility::{Eligibility, ask};
use crate::plan::{Plan, PlannedLeaf, PlannedQuery, PlannedView, Rejection, Shape, Supply};
use crate::readers::Readers;
use crate::selection::Selection;

const MOST_REJECTIONS: usize = 8;
const MOST_FOR_ONE_REASON: usize = 4;
/// How many kept views of a reader's source are tried besides its near candidates.
const MOST_KEPT_VIEWS_TRIED: usize = 16;
/// A gap below this is the rounding of two sums.
const ROUNDING: f64 = 1e-9;

pub(crate) fn explain(
    readers: &Readers<'_>,
    candidates: &[View],
    eligibility: &Eligibility,
    selection: &Selection,
    costs: Costs<'_>,
) -> Plan {
    let kept: BTreeSet<_> = selection.assigned.iter().flatten().map(|o| o.candidate).collect();
    let mut kept_of_source = BTreeMap::<_, Vec<_>>::new();
    kept.iter().for_each(|&c| kept_of_source.entry(&candidates[c].source).or_default().push(c));
    let kept = Vec::from_iter(kept);
    let stages =
        Stages { readers, candidates, eligibility, selection, costs, kept, kept_of_source };

    let views = stages.views();
    let mut cost = views.iter().fold(0.0, |sum, view| sum + view.cost_per_second);
    let mut cost_without_views = 0.0;
    for (index, reader) in readers.distinct.iter().enumerate() {
        let dollars = |read_ns| costs.dollars(read_ns * reader.reads_per_second, 0.0);
        cost += dollars(stages.read_ns(index));
        cost_without_views += dollars(eligibility.verdicts[index].scan_ns);
    }
    let excess = cost - selection.lower_bound;
    Plan {
        cost_per_second: cost,
        cost_per_second_without_views: cost_without_views,
        optimality_gap: if excess > cost * ROUNDING { excess / cost } else { 0.0 },
        memory_bytes: selection.memory_bytes,
        views,
        queries: (0..readers.queries.len()).map(|position| stages.query(position)).collect(),
    }
}

struct Stages<'a> {
    readers: &'a Readers<'a>,
    candidates: &'a [View],
    eligibility: &'a Eligibility,
    selection: &'a Selection,
    costs: Costs<'a>,
    /// The candidates that are read, sorted. A view's id is its position here, from one.
    kept: Vec<usize>,
    kept_of_source: BTreeMap<&'a Source, Vec<usize>>,
}

impl Stages<'_> {
    fn id(&self, candidate: usize) -> Option<String> {
        self.kept.binary_search(&candidate).ok().map(|position| format!("v{}", position + 1))
    }

    fn read_ns(&self, reader: usize) -> f64 {
        let scan_ns = self.eligibility.verdicts[reader].scan_ns;
        self.selection.assigned[reader].map_or(scan_ns, |offer| offer.read_ns)
    }

    fn read_by(&self, query: usize) -> BTreeSet<usize> {
        let leaves = self.readers.of_query[query].iter();
        leaves.filter_map(|reader| Some(self.selection.assigned[*reader]?.candidate)).collect()
    }

    fn views(&self) -> Vec<PlannedView> {
        let mut names = BTreeMap::<_, Vec<_>>::new();
        for &query in &self.readers.by_name {
            for candidate in self.read_by(query) {
                names.entry(candidate).or_default().push(self.readers.queries[query].name.clone());
            }
        }
        let planned = |(candidate, readers): (usize, _)| {
            let (view, upkeep) = (&self.candidates[candidate], self.eligibility.upkeep[candidate]);
            Some(PlannedView {
                id: self.id(candidate)?,
                view: view.clone(),
                shape: view.into(),
                groups: upkeep.groups.round() as u64,
                memory_bytes: upkeep.bytes as u64,
                cost_per_second: self.costs.dollars(upkeep.ns_per_second, upkeep.bytes),
                readers,
            })
        };
        names.into_iter().filter_map(planned).collect()
    }

    fn query(&self, query: usize) -> PlannedQuery {
        let leaves = &self.readers.of_query[query];
        let total_ms =
            |ns: &dyn Fn(usize) -> f64| leaves.iter().fold(0.0, |ms, r| ms + ns(*r) / 1e6);
        PlannedQuery {
            name: self.readers.queries[query].name.clone(),
            views: self.read_by(query).into_iter().filter_map(|view| self.id(view)).collect(),
            rejected: self.rejections(query),
            leaves: leaves.iter().map(|reader| self.leaf(*reader)).collect(),
            latency_ms: total_ms(&|reader| self.read_ns(reader)),
            latency_ms_without_views: total_ms(&|reader| self.eligibility.verdicts[reader].scan_ns),
        }
    }

    fn leaf(&self, reader: usize) -> PlannedLeaf {
        let offer = self.selection.assigned[reader];
        let supply = match offer {
            Some(offer) if offer.ragged => Supply::ViewAndRawEdges,
            Some(_) => Supply::View,
            None if self.costs.deployment.raw_data_retained => Supply::RawData,
            None if self.eligibility.verdicts[reader].can_scan => Supply::Head,
            None => Supply::Unavailable,
        };
        PlannedLeaf {
            aggregation: self.readers.distinct[reader].aggregation.to_string(),
            view: offer.and_then(|offer| self.id(offer.candidate)),
            supply,
        }
    }

    fn refusals(&self, index: usize) -> impl Iterator<Item = (usize, Reason)> {
        let reader = &self.readers.distinct[index];
        let kept = self.kept_of_source.get(&reader.aggregation.source).into_iter().flatten();
        let kept = kept.take(MOST_KEPT_VIEWS_TRIED).filter_map(|&candidate| {
            Some((
                candidate,
                ask(&self.candidates[candidate], reader, self.costs.deployment).err()?,
            ))
        });
        kept.chain(self.eligibility.verdicts[index].refusals.iter().copied())
    }

    /// One refusal for each reason and layout, preferring a view that the plan keeps.
    fn rejections(&self, query: usize) -> Vec<Rejection> {
        let own = self.read_by(query);
        let mut nearest = BTreeMap::new();
        for (candidate, reason) in
            self.readers.of_query[query].iter().flat_map(|r| self.refusals(*r))
        {
            let is_kept = self.kept.binary_search(&candidate).is_ok();
            // That a candidate made for some other reader is far off explains nothing.
            if !own.contains(&candidate) && (is_kept || distance(reason) == 0) {
                let rank = (!is_kept, candidate);
                let best =
                    nearest.entry((reason, self.candidates[candidate].layout)).or_insert(rank);
                *best = rank.min(*best);
            }
        }
        let mut nearest = Vec::from_iter(nearest);
        nearest.sort_by_key(|&((reason, layout), (unkept, _))| (distance(reason), unkept, layout));

        let mut listed = BTreeMap::<_, usize>::new();
        let mut seen = BTreeSet::new();
        nearest.retain(|(_, (_, candidate))| seen.insert(*candidate));
        nearest.retain(|((reason, _), _)| {
            let count = listed.entry(*reason).or_default();
            *count += 1;
            *count <= MOST_FOR_ONE_REASON
        });
        let rejection = |((reason, _), (_, candidate)): ((Reason, _), (bool, usize))| {
            let view = &self.candidates[candidate];
            let Shape { kind, width_ms, .. } = view.into();
            Rejection { view: view.to_string(), reason, id: self.id(candidate), kind, width_ms }
        };
        nearest.into_iter().take(MOST_REJECTIONS).map(rejection).collect()
    }
}

/// How far a view is from serving: zero if it has the right data and only divides it wrongly.
fn distance(reason: Reason) -> u8 {
    use Reason::*;
    match reason {
        PanesOffInterval | PanesOffPhase | PanesOffWindow | PanesOffBucket | StepsOffInterval
        | StepsOffPhase | StateDoesNotMerge => 0,
        FilterOffKeys | FilterTooNarrow | KeysTooCoarse | StateMissing | PanesTooWide => 1,
        OtherWindow | NotKeyedBySeries => 2,
        OtherFunction | FunctionNeedsSamples | OtherSource => 3,
    }
}
