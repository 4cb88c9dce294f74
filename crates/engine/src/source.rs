//! What metrics and tables have in common: a clock, and views.

use panewise_model::{Duration, Timestamp, View};
use parking_lot::Mutex;

use crate::Settings;
use crate::label_order::LabelOrder;
use crate::timeline::Timeline;
use crate::views::kept::KeptView;
use crate::watch::Watches;

/// Longer windows are read from compressed blocks, which is slower but takes far less memory.
const LONGEST_TAIL: Duration = Duration::from_mins(16);
/// Without raw data the head always holds enough for a plain selector's lookback.
const SHORTEST_REACH: Duration = Duration::from_mins(5);

#[derive(Default)]
pub struct SourceState {
    pub timeline: Timeline,
    pub views: Vec<KeptView>,
    /// Of a metric's series.
    pub order: Mutex<LabelOrder>,
    pub watches: Watches,
}

impl SourceState {
    /// How far back from a new sample its views may have to read.
    pub fn reach(&self) -> Duration {
        self.views.iter().map(KeptView::reach).max().unwrap_or_default()
    }

    /// A metric's head holds all that is needed to apply any sample within `lateness`.
    pub fn head_start(&self, settings: &Settings) -> Timestamp {
        self.timeline.clock - settings.lateness - self.reach().max(SHORTEST_REACH)
    }

    /// Samples this recent are kept uncompressed, for the next slots to be computed from.
    pub fn tail_length(&self) -> Duration {
        self.views.iter().map(KeptView::recent_reach).max().unwrap_or_default().min(LONGEST_TAIL)
    }

    /// Those that a read may choose from.
    pub fn readable_views(&self) -> &[KeptView] {
        if crate::views_are_bypassed() { &[] } else { &self.views }
    }

    pub fn has_view(&self, definition: &View) -> bool {
        self.views.iter().any(|view| view.definition == *definition)
    }

    /// Retires the views that are not `wanted`, and brings back those that are.
    pub fn retire_all_but(&mut self, wanted: &[View]) {
        for view in &mut self.views {
            let only_copy_of = view.retired_with.unwrap_or(self.timeline.dropped());
            view.retired_with = (!wanted.contains(&view.definition)).then_some(only_copy_of);
        }
    }

    /// Drops expired tiles, and the retired views that are no longer the only copy of anything.
    pub fn expire(&mut self) {
        self.views.retain(|view| {
            view.retired_with
                .is_none_or(|only_copy_of| only_copy_of.overlaps(self.timeline.retained()))
        });
        for view in &mut self.views {
            view.store.get_mut().expire(self.timeline.expired_before);
        }
    }
}
