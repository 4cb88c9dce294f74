//! The sum of some histograms.

use panewise_model::Statistic;
use serde::{Deserialize, Serialize};

use super::{Hint, Histogram, HistogramBuf, MixedSchemas, Note, Notes};
use crate::cell::Cell;
use crate::sum::Sum;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct HistogramSum {
    terms: u64,
    /// Buckets are counts, which add up well. The two totals may cancel or overflow.
    total: HistogramBuf,
    count: Sum,
    sum: Sum,
    saw_reset: bool,
    saw_no_reset: bool,
    notes: Notes,
}

impl HistogramSum {
    /// Keeps its memory.
    pub fn clear(&mut self) {
        self.total.clear_buckets();
        *self = Self { total: std::mem::take(&mut self.total), ..Self::default() };
    }

    pub fn add(&mut self, histogram: Histogram<'_>) {
        self.add_buckets(histogram);
        self.terms += 1;
        self.count.add(histogram.count);
        self.sum.add(histogram.sum);
        self.saw_reset |= histogram.hint == Hint::Reset;
        self.saw_no_reset |= histogram.hint == Hint::NotReset;
    }

    pub fn merge(&mut self, other: &Self) {
        if other.terms > 0 {
            self.add_buckets(other.total.borrowed());
            self.terms += other.terms;
            self.count.merge(&other.count);
            self.sum.merge(&other.sum);
            self.saw_reset |= other.saw_reset;
            self.saw_no_reset |= other.saw_no_reset;
            self.notes |= other.notes;
        }
    }

    fn add_buckets(&mut self, histogram: Histogram<'_>) {
        if self.terms == 0 {
            return self.total.assign(histogram);
        }
        match self.total.add(histogram) {
            Ok(reconciled) => self.notes.add_if(reconciled, Note::ReconciledInSum),
            Err(MixedSchemas) => self.notes |= Note::MixedSchemas.into(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.terms == 0
    }

    /// Writes the sum or the average to `out`. There is none with [`Note::MixedSchemas`].
    pub fn finish(&self, statistic: Statistic, out: &mut HistogramBuf) -> Notes {
        if self.notes.has(Note::MixedSchemas) {
            return Note::MixedSchemas.into();
        }
        out.assign(self.total.borrowed());
        if statistic == Statistic::Avg {
            out.divide(self.terms as f64);
        }
        if self.terms > 1 {
            [out.count, out.sum] = [self.count, self.sum].map(|mut total| total.finish(statistic));
        }
        let mut notes = self.notes;
        notes.add_if(self.saw_reset && self.saw_no_reset, Note::ResetsCollide);
        notes
    }

    pub fn heap_bytes(&self) -> usize {
        size_of::<Self>() + self.total.heap_bytes()
    }
}
