//! Turns a `WriteRequest` message into a batch. This runs for every sample that is ever stored.

use panewise_model::{Labels, LabelsRef, METRIC_NAME, Timestamp};
use panewise_summary::unlike_a_handle;

use super::batch::{Batch, Entry};
use super::fields::{Field, Malformed, next_field};
use super::histogram::HistogramDecoder;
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
    /// The batch's labels, not yet known to be UTF-8, and room for as many as the message can hold.
    labels: Vec<u8>,
    labels_end: usize,
    /// The metric of the last series, and its position in the batch.
    metric: (&'a [u8], usize),
    histogram: HistogramDecoder,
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
            labels: vec![0; length + length / 1024 + 64],
            labels_end: 0,
            metric: (&[], 0),
            histogram: HistogramDecoder::default(),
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
        self.labels.truncate(self.labels_end);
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

    #[inline]
    fn series(&mut self, series: &'a [u8]) -> Result<(), Malformed> {
        let first_sample = self.batch.sample_count();
        let (mut rest, mut written) = (series, Written::at(self.labels_end));
        while let Some(field) = next_field(&mut rest)? {
            match field {
                (1, Field::Bytes(label)) => {
                    written.push(decode_label(label)?, self.buffer, &mut self.labels)
                }
                (2, Field::Bytes(sample)) => {
                    let (time, value) = decode_sample(sample)?;
                    self.batch.samples.push(time, value);
                }
                (4, Field::Bytes(histogram)) => self.histogram(histogram, series)?,
                (1 | 2 | 4, _) => return Err(WRONG_TYPE),
                _ => {}
            }
        }
        if !written.ascending {
            written = self.write_sorted(series);
        }
        let count = self.batch.sample_count() - first_sample;
        if count > 0
            && let Err(cause) = self.add_entry(written, first_sample)
        {
            self.batch.invalid.add(count, cause, || describe(series));
        }
        Ok(())
    }

    #[inline(never)]
    fn histogram(&mut self, histogram: &[u8], series: &[u8]) -> Result<(), Malformed> {
        match self.histogram.decode(histogram, &mut self.batch.histograms)? {
            Ok((time, value)) => self.batch.samples.push(time, value),
            Err(flaw) => self.batch.invalid.add(1, Cause::Histogram(flaw), || describe(series)),
        }
        Ok(())
    }

    /// The protocol asks for sorted labels, but some senders do not sort them.
    #[inline(never)]
    fn write_sorted(&mut self, series: &'a [u8]) -> Written<'a> {
        let (mut pairs, mut written) = (pairs_of(series), Written::at(self.labels_end));
        pairs.sort_unstable();
        pairs.into_iter().for_each(|pair| written.push(pair, self.buffer, &mut self.labels));
        written
    }

    #[inline]
    fn add_entry(&mut self, written: Written<'a>, first_sample: usize) -> Result<(), Cause> {
        let (labels, name) = (self.labels_end..written.end, written.metric);
        let encoded = &self.labels[labels.clone()];
        if !written.ascending {
            return Err(Cause::BadLabelName);
        }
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
        self.labels_end = labels.end;
        self.batch.entries.push(Entry {
            hash: 0,
            metric: self.metric.1,
            labels,
            samples: first_sample..self.batch.sample_count(),
        });
        Ok(())
    }
}

/// The labels of one series, as far as they have been encoded.
struct Written<'a> {
    end: usize,
    last_name: &'a [u8],
    /// False also if a name is empty or repeated.
    ascending: bool,
    metric: &'a [u8],
}

impl<'a> Written<'a> {
    #[inline]
    fn at(end: usize) -> Self {
        Self { end, last_name: &[], ascending: true, metric: &[] }
    }

    /// The pair lies in `buffer`.
    #[inline(always)]
    fn push(&mut self, (name, value): Pair<'a>, buffer: &[u8], labels: &mut [u8]) {
        // The first bytes nearly always decide.
        self.ascending &= self.last_name.first() < name.first() || self.last_name < name;
        self.last_name = name;
        if !name.is_empty() && !value.is_empty() {
            let from = |part: &[u8]| &buffer[part.as_ptr().addr() - buffer.as_ptr().addr()..];
            self.end += Labels::encode_part(from(name), name.len(), &mut labels[self.end..]);
            self.end += Labels::encode_part(from(value), value.len(), &mut labels[self.end..]);
            if name == METRIC_NAME.as_bytes() {
                self.metric = value;
            }
        }
    }
}

/// Of a series that is known to decode.
fn pairs_of(mut series: &[u8]) -> Vec<Pair<'_>> {
    let fields = std::iter::from_fn(|| next_field(&mut series).ok()?);
    let label =
        |field| if let (1, Field::Bytes(label)) = field { decode_label(label).ok() } else { None };
    fields.filter_map(label).collect()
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
            (1, Field::Fixed64(bits)) => value = unlike_a_handle(f64::from_bits(bits)),
            (2, Field::Varint(millis)) => time = Timestamp::from_millis(millis as i64),
            (1 | 2, _) => return Err(WRONG_TYPE),
            _ => {}
        }
    }
    Ok((time, value))
}

#[cold]
fn describe(series: &[u8]) -> String {
    let pairs = pairs_of(series);
    let text = String::from_utf8_lossy;
    let pairs: Vec<_> =
        pairs.iter().map(|(name, value)| format!("{}={:?}", text(name), text(value))).collect();
    format!("{{{}}}", pairs.join(", "))
}
