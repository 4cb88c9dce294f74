//! Range vectors, and the functions of them that are not leaves.

use panewise_model::{Duration, SeriesFunction, Statistic};
use promql_parser::parser::{Expr, MatrixSelector, SubqueryExpr};

use super::selector::{positive, reach};
use super::{Lowering, expected, register, unwrapped};
use crate::Error;
use crate::timeline::Shift;
use crate::tree::{Range, RangeFunction, RangeInput, RawSelection, Vector};

/// Prometheus's default `evaluation_interval`.
const DEFAULT_SUBQUERY_STEP: Duration = Duration::from_mins(1);

impl Lowering<'_> {
    pub(super) fn range(&mut self, expr: &Expr) -> Result<Range, Error> {
        match unwrapped(expr) {
            Expr::MatrixSelector(selector) => self.selection(selector),
            Expr::Subquery(SubqueryExpr { expr, offset, at, range, step }) => {
                let site = self.sites.of(&**expr);
                let reach = reach(*range, offset.as_ref(), at.as_ref())?;
                let step = step.map_or(Ok(DEFAULT_SUBQUERY_STEP), positive)?;
                let inner =
                    self.shifted(Shift::Subquery { reach, step }, |this| this.vector(expr))?;
                Ok(Range { input: RangeInput::Subquery { inner, step }, reach, site })
            }
            other => Err(expected("range vector", other)),
        }
    }

    fn selection(&mut self, MatrixSelector { vs, range }: &MatrixSelector) -> Result<Range, Error> {
        let (source, filter) = self.select(vs)?;
        let reach = reach(*range, vs.offset.as_ref(), vs.at.as_ref())?;
        let selection = (RawSelection { source, filter, reach }, self.timeline.clone());
        let position = register(&mut self.reads.selections, selection);
        Ok(Range { input: RangeInput::Selection(position), reach, site: self.sites.of(vs) })
    }

    pub(super) fn over_range(
        &mut self,
        function: RangeFunction,
        range: &Expr,
    ) -> Result<Box<Vector>, Error> {
        let keeps_name = matches!(function, RangeFunction::Fixed(fixed) if !drops_name(fixed));
        let series = Box::new(Vector::OverRange(function, self.range(range)?));
        Ok(if keeps_name { series } else { Box::new(Vector::WithoutName(series)) })
    }

    /// A function without parameters, as a leaf if the range is a selector.
    pub(super) fn fixed_over_range(
        &mut self,
        function: SeriesFunction,
        range: &Expr,
    ) -> Result<Box<Vector>, Error> {
        match unwrapped(range) {
            Expr::MatrixSelector(MatrixSelector { vs, range }) => {
                let leaf = self.leaf(vs, *range, function)?;
                Ok(self.by_series(leaf))
            }
            subquery => self.over_range(RangeFunction::Fixed(function), subquery),
        }
    }
}

/// The functions whose only argument is a range vector.
const FIXED_FUNCTIONS: [(&str, SeriesFunction); 17] = {
    use SeriesFunction as F;
    [
        ("rate", F::Rate),
        ("increase", F::Increase),
        ("delta", F::Delta),
        ("irate", F::InstantRate),
        ("idelta", F::InstantDelta),
        ("changes", F::Changes),
        ("resets", F::Resets),
        ("deriv", F::Slope),
        ("first_over_time", F::First),
        ("last_over_time", F::Last),
        ("count_over_time", F::OverTime(Statistic::Count)),
        ("sum_over_time", F::OverTime(Statistic::Sum)),
        ("avg_over_time", F::OverTime(Statistic::Avg)),
        ("min_over_time", F::OverTime(Statistic::Min)),
        ("max_over_time", F::OverTime(Statistic::Max)),
        ("stdvar_over_time", F::OverTime(Statistic::Variance)),
        ("stddev_over_time", F::OverTime(Statistic::StdDev)),
    ]
};

pub fn fixed_function(name: &str) -> Option<SeriesFunction> {
    FIXED_FUNCTIONS.iter().find(|(known, _)| *known == name).map(|(_, function)| *function)
}

pub fn fixed_function_name(function: SeriesFunction) -> Option<&'static str> {
    FIXED_FUNCTIONS.iter().find(|(_, known)| *known == function).map(|(name, _)| *name)
}

/// Only a function that picks one of the series' own samples keeps its name.
pub fn drops_name(function: SeriesFunction) -> bool {
    !matches!(function, SeriesFunction::Latest | SeriesFunction::First | SeriesFunction::Last)
}
