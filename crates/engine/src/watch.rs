//! Tells a reader how far back the writes since its read have reached.

use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Weak};

use panewise_model::{Span, Timestamp};
use parking_lot::Mutex;

use crate::Engine;
use crate::timeline::Timeline;

/// Of some metrics, from the moment that it was made.
pub struct Watch(Arc<AtomicI64>);

impl Watch {
    /// No sample before this time has been written, and none that was read has been lost.
    pub fn unchanged_before(&self) -> Timestamp {
        Timestamp::from_micros(self.0.load(Ordering::SeqCst))
    }
}

/// Those of one metric, each with the span that was read.
#[derive(Default)]
pub struct Watches(Mutex<Vec<(Weak<AtomicI64>, Span)>>);

impl Watches {
    /// After a commit, which may also have moved the retention's horizon, or refused samples.
    pub fn note(&mut self, written: Span, timeline: &Timeline) {
        self.0.get_mut().retain(|(watch, span)| {
            let Some(watch) = watch.upgrade() else { return false };
            let reached = if timeline.has_lost(*span) { Timestamp::MIN } else { written.start };
            watch.fetch_min(reached.micros(), Ordering::SeqCst);
            true
        });
    }

    fn add(&self, watch: &Watch, span: Span) {
        let mut all = self.0.lock();
        // A metric that is only read must not gather them.
        if all.len() == all.capacity() {
            all.retain(|(watch, _)| watch.strong_count() > 0);
            let live = all.len();
            all.reserve(live);
        }
        all.push((Arc::downgrade(&watch.0), span));
    }
}

impl Engine {
    /// Takes what a reader is about to read. `None` if a metric is unknown, or if an answer from that
    /// span may differ from an earlier one without a write to it.
    pub fn watch<'a>(&self, inputs: impl Iterator<Item = (&'a str, Span)>) -> Option<Watch> {
        let watch = Watch(Arc::new(Timestamp::MAX.micros().into()));
        let state = self.snapshot().state;
        for (name, span) in inputs {
            let metric = state.metrics.get(name).filter(|it| !it.timeline.has_lost(span))?;
            metric.watches.add(&watch, span);
        }
        Some(watch)
    }
}
