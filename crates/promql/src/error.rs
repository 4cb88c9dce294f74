//! Why a query has no answer.

use panewise_engine::ReadError;
use panewise_model::{InvalidPattern, Labels};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The API's `bad_data`.
    #[error(transparent)]
    Invalid(#[from] Invalid),
    /// The API's `execution`.
    #[error(transparent)]
    Execution(#[from] Failure),
    #[error(transparent)]
    Read(#[from] ReadError),
}

/// What is wrong with a query's text.
#[derive(Debug, thiserror::Error)]
pub enum Invalid {
    #[error("parse error: {0}")]
    Syntax(String),
    #[error("parse error: {0}")]
    Pattern(#[from] InvalidPattern),
    #[error("{0} is experimental in Prometheus, and not supported")]
    Experimental(String),
    #[error("the query is longer than {limit} bytes")]
    TooLong { limit: usize },
    #[error("the query nests or chains more than {limit} operations")]
    TooDeep { limit: usize },
    #[error("invalid expression type {0:?} for range query, must be Scalar or instant Vector")]
    NotForRange(&'static str),
    #[error("end timestamp must not be before start time")]
    EmptyRange,
}

impl Invalid {
    pub(crate) fn syntax(cause: impl Into<String>) -> Self {
        Self::Syntax(cause.into())
    }
}

/// Why a well-formed query cannot be evaluated. Where Prometheus fails too, it uses these words.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("vector cannot contain metrics with the same labelset")]
    SameLabels,
    #[error(
        "found duplicate series for the match group {group} on the {side} hand-side of the \
         operation: [{first}, {second}];many-to-many matching not allowed: matching labels must \
         be unique on one side"
    )]
    ManyToMany { group: Labels, side: &'static str, first: Labels, second: Labels },
    #[error(
        "multiple matches for labels: many-to-one matching must be explicit \
         (group_left/group_right)"
    )]
    ManyToOne,
    #[error("multiple matches for labels: grouping labels must ensure unique matches")]
    AmbiguousGrouping,
    #[error("Parameter value is NaN")]
    ParameterIsNan,
    #[error("Scalar value {0:e} overflows int64")]
    ParameterOverflows(f64),
    #[error("invalid label name \"\" in {0}()")]
    EmptyLabelName(&'static str),
    #[error("invalid regular expression in label_replace(): {0}")]
    Pattern(InvalidPattern),
    #[error(
        "the query would hold more than {limit} points at once: select fewer series, or use a \
         shorter range or a longer step"
    )]
    TooManyPoints { limit: usize },
    #[error(
        "the query or a subquery has more than {limit} steps: use a shorter range or a longer step"
    )]
    TooManySteps { limit: usize },
    #[error("label_replace or label_join could write more than {limit} bytes of labels")]
    LabelsTooLarge { limit: usize },
}
