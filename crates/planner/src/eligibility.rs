//! Stage two: which candidates each reader can use, as [`serves`] judges, and at what cost.

use std::collections::BTreeMap;

use panewise_model::workload::Deployment;
use panewise_model::{Edges, Predicate, Read, Reason, Source, View, serves};

use crate::candidates::Family;
use crate::cost::{Costs, Upkeep};
use crate::readers::Reader;

/// A candidate that serves a reader.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Offer {
    pub candidate: usize,
    pub read_ns: f64,
    pub ragged: bool,
}

pub(crate) struct Verdicts {
    /// Where the reader can scan, only the views that are faster than that.
    pub offers: Vec<Offer>,
    pub refusals: Vec<(usize, Reason)>,
    pub scan_ns: f64,
    /// Whether raw data, or else the head, holds all that it reads.
    pub can_scan: bool,
}

pub(crate) struct Eligibility {
    /// For each reader.
    pub verdicts: Vec<Verdicts>,
    /// For each candidate.
    pub upkeep: Vec<Upkeep>,
}

pub(crate) fn judge(candidates: &[View], readers: &[Reader<'_>], costs: Costs<'_>) -> Eligibility {
    let shelves = Shelves::of(candidates);
    // Of the readers that use all of a view, if there are any. One that needs only a count of a
    // view of sketches has leaner views to choose from, and must not make this one look dear.
    let mut resident_slots = vec![(false, 0.0_f64); candidates.len()];
    let mut verdicts = Vec::with_capacity(readers.len());
    for reader in readers {
        let (scan_ns, can_scan) = (costs.scan(reader), can_scan(reader, costs.deployment));
        let (mut offers, mut refusals) = (Vec::new(), Vec::new());
        let mut reads = Vec::new();
        for run in shelves.near(reader) {
            for (position, &candidate) in run.iter().enumerate() {
                match ask(&candidates[candidate], reader, costs.deployment) {
                    Ok(read) => reads.push((candidate, read)),
                    Err(reason) if holds_for_whole_run(reason) => {
                        refusals.extend(run[position..].iter().map(|&other| (other, reason)));
                        break;
                    }
                    Err(reason) => refusals.push((candidate, reason)),
                }
            }
        }
        for (candidate, read) in reads {
            let view = &candidates[candidate];
            let access = costs.access(view, reader, &read);
            if !can_scan || access.ns < scan_ns {
                offers.push(Offer { candidate, read_ns: access.ns, ragged: read.ragged });
                if reader.repeats() {
                    let uses_all = (0..view.states.len()).all(|state| read.states.contains(&state));
                    if (uses_all, access.slots) > resident_slots[candidate] {
                        resident_slots[candidate] = (uses_all, access.slots);
                    }
                }
            } else if read.ragged {
                // Its edges cost as much as a scan, so it is refused for what makes it ragged.
                let whole = serves(view, reader.aggregation, reader.schedule, Edges::Refused);
                refusals.extend(whole.err().map(|reason| (candidate, reason)));
            }
        }
        verdicts.push(Verdicts { offers, refusals, scan_ns, can_scan });
    }
    let upkeep = candidates.iter().zip(resident_slots);
    Eligibility {
        verdicts,
        upkeep: upkeep.map(|(view, (_, slots))| costs.upkeep(view, slots)).collect(),
    }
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

    /// Every candidate that might serve: one that does has no predicate that the reader lacks.
    fn near(&self, reader: &Reader<'a>) -> impl Iterator<Item = &Run> {
        let leaf = reader.aggregation;
        let families = Family::of_leaf(leaf).filter_map(|family| self.0.get(&family));
        families.flat_map(|family| {
            let firsts = [None].into_iter().chain(leaf.filter.predicates().map(Some));
            firsts.filter_map(|first| family.get(&first)).flatten()
        })
    }
}
