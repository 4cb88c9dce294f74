//! The work that no request waits for: backfill, repair, checkpoints and spilling.

use std::sync::Arc;

use panewise_model::{Duration, Span};

use crate::parallel::Lane;
use crate::state::{MetricId, State};
use crate::views::kept::KeptView;
use crate::views::level::Page;
use crate::views::upkeep::Scope;
use crate::{Engine, StorageError};

/// The series × slots, or rows, of one call, about a second's work, so that a checkpoint never waits long.
const BACKFILL_WORK: usize = 1 << 25;
const MOST_LOG_BYTES: u64 = 512 << 20;
/// More stragglers are likely for slots this recent, so their repair is left to writes and reads.
pub(crate) const UNSETTLED: Duration = Duration::from_mins(1);

#[derive(Clone, Copy, Debug)]
pub struct Usage {
    pub series: usize,
    /// An estimate of what counts against the memory budget.
    pub memory_bytes: usize,
    pub disk_bytes: u64,
}

enum Backlog {
    /// One view of a metric.
    Metric(MetricId, usize),
    Table(String),
}

impl Engine {
    /// To be called about once a second.
    pub fn maintain(&self) -> Result<(), StorageError> {
        let mut checkpoints = self.checkpoints.lock();
        self.exclusive().1.trim_changelogs(self.now());
        let backfilled = self.backfill();
        let crowded = self.state.read().spill();
        if crowded || checkpoints.is_due(self) {
            checkpoints.take(self)?;
            self.state.read().spill();
        }
        backfilled
    }

    /// Holds up an insert that has outrun the checkpoints, so that memory and log stay bounded.
    pub(crate) fn make_room(&self) -> Result<(), StorageError> {
        let overdue = || self.log.lock().backlog_bytes() >= MOST_LOG_BYTES;
        if overdue() {
            let mut checkpoints = self.checkpoints.lock();
            if overdue() {
                checkpoints.take(self)?;
                self.state.read().spill();
            }
        }
        Ok(())
    }

    /// What it leaves of the memory budget, for its owner's caches.
    pub fn spare_memory(&self) -> usize {
        let state = self.state.read();
        state.budget().saturating_sub(state.heap_bytes())
    }

    pub fn usage(&self) -> Usage {
        let disk_bytes = self.directory.bytes();
        let state = self.state.read();
        Usage { series: state.series_count(), memory_bytes: state.heap_bytes(), disk_bytes }
    }

    /// Gives the views turns, so that each has its newest slots early.
    fn backfill(&self) -> Result<(), StorageError> {
        let mut pending = Vec::new();
        let state = self.state.read();
        for (id, metric) in state.metrics.values().enumerate() {
            pending.extend((0..metric.views.len()).map(|view| Backlog::Metric(id, view)));
        }
        pending.extend(state.tables.keys().cloned().map(Backlog::Table));
        drop(state);
        let (mut done, mut outcome) = (0, Ok(()));
        while done < BACKFILL_WORK && !pending.is_empty() {
            pending.retain(|backlog| {
                let work = match backlog {
                    Backlog::Metric(id, view) => self.backfill_metric_once(*id, *view),
                    Backlog::Table(name) => self.backfill_table_once(name),
                };
                let work = work.map_err(|error| outcome = Err(error));
                done += work.unwrap_or(0);
                work.is_ok_and(|work| work > 0)
            });
        }
        outcome
    }

    /// Runs one job without holding a lock, and returns its size.
    fn backfill_metric_once(&self, metric: MetricId, view: usize) -> Result<usize, StorageError> {
        let (job, scan) = {
            let state = self.state.read();
            let (view, raw) = (&state.metrics[metric].views[view], state.raw_data(metric));
            let scope =
                Scope { missing: Span::ALL, dirty: Span::before(raw.timeline.clock - UNSETTLED) };
            let mut store = view.store.write();
            let Some(job) = view.next_job(&store, raw, scope, usize::MAX) else { return Ok(0) };
            store.filling = Some(job.span(&store));
            drop(store);
            let scan = view.scan(raw, &job).detach();
            (job, scan)
        };
        let fresh = scan.run(Lane::Bulk)?;
        let state = self.state.read();
        let (view, raw) = (&state.metrics[metric].views[view], state.raw_data(metric));
        let mut store = view.store.write();
        if store.filling.take().is_none() {
            // Writes are still arriving for these slots, so wait for the next call.
            return Ok(0);
        }
        view.install(&mut store, raw, &job, &fresh)?;
        Ok(job.work(raw))
    }
}

impl State {
    fn budget(&self) -> usize {
        usize::try_from(self.settings.memory_budget).unwrap_or(usize::MAX)
    }

    fn heap_bytes(&self) -> usize {
        let raw = self
            .shards
            .iter()
            .flat_map(|shard| &shard.partitions)
            .map(|partition| partition.heap_bytes());
        let views = self.sources().flat_map(|source| &source.views).map(KeptView::heap_bytes);
        raw.chain(views).sum::<usize>()
            + self.derived.lock().heap_bytes()
            + self.table_head_bytes()
            + self.tables.values().map(|table| table.rows.index_bytes()).sum::<usize>()
    }

    fn table_head_bytes(&self) -> usize {
        self.tables
            .values()
            .map(|table| table.rows.heap_bytes() + table.changelog.heap_bytes())
            .sum()
    }

    /// Drops what reads have left, and saved tiles, oldest first, until the budget is met. Says whether it is
    /// not, and a checkpoint would free enough to be worth taking.
    fn spill(&self) -> bool {
        let budget = self.budget();
        let mut excess = self.heap_bytes().saturating_sub(budget);
        if excess == 0 {
            return false;
        }
        let partitions = self.shards.iter().flat_map(|shard| &shard.partitions);
        let mut unsaved: usize = partitions.map(|partition| partition.unsaved_block_bytes()).sum();
        unsaved += self.table_head_bytes();
        let mut resident = Vec::new();
        for view in self.sources().flat_map(|source| &source.views) {
            let read_bytes = view.store.read().read_bytes();
            if excess > 0 && read_bytes > 0 {
                excess = excess.saturating_sub(read_bytes);
                view.store.write().forget_reads(Span::ALL);
            }
            for (depth, level) in view.store.read().levels.iter().enumerate() {
                // The newest of the narrowest tiles is about to be written again.
                let pages = level.pages.iter().rev().enumerate().skip(usize::from(depth == 0));
                for (age, (number, page)) in pages {
                    match page.saved {
                        Some(_) if page.heap_bytes() > 0 => {
                            resident.push((age, view, depth, *number))
                        }
                        _ => unsaved += page.heap_bytes(),
                    }
                }
            }
        }
        resident.sort_unstable_by_key(|(age, ..)| *age);
        while let Some((_, view, depth, number)) = resident.pop().filter(|_| excess > 0) {
            if let Some(page) = view.store.write().levels[depth].pages.get_mut(&number)
                && let Some(blob) = page.saved.clone()
            {
                excess = excess.saturating_sub(page.heap_bytes());
                *page = Arc::new(Page::on_disk(blob));
            }
        }
        excess > 0 && unsaved > budget / 16
    }
}
