//! Compresses a run of histograms of one layout as columns of floats: one for each bucket.

use panewise_model::{Span, Timestamp};
use panewise_summary::{AnySamplesBuf, Hint, Histogram, HistogramBuf};

use super::codec::{put_column, take_column};
use super::packing::{put_signed, take_signed};

/// Writes as many of the histograms as suit one run, at least the first, and says how many.
pub fn encode(histograms: &[Histogram<'_>], into: &mut Vec<u8>) -> usize {
    let (count, keys) = run_of(histograms);
    let (first, run) = (histograms[0], &histograms[..count]);
    into.extend([first.schema as u8, first.is_gauge().into()]);
    put_signed(first.bounds.len() as i64, into);
    for float in [first.zero_threshold].iter().chain(first.bounds) {
        put_column(&[*float], into);
    }
    put_signed(keys.len() as i64, into);
    for (key, before) in keys.iter().zip([0].iter().chain(&keys)) {
        put_signed((key - before).into(), into);
    }

    let mut columns = vec![0.0; (keys.len() + 2) * count];
    for (row, histogram) in run.iter().enumerate() {
        (columns[row], columns[count + row]) = (histogram.count, histogram.sum);
        let mut column = 0;
        for (key, value) in histogram.entries() {
            column += keys[column..].iter().take_while(|other| **other < key).count();
            columns[(column + 2) * count + row] = value;
        }
    }
    columns.chunks(count).for_each(|column| put_column(column, into));
    count
}

/// How many of the first histograms make a run, and all their keys.
fn run_of(histograms: &[Histogram<'_>]) -> (usize, Vec<i32>) {
    let first = histograms[0];
    let (mut keys, mut fewest) = (first.keys.to_vec(), first.keys.len());
    for (position, pair) in histograms.windows(2).enumerate() {
        let next = pair[1];
        if !next.has_layout_of(first) || next.is_gauge() != first.is_gauge() {
            return (position + 1, keys);
        }
        if next.keys != pair[0].keys {
            let mut joined = [&keys, next.keys].concat();
            joined.sort();
            joined.dedup();
            fewest = fewest.min(next.keys.len());
            // The columns must not be mostly zeros.
            if joined.len() > 4 * fewest + 64 {
                return (position + 1, keys);
            }
            keys = joined;
        }
    }
    (histograms.len(), keys)
}

/// Appends the run's samples in `wanted`, given their times. Eight bytes must follow the run.
pub fn decode(
    mut bytes: &[u8],
    times: &[Timestamp],
    wanted: Span,
    out: &mut AnySamplesBuf,
) -> Option<()> {
    let bytes = &mut bytes;
    let schema = *bytes.split_off_first()? as i8;
    let hint = if *bytes.split_off_first()? == 0 { Hint::NotReset } else { Hint::Gauge };
    let mut bounds = Vec::new();
    for _ in 0..=take_signed(bytes)? {
        take_column(bytes, 1, &mut bounds)?;
    }
    let zero_threshold = *bounds.first()?;
    bounds.remove(0);
    let mut key = 0i32;
    let keys = (0..take_signed(bytes)?).map(|_| {
        key = key.wrapping_add(take_signed(bytes)? as i32);
        Some(key)
    });
    let keys: Vec<_> = keys.collect::<Option<_>>()?;
    let mut columns = Vec::with_capacity((keys.len() + 2) * times.len());
    for _ in 0..keys.len() + 2 {
        take_column(bytes, times.len(), &mut columns)?;
    }

    let mut histogram = HistogramBuf { schema, hint, zero_threshold, bounds, ..Default::default() };
    for (row, time) in times.iter().enumerate().filter(|(_, time)| wanted.contains(**time)) {
        let mut values = columns[row..].iter().step_by(times.len()).copied();
        (histogram.count, histogram.sum) = (values.next()?, values.next()?);
        histogram.keys.clone_from(&keys);
        histogram.counts.clear();
        histogram.counts.extend(values);
        histogram.drop_empty_buckets();
        out.push_histogram(*time, histogram.borrowed());
    }
    Some(())
}
