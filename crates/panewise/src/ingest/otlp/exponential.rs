//! An exponential histogram as a native one.

use panewise_summary::{HistogramBuf, HistogramParts, InvalidHistogram};

use super::schema::{Buckets, Exponential};

/// Prometheus gives every translated histogram this one.
const ZERO_THRESHOLD: f64 = 1e-128;

pub fn to_native(point: &Exponential) -> Result<HistogramBuf, InvalidHistogram> {
    let parts = HistogramParts {
        count: point.count as f64,
        sum: point.sum,
        schema: point.scale,
        zero_threshold: ZERO_THRESHOLD,
        zero_count: point.zero_count as f64,
        positive: side(point.positive.as_ref()),
        negative: side(point.negative.as_ref()),
        ..HistogramParts::default()
    };
    parts.build()
}

/// OpenTelemetry numbers a bucket by its lower bound, and Prometheus by its upper.
fn side(buckets: Option<&Buckets>) -> Vec<(i32, f64)> {
    let Some(Buckets { offset, bucket_counts }) = buckets else { return Vec::new() };
    let used = (1..).zip(bucket_counts).filter(|(_, count)| **count > 0);
    used.map(|(position, count)| (offset.saturating_add(position), *count as f64)).collect()
}
