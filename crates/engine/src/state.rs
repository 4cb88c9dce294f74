//! Everything that the engine's lock guards.

use indexmap::IndexMap;
use panewise_model::{Duration, Filter, METRIC_NAME, Source, Timestamp, View};

use crate::Settings;
use crate::raw::partition::Partition;
use crate::raw::shard::Shard;
use crate::timeline::Timeline;
use crate::views::kept::KeptView;

/// Longer windows are read from compressed blocks, which is slower but takes far less memory.
const LONGEST_TAIL: Duration = Duration::from_mins(16);
/// Without raw data the head always holds enough for a plain selector's lookback.
const SHORTEST_REACH: Duration = Duration::from_mins(5);

/// A position in [`State::metrics`] and in each shard's partitions.
pub type MetricId = usize;

pub struct State {
    pub settings: Settings,
    pub metrics: IndexMap<String, Metric, foldhash::fast::RandomState>,
    pub shards: Vec<Shard>,
}

#[derive(Default)]
pub struct Metric {
    pub timeline: Timeline,
    pub views: Vec<KeptView>,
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

impl Metric {
    /// How far back from a new sample its views may have to read.
    pub fn reach(&self) -> Duration {
        self.views.iter().map(KeptView::reach).max().unwrap_or_default()
    }

    /// The head holds all that is needed to apply any sample within `lateness`.
    pub fn head_start(&self, settings: &Settings) -> Timestamp {
        self.timeline.clock - settings.lateness - self.reach().max(SHORTEST_REACH)
    }

    /// Samples from here on are kept uncompressed, for the next slots to be computed from.
    pub fn tail_start(&self) -> Timestamp {
        let recent = self.views.iter().map(KeptView::recent_reach).max().unwrap_or_default();
        self.timeline.clock - recent.min(LONGEST_TAIL)
    }
}

impl State {
    pub fn new(settings: Settings) -> Self {
        let shards = (0..settings.shards.max(1)).map(|_| Shard::default()).collect();
        Self { settings, metrics: IndexMap::default(), shards }
    }

    pub fn metric_id(&mut self, name: &str) -> MetricId {
        self.metrics.get_index_of(name).unwrap_or_else(|| {
            self.shards.iter_mut().for_each(|shard| shard.partitions.push(Partition::default()));
            self.metrics.insert_full(name.to_owned(), Metric::default()).0
        })
    }

    pub fn metric_name(&self, metric: MetricId) -> String {
        self.metrics.keys()[metric].clone()
    }

    pub fn raw_data(&self, metric: MetricId) -> RawData<'_> {
        RawData::new(&self.shards, metric, &self.metrics[metric].timeline)
    }

    /// The known metrics that a selector can match.
    pub fn matching(&self, source: &Source, filter: &Filter) -> Vec<MetricId> {
        match source {
            Source::Metric(name) => self.metrics.get_index_of(name).into_iter().collect(),
            Source::AnyMetric => {
                let on_name: Vec<_> =
                    filter.tests().filter(|(key, _)| key.as_str() == METRIC_NAME).collect();
                let names = self.metrics.keys().enumerate();
                names
                    .filter(|(_, name)| on_name.iter().all(|(_, test)| test.accepts(name)))
                    .map(|(id, _)| id)
                    .collect()
            }
            Source::Table(_) => Vec::new(),
        }
    }

    /// Adds the views that are new and retires those that are not listed. Says whether any were.
    pub fn set_views(&mut self, views: &[View]) -> bool {
        let mut changed = false;
        for metric in self.metrics.values_mut() {
            for view in &mut metric.views {
                let retired_at = view.retired_at.unwrap_or(metric.timeline.dropped_before);
                let retired_at = (!views.contains(&view.definition)).then_some(retired_at);
                changed |= std::mem::replace(&mut view.retired_at, retired_at) != retired_at;
            }
        }
        for definition in views {
            let Source::Metric(name) = &definition.source else { continue };
            let id = self.metric_id(name);
            if !self.metrics[id].views.iter().any(|view| view.definition == *definition) {
                let view = KeptView::new(definition.clone(), self.raw_data(id));
                self.metrics[id].views.push(view);
                changed = true;
            }
        }
        changed
    }

    /// Forgets the series, groups and slots that have outlived the retention, and retired views
    /// that hold nothing which the others could not.
    pub fn collect_garbage(&mut self) {
        for (id, metric) in self.metrics.values_mut().enumerate() {
            // A series stays until the last slot that it fed has expired too.
            let forgotten_before = metric.timeline.expired_before - metric.reach();
            let mut any_forgotten = false;
            for shard in
                self.shards.iter_mut().filter(|_| metric.timeline.data.start < forgotten_before)
            {
                any_forgotten |= shard.partitions[id].forget_series_before(forgotten_before);
            }
            let Metric { timeline, views } = metric;
            views.retain(|view| view.is_needed(timeline));
            for view in views {
                view.store.get_mut().expire(timeline.expired_before);
                if any_forgotten {
                    view.groups.forget_departed(RawData::new(&self.shards, id, timeline));
                }
            }
        }
    }
}
