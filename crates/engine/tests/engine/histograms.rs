//! Native histograms, from the wire to the disk and back.

use panewise_engine::*;
use panewise_model::*;
use panewise_summary::{CUSTOM_SCHEMA, HistogramBuf, HistogramParts, InvalidHistogram};
use rand::prelude::*;

use crate::rig::*;

fn put(rig: &Rig, name: &str, samples: &[(Timestamp, HistogramBuf)]) -> Result<(), WriteError> {
    let mut request = WriteRequest::default();
    let samples: Vec<_> = samples.iter().map(|(time, value)| (*time, value.borrowed())).collect();
    request.push_histograms(&series(name), &samples);
    rig.write(Batch::from_remote_write(request.finish()).unwrap())
}

/// Neighbours mostly share a layout, and are integers if `style` is even.
fn any_histogram(style: u32, random: &mut StdRng) -> HistogramBuf {
    let unit = if style.is_multiple_of(2) { 1.0 } else { random.random() };
    let mut buckets = |indices: std::ops::Range<i32>| -> Vec<_> {
        indices.map(|index| (index, f64::from(random.random_range(0..4)) * unit)).collect()
    };
    let mut parts = match style % 3 {
        0 => HistogramParts {
            schema: CUSTOM_SCHEMA.into(),
            custom_bounds: vec![-1.0, 0.25, f64::from(style + 1)],
            positive: buckets(0..4),
            ..HistogramParts::default()
        },
        _ => HistogramParts {
            schema: style as i32 % 13 - 4,
            zero_threshold: 1e-128,
            zero_count: unit,
            positive: [buckets(-3..9), buckets(300..302)].concat(),
            negative: buckets(-1..2),
            is_gauge: style.is_multiple_of(5),
            ..HistogramParts::default()
        },
    };
    let counts = parts.positive.iter().chain(&parts.negative).map(|(_, count)| count);
    (parts.count, parts.sum) = (parts.zero_count + counts.sum::<f64>(), random.random());
    parts.build().unwrap()
}

#[test]
fn histograms_survive_in_any_order_and_repeats_are_told_from_conflicts() {
    let mut random = StdRng::seed_from_u64(1);
    let mut rig = Rig::new(Settings::default(), &[]);
    let samples: Vec<_> =
        (0..600).map(|n| (at(i64::from(n) * 10), any_histogram(n / 40, &mut random))).collect();
    let mut batches: Vec<_> = samples.chunks(15).collect();
    batches[..20].shuffle(&mut random);
    for (number, batch) in batches.into_iter().enumerate() {
        put(&rig, "a", batch).unwrap();
        rig.put("a", number as i64 * 150 + 5, 1.0).unwrap();
        match number % 7 {
            2 | 5 => rig.checkpoint().unwrap(),
            3 | 6 => rig.restart().unwrap(),
            _ => {}
        }
    }
    put(&rig, "a", &samples).unwrap();
    for (time, histogram) in samples.iter().step_by(23) {
        let mut other = histogram.clone();
        other.multiply(2.0);
        assert_eq!(cause(put(&rig, "a", &[(*time, other)])), Some(Cause::Conflict));
        assert_eq!(cause(rig.write(batch(&[(series("a"), *time, 1.0)]))), Some(Cause::Conflict));
    }
    assert_eq!(cause(put(&rig, "a", &[(at(5), samples[0].1.clone())])), Some(Cause::Conflict));
}

#[test]
fn an_invalid_histogram_is_refused_with_its_flaw() {
    let rig = Rig::new(Settings::default(), &[]);
    // Fields of the message: 0x08 count, 0x20 schema, 0x5a a span, 0x62 deltas, 0x82 0x01 bounds.
    for (message, flaw) in [
        (&[0x08, 3, 0x5a, 2, 0x10, 2, 0x62, 2, 2, 2][..], None),
        (&[0x08, 4, 0x5a, 2, 0x10, 2, 0x62, 2, 2, 2], Some(InvalidHistogram::Count)),
        (&[0x08, 3, 0x5a, 2, 0x10, 3, 0x62, 2, 2, 2], Some(InvalidHistogram::Spans)),
        (&[0x08, 3, 0x5a, 2, 0x10, 1, 0x62, 2, 2, 2], Some(InvalidHistogram::Spans)),
        (&[0x08, 1, 0x5a, 2, 0x10, 2, 0x62, 2, 4, 5], Some(InvalidHistogram::Negative)),
        (&[0x20, 9], Some(InvalidHistogram::Schema)),
        (&[0x20, 105, 0x08, 3, 0x5a, 2, 0x10, 2, 0x62, 2, 2, 2], Some(InvalidHistogram::Spans)),
        (&[0x20, 105, 0x82, 1, 8, 0, 0, 0, 0, 0, 0, 0xf0, 0x7f], Some(InvalidHistogram::Bounds)),
    ] {
        let field = |key: u8, bytes: &[u8]| [&[key, bytes.len() as u8], bytes].concat();
        let label = [field(0x0a, b"__name__"), field(0x12, b"m")].concat();
        let request = field(0x0a, &[field(0x0a, &label), field(0x22, message)].concat());
        let body = snap::raw::Encoder::new().compress_vec(&request).unwrap();
        let outcome = rig.write(Batch::from_remote_write(body.into()).unwrap());
        assert_eq!(cause(outcome), flaw.map(Cause::Histogram), "{message:x?}");
    }
}
