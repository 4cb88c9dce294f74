//! A single-threaded state machine over a hash partition of the series.
//!
//! It knows nothing of views: it reports what changed, and scans of it give partial states.

use panewise_model::{Duration, Span, Timestamp, prefetch};
use panewise_summary::Histograms;

use super::partition::Partition;
use crate::index::Id;
use crate::remote_write::{Batch, Entry};
use crate::state::MetricId;
use crate::{Cause, Refusals};

#[derive(Default)]
pub struct Shard {
    /// By metric.
    pub partitions: Vec<Partition>,
}

/// The shard of a series. Hash tables use the lowest and highest bits, so this takes the middle.
#[inline]
pub fn shard_of(hash: u64, shards: usize) -> usize {
    (((hash >> 24) as u32 as u64 * shards as u64) >> 32) as usize
}

/// What one metric admits during one commit.
#[derive(Clone, Copy)]
pub struct Admission {
    pub metric: MetricId,
    /// From the retention's horizon to the limit on samples from the future.
    pub allowed: Span,
    /// New samples are stored from here on.
    pub open_from: Timestamp,
    /// Repeats are recognised from here on.
    pub raw_from: Timestamp,
    /// Samples before this need not stay uncompressed.
    pub cold_before: Timestamp,
    /// From there to the clock.
    pub tail_length: Duration,
    pub takes_new_series: bool,
}

/// What a commit changed in one partition.
#[derive(Clone)]
pub struct Changes {
    pub written: Span,
    pub created: Vec<Id>,
    /// Each series that got samples, and from when to when. It may be listed more than once.
    pub series: Vec<(Id, Span)>,
    pub too_late: Vec<Timestamp>,
}

/// A batch's series for one shard.
pub struct Share<'a> {
    pub batch: &'a Batch,
    /// For each of the batch's metrics, the position of its admission.
    pub admissions: &'a [usize],
    pub entries: Vec<u32>,
}

impl Shard {
    /// Returns the changes under each admission, and the refusals of each share.
    pub fn apply(
        &mut self,
        admissions: &[Admission],
        shares: &[Share<'_>],
    ) -> (Vec<Changes>, Vec<Refusals>) {
        for admission in admissions {
            self.partitions[admission.metric].cut_if_due(admission.cold_before);
        }
        let none = Changes {
            written: Span::EMPTY,
            created: Vec::new(),
            series: Vec::new(),
            too_late: Vec::new(),
        };
        let mut changes = vec![none; admissions.len()];
        let refusals =
            shares.iter().map(|share| self.apply_share(admissions, share, &mut changes)).collect();
        (changes, refusals)
    }

    fn apply_share(
        &mut self,
        admissions: &[Admission],
        share: &Share<'_>,
        changes: &mut [Changes],
    ) -> Refusals {
        let (mut refusals, histograms) = (Refusals::default(), &share.batch.histograms);
        let entries = || share.entries.iter().map(|entry| &share.batch.entries[*entry as usize]);
        // A pass of its own, so that the next one knows which tails are coming.
        let mut previous = vec![Id::MAX; share.admissions.len()];
        let look_up = |entry: &Entry| {
            let (metric, previous) =
                (admissions[share.admissions[entry.metric]].metric, &mut previous[entry.metric]);
            *previous = self.partitions[metric].index.find_after(
                *previous,
                entry.hash,
                share.batch.labels(entry),
            )?;
            Some((metric, *previous))
        };
        let known: Vec<_> = entries().map(look_up).collect();
        for position in share.admissions {
            changes[*position].series.reserve(share.entries.len() / share.admissions.len() * 2);
        }
        for (number, entry) in entries().enumerate() {
            if let Some(Some((metric, soon))) = known.get(number + prefetch::AHEAD) {
                self.partitions[*metric].expect_sample(*soon);
            }
            let position = share.admissions[entry.metric];
            let (admission, changes) = (&admissions[position], &mut changes[position]);
            let partition = &mut self.partitions[admission.metric];
            let labels = || share.batch.labels(entry);
            let mut series = known[number]
                .map(|(_, id)| id)
                .or_else(|| partition.index.find(entry.hash, labels()));
            for (time, value) in share.batch.samples(entry).iter() {
                match admission.judge(partition, series, time, value, histograms) {
                    Ok(Verdict::Repeat) => {}
                    Ok(Verdict::New) => {
                        let id = *series.get_or_insert_with(|| {
                            let id = partition.add_series(entry.hash, labels().to_labels());
                            changes.created.push(id);
                            id
                        });
                        let value = partition.histograms.adopt(value, histograms);
                        partition.insert(id, time, value, admission.tail_length);
                        changes.record(id, time);
                    }
                    Err(cause) => {
                        changes.too_late.extend((cause == Cause::TooLate).then_some(time));
                        refusals.add(1, cause, || format!("{} at {time}", labels()));
                    }
                }
            }
        }
        refusals
    }
}

enum Verdict {
    New,
    Repeat,
}

impl Admission {
    #[inline]
    fn judge(
        &self,
        partition: &Partition,
        series: Option<Id>,
        time: Timestamp,
        value: f64,
        histograms: &Histograms,
    ) -> Result<Verdict, Cause> {
        if !self.allowed.contains(time) {
            return Err(if time < self.allowed.start { Cause::Expired } else { Cause::Ahead });
        }
        let repeats = match series {
            Some(id) if time >= self.raw_from => {
                partition.holds(id, time, value, histograms).map_err(|_| Cause::Unverifiable)?
            }
            None if !self.takes_new_series => return Err(Cause::TooManySeries),
            _ => None,
        };
        match repeats {
            Some(true) => Ok(Verdict::Repeat),
            Some(false) => Err(Cause::Conflict),
            None if time < self.open_from => Err(Cause::TooLate),
            None => Ok(Verdict::New),
        }
    }
}

impl Changes {
    #[inline]
    fn record(&mut self, series: Id, time: Timestamp) {
        let instant = Span::inclusive(time, time);
        self.written = self.written.hull(instant);
        match self.series.last_mut() {
            Some((last, span)) if *last == series => *span = span.hull(instant),
            _ => self.series.push((series, instant)),
        }
    }
}
