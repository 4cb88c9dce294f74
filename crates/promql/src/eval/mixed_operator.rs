//! Operators between rows that may hold native histograms.

use panewise_summary::{ABSENT, Histogram, HistogramBuf, Histograms, MixedSchemas, is_absent};

use super::native::trim;
use crate::Failure;
use crate::annotation::{Annotation, Annotations, Info};
use crate::matrix::check_size;
use crate::syntax::Site;
use crate::tree::{Comparison, Operator};

/// One operator's work on the rows of two operands.
pub struct MixedOperation<'a> {
    operator: Operator,
    /// What the handles of the left and of the right rows stand for.
    operands: [&'a Histograms; 2],
    annotations: &'a mut Annotations,
    site: Site,
    scratch: HistogramBuf,
    pub results: Histograms,
}

impl<'a> MixedOperation<'a> {
    /// `None` where the loops over floats will do.
    pub fn new(
        operator: Operator,
        operands: [&'a Histograms; 2],
        annotations: &'a mut Annotations,
        site: Site,
    ) -> Option<Self> {
        let only_floats = operands.iter().all(|histograms| histograms.is_empty());
        let (scratch, results) = Default::default();
        (!only_floats || matches!(operator, Operator::Trim(_))).then_some(Self {
            operator,
            operands,
            annotations,
            site,
            scratch,
            results,
        })
    }

    /// As [`Operator::apply`]. The handles that it writes are those of [`Self::results`].
    pub fn apply(&mut self, left: &mut [f64], right: &[f64]) -> Result<(), Failure> {
        for (left, right) in left.iter_mut().zip(right).filter(|(left, _)| !is_absent(**left)) {
            *left = self.combine(*left, *right);
        }
        check_size(self.results.weight(), 1)
    }

    fn combine(&mut self, left: f64, right: f64) -> f64 {
        use Operator::{Add, Divide, Filter, Multiply, Subtract, Test, Trim};
        let histograms = (self.operands[0].get(left), self.operands[1].get(right));
        match (self.operator, histograms) {
            (Multiply, (Some(histogram), None)) => {
                self.scaled(histogram, right, HistogramBuf::multiply)
            }
            (Multiply, (None, Some(histogram))) => {
                self.scaled(histogram, left, HistogramBuf::multiply)
            }
            (Divide, (Some(histogram), None)) => {
                self.scaled(histogram, right, HistogramBuf::divide)
            }
            (Trim(kept), (Some(histogram), None)) => {
                trim(histogram, kept, right, &mut self.scratch);
                self.results.push(self.scratch.borrowed())
            }
            (Add | Subtract, (Some(left), Some(right))) => self.sum(left, right),
            (Filter(comparison) | Test(comparison), (Some(left), Some(right)))
                if matches!(comparison, Comparison::Equal | Comparison::NotEqual) =>
            {
                match left.is_same(right) == matches!(comparison, Comparison::Equal) {
                    holds if matches!(self.operator, Test(_)) => holds.into(),
                    true => self.results.push(left),
                    false => ABSENT,
                }
            }
            (operator, (None, None)) if !matches!(operator, Trim(_)) => {
                let mut value = [left];
                operator.apply(&mut value, &[right]);
                value[0]
            }
            (operator, (left, right)) => {
                let [left, right] = [left, right].map(|side| side.map_or("float", |_| "histogram"));
                self.annotations.add(Info::WrongTypes(left, operator.symbol(), right), self.site);
                ABSENT
            }
        }
    }

    fn scaled(
        &mut self,
        histogram: Histogram<'_>,
        by: f64,
        scale: fn(&mut HistogramBuf, f64),
    ) -> f64 {
        self.scratch.assign(histogram);
        scale(&mut self.scratch, by);
        self.results.push(self.scratch.borrowed())
    }

    fn sum(&mut self, left: Histogram<'_>, right: Histogram<'_>) -> f64 {
        self.scratch.assign(left);
        let (outcome, name) = match self.operator {
            Operator::Add => (self.scratch.add(right), "addition"),
            _ => (self.scratch.subtract(right), "subtraction"),
        };
        let mut annotate = |annotation: Annotation| self.annotations.add(annotation, self.site);
        match outcome {
            Ok(true) => annotate(Info::Reconciled(name).into()),
            Ok(false) => {}
            Err(MixedSchemas) => {
                annotate(Annotation::MixedSchemasInOperator(self.operator.symbol()));
                return ABSENT;
            }
        }
        if left.hint.contradicts(right.hint) {
            annotate(Annotation::ResetsCollide(name));
        }
        self.results.push(self.scratch.borrowed())
    }
}
