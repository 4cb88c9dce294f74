//! Everything that the engine's lock guards.

use std::collections::BTreeMap;
use std::sync::Arc;

use indexmap::IndexMap;
use panewise_model::{Filter, Layout, METRIC_NAME, Source, View};
use parking_lot::Mutex;

use crate::derived::DerivedViews;
use crate::materialized::Materialization;
use crate::raw::partition::Partition;
use crate::raw::shard::Shard;
use crate::source::SourceState;
use crate::tables::table::Table;
use crate::timeline::Timeline;
use crate::views::kept::KeptView;
use crate::{Expressions, Ingested, Settings};

/// A position in [`State::metrics`] and in each shard's partitions.
pub type MetricId = usize;

pub struct State {
    pub settings: Settings,
    pub metrics: IndexMap<String, SourceState, foldhash::fast::RandomState>,
    pub shards: Vec<Shard>,
    pub tables: BTreeMap<String, Table>,
    /// By the name of the table that holds its rows.
    pub materialized: BTreeMap<String, Materialization>,
    /// The views to keep, also those of tables that do not exist yet.
    pub planned: Vec<View>,
    /// Has its own lock, since reads and fills change it.
    pub derived: Mutex<DerivedViews>,
    pub expressions: Arc<dyn Expressions>,
    pub catalog_version: u64,
    pub ingested: Ingested,
}

/// One metric's raw data, across the shards.
#[derive(Clone, Copy)]
pub struct RawData<'a> {
    shards: &'a [Shard],
    metric: MetricId,
    pub timeline: &'a Timeline,
}

impl<'a> RawData<'a> {
    pub fn new(shards: &'a [Shard], metric: MetricId, timeline: &'a Timeline) -> Self {
        Self { shards, metric, timeline }
    }

    pub fn partitions(self) -> impl Iterator<Item = &'a Partition> + Clone {
        self.shards.iter().map(move |shard| &shard.partitions[self.metric])
    }

    pub fn series_count(self) -> usize {
        self.partitions().map(|partition| partition.index.len()).sum()
    }
}

impl State {
    pub fn new(settings: Settings, expressions: Arc<dyn Expressions>) -> Self {
        Self {
            settings,
            metrics: IndexMap::default(),
            shards: (0..settings.shards.max(1)).map(|_| Shard::default()).collect(),
            tables: BTreeMap::new(),
            materialized: BTreeMap::new(),
            planned: Vec::new(),
            derived: Mutex::default(),
            expressions,
            catalog_version: 0,
            ingested: Ingested::default(),
        }
    }

    pub fn sources(&self) -> impl Iterator<Item = &SourceState> {
        self.metrics.values().chain(self.tables.values().map(|table| &table.source))
    }

    fn sources_mut(&mut self) -> impl Iterator<Item = &mut SourceState> {
        self.metrics.values_mut().chain(self.tables.values_mut().map(|table| &mut table.source))
    }

    pub fn metric_id(&mut self, name: &str) -> MetricId {
        self.metrics.get_index_of(name).unwrap_or_else(|| {
            self.shards.iter_mut().for_each(|shard| shard.partitions.push(Partition::default()));
            self.metrics.insert_full(name.to_owned(), SourceState::default()).0
        })
    }

    pub fn metric_name(&self, metric: MetricId) -> String {
        self.metrics.keys()[metric].clone()
    }

    pub fn raw_data(&self, metric: MetricId) -> RawData<'_> {
        RawData::new(&self.shards, metric, &self.metrics[metric].timeline)
    }

    pub fn series_count(&self) -> usize {
        (0..self.metrics.len()).map(|metric| self.raw_data(metric).series_count()).sum()
    }

    /// The known metrics that a selector can match.
    pub fn matching(&self, source: &Source, filter: &Filter) -> Vec<MetricId> {
        match source {
            Source::AnyMetric => {
                let on_name: Vec<_> =
                    filter.tests().filter(|(key, _)| key.as_str() == METRIC_NAME).collect();
                let names = self.metrics.keys().enumerate();
                names
                    .filter(|(_, name)| on_name.iter().all(|(_, test)| test.accepts(name)))
                    .map(|(id, _)| id)
                    .collect()
            }
            _ => source.metrics().filter_map(|name| self.metrics.get_index_of(name)).collect(),
        }
    }

    /// Adds the views that are new, and retires those that are not listed.
    pub fn set_views(&mut self, views: &[View]) {
        self.planned = views.to_vec();
        self.catalog_version += 1;
        self.metrics.values_mut().for_each(|source| source.retire_all_but(views));
        for definition in views {
            let Source::Metric(name) = &definition.source else { continue };
            let id = self.metric_id(name);
            if !self.metrics[id].has_view(definition) {
                let mut view = KeptView::new(definition.clone(), &self.metrics[id].timeline);
                view.groups.resolve(definition, self.raw_data(id));
                self.metrics[id].views.push(view);
            }
        }
        self.keep_table_views();
        // Without raw data they could not be filled again after a restart.
        self.derived.get_mut().set_views(if self.settings.raw_data_retained { views } else { &[] });
    }

    /// Gives each table the views that are planned or named. Those that only scheduled and manual
    /// materialized views want get an offset, so that inserts pass them by.
    pub fn keep_table_views(&mut self) {
        let mut wanted = self.named_views();
        wanted.extend(self.planned.iter().map(|view| (view.clone(), true)));
        let read: Vec<_> =
            self.tables.keys().map(|it| self.readers_of(it).next().is_some()).collect();
        for ((name, table), is_read) in self.tables.iter_mut().zip(read) {
            let Table { source, changelog, compiler, .. } = table;
            let own = wanted.iter().filter(|(view, _)| {
                matches!((&view.source, view.layout), (Source::Table(of), Layout::Panes { .. }) if of == name)
            });
            let own: Vec<_> = own.map(|(view, _)| view.clone()).collect();
            source.retire_all_but(&own);
            for definition in own {
                if !source.has_view(&definition) {
                    source.views.push(KeptView::new(definition, &source.timeline));
                }
            }
            for view in source.views.iter_mut().filter(|view| view.retired_with.is_none()) {
                if wanted.iter().any(|(it, is_prompt)| *is_prompt && *it == view.definition) {
                    view.catch_up(compiler, changelog);
                    view.offset = None;
                } else {
                    (view.offset, view.link) = (view.offset.or(Some(changelog.head())), None);
                }
            }
            changelog.is_read = is_read;
            table.number_linked_groups();
        }
    }

    /// Forgets the series, groups, slots and retired views that have outlived the retention.
    pub fn collect_garbage(&mut self) {
        self.sources_mut().for_each(SourceState::expire);
        for (id, metric) in self.metrics.values_mut().enumerate() {
            // A series stays until the last slot that it fed has expired too.
            let forgotten_before = metric.timeline.expired_before - metric.reach();
            let mut any_forgotten = false;
            for shard in
                self.shards.iter_mut().filter(|_| metric.timeline.data.start < forgotten_before)
            {
                any_forgotten |= shard.partitions[id].forget_series_before(forgotten_before);
            }
            if any_forgotten {
                metric.order = Mutex::default();
            }
            for view in metric.views.iter_mut().filter(|_| any_forgotten) {
                view.groups.forget_departed(RawData::new(&self.shards, id, &metric.timeline));
            }
        }
    }
}
