//! A decoded write, ready for the shards.

use std::cell::RefCell;
use std::ops::Range;

use bytes::Bytes;
use indexmap::IndexSet;
use panewise_model::{Labels, LabelsRef, METRIC_NAME, Timestamp};
use panewise_summary::{Samples, SamplesBuf};

use super::fields::{Field, Malformed, next_field};
use crate::{Cause, Refusals, index};

/// The largest body that is accepted, after decompression.
pub const MAX_BODY_BYTES: usize = 128 << 20;
const MAX_LABEL_BYTES: usize = 256 << 10;
/// A thread keeps its decompression buffer up to this size.
const KEPT_BUFFER_BYTES: usize = 1 << 20;

const WRONG_TYPE: Malformed = Malformed("a protobuf field has the wrong type");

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
    labels: String,
    samples: SamplesBuf,
}

/// One series of a batch, with its samples in time order.
pub(crate) struct Entry {
    pub hash: u64,
    /// A position in [`Batch::metrics`].
    pub metric: usize,
    labels: Range<usize>,
    samples: Range<usize>,
}

type Pair<'a> = (&'a [u8], &'a [u8]);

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
        let mut batch = Self {
            body,
            labels: String::with_capacity(bytes.min(KEPT_BUFFER_BYTES)),
            ..Self::default()
        };
        let decoded = batch.decode(&buffer[..bytes]);
        if buffer.len() <= KEPT_BUFFER_BYTES {
            BUFFER.set(buffer);
        }
        decoded.map(|()| batch).map_err(|Malformed(cause)| BatchError::Malformed(cause.into()))
    }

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

    fn decode(&mut self, mut request: &[u8]) -> Result<(), Malformed> {
        let (mut pairs, mut encoded) = (Vec::new(), Vec::new());
        while let Some(field) = next_field(&mut request)? {
            match field {
                (1, Field::Bytes(series)) => {
                    self.decode_series(series, &mut pairs, &mut encoded)?
                }
                (1, _) => return Err(WRONG_TYPE),
                // Version 2.0 uses only these, and would otherwise pass for an empty request.
                (4 | 5, _) => return Err(Malformed("it has the fields of remote write 2.0")),
                _ => {}
            }
        }
        Ok(())
    }

    fn decode_series<'a>(
        &mut self,
        mut series: &'a [u8],
        pairs: &mut Vec<Pair<'a>>,
        encoded: &mut Vec<u8>,
    ) -> Result<(), Malformed> {
        pairs.clear();
        let first_sample = self.sample_count();
        let mut histograms = 0;
        while let Some(field) = next_field(&mut series)? {
            match field {
                (1, Field::Bytes(label)) => pairs.push(decode_label(label)?),
                (2, Field::Bytes(sample)) => {
                    let (time, value) = decode_sample(sample)?;
                    self.samples.push(time, value);
                }
                (1 | 2, _) => return Err(WRONG_TYPE),
                (4, _) => histograms += 1,
                _ => {}
            }
        }
        let count = self.sample_count() - first_sample;
        let added = if count == 0 { Ok(()) } else { self.add_entry(pairs, encoded, first_sample) };
        if let Err(cause) = added {
            self.invalid.add(count, cause, || describe(pairs));
        }
        self.invalid.add(histograms, Cause::NativeHistogram, || describe(pairs));
        Ok(())
    }

    fn add_entry(
        &mut self,
        pairs: &mut [Pair<'_>],
        encoded: &mut Vec<u8>,
        first_sample: usize,
    ) -> Result<(), Cause> {
        let ascending =
            |pairs: &[Pair<'_>]| pairs.is_sorted_by(|a, b| (a.0.first(), a.0) < (b.0.first(), b.0));
        if !ascending(pairs) {
            pairs.sort_unstable();
            if !ascending(pairs) {
                return Err(Cause::BadLabelName);
            }
        }
        if pairs.first().is_some_and(|(name, _)| name.is_empty()) {
            return Err(Cause::BadLabelName);
        }
        encoded.clear();
        for (name, value) in pairs.iter().filter(|(_, value)| !value.is_empty()) {
            Labels::encode_part(name, encoded);
            Labels::encode_part(value, encoded);
        }
        if encoded.len() > MAX_LABEL_BYTES {
            return Err(Cause::LabelsTooLong);
        }
        // A length prefix cannot continue a character, so the parts are valid if the whole is.
        let labels = LabelsRef::from_encoded(str::from_utf8(encoded).map_err(|_| Cause::NotUtf8)?);
        let name = labels.get(METRIC_NAME);
        if name.is_empty() {
            return Err(Cause::Unnamed);
        }
        let previous = self.entries.last().map(|entry| entry.metric);
        let metric = previous
            .filter(|metric| self.metrics[*metric] == name)
            .or_else(|| self.metrics.get_index_of(name));
        let metric = metric.unwrap_or_else(|| self.metrics.insert_full(name.to_owned()).0);

        let start = self.labels.len();
        self.labels.push_str(labels.encoded());
        self.samples.sort_from(first_sample);
        let samples = first_sample..self.sample_count();
        self.entries.push(Entry {
            hash: index::hash(labels),
            metric,
            labels: start..self.labels.len(),
            samples,
        });
        Ok(())
    }
}

#[inline]
fn decode_label(mut label: &[u8]) -> Result<Pair<'_>, Malformed> {
    let mut pair: Pair<'_> = (&[], &[]);
    while let Some(field) = next_field(&mut label)? {
        match field {
            (1, Field::Bytes(name)) => pair.0 = name,
            (2, Field::Bytes(value)) => pair.1 = value,
            (1 | 2, _) => return Err(WRONG_TYPE),
            _ => {}
        }
    }
    Ok(pair)
}

#[inline]
fn decode_sample(mut sample: &[u8]) -> Result<(Timestamp, f64), Malformed> {
    let (mut time, mut value) = (Timestamp::EPOCH, 0.0);
    while let Some(field) = next_field(&mut sample)? {
        match field {
            (1, Field::Fixed64(bits)) => value = f64::from_bits(bits),
            (2, Field::Varint(millis)) => time = Timestamp::from_millis(millis as i64),
            (1 | 2, _) => return Err(WRONG_TYPE),
            _ => {}
        }
    }
    Ok((time, value))
}

fn describe(pairs: &[Pair<'_>]) -> String {
    let text = String::from_utf8_lossy;
    let pairs: Vec<_> =
        pairs.iter().map(|(name, value)| format!("{}={:?}", text(name), text(value))).collect();
    format!("{{{}}}", pairs.join(", "))
}
