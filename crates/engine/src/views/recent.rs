//! Each series' value at the last due step and at the next one, computed as its samples arrive.
//!
//! These two steps change with almost every write, and are what every dashboard ends on. With the
//! values at hand, computing either of them again is one pass over an array of floats.

use panewise_model::{SeriesFunction, Span, StateKind, Timestamp, View};
use panewise_summary::{ABSENT, AnySamples, Evaluator, Samples, is_absent};

use super::groups::Groups;
use super::tile::Tile;
use crate::index::Id;
use crate::raw::partition::Partition;
use crate::raw::shard::Changes;
use crate::scan::mergeable;
use crate::state::RawData;

#[derive(Default)]
pub struct Recent([Step; 2]);

#[derive(Default)]
pub struct Step {
    window: Option<Span>,
    by_shard: Vec<Values>,
    /// The fold of the values, of these kinds, made ahead once they all seemed to be in.
    folded: Option<(Vec<StateKind>, Tile)>,
}

/// By series. Those that are not known have to be scanned, as are all with histograms.
#[derive(Default)]
struct Values {
    known: Vec<bool>,
    /// `ABSENT` where not known.
    values: Vec<f64>,
    known_count: usize,
}

impl Recent {
    /// Takes each shard's changes, once the clock has moved and `undue` is the next step.
    pub fn update(
        &mut self,
        view: &View,
        undue: i64,
        raw: RawData<'_>,
        groups: &Groups,
        changes: &[&Changes],
    ) {
        let layout = view.layout;
        let Some(function) = layout.per_series() else { return };
        let mut evaluator = Evaluator::default();
        for slot in [undue - 1, undue] {
            let expected = self.0[(slot - 1).rem_euclid(2) as usize].known_count();
            let (step, window) = (&mut self.0[slot.rem_euclid(2) as usize], layout.window(slot));
            if step.window.replace(window) != Some(window) {
                step.by_shard.iter_mut().for_each(Values::clear);
                step.folded = None;
            }
            let was_short = step.known_count() < expected;
            step.by_shard.resize_with(changes.len(), Values::default);
            for (shard, (partition, values)) in raw.partitions().zip(&mut step.by_shard).enumerate()
            {
                if changes[shard].written.overlaps(window) {
                    let touched = |(series, span): &&(Id, Span)| {
                        span.overlaps(window) && groups.group_of(shard, *series).is_some()
                    };
                    let mut written = Vec::with_capacity(changes[shard].series.len());
                    written.extend(
                        changes[shard].series.iter().filter(touched).map(|(series, _)| *series),
                    );
                    values.update(partition, &written, function, window, &mut evaluator);
                    step.folded.take_if(|_| !written.is_empty());
                }
            }
            if slot == undue && was_short && step.known_count() >= expected {
                let kinds = mergeable(&view.kinds());
                step.folded = Some((kinds.clone(), step.fold(groups, &kinds)));
            }
        }
    }

    /// The step whose window is the only one of `windows`, unless some of it has expired.
    pub fn step(&self, windows: &[Span], expired_before: Timestamp) -> Option<&Step> {
        self.0.iter().find(|step| {
            step.window.is_some_and(|window| windows == [window] && window.start >= expired_before)
        })
    }

    pub fn heap_bytes(&self) -> usize {
        self.0
            .iter()
            .flat_map(|step| &step.by_shard)
            .map(|values| values.known.capacity() + values.values.capacity() * 8)
            .sum()
    }
}

impl Values {
    fn clear(&mut self) {
        self.known_count = 0;
        self.known.clear();
        self.values.clear();
    }

    fn update(
        &mut self,
        partition: &Partition,
        written: &[Id],
        function: SeriesFunction,
        window: Span,
        evaluator: &mut Evaluator,
    ) {
        self.known.resize(partition.series.len(), false);
        self.values.resize(partition.series.len(), ABSENT);
        let in_tails = !partition.blocks.iter().any(|block| block.span.overlaps(window));
        let mut usual_count = 0;
        partition.each_tail(written, |series, tail| {
            let series = series as usize;
            let value = std::slice::from_mut(&mut self.values[series]);
            let any = AnySamples { samples: tail, histograms: &partition.histograms };
            let known = in_tails && seems_complete(tail, window) && !any.has_histograms();
            self.known_count += usize::from(known);
            self.known_count -= usize::from(std::mem::replace(&mut self.known[series], known));
            if known {
                let inside = tail.within_near_end(window, usual_count);
                usual_count = inside.len();
                evaluator.evaluate(function, inside, &[window], value);
            } else {
                value[0] = ABSENT;
            }
        });
    }
}

/// Whether the series' next sample is expected after the window. If not, a value would be wasted.
#[inline]
fn seems_complete(tail: Samples<'_>, window: Span) -> bool {
    match *tail.times {
        [.., previous, last] => last + (last - previous) >= window.end,
        _ => true,
    }
}

impl Step {
    fn known_count(&self) -> usize {
        self.by_shard.iter().map(|values| values.known_count).sum()
    }

    /// By series, as far as any are.
    pub fn known(&self, shard: usize) -> &[bool] {
        &self.by_shard[shard].known
    }

    /// The known values, in a tile of one slot.
    pub fn fold(&self, groups: &Groups, kinds: &[StateKind]) -> Tile {
        if let Some((_, tile)) = self.folded.as_ref().filter(|(folded, _)| folded == kinds) {
            return tile.clone();
        }
        let mut row_of_group = vec![Id::MAX; groups.index.slots().len()];
        let (mut tile, mut rows) = (Tile::new(kinds, 1), Vec::new());
        for (shard, Values { values, .. }) in self.by_shard.iter().enumerate() {
            let row = |(group, value): (&Id, &f64)| match row_of_group.get_mut(*group as usize) {
                Some(row) if *row != Id::MAX => *row,
                Some(row) if !is_absent(*value) => {
                    *row = tile.row_or_new(*group) as Id;
                    *row
                }
                _ => Id::MAX,
            };
            rows.clear();
            rows.extend(groups.of_shard(shard).iter().zip(values).map(row));
            tile.columns.iter_mut().for_each(|cells| cells.scatter_values(&rows, values));
        }
        tile
    }
}
