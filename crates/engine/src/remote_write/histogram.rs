//! The protocol's `Histogram` message. Decoding reuses one, so it allocates nothing for a sample.

use panewise_model::Timestamp;
use panewise_summary::{
    ABSENT, Histogram, HistogramBuf, HistogramParts, Histograms, InvalidHistogram, is_absent,
};
use prost::Message;

use super::fields::Malformed;

const MAX_MESSAGE_BYTES: usize = 1 << 20;
/// A bucket takes one byte in a request and twelve in memory.
const MAX_WEIGHT: usize = 64 << 20;
const GAUGE_HINT: i32 = 3;

/// An integer histogram has the integer counts and deltas, and a float histogram the others.
#[derive(Message)]
pub struct HistogramMessage {
    #[prost(uint64, tag = "1")]
    integer_count: u64,
    #[prost(double, optional, tag = "2")]
    float_count: Option<f64>,
    #[prost(double, optional, tag = "3")]
    sum: Option<f64>,
    #[prost(sint32, tag = "4")]
    schema: i32,
    #[prost(double, tag = "5")]
    zero_threshold: f64,
    #[prost(uint64, tag = "6")]
    integer_zero_count: u64,
    #[prost(double, optional, tag = "7")]
    float_zero_count: Option<f64>,
    #[prost(message, repeated, tag = "8")]
    negative_spans: Vec<BucketSpan>,
    #[prost(sint64, repeated, tag = "9")]
    negative_deltas: Vec<i64>,
    #[prost(double, repeated, tag = "10")]
    negative_counts: Vec<f64>,
    #[prost(message, repeated, tag = "11")]
    positive_spans: Vec<BucketSpan>,
    #[prost(sint64, repeated, tag = "12")]
    positive_deltas: Vec<i64>,
    #[prost(double, repeated, tag = "13")]
    positive_counts: Vec<f64>,
    #[prost(int32, tag = "14")]
    hint: i32,
    #[prost(int64, tag = "15")]
    millis: i64,
    #[prost(double, repeated, tag = "16")]
    custom_bounds: Vec<f64>,
}

/// Consecutive buckets, which start `offset` after the end of the span before.
#[derive(Message)]
struct BucketSpan {
    #[prost(sint32, tag = "1")]
    offset: i32,
    #[prost(uint32, tag = "2")]
    length: u32,
}

impl HistogramMessage {
    /// An integer histogram if that loses nothing, since it is several times shorter.
    pub fn new(time: Timestamp, histogram: Histogram<'_>) -> Self {
        let (negative_spans, negative_counts) = to_spans(histogram.negative());
        let (positive_spans, positive_counts) = to_spans(histogram.positive());
        let floats = Self {
            float_count: Some(histogram.count),
            sum: Some(histogram.sum),
            schema: histogram.schema.into(),
            zero_threshold: histogram.zero_threshold,
            float_zero_count: Some(histogram.zero_count()),
            negative_spans,
            negative_counts,
            positive_spans,
            positive_counts,
            hint: if histogram.is_gauge() { GAUGE_HINT } else { 0 },
            millis: time.millis(),
            custom_bounds: histogram.bounds.to_vec(),
            ..Self::default()
        };
        let whole = histogram.counts.iter().all(|count| *count > 0.0 && count.fract() == 0.0);
        let adds_up = histogram.counts.iter().sum::<f64>() == histogram.count;
        if !(whole && adds_up && histogram.count < 2f64.powi(53)) {
            return floats;
        }
        let deltas = |counts: &[f64]| {
            let before = std::iter::once(&0.0).chain(counts);
            counts.iter().zip(before).map(|(count, before)| (count - before) as i64).collect()
        };
        Self {
            integer_count: histogram.count as u64,
            integer_zero_count: histogram.zero_count() as u64,
            negative_deltas: deltas(&floats.negative_counts),
            positive_deltas: deltas(&floats.positive_counts),
            float_count: None,
            float_zero_count: None,
            negative_counts: Vec::new(),
            positive_counts: Vec::new(),
            ..floats
        }
    }

    fn describe(&self, parts: &mut HistogramParts) -> Result<(), InvalidHistogram> {
        parts.count = self.float_count.unwrap_or(self.integer_count as f64);
        parts.sum = self.sum.unwrap_or_default();
        parts.is_gauge = self.hint == GAUGE_HINT;
        parts.schema = self.schema;
        parts.zero_threshold = self.zero_threshold;
        parts.zero_count = self.float_zero_count.unwrap_or(self.integer_zero_count as f64);
        parts.custom_bounds.clone_from(&self.custom_bounds);
        let mut total = i128::from(self.integer_zero_count);
        for (spans, deltas, counts, buckets) in [
            (
                &self.negative_spans,
                &self.negative_deltas,
                &self.negative_counts,
                &mut parts.negative,
            ),
            (
                &self.positive_spans,
                &self.positive_deltas,
                &self.positive_counts,
                &mut parts.positive,
            ),
        ] {
            if self.float_count.is_some() {
                from_spans(spans, counts.iter().copied(), buckets)?;
                continue;
            }
            let mut count = 0i64;
            let counts = deltas.iter().map(|delta| {
                count = count.wrapping_add(*delta);
                total += i128::from(count);
                count as f64
            });
            from_spans(spans, counts, buckets)?;
        }
        // An observed NaN is in the count and the sum, but in no bucket.
        let unplaced = i128::from(self.integer_count) - total;
        let adds_up = unplaced == 0 || unplaced > 0 && parts.sum.is_nan();
        if adds_up || self.float_count.is_some() { Ok(()) } else { Err(InvalidHistogram::Count) }
    }
}

fn to_spans(buckets: impl Iterator<Item = (i32, f64)>) -> (Vec<BucketSpan>, Vec<f64>) {
    let (mut spans, mut counts, mut end) = (Vec::<BucketSpan>::new(), Vec::new(), 0);
    for (index, count) in buckets {
        match spans.last_mut() {
            Some(span) if index == end => span.length += 1,
            _ => spans.push(BucketSpan { offset: index - end, length: 1 }),
        }
        end = index + 1;
        counts.push(count);
    }
    (spans, counts)
}

fn from_spans(
    spans: &[BucketSpan],
    mut counts: impl Iterator<Item = f64>,
    buckets: &mut Vec<(i32, f64)>,
) -> Result<(), InvalidHistogram> {
    buckets.clear();
    let mut index = 0i64;
    for span in spans {
        index += i64::from(span.offset);
        for _ in 0..span.length {
            let bucket = i32::try_from(index).ok().zip(counts.next());
            buckets.push(bucket.ok_or(InvalidHistogram::Spans)?);
            index += 1;
        }
    }
    counts.next().map_or(Ok(()), |_| Err(InvalidHistogram::Spans))
}

#[derive(Default)]
pub struct HistogramDecoder {
    message: HistogramMessage,
    parts: HistogramParts,
    histogram: HistogramBuf,
}

impl HistogramDecoder {
    /// A sample whose value is a handle into `histograms` or a stale marker, or why there is none.
    pub fn decode(
        &mut self,
        bytes: &[u8],
        histograms: &mut Histograms,
    ) -> Result<Result<(Timestamp, f64), InvalidHistogram>, Malformed> {
        if histograms.weight() > MAX_WEIGHT {
            return Err(Malformed("its histograms take more than 512 MiB once decoded"));
        }
        if bytes.len() > MAX_MESSAGE_BYTES {
            return Ok(Err(InvalidHistogram::TooLarge));
        }
        self.message.clear();
        self.message.merge(bytes).map_err(|_| Malformed("a histogram is not valid protobuf"))?;
        let time = Timestamp::from_millis(self.message.millis);
        if self.message.sum.is_some_and(is_absent) {
            return Ok(Ok((time, ABSENT)));
        }
        let described = self.message.describe(&mut self.parts);
        let built = described.and_then(|()| self.parts.build_into(&mut self.histogram));
        Ok(built.map(|()| (time, histograms.push(self.histogram.borrowed()))))
    }
}
