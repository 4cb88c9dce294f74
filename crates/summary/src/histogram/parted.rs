//! One series' samples, parted by type, with each reset among its histograms found once.

use std::ops::Range;

use panewise_model::Timestamp;

use super::{AnySamples, Hint, Histogram, Histograms};
use crate::{Samples, SamplesBuf, is_absent};

/// Reuses its buffers from one series to the next.
#[derive(Default)]
pub struct Parted {
    floats: SamplesBuf,
    handles: SamplesBuf,
    counts: Vec<f64>,
    resets: Vec<bool>,
    has_gauge: bool,
}

impl Parted {
    /// The floats and the histograms, without stale markers.
    pub fn of<'a>(&'a mut self, source: AnySamples<'a>) -> (Samples<'a>, Run<'a>) {
        self.floats.clear();
        self.handles.clear();
        self.counts.clear();
        self.resets.clear();
        self.has_gauge = false;
        let mut previous = None;
        for (time, value) in source.samples.iter().filter(|(_, value)| !is_absent(*value)) {
            let Some(histogram) = source.histograms.get(value) else {
                self.floats.push(time, value);
                continue;
            };
            self.handles.push(time, value);
            self.counts.push(histogram.count);
            self.resets.push(previous.is_some_and(|previous| histogram.follows_reset(previous)));
            self.has_gauge |= histogram.is_gauge();
            previous = Some(histogram);
        }
        let run = Run {
            times: &self.handles.times,
            counts: &self.counts,
            resets: &self.resets,
            handles: &self.handles.values,
            histograms: source.histograms,
            may_have_gauge: self.has_gauge,
        };
        (self.floats.borrowed(), run)
    }
}

/// Consecutive histograms of a series.
#[derive(Clone, Copy)]
pub struct Run<'a> {
    pub times: &'a [Timestamp],
    pub counts: &'a [f64],
    /// Whether each follows a reset. That of the first lies outside the run, and does not count.
    pub resets: &'a [bool],
    handles: &'a [f64],
    histograms: &'a Histograms,
    may_have_gauge: bool,
}

impl<'a> Run<'a> {
    pub fn len(self) -> usize {
        self.times.len()
    }

    pub fn is_empty(self) -> bool {
        self.times.is_empty()
    }

    pub fn samples(self) -> Samples<'a> {
        Samples { times: self.times, values: self.handles }
    }

    pub fn slice(self, range: Range<usize>) -> Self {
        let Samples { times, values: handles } = self.samples().slice(range.clone());
        Self {
            times,
            handles,
            counts: &self.counts[range.clone()],
            resets: &self.resets[range],
            ..self
        }
    }

    /// With the hint that its place in the run gives it.
    #[inline]
    pub fn get(self, position: usize) -> Histogram<'a> {
        let mut histogram = self.histograms.get(self.handles[position]).unwrap_or_default();
        if position > 0 && self.resets[position] && !histogram.is_gauge() {
            histogram.hint = Hint::Reset;
        }
        histogram
    }

    pub fn has_gauge(self) -> bool {
        self.may_have_gauge && (0..self.len()).any(|position| self.get(position).is_gauge())
    }
}
