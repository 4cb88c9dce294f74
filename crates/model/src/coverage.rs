//! Which stretches of time a view can vouch for.

use rangemap::RangeSet;
use serde::{Deserialize, Serialize};

use crate::{Span, Timestamp};

/// A set of instants, as disjoint spans.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spans(RangeSet<Timestamp>);

impl Spans {
    pub fn insert(&mut self, span: Span) {
        if !span.is_empty() {
            self.0.insert(span.into());
        }
    }

    pub fn remove(&mut self, span: Span) {
        if !span.is_empty() {
            self.0.remove(span.into());
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn overlaps(&self, span: Span) -> bool {
        !span.is_empty() && self.0.overlaps(&span.into())
    }

    /// The parts that lie inside `span`, in order.
    pub fn within(&self, span: Span) -> impl DoubleEndedIterator<Item = Span> + '_ {
        let parts = (!span.is_empty()).then(|| self.0.overlapping(span.start..span.end));
        parts.into_iter().flatten().map(move |part| Span::new(part.start, part.end).intersect(span))
    }

    /// The parts of `span` that lie outside, in order.
    pub fn gaps(&self, span: Span) -> Vec<Span> {
        let mut start = span.start;
        let ends = self.within(span).chain([Span::new(span.end, span.end)]);
        let gaps = ends.map(|part| Span::new(std::mem::replace(&mut start, part.end), part.start));
        gaps.filter(|gap| !gap.is_empty()).collect()
    }
}

impl FromIterator<Span> for Spans {
    fn from_iter<I: IntoIterator<Item = Span>>(spans: I) -> Self {
        Self(spans.into_iter().filter(|span| !span.is_empty()).map(Into::into).collect())
    }
}

/// A view's slots are missing, dirty or complete. Only complete slots are ever read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Coverage {
    missing: Spans,
    dirty: Spans,
}

impl Coverage {
    /// The coverage of a view that has consumed nothing of a source with data in `unread`.
    pub fn without(unread: Span) -> Self {
        Self { missing: Spans::from_iter([unread]), dirty: Spans::default() }
    }

    /// Slots in which no group is known.
    pub fn missing(&self) -> &Spans {
        &self.missing
    }

    /// Slots in which a late change has outdated some groups.
    pub fn dirty(&self) -> &Spans {
        &self.dirty
    }

    pub fn mark_missing(&mut self, span: Span) {
        self.dirty.remove(span);
        self.missing.insert(span);
    }

    /// Slots that are missing stay so.
    pub fn mark_dirty(&mut self, span: Span) {
        for known in self.missing.gaps(span) {
            self.dirty.insert(known);
        }
    }

    pub fn mark_complete(&mut self, span: Span) {
        self.missing.remove(span);
        self.dirty.remove(span);
    }

    pub fn is_complete(&self, span: Span) -> bool {
        !self.missing.overlaps(span) && !self.dirty.overlaps(span)
    }

    /// The parts of `span` that are missing or dirty.
    pub fn holes(&self, span: Span) -> Spans {
        self.missing.within(span).chain(self.dirty.within(span)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn span(start: i64, end: i64) -> Span {
        Span::new(Timestamp::from_secs(start), Timestamp::from_secs(end))
    }

    #[test]
    fn a_range_is_complete_only_between_its_fill_and_its_next_change() {
        let mut coverage = Coverage::without(Span::ALL);
        assert!(!coverage.is_complete(span(0, 10)));
        coverage.mark_complete(span(0, 30));
        coverage.mark_dirty(span(20, 40));
        assert_eq!(coverage.holes(span(-10, 50)).gaps(span(-10, 50)), [span(0, 20)]);
        assert_eq!(coverage.dirty().within(Span::ALL).collect::<Vec<_>>(), [span(20, 30)]);
    }
}
