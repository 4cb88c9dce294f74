//! Reads of metrics: cells from a view, and the rest scanned from samples.

use panewise_model::{
    Aggregation, Duration, Edges, Keys, Labels, Layout, Reason, Schedule, Span, StateKind,
    Statistic, prefetch, serves,
};

use super::assemble::Assembly;
use super::choose::{Choice, aligned_times};
use super::pieces::Pieces;
use super::{Leaf, MOST_VALUES, Route, TOO_LARGE};
use crate::index::Id;
use crate::label_order::Place;
use crate::parallel::Lane;
use crate::scan::{Member, Scan};
use crate::source::SourceState;
use crate::state::{MetricId, State};
use crate::views::answers::Recall;
use crate::views::regroup::{Rollup, group_by};
use crate::views::tile::Tile;
use crate::{Deadline, ReadError};

/// Up to this many series × windows, scanning the tails in place is quicker than copying them.
const SCANNED_IN_PLACE: usize = 1 << 18;

/// All that is needed to answer a leaf for one metric, without the lock.
pub struct Plan {
    pub assembly: Assembly,
    /// The assembly has only the steps after those that this knows.
    pub recall: Recall,
    pub scanned: Scanned,
    pub route: Route,
}

impl Plan {
    /// For a read of stored cells alone.
    pub fn stored(assembly: Assembly, recall: Recall) -> Self {
        let scanned = Scanned::Done(Tile::new(&assembly.read_kinds(), 0));
        Self { assembly, recall, scanned, route: Route::Summary }
    }
}

pub enum Scanned {
    Done(Tile),
    Pending(Scan<'static>),
}

impl State {
    /// Without raw data, whatever can be answered comes from views and the head.
    pub(super) fn unserved_route(&self) -> Route {
        if self.settings.raw_data_retained { Route::Raw } else { Route::Summary }
    }

    /// A plan for each metric that the leaf reads.
    pub(super) fn plan(&self, leaf: &Leaf<'_>) -> Result<Vec<Plan>, ReadError> {
        let metrics = self.matching(&leaf.aggregation.source, &leaf.aggregation.filter);
        let windows = leaf.windows();
        let reads_something = windows.first().is_some_and(|window| !window.is_empty());
        metrics
            .into_iter()
            .filter(|_| reads_something)
            .map(|metric| self.plan_metric(metric, leaf, &windows))
            .collect()
    }

    fn plan_metric(
        &self,
        metric: MetricId,
        leaf: &Leaf<'_>,
        windows: &[Span],
    ) -> Result<Plan, ReadError> {
        let (source, raw) = (&self.metrics[metric], self.raw_data(metric));
        self.check_complete(metric, leaf, windows)?;
        let mut choice = source.choose(leaf, windows);
        // What its upkeep has not reached yet is worth keeping for the next reader.
        if let Some(Choice { view, pieces, .. }) =
            choice.as_mut().filter(|choice| choice.is_worth_refreshing(leaf, raw.timeline))
        {
            Deadline::stop_if_brief();
            // Let go of the pages first, or changing them would copy them.
            *pieces = Pieces::default();
            view.refresh(raw, leaf.span())?;
            *pieces =
                Pieces::served(windows, view.definition.layout, &view.store.read(), raw.timeline);
        }
        match choice.or_else(|| source.choose_between_steps(leaf, windows)) {
            Some(choice) => self.plan_from_view(metric, leaf, choice),
            None => self.plan_unserved(metric, leaf, windows),
        }
    }

    fn plan_from_view(
        &self,
        metric: MetricId,
        leaf: &Leaf<'_>,
        choice: Choice<'_>,
    ) -> Result<Plan, ReadError> {
        let Choice { view, read, mut pieces } = choice;
        let (raw, layout) = (self.raw_data(metric), view.definition.layout);
        let rollup =
            view.groups.rollup(&read.residual, &leaf.aggregation.keys, Ok::<_, ReadError>)?;
        let before_head = raw
            .timeline
            .retained()
            .intersect(Span::before(self.metrics[metric].head_start(&self.settings)));
        let route = match pieces.first_step_reading(before_head) {
            None => Route::Summary,
            Some(_) if !pieces.has_cells() => Route::Raw,
            Some(_) => Route::Mixed,
        };
        // Every write withdraws the slots that it touches, so scanned steps hold as long as stored ones.
        let recall =
            pieces.recall(leaf, leaf.steps.count, layout, &view.store.read(), raw.timeline);
        let in_panes = matches!(layout, Layout::Panes { .. });
        let assembly = Assembly {
            rollup,
            pieces,
            kinds: view.definition.kinds(),
            states: read.states,
            in_panes,
        };
        let (windows, kinds) = (assembly.pieces.raw.clone(), assembly.read_kinds());
        let scanned = if windows.is_empty() {
            Scanned::Done(Tile::new(&kinds, 0))
        } else {
            let groups = assembly.rollup.sources.iter().map(|(_, group)| *group);
            Scanned::start(Scan::of_view(raw, view, Some(groups), windows, kinds), &assembly)?
        };
        Ok(Plan { assembly, recall, scanned, route })
    }

    fn plan_unserved(
        &self,
        metric: MetricId,
        leaf: &Leaf<'_>,
        windows: &[Span],
    ) -> Result<Plan, ReadError> {
        let raw = self.raw_data(metric);
        let pieces = Pieces::unserved(windows, raw.timeline);
        let span = leaf.span().intersect(raw.timeline.retained());
        let selected = (0..).zip(raw.partitions()).flat_map(|(shard, partition)| {
            let of_shard = partition.select(&leaf.aggregation.filter, span).into_iter();
            of_shard.map(move |(series, labels)| (Place { shard, series }, labels))
        });
        let selected = Vec::from_iter(selected);
        // Series are remembered after their samples are dropped, so none selected means none lost.
        if let Some(step) =
            pieces.first_step_reading(raw.timeline.dropped()).filter(|_| !selected.is_empty())
        {
            return Err(self.metrics[metric].unanswerable(leaf, leaf.steps.time(step)));
        }
        let (outputs, members) = self.group_members(metric, &leaf.aggregation.keys, selected);
        let kind = |statistic| match statistic {
            Statistic::Quantile(q) => StateKind::Quantile(q),
            _ => statistic.state(),
        };
        let kinds =
            leaf.aggregation.measures.iter().map(|measure| kind(measure.statistic)).collect();
        let assembly = Assembly::unserved(outputs, pieces, kinds);
        let (windows, kinds) = (assembly.pieces.raw.clone(), assembly.read_kinds());
        let scan = Scan::new(raw, members, windows, leaf.aggregation.per_series, kinds);
        let scanned = Scanned::start(scan, &assembly)?;
        Ok(Plan { assembly, recall: Recall::default(), scanned, route: self.unserved_route() })
    }

    /// The groups in order, and each shard's members of them.
    fn group_members(
        &self,
        metric: MetricId,
        keys: &Keys,
        mut selected: Vec<(Place, &Labels)>,
    ) -> (Vec<Labels>, Vec<Vec<Member>>) {
        let (outputs, groups) = match keys {
            Keys::Series => {
                self.metrics[metric].order.lock().sort(self.raw_data(metric), &mut selected);
                let clone = |(position, (_, labels)): (usize, &(Place, &Labels))| {
                    prefetch::labels(selected.get(position + prefetch::AHEAD).map(|it| it.1));
                    ((*labels).clone(), position as Id)
                };
                selected.iter().enumerate().map(clone).unzip()
            }
            _ => group_by(keys, selected.iter().map(|(_, labels)| *labels)),
        };
        let mut members = vec![Vec::new(); self.shards.len()];
        for ((Place { shard, series }, _), group) in selected.into_iter().zip(groups) {
            members[shard as usize].push(Member { series, group });
        }
        // As they lie in memory.
        members.iter_mut().for_each(|all| all.sort_unstable_by_key(|member| member.series));
        (outputs, members)
    }

    fn check_complete(
        &self,
        metric: MetricId,
        leaf: &Leaf<'_>,
        windows: &[Span],
    ) -> Result<(), ReadError> {
        let source = &self.metrics[metric];
        let incomplete =
            Some(&source.timeline.incomplete).filter(|incomplete| incomplete.overlaps(leaf.span()));
        let gap = incomplete.and_then(|incomplete| {
            windows.iter().find_map(|window| incomplete.within(*window).next())
        });
        let Some(gap) = gap else { return Ok(()) };
        let (length, offset) = leaf.aggregation.window.length_and_offset().unwrap_or_default();
        let nearest = source.answerable_near(
            leaf,
            [gap.start - Duration::TICK + offset, gap.last() + length + offset],
        );
        Err(ReadError::Incomplete { metric: self.metric_name(metric), gap, nearest })
    }
}

impl SourceState {
    /// An instant query mostly falls between a view's steps. It reads none of its cells, but the
    /// view has the groups resolved and keeps the samples at hand.
    fn choose_between_steps(&self, leaf: &Leaf<'_>, windows: &[Span]) -> Option<Choice<'_>> {
        if leaf.steps.count > 1 || leaf.span().overlaps(self.timeline.dropped()) {
            return None;
        }
        self.readable_views().iter().find_map(|view| {
            let serves_at =
                |schedule| serves(&view.definition, leaf.aggregation, schedule, Edges::Refused);
            let off_phase = serves_at(leaf.steps.into()) == Err(Reason::StepsOffPhase);
            let read = serves_at(Schedule::Once(aligned_times(view, leaf).point(0)))
                .ok()
                .filter(|_| off_phase)?;
            Some(Choice { view, read, pieces: Pieces::unserved(windows, &self.timeline) })
        })
    }
}

impl Plan {
    pub fn with_scan_done(self) -> Result<Self, ReadError> {
        Ok(Self { scanned: Scanned::Done(self.scanned.finish()?), ..self })
    }

    /// From a plan for each series' value whose scan is done, one for any grouping of those values.
    pub fn regrouped(&self, aggregation: &Aggregation) -> Option<Self> {
        let (Scanned::Done(tile), Assembly { rollup, pieces, kinds, states, in_panes }) =
            (&self.scanned, &self.assembly)
        else {
            return None;
        };
        let (outputs, places) = group_by(&aggregation.keys, rollup.outputs.iter());
        let sources =
            rollup.sources.iter().map(|(output, source)| (places[*output as usize], *source));
        let mut sources = Vec::from_iter(sources);
        sources.sort_unstable();
        let assembly = Assembly {
            rollup: Rollup { outputs, sources }.into(),
            pieces: pieces.clone(),
            kinds: kinds.clone(),
            states: states.clone(),
            in_panes: *in_panes,
        };
        let (recall, scanned) = (Recall::default(), Scanned::Done(tile.clone()));
        let plan = Self { assembly, recall, scanned, route: self.route };
        (aggregation.measures.len() == 1 && !self.recall.is_in_use()).then_some(plan)
    }
}

impl Scanned {
    pub fn finish(self) -> Result<Tile, ReadError> {
        match self {
            Self::Done(tile) => Ok(tile),
            Self::Pending(scan) => Ok(scan.run(Lane::Bulk)?),
        }
    }

    fn start(scan: Scan<'_>, assembly: &Assembly) -> Result<Self, ReadError> {
        if scan.size(assembly.rollup.sources.len()) > MOST_VALUES {
            Err(TOO_LARGE)
        } else if scan.series_windows() <= SCANNED_IN_PLACE && !scan.reads_blocks() {
            Ok(Self::Done(scan.run(Lane::Prompt)?))
        } else {
            Ok(Self::Pending(scan.detach()))
        }
    }
}
