//! Runs of sketches that several reads merge alike, kept merged until a write touches them.

use std::sync::{Arc, OnceLock};

use panewise_model::Span;
use parking_lot::Mutex;

use super::level::Page;

const MOST_STRETCHES: usize = 32;

/// One wide pane, at bounds that no level has.
pub struct Stretch {
    span: Span,
    /// The view's other states are left empty.
    pub states: Vec<usize>,
    /// A tile of one slot. The first reader that needs it merges it, without the lock.
    pub merged: OnceLock<Arc<Page>>,
}

/// The one that was used last comes last.
#[derive(Default)]
pub struct Stretches(Mutex<Vec<Arc<Stretch>>>);

impl Stretches {
    /// `None` the first time, since merging panes apart from a read pays only if they are read again.
    pub fn sight(&self, span: Span, states: &[usize]) -> Option<Arc<Stretch>> {
        let mut all = self.0.lock();
        // A window that has moved on does not come back.
        let is_same_window = |other: &Arc<Stretch>| {
            other.states == states
                && other.span.overlaps(span)
                && other.span.length() == span.length()
        };
        let earlier = all.iter().position(is_same_window).map(|at| all.remove(at));
        let known = earlier.filter(|earlier| earlier.span == span);
        if all.len() == MOST_STRETCHES {
            all.remove(0);
        }
        let new = || Arc::new(Stretch { span, states: states.to_vec(), merged: OnceLock::new() });
        all.push(known.clone().unwrap_or_else(new));
        known
    }

    pub fn outdate(&mut self, span: Span) {
        self.0.get_mut().retain(|stretch| !stretch.span.overlaps(span));
    }

    pub fn heap_bytes(&self) -> usize {
        self.0.lock().iter().filter_map(|it| it.merged.get()).map(|page| page.heap_bytes()).sum()
    }
}
