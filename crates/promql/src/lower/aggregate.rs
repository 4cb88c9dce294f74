//! Aggregation operators, pushed into a leaf wherever the engine can do the grouping.

use panewise_model::{Keys, Statistic};
use promql_parser::parser::{AggregateExpr, Expr, token};

use super::Lowering;
use super::leaf::SeriesLeaf;
use crate::tree::{Aggregator, Order, Vector};
use crate::{Error, Failure, Invalid};

impl Lowering<'_> {
    pub(super) fn aggregate(&mut self, aggregate: &AggregateExpr) -> Result<Box<Vector>, Error> {
        let AggregateExpr { op, expr, param: _, modifier } = aggregate;
        let keys = modifier.as_ref().map_or(Keys::by([]), |modifier| self.keys(modifier));
        if self.may_estimate
            && !self.in_derived
            && let Some(counted) = self.counted_values(aggregate, &keys)?
        {
            return Ok(counted);
        }
        let groups = match self.aggregator(aggregate)? {
            Aggregator::Fold(statistic) => self.fold(statistic, keys, expr)?,
            other => Box::new(Vector::Aggregate(other, keys, self.vector(expr)?, self.site(expr))),
        };
        Ok(if op.id() == token::T_GROUP { Box::new(Vector::Ones(groups)) } else { groups })
    }

    pub(super) fn fold(
        &mut self,
        statistic: Statistic,
        keys: Keys,
        input: &Expr,
    ) -> Result<Box<Vector>, Error> {
        Ok(match self.series_leaf(input)?.filter(SeriesLeaf::has_one_metric) {
            Some(leaf) => self.grouped(leaf, keys, statistic),
            None if let Some(derived) = self.derived(statistic, &keys, input)? => derived,
            None => Box::new(Vector::Aggregate(
                Aggregator::Fold(statistic),
                keys,
                self.vector(input)?,
                self.site(input),
            )),
        })
    }

    fn aggregator(&mut self, aggregate: &AggregateExpr) -> Result<Aggregator, Error> {
        Ok(match (aggregate.op.id(), aggregate.param.as_deref()) {
            (token::T_SUM, _) => Aggregator::Fold(Statistic::Sum),
            (token::T_AVG, _) => Aggregator::Fold(Statistic::Avg),
            (token::T_MIN, _) => Aggregator::Fold(Statistic::Min),
            (token::T_MAX, _) => Aggregator::Fold(Statistic::Max),
            (token::T_COUNT | token::T_GROUP, _) => Aggregator::Fold(Statistic::Count),
            (token::T_STDVAR, _) => Aggregator::Fold(Statistic::Variance),
            (token::T_STDDEV, _) => Aggregator::Fold(Statistic::StdDev),
            (token::T_QUANTILE, Some(q)) => match self.constant_quantile(q) {
                Some(statistic) => Aggregator::Fold(statistic),
                None => Aggregator::Quantile(self.quantile(q)?),
            },
            (token::T_TOPK, Some(k)) => Aggregator::First(Order::Descending, self.scalar(k)?),
            (token::T_BOTTOMK, Some(k)) => Aggregator::First(Order::Ascending, self.scalar(k)?),
            (token::T_COUNT_VALUES, Some(label)) => {
                Aggregator::CountValues(self.label_name(label, "count_values")?)
            }
            _ => return Err(Invalid::Experimental(format!("`{}`", aggregate.op)).into()),
        })
    }

    pub(super) fn label_name(&self, expr: &Expr, function: &'static str) -> Result<String, Error> {
        let name = self.text(expr)?;
        if name.is_empty() { Err(Failure::EmptyLabelName(function).into()) } else { Ok(name) }
    }
}
