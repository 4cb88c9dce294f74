//! What a cell knows of its histograms. It lies beside the cell's state, which sees only floats.

use panewise_model::{SeriesFunction, Span, StateKind, Statistic, Timestamp};
use serde::{Deserialize, Serialize};

use super::counter::HistogramCounter;
use super::parted::Run;
use super::sum::HistogramSum;
use super::{Histogram, HistogramBuf, Histograms, Note, Notes};
use crate::{ABSENT, is_absent};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct HistogramCell {
    count: u64,
    pub notes: Notes,
    /// Beside a value or a sum.
    sum: Option<Box<HistogramSum>>,
    counter: Option<Box<HistogramCounter>>,
}

/// Where finished histograms go.
pub struct Finisher<'a> {
    pub histograms: &'a mut Histograms,
    pub(super) scratch: HistogramBuf,
}

impl<'a> Finisher<'a> {
    pub fn new(histograms: &'a mut Histograms) -> Self {
        Self { histograms, scratch: HistogramBuf::default() }
    }

    pub(super) fn push_scratch(&mut self) -> f64 {
        self.histograms.push(self.scratch.borrowed())
    }
}

fn keeps_sum(kind: StateKind) -> bool {
    matches!(kind, StateKind::Value | StateKind::Sum)
}

impl HistogramCell {
    /// Keeps its memory.
    pub fn clear(&mut self) {
        (self.count, self.notes) = Default::default();
        self.sum.iter_mut().for_each(|sum| sum.clear());
        self.counter.iter_mut().for_each(|counter| counter.clear());
    }

    pub fn add(&mut self, kind: StateKind, histogram: Histogram<'_>) {
        self.count += 1;
        if keeps_sum(kind) {
            self.sum.get_or_insert_default().add(histogram);
        }
    }

    /// Takes histograms that are later than all it has seen.
    pub fn add_run(&mut self, kind: StateKind, run: Run<'_>) {
        self.count += run.len() as u64;
        if run.is_empty() {
        } else if kind == StateKind::Counter {
            self.counter.get_or_insert_default().add_run(run);
        } else if keeps_sum(kind) {
            let sum = self.sum.get_or_insert_default();
            (0..run.len()).for_each(|position| sum.add(run.get(position)));
        }
    }

    pub fn merge(&mut self, kind: StateKind, later: &Self) {
        self.notes |= later.notes;
        if later.count == 0 {
            return;
        }
        self.count += later.count;
        if let Some(sum) = later.sum.as_ref().filter(|_| keeps_sum(kind)) {
            self.sum.get_or_insert_default().merge(sum);
        }
        if let Some(counter) = &later.counter {
            self.counter.get_or_insert_default().merge(counter);
        }
    }

    /// Turns the statistic of the cell's floats into that of all its values.
    pub fn finish(&self, statistic: Statistic, value: &mut f64, out: &mut Finisher<'_>) -> Notes {
        let (mut notes, has_floats) = (self.notes, !is_absent(*value));
        match (statistic, &self.sum) {
            _ if self.count == 0 => {}
            (Statistic::Count, _) => {
                *value = self.count as f64 + if has_floats { *value } else { 0.0 };
                notes |= Note::Counted.into();
            }
            (Statistic::Value | Statistic::Sum | Statistic::Avg, Some(_)) if has_floats => {
                *value = ABSENT;
                notes |= Note::MixedTypes.into();
            }
            (Statistic::Value | Statistic::Sum | Statistic::Avg, Some(sum)) => {
                notes |= sum.finish(statistic, &mut out.scratch);
                if !notes.has(Note::MixedSchemas) {
                    *value = out.push_scratch();
                }
            }
            _ => {
                notes |= Note::Ignored.into();
                notes.add_if(has_floats, Note::IgnoredAmongFloats);
            }
        }
        notes
    }

    /// As [`Self::finish`], for a function with a pane state, given all of one series' `window`.
    pub fn apply(
        &self,
        function: SeriesFunction,
        window: Span,
        last_float: Option<Timestamp>,
        value: &mut f64,
        out: &mut Finisher<'_>,
    ) -> Notes {
        if let SeriesFunction::OverTime(statistic) = function {
            return self.finish(statistic, value, out);
        }
        let mut notes = Notes::default();
        let Some(counter) = &self.counter else { return notes };
        let Some((time, last)) = counter.last() else { return notes };
        if function == SeriesFunction::Last {
            if Some(time) > last_float {
                *value = out.histograms.push(last);
            }
        } else if last_float.is_some() {
            (*value, notes) = (ABSENT, Note::MixedTypes.into());
        } else if counter.apply(function, window, &mut out.scratch, &mut notes) {
            *value = out.push_scratch();
        }
        notes
    }

    pub fn heap_bytes(&self) -> usize {
        size_of::<Self>()
            + self.sum.as_ref().map_or(0, |sum| sum.heap_bytes())
            + self.counter.as_ref().map_or(0, |counter| counter.heap_bytes())
    }
}
