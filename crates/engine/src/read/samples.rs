//! Reads samples as they were written, for what no aggregation expresses.

use panewise_model::{Labels, Span};
use panewise_summary::AnySamplesBuf;

use super::{MOST_VALUES, Selection, TOO_LARGE};
use crate::ReadError;
use crate::scan::{Extract, Member};
use crate::state::State;

#[derive(Default)]
pub struct PinnedSamples {
    /// By the members' groups.
    labels: Vec<Labels>,
    extracts: Vec<Extract<'static>>,
}

impl State {
    pub(super) fn pin_samples(
        &self,
        selection: &Selection<'_>,
    ) -> Result<PinnedSamples, ReadError> {
        let mut pinned = PinnedSamples::default();
        for metric in self.matching(selection.source, selection.filter) {
            let raw = self.raw_data(metric);
            let timeline = raw.timeline;
            if let Some(gap) = timeline.incomplete.within(selection.span).next() {
                return Err(ReadError::Incomplete {
                    metric: self.metric_name(metric),
                    gap,
                    nearest: Vec::new(),
                });
            }
            let (span, known) =
                (selection.span.intersect(timeline.retained()), pinned.labels.len());
            let mut member = |(series, labels): (u32, &Labels)| {
                pinned.labels.push(labels.clone());
                Member { series, group: pinned.labels.len() as u32 - 1 }
            };
            let members = raw
                .partitions()
                .map(|partition| {
                    partition.select(selection.filter, span).into_iter().map(&mut member).collect()
                })
                .collect();
            if pinned.labels.len() > known && span.overlaps(timeline.dropped()) {
                let what =
                    format!("the samples of {}{}", self.metric_name(metric), selection.filter);
                let time = selection.span.last();
                let first_in_head =
                    Span::new(selection.span.start, timeline.not_retained.end).length();
                return Err(ReadError::Unanswerable {
                    what,
                    time,
                    nearest: vec![time + first_in_head],
                });
            }
            pinned
                .extracts
                .extend(Extract::all(raw, members, &[span]).into_iter().map(Extract::detach));
        }
        Ok(pinned)
    }
}

impl PinnedSamples {
    pub fn decode(self) -> Result<Vec<(Labels, AnySamplesBuf)>, ReadError> {
        let (mut series, mut total) = (Vec::new(), 0);
        for extract in &self.extracts {
            extract.visit(|group, any| {
                let copy = any.to_buf();
                total += any.samples.len() + copy.histograms.weight();
                series.push((self.labels[group as usize].clone(), copy));
                if total > MOST_VALUES { Err(TOO_LARGE) } else { Ok(()) }
            })?;
        }
        series.sort_by(|(a, _), (b, _)| a.cmp(b));
        Ok(series)
    }
}
