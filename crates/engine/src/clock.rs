//! The wall clock, which tests replace.

use std::time::{SystemTime, UNIX_EPOCH};

use panewise_model::Timestamp;
use parking_lot::Mutex;

pub trait Clock: Send + Sync {
    fn now(&self) -> Timestamp;
}

pub struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> Timestamp {
        let elapsed = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        Timestamp::from_micros(elapsed.as_micros() as i64)
    }
}

/// Stands still until it is set.
pub struct ManualClock(Mutex<Timestamp>);

impl ManualClock {
    pub fn new(time: Timestamp) -> Self {
        Self(Mutex::new(time))
    }

    pub fn set(&self, time: Timestamp) {
        *self.0.lock() = time;
    }
}

impl Clock for ManualClock {
    fn now(&self) -> Timestamp {
        *self.0.lock()
    }
}
