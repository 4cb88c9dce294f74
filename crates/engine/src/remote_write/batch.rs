//! A decoded write, ready for the shards.

use std::cell::RefCell;
use std::ops::Range;

use bytes::Bytes;
use indexmap::IndexSet;
use panewise_model::LabelsRef;
use panewise_summary::{Histograms, Samples, SamplesBuf};

use super::decoder::Decoder;
use super::fields::Malformed;
use crate::Refusals;

/// The largest body that is accepted, after decompression.
pub const MAX_BODY_BYTES: usize = 128 << 20;
/// A thread keeps its decompression buffer up to this size.
const KEPT_BUFFER_BYTES: usize = 1 << 20;

#[derive(Debug, thiserror::Error)]
pub enum BatchError {
    #[error("the body holds {bytes} bytes once decompressed, and the limit is {MAX_BODY_BYTES}")]
    TooLarge { bytes: usize },
    #[error("the body is not a remote write 1.0 request: {0}")]
    Malformed(String),
}

#[derive(Default)]
pub struct Batch {
    pub(crate) body: Bytes,
    pub(crate) metrics: IndexSet<String, foldhash::fast::RandomState>,
    pub(crate) entries: Vec<Entry>,
    /// Series that could not be stored whatever the engine holds.
    pub(crate) invalid: Refusals,
    pub(super) labels: String,
    pub(super) samples: SamplesBuf,
    /// What the handles among the samples stand for.
    pub(crate) histograms: Histograms,
}

/// One series of a batch, with its samples in time order.
pub(crate) struct Entry {
    pub hash: u64,
    /// A position in [`Batch::metrics`].
    pub metric: usize,
    pub(super) labels: Range<usize>,
    pub(super) samples: Range<usize>,
}

impl Batch {
    /// Decodes a snappy-compressed `WriteRequest`. Exemplars and metadata are passed over.
    pub fn from_remote_write(body: Bytes) -> Result<Self, BatchError> {
        thread_local!(static BUFFER: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) });
        let malformed = |error: snap::Error| BatchError::Malformed(error.to_string());
        let bytes = snap::raw::decompress_len(&body).map_err(malformed)?;
        if bytes > MAX_BODY_BYTES {
            return Err(BatchError::TooLarge { bytes });
        }
        let mut buffer = BUFFER.take();
        if buffer.len() < bytes {
            buffer = vec![0; bytes];
        }
        snap::raw::Decoder::new().decompress(&body, &mut buffer).map_err(malformed)?;
        let decoded = Decoder::new(&buffer, bytes).run();
        if buffer.len() <= KEPT_BUFFER_BYTES {
            BUFFER.set(buffer);
        }
        decoded
            .map(|batch| Self { body, ..batch })
            .map_err(|Malformed(cause)| BatchError::Malformed(cause.into()))
    }

    /// Floats and histograms.
    pub fn sample_count(&self) -> usize {
        self.samples.times.len()
    }

    #[inline]
    pub(crate) fn labels(&self, entry: &Entry) -> LabelsRef<'_> {
        LabelsRef::from_encoded(&self.labels[entry.labels.clone()])
    }

    #[inline]
    pub(crate) fn samples(&self, entry: &Entry) -> Samples<'_> {
        self.samples.borrowed().slice(entry.samples.clone())
    }
}
