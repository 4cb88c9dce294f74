//! Brings each call of an aggregate into the one form that is evaluated and lowered.

use std::sync::Arc;

use datafusion::common::{Result, not_impl_err, plan_err};
use datafusion::functions_aggregate::count::count_udaf;
use datafusion::functions_aggregate::sum::sum_udaf;
use datafusion::logical_expr::expr::{AggregateFunction, WindowFunction, WindowFunctionParams};
use datafusion::logical_expr::planner::{
    ExprPlanner, PlannerResult, RawAggregateExpr, RawWindowExpr,
};
use datafusion::logical_expr::{AggregateUDF, Expr, WindowFunctionDefinition, lit, when};

use super::{Percentile, distinct, numbers};

#[derive(Debug)]
pub struct AggregateForms;

impl ExprPlanner for AggregateForms {
    fn plan_aggregate(
        &self,
        mut call: RawAggregateExpr,
    ) -> Result<PlannerResult<RawAggregateExpr>> {
        let apply = |func, arg| {
            let (filter, nulls) = (call.filter.clone(), call.null_treatment);
            let call =
                AggregateFunction::new_udf(func, vec![arg], call.distinct, filter, vec![], nulls);
            Expr::AggregateFunction(call)
        };
        if let Some(exact) = exact(call.func.name(), &call.args, apply) {
            return Ok(PlannerResult::Planned(exact));
        }
        match call.func.name() {
            "count" if call.distinct => call.args = one_value(call.args)?,
            "approx_distinct" => call.args = one_value(call.args)?,
            // Rows of the same time are ordered by value, as views order them.
            "first_value" | "last_value" => {
                if let ([value], [order]) = (call.args.as_slice(), call.order_by.as_slice())
                    && *value != order.expr
                {
                    call.order_by.push(value.clone().sort(order.asc, order.asc));
                }
            }
            name if call.func.inner().is::<Percentile>() => {
                if call.distinct {
                    return not_impl_err!("{name} of DISTINCT values is not supported");
                }
                let descending = call.order_by.drain(..).any(|order| !order.asc);
                call.args = percentile_arguments(name, call.args, descending)?;
            }
            _ => {}
        }
        Ok(PlannerResult::Original(call))
    }

    fn plan_window(&self, mut call: RawWindowExpr) -> Result<PlannerResult<RawWindowExpr>> {
        let WindowFunctionDefinition::AggregateUDF(func) = &call.func_def else {
            return Ok(PlannerResult::Original(call));
        };
        let apply = |func, arg| {
            let params = WindowFunctionParams {
                args: vec![arg],
                partition_by: call.partition_by.clone(),
                order_by: call.order_by.clone(),
                window_frame: call.window_frame.clone(),
                filter: call.filter.clone(),
                null_treatment: call.null_treatment,
                distinct: call.distinct,
            };
            Expr::from(WindowFunction { fun: WindowFunctionDefinition::AggregateUDF(func), params })
        };
        if let Some(exact) = exact(func.name(), &call.args, apply) {
            return Ok(PlannerResult::Planned(exact));
        }
        if func.inner().is::<Percentile>() {
            call.args = percentile_arguments(func.name(), call.args, false)?;
        }
        Ok(PlannerResult::Original(call))
    }
}

/// DataFusion's sums wrap, and its averages add floats.
fn exact(
    name: &str,
    args: &[Expr],
    apply: impl Fn(Arc<AggregateUDF>, Expr) -> Expr,
) -> Option<Expr> {
    let [value] = args else { return None };
    let sum = || apply(sum_udaf(), numbers::summand().call(vec![value.clone()]));
    match name {
        "sum" => Some(numbers::total().call(vec![sum()])),
        "avg" => Some(numbers::mean().call(vec![sum(), apply(count_udaf(), value.clone())])),
        _ => None,
    }
}

/// A row counts even if it holds NULLs; of several arguments, none may be NULL.
fn one_value(args: Vec<Expr>) -> Result<Vec<Expr>> {
    let key = |values: &[Expr]| distinct::row_key().call(values.to_vec());
    Ok(match args.as_slice() {
        [Expr::ScalarFunction(row)] if row.name() == "struct" => vec![key(&row.args)],
        [first, rest @ ..] if !rest.is_empty() => {
            let present = rest.iter().cloned().map(Expr::is_not_null);
            vec![when(present.fold(first.clone().is_not_null(), Expr::and), key(&args)).end()?]
        }
        _ => args,
    })
}

/// The value, and the fraction of values below the wanted one.
fn percentile_arguments(name: &str, args: Vec<Expr>, descending: bool) -> Result<Vec<Expr>> {
    match (name.ends_with("median"), args.as_slice()) {
        (true, [value]) => Ok(vec![value.clone(), lit(0.5)]),
        (false, [value, fraction]) if descending => {
            Ok(vec![value.clone(), lit(1_i64) - fraction.clone()])
        }
        (false, [_, _]) => Ok(args),
        (true, _) => plan_err!("{name} takes one argument"),
        (false, _) => plan_err!("{name} takes a value and a fraction, as in {name}(x, 0.99)"),
    }
}
