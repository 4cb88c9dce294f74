//! What has changed in each partition of a table, and the one rule by which a consumer catches up.
//!
//! A consumer has one offset for all partitions, so none can lack one. It never sees entries: it
//! gets a [`Backlog`], in which each changed partition has either all its changes or none. Whatever
//! takes an entry out of the log, or keeps one from it, goes through [`History::lose`].

use std::collections::{BTreeMap, VecDeque};

use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use panewise_model::{Duration, Span, Timestamp};
use serde::{Deserialize, Serialize};

use super::definition::TableDefinition;
use super::identity::except;
use super::partition::{Partition, Partitions};
use super::run::Run;
use super::stream;
use crate::StorageError;
use crate::disk::pack::Blob;

const MOST_ENTRIES: usize = 1 << 16;
/// More changed rows are not read from the log, which bounds a consumer's memory and its pauses.
const MOST_ROWS: usize = 1 << 20;

/// Counts a table's changes. A consumer at an offset has taken that change and all before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Offset(u64);

/// Why a partition has to be read from the table.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, thiserror::Error,
)]
pub enum Gap {
    #[error("the partition is newer than the view's offset")]
    New,
    #[error("the changelog has expired past the view's offset")]
    Expired,
    #[error("the partition was dropped")]
    Dropped,
    #[error("rows have outlived the table's retention")]
    Retention,
    #[error("the changelog has too many changes to replay")]
    TooMany,
}

#[derive(Clone, Serialize, Deserialize)]
struct History {
    born: Offset,
    written: Offset,
    /// The newest change that the log does not hold.
    lost: Option<(Offset, Gap)>,
    /// The newest change by which rows expired. They leave without an entry.
    aged: Offset,
    /// Holds every row that it ever had.
    span: Span,
    exists: bool,
}

impl History {
    fn changed(&self) -> Offset {
        self.written.max(self.aged)
    }

    fn lose(&mut self, offset: Offset, gap: Gap) {
        self.lost = self.lost.max(Some((offset, gap)));
    }
}

/// One commit's old and new rows, for all its partitions.
#[derive(Clone, Serialize, Deserialize)]
struct Entry {
    offset: Offset,
    at: Timestamp,
    partitions: Partitions,
    rows: usize,
    /// The first so many batches have the old rows.
    old_batches: usize,
    arrow_stream: Blob,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Changelog {
    head: Offset,
    partitions: BTreeMap<Partition, History>,
    entries: VecDeque<Entry>,
    /// Without a consumer, rows are not copied into the log.
    pub is_read: bool,
}

/// What a consumer lacks. With it, the consumer is at `head`.
pub struct Backlog {
    pub head: Offset,
    pub continued: Partitions,
    /// To be read from the table as it is at `head`, each with a span that holds all its rows.
    pub rebuilt: BTreeMap<Partition, (Gap, Span)>,
    entries: Vec<Entry>,
}

/// Whether a consumer has to be told of rows that expire.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Expiry {
    Told,
    /// It leaves out expired rows when it is read.
    Unaided,
}

impl Changelog {
    pub fn head(&self) -> Offset {
        self.head
    }

    /// Takes the partitions that the rows lie in.
    pub fn record(
        &mut self,
        definition: &TableDefinition,
        touched: &[(Partition, Span)],
        [old, new]: [&[Run]; 2],
        at: Timestamp,
    ) {
        self.head.0 += 1;
        let (offset, runs) = (self.head, || old.iter().chain(new));
        let rows = runs().map(|run| run.times.len()).sum();
        let arrow_stream = (self.is_read && rows <= MOST_ROWS).then(|| {
            let batches: Vec<_> = runs().map(|run| run.batch.clone()).collect();
            stream::encode(&definition.schema, &batches).ok()
        });
        let arrow_stream = arrow_stream.flatten().map(Blob::in_memory);
        for (partition, span) in touched {
            let history = self.open(partition);
            (history.written, history.span) = (offset, history.span.hull(*span));
            if arrow_stream.is_none() {
                history.lose(offset, Gap::TooMany);
            }
        }
        if let Some(arrow_stream) = arrow_stream {
            let partitions = touched.iter().map(|(partition, _)| partition.clone()).collect();
            let old_batches = old.len();
            self.entries.push_back(Entry {
                offset,
                at,
                partitions,
                rows,
                old_batches,
                arrow_stream,
            });
            self.drop_entries(Gap::TooMany, |left, _| left > MOST_ENTRIES);
        }
    }

    /// Notes that, with the last change, the rows in `span` have expired.
    pub fn age(&mut self, span: Span) {
        for history in self.partitions.values_mut().filter(|history| history.span.overlaps(span)) {
            history.aged = self.head;
        }
    }

    fn open(&mut self, partition: &Partition) -> &mut History {
        let (never, span) = (Offset::default(), Span::EMPTY);
        let born = if *partition == Partition::Whole { never } else { self.head };
        let new = History { born, written: never, lost: None, aged: never, span, exists: true };
        let history = self.partitions.entry(partition.clone()).or_insert(new);
        history.exists = true;
        history
    }

    /// A span that holds the partition's rows, if it exists.
    pub fn span_of(&self, partition: &Partition) -> Option<Span> {
        self.partitions.get(partition).filter(|history| history.exists).map(|history| history.span)
    }

    pub fn partitions(&self) -> impl Iterator<Item = &Partition> {
        self.partitions.iter().filter(|(_, history)| history.exists).map(|(partition, _)| partition)
    }

    pub fn add_partition(&mut self, partition: &Partition) {
        self.head.0 += 1;
        self.open(partition);
    }

    pub fn drop_partition(&mut self, partition: &Partition) {
        self.head.0 += 1;
        if let Some(history) = self.partitions.get_mut(partition) {
            (history.written, history.exists) = (self.head, false);
            history.lose(self.head, Gap::Dropped);
        }
    }

    /// Lets go of what is older than `ttl`, and of what even the `slowest` consumer has taken.
    pub fn trim(&mut self, slowest: Offset, now: Timestamp, ttl: Duration, expired: Span) {
        self.drop_entries(Gap::Expired, |_, entry| entry.offset <= slowest || now - entry.at > ttl);
        self.partitions.retain(|_, history| {
            let has_expired = !history.span.is_empty() && history.span.end <= expired.end;
            history.changed() > slowest || history.exists && !has_expired
        });
    }

    /// Takes how many entries there are, and the oldest.
    fn drop_entries(&mut self, gap: Gap, goes: impl Fn(usize, &Entry) -> bool) {
        while let Some(entry) = self.entries.front().filter(|it| goes(self.entries.len(), it)) {
            for partition in &entry.partitions {
                self.partitions
                    .get_mut(partition)
                    .into_iter()
                    .for_each(|it| it.lose(entry.offset, gap));
            }
            self.entries.pop_front();
        }
    }

    pub fn changed_since(&self, offset: Offset) -> usize {
        self.partitions.values().filter(|history| history.changed() > offset).count()
    }

    /// The partitions whose rows in `span` may differ from those at `offset`, each with a span that
    /// holds all that it ever had.
    pub fn outdated(
        &self,
        offset: Offset,
        expiry: Expiry,
        span: Span,
    ) -> impl Iterator<Item = (&Partition, Span)> {
        let outdated = self.partitions.iter().filter(move |(_, history)| {
            let changed = if expiry == Expiry::Told { history.changed() } else { history.written };
            changed > offset && history.span.overlaps(span)
        });
        outdated.map(|(partition, history)| (partition, history.span))
    }

    /// The rule: a partition continues from the offset only if the log holds all that came after.
    pub fn since(&self, offset: Offset, expiry: Expiry) -> Backlog {
        let (mut continued, mut rebuilt) = (Partitions::new(), BTreeMap::new());
        for (partition, history) in self.partitions.iter().filter(|(_, it)| it.changed() > offset) {
            let gap = match history.lost {
                _ if history.born > offset => Some(Gap::New),
                Some((lost, gap)) if lost > offset => Some(gap),
                _ => (expiry == Expiry::Told && history.aged > offset).then_some(Gap::Retention),
            };
            match gap {
                Some(gap) => drop(rebuilt.insert(partition.clone(), (gap, history.span))),
                None => drop(continued.insert(partition.clone())),
            }
        }
        let later = self.entries.range(self.entries.partition_point(|it| it.offset <= offset)..);
        let mut entries: Vec<_> =
            later.filter(|entry| !entry.partitions.is_disjoint(&continued)).cloned().collect();
        if entries.iter().map(|entry| entry.rows).sum::<usize>() > MOST_ROWS {
            entries.clear();
            for partition in std::mem::take(&mut continued) {
                let span = self.partitions[&partition].span;
                rebuilt.insert(partition, (Gap::TooMany, span));
            }
        }
        Backlog { head: self.head, continued, rebuilt, entries }
    }

    pub fn blobs(&mut self) -> impl Iterator<Item = &mut Blob> {
        self.entries.iter_mut().map(|entry| &mut entry.arrow_stream)
    }

    /// Takes over the places on disk that an earlier copy of it has got.
    pub fn adopt(&mut self, saved: &Self) {
        for entry in &mut self.entries {
            if let Ok(same) = saved.entries.binary_search_by_key(&entry.offset, |it| it.offset) {
                entry.arrow_stream = saved.entries[same].arrow_stream.clone();
            }
        }
    }

    pub fn heap_bytes(&self) -> usize {
        let blobs = self.entries.iter().rev().map(|entry| &entry.arrow_stream);
        blobs.take_while(|blob| !blob.is_saved()).map(Blob::len).sum()
    }
}

impl Backlog {
    /// The rows that have left the continued partitions, and those that have come. A row that came
    /// and went is in neither.
    pub fn net(&self, definition: &TableDefinition) -> Result<[Option<Run>; 2], StorageError> {
        let (columns, mut old, mut new) = (definition.all_columns(), Vec::new(), Vec::new());
        for entry in &self.entries {
            let (_, batches) = stream::decode(entry.arrow_stream.bytes()?)?;
            let is_whole = entry.partitions.is_subset(&self.continued);
            for (position, batch) in batches.iter().enumerate() {
                let mut batch: RecordBatch = definition.project(batch, &columns)?;
                if !is_whole {
                    let wanted = definition.lie_in(&batch, &columns, &self.continued)?;
                    batch = filter_record_batch(&batch, &BooleanArray::from(wanted))?;
                }
                if position < entry.old_batches { old.push(batch) } else { new.push(batch) }
            }
        }
        Ok([Run::of(definition, &except(&old, &new)?)?, Run::of(definition, &except(&new, &old)?)?])
    }
}
