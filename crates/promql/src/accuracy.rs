//! Decides how accurate each leaf must be for the query's result to keep its target.
//!
//! The walk follows only the operations that have a rule. A leaf with a use that it does not reach,
//! such as one below a comparison, stays exact.

use panewise_model::{Accuracy, Aggregation, Estimate, SeriesFunction, StateKind, Statistic};

use crate::tree::{
    Aggregator, Operator, Pointwise, Range, RangeFunction, RangeInput, Reads, Root, Scalar,
    SetOperator, Side, Vector,
};

/// Gives the leaves their accuracy, and returns whether a sketch could serve any.
pub fn assign(root: &Root, reads: &mut Reads, target: Accuracy) -> bool {
    let mut walk = Walk { reads, reached: vec![0; reads.leaves.len()] };
    let result = match root {
        Root::Scalar(scalar) => walk.scalar(scalar),
        Root::Vector(vector) => walk.vector(vector),
        Root::Range(range) => walk.range(range),
        Root::Text(_) => return false,
    };
    let (reached, mut any) = (walk.reached, false);
    let leaves = std::mem::take(&mut reads.leaves).into_iter().enumerate();
    reads.leaves.extend(leaves.map(|(position, ((mut leaf, timeline), uses))| {
        if reached[position] == uses {
            leaf.measures[0].accuracy = result.allows(position, target);
        }
        if takes_sketch(&leaf) {
            any = true;
        } else {
            leaf.measures[0].accuracy = Accuracy::Exact;
        }
        ((leaf, timeline), uses)
    }));
    any
}

fn takes_sketch(leaf: &Aggregation) -> bool {
    let measure = &leaf.measures[0];
    let by_series = leaf.per_series.and_then(|function| measure.pane_state(function));
    measure.state().is_sketch() || by_series.is_some_and(StateKind::is_sketch)
}

struct Walk<'a> {
    reads: &'a Reads,
    /// How many uses of each leaf it has come to.
    reached: Vec<usize>,
}

impl Walk<'_> {
    fn vector(&mut self, vector: &Vector) -> Estimate {
        match vector {
            Vector::Leaf(position, _) => self.leaf(*position),
            Vector::FromScalar(scalar) => self.scalar(scalar),
            Vector::Pinned(_, input)
            | Vector::WithoutName(input)
            | Vector::Relabel(_, input)
            | Vector::Sort(_, input, _)
            | Vector::Set(SetOperator::And | SetOperator::Unless, _, input, _) => {
                self.vector(input)
            }
            Vector::Set(SetOperator::Or, _, left, right) => {
                self.vector(left).or(self.vector(right))
            }
            Vector::Pointwise(Pointwise::Clamp { .. } | Pointwise::Negate, input) => {
                self.vector(input).scaled().signed(false)
            }
            Vector::Aggregate(Aggregator::Fold(statistic), _, input, _) => {
                folded(*statistic, self.vector(input))
            }
            // The leaf has already chosen its `k`, so this only sorts.
            Vector::Aggregate(Aggregator::First(..), _, input, _) if self.is_frequent(input) => {
                self.vector(input)
            }
            Vector::OverRange(RangeFunction::Fixed(SeriesFunction::OverTime(statistic)), range) => {
                folded(*statistic, self.range(range))
            }
            Vector::OverRange(RangeFunction::Fixed(SeriesFunction::Last), range) => {
                self.range(range)
            }
            Vector::WithScalar { operator, vector, scalar, scalar_side, site: _ } => {
                let (vector, scalar) = (self.vector(vector), self.scalar(scalar));
                match scalar_side {
                    Side::Left => arithmetic(*operator, scalar, vector),
                    Side::Right => arithmetic(*operator, vector, scalar),
                }
            }
            Vector::Matched(matching, left, right) => {
                arithmetic(matching.operator, self.vector(left), self.vector(right))
            }
            _ => Estimate::exact(false),
        }
    }

    fn is_frequent(&self, vector: &Vector) -> bool {
        match vector {
            Vector::Relabel(_, input) | Vector::Pinned(_, input) => self.is_frequent(input),
            Vector::Leaf(position, _) => {
                self.reads.leaves.get_index(*position).is_some_and(|((leaf, _), _)| {
                    matches!(leaf.measures[0].statistic, Statistic::Frequent(_))
                })
            }
            _ => false,
        }
    }

    fn scalar(&mut self, scalar: &Scalar) -> Estimate {
        match scalar {
            Scalar::Constant(value) => Estimate::exact(*value >= 0.0),
            Scalar::Only(input) => self.vector(input),
            Scalar::Binary(operator, left, right) => {
                arithmetic(*operator, self.scalar(left), self.scalar(right))
            }
            _ => Estimate::exact(false),
        }
    }

    fn range(&mut self, range: &Range) -> Estimate {
        match &range.input {
            RangeInput::Subquery { inner, .. } => self.vector(inner),
            RangeInput::Selection(_) => Estimate::exact(false),
        }
    }

    fn leaf(&mut self, position: usize) -> Estimate {
        let Some(((leaf, _), _)) = self.reads.leaves.get_index(position) else {
            return Estimate::exact(false);
        };
        self.reached[position] += 1;
        let statistic = leaf.measures[0].statistic;
        let is_count = matches!(statistic, Statistic::Count | Statistic::Distinct);
        match (leaf.per_series, statistic) {
            (Some(SeriesFunction::OverTime(Statistic::Quantile(_))), _) => {
                folded(statistic, Estimate::of(position, false))
            }
            (_, Statistic::Quantile(_) | Statistic::Distinct | Statistic::Frequent(_)) => {
                Estimate::of(position, is_count)
            }
            _ => Estimate::exact(is_count),
        }
    }
}

fn folded(statistic: Statistic, each: Estimate) -> Estimate {
    match statistic {
        Statistic::Value => each,
        Statistic::Min | Statistic::Max => each.extreme_of_many(),
        Statistic::Sum | Statistic::Avg => each.sum_of_many(),
        _ => each.opaque(),
    }
}

fn arithmetic(operator: Operator, left: Estimate, right: Estimate) -> Estimate {
    match operator {
        Operator::Add => left.plus(right),
        Operator::Multiply => left.times(right),
        Operator::Divide => left.over(right),
        _ => left.or(right).opaque(),
    }
}
