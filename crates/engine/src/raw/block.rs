//! The compressed samples of many series of one partition. Blocks may overlap in time.

use panewise_model::Span;
use panewise_summary::{AnySamples, AnySamplesBuf};
use serde::{Deserialize, Serialize};

use super::codec;
use crate::StorageError;
use crate::disk::pack::Blob;
use crate::index::Id;

/// Its offsets are 32 bits wide, so a block is closed once it has grown past this.
pub const FULL_BYTES: usize = 256 << 20;

/// Each series' runs, then each series' id and end offset, then the base time and the series count.
#[derive(Clone, Serialize, Deserialize)]
pub struct Block {
    pub span: Span,
    /// How many rounds of compaction are behind it.
    pub tier: u8,
    pub has_histograms: bool,
    pub blob: Blob,
}

impl Block {
    pub fn reader(&self) -> Result<BlockReader<'_>, StorageError> {
        let bytes = self.blob.bytes()?;
        let parse = || {
            let (rest, count) = bytes.split_last_chunk()?;
            let (rest, base_millis) = rest.split_last_chunk()?;
            let index =
                rest.get(rest.len().checked_sub(u32::from_le_bytes(*count) as usize * 8)?..)?;
            Some(BlockReader {
                block: self,
                bytes,
                index: index.as_chunks().0,
                base_millis: i64::from_le_bytes(*base_millis),
            })
        };
        parse().ok_or_else(|| self.blob.damaged())
    }
}

pub struct BlockReader<'a> {
    block: &'a Block,
    bytes: &'a [u8],
    index: &'a [[u8; 8]],
    base_millis: i64,
}

fn series_of(entry: &[u8; 8]) -> Id {
    u64::from_le_bytes(*entry) as Id
}

fn end_of(entry: &[u8; 8]) -> usize {
    (u64::from_le_bytes(*entry) >> 32) as usize
}

impl BlockReader<'_> {
    pub fn series(&self) -> impl Iterator<Item = Id> {
        self.index.iter().map(series_of)
    }

    #[inline]
    fn position(&self, series: Id) -> Option<usize> {
        // Ids are mostly dense, and then the position is known without a search.
        let if_dense = series.checked_sub(series_of(self.index.first()?))? as usize;
        if self.index.get(if_dense).is_some_and(|entry| series_of(entry) == series) {
            return Some(if_dense);
        }
        self.index.binary_search_by_key(&series, series_of).ok()
    }

    /// Appends the series' samples in `wanted`, and perhaps some around it.
    #[inline]
    fn read(&self, series: Id, wanted: Span, out: &mut AnySamplesBuf) -> Result<(), StorageError> {
        let Some(position) = self.position(series) else { return Ok(()) };
        let start = position.checked_sub(1).map_or(0, |previous| end_of(&self.index[previous]));
        let length = end_of(&self.index[position]).saturating_sub(start);
        let decoded = self
            .bytes
            .get(start..)
            .and_then(|runs| codec::decode(runs, length, self.base_millis, wanted, out));
        decoded.ok_or_else(|| self.block.blob.damaged())
    }
}

pub fn readers<'a>(
    blocks: impl IntoIterator<Item = &'a Block>,
) -> Result<Vec<BlockReader<'a>>, StorageError> {
    blocks.into_iter().map(Block::reader).collect()
}

/// One series' samples in `wanted`, in time order, from `blocks` and its `tail`.
#[inline]
pub fn gather<'a>(
    blocks: &[BlockReader<'_>],
    series: Id,
    tail: AnySamples<'a>,
    wanted: Span,
    buffer: &'a mut AnySamplesBuf,
) -> Result<AnySamples<'a>, StorageError> {
    if blocks.is_empty() {
        return Ok(tail.within(wanted));
    }
    buffer.clear();
    let mut in_order = true;
    let follows = |AnySamplesBuf { samples, .. }: &AnySamplesBuf, joint: usize| {
        joint == 0 || samples.times.get(joint).is_none_or(|next| samples.times[joint - 1] < *next)
    };
    for block in blocks {
        let joint = buffer.samples.times.len();
        block.read(series, wanted, buffer)?;
        in_order &= follows(buffer, joint);
    }
    let joint = buffer.samples.times.len();
    buffer.append(tail.within(wanted));
    if !(in_order && follows(buffer, joint)) {
        buffer.samples.sort_from(0);
    }
    Ok(buffer.borrowed().within(wanted))
}

/// Builds blocks from series that come in the order of their ids.
#[derive(Default)]
pub struct BlockWriter {
    full: Vec<Block>,
    runs: Vec<u8>,
    index: Vec<[u8; 8]>,
    /// The base time and the span of the open block.
    open: Option<(i64, Span)>,
    has_histograms: bool,
}

impl BlockWriter {
    pub fn push(&mut self, series: Id, samples: AnySamples<'_>) {
        let times = samples.samples.times;
        let (Some(first), Some(last)) = (times.first(), times.last()) else {
            return;
        };
        let (base_millis, span) = self.open.get_or_insert((first.millis(), Span::EMPTY));
        *span = span.hull(Span::inclusive(*first, *last));
        self.has_histograms |= samples.has_histograms();
        codec::encode(samples, *base_millis, &mut self.runs);
        self.index.push((u64::from(series) | (self.runs.len() as u64) << 32).to_le_bytes());
        if self.runs.len() >= FULL_BYTES {
            self.close();
        }
    }

    fn close(&mut self) {
        if let Some((base_millis, span)) = self.open.take() {
            let (mut bytes, index) =
                (std::mem::take(&mut self.runs), std::mem::take(&mut self.index));
            bytes.reserve_exact(index.len() * 8 + 12);
            bytes.extend_from_slice(index.as_flattened());
            bytes.extend_from_slice(&base_millis.to_le_bytes());
            bytes.extend_from_slice(&(index.len() as u32).to_le_bytes());
            let has_histograms = std::mem::take(&mut self.has_histograms);
            self.full.push(Block { span, tier: 0, has_histograms, blob: Blob::in_memory(bytes) });
        }
    }

    pub fn finish(mut self) -> Vec<Block> {
        self.close();
        self.full
    }
}

/// The samples of `blocks` that lie in `kept`, in as few and as long runs as can be.
pub fn merge(blocks: &[Block], kept: Span) -> Result<Vec<Block>, StorageError> {
    let readers = readers(blocks)?;
    let mut ids: Vec<Id> = readers.iter().flat_map(BlockReader::series).collect();
    ids.sort();
    ids.dedup();
    let (mut writer, mut buffer) = (BlockWriter::default(), AnySamplesBuf::default());
    for series in ids {
        writer.push(series, gather(&readers, series, AnySamples::NONE, kept, &mut buffer)?);
    }
    Ok(writer.finish())
}
