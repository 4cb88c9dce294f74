//! A native histogram as the API's JSON, and as the value of a label.

use panewise_summary::{Bucket, Histogram};

use crate::json::write_list;
use crate::number::{general, write_value};

pub fn write_histogram(histogram: Histogram<'_>, out: &mut Vec<u8>) {
    let quoted = |before: &[u8], value: f64, out: &mut Vec<u8>| {
        out.extend_from_slice(before);
        out.push(b'"');
        write_value(value, out);
        out.push(b'"');
    };
    quoted(br#"{"count":"#, histogram.count, out);
    quoted(br#","sum":"#, histogram.sum, out);
    if histogram.shown_entries().next().is_some() {
        out.extend_from_slice(br#","buckets":"#);
        write_list(*b"[]", histogram.shown_entries(), out, |(key, count), out| {
            let Bucket { lower, upper, holds_lower, holds_upper } = histogram.clipped_bucket(key);
            let opening = match (holds_lower, holds_upper) {
                (false, _) => b"[0,",
                (true, false) => b"[1,",
                (true, true) => b"[3,",
            };
            quoted(opening, lower, out);
            quoted(b",", upper, out);
            quoted(b",", count, out);
            out.push(b']');
        });
    }
    out.push(b'}');
}

/// Such as `{count:3, sum:2.5, [-0.001,0.001]:1, (1,2]:2}`.
pub fn spell(histogram: Histogram<'_>) -> String {
    let mut text = format!("{{count:{}, sum:{}", general(histogram.count), general(histogram.sum));
    for (key, count) in histogram.entries() {
        let Bucket { lower, upper, holds_lower, holds_upper } = histogram.bucket(key);
        let (open, close) =
            (if holds_lower { '[' } else { '(' }, if holds_upper { ']' } else { ')' });
        let [lower, upper, count] = [lower, upper, count].map(general);
        text += &format!(", {open}{lower},{upper}{close}:{count}");
    }
    text + "}"
}
