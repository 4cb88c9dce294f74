//! What a server does each second beside its requests: learning, upkeep and refreshes.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use super::Service;
use crate::reload::Watch;
use crate::replan::ReplanError;

const MAINTENANCE_INTERVAL: Duration = Duration::from_secs(1);
const ROUNDS_BETWEEN_MEASUREMENTS: u64 = 5;

impl Service {
    /// One round of following the workload: its file, and the queries that are asked.
    pub fn learn(&self) -> Result<(), ReplanError> {
        let edit = self.watch.lock().as_mut().and_then(Watch::edit);
        match edit.map(|edit| self.reload(edit?)) {
            Some(Ok(())) => tracing::info!("the edited workload is running"),
            Some(Err(error)) => {
                tracing::error!("the workload is not reloaded, and the plan stays: {error:?}")
            }
            None => {}
        }
        let now = self.engine.now();
        self.learner.as_ref().map_or(Ok(()), |learner| learner.learn(&self.replanner, now))?;
        Ok(self.replanner.release(now)?)
    }

    /// Runs [`Self::learn`] until the other end of `running` is dropped.
    pub fn keep_learning(&self, running: &Receiver<()>) {
        repeat("learning", running, |_| self.learn());
        self.save_learned();
    }

    /// Runs the engine's upkeep until the other end of `running` is dropped.
    pub fn maintain(&self, running: &Receiver<()>) {
        repeat("maintenance", running, |round| {
            if round.is_multiple_of(ROUNDS_BETWEEN_MEASUREMENTS)
                && let Err(error) = self.replanner.follow_statistics()
            {
                tracing::warn!("the plan stays, though the data has changed: {error}");
            }
            self.spellings.fit_into(self.engine.spare_memory());
            self.engine.maintain().and(panewise_promql::fill_derived_views(&self.engine))
        });
    }

    /// Refreshes materialized views as they fall due, until the other end of `running` is dropped.
    #[cfg(feature = "sql")]
    pub fn keep_refreshing(&self, running: &Receiver<()>) {
        // Its own, since the server's ends first.
        match tokio::runtime::Builder::new_current_thread().enable_time().build() {
            Ok(runtime) => {
                repeat("a refresh", running, |_| runtime.block_on(self.database.refresh_due()));
            }
            Err(error) => tracing::error!("materialized views are not refreshed on time: {error}"),
        }
    }
}

fn repeat<E: ToString>(what: &str, running: &Receiver<()>, work: impl Fn(u64) -> Result<(), E>) {
    let (mut failing, mut round) = (None, 0_u64);
    while running.recv_timeout(MAINTENANCE_INTERVAL) == Err(RecvTimeoutError::Timeout) {
        round += 1;
        let failure = match catch_unwind(AssertUnwindSafe(|| work(round))) {
            Ok(outcome) => outcome.err().map(|error| error.to_string()),
            Err(_) => Some("it panicked".to_owned()),
        };
        // A full disk fails the same way each second, and is worth one line.
        if failure != failing {
            match &failure {
                Some(cause) => tracing::error!("{what} failed and is retried: {cause}"),
                None => tracing::info!("{what} works again"),
            }
            failing = failure;
        }
    }
}
