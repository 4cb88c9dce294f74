//! Writes the stages' results down as a [`Plan`].

use std::collections::{BTreeMap, BTreeSet};

use panewise_model::{Bound, Duration};

use crate::Stages;
use crate::cost::Load;
use crate::plan::{Plan, PlannedLeaf, PlannedQuery, PlannedView, Supply};
use crate::rejections::Rejections;
use crate::selection::Filling;

/// A gap below this is the rounding of two sums.
const ROUNDING: f64 = 1e-9;

impl Stages<'_> {
    pub fn plan(&self) -> Plan {
        let head = Load { memory_bytes: self.selection.head_bytes, ..Load::default() };
        let mut load = self.kept.iter().fold(head, |sum, view| sum + self.load(*view));
        let mut scans_ns = 0.0;
        for (index, reader) in self.readers.distinct.iter().enumerate() {
            load.ns_per_second += self.read_ns(index) * reader.reads_per_second;
            scans_ns += self.eligibility.verdicts[index].scan_ns * reader.reads_per_second;
        }
        let (cost, excess, rejections) =
            (self.costs.of(load), self.selection.excess, Rejections::new(self));
        let queries = (0..self.readers.queries.len()).map(|query| self.query(query, &rejections));
        Plan {
            cost_per_second: cost,
            cost_per_second_without_views: self.costs.of_cpu(scans_ns)
                + self.costs.of_disk(self.spared_disk_bytes()),
            optimality_gap: if cost > 0.0 && excess > cost * ROUNDING {
                excess / cost
            } else {
                0.0
            },
            vcpus: load.ns_per_second / 1e9,
            vcpus_without_views: scans_ns / 1e9,
            memory_bytes: load.memory_bytes as u64,
            disk_bytes: load.disk_bytes as u64,
            candidates: self.candidates.len(),
            views: self.views(),
            queries: queries.collect(),
        }
    }

    /// The raw data that would have to be kept if there were no views.
    fn spared_disk_bytes(&self) -> f64 {
        let sources = self.kept.iter().map(|view| &self.candidates[*view].source);
        let spared: BTreeSet<_> =
            sources.filter(|_| !self.costs.deployment.raw_data_retained).collect();
        spared.into_iter().fold(0.0, |bytes, source| bytes + self.costs.raw_bytes(source))
    }

    /// Of keeping a candidate, as the plan fills it or else from raw data.
    pub(crate) fn load(&self, candidate: usize) -> Load {
        let upkeep = self.eligibility.upkeep[candidate];
        let memory_bytes = self.selection.resident_bytes[candidate];
        upkeep.own
            + Load { memory_bytes, ..Load::default() }
            + match self.selection.filling[candidate] {
                Some(Filling::RolledUp(from)) => {
                    Load { ns_per_second: from.ns_per_second, ..Load::default() }
                }
                _ => upkeep.folded,
            }
    }

    fn feeder(&self, candidate: usize) -> Option<usize> {
        match self.selection.filling[candidate]? {
            Filling::RolledUp(from) => Some(from.candidate),
            Filling::Folded => None,
        }
    }

    fn read_ns(&self, reader: usize) -> f64 {
        let scan_ns = self.eligibility.verdicts[reader].scan_ns;
        self.selection.assigned[reader].map_or(scan_ns, |offer| offer.read_ns)
    }

    pub(crate) fn read_by(&self, query: usize) -> BTreeSet<usize> {
        let leaves = self.readers.of_query[query].iter();
        leaves.filter_map(|reader| Some(self.selection.assigned[*reader]?.candidate)).collect()
    }

    /// How far back each view is read, also through the views that it fills; `None` for no limit.
    fn reaches(&self) -> BTreeMap<usize, Option<Duration>> {
        let mut reaches = BTreeMap::new();
        for (reader, offer) in self.readers.distinct.iter().zip(&self.selection.assigned) {
            let slides = matches!(reader.aggregation.window.start, Bound::Relative(_));
            // The newest data may be a whole interval past the evaluation time.
            let reach = slides.then(|| reader.reach() + reader.schedule.step());
            let read = offer.map(|offer| offer.candidate);
            for view in std::iter::successors(read, |view| self.feeder(*view)) {
                let longest = reaches.entry(view).or_insert(reach);
                *longest = longest.zip(reach).map(|(a, b): (Duration, _)| a.max(b));
            }
        }
        reaches
    }

    fn views(&self) -> Vec<PlannedView> {
        let mut names = BTreeMap::<_, Vec<_>>::new();
        for &query in &self.readers.by_name {
            for candidate in self.read_by(query) {
                names.entry(candidate).or_default().push(self.readers.queries[query].name.clone());
            }
        }
        let reaches = self.reaches();
        let planned = |&candidate: &usize| {
            let (view, load) = (&self.candidates[candidate], self.load(candidate));
            let feeder = self.feeder(candidate);
            let reach = feeder.and_then(|_| *reaches.get(&candidate)?);
            Some(PlannedView {
                id: self.id(candidate)?,
                view: view.clone(),
                shape: view.into(),
                filled_from: feeder.and_then(|feeder| self.id(feeder)),
                reach_ms: reach.map(Duration::millis),
                groups: self.eligibility.footprints[candidate].groups.round() as u64,
                vcpus: load.ns_per_second / 1e9,
                memory_bytes: load.memory_bytes as u64,
                disk_bytes: load.disk_bytes as u64,
                cost_per_second: self.costs.of(load),
                readers: names.remove(&candidate).unwrap_or_default(),
            })
        };
        self.kept.iter().filter_map(planned).collect()
    }

    fn query(&self, query: usize, rejections: &Rejections<'_>) -> PlannedQuery {
        let leaves = &self.readers.of_query[query];
        let total_ms =
            |ns: &dyn Fn(usize) -> f64| leaves.iter().fold(0.0, |ms, r| ms + ns(*r) / 1e6);
        PlannedQuery {
            name: self.readers.queries[query].name.clone(),
            views: self.read_by(query).into_iter().filter_map(|view| self.id(view)).collect(),
            rejected: rejections.nearest(query),
            leaves: leaves.iter().map(|reader| self.leaf(*reader)).collect(),
            latency_ms: total_ms(&|reader| self.read_ns(reader)),
            latency_ms_without_views: total_ms(&|reader| self.eligibility.verdicts[reader].scan_ns),
        }
    }

    pub(crate) fn leaf(&self, reader: usize) -> PlannedLeaf {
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
            source: self.readers.distinct[reader].aggregation.source.to_string(),
            view: offer.and_then(|offer| self.id(offer.candidate)),
            supply,
        }
    }
}
