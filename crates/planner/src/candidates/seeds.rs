//! The views that fit one reader alone.

use panewise_model::{
    Aggregation, Bound, Closed, Duration, Grid, Keys, Layout, Measure, Predicate, Schedule, Source,
    State, StateKind, Statistic, Timestamp, View,
};

use super::sharing::without_implied_states;
use crate::readers::Reader;

/// For a reader that constrains no boundary, as a total over all time does not.
const UNCONSTRAINED_WIDTH: Duration = Duration::from_mins(60);
const FINEST_WIDTH: Duration = Duration::from_millis(1);
/// Tried where raw data can supply the edges of a window that they do not divide.
const ROUND_WIDTH_SECS: [i64; 5] = [1, 10, 60, 600, 3_600];

pub(super) fn fitted(reader: &Reader<'_>, raw_data_retained: bool) -> Vec<View> {
    let leaf = reader.aggregation;
    let exact = exact_width(reader);
    let mut widths = vec![exact];
    if raw_data_retained {
        let window = leaf.window.at(reader.schedule.anchor()).length();
        let round = ROUND_WIDTH_SECS.map(Duration::from_secs).into_iter();
        let round = round.map(|width| width.gcd(bucket_unit(leaf)));
        if reader.schedule.step() == FINEST_WIDTH {
            // It comes at any time, so no view fits it whole. Panes of few samples save nothing.
            let fits = |width: &Duration| *width >= Duration::from_mins(1) && *width * 30 <= window;
            return round.filter(fits).filter_map(|width| panes(leaf, width)).collect();
        }
        // Only widths that would save much, and that leave most of the window to whole panes.
        widths.extend(round.filter(|width| *width >= exact * 60 && *width * 8 <= window).take(2));
    }
    let panes = widths.into_iter().filter_map(|width| panes(leaf, width));
    panes.chain([false, true].into_iter().filter_map(|finished| steps(reader, finished))).collect()
}

/// The view that a person would try first. Where it does not serve, the plan says why.
pub(super) fn pane_per_window(reader: &Reader<'_>) -> Option<View> {
    let (length, _) = reader.aggregation.window.length_and_offset()?;
    panes(reader.aggregation, length.max(Duration::TICK))
}

/// With `finished`, quantiles are kept as their result instead of their values.
fn steps(reader: &Reader<'_>, finished: bool) -> Option<View> {
    let leaf = reader.aggregation;
    // Steps are computed from the head, which only metrics have.
    let possible =
        matches!(leaf.source, Source::Metric(_) | Source::Derived(_)) && leaf.bucket.is_none();
    let (window, offset) = leaf.window.length_and_offset().filter(|_| possible)?;
    let step = match reader.schedule {
        Schedule::Every(grid) => grid.step(),
        Schedule::Once(_) => reader.query.every?,
    };
    let grid = Grid::new(step, reader.schedule.anchor() - offset - Timestamp::EPOCH);
    let layout = Layout::Steps { grid, window, per_series: leaf.per_series };
    Some(view(leaf, leaf.keys.clone(), layout, |measure| match measure.statistic {
        Statistic::Quantile(rank) if finished => StateKind::Quantile(rank),
        _ => measure.state(),
    }))
}

fn panes(leaf: &Aggregation, width: Duration) -> Option<View> {
    let layout = Layout::Panes { width, closed: closed(leaf) };
    match leaf.per_series {
        _ if leaf.source == Source::AnyMetric => None,
        None => Some(view(leaf, leaf.keys.clone(), layout, Measure::state)),
        Some(function) => function.pane_state().map(|exact| {
            view(leaf, Keys::Series, layout, |measure| {
                measure.pane_state(function).unwrap_or(exact)
            })
        }),
    }
}

fn view(
    leaf: &Aggregation,
    keys: Keys,
    layout: Layout,
    kind: impl Fn(&Measure) -> StateKind,
) -> View {
    let state = |measure: &Measure| State { kind: kind(measure), input: measure.input.clone() };
    let states = leaf.measures.iter().map(state).collect();
    let (varying, fixed): (Vec<_>, Vec<_>) =
        leaf.filter.predicates().partition(|predicate| matches!(predicate, Predicate::Varies(_)));
    let keys = keys.union(&Keys::deciding(varying));
    let (source, filter) = (leaf.source.clone(), fixed.into_iter().cloned().collect());
    without_implied_states(View { source, filter, keys, layout, states })
}

/// The side on which the leaf's own window is closed. Buckets are closed at their start.
fn closed(leaf: &Aggregation) -> Closed {
    let just_after = |time: Timestamp| time.micros().rem_euclid(FINEST_WIDTH.micros()) == 1;
    let open_at_start = leaf.window.start.at(Timestamp::EPOCH).is_some_and(just_after);
    if open_at_start && leaf.bucket.is_none() { Closed::End } else { Closed::Start }
}

/// The distance from a boundary that panes of every width have.
fn from_origin(leaf: &Aggregation, time: Timestamp) -> Duration {
    time - Layout::Panes { width: UNCONSTRAINED_WIDTH, closed: closed(leaf) }.grid().point(0)
}

/// What a pane's width must divide so that no bucket cuts it; zero without buckets.
fn bucket_unit(leaf: &Aggregation) -> Duration {
    let boundaries = leaf.bucket.map(|bucket| bucket.boundaries());
    boundaries.map_or(Duration::ZERO, |at| at.step().gcd(from_origin(leaf, at.point(0))))
}

/// The widest panes that have a boundary wherever a window or a bucket of the reader has one.
fn exact_width(reader: &Reader<'_>) -> Duration {
    let (leaf, schedule) = (reader.aggregation, reader.schedule);
    let unit = |bound: Bound| {
        let first = bound.at(schedule.anchor())?;
        let slides = matches!(bound, Bound::Relative(_));
        let interval = if slides { schedule.step() } else { Duration::ZERO };
        Some(from_origin(leaf, first).gcd(interval))
    };
    let units = [leaf.window.start, leaf.window.end].into_iter().filter_map(unit);
    match units.fold(bucket_unit(leaf), Duration::gcd) {
        Duration::ZERO => UNCONSTRAINED_WIDTH,
        width => width.max(FINEST_WIDTH),
    }
}
