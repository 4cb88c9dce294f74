//! The histograms of a column of cells. A column of floats pays one check for each run of cells.

use std::ops::Range;

use panewise_model::{SeriesFunction, Span, StateKind, Statistic};
use serde::{Deserialize, Serialize};

use super::cell::{Finisher, HistogramCell};
use super::parted::Parted;
use super::{AnySamples, Histograms, Notes};
use crate::{ABSENT, Cells, is_histogram};

/// By cell, up to the last that has seen a histogram or a note.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct HistogramColumn(Vec<HistogramCell>);

impl HistogramColumn {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    #[inline]
    pub fn truncate(&mut self, len: usize) {
        self.0.truncate(len);
    }

    fn cell(&mut self, position: usize) -> &mut HistogramCell {
        if position >= self.0.len() {
            self.0.resize_with(position + 1, HistogramCell::default);
        }
        &mut self.0[position]
    }

    #[inline]
    fn held(&self, range: Range<usize>) -> Range<usize> {
        range.start.min(self.0.len())..range.end.min(self.0.len())
    }

    #[inline]
    pub fn clear(&mut self, range: Range<usize>) {
        let held = self.held(range);
        self.0[held].iter_mut().for_each(HistogramCell::clear);
    }

    /// Merges each cell of `range` into the one that `place` gives for its position in the range.
    #[inline]
    pub fn merge(
        &mut self,
        kind: StateKind,
        source: &Self,
        range: Range<usize>,
        place: impl Fn(usize) -> usize,
    ) {
        for (position, later) in source.0[source.held(range)].iter().enumerate() {
            self.cell(place(position)).merge(kind, later);
        }
    }

    pub fn heap_bytes(&self) -> usize {
        self.0.iter().map(HistogramCell::heap_bytes).sum()
    }
}

impl Cells {
    /// Whether a finish has to be followed by that of its histograms.
    #[inline]
    pub fn has_histograms(&self) -> bool {
        !self.histograms.is_empty()
    }

    /// As [`Self::add_values`], for floats and handles into `histograms`.
    pub fn add_any_values(&mut self, at: usize, values: &[f64], histograms: &Histograms) {
        if histograms.is_empty() {
            return self.add_values(at, values);
        }
        let mut floats = [ABSENT; 64];
        for (at, values) in (at..).step_by(floats.len()).zip(values.chunks(floats.len())) {
            for ((position, value), float) in (at..).zip(values).zip(&mut floats) {
                *float = if is_histogram(*value) { ABSENT } else { *value };
                if let Some(histogram) = histograms.get(*value) {
                    self.histograms.cell(position).add(self.kind, histogram);
                }
            }
            self.add_values(at, &floats[..values.len()]);
        }
    }

    /// Keeps each of a per-series function's notes in its own cell, from `at` on.
    pub fn add_notes(&mut self, at: usize, notes: &[Notes]) {
        for (position, notes) in (at..).zip(notes).filter(|(_, notes)| !notes.is_empty()) {
            self.histograms.cell(position).notes |= notes.carried();
        }
    }

    /// As [`Self::add_samples`], for samples of either type, which may hold stale markers.
    pub fn add_any_samples(
        &mut self,
        at: usize,
        samples: AnySamples<'_>,
        windows: &[Span],
        parted: &mut Parted,
    ) {
        let (floats, histograms) = parted.of(samples);
        self.add_samples(at, floats, windows);
        let mut cursor = histograms.samples().cursor();
        for (position, window) in (at..).zip(windows) {
            let run = histograms.slice(cursor.range(*window));
            self.histograms.cell(position).add_run(self.kind, run);
        }
    }

    /// Takes the `values` that [`Self::finish`] gave, which are those of the floats alone.
    pub fn finish_histograms(
        &self,
        statistic: Statistic,
        values: &mut [f64],
        out: &mut Finisher<'_>,
    ) -> Notes {
        let cells = self.histograms.0.iter().zip(values);
        cells.fold(Notes::default(), |notes, (cell, value)| {
            notes | cell.finish(statistic, value, out)
        })
    }

    /// Likewise after [`Self::finish_panes`], with notes for each window.
    pub fn finish_histogram_panes(
        &self,
        function: SeriesFunction,
        windows: &[Span],
        values: &mut [f64],
        out: &mut Finisher<'_>,
    ) -> Vec<Notes> {
        let apply = |(at, cell): (usize, &HistogramCell)| {
            cell.apply(function, windows[at], self.last_time(at), &mut values[at], out)
        };
        self.histograms.0.iter().enumerate().map(apply).collect()
    }
}
