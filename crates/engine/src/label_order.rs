//! The order of a metric's series, worked out when a large read first needs it and then extended.

use panewise_model::Labels;

use crate::Deadline;
use crate::index::Id;
use crate::state::RawData;

/// A series among those of all shards.
#[derive(Clone, Copy)]
pub struct Place {
    pub shard: u32,
    pub series: Id,
}

#[derive(Default)]
pub struct LabelOrder {
    sorted: Vec<Place>,
    /// By shard and series, its position in `sorted`.
    ranks: Vec<Vec<u32>>,
    /// The series that are newer than `sorted`.
    added: Vec<Place>,
}

impl LabelOrder {
    pub fn note_new(&mut self, place: Place) {
        // Without reads it must not grow, and with many new series it is quicker to start afresh.
        if self.added.len() >= self.sorted.len() / 4 {
            *self = Self::default();
        } else {
            self.added.push(place);
        }
    }

    /// Puts some of the metric's series in the order of their labels.
    pub fn sort(&mut self, raw: RawData<'_>, some: &mut [(Place, &Labels)]) {
        if self.sorted.is_empty() || !self.added.is_empty() {
            // A read of few of them must not wait for all to be ranked.
            if some.len() * 16 < raw.series_count() {
                return some.sort_unstable_by_key(|(_, labels)| *labels);
            }
            Deadline::stop_if_brief();
            self.rank(raw);
        }
        some.sort_unstable_by_key(|(at, _)| self.ranks[at.shard as usize][at.series as usize]);
    }

    fn rank(&mut self, raw: RawData<'_>) {
        let indexes = Vec::from_iter(raw.partitions().map(|partition| &partition.index));
        if self.sorted.is_empty() {
            let all = (0..).zip(&indexes).flat_map(|(shard, index)| {
                index.iter().map(move |(series, labels)| (Place { shard, series }, labels.clone()))
            });
            let (places, sets): (Vec<_>, Vec<_>) = all.unzip();
            self.sorted = Labels::order(&sets).into_iter().map(|at| places[at]).collect();
        } else {
            let labels = |place: &Place| indexes[place.shard as usize].get(place.series);
            self.added.sort_unstable_by_key(labels);
            let earlier = std::mem::take(&mut self.sorted);
            let mut rest = earlier.as_slice();
            for new in self.added.drain(..) {
                let (before, after) =
                    rest.split_at(rest.partition_point(|other| labels(other) < labels(&new)));
                self.sorted.extend(before.iter().chain([&new]));
                rest = after;
            }
            self.sorted.extend(rest);
        }
        self.ranks = indexes.iter().map(|index| vec![0; index.slots().len()]).collect();
        for (rank, Place { shard, series }) in (0..).zip(&self.sorted) {
            self.ranks[*shard as usize][*series as usize] = rank;
        }
    }
}
