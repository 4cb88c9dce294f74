//! Tells a reader how far back the writes since its read have reached.

use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Weak};

use panewise_model::{Span, Timestamp};
use parking_lot::Mutex;

use crate::Engine;

/// Of some metrics, from the moment that it was made.
pub struct Watch(Arc<AtomicI64>);

impl Watch {
    /// No sample before this time has been written.
    pub fn unchanged_before(&self) -> Timestamp {
        Timestamp::from_micros(self.0.load(Ordering::SeqCst))
    }
}

/// Those of one metric.
#[derive(Default)]
pub struct Watches(Mutex<Vec<Weak<AtomicI64>>>);

impl Watches {
    pub fn note(&mut self, written: Span) {
        let lower = |it: Arc<AtomicI64>| it.fetch_min(written.start.micros(), Ordering::SeqCst);
        self.0.get_mut().retain(|watch| watch.upgrade().map(lower).is_some());
    }

    fn add(&self, watch: &Watch) {
        let mut all = self.0.lock();
        // A metric that is only read must not gather them.
        if all.len() == all.capacity() {
            all.retain(|watch| watch.strong_count() > 0);
            let live = all.len();
            all.reserve(live);
        }
        all.push(Arc::downgrade(&watch.0));
    }
}

impl Engine {
    /// Takes what a reader is about to read. `None` if a metric is unknown, or if an answer from that
    /// span may differ from an earlier one without a write to it.
    pub fn watch<'a>(&self, inputs: impl Iterator<Item = (&'a str, Span)>) -> Option<Watch> {
        let watch = Watch(Arc::new(Timestamp::MAX.micros().into()));
        let state = self.snapshot().state;
        for (name, span) in inputs {
            let metric = state.metrics.get(name)?;
            if metric.timeline.expired().overlaps(span) || metric.timeline.incomplete.overlaps(span)
            {
                return None;
            }
            metric.watches.add(&watch);
        }
        Some(watch)
    }
}
