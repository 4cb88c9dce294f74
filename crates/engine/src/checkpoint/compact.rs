//! Merges a partition's blocks, so that their number grows only with the logarithm of time.

use panewise_model::{Duration, Span};

use crate::StorageError;
use crate::disk::pack::PackWriter;
use crate::raw::block::{self, Block, FULL_BYTES};

/// This many blocks of one tier become one of the next.
const FAN_IN: usize = 4;

/// Drops what lies outside `kept`, and saves the blocks in memory, perhaps joined with saved ones.
///
/// Blocks grow no longer than `longest`, since one is deleted only when all of it has expired.
pub fn save(
    blocks: &mut Vec<Block>,
    kept: Span,
    longest: Duration,
    writer: &mut PackWriter,
) -> Result<(), StorageError> {
    blocks.retain(|block| block.span.overlaps(kept));
    let mut first = blocks.partition_point(|block| block.blob.is_saved());
    if first == blocks.len() {
        return Ok(());
    }
    let mut tier = 0;
    while let Some(earlier) = first.checked_sub(FAN_IN - 1) {
        let (peers, joined) = (&blocks[earlier..first], &blocks[earlier..]);
        let fits = joined.iter().map(|block| block.blob.len()).sum::<usize>() <= FULL_BYTES
            && Span::hull_of(joined.iter().map(|block| block.span)).length() <= longest;
        // A damaged block is left alone, or it would fail every checkpoint.
        if !(fits && peers.iter().all(|block| block.tier == tier && block.reader().is_ok())) {
            break;
        }
        (first, tier) = (earlier, tier + 1);
    }
    for merged in block::merge(&blocks.split_off(first), kept)? {
        blocks.push(Block { tier, blob: writer.put(merged.blob.bytes()?)?, ..merged });
    }
    Ok(())
}
