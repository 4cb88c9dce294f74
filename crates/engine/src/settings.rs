//! What a deployment decides.

use panewise_model::Duration;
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
        Self {
            raw_data_retained: true,
            retention: Duration::from_mins(15 * 1440),
            lateness: Duration::from_mins(10),
            memory_budget: 2 << 30,
            shards: std::thread::available_parallelism().map_or(1, usize::from),
        }
    }
}
