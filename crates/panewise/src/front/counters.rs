//! What Panewise has done in front of its origin, in Prometheus's text format.

use std::fmt::Write;
use std::sync::atomic::{AtomicU64, Ordering};

use panewise_origin::Prometheus;

#[derive(Default)]
pub struct Counters {
    pub served: AtomicU64,
    pub forwarded: AtomicU64,
    /// In shadow mode, the origin's time for the requests that views held, less the views' own.
    pub would_save_micros: AtomicU64,
}

impl Counters {
    pub fn exposition(&self, origin: &Prometheus) -> String {
        let count = |counter: &AtomicU64| counter.load(Ordering::Relaxed) as f64;
        let of_origin = &origin.counts;
        let metrics = [
            ("served_total", "Range queries answered from views", count(&self.served)),
            ("forwarded_total", "Requests passed to the origin", count(&self.forwarded)),
            ("fetches_total", "Fills and rechecks sent to the origin", count(&of_origin.fetches)),
            (
                "failed_fetches_total",
                "Those that failed or may be partial",
                count(&of_origin.failed_fetches),
            ),
            (
                "fetch_seconds_total",
                "The time that all of them took",
                count(&of_origin.fetch_micros) / 1e6,
            ),
            ("audits_total", "Answers compared with the origin's", count(&of_origin.audits)),
            ("mismatches_total", "Those that differed", count(&of_origin.mismatches)),
            (
                "shadow_saved_seconds_total",
                "What views would have saved",
                count(&self.would_save_micros) / 1e6,
            ),
            ("view_bytes", "The memory that views take", origin.memory_bytes() as f64),
        ];
        metrics.into_iter().fold(String::new(), |mut text, (name, help, value)| {
            let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
            let name = format!("panewise_origin_{name}");
            let _ = writeln!(text, "# HELP {name} {help}.\n# TYPE {name} {kind}\n{name} {value}");
            text
        })
    }
}
