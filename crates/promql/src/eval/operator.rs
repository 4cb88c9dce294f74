//! Arithmetic and comparisons between rows.

use panewise_summary::{ABSENT, Histograms, is_absent};

use super::Evaluated;
use super::mixed_operator::MixedOperation;
use crate::annotation::Annotations;
use crate::matrix::Matrix;
use crate::syntax::Site;
use crate::tree::{Comparison, Kept, Operator, Side};

impl Operator {
    /// Replaces each float of `left` that is there; `right` must have a value at those places.
    pub fn apply(self, left: &mut [f64], right: &[f64]) {
        match self {
            Self::Add => combine(left, right, |a, b| a + b),
            Self::Subtract => combine(left, right, |a, b| a - b),
            Self::Multiply => combine(left, right, |a, b| a * b),
            Self::Divide => combine(left, right, |a, b| a / b),
            Self::Remainder => combine(left, right, |a, b| a % b),
            Self::Power => combine(left, right, f64::powf),
            Self::Atan2 => combine(left, right, f64::atan2),
            Self::Filter(comparison) => {
                comparison.apply(left, right, |value, holds| if holds { value } else { ABSENT });
            }
            Self::Test(comparison) => comparison.apply(left, right, |_, holds| f64::from(holds)),
            Self::Trim(_) => left.fill(ABSENT),
        }
    }

    pub(super) fn symbol(self) -> &'static str {
        match self {
            Self::Add => "+",
            Self::Subtract => "-",
            Self::Multiply => "*",
            Self::Divide => "/",
            Self::Remainder => "%",
            Self::Power => "^",
            Self::Atan2 => "atan2",
            Self::Trim(Kept::Below) => "</",
            Self::Trim(Kept::Above) => ">/",
            Self::Filter(comparison) | Self::Test(comparison) => match comparison {
                Comparison::Equal => "==",
                Comparison::NotEqual => "!=",
                Comparison::Less => "<",
                Comparison::LessOrEqual => "<=",
                Comparison::Greater => ">",
                Comparison::GreaterOrEqual => ">=",
            },
        }
    }

    pub(super) fn keeps_name(self) -> bool {
        matches!(self, Self::Filter(_) | Self::Trim(_))
    }

    pub(super) fn with_scalar(
        self,
        mut vector: Matrix,
        scalar: &[f64],
        side: Side,
        annotations: &mut Annotations,
        site: Site,
    ) -> Evaluated {
        if let (Side::Left, Self::Filter(comparison), true) =
            (side, self, vector.histograms.is_empty())
        {
            let mirrored = Self::Filter(comparison.mirrored());
            return mirrored.with_scalar(vector, scalar, Side::Right, annotations, site);
        }
        let histograms = std::mem::take(&mut vector.histograms);
        let mut operands = [&histograms, Histograms::NONE];
        operands.rotate_left(usize::from(side == Side::Left));
        let mut mixed = MixedOperation::new(self, operands, annotations, site);
        let mut apply = |left: &mut [f64], right: &[f64]| match &mut mixed {
            Some(mixed) => mixed.apply(left, right),
            None => {
                self.apply(left, right);
                Ok(())
            }
        };
        let mut right = Vec::new();
        for row in vector.rows_mut() {
            if side == Side::Right {
                apply(row, scalar)?;
                continue;
            }
            row.clone_into(&mut right);
            combine(row, scalar, |_, scalar| scalar);
            apply(row, &right)?;
            // A filter keeps the vector's value, whichever side that is on.
            if self.keeps_name() {
                combine(row, &right, |_, value| value);
            }
        }
        vector.histograms = mixed.map(|mixed| mixed.results).unwrap_or_default();
        if self.keeps_name() { Ok(vector) } else { vector.without_name() }
    }
}

impl Comparison {
    fn apply(self, left: &mut [f64], right: &[f64], outcome: impl Fn(f64, bool) -> f64) {
        match self {
            Self::Equal => combine(left, right, |a, b| outcome(a, a == b)),
            Self::NotEqual => combine(left, right, |a, b| outcome(a, a != b)),
            Self::Less => combine(left, right, |a, b| outcome(a, a < b)),
            Self::LessOrEqual => combine(left, right, |a, b| outcome(a, a <= b)),
            Self::Greater => combine(left, right, |a, b| outcome(a, a > b)),
            Self::GreaterOrEqual => combine(left, right, |a, b| outcome(a, a >= b)),
        }
    }

    /// The same comparison with its sides exchanged.
    fn mirrored(self) -> Self {
        match self {
            Self::Equal | Self::NotEqual => self,
            Self::Less => Self::Greater,
            Self::LessOrEqual => Self::GreaterOrEqual,
            Self::Greater => Self::Less,
            Self::GreaterOrEqual => Self::LessOrEqual,
        }
    }
}

#[inline]
fn combine(left: &mut [f64], right: &[f64], function: impl Fn(f64, f64) -> f64) {
    for (left, right) in left.iter_mut().zip(right) {
        *left = if is_absent(*left) { ABSENT } else { function(*left, *right) };
    }
}
