//! What a deployment decides.

use panewise_model::Duration;
use panewise_model::workload::Deployment;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settings {
    /// If not, samples are dropped once they leave the head, and the views are the only copy.
    pub raw_data_retained: bool,
    pub retention: Duration,
    /// Without raw data, how far behind its metric's clock a sample may arrive.
    pub lateness: Duration,
    /// In bytes. Above it, views and raw samples move to disk.
    pub memory_budget: u64,
    /// For a new directory. An existing one keeps the number that it was created with.
    pub shards: usize,
}

impl Default for Settings {
    fn default() -> Self {
        let Deployment { raw_data_retained, retention, lateness, memory_budget, .. } =
            Deployment::default();
        Self {
            raw_data_retained,
            retention,
            lateness,
            memory_budget: memory_budget.bytes(),
            shards: std::thread::available_parallelism().map_or(1, usize::from),
        }
    }
}
