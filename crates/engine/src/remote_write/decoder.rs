//! Turns a `WriteRequest` message into a batch. This runs for every sample that is ever stored.

use panewise_model::{Labels, LabelsRef, METRIC_NAME, Timestamp};

use super::batch::{Batch, Entry};
use super::fields::{Field, Malformed, next_field};
use crate::{Cause, index};

const MAX_LABEL_BYTES: usize = 256 << 10;
/// Senders spend at least about this on a series; it only sizes buffers.
const USUAL_SERIES_BYTES: usize = 96;
const WRONG_TYPE: Malformed = Malformed("a protobuf field has the wrong type");

type Pair<'a> = (&'a [u8], &'a [u8]);

pub struct Decoder<'a> {
    /// The message, and whatever follows it.
    buffer: &'a [u8],
    length: usize,
    /// Labels are checked all at once. Only if that fails is it worth finding the series at fault.
    checks_each_series: bool,
    batch: Batch,
    /// The batch's labels, not yet known to be UTF-8.
    labels: Vec<u8>,
    /// Those of the current series.
    pairs: Vec<Pair<'a>>,
    /// The metric of the last series, and its position in the batch.
    metric: (&'a [u8], usize),
}

impl<'a> Decoder<'a> {
    pub fn new(buffer: &'a [u8], length: usize) -> Self {
        let (mut batch, series) = (Batch::default(), length.min(1 << 20) / USUAL_SERIES_BYTES);
        batch.entries.reserve(series);
        batch.samples.times.reserve(series);
        batch.samples.values.reserve(series);
        Self {
            buffer,
            length,
            checks_each_series: false,
            batch,
            labels: Vec::with_capacity(length.min(1 << 20)),
            pairs: Vec::new(),
            metric: (&[], 0),
        }
    }

    pub fn run(mut self) -> Result<Batch, Malformed> {
        let mut request = &self.buffer[..self.length];
        while let Some(field) = next_field(&mut request)? {
            match field {
                (1, Field::Bytes(series)) => self.series(series)?,
                (1, _) => return Err(WRONG_TYPE),
                // Version 2.0 uses only these, and would otherwise pass for an empty request.
                (4 | 5, _) => return Err(Malformed("it has the fields of remote write 2.0")),
                _ => {}
            }
        }
        // A length prefix cannot continue a character, so the parts are valid if the whole is.
        match String::from_utf8(self.labels) {
            Ok(labels) => {
                for entry in &mut self.batch.entries {
                    entry.hash =
                        index::hash(LabelsRef::from_encoded(&labels[entry.labels.clone()]));
                }
                Ok(Batch { labels, ..self.batch })
            }
            Err(_) if self.checks_each_series => Err(Malformed("a label is not UTF-8")),
            Err(_) => {
                Self { checks_each_series: true, ..Self::new(self.buffer, self.length) }.run()
            }
        }
    }

    fn series(&mut self, mut series: &'a [u8]) -> Result<(), Malformed> {
        self.pairs.clear();
        let (first_sample, first_byte) = (self.batch.sample_count(), self.labels.len());
        let mut histograms = 0;
        while let Some(field) = next_field(&mut series)? {
            match field {
                (1, Field::Bytes(label)) => self.pairs.push(decode_label(label)?),
                (2, Field::Bytes(sample)) => {
                    let (time, value) = decode_sample(sample)?;
                    self.batch.samples.push(time, value);
                }
                (1 | 2, _) => return Err(WRONG_TYPE),
                (4, _) => histograms += 1,
                _ => {}
            }
        }
        let count = self.batch.sample_count() - first_sample;
        if count > 0
            && let Err(cause) = self.add_entry(first_sample)
        {
            self.labels.truncate(first_byte);
            self.batch.invalid.add(count, cause, || describe(&self.pairs));
        }
        self.batch.invalid.add(histograms, Cause::NativeHistogram, || describe(&self.pairs));
        Ok(())
    }

    fn add_entry(&mut self, first_sample: usize) -> Result<(), Cause> {
        if !has_ascending_names(&self.pairs) {
            self.pairs.sort_unstable();
            has_ascending_names(&self.pairs).then_some(()).ok_or(Cause::BadLabelName)?;
        }
        // As a local, its length stays in a register.
        let mut labels = std::mem::take(&mut self.labels);
        let (start, mut name) = (labels.len(), &[][..]);
        let from = |part: &[u8]| &self.buffer[part.as_ptr().addr() - self.buffer.as_ptr().addr()..];
        for (label, value) in self.pairs.iter().copied().filter(|(_, value)| !value.is_empty()) {
            Labels::encode_part(from(label), label.len(), &mut labels);
            Labels::encode_part(from(value), value.len(), &mut labels);
            if name.is_empty() && label == METRIC_NAME.as_bytes() {
                name = value;
            }
        }
        self.labels = labels;
        let encoded = &self.labels[start..];
        if encoded.len() > MAX_LABEL_BYTES {
            return Err(Cause::LabelsTooLong);
        }
        if self.checks_each_series && str::from_utf8(encoded).is_err() {
            return Err(Cause::NotUtf8);
        }
        if name.is_empty() {
            return Err(Cause::Unnamed);
        }
        if name != self.metric.0 {
            let (text, metrics) = (String::from_utf8_lossy(name), &mut self.batch.metrics);
            self.metric = (
                name,
                metrics
                    .get_index_of(&*text)
                    .unwrap_or_else(|| metrics.insert_full(text.into_owned()).0),
            );
        }
        if self.batch.sample_count() > first_sample + 1 {
            self.batch.samples.sort_from(first_sample);
        }
        self.batch.entries.push(Entry {
            hash: 0,
            metric: self.metric.1,
            labels: start..self.labels.len(),
            samples: first_sample..self.batch.sample_count(),
        });
        Ok(())
    }
}

/// False also if a name is empty. The first bytes nearly always decide.
#[inline]
fn has_ascending_names(pairs: &[Pair<'_>]) -> bool {
    let mut previous = &[][..];
    pairs.iter().all(|(name, _)| {
        let earlier = std::mem::replace(&mut previous, name);
        earlier.first() < name.first() || earlier < *name
    })
}

#[inline(always)]
fn decode_label(mut label: &[u8]) -> Result<Pair<'_>, Malformed> {
    // As every sender writes a short one: the name's field, then the value's.
    if let [0x0a, length @ 0..0x80, rest @ ..] = label
        && let Some((name, [0x12, length @ 0..0x80, value @ ..])) =
            rest.split_at_checked(usize::from(*length))
        && value.len() == usize::from(*length)
    {
        return Ok((name, value));
    }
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

#[cold]
fn describe(pairs: &[Pair<'_>]) -> String {
    let text = String::from_utf8_lossy;
    let pairs: Vec<_> =
        pairs.iter().map(|(name, value)| format!("{}={:?}", text(name), text(value))).collect();
    format!("{{{}}}", pairs.join(", "))
}
