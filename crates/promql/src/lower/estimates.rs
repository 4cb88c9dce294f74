//! What lowering does for a query with an accuracy target: finds it again among requests, and
//! reads the two uses of `count_values` that a sketch can answer.

use panewise_engine::FREQUENT_VALUE;
use panewise_model::{Keys, Statistic};
use promql_parser::parser::{AggregateExpr, Expr, token};

use super::leaf::SeriesLeaf;
use super::print::print_selector;
use super::{Lowering, constant, unwrapped};
use crate::tree::{Aggregator, Order, Relabel, Scalar, Vector};
use crate::{Error, syntax};

/// One spelling of the query, without its matchers on `varying` labels.
pub fn identity(text: &str, varying: &[String]) -> String {
    let printed = syntax::parse(text).ok().and_then(|(expr, strings)| {
        Lowering::new(&strings).print(&expr, &mut |this, selector| {
            let (source, filter) = this.select(selector).ok()?;
            let is_fixed = |label: &str| varying.iter().all(|varying| varying != label);
            print_selector(&source, filter.tests().filter(|(label, _)| is_fixed(label.as_str())))
        })
    });
    printed.unwrap_or_else(|| text.trim().to_owned())
}

impl Lowering<'_> {
    /// `count` or `topk` of a `count_values` with the same keys, as one leaf.
    pub(super) fn counted_values(
        &mut self,
        outer: &AggregateExpr,
        keys: &Keys,
    ) -> Result<Option<Box<Vector>>, Error> {
        let Expr::Aggregate(inner) = unwrapped(&outer.expr) else { return Ok(None) };
        let (token::T_COUNT_VALUES, Some(label)) = (inner.op.id(), inner.param.as_deref()) else {
            return Ok(None);
        };
        let label = self.label_name(label, "count_values")?;
        let inner_keys = inner.modifier.as_ref().map_or(Keys::by([]), |keys| self.keys(keys));
        let adds_label =
            !keys.keeps(&label) && !keys.keeps(FREQUENT_VALUE) && label != FREQUENT_VALUE;
        let statistic = match (outer.op.id(), outer.param.as_deref().and_then(constant)) {
            _ if inner_keys != *keys || !adds_label => return Ok(None),
            (token::T_COUNT, _) => Statistic::Distinct,
            (token::T_TOPK, Some(k @ 1.0..=1e6)) => Statistic::Frequent(k as u32),
            _ => return Ok(None),
        };
        let Some(leaf) = self.series_leaf(&inner.expr)?.filter(SeriesLeaf::has_one_metric) else {
            return Ok(None);
        };
        let groups = self.grouped(leaf, keys.clone(), statistic);
        let Statistic::Frequent(k) = statistic else { return Ok(Some(groups)) };

        let copy = |target: &str, sources, input| {
            let join = Relabel::Join { target: target.into(), separator: String::new(), sources };
            Box::new(Vector::Relabel(join, input))
        };
        let renamed =
            copy(FREQUENT_VALUE, vec![], copy(&label, vec![FREQUENT_VALUE.into()], groups));
        // There are only `k` by now, but `topk` also sorts.
        let first = Aggregator::First(Order::Descending, Scalar::Constant(k.into()));
        Ok(Some(Box::new(Vector::Aggregate(first, keys.clone(), renamed, self.site(&outer.expr)))))
    }
}
