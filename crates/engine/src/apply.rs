//! Applies a commit: samples go to their shards, and the views learn what is out of date.

use indexmap::IndexSet;
use panewise_model::{Duration, Span, Timestamp};

use crate::label_order::Place;
use crate::parallel::{self, Lane};
use crate::raw::shard::{Admission, Changes, Share, shard_of};
use crate::state::{MetricId, RawData, State};
use crate::{Batch, Refusals};

const MOST_AHEAD: Duration = Duration::from_mins(10);

pub struct Applied {
    /// For each batch.
    pub refusals: Vec<Refusals>,
    pub metrics: Vec<MetricId>,
    pub new_series: usize,
}

impl State {
    /// Deterministic, since replay must accept and refuse the same samples.
    pub fn apply(
        &mut self,
        batches: &[Batch],
        wall_clock: Timestamp,
        takes_new_series: bool,
    ) -> Applied {
        let mut metrics = IndexSet::<_, foldhash::fast::RandomState>::default();
        let mut position = |name: &String| {
            // New names must not pile up either. They go to one that no series can have.
            let is_refused = !takes_new_series && !self.metrics.contains_key(name);
            metrics.insert_full(self.metric_id(if is_refused { "" } else { name })).0
        };
        let positions: Vec<Vec<usize>> =
            batches.iter().map(|batch| batch.metrics.iter().map(&mut position).collect()).collect();
        let admission = |metric: &MetricId| self.admission(*metric, wall_clock, takes_new_series);
        let admissions: Vec<_> = metrics.iter().map(admission).collect();

        let shares = share_out(batches, &positions, self.shards.len());
        let samples = batches.iter().map(Batch::sample_count).sum();
        let tasks = self.shards.iter_mut().zip(shares).collect();
        let outcomes = parallel::map(Lane::Prompt, samples, tasks, |(shard, shares)| {
            shard.apply(&admissions, &shares)
        });

        for (position, metric) in metrics.iter().enumerate() {
            let changes: Vec<_> = outcomes.iter().map(|(changes, _)| &changes[position]).collect();
            self.absorb(*metric, &changes, wall_clock);
        }
        let changes = outcomes.iter().flat_map(|(changes, _)| changes);
        let new_series = changes.map(|changes| changes.created.len()).sum();
        let mut refusals = vec![Refusals::default(); batches.len()];
        for (_, of_shard) in outcomes {
            refusals.iter_mut().zip(of_shard).for_each(|(all, some)| all.merge(some));
        }
        Applied { refusals, metrics: metrics.into_iter().collect(), new_series }
    }

    fn admission(&self, id: MetricId, wall_clock: Timestamp, takes_new_series: bool) -> Admission {
        let metric = &self.metrics[id];
        let timeline = &metric.timeline;
        let tardy_before = if self.settings.raw_data_retained {
            Timestamp::MIN
        } else {
            timeline.clock - self.settings.lateness
        };
        let tail_length = metric.tail_length();
        Admission {
            metric: id,
            allowed: Span::inclusive(timeline.expired_before, wall_clock + MOST_AHEAD)
                .intersect(Timestamp::STORABLE),
            open_from: tardy_before.max(timeline.not_retained.end),
            raw_from: timeline.not_retained.end,
            cold_before: timeline.clock - tail_length,
            tail_length,
            takes_new_series,
        }
    }

    /// Takes one metric's changes, one for each shard.
    fn absorb(&mut self, id: MetricId, changes: &[&Changes], wall_clock: Timestamp) {
        let metric = &mut self.metrics[id];
        for time in changes.iter().flat_map(|changes| &changes.too_late) {
            metric.timeline.mark_incomplete(*time);
        }
        let written = Span::hull_of(changes.iter().map(|changes| changes.written));
        if written.is_empty() {
            return metric.watches.note(written, &metric.timeline);
        }
        for (shard, changes) in (0..).zip(changes) {
            let created = changes.created.iter().map(|series| Place { shard, series: *series });
            created.for_each(|place| metric.order.get_mut().note_new(place));
        }
        let earlier_clock = metric.timeline.clock;
        metric.timeline.advance(written, wall_clock, self.settings.retention);
        metric.watches.note(written, &metric.timeline);
        for view in &mut metric.views {
            view.note(
                RawData::new(&self.shards, id, &metric.timeline),
                earlier_clock,
                written,
                changes,
            );
        }
        if let Some((name, metric)) = self.metrics.get_index(id) {
            self.derived.get_mut().note(name, written, &metric.timeline);
        }
        if !self.settings.raw_data_retained {
            self.drop_behind_head(id);
        }
    }

    /// Lets go of the samples that have left the head, once every view has consumed them.
    fn drop_behind_head(&mut self, id: MetricId) {
        let metric = &self.metrics[id];
        let head_start = metric.head_start(&self.settings);
        match metric
            .views
            .iter()
            .try_for_each(|view| view.consume_before(self.raw_data(id), head_start))
        {
            Ok(()) => {
                let timeline = &mut self.metrics[id].timeline;
                timeline.not_retained = timeline.not_retained.hull(Span::before(head_start));
            }
            Err(error) => tracing::error!("keeping samples that a view could not consume: {error}"),
        }
    }

    /// Computes the slots that have become due. If it fails or stops short, reads make up for it.
    pub fn keep_up(&self, metrics: &[MetricId]) {
        for id in metrics {
            let metric = &self.metrics[*id];
            for view in &metric.views {
                if let Err(error) =
                    view.keep_up(self.raw_data(*id), metric.head_start(&self.settings))
                {
                    tracing::error!("could not keep up {}: {error}", view.definition);
                }
            }
        }
    }
}

/// For each shard, its share of each batch.
fn share_out<'a>(
    batches: &'a [Batch],
    positions: &'a [Vec<usize>],
    shards: usize,
) -> Vec<Vec<Share<'a>>> {
    let empty = |(batch, admissions): (&'a Batch, &'a Vec<usize>)| Share {
        batch,
        admissions,
        entries: Vec::with_capacity(batch.entries.len() * 5 / (4 * shards)),
    };
    let mut shares: Vec<Vec<_>> =
        (0..shards).map(|_| batches.iter().zip(positions).map(empty).collect()).collect();
    for (position, batch) in batches.iter().enumerate() {
        for (index, entry) in (0..).zip(&batch.entries) {
            shares[shard_of(entry.hash, shards)][position].entries.push(index);
        }
    }
    shares
}
