//! The samples that a query's answer depends on.

use panewise_engine::Leaf;
use panewise_model::{SeriesFunction, Source, Span, Steps, Timestamp};

use crate::tree::Reads;

pub struct Input<'a> {
    pub metric: &'a str,
    pub span: Span,
    /// The last instant of its first window.
    pub first_read: Timestamp,
    pub reads_stale_markers: bool,
}

impl Reads {
    /// `None` if some selector names no metric.
    pub fn inputs(&self, request: Steps) -> Option<Vec<Input<'_>>> {
        let mut inputs = Vec::new();
        for (leaf, timeline) in self.leaves.keys() {
            let Source::Metric(metric) = &leaf.source else { return None };
            inputs.extend(timeline.steps(request).ok()?.map(|steps| Input {
                metric,
                span: Leaf { aggregation: leaf, steps }.span(),
                first_read: leaf.window.at(steps.first).last(),
                reads_stale_markers:
                    leaf.per_series.is_some_and(SeriesFunction::reads_stale_markers),
            }));
        }
        for (selection, timeline) in self.selections.keys() {
            let Source::Metric(metric) = &selection.source else { return None };
            inputs.extend(timeline.steps(request).ok()?.map(|steps| Input {
                metric,
                span: selection.reach.span(steps, request),
                first_read: selection.reach.span(Steps::at(steps.first), request).last(),
                reads_stale_markers: true,
            }));
        }
        for read in &self.derived {
            if let Some(steps) = read.timeline.steps(request).ok()? {
                inputs.extend(read.reads.inputs(steps)?);
            }
        }
        Some(inputs)
    }
}
