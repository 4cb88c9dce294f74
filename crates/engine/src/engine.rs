//! Opening a data directory, and choosing its views.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use panewise_model::{Timestamp, View};
use parking_lot::{Mutex, MutexGuard, RwLock, RwLockWriteGuard};

use crate::checkpoint::Checkpoints;
use crate::commit::{self, Waiting};
use crate::disk::directory::Directory;
use crate::disk::log::Log;
use crate::state::State;
use crate::tables::expressions::ColumnsOnly;
use crate::{Clock, Disk, Expressions, Feed, Settings, StorageError};

/// Locks are taken in the order of these fields, and a view's own lock last.
///
/// Dropping it without a [`Engine::checkpoint`] is as safe as a crash: the log is replayed.
pub struct Engine {
    /// Held by whatever removes or renumbers anything, and by work that pauses between locks.
    pub(crate) checkpoints: Mutex<Checkpoints>,
    pub(crate) log: Mutex<Log>,
    pub(crate) waiting: Mutex<Waiting>,
    /// Held until a commit's views are kept up. Were the next to wait for the write lock instead,
    /// readers would queue behind it.
    pub(crate) applying: Mutex<()>,
    /// A commit changes it under the write lock, so a reader sees all of a batch or none.
    pub(crate) state: RwLock<State>,
    pub(crate) directory: Directory,
    /// A commit reads both before it has the state's lock.
    pub(crate) series: AtomicUsize,
    pub(crate) most_series: AtomicUsize,
    clock: Arc<dyn Clock>,
}

impl Engine {
    /// Locks the directory, creating it if need be, and recovers all that was acknowledged.
    pub fn open(
        path: &Path,
        settings: Settings,
        clock: Arc<dyn Clock>,
    ) -> Result<Self, StorageError> {
        Self::open_with(path, settings, clock, Arc::new(ColumnsOnly))
    }

    /// As [`Self::open`], for views of tables whose keys are not all plain columns.
    pub fn open_with(
        path: &Path,
        settings: Settings,
        clock: Arc<dyn Clock>,
        expressions: Arc<dyn Expressions>,
    ) -> Result<Self, StorageError> {
        Self::open_on(Disk::default(), path, settings, clock, expressions)
    }

    /// As [`Self::open_with`], on a disk that may have a witness.
    pub fn open_on(
        disk: Disk,
        path: &Path,
        settings: Settings,
        clock: Arc<dyn Clock>,
        expressions: Arc<dyn Expressions>,
    ) -> Result<Self, StorageError> {
        let mut directory = Directory::lock(path)?;
        directory.disk = disk;
        let (checkpoints, mut state, position) =
            Checkpoints::restore(&directory, State::new(settings, expressions), clock.now())?;
        // Under the settings of the time, which decided what was accepted.
        let log = commit::replay(&mut state, |take| Log::open(&directory, position, take))?;
        let settings = Settings { shards: state.settings.shards, ..settings };
        let changed = std::mem::replace(&mut state.settings, settings) != settings;
        let engine = Self {
            checkpoints: Mutex::new(checkpoints),
            log: Mutex::new(log),
            waiting: Mutex::default(),
            applying: Mutex::default(),
            series: state.series_count().into(),
            most_series: usize::MAX.into(),
            state: RwLock::new(state),
            directory,
            clock,
        };
        if changed {
            engine.checkpoint()?;
        }
        Ok(engine)
    }

    /// Makes these the views to keep. Queries stay right while new ones are backfilled.
    ///
    /// A view that is left out stays for as long as it is the only copy of some data.
    pub fn set_views(&self, views: &[View]) -> Result<(), StorageError> {
        self.set_views_and_feeds(views, &[])
    }

    /// As [`Self::set_views`], with some views of tables filled from others. The feeds are not
    /// saved: after a restart each view folds rows again, until they are given anew.
    pub fn set_views_and_feeds(&self, views: &[View], feeds: &[Feed]) -> Result<(), StorageError> {
        let mut checkpoints = self.checkpoints.lock();
        let mut state = self.state.write();
        let changed = state.planned != views;
        if changed {
            state.set_views(views);
        }
        state.tables.values_mut().for_each(|table| table.link(feeds));
        drop(state);
        if changed { checkpoints.take(self) } else { Ok(()) }
    }

    /// Once it holds this many, writes add no new series until some have expired by their metric's clock.
    pub fn limit_series(&self, most: usize) {
        self.most_series.store(most, Ordering::Relaxed);
    }

    /// The views that were last set.
    pub fn views(&self) -> Vec<View> {
        self.state.read().planned.clone()
    }

    /// Saves the state, so that the next start has nothing to replay.
    pub fn checkpoint(&self) -> Result<(), StorageError> {
        self.checkpoints.lock().take(self)
    }

    /// The state to change, once the last commit's views are kept up.
    pub(crate) fn exclusive(&self) -> (MutexGuard<'_, ()>, RwLockWriteGuard<'_, State>) {
        (self.applying.lock(), self.state.write())
    }

    /// The wall clock.
    pub fn now(&self) -> Timestamp {
        self.clock.now()
    }
}
