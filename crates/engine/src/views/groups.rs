//! A view's groups, and which of them each series falls into, resolved when it is first seen.

use std::sync::Arc;

use panewise_model::{Filter, Keys, Labels, LabelsRef, Span, View};

use super::regroup::{Rollup, Rollups};
use crate::index::{self, Id, LabelIndex};
use crate::raw::partition::Partition;
use crate::scan::Member;
use crate::state::RawData;

const NO_GROUP: Id = Id::MAX;
/// So many series are passed over at once, by a loop without branches.
const STRIDE: usize = 256;

pub struct Groups {
    pub index: LabelIndex,
    /// By shard, then series.
    group_of: Vec<Vec<Id>>,
    rollups: Rollups,
}

impl Groups {
    pub fn new(index: LabelIndex) -> Self {
        Self { index, group_of: Vec::new(), rollups: Rollups::default() }
    }

    /// Finds or adds the group of every series of a metric.
    pub fn resolve(&mut self, view: &View, raw: RawData<'_>) {
        self.group_of = raw.partitions().map(|_| Vec::new()).collect();
        for (shard, partition) in raw.partitions().enumerate() {
            self.admit(view, shard, partition.index.select(&view.filter));
        }
    }

    /// A group's id. If it is new, `owned` gives the labels to keep.
    pub fn number(&mut self, labels: LabelsRef<'_>, owned: impl FnOnce() -> Labels) -> Id {
        let hash = index::hash(labels);
        self.index.find(hash, labels).unwrap_or_else(|| {
            let group = self.index.insert(hash, owned());
            self.rollups.note_new(group);
            group
        })
    }

    /// Takes new series that pass the view's filter.
    pub fn admit<'a>(
        &mut self,
        view: &View,
        shard: usize,
        series: impl IntoIterator<Item = (Id, &'a Labels)>,
    ) {
        let mut buffer = String::new();
        for (id, labels) in series {
            let key = view.keys.project(labels, &mut buffer);
            let group = self.number(key, || {
                if view.keys == Keys::Series { labels.clone() } else { key.to_labels() }
            });
            let group_of = &mut self.group_of[shard];
            group_of.resize(group_of.len().max(id as usize + 1), NO_GROUP);
            group_of[id as usize] = group;
        }
    }

    /// Forgets the series that the partitions have forgotten, and the groups that this empties.
    pub fn forget_departed(&mut self, raw: RawData<'_>) {
        let mut has_members = vec![false; self.index.slots().len()];
        for (group_of, partition) in self.group_of.iter_mut().zip(raw.partitions()) {
            for (series, group) in (0..).zip(group_of).filter(|(_, group)| **group != NO_GROUP) {
                match partition.index.get(series) {
                    Some(_) => has_members[*group as usize] = true,
                    None => *group = NO_GROUP,
                }
            }
        }
        self.retain(|group| has_members[group as usize]);
    }

    pub fn retain(&mut self, keep: impl Fn(Id) -> bool) {
        self.index.retain(keep);
        self.rollups = Rollups::default();
    }

    /// Whether work for so many groups might as well be done for all.
    pub fn are_many(&self, groups: usize) -> bool {
        groups * 16 >= self.index.len()
    }

    pub fn group_of(&self, shard: usize, series: Id) -> Option<Id> {
        self.group_of[shard].get(series as usize).copied().filter(|group| *group != NO_GROUP)
    }

    /// The group of each series of a shard; past the last group for those that have none.
    pub fn of_shard(&self, shard: usize) -> &[Id] {
        &self.group_of[shard]
    }

    /// For each shard, the series that may have samples in `span`, but for those that are marked
    /// as `skipped`. They are those of the `chosen` groups, or of all.
    pub fn members<'a>(
        &self,
        raw: RawData<'_>,
        span: Span,
        chosen: Option<impl IntoIterator<Item = Id>>,
        skipped: impl Fn(usize) -> &'a [bool],
    ) -> Vec<Vec<Member>> {
        let mut is_chosen = vec![chosen.is_none(); self.index.slots().len()];
        chosen.into_iter().flatten().for_each(|group| is_chosen[group as usize] = true);
        let of_shard = |(shard, (group_of, partition)): (usize, (&Vec<Id>, &Partition))| {
            let (mut members, skipped) = (Vec::new(), skipped(shard));
            for (first, groups) in (0..).step_by(STRIDE).zip(group_of.chunks(STRIDE)) {
                let skipped = skipped.get(first as usize..).unwrap_or_default();
                let pairs = groups.iter().zip(skipped);
                let any_left =
                    pairs.fold(false, |any, (group, skips)| any | ((*group != NO_GROUP) & !skips));
                if !any_left && skipped.len() >= groups.len() {
                    continue;
                }
                let all =
                    (first..).zip(groups).map(|(series, group)| Member { series, group: *group });
                members.extend(all.filter(|Member { series, group }| {
                    skipped.get((series - first) as usize) != Some(&true)
                        && is_chosen.get(*group as usize) == Some(&true)
                        && partition.series[*series as usize].span.overlaps(span)
                }));
            }
            members
        };
        self.group_of.iter().zip(raw.partitions()).enumerate().map(of_shard).collect()
    }

    /// How the groups that pass `filter` roll up to `keys`. `narrow` applies its opaque predicates.
    pub fn rollup<'a, E>(
        &'a self,
        filter: &Filter,
        keys: &Keys,
        narrow: impl FnOnce(Vec<(Id, &'a Labels)>) -> Result<Vec<(Id, &'a Labels)>, E>,
    ) -> Result<Arc<Rollup>, E> {
        self.rollups.get(&self.index, filter, keys, narrow)
    }

    pub fn heap_bytes(&self) -> usize {
        self.index.heap_bytes()
            + self.group_of.iter().map(|groups| size_of_val(groups.as_slice())).sum::<usize>()
    }
}
