//! The state as a manifest holds it. Changing these types changes the format on disk.

use std::sync::Arc;

use panewise_model::{Coverage, Duration, Labels, Span, Timestamp, View};
use parking_lot::RwLock;
use serde::{Deserialize, Serialize};

use super::compact;
use crate::disk::log::Position;
use crate::disk::pack::{Blob, PackWriter};
use crate::index::LabelIndex;
use crate::raw::block::Block;
use crate::raw::partition::{Partition, Series};
use crate::state::{RawData, State};
use crate::timeline::Timeline;
use crate::views::groups::Groups;
use crate::views::kept::KeptView;
use crate::views::level::{Level, Page};
use crate::views::store::Store;
use crate::{Settings, StorageError};

/// Blobs that will be deleted together share a pack.
pub struct Writers {
    pub raw: PackWriter,
    pub sealed: PackWriter,
    /// Tails and each level's newest tile, which the next checkpoint replaces.
    pub open: PackWriter,
}

#[derive(Serialize, Deserialize)]
pub struct Image {
    pub position: Position,
    settings: Settings,
    metrics: Vec<MetricImage>,
}

#[derive(Serialize, Deserialize)]
struct MetricImage {
    name: String,
    timeline: Timeline,
    partitions: Vec<PartitionImage>,
    views: Vec<ViewImage>,
}

#[derive(Serialize, Deserialize)]
struct PartitionImage {
    labels: Vec<Option<Labels>>,
    spans: Vec<Span>,
    blocks: Vec<Block>,
    tails: Vec<Block>,
    /// How many of the partition's blocks `blocks` stands for.
    #[serde(skip)]
    taken: usize,
}

#[derive(Serialize, Deserialize)]
struct ViewImage {
    definition: View,
    retired_at: Option<Timestamp>,
    groups: Vec<Option<Labels>>,
    levels: Vec<(Coverage, Vec<PageImage>)>,
}

#[derive(Serialize, Deserialize)]
struct PageImage {
    number: i64,
    blob: Blob,
    #[serde(skip)]
    page: Arc<Page>,
}

impl Image {
    pub fn of(state: &State, position: Position) -> Self {
        let metrics = state.metrics.iter().enumerate().map(|(id, (name, metric))| MetricImage {
            name: name.clone(),
            timeline: metric.timeline.clone(),
            partitions: state.raw_data(id).partitions().map(PartitionImage::of).collect(),
            views: metric.views.iter().map(ViewImage::of).collect(),
        });
        Self { position, settings: state.settings, metrics: metrics.collect() }
    }

    pub fn blobs(&mut self) -> impl Iterator<Item = &mut Blob> {
        self.metrics.iter_mut().flat_map(|metric| {
            let blocks = metric
                .partitions
                .iter_mut()
                .flat_map(|partition| partition.blocks.iter_mut().chain(&mut partition.tails));
            let levels = metric.views.iter_mut().flat_map(|view| &mut view.levels);
            blocks
                .map(|block| &mut block.blob)
                .chain(levels.flat_map(|(_, pages)| pages).map(|page| &mut page.blob))
        })
    }

    /// Gives every blob a place in a pack.
    pub fn save(&mut self, writers: &mut Writers) -> Result<(), StorageError> {
        let longest_block = Duration::from_micros(self.settings.retention.micros() / 10);
        for metric in &mut self.metrics {
            for partition in &mut metric.partitions {
                compact::save(
                    &mut partition.blocks,
                    metric.timeline.raw(),
                    longest_block,
                    &mut writers.raw,
                )?;
                for tail in &mut partition.tails {
                    tail.blob = writers.open.put(tail.blob.bytes()?)?;
                }
            }
            metric.views.iter_mut().try_for_each(|view| view.save(writers))?;
        }
        Ok(())
    }

    /// Replaces in `state` what is now on disk, unless a write has changed it since.
    pub fn hand_back(&self, state: &mut State) {
        for (id, metric) in self.metrics.iter().enumerate() {
            for (shard, saved) in state.shards.iter_mut().zip(&metric.partitions) {
                shard.partitions[id].blocks.splice(..saved.taken, saved.blocks.iter().cloned());
            }
            for (view, saved) in state.metrics[id].views.iter_mut().zip(&metric.views) {
                for (level, (_, pages)) in view.store.get_mut().levels.iter_mut().zip(&saved.levels)
                {
                    pages.iter().for_each(|page| page.hand_back(level));
                }
            }
        }
    }

    pub fn restore(self) -> Result<State, StorageError> {
        let mut state = State::new(self.settings);
        for metric in self.metrics {
            let id = state.metric_id(&metric.name);
            for (shard, partition) in state.shards.iter_mut().zip(metric.partitions) {
                partition.restore(&mut shard.partitions[id])?;
            }
            state.metrics[id].timeline = metric.timeline;
            state.metrics[id].views =
                metric.views.into_iter().map(|view| view.restore(state.raw_data(id))).collect();
        }
        Ok(state)
    }
}

impl PartitionImage {
    fn of(partition: &Partition) -> Self {
        Self {
            labels: partition.index.slots().to_vec(),
            spans: partition.series.iter().map(|series| series.span).collect(),
            blocks: partition.blocks.clone(),
            tails: partition.copy_tails(),
            taken: partition.blocks.len(),
        }
    }

    fn restore(self, partition: &mut Partition) -> Result<(), StorageError> {
        partition.index = LabelIndex::from_slots(self.labels);
        partition.series = self.spans.into_iter().map(Series::new).collect();
        partition.blocks = self.blocks;
        partition.restore_tails(&self.tails)
    }
}

impl ViewImage {
    fn of(view: &KeptView) -> Self {
        let level = |level: &Level| {
            let pages = level.pages.iter().map(|(number, page)| PageImage {
                number: *number,
                blob: page.saved.clone().unwrap_or_default(),
                page: Arc::clone(page),
            });
            (level.coverage.clone(), pages.collect())
        };
        Self {
            definition: view.definition.clone(),
            retired_at: view.retired_at,
            groups: view.groups.index.slots().to_vec(),
            levels: view.store.read().levels.iter().map(level).collect(),
        }
    }

    fn save(&mut self, writers: &mut Writers) -> Result<(), StorageError> {
        let kinds = self.definition.kinds();
        for (_, pages) in &mut self.levels {
            let newest = pages.last().map(|page| page.number);
            for page in pages.iter_mut().filter(|page| !page.blob.is_saved()) {
                let writer = if Some(page.number) == newest {
                    &mut writers.open
                } else {
                    &mut writers.sealed
                };
                page.blob = writer.put(&page.page.tile(&kinds)?.encode())?;
            }
        }
        Ok(())
    }

    fn restore(self, raw: RawData<'_>) -> KeptView {
        let mut store = Store::new(self.definition.layout, Span::EMPTY);
        for (level, (coverage, pages)) in store.levels.iter_mut().zip(self.levels) {
            // Which groups were dirty is not saved.
            coverage
                .holes(Span::ALL)
                .within(Span::ALL)
                .for_each(|hole| level.coverage.mark_missing(hole));
            level.pages = pages
                .into_iter()
                .map(|page| (page.number, Arc::new(Page::on_disk(page.blob))))
                .collect();
        }
        let groups = Groups::new(&self.definition, LabelIndex::from_slots(self.groups), raw);
        KeptView {
            definition: self.definition,
            retired_at: self.retired_at,
            groups,
            store: RwLock::new(store),
        }
    }
}

impl PageImage {
    fn hand_back(&self, level: &mut Level) {
        if let Some(page) =
            level.pages.get_mut(&self.number).filter(|page| Arc::ptr_eq(page, &self.page))
        {
            Arc::make_mut(page).saved = Some(self.blob.clone());
        }
    }
}
