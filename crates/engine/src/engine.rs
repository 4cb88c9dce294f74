//! Opening a data directory, and choosing its views.

use std::path::Path;
use std::sync::Arc;

use panewise_model::{Timestamp, View};
use parking_lot::{Mutex, RwLock};

use crate::checkpoint::Checkpoints;
use crate::commit::{self, Waiting};
use crate::disk::directory::Directory;
use crate::disk::log::Log;
use crate::state::State;
use crate::tables::expressions::ColumnsOnly;
use crate::{Clock, Expressions, Feed, Settings, StorageError};

/// Locks are taken in the order of these fields, and a view's own lock last.
///
/// Dropping it without a [`Engine::checkpoint`] is as safe as a crash: the log is replayed.
pub struct Engine {
    /// Held by whatever removes or renumbers anything, and by work that pauses between locks.
    pub(crate) checkpoints: Mutex<Checkpoints>,
    pub(crate) log: Mutex<Log>,
    pub(crate) waiting: Mutex<Waiting>,
    /// A commit changes it under the write lock, so a reader sees all of a batch or none.
    pub(crate) state: RwLock<State>,
    pub(crate) directory: Directory,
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
        let directory = Directory::lock(path)?;
        let (checkpoints, mut state, position) =
            Checkpoints::restore(&directory, State::new(settings, expressions), clock.now())?;
        // Under the settings of the time, which decided what was accepted.
        let log = Log::open(&directory, position, |record| commit::replay(&mut state, record))?;
        let settings = Settings { shards: state.settings.shards, ..settings };
        let changed = std::mem::replace(&mut state.settings, settings) != settings;
        let engine = Self {
            checkpoints: Mutex::new(checkpoints),
            log: Mutex::new(log),
            waiting: Mutex::default(),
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

    /// The views that were last set.
    pub fn views(&self) -> Vec<View> {
        self.state.read().planned.clone()
    }

    /// Saves the state, so that the next start has nothing to replay.
    pub fn checkpoint(&self) -> Result<(), StorageError> {
        self.checkpoints.lock().take(self)
    }

    /// The wall clock.
    pub fn now(&self) -> Timestamp {
        self.clock.now()
    }
}
