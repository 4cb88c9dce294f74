//! Views of a table that take their cells from a finer view, and not from the rows.
//!
//! An insert only marks such a view's panes missing. They are rolled up when they are read or have
//! settled, from panes that the finer view has complete. Until then the finer view answers.

use std::cmp::Reverse;

use panewise_model::{Duration, Edges, Labels, RollUp, Span, Timestamp, View, feeds, serves};

use super::table::Table;
use crate::index::{self, Id};
use crate::read::passing_groups;
use crate::views::kept::KeptView;
use crate::views::roll_up::Finer;
use crate::{Leaf, StorageError};

/// Rows later than this are few, so they are folded directly and leave their panes complete.
const UNSETTLED: Duration = Duration::from_mins(1);
/// How many of the finer view's tiles a read may roll up, and a turn of upkeep.
const TILES_FOR_A_READ: usize = 8;
const TILES_IN_UPKEEP: usize = 1;

/// Says that one view is to be filled from another. It is ignored unless [`feeds`] allows it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Feed {
    pub view: View,
    pub from: View,
    /// Older panes are not kept, since the finer view has all that they hold.
    pub reach: Option<Duration>,
}

pub struct Link {
    from: View,
    how: RollUp,
    reach: Option<Duration>,
    /// The finer view may lack earlier rows for good, so it is relied on only from here.
    pub since: Timestamp,
    /// How many of the finer view's groups have their group here.
    numbered: usize,
}

impl Table {
    /// Replaces the links between its views.
    pub fn link(&mut self, wanted: &[Feed]) {
        let newest = self.source.timeline.data.end;
        self.source.views.iter_mut().for_each(|view| view.link = None);
        for position in 0..self.source.views.len() {
            let view = &self.source.views[position].definition;
            let feed = wanted.iter().find(|feed| feed.view == *view && feed.from != *view);
            let is_kept = |view: &View| {
                let mut views = self.source.views.iter();
                views.any(|kept| kept.definition == *view && kept.retired_with.is_none())
            };
            let link = feed.filter(|feed| is_kept(&feed.from)).and_then(|feed| {
                let (how, grid) = (feeds(&feed.from, view).ok()?, view.layout.grid());
                let since = grid.point(grid.next_slot(newest));
                Some(Link { from: feed.from.clone(), how, reach: feed.reach, since, numbered: 0 })
            });
            self.source.views[position].link = link;
            // Views whose states differ only in their order could fill each other.
            if self.ancestors(position).skip(1).any(|ancestor| ancestor == position) {
                self.source.views[position].link = None;
            }
        }
        if !self.source.timeline.dropped().is_empty() {
            self.hand_over_history();
        }
        self.number_linked_groups();
    }

    /// Without raw data, gives each view that is folded from rows the history that others have for
    /// it, and lets go of a retired view once that leaves it the only copy of nothing.
    fn hand_over_history(&mut self) {
        let count = self.source.views.len();
        let is_heir = |view: &KeptView| {
            view.link.is_none() && view.offset.is_none() && view.retired_with.is_none()
        };
        for (heir, finer) in (0..count).flat_map(|a| (0..count).map(move |b| (a, b))) {
            let [view, from] = [heir, finer].map(|position| &self.source.views[position]);
            if heir != finer
                && from.offset.is_none()
                && is_heir(view)
                && !self.has_history(view)
                && let Ok(how) = feeds(&from.definition, &view.definition)
            {
                self.number_groups(heir, finer, 0);
                if let Err(error) = self.roll_up(heir, finer, &how, Span::ALL, usize::MAX) {
                    tracing::warn!(
                        "{} has no history: {error}",
                        self.source.views[heir].definition
                    );
                }
            }
        }
        for position in 0..count {
            let views = &self.source.views;
            let is_spare = views.iter().any(|other| {
                is_heir(other)
                    && self.has_history(other)
                    && feeds(&other.definition, &views[position].definition).is_ok()
            });
            let view = &mut self.source.views[position];
            match (&mut view.retired_with, &mut view.link) {
                (Some(only_copy_of), _) if is_spare => *only_copy_of = Span::EMPTY,
                (_, Some(link)) if !is_spare => link.reach = None,
                _ => {}
            }
        }
    }

    fn has_history(&self, view: &KeptView) -> bool {
        view.store.read().base().coverage.is_complete(self.source.timeline.dropped())
    }

    fn finer(&self, position: usize) -> Option<(usize, &Link)> {
        let link = self.source.views[position].link.as_ref()?;
        Some((self.source.views.iter().position(|view| view.definition == link.from)?, link))
    }

    fn ancestors(&self, position: usize) -> impl Iterator<Item = usize> {
        let all = std::iter::successors(Some(position), |view| Some(self.finer(*view)?.0));
        all.take(self.source.views.len() + 1)
    }

    /// The time from which an insert leaves its rows to the finer view, or to the changelog.
    pub fn diverted_from(&self, view: &KeptView) -> Option<Timestamp> {
        if view.offset.is_some() {
            return Some(Timestamp::MIN);
        }
        Some(view.link.as_ref()?.since.max(self.source.timeline.clock - UNSETTLED))
    }

    /// To be called when groups were added, since rolling up has no right to add any.
    pub fn number_linked_groups(&mut self) {
        let behind = |table: &Self, position: usize| {
            let (finer, link) = table.finer(position)?;
            let known = table.source.views[finer].groups.index.slots().len();
            (link.numbered < known).then_some((finer, link.numbered, known))
        };
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for position in 0..self.source.views.len() {
                if let Some((finer, numbered, known)) = behind(self, position) {
                    self.number_groups(position, finer, numbered);
                    self.source.views[position].link.iter_mut().for_each(|it| it.numbered = known);
                    changed = true;
                }
            }
        }
    }

    fn number_groups(&mut self, position: usize, finer: usize, first: usize) {
        let Ok([view, finer]) = self.source.views.get_disjoint_mut([position, finer]) else {
            return;
        };
        let mut buffer = String::new();
        for labels in finer.groups.index.slots()[first..].iter().flatten() {
            let group = view.definition.keys.project(labels, &mut buffer);
            view.groups.number(group, || group.to_labels());
        }
    }

    /// Before a read, rolls up what the view that suits it best lacks.
    pub fn roll_up_for(&self, leaf: &Leaf<'_>, span: Span) -> Result<(), StorageError> {
        if self.source.views.iter().all(|view| view.link.is_none()) {
            return Ok(());
        }
        let serving = self.source.views.iter().enumerate().filter_map(|(position, view)| {
            let View { layout, .. } = view.definition;
            let read =
                serves(&view.definition, leaf.aggregation, leaf.steps.into(), Edges::FromRawData);
            let edges = read.ok()?.ragged.then_some(layout.grid().step());
            Some((edges, view.groups.index.len(), Reverse(layout.grid().step()), position))
        });
        let Some((.., best)) = serving.min() else { return Ok(()) };
        self.catch_up(best, span.intersect(self.kept_span(best)), TILES_FOR_A_READ).map(drop)
    }

    /// Rolls up some settled panes and drops those out of reach. Returns how many cells it read.
    pub fn keep_up_linked(&self) -> Result<usize, StorageError> {
        let (timeline, mut cells) = (&self.source.timeline, 0);
        for (position, view) in self.source.views.iter().enumerate() {
            if view.link.is_some() {
                let kept = self.kept_span(position);
                view.store.write().forget_before(kept.start);
                let settled = kept.intersect(Span::before(timeline.clock - UNSETTLED));
                cells += self.catch_up(position, settled, TILES_IN_UPKEEP)?;
            }
        }
        Ok(cells)
    }

    fn kept_span(&self, position: usize) -> Span {
        let (view, clock) = (&self.source.views[position], self.source.timeline.clock);
        let reach = view.link.as_ref().and_then(|link| link.reach);
        reach.map_or(Span::ALL, |reach| {
            Span::since(view.definition.layout.grid().floor(clock - reach))
        })
    }

    /// Fills whole panes in `span`, after those of the finer view that they need.
    fn catch_up(&self, position: usize, span: Span, tiles: usize) -> Result<usize, StorageError> {
        let Some((finer, link)) = self.finer(position) else { return Ok(0) };
        let view = &self.source.views[position];
        let grid = view.definition.layout.grid();
        let whole = grid.span(grid.slots_within(span));
        let holes = view.store.read().base().coverage.holes(whole);
        let Some(span) = holes.within(whole).reduce(Span::hull) else { return Ok(0) };
        Ok(self.catch_up(finer, span, tiles)?
            + self.roll_up(position, finer, &link.how, span, tiles)?)
    }

    /// Fills the newest missing panes in `span` that the finer view has complete.
    fn roll_up(
        &self,
        position: usize,
        finer: usize,
        how: &RollUp,
        span: Span,
        most_tiles: usize,
    ) -> Result<usize, StorageError> {
        let [view, finer] = [position, finer].map(|position| &self.source.views[position]);
        let select = |groups| passing_groups(&self.compiler, &how.residual, groups);
        let rollup = finer.groups.rollup(&how.residual, &view.definition.keys, select)?;
        let find = |labels: &Labels| {
            view.groups.index.find(index::hash(labels.borrowed()), labels.borrowed())
        };
        let Some(outputs) = rollup.outputs.iter().map(find).collect::<Option<Vec<Id>>>() else {
            return Ok(0);
        };
        let mut group_of = vec![None; finer.groups.index.slots().len()];
        for (output, source) in &rollup.sources {
            group_of[*source as usize] = Some(outputs[*output as usize]);
        }
        let source = Finer { kinds: finer.definition.kinds(), states: &how.states, group_of };
        // The coarser view's lock comes first.
        let (mut store, kinds) = (view.store.write(), view.definition.kinds());
        let cells = store.roll_up(&kinds, finer.store.read().base(), &source, span, most_tiles)?;
        store.widen(&kinds, self.source.timeline.past())?;
        Ok(cells)
    }
}
