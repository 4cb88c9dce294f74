//! How a query's value depends on time, as far as its syntax shows.

use promql_parser::parser::{Expr, Offset};

use crate::syntax::children;

#[derive(Clone, Copy, Debug)]
pub struct Timing {
    pub is_step_local: bool,
    pub subqueries: Subqueries,
    /// Whether a duration is still to be worked out from the request's step or range.
    pub is_open: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subqueries {
    None,
    WithSteps,
    /// Some take their step from the server's configuration.
    WithDefaultStep,
}

impl Timing {
    pub fn of(expr: &Expr) -> Self {
        let mut timing = Self { is_step_local: true, subqueries: Subqueries::None, is_open: false };
        let mut pending = vec![expr];
        while let Some(expr) = pending.pop() {
            pending.extend(children(expr));
            let (at, offset) = match expr {
                Expr::VectorSelector(selector) => (&selector.at, &selector.offset),
                Expr::MatrixSelector(range) => (&range.vs.at, &range.vs.offset),
                Expr::Subquery(subquery) => {
                    let kind = subquery
                        .step
                        .map_or(Subqueries::WithDefaultStep, |_| Subqueries::WithSteps);
                    timing.subqueries = timing.subqueries.max(kind);
                    (&subquery.at, &subquery.offset)
                }
                _ => continue,
            };
            timing.is_step_local &= at.is_none() && !matches!(offset, Some(Offset::Neg(_)));
        }
        timing
    }
}
