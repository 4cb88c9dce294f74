//! Decides how accurate each aggregate must be for the query's result to keep its target.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, Result};
use datafusion::logical_expr::expr::{AggregateFunction, Case, ScalarFunction};
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{
    AggregateUDF, Expr, ExprSchemable, LogicalPlan, Operator, WindowFunctionDefinition,
};
use indexmap::IndexMap;
use panewise_model::{Accuracy, Estimate, Measure, Statistic};

use super::time_column::number;
use crate::bindings::rewrite_expressions;
use crate::functions::{SUMMAND, estimated_by, with_accuracy};

/// The calls that a sketch may answer. Any other is exact.
#[derive(Default)]
pub struct Accuracies {
    calls: IndexMap<Expr, Accuracy>,
    /// The largest error in the result, if they all are estimates.
    pub bound: Option<f64>,
}

impl Accuracies {
    /// Without a `declared` target, that of each approximate function holds for what is computed
    /// from it. The plan comes back with those functions as accurate as they must be.
    pub fn assign(plan: LogicalPlan, declared: Option<Accuracy>) -> Result<(LogicalPlan, Self)> {
        let mut walk = Walk::default();
        let columns = walk.plan(&plan)?.columns;
        if walk.calls.is_empty() {
            return Ok((plan, Self::default()));
        }
        let result = columns.into_iter().fold(walk.decisive, Estimate::or);
        let mut accuracies = Self::default();
        for (position, (call, (statistic, own))) in walk.calls.into_iter().enumerate() {
            let target = declared.unwrap_or(own);
            let accuracy = result.allows(position, target);
            if !walk.correlated
                && (Measure { statistic, input: None, accuracy }).state().is_sketch()
            {
                accuracies.calls.insert(call, accuracy);
                accuracies.bound =
                    accuracies.bound.into_iter().chain(target.error()).reduce(f64::max);
            }
        }
        let plan = rewrite_expressions(plan, |mut expr| {
            let (accuracy, function) = (accuracies.of(&expr), function_of(&mut expr));
            let changed = function.and_then(|function| {
                with_accuracy(function, accuracy).map(|changed| *function = Arc::new(changed))
            });
            Ok(Transformed::new_transformed(expr, changed.is_some()))
        })?;
        Ok((plan, accuracies))
    }

    pub fn of(&self, call: &Expr) -> Accuracy {
        match call {
            Expr::Alias(alias) => self.of(&alias.expr),
            Expr::AggregateFunction(_) | Expr::WindowFunction(_) => {
                self.calls.get(call).copied().unwrap_or_default()
            }
            _ => Accuracy::Exact,
        }
    }
}

fn function_of(call: &mut Expr) -> Option<&mut Arc<AggregateUDF>> {
    match call {
        Expr::AggregateFunction(call) => Some(&mut call.func),
        Expr::WindowFunction(call) => match &mut call.fun {
            WindowFunctionDefinition::AggregateUDF(function) => Some(function),
            WindowFunctionDefinition::WindowUDF(_) => None,
        },
        _ => None,
    }
}

#[derive(Default)]
struct Walk {
    /// What each call that a sketch could answer computes, and its function's own accuracy.
    calls: IndexMap<Expr, (Statistic, Accuracy)>,
    /// All that decides which rows there are, or which branch is taken.
    decisive: Estimate,
    /// No view serves such a query, so its outer references are not worth following.
    correlated: bool,
}

#[derive(Default)]
struct Relation {
    columns: Vec<Estimate>,
    /// What its rows are sorted by. That may be estimates, until something depends on the order.
    order: Estimate,
}

/// What a node's expressions can read.
struct Scope {
    schema: DFSchema,
    columns: Vec<(Column, Estimate)>,
}

impl Scope {
    fn find(&self, wanted: &Column) -> Estimate {
        let fits = |(column, _): &&(Column, _)| {
            let tables = column.relation.as_ref().zip(wanted.relation.as_ref());
            column.name == wanted.name && tables.is_none_or(|(a, b)| a.resolved_eq(b))
        };
        let found = self.columns.iter().filter(fits).map(|(_, estimate)| estimate.clone());
        found.reduce(Estimate::or).unwrap_or_default()
    }

    fn all(&self) -> Vec<Estimate> {
        self.columns.iter().map(|(_, estimate)| estimate.clone()).collect()
    }
}

impl Walk {
    fn decide_by(&mut self, estimate: Estimate) {
        self.decisive = std::mem::take(&mut self.decisive).or(estimate.opaque());
    }

    fn plan(&mut self, plan: &LogicalPlan) -> Result<Relation> {
        use LogicalPlan as P;
        let (inputs, mut order) = (plan.inputs(), Estimate::default());
        let mut scope = Scope { schema: merge_schema(&inputs), columns: Vec::new() };
        for input in inputs {
            let relation = self.plan(input)?;
            scope.columns.extend(input.schema().columns().into_iter().zip(relation.columns));
            order = order.or(relation.order);
        }
        let mut values = Vec::new();
        plan.apply_expressions(|expr| {
            values.push(self.expr(expr, &scope)?);
            Ok(TreeNodeRecursion::Continue)
        })?;
        if !matches!(plan, P::Projection(_) | P::SubqueryAlias(_) | P::Filter(_)) {
            self.decide_by(std::mem::take(&mut order));
        }

        let width = plan.schema().fields().len();
        let mut columns = match plan {
            P::Projection(_) => std::mem::take(&mut values),
            P::Window(_) => scope.all().into_iter().chain(values.drain(..)).collect(),
            P::Aggregate(aggregate) => values.split_off(values.len() - aggregate.aggr_expr.len()),
            P::Sort(sort) if sort.fetch.is_none() => {
                order = values.drain(..).fold(order, Estimate::or);
                scope.all()
            }
            P::Filter(_) | P::SubqueryAlias(_) | P::Limit(_) | P::Sort(_) => scope.all(),
            P::Join(_) => plan.schema().columns().iter().map(|column| scope.find(column)).collect(),
            P::Union(_) => {
                let branches = |column| scope.columns.iter().skip(column).step_by(width);
                let column =
                    |column| branches(column).map(|(_, it)| it.clone()).reduce(Estimate::or);
                (0..width).filter_map(column).collect()
            }
            _ => {
                values.extend(scope.all());
                Vec::new()
            }
        };
        values.into_iter().for_each(|value| self.decide_by(value));
        // The keys of an aggregate come first, and all columns of a node without a rule.
        columns.splice(..0, vec![Estimate::default(); width.saturating_sub(columns.len())]);
        Ok(Relation { columns, order })
    }

    fn expr(&mut self, expr: &Expr, scope: &Scope) -> Result<Estimate> {
        let mut operands = Vec::new();
        expr.apply_children(|child| {
            operands.push(self.expr(child, scope)?);
            Ok(TreeNodeRecursion::Continue)
        })?;
        let subquery = match expr {
            Expr::ScalarSubquery(query) => Some(query),
            Expr::Exists(test) => Some(&test.subquery),
            Expr::InSubquery(test) => Some(&test.subquery),
            Expr::SetComparison(test) => Some(&test.subquery),
            _ => None,
        };
        if let Some(subquery) = subquery {
            operands.extend(self.plan(&subquery.subquery)?.columns);
        }
        self.correlated |= matches!(expr, Expr::OuterReferenceColumn(..));

        if let Some((statistic, own)) = estimated_by(expr) {
            operands.into_iter().for_each(|operand| self.decide_by(operand));
            let (position, _) = self.calls.insert_full(expr.clone(), (statistic, own));
            return Ok(Estimate::of(position, statistic == Statistic::Distinct));
        }
        let known = match (expr, operands.as_slice()) {
            (Expr::Column(column), _) => Some(scope.find(column)),
            (Expr::Literal(..), _) => Some(Estimate::exact(number(expr).is_some_and(|n| n >= 0.0))),
            (Expr::Alias(_) | Expr::ScalarSubquery(_), [value]) => Some(value.clone()),
            // An estimate is NULL just where the true value is.
            (Expr::IsNull(_) | Expr::IsNotNull(_), _) => Some(Estimate::exact(true)),
            (Expr::Negative(_), [value]) => Some(value.clone().scaled().signed(false)),
            (Expr::Cast(cast), [value]) => converts(&cast.expr, expr, scope).then(|| value.clone()),
            (Expr::BinaryExpr(binary), [a, b]) => arithmetic(binary.op, a, b, expr, scope),
            (Expr::Case(case), _) => Some(self.case(case, &operands)),
            (Expr::ScalarFunction(call), _) => scalar_call(call, &operands, expr, scope),
            (Expr::AggregateFunction(call), [value]) => aggregate_call(call, value.clone()),
            _ => None,
        };
        let opaque = || operands.into_iter().fold(Estimate::default(), Estimate::or).opaque();
        Ok(known.unwrap_or_else(opaque))
    }

    /// The operands are the tested value, each condition and its result, and the last result.
    fn case(&mut self, case: &Case, operands: &[Estimate]) -> Estimate {
        let first = usize::from(case.expr.is_some());
        let conditions = first + 2 * case.when_then_expr.len();
        let mut result = Estimate::exact(true);
        for (position, operand) in operands.iter().cloned().enumerate() {
            if position < first || position < conditions && (position - first) % 2 == 0 {
                self.decide_by(operand);
            } else {
                result = result.or(operand);
            }
        }
        result
    }
}

fn arithmetic(
    operator: Operator,
    a: &Estimate,
    b: &Estimate,
    whole: &Expr,
    scope: &Scope,
) -> Option<Estimate> {
    // Other quotients are rounded.
    let is_float = || matches!(whole.get_type(&scope.schema), Ok(DataType::Float64));
    let rule = match operator {
        Operator::Plus => Estimate::plus,
        Operator::Multiply => Estimate::times,
        Operator::Divide if is_float() => Estimate::over,
        _ => return None,
    };
    Some(rule(a.clone(), b.clone()))
}

fn scalar_call(
    call: &ScalarFunction,
    operands: &[Estimate],
    whole: &Expr,
    scope: &Scope,
) -> Option<Estimate> {
    let all = || operands.iter().cloned();
    let operator =
        |operator| arithmetic(operator, operands.first()?, operands.get(1)?, whole, scope);
    match call.name() {
        "arrow_cast" | "nullable" | "nonzero" | "total" | SUMMAND => {
            all().next().filter(|_| converts(&call.args[0], whole, scope))
        }
        "coalesce" | "nvl" | "make_array" => all().reduce(Estimate::or),
        "greatest" | "least" => all().reduce(Estimate::greater_or_less),
        "abs" | "sqrt" => Some(all().next()?.scaled().signed(true)),
        // Within a relative error, only zero is taken for zero.
        "nullif" if is_zero(call.args.get(1)?) => Some(all().next()?.scaled()),
        "checked_add" | "wrapping_add" => operator(Operator::Plus),
        "checked_mul" => operator(Operator::Multiply),
        "quotient" | "mean" | "clickhouse_divide" => operator(Operator::Divide),
        _ => None,
    }
}

fn aggregate_call(call: &AggregateFunction, value: Estimate) -> Option<Estimate> {
    match (call.func.name(), call.params.distinct) {
        ("count", false) => Some(Estimate::exact(true)),
        ("min" | "max", _) => Some(value.extreme_of_many()),
        ("sum", false) => Some(value.sum_of_many()),
        _ => None,
    }
}

fn is_zero(expr: &Expr) -> bool {
    if let Expr::Cast(cast) = expr { is_zero(&cast.expr) } else { number(expr) == Some(0.0) }
}

/// Whether the conversion rounds nothing, beyond the last digit of a double.
fn converts(from: &Expr, to: &Expr, scope: &Scope) -> bool {
    let (Ok(from), Ok(to)) = (from.get_type(&scope.schema), to.get_type(&scope.schema)) else {
        return false;
    };
    let is_whole =
        |kind: &DataType| kind.is_integer() || matches!(kind, DataType::Decimal128(_, 0));
    from.equals_datatype(&to)
        || from.is_numeric() && to == DataType::Float64
        || is_whole(&from) && (to.is_integer() || to.is_decimal())
}
