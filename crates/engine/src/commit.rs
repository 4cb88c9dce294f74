//! Group commit: whoever gets the log writes all that is waiting with one sync, then applies it.

use std::sync::atomic::Ordering;
use std::sync::mpsc::{SyncSender, sync_channel};

use bytes::Bytes;
use panewise_model::Timestamp;
use parking_lot::RwLockWriteGuard;
use serde::{Deserialize, Serialize};

use crate::state::State;
use crate::tables::change::{Change, Displaced};
use crate::{Batch, Deadline, Engine, Refusals, StorageError, TableError, WriteError};

const RECORDS_AHEAD: usize = 8;

/// Writes that are not in the log yet, each with the way to its writer.
#[derive(Default)]
pub struct Waiting {
    samples: Vec<(Batch, SyncSender<Result<Refusals, StorageError>>)>,
    changes: Vec<(Change, SyncSender<Result<Displaced, TableError>>)>,
}

/// What the log holds of a commit: enough to apply it again with the same outcome.
#[derive(Serialize, Deserialize)]
struct Record<'a> {
    wall_clock: Timestamp,
    takes_new_series: bool,
    #[serde(borrow)]
    remote_writes: Vec<&'a serde_bytes::Bytes>,
    changes: Vec<Change>,
}

impl Engine {
    /// Returns once the batch is durable and visible to reads. Repeated samples count once.
    pub fn write(&self, mut batch: Batch) -> Result<(), WriteError> {
        let mut refusals = std::mem::take(&mut batch.invalid);
        if !batch.entries.is_empty() {
            let (sender, outcome) = sync_channel(1);
            self.waiting.lock().samples.push((batch, sender));
            Deadline::NONE.during(|| self.commit_waiting());
            refusals.merge(outcome.recv().map_err(|_| StorageError::Interrupted)??);
        }
        if refusals.count() == 0 { Ok(()) } else { Err(WriteError::Refused(refusals)) }
    }

    pub(crate) fn commit_change(&self, change: Change) -> Result<Displaced, TableError> {
        let (sender, outcome) = sync_channel(1);
        self.waiting.lock().changes.push((change, sender));
        Deadline::NONE.during(|| self.commit_waiting());
        outcome.recv().map_err(|_| StorageError::Interrupted)?
    }

    fn commit_waiting(&self) {
        let mut log = self.log.lock();
        let waiting = std::mem::take(&mut *self.waiting.lock());
        let (batches, batch_senders): (Vec<_>, Vec<_>) = waiting.samples.into_iter().unzip();
        let (changes, change_senders): (Vec<_>, Vec<_>) = waiting.changes.into_iter().unzip();
        if batches.is_empty() && changes.is_empty() {
            return;
        }
        let remote_writes =
            batches.iter().map(|batch| serde_bytes::Bytes::new(&batch.body)).collect();
        let takes_new_series =
            self.series.load(Ordering::Relaxed) < self.most_series.load(Ordering::Relaxed);
        let record = Record { wall_clock: self.now(), takes_new_series, remote_writes, changes };
        if let Err(error) = log.append(&record) {
            batch_senders.iter().for_each(|sender| drop(sender.send(Err(error.clone()))));
            change_senders.iter().for_each(|sender| drop(sender.send(Err(error.clone().into()))));
            return;
        }
        // Taken before the log is let go, so that commits apply in the log's order.
        let (_turn, mut state) = self.exclusive();
        drop(log);
        let rows =
            record.changes.iter().filter_map(|change| Some(change.prepared.as_ref()?.rows()));
        state.ingested.rows += rows.sum::<usize>() as u64;
        state.ingested.samples += batches.iter().map(Batch::sample_count).sum::<usize>() as u64;
        for (sender, change) in change_senders.iter().zip(record.changes) {
            drop(sender.send(state.apply_change(change, record.wall_clock)));
        }
        let applied = state.apply(&batches, record.wall_clock, takes_new_series);
        self.series.fetch_add(applied.new_series, Ordering::Relaxed);
        let state = RwLockWriteGuard::downgrade(state);
        for (sender, refusals) in batch_senders.iter().zip(applied.refusals) {
            drop(sender.send(Ok(refusals)));
        }
        state.keep_up(&applied.metrics);
    }
}

/// Applies the records that `read` hands over, while another thread decodes the next ones.
pub fn replay<T: Send>(
    state: &mut State,
    read: impl FnOnce(&mut dyn FnMut(&[u8]) -> Result<(), StorageError>) -> T + Send,
) -> T {
    let (send, commits) = sync_channel(RECORDS_AHEAD);
    let mut decode = move |record: &[u8]| {
        let damaged =
            |cause: &dyn std::fmt::Display| StorageError::Damaged(format!("a log record: {cause}"));
        let Record { wall_clock, takes_new_series, remote_writes, changes } =
            postcard::from_bytes(record).map_err(|error| damaged(&error))?;
        let batches =
            remote_writes.iter().map(|body| Batch::from_remote_write(Bytes::copy_from_slice(body)));
        let batches = batches.collect::<Result<Vec<_>, _>>().map_err(|error| damaged(&error))?;
        let commit = (batches, changes, wall_clock, takes_new_series);
        send.send(commit).map_err(|_| StorageError::Interrupted)
    };
    std::thread::scope(|scope| {
        let reader = scope.spawn(move || read(&mut decode));
        for (batches, changes, wall_clock, takes_new_series) in commits {
            // What fails now failed then, and its writer was told.
            changes.into_iter().for_each(|change| drop(state.apply_change(change, wall_clock)));
            let applied = state.apply(&batches, wall_clock, takes_new_series);
            state.keep_up(&applied.metrics);
        }
        reader.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
