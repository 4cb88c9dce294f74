//! A view's groups, and which of them each series falls into, resolved when it is first seen.

use std::sync::Arc;

use foldhash::HashMap;
use indexmap::IndexSet;
use panewise_model::{Filter, Keys, Labels, LabelsRef, Span, View};
use parking_lot::Mutex;

use crate::index::{self, Id, LabelIndex};
use crate::scan::Member;
use crate::state::RawData;

/// Remembered roll-ups of one view, such as one for each value of a dashboard's variable.
const MOST_ROLLUPS: usize = 256;
const NO_GROUP: Id = Id::MAX;

pub struct Groups {
    pub index: LabelIndex,
    /// By shard, then series.
    group_of: Vec<Vec<Id>>,
    rollups: Mutex<HashMap<(Filter, Keys), Arc<Rollup>>>,
}

impl Groups {
    pub fn new(index: LabelIndex) -> Self {
        Self { index, group_of: Vec::new(), rollups: Mutex::default() }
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
            self.rollups.get_mut().clear();
            self.index.insert(hash, owned())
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
        self.rollups.get_mut().clear();
    }

    pub fn group_of(&self, shard: usize, series: Id) -> Option<Id> {
        self.group_of[shard].get(series as usize).copied().filter(|group| *group != NO_GROUP)
    }

    /// The group of each series of a shard; past the last group for those that have none.
    pub fn of_shard(&self, shard: usize) -> &[Id] {
        &self.group_of[shard]
    }

    /// For each shard, the series that may have samples in `span`, but for those that `skips`
    /// names. They are those of the `chosen` groups, or of all.
    pub fn members(
        &self,
        raw: RawData<'_>,
        span: Span,
        chosen: Option<impl IntoIterator<Item = Id>>,
        skips: impl Fn(usize, Id) -> bool,
    ) -> Vec<Vec<Member>> {
        let mut is_chosen = vec![chosen.is_none(); self.index.slots().len()];
        chosen.into_iter().flatten().for_each(|group| is_chosen[group as usize] = true);
        let of_shard = self.group_of.iter().zip(raw.partitions()).enumerate().map(
            |(shard, (group_of, partition))| {
                let all =
                    (0..).zip(group_of).map(|(series, group)| Member { series, group: *group });
                all.filter(|member| {
                    !skips(shard, member.series)
                        && is_chosen.get(member.group as usize) == Some(&true)
                })
                .filter(|member| partition.series[member.series as usize].span.overlaps(span))
                .collect()
            },
        );
        of_shard.collect()
    }

    /// How the groups that pass `filter` roll up to `keys`. `narrow` applies its opaque predicates.
    pub fn rollup<'a, E>(
        &'a self,
        filter: &Filter,
        keys: &Keys,
        narrow: impl FnOnce(Vec<(Id, &'a Labels)>) -> Result<Vec<(Id, &'a Labels)>, E>,
    ) -> Result<Arc<Rollup>, E> {
        let wanted = (filter.clone(), keys.clone());
        if let Some(known) = self.rollups.lock().get(&wanted) {
            return Ok(Arc::clone(known));
        }
        let selected = narrow(self.index.select(filter))?;
        let (outputs, output_of) = group_by(keys, selected.iter().map(|(_, labels)| *labels));
        let mut sources: Vec<_> =
            output_of.into_iter().zip(selected.iter().map(|(group, _)| *group)).collect();
        sources.sort_unstable();
        let rollup = Arc::new(Rollup { outputs, sources });
        let mut known = self.rollups.lock();
        if known.len() >= MOST_ROLLUPS {
            known.clear();
        }
        known.insert(wanted, Arc::clone(&rollup));
        Ok(rollup)
    }

    pub fn heap_bytes(&self) -> usize {
        self.index.heap_bytes()
            + self.group_of.iter().map(|groups| size_of_val(groups.as_slice())).sum::<usize>()
    }
}

/// The groups of an answer, and the groups of tiles that merge into each.
pub struct Rollup {
    /// In order, but for those that were joined.
    pub outputs: Vec<Labels>,
    /// The position of an output and one of its sources, in order.
    pub sources: Vec<(Id, Id)>,
}

impl Rollup {
    /// With more sources, each given with its output.
    pub fn joined(&self, more: impl Iterator<Item = (Id, Labels)>) -> Self {
        let mut outputs: IndexSet<_, foldhash::fast::RandomState> =
            self.outputs.iter().cloned().collect();
        let more = more.map(|(source, output)| (outputs.insert_full(output).0 as Id, source));
        let mut sources: Vec<_> = self.sources.iter().copied().chain(more).collect();
        sources.sort();
        Self { outputs: outputs.into_iter().collect(), sources }
    }

    /// For tiles whose groups are the outputs themselves.
    pub fn identity(outputs: Vec<Labels>) -> Self {
        Self { sources: (0..outputs.len() as Id).map(|group| (group, group)).collect(), outputs }
    }
}

/// The distinct groups in order, and the position of each input's.
pub fn group_by<'a>(
    keys: &Keys,
    inputs: impl Iterator<Item = &'a Labels>,
) -> (Vec<Labels>, Vec<Id>) {
    let (mut groups, mut buffer) =
        (IndexSet::<Labels, foldhash::fast::RandomState>::default(), String::new());
    let number = |labels: &Labels| {
        if *keys == Keys::Series {
            return groups.insert_full(labels.clone()).0;
        }
        let key = keys.project(labels, &mut buffer);
        groups.get_index_of(&key).unwrap_or_else(|| groups.insert_full(key.to_labels()).0)
    };
    let numbers: Vec<_> = inputs.map(number).collect();

    let mut sorted: Vec<_> = groups.into_iter().zip(0usize..).collect();
    sorted.sort_by(|(a, _), (b, _)| a.cmp(b));
    let mut position_of = vec![0; sorted.len()];
    (0..).zip(&sorted).for_each(|(position, (_, number))| position_of[*number] = position);
    (
        sorted.into_iter().map(|(labels, _)| labels).collect(),
        numbers.into_iter().map(|number| position_of[number]).collect(),
    )
}
