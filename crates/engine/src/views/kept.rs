//! A view with its groups and cells, and how a commit outdates them.

use panewise_model::{Duration, Layout, Span, Spans, Timestamp, View};
use parking_lot::RwLock;

use super::groups::Groups;
use super::recent::Recent;
use super::store::Store;
use crate::StorageError;
use crate::index::{Id, LabelIndex};
use crate::raw::shard::Changes;
use crate::state::RawData;
use crate::tables::changelog::Offset;
use crate::tables::feed::Link;
use crate::tables::fold::Partial;
use crate::timeline::Timeline;

pub struct KeptView {
    pub definition: View,
    /// Set once no plan wants the view: the raw data that had been dropped by then.
    pub retired_with: Option<Span>,
    /// Set if it is filled from a finer view of its table.
    pub link: Option<Link>,
    /// Set if commits pass it by: the change of its table that its cells stand for.
    pub offset: Option<Offset>,
    pub groups: Groups,
    pub recent: Recent,
    /// Has its own lock, so that upkeep needs only read access to the raw data.
    pub store: RwLock<Store>,
}

impl KeptView {
    /// A metric's view must then resolve its series.
    pub fn new(definition: View, timeline: &Timeline) -> Self {
        let store = RwLock::new(Store::new(definition.layout, timeline.data));
        Self {
            definition,
            retired_with: None,
            link: None,
            offset: None,
            groups: Groups::new(LabelIndex::default()),
            recent: Recent::default(),
            store,
        }
    }

    pub fn heap_bytes(&self) -> usize {
        self.groups.heap_bytes() + self.recent.heap_bytes() + self.store.read().heap_bytes()
    }

    /// The length of one slot's window.
    pub fn reach(&self) -> Duration {
        self.definition.layout.window(0).length()
    }

    /// How far behind the clock the window of the newest due slot can start.
    pub fn recent_reach(&self) -> Duration {
        match self.definition.layout {
            Layout::Panes { width, .. } => width * 2,
            Layout::Steps { grid, window, .. } => window + grid.step().min(window),
        }
    }

    /// A slot is due once the clock has reached the end of its window.
    pub fn first_undue_slot(&self, clock: Timestamp) -> i64 {
        self.definition.layout.slots_reading(Span::since(clock + Duration::TICK)).start
    }

    pub fn can_widen(&self, timeline: &Timeline) -> bool {
        self.store.read().can_widen(timeline.past())
    }

    /// Merges the wider panes that have ended.
    pub fn widen(&self, timeline: &Timeline) -> Result<(), StorageError> {
        self.store.write().widen(&self.definition.kinds(), timeline.past())
    }

    /// Merges in some rows of a table.
    pub fn add(&mut self, partial: &Partial) -> Result<(), StorageError> {
        let groups = self.number(partial);
        self.store.get_mut().add(&self.definition.kinds(), partial, &groups)
    }

    /// Takes back rows of a table that it has been given, or will be by a running backfill.
    pub fn retract(&mut self, partial: &Partial) -> Result<(), StorageError> {
        let groups = self.number(partial);
        self.store.get_mut().retract(&self.definition.kinds(), partial, &groups)
    }

    fn number(&mut self, partial: &Partial) -> Vec<Id> {
        let groups = partial.groups.iter();
        groups.map(|labels| self.groups.number(labels.borrowed(), || labels.clone())).collect()
    }

    /// Takes each shard's changes, once the metric's clock has moved on from `earlier_clock`.
    pub fn note(
        &mut self,
        raw: RawData<'_>,
        earlier_clock: Timestamp,
        written: Span,
        changes: &[&Changes],
    ) {
        let (view, undue) = (&self.definition, self.first_undue_slot(earlier_clock));
        let late_before = view.layout.window(undue - 1).end;
        let store = self.store.get_mut();
        let slots = view.layout.slots_reading(written);
        store.mark_missing(slots.start.max(undue)..slots.end);

        let mut late = Spans::default();
        let mut previous = Span::EMPTY;
        for (shard, (changes, partition)) in changes.iter().zip(raw.partitions()).enumerate() {
            let created =
                changes.created.iter().filter_map(|id| Some((*id, partition.index.get(*id)?)));
            self.groups.admit(
                view,
                shard,
                created.filter(|(_, labels)| view.filter.accepts(labels)),
            );
            for (series, span) in changes.series.iter().filter(|(_, span)| span.start < late_before)
            {
                if let Some(group) = self.groups.group_of(shard, *series) {
                    store.dirty_groups.insert(group);
                    // The series of one scrape share their timestamp.
                    if std::mem::replace(&mut previous, *span) != *span {
                        late.insert(*span);
                    }
                }
            }
        }
        for span in late.within(Span::ALL) {
            let slots = view.layout.slots_reading(span);
            store.mark_dirty(slots.start..slots.end.min(undue));
        }
        self.recent.update(
            view,
            self.first_undue_slot(raw.timeline.clock),
            raw,
            &self.groups,
            changes,
        );
    }
}
