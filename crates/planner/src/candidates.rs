//! Stage one: the views worth considering. Nothing here decides what a view can serve.

mod seeds;
mod sharing;

use std::collections::{BTreeMap, BTreeSet};

use panewise_model::workload::Deployment;
use panewise_model::{
    Aggregation, Duration, Layout, SeriesFunction, Source, State, StateKind, View,
};

use crate::readers::Reader;
use crate::statistics::Statistics;

/// The views that could be merged into one. A reader has a family of panes and one of steps.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Family {
    Panes(Source),
    Steps(Source, Duration, Option<SeriesFunction>),
}

impl Family {
    pub fn of_view(view: &View) -> Self {
        let source = view.source.clone();
        match view.layout {
            Layout::Panes { .. } => Self::Panes(source),
            Layout::Steps { window, per_series, .. } => Self::Steps(source, window, per_series),
        }
    }

    /// The engine fills only the views of tables from others. A metric's share their series' work.
    pub fn rolls_up(&self) -> bool {
        matches!(self, Self::Panes(Source::Table(_)))
    }

    pub fn of_leaf(leaf: &Aggregation) -> impl Iterator<Item = Self> {
        let steps = leaf.window.length_and_offset();
        let steps =
            steps.map(|(window, _)| Self::Steps(leaf.source.clone(), window, leaf.per_series));
        steps.into_iter().chain([Self::Panes(leaf.source.clone())])
    }
}

/// Sorted and distinct: a few views for each reader, and a bounded number for each family.
pub(crate) fn propose(
    readers: &[Reader<'_>],
    statistics: &Statistics,
    deployment: &Deployment,
    running: &[View],
) -> Vec<View> {
    let mut candidates: BTreeSet<_> = running.iter().cloned().collect();
    let mut families = BTreeMap::<_, BTreeSet<_>>::new();
    for reader in readers.iter().filter(|reader| reader.repeats()) {
        for seed in seeds::fitted(reader, deployment.raw_data_retained) {
            families.entry(Family::of_view(&seed)).or_default().insert(seed);
        }
        candidates.extend(seeds::pane_per_window(reader));
    }
    for (family, mut views) in families {
        let seeds = Vec::from_iter(&views);
        let mut wider = sharing::shared(&seeds, statistics);
        wider.extend(seeds.iter().map(|seed| sharing::lifted(seed, statistics)));
        views.extend(wider);
        if family.rolls_up() {
            candidates.extend(sharing::with_states_of_finer(&views));
        }
        candidates.extend(views);
    }
    if statistics.at_origin {
        candidates.retain(|view| {
            matches!(view.source, Source::Table(_)) || can_be_fetched(view, readers)
        });
    }
    candidates.into_iter().collect()
}

/// Only sums, counts and extremes roll up from finished values. Others must fit a reader as they are.
fn can_be_fetched(view: &View, readers: &[Reader<'_>]) -> bool {
    let is_as_asked = |reader: &Reader<'_>| {
        let Aggregation { source, filter, keys, .. } = reader.aggregation;
        (source, keys) == (&view.source, &view.keys) && *filter == view.filter
    };
    let can_be_read = |state: &State| match state.kind {
        StateKind::Moments => readers.iter().any(is_as_asked),
        kind => kind != StateKind::Values && !kind.is_sketch(),
    };
    matches!(view.layout, Layout::Steps { .. }) && view.states.iter().all(can_be_read)
}
