//! Which series, label names and values there are.

use std::collections::BTreeSet;

use foldhash::HashSet;
use panewise_model::{Filter, Labels, METRIC_NAME, Source, Timestamp};

use crate::state::State;
use crate::{Engine, Selection};

impl Engine {
    /// The series that have been written to around a selection's span, in order.
    pub fn series(&self, selections: &[Selection<'_>]) -> Vec<Labels> {
        let mut series: Vec<_> = self.state.read().select(selections).cloned().collect();
        series.sort();
        series.dedup();
        series
    }

    pub fn label_names(&self, selections: &[Selection<'_>]) -> Vec<String> {
        let state = self.state.read();
        distinct(state.select(selections).flat_map(|labels| labels.iter().map(|(name, _)| name)))
    }

    pub fn label_values(&self, name: &str, selections: &[Selection<'_>]) -> Vec<String> {
        let state = self.state.read();
        // Editors ask for every metric name, and that needs no look at the series.
        if let ([all @ Selection { source: Source::AnyMetric, .. }], METRIC_NAME) =
            (selections, name)
            && all.filter.is_empty()
        {
            let current = state
                .metrics
                .iter()
                .filter(|(_, metric)| metric.timeline.retained().overlaps(all.span));
            return distinct(current.map(|(name, _)| name.as_str()));
        }
        distinct(
            state
                .select(selections)
                .map(|labels| labels.get(name))
                .filter(|value| !value.is_empty()),
        )
    }

    /// The source's newest timestamp, but never past the wall clock; `None` if it has no data.
    pub fn source_clock(&self, source: &Source) -> Option<Timestamp> {
        let (state, now) = (self.state.read(), self.now());
        let metrics = state
            .matching(source, &Filter::default())
            .into_iter()
            .map(|metric| &state.metrics[metric]);
        let table = if let Source::Table(name) = source { state.tables.get(name) } else { None };
        let spans =
            metrics.chain(table.map(|table| &table.source)).map(|source| source.timeline.data);
        spans.filter(|data| !data.is_empty()).map(|data| data.last().min(now)).max()
    }
}

impl State {
    fn select<'a>(&'a self, selections: &'a [Selection<'_>]) -> impl Iterator<Item = &'a Labels> {
        selections.iter().flat_map(move |selection| {
            self.matching(selection.source, selection.filter).into_iter().flat_map(move |metric| {
                let raw = self.raw_data(metric);
                let span = selection.span.intersect(raw.timeline.retained());
                raw.partitions()
                    .flat_map(move |partition| partition.select(selection.filter, span))
                    .map(|(_, labels)| labels)
            })
        })
    }
}

fn distinct<'a>(texts: impl Iterator<Item = &'a str>) -> Vec<String> {
    let distinct: HashSet<_> = texts.collect();
    distinct.into_iter().collect::<BTreeSet<_>>().into_iter().map(str::to_owned).collect()
}
