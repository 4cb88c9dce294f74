//! What `rate`, `increase` and `delta` need to know of one series' histograms in a window.

use panewise_model::{SeriesFunction, Span, Statistic, Timestamp};
use serde::{Deserialize, Serialize};

use super::parted::Run;
use super::sum::HistogramSum;
use super::{Histogram, HistogramBuf, MixedSchemas, Note, Notes};
use crate::Samples;
use crate::cell::Cell;
use crate::counter::Counter;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct HistogramCounter {
    /// Of the histograms' counts, for their times and number.
    counts: Counter,
    first: HistogramBuf,
    last: HistogramBuf,
    /// If a reset follows the first histogram, the change is counted from this empty one instead,
    /// which has the buckets of the second. The layout of the first then does not matter.
    restart: Option<HistogramBuf>,
    /// The histograms just before each later reset.
    lost: HistogramSum,
    saw_gauge: bool,
}

impl HistogramCounter {
    /// Keeps its memory.
    pub fn clear(&mut self) {
        (self.counts, self.restart, self.saw_gauge) = (Counter::default(), None, false);
        self.lost.clear();
    }

    /// Takes histograms that are later than all it has seen.
    pub fn add_run(&mut self, run: Run<'_>) {
        let Some(last) = run.len().checked_sub(1) else { return };
        self.join(run.get(0));
        for position in (1..run.len()).filter(|position| run.resets[*position]) {
            if position == 1 && self.counts.len() == 0 {
                self.restart = Some(emptied(run.get(1)));
            } else {
                self.lost.add(run.get(position - 1));
            }
        }
        self.saw_gauge |= run.has_gauge();
        self.last.assign(run.get(last));
        self.counts.merge(&Counter::new(Samples { times: run.times, values: run.counts }, 0.0));
    }

    pub fn merge(&mut self, later: &Self) {
        if later.counts.len() == 0 {
            return;
        }
        self.join(later.first.borrowed());
        if self.counts.len() == 0 {
            self.restart.clone_from(&later.restart);
        } else if later.restart.is_some() {
            self.lost.add(later.first.borrowed());
        }
        self.lost.merge(&later.lost);
        self.saw_gauge |= later.saw_gauge;
        self.last.assign(later.last.borrowed());
        self.counts.merge(&later.counts);
    }

    /// Looks for a reset between what it has seen and the `next` histogram.
    fn join(&mut self, next: Histogram<'_>) {
        match self.counts.len() {
            0 => self.first.assign(next),
            _ if !next.follows_reset(self.last.borrowed()) => {}
            1 => self.restart = Some(emptied(next)),
            _ => self.lost.add(self.last.borrowed()),
        }
    }

    pub fn last(&self) -> Option<(Timestamp, Histogram<'_>)> {
        Some((self.counts.last_time()?, self.last.borrowed()))
    }

    /// Writes the function's value to `out`, and says whether there is one.
    pub fn apply(
        &self,
        function: SeriesFunction,
        window: Span,
        out: &mut HistogramBuf,
        notes: &mut Notes,
    ) -> bool {
        if self.counts.len() < 2 {
            return false;
        }
        let change = self.change(function != SeriesFunction::Delta, out, notes);
        notes.add_if(change.is_err(), Note::MixedSchemas);
        out.multiply(self.counts.stretch(function, window, out.count));
        change.is_ok()
    }

    fn change(
        &self,
        is_counter: bool,
        out: &mut HistogramBuf,
        notes: &mut Notes,
    ) -> Result<(), MixedSchemas> {
        notes.add_if(is_counter && self.saw_gauge, Note::NotCounter);
        let start = self.restart.as_ref().filter(|_| is_counter).unwrap_or(&self.first);
        out.assign(self.last.borrowed());
        notes.add_if(out.subtract(start.borrowed())?, Note::ReconciledInSubtraction);
        if !is_counter {
            notes.add_if(!self.first.is_gauge() || !self.last.is_gauge(), Note::NotGauge);
        } else if !self.lost.is_empty() {
            let mut lost = HistogramBuf::default();
            let of_lost = self.lost.finish(Statistic::Sum, &mut lost);
            if of_lost.has(Note::MixedSchemas) {
                return Err(MixedSchemas);
            }
            let reconciled = out.add(lost.borrowed())? || of_lost.has(Note::ReconciledInSum);
            notes.add_if(reconciled, Note::ReconciledInAddition);
        }
        Ok(())
    }

    pub fn heap_bytes(&self) -> usize {
        size_of::<Self>()
            + self.first.heap_bytes()
            + self.last.heap_bytes()
            + self.lost.heap_bytes()
    }
}

fn emptied(histogram: Histogram<'_>) -> HistogramBuf {
    let (schema, bounds) = (histogram.schema, histogram.bounds.to_vec());
    HistogramBuf { schema, bounds, ..HistogramBuf::default() }
}
