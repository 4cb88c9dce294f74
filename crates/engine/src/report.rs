//! What each view holds at the moment, for people to look at. No read depends on it.

use panewise_model::{Duration, Source, Span, Spans, Timestamp, View};

use crate::timeline::Timeline;
use crate::views::kept::KeptView;
use crate::{Engine, Recording};

pub struct ViewReport<V = View> {
    pub view: V,
    /// The times that it would hold if its upkeep were done.
    pub wanted: Spans,
    pub complete: Spans,
    /// What it holds of these, where they are not complete, is not read, for a change or its age.
    pub outdated: Spans,
    /// False if it is brought up to date only when it is read or refreshed.
    pub is_kept_up: bool,
    pub groups: usize,
    pub memory_bytes: usize,
}

impl<V> ViewReport<V> {
    pub fn map<W>(self, name: impl FnOnce(V) -> W) -> ViewReport<W> {
        let Self { view, wanted, complete, outdated, is_kept_up, groups, memory_bytes } = self;
        ViewReport {
            view: name(view),
            wanted,
            complete,
            outdated,
            is_kept_up,
            groups,
            memory_bytes,
        }
    }

    /// How far its newest complete slot trails the newest that is wanted.
    pub fn lag(&self) -> Duration {
        let Some(newest) = self.wanted.within(Span::ALL).next_back() else { return Duration::ZERO };
        newest.end - self.complete.within(newest).next_back().map_or(newest.start, |span| span.end)
    }
}

/// What has been written since the engine was opened, repeated and refused data included.
#[derive(Clone, Copy, Debug, Default)]
pub struct Ingested {
    pub samples: u64,
    pub rows: u64,
}

impl Engine {
    pub fn view_reports(&self) -> Vec<ViewReport> {
        let state = self.state.read();
        let kept = state
            .sources()
            .flat_map(|source| source.views.iter().map(|view| view.report(&source.timeline)));
        let mut reports = Vec::from_iter(kept);
        reports.extend(state.derived.lock().recordings().map(Recording::report));
        reports
    }

    pub fn ingested(&self) -> Ingested {
        self.state.read().ingested
    }
}

impl KeptView {
    fn report(&self, timeline: &Timeline) -> ViewReport {
        let mut wanted = timeline.retained().intersect(timeline.past());
        if !wanted.is_empty() && !matches!(self.definition.source, Source::Table(_)) {
            let undue = self.definition.layout.grid().point(self.first_undue_slot(timeline.clock));
            wanted = wanted.intersect(Span::before(undue));
        }
        let memory_bytes = self.heap_bytes();
        let store = self.store.read();
        let outdated = store.base().coverage.dirty().within(wanted);
        ViewReport {
            view: self.definition.clone(),
            wanted: Spans::from_iter([wanted]),
            complete: store.holes(0, wanted).gaps(wanted).into_iter().collect(),
            outdated: outdated.chain(store.behind.within(wanted)).collect(),
            is_kept_up: self.link.is_none() && self.offset.is_none() && self.retired_with.is_none(),
            groups: self.groups.index.len(),
            memory_bytes,
        }
    }
}

impl Recording {
    /// Only its supplier knows what is wanted, so that is taken to be all that it spans.
    pub fn report(&self) -> ViewReport {
        let complete = self.missing().gaps(Timestamp::STORABLE);
        ViewReport {
            view: self.view().clone(),
            wanted: complete.iter().copied().reduce(Span::hull).into_iter().collect(),
            complete: complete.into_iter().collect(),
            outdated: Spans::default(),
            is_kept_up: true,
            groups: self.group_count(),
            memory_bytes: self.heap_bytes(),
        }
    }
}
