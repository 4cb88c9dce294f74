//! A lowered query: what it reads from the engine, and the typed remainder above that.

use std::sync::Arc;

use indexmap::IndexMap;
use panewise_model::{
    Aggregation, Duration, Filter, Key, Keys, Labels, SeriesFunction, SharedRegex, Source,
    Statistic,
};

use crate::annotation::Annotations;
use crate::syntax::Site;
use crate::timeline::{At, Reach, Timeline};

/// The distinct reads of a query, each with the number of places that use it.
#[derive(Clone, Debug, Default)]
pub struct Reads {
    pub leaves: IndexMap<(Aggregation, Timeline), usize>,
    pub selections: IndexMap<(RawSelection, Timeline), usize>,
    pub derived: Vec<DerivedRead>,
    /// Those that hold whatever is read.
    pub annotations: Annotations,
}

#[derive(Clone, Debug)]
pub struct DerivedRead {
    pub aggregation: Aggregation,
    pub timeline: Timeline,
    /// What the steps that no view holds are evaluated from.
    pub reads: Reads,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RawSelection {
    pub source: Source,
    pub filter: Filter,
    pub reach: Reach,
}

#[derive(Debug)]
pub enum Root {
    Scalar(Scalar),
    Vector(Vector),
    Range(Range),
    Text(String),
}

#[derive(Debug)]
pub enum Scalar {
    Constant(f64),
    Time,
    /// The value of a vector's only element.
    Only(Box<Vector>),
    /// A parameter that should lie between 0 and 1.
    Quantile(Box<Scalar>, Site),
    Binary(Operator, Box<Scalar>, Box<Scalar>),
}

#[derive(Debug)]
pub enum Vector {
    /// A position in [`Reads::leaves`].
    Leaf(usize, Box<LeafSyntax>),
    /// A position in [`Reads::derived`], and the same aggregation over that one's own reads.
    Derived(usize, Box<Vector>),
    FromScalar(Scalar),
    /// Evaluated once, and repeated at every step.
    Pinned(At, Box<Vector>),
    WithoutName(Box<Vector>),
    /// 1 wherever there is a value.
    Ones(Box<Vector>),
    Pointwise(Pointwise, Box<Vector>),
    OverRange(RangeFunction, Range),
    Aggregate(Aggregator, Keys, Box<Vector>, Site),
    WithScalar {
        operator: Operator,
        vector: Box<Vector>,
        scalar: Scalar,
        scalar_side: Side,
        site: Site,
    },
    Matched(Matching, Box<Vector>, Box<Vector>),
    Set(SetOperator, Keys, Box<Vector>, Box<Vector>),
    Histogram(Estimate, Box<Vector>, Site),
    Relabel(Relabel, Box<Vector>),
    Sort(Order, Box<Vector>, Site),
    Absent(Labels, Box<Vector>),
}

/// How a leaf was written, for its annotations.
#[derive(Debug)]
pub struct LeafSyntax {
    /// Empty if it reads several.
    pub metric: String,
    pub function: SeriesFunction,
    pub selector: Site,
    /// The aggregation around it, and the site of its argument.
    pub group: Option<(Statistic, Site)>,
}

#[derive(Debug)]
pub struct Range {
    pub input: RangeInput,
    pub reach: Reach,
    pub site: Site,
}

#[derive(Debug)]
pub enum RangeInput {
    /// A position in [`Reads::selections`].
    Selection(usize),
    Subquery {
        inner: Box<Vector>,
        step: Duration,
    },
}

#[derive(Debug)]
pub enum RangeFunction {
    Fixed(SeriesFunction),
    Quantile(Scalar),
    /// Seconds after the evaluation time.
    Predict(Scalar),
}

/// A function of each value alone. It drops the metric's name.
#[derive(Debug)]
pub enum Pointwise {
    Math(fn(f64) -> f64),
    Date(DatePart),
    Round { to_nearest: Scalar },
    Clamp { min: Scalar, max: Scalar },
    StepTime,
    Negate,
    OfHistogram(Moment),
}

#[derive(Clone, Copy, Debug)]
pub enum Moment {
    Count,
    Sum,
    Average,
    Variance,
    Deviation,
}

#[derive(Clone, Copy, Debug)]
pub enum DatePart {
    Minute,
    Hour,
    DayOfWeek,
    DayOfMonth,
    DayOfYear,
    DaysInMonth,
    Month,
    Year,
}

#[derive(Debug)]
pub enum Aggregator {
    Fold(Statistic),
    Quantile(Scalar),
    /// `topk` and `bottomk`: the first so many in an order.
    First(Order, Scalar),
    CountValues(String),
}

/// NaN comes last in both.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    Ascending,
    Descending,
}

#[derive(Clone, Copy, Debug)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Power,
    Atan2,
    /// Keeps the values for which the comparison holds.
    Filter(Comparison),
    /// With `bool`: 1 or 0.
    Test(Comparison),
    /// Of a histogram, the observations on one side of a float.
    Trim(Kept),
}

#[derive(Clone, Copy, Debug)]
pub enum Kept {
    Below,
    Above,
}

#[derive(Clone, Copy, Debug)]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

#[derive(Clone, Copy, Debug)]
pub enum SetOperator {
    And,
    Or,
    Unless,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Left,
    Right,
}

/// An operator between two vectors.
#[derive(Debug)]
pub struct Matching {
    pub operator: Operator,
    pub on: Keys,
    /// With `group_left` or `group_right`: the "many" side, and the labels it takes from the other.
    pub group: Option<(Side, Vec<Key>)>,
    pub site: Site,
}

/// What is read off a classic or a native histogram.
#[derive(Debug)]
pub enum Estimate {
    Quantile(Scalar),
    Fraction { lower: Scalar, upper: Scalar },
}

#[derive(Debug)]
pub enum Relabel {
    Replace { target: String, template: String, source: String, pattern: Arc<SharedRegex> },
    Join { target: String, separator: String, sources: Vec<String> },
}
