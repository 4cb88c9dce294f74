//! The one rule that says whether a view can answer an aggregation.

use serde::Serialize;

use crate::{
    Aggregation, Bound, Bucket, Duration, Filter, Grid, Keys, Layout, Measure, Predicate, Schedule,
    SeriesFunction, Source, State, StateKind, View,
};

/// What may be done about the part of a window that fills no whole pane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Edges {
    FromRawData,
    Refused,
}

/// How to read a view that serves.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Read {
    /// The predicates that are still to be applied, to the view's groups.
    pub residual: Filter,
    /// For each measure, the position of its state in the view.
    pub states: Vec<usize>,
    /// Whether some window starts or ends inside a pane.
    pub ragged: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, thiserror::Error)]
pub enum Reason {
    #[error("it summarises another source")]
    OtherSource,
    #[error("its filter drops data that the query needs")]
    FilterTooNarrow,
    #[error("the query filters on something that is not among its keys")]
    FilterOffKeys,
    #[error("the query groups by something that is not among its keys")]
    KeysTooCoarse,
    #[error("it applies another per-series function")]
    OtherFunction,
    #[error("it has another window, and steps do not merge across time")]
    OtherWindow,
    #[error("the per-series function cannot be computed from panes")]
    FunctionNeedsSamples,
    #[error("the per-series function needs panes that are keyed by series")]
    NotKeyedBySeries,
    #[error("it keeps no state that yields the measure")]
    StateMissing,
    #[error("its state is finished, and the query would have to merge it")]
    StateDoesNotMerge,
    #[error("the query's interval is not a multiple of its step")]
    StepsOffInterval,
    #[error("the query's times fall between its steps")]
    StepsOffPhase,
    #[error("the query's interval is not a multiple of its pane width")]
    PanesOffInterval,
    #[error("the query's window ends inside a pane")]
    PanesOffPhase,
    #[error("the query's window is not a whole number of panes")]
    PanesOffWindow,
    #[error("the query's buckets divide its panes")]
    PanesOffBucket,
    #[error("its panes are wider than the query's window")]
    PanesTooWide,
}

/// Whether `view` holds what `aggregation` needs at every time of `schedule`.
///
/// This judges definitions. Whether the slots have been filled is [`crate::Coverage`]'s to say.
pub fn serves(
    view: &View,
    aggregation: &Aggregation,
    schedule: Schedule,
    edges: Edges,
) -> Result<Read, Reason> {
    let residual = selects(view, &aggregation.source, &aggregation.filter, &aggregation.keys)?;
    let measures = aggregation.measures.iter();
    let (states, ragged) = match view.layout {
        Layout::Steps { grid, window, per_series } => {
            require(per_series == aggregation.per_series, Reason::OtherFunction)?;
            let sliding =
                aggregation.window.length_and_offset().filter(|_| aggregation.bucket.is_none());
            let (_, offset) =
                sliding.filter(|(length, _)| *length == window).ok_or(Reason::OtherWindow)?;
            let merges = merges_groups(&view.keys, &aggregation.keys, &residual);
            let states = measures.map(|measure| step_state(view, measure, merges));
            let states = states.collect::<Result<_, _>>()?;
            require(schedule.step().is_multiple_of(grid.step()), Reason::StepsOffInterval)?;
            require(grid.contains(schedule.anchor() - offset), Reason::StepsOffPhase)?;
            (states, false)
        }
        Layout::Panes { width, .. } => {
            let states = measures.map(|measure| pane_state(view, aggregation.per_series, measure));
            let states = states.collect::<Result<_, _>>()?;
            let panes = view.layout.grid();
            let whole_buckets =
                aggregation.bucket.is_none_or(|bucket| bucket_is_whole_panes(bucket, panes));
            require(whole_buckets, Reason::PanesOffBucket)?;
            let aligned = window_is_whole_panes(aggregation, schedule, panes);
            if edges == Edges::Refused {
                aligned?;
            }
            require(
                aggregation.window.at(schedule.anchor()).length() >= width,
                Reason::PanesTooWide,
            )?;
            (states, aligned.is_err())
        }
    };
    Ok(Read { residual, states, ragged })
}

/// Whether the view's groups make up `keys` over what passes `filter`, and the filter left to apply.
pub(crate) fn selects(
    view: &View,
    source: &Source,
    filter: &Filter,
    keys: &Keys,
) -> Result<Filter, Reason> {
    require(view.source == *source, Reason::OtherSource)?;
    let residual = filter.after(&view.filter).ok_or(Reason::FilterTooNarrow)?;
    require(view.keys.rolls_up_to(keys), Reason::KeysTooCoarse)?;
    let on_keys =
        residual.predicates().flat_map(Predicate::keys).all(|key| view.keys.keeps(key.as_str()));
    require(on_keys, Reason::FilterOffKeys).map(|()| residual)
}

pub(crate) fn require(holds: bool, otherwise: Reason) -> Result<(), Reason> {
    holds.then_some(()).ok_or(otherwise)
}

/// Whether two of the view's groups that pass `residual` can fall into one of the query's.
pub fn merges_groups(kept: &Keys, wanted: &Keys, residual: &Filter) -> bool {
    match (kept, wanted) {
        (Keys::By(kept), Keys::By(wanted)) => {
            !kept.difference(wanted).all(|key| residual.pins(key))
        }
        _ => kept != wanted,
    }
}

fn find_state(view: &View, measure: &Measure, fits: impl Fn(StateKind) -> bool) -> Option<usize> {
    view.states.iter().position(|State { kind, input }| *input == measure.input && fits(*kind))
}

fn step_state(view: &View, measure: &Measure, merges: bool) -> Result<usize, Reason> {
    let per_series_values = view.keys == Keys::Series && view.layout.per_series().is_some();
    let yields = |kind| match kind {
        StateKind::Value => per_series_values,
        StateKind::Counter => false,
        _ => kind.meets(measure),
    };
    find_state(view, measure, yields).ok_or(Reason::StateMissing)?;
    let usable = |kind: StateKind| yields(kind) && (!merges || kind.merges_across_keys());
    find_state(view, measure, usable).ok_or(Reason::StateDoesNotMerge)
}

fn pane_state(
    view: &View,
    per_series: Option<SeriesFunction>,
    measure: &Measure,
) -> Result<usize, Reason> {
    let position = match per_series {
        None => find_state(view, measure, |kind| {
            kind.merges_across_time() && kind.merges_across_keys() && kind.meets(measure)
        }),
        Some(function) => {
            let needed = measure.pane_state(function).ok_or(Reason::FunctionNeedsSamples)?;
            require(view.keys == Keys::Series, Reason::NotKeyedBySeries)?;
            find_state(view, measure, |kind| kind.implies(needed))
        }
    };
    position.ok_or(Reason::StateMissing)
}

fn bucket_is_whole_panes(bucket: Bucket, panes: Grid) -> bool {
    let boundaries = bucket.boundaries();
    boundaries.step().is_multiple_of(panes.step()) && panes.contains(boundaries.point(0))
}

fn window_is_whole_panes(
    aggregation: &Aggregation,
    schedule: Schedule,
    panes: Grid,
) -> Result<(), Reason> {
    let window = aggregation.window;
    let slides = [window.start, window.end].iter().any(|bound| matches!(bound, Bound::Relative(_)));
    let interval = if slides { schedule.step() } else { Duration::ZERO };
    require(interval.is_multiple_of(panes.step()), Reason::PanesOffInterval)?;
    let on_boundary =
        |bound: Bound| bound.at(schedule.anchor()).is_none_or(|time| panes.contains(time));
    require(on_boundary(window.end), Reason::PanesOffPhase)?;
    let start_reason =
        if window.end == Bound::Absent { Reason::PanesOffPhase } else { Reason::PanesOffWindow };
    require(on_boundary(window.start), start_reason)
}
