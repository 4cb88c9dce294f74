//! How much data a source has and how varied it is, estimated from samples of bounded size.

use std::collections::BTreeMap;

use arrow::array::{Array, RecordBatch};
use panewise_model::workload::{MetricStatistics, TableStatistics};
use panewise_model::{Duration, METRIC_NAME, Span};

use crate::state::RawData;
use crate::tables::columns::Values;
use crate::tables::numbering::Numbering;
use crate::{Engine, Part, StorageError};

/// A series counts, and a row adds to its table's rate, if it is this close to the source's clock.
const RECENT: Duration = Duration::from_mins(60);
/// Rows that all came at one instant are taken to stand for this long.
const SHORTEST_PERIOD: Duration = Duration::from_mins(1);
const SAMPLED_SERIES: usize = 32;
const SAMPLED_VALUES: usize = 256;
const SAMPLED_PARTS: usize = 8;
const SAMPLED_ROWS: usize = 16_384;

impl Engine {
    /// `None` if the metric has no series.
    pub fn metric_statistics(&self, name: &str) -> Option<MetricStatistics> {
        let state = self.state.read();
        let raw = state.raw_data(state.metrics.get_index_of(name)?);
        let recent = Span::since(raw.timeline.clock - RECENT);
        let series = raw.partitions().flat_map(|partition| &partition.series);
        let series = series.filter(|series| series.span.overlaps(recent)).count() as u64;
        (series > 0).then(|| MetricStatistics {
            series: Some(series),
            scrape_interval: scrape_interval(raw),
            distinct: label_values(raw),
        })
    }

    /// `None` if the table has no raw rows to measure.
    pub fn table_statistics(&self, name: &str) -> Result<Option<TableStatistics>, StorageError> {
        let (parts, period, definition) = {
            let state = self.state.read();
            let Some(table) = state.tables.get(name) else { return Ok(None) };
            let timeline = &table.source.timeline;
            // All of a day's rows have one time in a column of dates.
            let length = RECENT.max(timeline.resolution);
            let recent = Span::inclusive(timeline.clock - length + Duration::TICK, timeline.clock);
            let recent = recent.intersect(timeline.retained());
            let period = recent.length().max(timeline.resolution).max(SHORTEST_PERIOD);
            (table.rows.parts(&table.compiler, recent), period, table.compiler.definition.clone())
        };
        let rows: usize = parts.iter().map(Part::rows).sum();
        if rows == 0 {
            return Ok(None);
        }
        let columns = definition.all_columns();
        let sample = sample(&parts, rows).flat_map(|part| part.read(&columns));
        let sample = sample.collect::<Result<Vec<_>, _>>()?;
        let sample = arrow::compute::concat_batches(&definition.schema, &sample)?;
        let rows_per_second = Some(rows as f64 / period.secs_f64());
        Ok(Some(TableStatistics { rows_per_second, distinct: column_values(&sample, rows) }))
    }
}

/// The median time between the last two samples of some series.
fn scrape_interval(raw: RawData<'_>) -> Option<Duration> {
    let series = raw.partitions().flat_map(|partition| {
        partition.series.iter().step_by(partition.series.len() / SAMPLED_SERIES + 1)
    });
    let last_two = series.filter_map(|series| series.tail.times.last_chunk());
    let mut intervals: Vec<_> = last_two.map(|[previous, last]| *last - *previous).collect();
    intervals.sort_unstable();
    intervals.get(intervals.len() / 2).copied()
}

/// A value that several shards hold counts for a share in each. Exact for labels with few values.
fn label_values(raw: RawData<'_>) -> BTreeMap<String, u64> {
    let mut counts = BTreeMap::<_, f64>::new();
    for (name, values) in raw.partitions().flat_map(|partition| partition.index.values()) {
        let (all, sampled) = (values.len() as f64, values.len().min(SAMPLED_VALUES) as f64);
        let holders = |value| raw.partitions().filter(|p| p.index.has(name, value)).count();
        let shares = values.take(SAMPLED_VALUES).map(|value| 1.0 / holders(value) as f64);
        *counts.entry(name).or_default() += shares.sum::<f64>() * all / sampled;
    }
    counts.remove(METRIC_NAME);
    counts.into_iter().map(|(name, count)| (name.to_owned(), count.round() as u64)).collect()
}

/// The first rows of evenly spaced parts. Small parts are many, so more of them are taken.
fn sample(parts: &[Part], rows: usize) -> impl Iterator<Item = Part> {
    let each = SAMPLED_ROWS / SAMPLED_PARTS.min(parts.len());
    let wanted = SAMPLED_ROWS.div_ceil(each.min(rows.div_ceil(parts.len())));
    parts.iter().step_by(parts.len().div_ceil(wanted)).map(move |part| part.first(each))
}

/// Chao's estimate: the values that the sample missed follow from those it saw once and twice.
fn column_values(sample: &RecordBatch, rows: usize) -> BTreeMap<String, u64> {
    let estimate = |array: &dyn Array| {
        let nulls = array.logical_nulls();
        let numbering = Numbering::of(&Values::of(array).ok()?, nulls.as_ref(), array.len());
        let mut counts = vec![0_u32; numbering.examples.len()];
        numbering.codes.iter().for_each(|code| counts[*code as usize] += 1);
        let [once, twice] = [1, 2].map(|times| counts.iter().filter(|n| **n == times).count());
        let missed = once * once.saturating_sub(1) / (2 * (twice + 1));
        Some((counts.len() + missed.min(rows.saturating_sub(array.len()))) as u64)
    };
    let columns = sample.schema_ref().fields().iter().zip(sample.columns());
    columns.filter_map(|(field, array)| Some((field.name().clone(), estimate(array)?))).collect()
}
