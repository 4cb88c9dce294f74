//! One series' samples, as two columns in time order.

use std::ops::Range;

use panewise_model::{Span, Timestamp};

/// Prometheus's stale marker, which in a column of results means "no value here".
///
/// It is a signalling NaN, so arithmetic never produces it.
pub const ABSENT: f64 = f64::from_bits(0x7ff0_0000_0000_0002);

#[inline]
pub fn is_absent(value: f64) -> bool {
    value.to_bits() == ABSENT.to_bits()
}

#[derive(Clone, Copy, Debug)]
pub struct Samples<'a> {
    pub times: &'a [Timestamp],
    pub values: &'a [f64],
}

impl<'a> Samples<'a> {
    pub const NONE: Self = Self { times: &[], values: &[] };

    #[inline]
    pub fn len(self) -> usize {
        self.times.len()
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.times.is_empty()
    }

    #[inline]
    pub fn slice(self, range: Range<usize>) -> Self {
        Self { times: &self.times[range.clone()], values: &self.values[range] }
    }

    #[inline]
    pub fn within(self, span: Span) -> Self {
        self.within_near_end(span, self.len())
    }

    /// Needs no search if they are the last ones, and about `likely_count` of them.
    #[inline]
    pub fn within_near_end(self, span: Span, likely_count: usize) -> Self {
        let end = seek(self.times, self.len(), span.end);
        let start = seek(self.times, end.saturating_sub(likely_count), span.start);
        self.slice(start..end.max(start))
    }

    pub fn iter(self) -> impl DoubleEndedIterator<Item = (Timestamp, f64)> + 'a {
        self.times.iter().copied().zip(self.values.iter().copied())
    }

    /// Without stale markers; copied into `buffer` only if there are some.
    #[inline]
    pub fn live(self, buffer: &'a mut SamplesBuf) -> Self {
        if !self.values.iter().fold(false, |found, value| found | is_absent(*value)) {
            return self;
        }
        buffer.clear();
        buffer.extend(self.iter().filter(|(_, value)| !is_absent(*value)));
        buffer.borrowed()
    }

    #[inline]
    pub(crate) fn cursor(self) -> Cursor<'a> {
        Cursor { times: self.times, start: 0, end: self.len() }
    }
}

/// Finds the positions of one window's samples after another. Quickest when they move forward.
pub(crate) struct Cursor<'a> {
    times: &'a [Timestamp],
    start: usize,
    end: usize,
}

impl Cursor<'_> {
    #[inline(always)]
    pub fn range(&mut self, window: Span) -> Range<usize> {
        self.start = seek(self.times, self.start, window.start);
        self.end = seek(self.times, self.end, window.end);
        self.start..self.end.max(self.start)
    }
}

/// The position of the first time at or after `target`, given a position that is likely near it.
#[inline(always)]
fn seek(times: &[Timestamp], near: usize, target: Timestamp) -> usize {
    let before = |at: usize| times.get(at).is_some_and(|time| *time < target);
    let at = near + usize::from(before(near));
    if !before(at) && (at == 0 || before(at - 1)) {
        return at;
    }
    times.partition_point(|time| *time < target)
}

/// Owned [`Samples`].
#[derive(Clone, Debug, Default)]
pub struct SamplesBuf {
    pub times: Vec<Timestamp>,
    pub values: Vec<f64>,
}

impl SamplesBuf {
    #[inline]
    pub fn borrowed(&self) -> Samples<'_> {
        Samples { times: &self.times, values: &self.values }
    }

    #[inline]
    pub fn clear(&mut self) {
        self.times.clear();
        self.values.clear();
    }

    #[inline]
    pub fn push(&mut self, time: Timestamp, value: f64) {
        self.times.push(time);
        self.values.push(value);
    }

    #[inline]
    pub fn append(&mut self, samples: Samples<'_>) {
        self.times.extend_from_slice(samples.times);
        self.values.extend_from_slice(samples.values);
    }

    /// Puts the samples from position `from` on in time order, keeping that of equal times.
    pub fn sort_from(&mut self, from: usize) {
        if self.times[from..].is_sorted() {
            return;
        }
        let mut pairs: Vec<_> = self.times.drain(from..).zip(self.values.drain(from..)).collect();
        pairs.sort_by_key(|(time, _)| *time);
        self.extend(pairs);
    }
}

impl Extend<(Timestamp, f64)> for SamplesBuf {
    fn extend<I: IntoIterator<Item = (Timestamp, f64)>>(&mut self, samples: I) {
        samples.into_iter().for_each(|(time, value)| self.push(time, value));
    }
}

impl FromIterator<(Timestamp, f64)> for SamplesBuf {
    fn from_iter<I: IntoIterator<Item = (Timestamp, f64)>>(samples: I) -> Self {
        let (times, values) = samples.into_iter().unzip();
        Self { times, values }
    }
}
