//! An exponential histogram as a native one.

use panewise_model::Timestamp;
use prost::Message;

use super::schema::{Buckets, Exponential};

const SCHEMAS: std::ops::RangeInclusive<i32> = -4..=8;
/// Prometheus gives every translated histogram this one.
const ZERO_THRESHOLD: f64 = 1e-128;

#[derive(Message)]
struct Native {
    #[prost(uint64, optional, tag = "1")]
    count: Option<u64>,
    #[prost(double, tag = "3")]
    sum: f64,
    #[prost(sint32, tag = "4")]
    schema: i32,
    #[prost(double, tag = "5")]
    zero_threshold: f64,
    #[prost(uint64, optional, tag = "6")]
    zero_count: Option<u64>,
    #[prost(message, optional, tag = "8")]
    negative_span: Option<BucketSpan>,
    #[prost(sint64, repeated, tag = "9")]
    negative_deltas: Vec<i64>,
    #[prost(message, optional, tag = "11")]
    positive_span: Option<BucketSpan>,
    #[prost(sint64, repeated, tag = "12")]
    positive_deltas: Vec<i64>,
    #[prost(int64, tag = "15")]
    millis: i64,
}

#[derive(Message)]
struct BucketSpan {
    #[prost(sint32, tag = "1")]
    offset: i32,
    #[prost(uint32, tag = "2")]
    length: u32,
}

/// Remote write's `Histogram` message; `None` if the point is coarser than any native histogram.
pub fn encode(point: &Exponential, time: Timestamp) -> Option<Vec<u8>> {
    let schema = Some(point.scale.min(*SCHEMAS.end())).filter(|schema| SCHEMAS.contains(schema))?;
    let halvings = (point.scale - schema).min(63);
    let (negative_span, negative_deltas) = side(point.negative.as_ref(), halvings);
    let (positive_span, positive_deltas) = side(point.positive.as_ref(), halvings);
    let native = Native {
        count: Some(point.count),
        sum: point.sum,
        schema,
        zero_threshold: ZERO_THRESHOLD,
        zero_count: Some(point.zero_count),
        negative_span,
        negative_deltas,
        positive_span,
        positive_deltas,
        millis: time.millis(),
    };
    Some(native.encode_to_vec())
}

fn side(buckets: Option<&Buckets>, halvings: i32) -> (Option<BucketSpan>, Vec<i64>) {
    let Some(buckets) = buckets.filter(|buckets| !buckets.bucket_counts.is_empty()) else {
        return (None, Vec::new());
    };
    // OpenTelemetry numbers a bucket by its lower bound, and Prometheus by its upper.
    let index = |position: usize| ((i64::from(buckets.offset) + position as i64) >> halvings) + 1;
    let first = index(0);
    let mut counts = vec![0_i64; (index(buckets.bucket_counts.len() - 1) - first + 1) as usize];
    for (position, count) in buckets.bucket_counts.iter().enumerate() {
        let merged = &mut counts[(index(position) - first) as usize];
        *merged = merged.saturating_add_unsigned(*count);
    }
    let deltas = counts.iter().scan(0, |last, count| Some(count - std::mem::replace(last, *count)));
    let offset = i32::try_from(first).unwrap_or(i32::MAX);
    (Some(BucketSpan { offset, length: counts.len() as u32 }), deltas.collect())
}
