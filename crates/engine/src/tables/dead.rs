//! The rows of a piece that were deleted or replaced. The piece itself never changes.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::BooleanArray;
use arrow::buffer::BooleanBuffer;
use serde::{Deserialize, Serialize};

/// Readers share the bits, and a write copies them if they still do.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Dead {
    words: Arc<Vec<u64>>,
    count: usize,
}

impl Dead {
    pub fn count(&self) -> usize {
        self.count
    }

    #[inline]
    pub fn contains(&self, row: usize) -> bool {
        self.words.get(row / 64).is_some_and(|word| word >> (row % 64) & 1 == 1)
    }

    pub fn extend(&mut self, rows: impl IntoIterator<Item = usize>) {
        let words = Arc::make_mut(&mut self.words);
        for row in rows {
            words.resize(words.len().max(row / 64 + 1), 0);
            self.count += usize::from(words[row / 64] >> (row % 64) & 1 == 0);
            words[row / 64] |= 1 << (row % 64);
        }
    }

    /// Which of `rows` are alive, unless all are.
    pub fn survivors(&self, rows: Range<usize>) -> Option<BooleanArray> {
        let words = self.words.iter().take(rows.end.div_ceil(64)).skip(rows.start / 64);
        let is_alive = |row| !self.contains(rows.start + row);
        (words.copied().any(|word| word != 0))
            .then(|| BooleanBuffer::collect_bool(rows.len(), is_alive).into())
    }

    /// That of several pieces laid end to end, given each one's length.
    pub fn joined<'a>(pieces: impl Iterator<Item = (&'a Self, usize)>) -> Self {
        let (mut all, mut start) = (Self::default(), 0);
        for (dead, rows) in pieces {
            if dead.count > 0 {
                all.extend((0..rows).filter(|row| dead.contains(*row)).map(|row| start + row));
            }
            start += rows;
        }
        all
    }
}
