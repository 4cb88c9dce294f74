//! Under the lock: picks the best way to answer a leaf, and pins what that needs.

use std::sync::Arc;

use panewise_model::{
    Duration, Edges, Grid, Labels, Layout, Read, Reason, Schedule, SeriesFunction, Span, StateKind,
    Statistic, Steps, Timestamp, serves,
};

use super::pieces::Pieces;
use super::{Leaf, MOST_VALUES, Route, TOO_LARGE};
use crate::ReadError;
use crate::parallel::Lane;
use crate::scan::{Extract, Member, Scan};
use crate::state::{MetricId, RawData, State};
use crate::views::groups::{Rollup, group_by};
use crate::views::kept::KeptView;
use crate::views::tile::Tile;

/// Up to this many series × windows, scanning the tails in place is quicker than copying them.
const SCANNED_IN_PLACE: usize = 1 << 18;

/// All that is needed to answer a leaf for one metric, without the lock.
pub struct Plan {
    pub rollup: Arc<Rollup>,
    pub pieces: Pieces,
    pub scanned: Scanned,
    /// The states of the tiles, and the position of each measure's.
    pub kinds: Vec<StateKind>,
    pub states: Vec<usize>,
    pub in_panes: bool,
    pub route: Route,
}

pub enum Scanned {
    Done(Tile),
    Pending(Scan<'static>),
}

struct Choice<'a> {
    view: &'a KeptView,
    read: Read,
    pieces: Pieces,
}

impl State {
    /// Without raw data, whatever can be answered comes from views and the head.
    pub(super) fn unserved_route(&self) -> Route {
        if self.settings.raw_data_retained { Route::Raw } else { Route::Summary }
    }

    /// A plan for each metric that the leaf reads.
    pub(super) fn plan(&self, leaf: &Leaf<'_>) -> Result<Vec<Plan>, ReadError> {
        let metrics = self.matching(&leaf.aggregation.source, &leaf.aggregation.filter);
        let reads_something = leaf.steps.count > 0 && !leaf.span().is_empty();
        metrics
            .into_iter()
            .filter(|_| reads_something)
            .map(|metric| self.plan_metric(metric, leaf))
            .collect()
    }

    fn plan_metric(&self, metric: MetricId, leaf: &Leaf<'_>) -> Result<Plan, ReadError> {
        let raw = self.raw_data(metric);
        self.check_complete(metric, leaf)?;
        let mut choice = self.choose(metric, leaf);
        // What its upkeep has not reached yet is worth keeping for the next reader.
        if let Some(Choice { view, pieces, .. }) = &mut choice
            && !pieces.raw.is_empty()
        {
            // Let go of the pages first, or changing them would copy them.
            *pieces = Pieces::default();
            view.refresh(raw, leaf.span())?;
            *pieces =
                Pieces::served(leaf, view.definition.layout, &view.store.read(), raw.timeline);
        }
        if let Some(choice) = choice.or_else(|| self.choose_between_steps(metric, leaf)) {
            return self.plan_from_view(metric, leaf, choice);
        }
        let pieces = Pieces::unserved(leaf, raw.timeline);
        let span = leaf.span().intersect(raw.timeline.retained());
        let selected: Vec<_> = raw
            .partitions()
            .map(|partition| partition.select(&leaf.aggregation.filter, span))
            .collect();
        // Series are remembered after their samples are dropped, so none selected means none lost.
        let lost = selected.iter().any(|series| !series.is_empty());
        if let Some(step) = pieces.first_step_reading(raw.timeline.dropped()).filter(|_| lost) {
            return Err(self.unanswerable(metric, leaf, step));
        }
        let (outputs, members) = group_members(leaf, &selected);
        let kind = |statistic| match statistic {
            Statistic::Quantile(q) => StateKind::Quantile(q),
            _ => statistic.state(),
        };
        let kinds: Vec<_> =
            leaf.aggregation.measures.iter().map(|measure| kind(measure.statistic)).collect();
        let rollup = Arc::new(Rollup::identity(outputs));
        let scanned =
            scan(raw, leaf, &rollup, members, &pieces, leaf.aggregation.per_series, &kinds)?;
        let states = (0..kinds.len()).collect();
        Ok(Plan {
            rollup,
            pieces,
            scanned,
            kinds,
            states,
            in_panes: false,
            route: self.unserved_route(),
        })
    }

    /// The cheapest view that serves and needs no sample that was dropped.
    fn choose(&self, metric: MetricId, leaf: &Leaf<'_>) -> Option<Choice<'_>> {
        let timeline = &self.metrics[metric].timeline;
        let choices = self.metrics[metric].views.iter().filter_map(|view| {
            let read =
                serves(&view.definition, leaf.aggregation, leaf.steps.into(), Edges::FromRawData)
                    .ok()?;
            let pieces = Pieces::served(leaf, view.definition.layout, &view.store.read(), timeline);
            pieces.first_step_reading(timeline.dropped()).is_none().then_some(Choice {
                view,
                read,
                pieces,
            })
        });
        choices.min_by_key(|choice| choice.pieces.cost(choice.view.groups.index.len()))
    }

    /// An instant query mostly falls between a view's steps. It reads none of its cells, but the
    /// view has the groups resolved and keeps the samples at hand.
    fn choose_between_steps(&self, metric: MetricId, leaf: &Leaf<'_>) -> Option<Choice<'_>> {
        let (timeline, schedule) = (&self.metrics[metric].timeline, Schedule::from(leaf.steps));
        if leaf.steps.count > 1 || leaf.span().overlaps(timeline.dropped()) {
            return None;
        }
        self.metrics[metric].views.iter().find_map(|view| {
            let off_phase = serves(&view.definition, leaf.aggregation, schedule, Edges::Refused)
                == Err(Reason::StepsOffPhase);
            let on_step = Schedule::Once(aligned_times(view, leaf).point(0));
            let read = serves(&view.definition, leaf.aggregation, on_step, Edges::Refused)
                .ok()
                .filter(|_| off_phase)?;
            Some(Choice { view, read, pieces: Pieces::unserved(leaf, timeline) })
        })
    }

    fn plan_from_view(
        &self,
        metric: MetricId,
        leaf: &Leaf<'_>,
        choice: Choice<'_>,
    ) -> Result<Plan, ReadError> {
        let Choice { view, read, pieces } = choice;
        let (raw, layout, kinds) =
            (self.raw_data(metric), view.definition.layout, view.definition.kinds());
        let rollup = view.groups.rollup(&read.residual, &leaf.aggregation.keys);
        let members = match pieces.raw.iter().copied().reduce(Span::hull) {
            Some(span) => {
                view.groups.members(raw, span, Some(rollup.sources.iter().map(|(_, group)| *group)))
            }
            None => Vec::new(),
        };
        let scanned = scan(raw, leaf, &rollup, members, &pieces, layout.per_series(), &kinds)?;

        let before_head = raw
            .timeline
            .retained()
            .intersect(Span::before(self.metrics[metric].head_start(&self.settings)));
        let route = match pieces.first_step_reading(before_head) {
            None => Route::Summary,
            Some(_) if pieces.pages.is_empty() => Route::Raw,
            Some(_) => Route::Mixed,
        };
        let in_panes = matches!(layout, Layout::Panes { .. });
        Ok(Plan { rollup, pieces, scanned, kinds, states: read.states, in_panes, route })
    }

    fn check_complete(&self, metric: MetricId, leaf: &Leaf<'_>) -> Result<(), ReadError> {
        let incomplete = &self.metrics[metric].timeline.incomplete;
        if !incomplete.overlaps(leaf.span()) {
            return Ok(());
        }
        let Some(gap) = leaf.windows().find_map(|window| incomplete.within(window).next()) else {
            return Ok(());
        };
        let (length, offset) = leaf.aggregation.window.length_and_offset().unwrap_or_default();
        let around = [gap.start - Duration::TICK + offset, gap.last() + length + offset];
        let nearest = self.answerable_near(metric, leaf, around);
        Err(ReadError::Incomplete { metric: self.metric_name(metric), gap, nearest })
    }

    fn unanswerable(&self, metric: MetricId, leaf: &Leaf<'_>, step: usize) -> ReadError {
        let time = leaf.steps.time(step);
        let (length, offset) = leaf.aggregation.window.length_and_offset().unwrap_or_default();
        let first_in_head = self.metrics[metric].timeline.dropped_before + length + offset;
        let nearest = self.answerable_near(metric, leaf, [time, first_in_head]);
        ReadError::Unanswerable { what: leaf.aggregation.to_string(), time, nearest }
    }

    /// Of the `hints` and the views' points around them, the answerable times next to the first.
    fn answerable_near(
        &self,
        metric: MetricId,
        leaf: &Leaf<'_>,
        hints: [Timestamp; 2],
    ) -> Vec<Timestamp> {
        let timeline = &self.metrics[metric].timeline;
        let seconds = Grid::new(Duration::from_secs(1), Duration::ZERO);
        let grids = self.metrics[metric]
            .views
            .iter()
            .map(|view| aligned_times(view, leaf))
            .chain([seconds]);
        let around = grids.flat_map(|grid| {
            hints.map(|hint| [grid.floor(hint), grid.point(grid.next_slot(hint))])
        });
        let answerable = around.flatten().filter(|time| {
            let instant = Leaf { steps: Steps::at(*time), ..*leaf };
            let has_data = !instant.span().overlaps(timeline.dropped())
                || self.choose(metric, &instant).is_some();
            has_data && !timeline.incomplete.overlaps(instant.span())
        });
        let (before, after): (Vec<_>, Vec<_>) = answerable.partition(|time| *time <= hints[0]);
        before.into_iter().max().into_iter().chain(after.into_iter().min()).collect()
    }
}

/// The evaluation times at which the leaf's window ends where one of the view's does.
fn aligned_times(view: &KeptView, leaf: &Leaf<'_>) -> Grid {
    let layout = view.definition.layout;
    Grid::new(
        layout.grid().step(),
        layout.window(0).end - leaf.aggregation.window.at(Timestamp::EPOCH).end,
    )
}

fn group_members(
    leaf: &Leaf<'_>,
    selected: &[Vec<(u32, &Labels)>],
) -> (Vec<Labels>, Vec<Vec<Member>>) {
    let (outputs, groups) =
        group_by(&leaf.aggregation.keys, selected.iter().flatten().map(|(_, labels)| *labels));
    let mut groups = groups.into_iter();
    let members = selected.iter().map(|of_shard| {
        of_shard
            .iter()
            .zip(&mut groups)
            .map(|((series, _), group)| Member { series: *series, group })
            .collect()
    });
    (outputs, members.collect())
}

fn scan(
    raw: RawData<'_>,
    leaf: &Leaf<'_>,
    rollup: &Rollup,
    members: Vec<Vec<Member>>,
    pieces: &Pieces,
    per_series: Option<SeriesFunction>,
    kinds: &[StateKind],
) -> Result<Scanned, ReadError> {
    let series: usize = members.iter().map(Vec::len).sum();
    let keeps_values =
        kinds.iter().any(|kind| matches!(kind, StateKind::Values | StateKind::Quantile(_)));
    let scanned_rows = if keeps_values { series } else { series.min(rollup.sources.len()) };
    if scanned_rows
        .saturating_mul(pieces.raw.len())
        .max(rollup.outputs.len().saturating_mul(leaf.steps.count))
        > MOST_VALUES
    {
        return Err(TOO_LARGE);
    }
    let extracts = Extract::all(raw, members, &pieces.raw);
    let scan = Scan { extracts, windows: pieces.raw.clone(), per_series, kinds: kinds.to_vec() };
    Ok(if scan.series_windows() <= SCANNED_IN_PLACE && !scan.reads_blocks() {
        Scanned::Done(scan.run(Lane::Prompt)?)
    } else {
        Scanned::Pending(scan.detach())
    })
}
