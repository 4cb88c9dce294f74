//! The state as a manifest holds it. Changing these types changes the format on disk.

use std::collections::BTreeMap;
use std::sync::Arc;

use panewise_model::{Duration, Labels, Span, View};
use serde::{Deserialize, Serialize};

use super::compact;
use super::table_image::TableImage;
use super::view_image::ViewImage;
use super::writers::Writers;
use crate::disk::log::Position;
use crate::disk::pack::Blob;
use crate::index::LabelIndex;
use crate::materialized::Materialization;
use crate::raw::block::Block;
use crate::raw::partition::{Partition, Series};
use crate::state::State;
use crate::timeline::Timeline;
use crate::{Expressions, Settings, StorageError};

#[derive(Serialize, Deserialize)]
pub struct Image {
    pub position: Position,
    settings: Settings,
    planned: Vec<View>,
    metrics: Vec<MetricImage>,
    tables: BTreeMap<String, TableImage>,
    materialized: BTreeMap<String, Materialization>,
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

impl Image {
    /// The tables must have been told that they are being saved.
    pub fn of(state: &State, position: Position) -> Self {
        let tables = state
            .tables
            .iter()
            .map(|(name, table)| (name.clone(), TableImage::of(table)))
            .collect();
        let metrics = state.metrics.iter().enumerate().map(|(id, (name, metric))| MetricImage {
            name: name.clone(),
            timeline: metric.timeline.clone(),
            partitions: state.raw_data(id).partitions().map(PartitionImage::of).collect(),
            views: metric.views.iter().map(ViewImage::of).collect(),
        });
        Self {
            position,
            settings: state.settings,
            planned: state.planned.clone(),
            metrics: metrics.collect(),
            materialized: state.materialized.clone(),
            tables,
        }
    }

    pub fn blobs(&mut self) -> impl Iterator<Item = &mut Blob> {
        let of_metrics = self.metrics.iter_mut().flat_map(|metric| {
            let blocks = metric
                .partitions
                .iter_mut()
                .flat_map(|partition| partition.blocks.iter_mut().chain(&mut partition.tails));
            blocks
                .map(|block| &mut block.blob)
                .chain(metric.views.iter_mut().flat_map(ViewImage::blobs))
        });
        of_metrics.chain(self.tables.values_mut().flat_map(TableImage::blobs))
    }

    /// Gives every blob a place in a pack.
    pub fn save(&mut self, writers: &mut Writers<'_>) -> Result<(), StorageError> {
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
        self.tables.values_mut().try_for_each(|table| table.save(writers))
    }

    /// Replaces in `state` what is now on disk, unless a write has changed it since.
    pub fn hand_back(&self, state: &mut State) {
        for (id, metric) in self.metrics.iter().enumerate() {
            for (shard, saved) in state.shards.iter_mut().zip(&metric.partitions) {
                shard.partitions[id].blocks.splice(..saved.taken, saved.blocks.iter().cloned());
            }
            metric
                .views
                .iter()
                .zip(&mut state.metrics[id].views)
                .for_each(|(saved, view)| saved.hand_back(view));
        }
        self.tables
            .values()
            .zip(state.tables.values_mut())
            .for_each(|(saved, table)| saved.hand_back(table));
    }

    pub fn restore(self, expressions: Arc<dyn Expressions>) -> Result<State, StorageError> {
        let tables = self
            .tables
            .into_iter()
            .map(|(name, table)| (name, table.restore(&expressions)))
            .collect();
        let mut state = State {
            tables,
            materialized: self.materialized,
            planned: self.planned,
            ..State::new(self.settings, expressions)
        };
        for metric in self.metrics {
            let id = state.metric_id(&metric.name);
            for (shard, partition) in state.shards.iter_mut().zip(metric.partitions) {
                partition.restore(&mut shard.partitions[id])?;
            }
            state.metrics[id].timeline = metric.timeline;
            for mut view in metric.views.into_iter().map(ViewImage::restore) {
                view.groups.resolve(&view.definition, state.raw_data(id));
                state.metrics[id].views.push(view);
            }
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
