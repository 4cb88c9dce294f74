//! Arithmetic and comparisons between rows.

use panewise_summary::{ABSENT, is_absent};

use super::Evaluated;
use crate::matrix::Matrix;
use crate::tree::{Comparison, Operator, Side};

impl Operator {
    /// Replaces each value of `left` that is there; `right` must have a value at those places.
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
        }
    }

    pub(super) fn keeps_name(self) -> bool {
        matches!(self, Self::Filter(_))
    }

    pub(super) fn with_scalar(self, mut vector: Matrix, scalar: &[f64], side: Side) -> Evaluated {
        match (side, self) {
            (Side::Right, _) => vector.rows_mut().for_each(|row| self.apply(row, scalar)),
            // A filter keeps the vector's value, whichever side that is on.
            (Side::Left, Self::Filter(comparison)) => {
                let mirrored = Self::Filter(comparison.mirrored());
                vector.rows_mut().for_each(|row| mirrored.apply(row, scalar));
            }
            (Side::Left, _) => {
                let mut right = Vec::new();
                for row in vector.rows_mut() {
                    row.clone_into(&mut right);
                    combine(row, scalar, |_, scalar| scalar);
                    self.apply(row, &right);
                }
            }
        }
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
