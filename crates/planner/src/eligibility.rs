//! Stage two: which candidates each reader can use, as [`serves`] judges, which can fill each
//! other, as [`feeds`] does, and at what cost.

use std::collections::BTreeMap;

use panewise_model::workload::Deployment;
use panewise_model::{Edges, Filter, Predicate, Read, Reason, Source, View, feeds, serves};

use crate::candidates::Family;
use crate::cost::{Costs, Footprint, Load, Upkeep};
use crate::readers::Reader;

/// A candidate that serves a reader.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Offer {
    pub candidate: usize,
    pub read_ns: f64,
    /// Without what its states add, which depends on the accuracy.
    pub plain_read_ns: f64,
    /// Of the view's cells. Its readers share them, so only the most that one needs counts.
    pub resident_bytes: f64,
    pub ragged: bool,
}

/// A candidate that can fill another.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Feeder {
    pub candidate: usize,
    pub ns_per_second: f64,
}

pub(crate) struct Verdicts {
    /// Where the reader can scan, only the views that are faster than that.
    pub offers: Vec<Offer>,
    pub slower_than_scan: Vec<Offer>,
    pub refusals: Vec<(usize, Reason)>,
    pub scan_ns: f64,
    /// Whether raw data, or else the head, holds all that it reads.
    pub can_scan: bool,
}

pub(crate) struct Eligibility {
    /// For each reader.
    pub verdicts: Vec<Verdicts>,
    /// These three are for each candidate.
    pub footprints: Vec<Footprint>,
    pub upkeep: Vec<Upkeep>,
    pub feeders: Vec<Vec<Feeder>>,
}

impl Eligibility {
    /// What it takes to serve the reader from a view that is kept for it alone.
    pub fn alone(&self, offer: &Offer, reader: &Reader<'_>) -> Load {
        let Upkeep { own, folded, head_bytes } = self.upkeep[offer.candidate];
        let ns_per_second = offer.read_ns * reader.reads_per_second;
        let memory_bytes = head_bytes + offer.resident_bytes;
        own + folded + Load { ns_per_second, memory_bytes, disk_bytes: 0.0 }
    }
}

pub(crate) fn judge(candidates: &[View], readers: &[Reader<'_>], costs: Costs<'_>) -> Eligibility {
    let shelves = Shelves::of(candidates);
    let footprints: Vec<_> = candidates.iter().map(|view| costs.footprint(view)).collect();
    let mut all_verdicts = Vec::with_capacity(readers.len());
    for reader in readers {
        let demand = costs.demand(reader);
        let (reads, refusals) = shelves.ask_near(candidates, reader, costs.deployment);
        let mut verdicts = Verdicts {
            offers: Vec::new(),
            slower_than_scan: Vec::new(),
            refusals,
            scan_ns: demand.scan_ns(),
            can_scan: can_scan(reader, costs.deployment),
        };
        for (candidate, read) in reads {
            let view = &candidates[candidate];
            let read_ns = demand.read_ns(view, &footprints[candidate], &read);
            let resident_bytes = demand.resident_bytes(view, &footprints[candidate]);
            let plain_read_ns = demand.plain_read_ns(view, &footprints[candidate], &read);
            let offer =
                Offer { candidate, read_ns, plain_read_ns, resident_bytes, ragged: read.ragged };
            if !verdicts.can_scan || read_ns < verdicts.scan_ns {
                verdicts.offers.push(offer);
            } else if read.ragged {
                // Its edges cost as much as a scan, so it is refused for what makes it ragged.
                let whole = serves(view, reader.aggregation, reader.schedule, Edges::Refused);
                verdicts.refusals.extend(whole.err().map(|reason| (candidate, reason)));
            } else {
                verdicts.slower_than_scan.push(offer);
            }
        }
        all_verdicts.push(verdicts);
    }
    let upkeep = candidates.iter().zip(&footprints);
    let upkeep: Vec<_> = upkeep.map(|(view, footprint)| costs.upkeep(view, footprint)).collect();

    let feeders_of = |(index, view): (usize, &View)| {
        let family = Some(Family::of_view(view)).filter(Family::rolls_up);
        let near = shelves.near(family.into_iter(), &view.filter);
        let near = near.filter(|run| candidates[run[0]].keys.rolls_up_to(&view.keys)).flatten();
        let feeder = |&candidate: &usize| {
            let (finer, footprint) = (&candidates[candidate], &footprints[candidate]);
            let how = feeds(finer, view).ok().filter(|_| candidate != index)?;
            let ns_per_second = costs.rolling_up_ns(finer, footprint, view, &how);
            let pays = costs.of_cpu(ns_per_second) < costs.of(upkeep[index].folded);
            pays.then_some(Feeder { candidate, ns_per_second })
        };
        near.filter_map(feeder).collect()
    };
    let feeders = candidates.iter().enumerate().map(feeders_of).collect();
    Eligibility { verdicts: all_verdicts, footprints, upkeep, feeders }
}

pub(crate) fn ask(
    view: &View,
    reader: &Reader<'_>,
    deployment: &Deployment,
) -> Result<Read, Reason> {
    let edges = if deployment.raw_data_retained { Edges::FromRawData } else { Edges::Refused };
    serves(view, reader.aggregation, reader.schedule, edges)
}

fn can_scan(reader: &Reader<'_>, deployment: &Deployment) -> bool {
    let has_head = !matches!(reader.aggregation.source, Source::Table(_));
    deployment.raw_data_retained || (has_head && reader.reach() <= deployment.lateness)
}

/// Candidates of one family with the same filter and keys.
type Run = Vec<usize>;
/// Some candidates, each with a verdict.
type Judged<T> = Vec<(usize, T)>;

fn holds_for_whole_run(reason: Reason) -> bool {
    matches!(reason, Reason::FilterTooNarrow | Reason::KeysTooCoarse | Reason::FilterOffKeys)
}

/// Candidates by family and first predicate, so that a reader is not tried against them all.
struct Shelves<'a>(BTreeMap<Family, BTreeMap<Option<&'a Predicate>, Vec<Run>>>);

impl<'a> Shelves<'a> {
    fn of(candidates: &'a [View]) -> Self {
        let mut runs = BTreeMap::<_, Run>::new();
        for (candidate, view) in candidates.iter().enumerate() {
            runs.entry((Family::of_view(view), &view.filter, &view.keys))
                .or_default()
                .push(candidate);
        }
        let mut shelves = Self(BTreeMap::new());
        for ((family, filter, _), run) in runs {
            let family = shelves.0.entry(family).or_default();
            family.entry(filter.predicates().next()).or_default().push(run);
        }
        shelves
    }

    /// Every candidate that might serve: one that does has no predicate that the filter lacks.
    fn near(
        &self,
        families: impl Iterator<Item = Family>,
        filter: &'a Filter,
    ) -> impl Iterator<Item = &Run> {
        families.filter_map(|family| self.0.get(&family)).flat_map(|family| {
            let firsts = [None].into_iter().chain(filter.predicates().map(Some));
            firsts.filter_map(|first| family.get(&first)).flatten()
        })
    }

    fn ask_near(
        &self,
        candidates: &[View],
        reader: &Reader<'a>,
        deployment: &Deployment,
    ) -> (Judged<Read>, Judged<Reason>) {
        let (leaf, mut reads, mut refusals) = (reader.aggregation, Vec::new(), Vec::new());
        for run in self.near(Family::of_leaf(leaf), &leaf.filter) {
            for (position, &candidate) in run.iter().enumerate() {
                match ask(&candidates[candidate], reader, deployment) {
                    Ok(read) => reads.push((candidate, read)),
                    Err(reason) if holds_for_whole_run(reason) => {
                        refusals.extend(run[position..].iter().map(|&other| (other, reason)));
                        break;
                    }
                    Err(reason) => refusals.push((candidate, reason)),
                }
            }
        }
        (reads, refusals)
    }
}
