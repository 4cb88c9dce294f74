//! Runs the remainder of a query. Labels are resolved once a series, and loops run along rows.

mod aggregate;
mod classic;
mod derived;
mod fetch;
mod histogram;
mod leaf;
mod matching;
mod mixed_operator;
mod native;
mod operator;
mod pointwise;
mod range;
mod rank;
mod relabel;

use panewise_engine::{Answer, Deadline};
use panewise_model::{Labels, Steps};
use panewise_summary::{ABSENT, AnySamplesBuf, is_absent};

use crate::Failure;
use crate::annotation::{Annotation, Annotations};
use crate::matrix::Matrix;
use crate::syntax::Site;
use crate::timeline::At;
use crate::tree::{Order, Scalar, Vector};
use derived::DerivedParts;
use fetch::Fetched;
pub use leaf::matrix;

type Evaluated = Result<Matrix, Failure>;

/// One request, with all that it read from the engine.
pub struct Evaluation {
    request: Steps,
    leaves: Vec<Fetched<Answer>>,
    selections: Vec<Fetched<Vec<(Labels, AnySamplesBuf)>>>,
    derived: Vec<Option<DerivedParts>>,
    /// Whether some leaf was read from a sketch.
    pub approximate: bool,
    pub annotations: Annotations,
}

impl Evaluation {
    pub fn vector(&mut self, vector: &Vector, steps: Steps) -> Evaluated {
        Deadline::check();
        match vector {
            Vector::Leaf(position, syntax) => Ok(self.leaf(*position, syntax, steps)),
            Vector::Derived(position, unrecorded) => match self.derived[*position].take() {
                Some(parts) => parts.evaluate(unrecorded, steps, &mut self.annotations),
                None => Ok(Matrix::empty(steps.count)),
            },
            Vector::FromScalar(scalar) => self.scalar(scalar, steps).map(Matrix::unlabelled),
            Vector::Pinned(at, input) => self.pinned(*at, input, steps),
            Vector::WithoutName(input) => self.vector(input, steps).and_then(Matrix::without_name),
            Vector::Ones(input) => self.vector(input, steps).map(ones),
            Vector::Pointwise(function, input) => {
                self.vector(input, steps).and_then(|input| self.pointwise(function, input, steps))
            }
            Vector::OverRange(function, range) => self.over_range(function, range, steps),
            Vector::Aggregate(aggregator, keys, input, site) => self
                .vector(input, steps)
                .and_then(|input| self.aggregate(aggregator, keys, input, steps, *site)),
            Vector::WithScalar { operator, vector, scalar, scalar_side, site } => {
                self.vector(vector, steps).and_then(|vector| {
                    let scalar = self.scalar(scalar, steps)?;
                    operator.with_scalar(
                        vector,
                        &scalar,
                        *scalar_side,
                        &mut self.annotations,
                        *site,
                    )
                })
            }
            Vector::Matched(matching, left, right) => {
                self.both(left, right, steps, |left, right, notes| {
                    matching.apply(&left, &right, notes)
                })
            }
            Vector::Set(operator, on, left, right) => {
                self.both(left, right, steps, |left, right, _| operator.apply(on, left, right))
            }
            Vector::Histogram(estimate, input, site) => self
                .vector(input, steps)
                .and_then(|input| self.histogram(estimate, input, steps, *site)),
            Vector::Relabel(relabel, input) => {
                self.vector(input, steps).and_then(|input| relabel.apply(input))
            }
            Vector::Sort(order, input, site) => {
                self.vector(input, steps).map(|input| self.sort(*order, input, *site))
            }
            Vector::Absent(labels, input) => {
                self.vector(input, steps).map(|input| absent(labels, &input))
            }
        }
    }

    /// One value for each step, none of them absent.
    pub fn scalar(&mut self, scalar: &Scalar, steps: Steps) -> Result<Vec<f64>, Failure> {
        Ok(match scalar {
            Scalar::Constant(value) => vec![*value; steps.count],
            Scalar::Time => steps.times().map(|time| time.secs_f64()).collect(),
            Scalar::Only(input) => only(self.vector(input, steps)?),
            Scalar::Quantile(q, site) => {
                let values = self.scalar(q, steps)?;
                for same in values.chunk_by(|a, b| a.to_bits() == b.to_bits()) {
                    self.annotations.check_quantile(same[0], *site);
                }
                values
            }
            Scalar::Binary(operator, left, right) => {
                let mut values = self.scalar(left, steps)?;
                operator.apply(&mut values, &self.scalar(right, steps)?);
                values
            }
        })
    }

    fn both(
        &mut self,
        left: &Vector,
        right: &Vector,
        steps: Steps,
        combine: impl FnOnce(Matrix, Matrix, &mut Annotations) -> Evaluated,
    ) -> Evaluated {
        combine(self.vector(left, steps)?, self.vector(right, steps)?, &mut self.annotations)
    }

    fn sort(&mut self, order: Order, input: Matrix, site: Site) -> Matrix {
        if input.width > 1 {
            self.annotations.add(Annotation::SortInRange, site);
        }
        order.sort(input)
    }

    fn pinned(&mut self, at: At, input: &Vector, steps: Steps) -> Evaluated {
        let once = self.vector(input, Steps::at(at.time(self.request)))?;
        let mut repeated = Matrix::with_capacity(once.labels.len(), steps.count)?;
        for (labels, value) in once.labels.into_iter().zip(once.values) {
            repeated.push(labels)?.fill(value);
        }
        Ok(Matrix { histograms: once.histograms, ..repeated })
    }
}

fn ones(mut matrix: Matrix) -> Matrix {
    matrix.map(|_, _| 1.0);
    matrix
}

fn absent(labels: &Labels, input: &Matrix) -> Matrix {
    let present = input.presence(0..input.labels.len());
    let values = present.iter().map(|present| if *present { ABSENT } else { 1.0 }).collect();
    Matrix::of_floats(vec![labels.clone()], values, input.width)
}

/// At each step the one float there is, or NaN if there are none or several.
fn only(mut input: Matrix) -> Vec<f64> {
    input.drop_histograms();
    let mut found = vec![ABSENT; input.width];
    for row in input.rows() {
        for (found, value) in found.iter_mut().zip(row).filter(|(_, value)| !is_absent(**value)) {
            *found = if is_absent(*found) { *value } else { f64::NAN };
        }
    }
    found.into_iter().map(|value| if is_absent(value) { f64::NAN } else { value }).collect()
}
