//! Fills a view's missing slots and repairs its dirty ones, newest first.

use std::ops::Range;

use foldhash::HashSet;
use panewise_model::{Duration, Span, Timestamp};

use super::kept::KeptView;
use super::level::{TILE_SLOTS, locate};
use super::store::Store;
use super::tile::Tile;
use crate::StorageError;
use crate::index::Id;
use crate::parallel::Lane;
use crate::raw::partition::Partition;
use crate::scan::{HISTOGRAM_WEIGHT, Scan};
use crate::state::RawData;

/// The series × slots that a write or a read may compute while it holds up other writes.
const PROMPT_WORK: usize = 1 << 20;
/// Bounds the memory of one scan.
const JOB_WORK: usize = 1 << 21;

/// Of one job. It finds each series in its blocks once, but each tile gets a row for all its groups.
const MOST_TILES: i64 = 16;

/// Slots to compute.
pub struct Job {
    slots: Range<i64>,
    /// `None` for all.
    groups: Option<HashSet<Id>>,
}

/// Where to look for work.
#[derive(Clone, Copy)]
pub struct Scope {
    pub missing: Span,
    pub dirty: Span,
}

impl Scope {
    fn both(span: Span) -> Self {
        Self { missing: span, dirty: span }
    }
}

impl KeptView {
    /// After a commit. Repairs wait for the next new slot, or every late batch would pay for one.
    pub fn keep_up(&self, raw: RawData<'_>, head_start: Timestamp) -> Result<(), StorageError> {
        let grid = self.definition.layout.grid();
        let recent = Span::since(grid.floor(head_start));
        if !self.has_work(raw, Scope { missing: recent, dirty: Span::EMPTY }) {
            return Ok(());
        }
        self.work(raw, Scope { missing: Span::ALL, dirty: recent }, PROMPT_WORK)
    }

    /// Before a read of `data`, so that the next readers need not scan the same holes.
    pub fn refresh(&self, raw: RawData<'_>, data: Span) -> Result<(), StorageError> {
        let layout = self.definition.layout;
        self.work(raw, Scope::both(layout.grid().span(layout.slots_reading(data))), PROMPT_WORK)
    }

    /// Computes every slot that reads samples before `time`, which are about to be dropped.
    pub fn consume_before(&self, raw: RawData<'_>, time: Timestamp) -> Result<(), StorageError> {
        let layout = self.definition.layout;
        let last_tick = Span::new(time - Duration::TICK, time);
        let end = layout.grid().point(layout.slots_reading(last_tick).end);
        self.work(raw, Scope::both(Span::before(end)), usize::MAX)
    }

    fn has_work(&self, raw: RawData<'_>, scope: Scope) -> bool {
        self.next_slots(&self.store.read(), raw, scope).is_some()
    }

    fn work(
        &self,
        raw: RawData<'_>,
        scope: Scope,
        mut allowance: usize,
    ) -> Result<(), StorageError> {
        if !self.has_work(raw, scope) {
            return Ok(());
        }
        let mut store = self.store.write();
        while let Some(job) = self.next_job(&store, raw, scope, allowance).filter(|_| allowance > 0)
        {
            let scan = self.scan(raw, &job);
            allowance = allowance.saturating_sub(job.work(raw));
            self.install(&mut store, raw, &job, &scan.run(Lane::Prompt)?)?;
        }
        Ok(())
    }

    /// The slots that are due, have not expired, and read no dropped sample.
    fn computable(&self, raw: RawData<'_>) -> Span {
        let (layout, timeline) = (self.definition.layout, raw.timeline);
        let first = match timeline.dropped() {
            dropped if dropped.is_empty() => {
                layout.slots_reading(Span::since(timeline.expired_before)).start
            }
            dropped => layout.slots_reading(dropped).end,
        };
        layout.grid().span(first..self.first_undue_slot(timeline.clock))
    }

    /// The newest stretch to compute, and whether it is only dirty.
    fn next_slots(&self, store: &Store, raw: RawData<'_>, scope: Scope) -> Option<(Span, bool)> {
        let (computable, coverage) = (self.computable(raw), &store.base().coverage);
        let missing = coverage.missing().within(scope.missing.intersect(computable)).next_back();
        let dirty = coverage.dirty().within(scope.dirty.intersect(computable)).next_back();
        missing.map(|span| (span, false)).max(dirty.map(|span| (span, true)))
    }

    pub fn next_job(
        &self,
        store: &Store,
        raw: RawData<'_>,
        scope: Scope,
        allowance: usize,
    ) -> Option<Job> {
        let (span, only_dirty) = self.next_slots(store, raw, scope)?;
        let slots = store.base().grid.slots_touching(span);
        let most_slots = (allowance.min(JOB_WORK) / slot_work(raw)).max(2) as i64;
        let tiles = (most_slots / TILE_SLOTS).clamp(1, MOST_TILES);
        let first_tile = locate(slots.end - 1).0 + 1 - tiles;
        let start = slots.start.max(first_tile * TILE_SLOTS).max(slots.end - most_slots);
        Some(Job {
            slots: start..slots.end,
            groups: only_dirty.then(|| store.dirty_groups.clone()),
        })
    }

    pub fn scan<'a>(&self, raw: RawData<'a>, job: &Job) -> Scan<'a> {
        let windows = job.slots.clone().map(|slot| self.definition.layout.window(slot)).collect();
        let chosen = job.groups.as_ref().map(|groups| groups.iter().copied());
        Scan::of_view(raw, self, chosen, windows, self.definition.kinds())
    }

    pub fn install(
        &self,
        store: &mut Store,
        raw: RawData<'_>,
        job: &Job,
        fresh: &Tile,
    ) -> Result<(), StorageError> {
        let kinds = self.definition.kinds();
        store.install(&kinds, job.slots.clone(), job.groups.as_ref(), fresh)?;
        store.widen(&kinds, raw.timeline.past())
    }
}

impl Job {
    pub fn span(&self, store: &Store) -> Span {
        store.base().grid.span(self.slots.clone())
    }

    pub fn work(&self, raw: RawData<'_>) -> usize {
        slot_work(raw) * (self.slots.end - self.slots.start) as usize
    }
}

/// The work of one slot, in series of floats.
fn slot_work(raw: RawData<'_>) -> usize {
    let weight = if raw.partitions().any(Partition::has_histograms) { HISTOGRAM_WEIGHT } else { 1 };
    raw.series_count().max(1) * weight
}
