//! The documents that one level sees of one index, and the leaf that reads them.

use std::collections::BTreeSet;

use panewise_model::{
    Aggregation, Bound, Bucket, Keys, Measure, Predicate, Source, Span, Statistic, Timestamp,
    Window,
};

use super::dimension::Dimension;
use crate::date::FARTHEST;
use crate::expr::{Expr, Op};
use crate::mapping::{Index, UNDATED};
use crate::value::Value;

#[derive(Clone)]
pub struct Scope<'a> {
    pub index: &'a Index,
    pub span: Span,
    pub tests: Vec<Expr>,
    /// Whether its leaf can still group by the model's buckets, of which a leaf has one.
    pub(super) takes_bucket: bool,
    pub(super) bucket: Option<Bucket>,
    /// One for each grouping above it.
    pub(super) dimensions: Vec<Dimension>,
}

pub struct Read {
    /// Its first measure counts documents.
    pub aggregation: Aggregation,
    pub is_needed: bool,
    pub(super) dimensions: Vec<Dimension>,
    /// Its rows belong to no bucket.
    pub(super) is_aside: bool,
}

impl<'a> Scope<'a> {
    pub fn whole(index: &'a Index) -> Self {
        Self {
            index,
            span: Span::ALL,
            tests: Vec::new(),
            takes_bucket: true,
            bucket: None,
            dimensions: Vec::new(),
        }
    }

    pub fn with_buckets(self, takes_bucket: bool) -> Self {
        Self { takes_bucket, ..self }
    }

    /// Bounds of the time column go into the span. `None` if no document can pass.
    pub fn narrowed(&self, test: Expr) -> Option<Self> {
        let (mut scope, time) = (self.clone(), self.index.time_field().map(|field| field.value()));
        for test in test.conjuncts() {
            match test {
                Expr::Constant(false) => return None,
                Expr::Compare(tested, op, Value::Integer(limit))
                    if Some(&*tested) == time.as_ref() =>
                {
                    let limit = limit.clamp((-FARTHEST).into(), FARTHEST.into()) as i64;
                    let [at, after] = [limit, limit + 1].map(Timestamp::from_millis);
                    scope.span = scope.span.intersect(match op {
                        Op::Equal => Span::new(at, after),
                        Op::Less => Span::before(at),
                        Op::AtMost => Span::before(after),
                        Op::Greater => Span::since(after),
                        Op::AtLeast => Span::since(at),
                    });
                    scope.require_time();
                }
                test => scope.tests.push(test),
            }
        }
        (!scope.span.is_empty()).then_some(scope)
    }

    /// Leaves out the documents whose place in time is only that of their arrival.
    pub(super) fn require_time(&mut self) {
        if self.index.time_field().is_some_and(|field| field.has_undated) {
            self.tests.push(Expr::Column(UNDATED.to_owned()).negated());
        }
    }

    pub(super) fn read(&self) -> Read {
        let bound =
            |time, absent| if time == absent { Bound::Absent } else { Bound::Absolute(time) };
        let keys: BTreeSet<_> = self.dimensions.iter().flat_map(Dimension::keys).cloned().collect();
        let aggregation = Aggregation {
            source: Source::Table(self.index.name.clone()),
            filter: self.tests.iter().map(Expr::predicate).collect(),
            window: Window {
                start: bound(self.span.start, Timestamp::MIN),
                end: bound(self.span.end, Timestamp::MAX),
            },
            bucket: self.bucket,
            per_series: None,
            keys: Keys::By(keys),
            measures: vec![Statistic::Count.into()],
        };
        Read { aggregation, is_needed: true, dimensions: self.dimensions.clone(), is_aside: false }
    }
}

impl Read {
    /// Its position among the measures.
    pub(super) fn measure(&mut self, measure: Measure) -> usize {
        let measures = &mut self.aggregation.measures;
        measures.iter().position(|known| *known == measure).unwrap_or_else(|| {
            measures.push(measure);
            measures.len() - 1
        })
    }

    /// Of the texts of its tests and keys.
    pub(super) fn bytes(&self) -> usize {
        let tests = self.aggregation.filter.predicates().filter_map(|test| match test {
            Predicate::Opaque { expression, .. } => Some(expression),
            Predicate::Key(..) | Predicate::Varies(_) => None,
        });
        let texts = tests.chain(self.dimensions.iter().flat_map(Dimension::keys));
        texts.map(|text| text.as_str().len()).sum::<usize>() + size_of_val(&self.dimensions[..])
    }

    pub(super) fn is_counted_by(&self, finer: &Self) -> bool {
        let (own, finer) = (&self.aggregation, &finer.aggregation);
        own.measures.len() == 1
            && (&own.source, &own.filter, own.window)
                == (&finer.source, &finer.filter, finer.window)
    }
}
