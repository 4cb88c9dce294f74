//! The series of one metric that hash to one shard.

use panewise_model::{Duration, Filter, Labels, Span, Timestamp, prefetch};
use panewise_summary::{AnySamples, AnySamplesBuf, Histograms, Samples, SamplesBuf};

use super::block::{self, Block, BlockWriter};
use crate::StorageError;
use crate::index::{Id, LabelIndex};

/// Tails are compressed once they have grown by this many samples each. Shorter runs compress
/// worse; longer tails cost 16 bytes a sample.
const SAMPLES_BETWEEN_CUTS: usize = 16;

pub struct Series {
    /// From its oldest sample to its newest.
    pub span: Span,
    /// Its recent samples, and late ones until the next cut.
    pub tail: SamplesBuf,
}

impl Series {
    pub fn new(span: Span) -> Self {
        Self { span, tail: SamplesBuf::default() }
    }
}

#[derive(Default)]
pub struct Partition {
    pub index: LabelIndex,
    /// By id.
    pub series: Vec<Series>,
    /// In the order of their creation, so the saved ones come first.
    pub blocks: Vec<Block>,
    /// What the handles in the tails stand for.
    pub histograms: Histograms,
    tail_samples: usize,
    nonempty_tails: usize,
    tail_samples_after_cut: usize,
}

impl Partition {
    pub fn add_series(&mut self, hash: u64, labels: Labels) -> Id {
        let id = self.index.insert(hash, labels);
        if id as usize == self.series.len() {
            self.series.push(Series::new(Span::EMPTY));
        }
        id
    }

    /// The series that pass `filter` and may have samples in `span`, in the order of their ids.
    pub fn select(&self, filter: &Filter, span: Span) -> Vec<(Id, &Labels)> {
        let mut selected = self.index.select(filter);
        selected.retain(|(id, _)| self.series[*id as usize].span.overlaps(span));
        selected
    }

    #[inline]
    pub fn tail(&self, id: Id) -> AnySamples<'_> {
        AnySamples {
            samples: self.series[id as usize].tail.borrowed(),
            histograms: &self.histograms,
        }
    }

    /// If the series has a sample at `time`: whether it is `value`, a float or one of `histograms`.
    #[inline]
    pub fn holds(
        &self,
        id: Id,
        time: Timestamp,
        value: f64,
        histograms: &Histograms,
    ) -> Result<Option<bool>, StorageError> {
        if !self.series[id as usize].span.contains(time) {
            return Ok(None);
        }
        let blocks = block::readers(self.blocks.iter().filter(|block| block.span.contains(time)))?;
        let (instant, mut buffer) = (Span::inclusive(time, time), AnySamplesBuf::default());
        let found = block::gather(&blocks, id, self.tail(id), instant, &mut buffer)?;
        Ok(found.samples.values.first().map(|stored| {
            match (found.histograms.get(*stored), histograms.get(value)) {
                (Some(stored), Some(histogram)) => stored.is_same(histogram),
                _ => stored.to_bits() == value.to_bits(),
            }
        }))
    }

    /// Hints that a series is about to get a sample.
    #[inline]
    pub fn expect_sample(&self, id: Id) {
        let tail = &self.series[id as usize].tail;
        prefetch::element(&tail.times, tail.times.len());
        prefetch::element(&tail.values, tail.values.len());
    }

    /// Hints that one series' tail is read soon, and another's after that.
    #[inline]
    pub fn expect_read(&self, soon: Option<Id>, later: Option<Id>) {
        later.inspect(|id| prefetch::start(&self.series[*id as usize]));
        if let Some(id) = soon {
            let tail = &self.series[id as usize].tail;
            prefetch::element(&tail.times, 0);
            prefetch::end(&tail.times);
            prefetch::end(&tail.values);
        }
    }

    /// Visits the tails of some series, each already on its way into the cache.
    #[inline]
    pub fn each_tail(&self, ids: &[Id], mut visit: impl FnMut(Id, Samples<'_>)) {
        for (position, id) in ids.iter().enumerate() {
            self.expect_read(ids.get(position + prefetch::AHEAD).copied(), None);
            visit(*id, self.series[*id as usize].tail.borrowed());
        }
    }

    /// Adds a sample at a time for which the series has none. A cut leaves `kept` of a tail.
    #[inline]
    pub fn insert(&mut self, id: Id, time: Timestamp, value: f64, kept: Duration) {
        let Series { span, tail } = &mut self.series[id as usize];
        let length = tail.times.len();
        if length == tail.times.capacity() {
            grow(tail, kept);
        }
        if time >= span.end {
            tail.push(time, value);
        } else {
            let position = tail.times.partition_point(|earlier| *earlier < time);
            tail.times.insert(position, time);
            tail.values.insert(position, value);
        }
        *span = span.hull(Span::inclusive(time, time));
        self.tail_samples += 1;
        self.nonempty_tails += usize::from(length == 0);
    }

    /// Compresses the samples before `time`, if enough have gathered.
    #[inline]
    pub fn cut_if_due(&mut self, time: Timestamp) {
        if self.tail_samples
            > self.tail_samples_after_cut + SAMPLES_BETWEEN_CUTS * self.nonempty_tails.max(8)
        {
            self.cut(time);
        }
    }

    pub fn cut(&mut self, time: Timestamp) {
        let mut writer = BlockWriter::default();
        for (id, Series { tail, .. }) in (0..).zip(&mut self.series) {
            let was_idle = tail.times.is_empty();
            let count = tail.times.partition_point(|earlier| *earlier < time);
            let samples = tail.borrowed().slice(0..count);
            writer.push(id, AnySamples { samples, histograms: &self.histograms });
            tail.times.drain(..count);
            tail.values.drain(..count);
            let needed = if was_idle { 0 } else { tail.times.len() + SAMPLES_BETWEEN_CUTS };
            if tail.times.capacity() > 2 * needed {
                tail.times.shrink_to(needed);
                tail.values.shrink_to(needed);
            }
        }
        self.blocks.extend(writer.finish());
        self.recount();
    }

    /// After samples have left the tails.
    fn recount(&mut self) {
        let earlier = std::mem::take(&mut self.histograms);
        for series in self.series.iter_mut().take_while(|_| !earlier.is_empty()) {
            self.histograms.adopt_all(&mut series.tail.values, &earlier);
        }
        let lengths = self.series.iter().map(|series| series.tail.times.len());
        self.tail_samples = lengths.clone().sum();
        self.nonempty_tails = lengths.filter(|length| *length > 0).count();
        self.tail_samples_after_cut = self.tail_samples;
    }

    /// A compressed copy of the tails.
    pub fn copy_tails(&self) -> Vec<Block> {
        let mut writer = BlockWriter::default();
        (0..self.series.len() as Id).for_each(|id| writer.push(id, self.tail(id)));
        writer.finish()
    }

    pub fn restore_tails(&mut self, copies: &[Block]) -> Result<(), StorageError> {
        let (readers, mut buffer) = (block::readers(copies)?, AnySamplesBuf::default());
        for (id, series) in (0..).zip(&mut self.series) {
            let copy = block::gather(&readers, id, AnySamples::NONE, Span::ALL, &mut buffer)?;
            series.tail.append(copy.samples);
            self.histograms.adopt_all(&mut series.tail.values, copy.histograms);
        }
        self.recount();
        Ok(())
    }

    /// Forgets the series that ended before `time`, and says whether there were any.
    ///
    /// Blocks may still hold their samples under ids that get reused, so nothing before `time`
    /// may be read again.
    pub fn forget_series_before(&mut self, time: Timestamp) -> bool {
        let before = self.index.len();
        self.index.retain(|id| self.series[id as usize].span.end > time);
        for series in self.series.iter_mut().filter(|series| series.span.end <= time) {
            *series = Series::new(Span::EMPTY);
        }
        self.recount();
        self.index.len() < before
    }

    pub fn has_histograms(&self) -> bool {
        !self.histograms.is_empty() || self.blocks.iter().any(|block| block.has_histograms)
    }

    pub fn unsaved_block_bytes(&self) -> usize {
        let unsaved = self.blocks.iter().rev().take_while(|block| !block.blob.is_saved());
        unsaved.map(|block| block.blob.len()).sum()
    }

    pub fn heap_bytes(&self) -> usize {
        let tail_capacity = self
            .tail_samples
            .max(self.tail_samples_after_cut + SAMPLES_BETWEEN_CUTS * self.nonempty_tails);
        self.index.heap_bytes()
            + size_of_val(self.series.as_slice())
            + tail_capacity * 16
            + self.histograms.weight() * 8
            + self.unsaved_block_bytes()
    }
}

/// Once its interval is known, a tail gets all the room that it will need. Doubling would leave a
/// third of it unused, and growing all tails in small steps leaves the allocator every smaller size.
#[cold]
fn grow(tail: &mut SamplesBuf, kept: Duration) {
    let room = match *tail.times {
        [] => 2,
        [first, second] => {
            (kept.micros() / (second - first).micros()).min(256) as usize + SAMPLES_BETWEEN_CUTS
        }
        _ => (tail.times.len() / 4).max(8),
    };
    tail.times.reserve_exact(room);
    tail.values.reserve_exact(room);
}
