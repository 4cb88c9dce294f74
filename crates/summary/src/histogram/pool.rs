//! Many histograms end to end, and the handles that stand for them in columns of floats.

use std::ops::Range;

use panewise_model::{Span, Timestamp};

use super::{Histogram, HistogramIn};
use crate::{Samples, SamplesBuf};

/// The upper bits of a handle, which make it a signalling NaN: arithmetic never produces one.
const TAG: u64 = 0x7ff4;
const POSITION_BITS: u32 = 48;

#[inline]
pub fn is_histogram(value: f64) -> bool {
    value.to_bits() >> POSITION_BITS == TAG
}

/// For a float from outside: the plain NaN in place of one that could pass for a handle.
#[inline]
pub fn unlike_a_handle(value: f64) -> f64 {
    if is_histogram(value.abs()) { f64::NAN } else { value }
}

#[derive(Clone, Debug, Default)]
pub struct Histograms {
    entries: Vec<HistogramIn<Range<usize>, Range<usize>>>,
    keys: Vec<i32>,
    /// Counts and custom bounds.
    floats: Vec<f64>,
}

impl Histograms {
    pub const NONE: &Self = &Self { entries: Vec::new(), keys: Vec::new(), floats: Vec::new() };

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    #[inline]
    pub fn clear(&mut self) {
        self.entries.clear();
        self.keys.clear();
        self.floats.clear();
    }

    /// Returns its handle.
    pub fn push(&mut self, histogram: Histogram<'_>) -> f64 {
        // Neighbours mostly have the same buckets.
        let last = self.entries.last();
        let keys = store(&mut self.keys, histogram.keys, last.map(|last| &last.keys));
        let bounds = store(&mut self.floats, histogram.bounds, last.map(|last| &last.bounds));
        let counts = store(&mut self.floats, histogram.counts, None);
        self.entries.push(histogram.with(bounds, keys, counts));
        f64::from_bits(TAG << POSITION_BITS | (self.entries.len() - 1) as u64)
    }

    /// `None` for a float.
    #[inline]
    pub fn get(&self, value: f64) -> Option<Histogram<'_>> {
        let position = is_histogram(value).then(|| value.to_bits() ^ TAG << POSITION_BITS)?;
        let entry = self.entries.get(position as usize)?;
        let floats = |range: &Range<usize>| &self.floats[range.clone()];
        Some(entry.with(
            floats(&entry.bounds),
            &self.keys[entry.keys.clone()],
            floats(&entry.counts),
        ))
    }

    /// A float as it is, and for a handle into `source` that of a copy here.
    #[inline]
    pub fn adopt(&mut self, value: f64, source: &Self) -> f64 {
        source.get(value).map_or(value, |histogram| self.push(histogram))
    }

    #[inline]
    pub fn adopt_all(&mut self, values: &mut [f64], source: &Self) {
        if !source.is_empty() {
            values.iter_mut().for_each(|value| *value = self.adopt(*value, source));
        }
    }

    /// Its size, in floats.
    pub fn weight(&self) -> usize {
        (size_of_val(&self.entries[..]) + size_of_val(&self.keys[..])) / 8 + self.floats.len()
    }
}

fn store<T: Copy + PartialEq>(
    column: &mut Vec<T>,
    items: &[T],
    likely: Option<&Range<usize>>,
) -> Range<usize> {
    likely.filter(|range| column[(*range).clone()] == *items).cloned().unwrap_or_else(|| {
        column.extend_from_slice(items);
        column.len() - items.len()..column.len()
    })
}

/// Samples of either type.
#[derive(Clone, Copy, Debug)]
pub struct AnySamples<'a> {
    pub samples: Samples<'a>,
    /// What their handles stand for.
    pub histograms: &'a Histograms,
}

impl AnySamples<'_> {
    pub const NONE: Self = Self { samples: Samples::NONE, histograms: Histograms::NONE };

    #[inline]
    pub fn within(self, span: Span) -> Self {
        Self { samples: self.samples.within(span), ..self }
    }

    pub fn to_buf(self) -> AnySamplesBuf {
        let mut copy = AnySamplesBuf::default();
        copy.append(self);
        copy
    }

    #[inline]
    pub fn has_histograms(self) -> bool {
        !self.histograms.is_empty() && self.samples.values.iter().any(|value| is_histogram(*value))
    }
}

/// Owned [`AnySamples`].
#[derive(Clone, Debug, Default)]
pub struct AnySamplesBuf {
    pub samples: SamplesBuf,
    pub histograms: Histograms,
}

impl AnySamplesBuf {
    #[inline]
    pub fn borrowed(&self) -> AnySamples<'_> {
        AnySamples { samples: self.samples.borrowed(), histograms: &self.histograms }
    }

    #[inline]
    pub fn clear(&mut self) {
        self.samples.clear();
        self.histograms.clear();
    }

    pub fn push_histogram(&mut self, time: Timestamp, histogram: Histogram<'_>) {
        self.samples.push(time, self.histograms.push(histogram));
    }

    #[inline]
    pub fn append(&mut self, source: AnySamples<'_>) {
        let start = self.samples.values.len();
        self.samples.append(source.samples);
        self.histograms.adopt_all(&mut self.samples.values[start..], source.histograms);
    }
}
