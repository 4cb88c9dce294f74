//! Numbers label sets, and finds those that pass a filter. Series and groups both use it.

use foldhash::HashMap;
use hashbrown::HashTable;
use panewise_model::{Filter, Labels, LabelsRef, Test, prefetch};

/// The position of a label set in its index. It is reused once that set is removed.
pub type Id = u32;

/// Decides a series' shard, so it must never change.
#[inline]
pub fn hash(labels: LabelsRef<'_>) -> u64 {
    xxhash_rust::xxh3::xxh3_64(labels.encoded().as_bytes())
}

#[derive(Default)]
pub struct LabelIndex {
    labels: Vec<Option<Labels>>,
    ids: HashTable<Id>,
    free: Vec<Id>,
    /// For each id, the one that was looked up next, the last time.
    successors: Vec<Id>,
    /// By name, then value.
    postings: HashMap<Box<str>, HashMap<Box<str>, Vec<Id>>>,
    heap_bytes: usize,
}

impl LabelIndex {
    /// The inverse of [`Self::slots`].
    pub fn from_slots(slots: Vec<Option<Labels>>) -> Self {
        let mut index = Self { labels: vec![None; slots.len()], ..Self::default() };
        for (id, slot) in (0..).zip(slots) {
            match slot {
                Some(labels) => index.place(id, hash(labels.borrowed()), labels),
                None => index.free.push(id),
            }
        }
        index
    }

    /// The label set of each id.
    pub fn slots(&self) -> &[Option<Labels>] {
        &self.labels
    }

    pub fn len(&self) -> usize {
        self.ids.len()
    }

    pub fn heap_bytes(&self) -> usize {
        self.heap_bytes
    }

    #[inline]
    pub fn get(&self, id: Id) -> Option<&Labels> {
        self.labels.get(id as usize)?.as_ref()
    }

    #[inline]
    pub fn find(&self, hash: u64, labels: LabelsRef<'_>) -> Option<Id> {
        self.ids
            .find(hash, |id| self.get(*id).is_some_and(|known| known.borrowed() == labels))
            .copied()
    }

    /// As [`Self::find`], for a sender that keeps repeating its order. The table is rarely in the
    /// cache, so this first tries what followed `previous` the last time.
    #[inline]
    pub fn find_after(&mut self, previous: Id, hash: u64, labels: LabelsRef<'_>) -> Option<Id> {
        let expected = self.successors.get(previous as usize).copied();
        // Ids were mostly given out in that order too.
        prefetch::labels(expected.and_then(|id| self.get(id.wrapping_add(prefetch::AHEAD as Id))));
        if expected.and_then(|id| self.get(id)).is_some_and(|known| known.borrowed() == labels) {
            return expected;
        }
        let found = self.find(hash, labels)?;
        self.successors.resize(self.labels.len(), 0);
        if let Some(successor) = self.successors.get_mut(previous as usize) {
            *successor = found;
        }
        Some(found)
    }

    /// Adds a label set that [`Self::find`] did not find.
    pub fn insert(&mut self, hash: u64, labels: Labels) -> Id {
        let id = self.free.pop().unwrap_or_else(|| {
            self.labels.push(None);
            (self.labels.len() - 1) as Id
        });
        self.place(id, hash, labels);
        id
    }

    fn place(&mut self, id: Id, labels_hash: u64, labels: Labels) {
        self.heap_bytes += labels.borrowed().encoded().len() + 56;
        for (name, value) in labels.iter() {
            self.heap_bytes += size_of::<Id>();
            match self.postings.get_mut(name).and_then(|values| values.get_mut(value)) {
                Some(ids) => ids.push(id),
                None => {
                    self.heap_bytes += value.len() + 64;
                    self.postings.entry(name.into()).or_default().insert(value.into(), vec![id]);
                }
            }
        }
        self.labels[id as usize] = Some(labels);
        let rehash = |id: &Id| {
            self.labels[*id as usize].as_ref().map_or(0, |labels| hash(labels.borrowed()))
        };
        self.ids.insert_unique(labels_hash, id, rehash);
    }

    /// Removes the label sets that fail `keep`; the others keep their ids.
    pub fn retain(&mut self, keep: impl Fn(Id) -> bool) {
        if self.iter().any(|(id, _)| !keep(id)) {
            let slots = (0..).zip(std::mem::take(&mut self.labels));
            *self = Self::from_slots(slots.map(|(id, slot)| slot.filter(|_| keep(id))).collect());
        }
    }

    /// Each label's name and its values, in no order.
    pub fn values(&self) -> impl Iterator<Item = (&str, impl ExactSizeIterator<Item = &str>)> {
        self.postings.iter().map(|(name, values)| (&**name, values.keys().map(|value| &**value)))
    }

    pub fn has(&self, name: &str, value: &str) -> bool {
        self.postings.get(name).is_some_and(|values| values.contains_key(value))
    }

    pub fn iter(&self) -> impl Iterator<Item = (Id, &Labels)> {
        (0..).zip(&self.labels).filter_map(|(id, slot)| Some((id, slot.as_ref()?)))
    }

    /// The label sets that pass, in the order of their ids.
    pub fn select(&self, filter: &Filter) -> Vec<(Id, &Labels)> {
        let mut tests: Vec<_> = filter.tests().map(|(key, test)| (key.as_str(), test)).collect();
        tests.sort_by_cached_key(|(name, test)| match test {
            Test::Equals(value) if !value.is_empty() => self.posting(name, value).len(),
            _ => usize::MAX,
        });
        let mut selected: Option<Vec<Id>> = None;
        for (name, test) in tests {
            let is_few = |than: usize| selected.as_ref().is_some_and(|ids| ids.len() < than);
            let values = self.postings.get(name).map_or(0, |values| values.len());
            let (absent_passes, postings) = (test.accepts(""), || self.unlike_absent(name, test));
            let postings = (!is_few(values)).then(postings);
            let listed = postings.iter().flatten().map(|ids| ids.len()).sum::<usize>();
            if postings.is_some() && listed == if absent_passes { 0 } else { self.len() } {
                continue;
            }
            // Few candidates are quicker to test one by one than the label's values or their sets.
            let Some(postings) = postings.filter(|_| !is_few(listed / 16)) else {
                let passes = |id: &Id| self.get(*id).is_some_and(|it| test.accepts(it.get(name)));
                selected.iter_mut().for_each(|ids| ids.retain(passes));
                continue;
            };
            let mut others = postings.concat();
            others.sort();
            selected = Some(match selected {
                None if !absent_passes => others,
                candidates => {
                    let mut ids =
                        candidates.unwrap_or_else(|| self.iter().map(|(id, _)| id).collect());
                    ids.retain(|id| others.binary_search(id).is_ok() != absent_passes);
                    ids
                }
            });
        }
        match selected {
            Some(ids) => ids.into_iter().filter_map(|id| Some((id, self.get(id)?))).collect(),
            None => self.iter().collect(),
        }
    }

    fn posting(&self, name: &str, value: &str) -> &[Id] {
        self.postings.get(name).and_then(|values| values.get(value)).map_or(&[], Vec::as_slice)
    }

    /// Sets without the label have no posting, so this lists those that are judged differently.
    fn unlike_absent(&self, name: &str, test: &Test) -> Vec<&[Id]> {
        match test {
            Test::Equals(value) | Test::Differs(value) if !value.is_empty() => {
                vec![self.posting(name, value)]
            }
            _ => {
                let (absent_passes, values) = (test.accepts(""), self.postings.get(name));
                let values = values.into_iter().flatten();
                let differing = values.filter(|(value, _)| test.accepts(value) != absent_passes);
                differing.map(|(_, ids)| ids.as_slice()).collect()
            }
        }
    }
}
