//! The order of an index's label sets, worked out when a large read first needs it and then extended.

use panewise_model::Labels;

use crate::index::Id;

#[derive(Default)]
pub struct LabelOrder {
    sorted: Vec<Id>,
    /// By id, its position in `sorted`.
    ranks: Vec<u32>,
    /// The sets that are newer than `sorted`.
    added: Vec<Id>,
}

impl LabelOrder {
    pub fn note_new(&mut self, id: Id) {
        // Without reads it must not grow, and with many new sets it is quicker to start afresh.
        if self.added.len() >= self.sorted.len() / 4 {
            *self = Self::default();
        } else {
            self.added.push(id);
        }
    }

    /// Takes the label set of each id, and sorts some of them.
    pub fn sort(&mut self, slots: &[Option<Labels>], some: &mut [(Id, &Labels)]) {
        let labels = |id: &Id| slots[*id as usize].as_ref();
        let is_current = !self.sorted.is_empty() && self.added.is_empty();
        if self.sorted.is_empty() {
            let all = (0..).zip(slots).filter_map(|(id, slot)| Some((id, slot.clone()?)));
            let (ids, sets): (Vec<Id>, Vec<_>) = all.unzip();
            self.sorted = Labels::order(&sets).into_iter().map(|position| ids[position]).collect();
        } else if !is_current {
            self.added.sort_unstable_by_key(labels);
            let earlier = std::mem::take(&mut self.sorted);
            let mut rest = earlier.as_slice();
            for id in self.added.drain(..) {
                let (before, after) =
                    rest.split_at(rest.partition_point(|other| labels(other) < labels(&id)));
                self.sorted.extend(before.iter().chain([&id]));
                rest = after;
            }
            self.sorted.extend(rest);
        }
        if !is_current {
            self.ranks.resize(slots.len(), 0);
            (0..).zip(&self.sorted).for_each(|(rank, id)| self.ranks[*id as usize] = rank);
        }
        some.sort_unstable_by_key(|(id, _)| self.ranks[*id as usize]);
    }
}
