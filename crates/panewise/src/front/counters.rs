//! What Panewise has done in front of its origin.

use std::sync::atomic::AtomicU64;

#[derive(Default)]
pub struct Counters {
    pub served: AtomicU64,
    pub forwarded: AtomicU64,
    /// In shadow mode, the origin's time for the requests that views held, less the views' own.
    pub would_save_micros: AtomicU64,
}
