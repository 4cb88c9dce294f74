//! Group commit: whoever gets the log writes every waiting batch with one sync, then applies them.

use std::sync::mpsc::{SyncSender, sync_channel};

use bytes::Bytes;
use panewise_model::Timestamp;
use parking_lot::RwLockWriteGuard;
use serde::{Deserialize, Serialize};

use crate::state::State;
use crate::{Batch, Engine, Refusals, StorageError, WriteError};

pub type Waiting = (Batch, SyncSender<Result<Refusals, StorageError>>);

/// What the log holds of a commit: enough to apply it again with the same outcome.
#[derive(Serialize, Deserialize)]
enum Record<'a> {
    RemoteWrites {
        wall_clock: Timestamp,
        #[serde(borrow)]
        bodies: Vec<&'a serde_bytes::Bytes>,
    },
}

impl Engine {
    /// Returns once the batch is durable and visible to reads. Repeated samples count once.
    pub fn write(&self, mut batch: Batch) -> Result<(), WriteError> {
        let mut refusals = std::mem::take(&mut batch.invalid);
        if !batch.entries.is_empty() {
            let (sender, outcome) = sync_channel(1);
            self.waiting.lock().push((batch, sender));
            self.commit_waiting();
            refusals.merge(outcome.recv().map_err(|_| StorageError::Interrupted)??);
        }
        if refusals.count() == 0 { Ok(()) } else { Err(WriteError::Refused(refusals)) }
    }

    fn commit_waiting(&self) {
        let mut log = self.log.lock();
        let (batches, senders): (Vec<_>, Vec<_>) = self.waiting.lock().drain(..).unzip();
        if batches.is_empty() {
            return;
        }
        let wall_clock = self.now();
        let bodies = batches.iter().map(|batch| serde_bytes::Bytes::new(&batch.body)).collect();
        if let Err(error) = log.append(&Record::RemoteWrites { wall_clock, bodies }) {
            return senders.iter().for_each(|sender| drop(sender.send(Err(error.clone()))));
        }
        // Taken before the log is let go, so that commits apply in the log's order.
        let mut state = self.state.write();
        drop(log);
        let applied = state.apply(&batches, wall_clock);
        let state = RwLockWriteGuard::downgrade(state);
        for (sender, refusals) in senders.iter().zip(applied.refusals) {
            drop(sender.send(Ok(refusals)));
        }
        state.keep_up(&applied.metrics);
    }
}

pub fn replay(state: &mut State, record: &[u8]) -> Result<(), StorageError> {
    let damaged =
        |cause: &dyn std::fmt::Display| StorageError::Damaged(format!("a log record: {cause}"));
    let Record::RemoteWrites { wall_clock, bodies } =
        postcard::from_bytes(record).map_err(|error| damaged(&error))?;
    let batches = bodies.iter().map(|body| Batch::from_remote_write(Bytes::copy_from_slice(body)));
    let batches = batches.collect::<Result<Vec<_>, _>>().map_err(|error| damaged(&error))?;
    let applied = state.apply(&batches, wall_clock);
    state.keep_up(&applied.metrics);
    Ok(())
}
