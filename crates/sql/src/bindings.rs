//! The values that one request gives to the placeholders of a plan.

use datafusion::arrow::datatypes::{Field, FieldRef};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Result, ScalarValue, not_impl_err, plan_datafusion_err};
use datafusion::logical_expr::expr::Placeholder;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, Volatility, lit};

use crate::Session;
use crate::functions::clock;

/// `$1` and so on are the values; `$now` and its like are the functions that read the clock.
#[derive(Clone)]
pub struct Bindings {
    pub session: Session,
    pub values: Vec<ScalarValue>,
}

impl Bindings {
    pub fn without_parameters(session: Session) -> Self {
        Self { session, values: Vec::new() }
    }

    pub fn get(&self, id: &str) -> Result<ScalarValue> {
        let value = match position(id) {
            Some(position) => self.values.get(position).cloned(),
            None => id.strip_prefix('$').and_then(|function| clock(function, &self.session)),
        };
        value.ok_or_else(|| plan_datafusion_err!("no value was given for {id}"))
    }

    pub fn fields(&self) -> Vec<Option<FieldRef>> {
        self.values
            .iter()
            .map(|value| Some(Field::new("", value.data_type(), true).into()))
            .collect()
    }

    /// Puts values in the place of an expression's placeholders and calls of the clock.
    pub fn bind(&self, expr: Expr) -> Result<Expr> {
        Ok(expr.transform_up(|node| self.fill(defer_clock(node)?.data, |_| true))?.data)
    }

    /// Puts a value in the place of a placeholder that is `wanted`.
    pub fn fill(&self, node: Expr, wanted: impl Fn(&str) -> bool) -> Result<Transformed<Expr>> {
        Ok(match &node {
            Expr::Placeholder(Placeholder { id, field: _ }) if wanted(id) => {
                Transformed::yes(lit(self.get(id)?))
            }
            _ => Transformed::no(node),
        })
    }
}

/// Of a numbered placeholder, from zero.
pub fn position(id: &str) -> Option<usize> {
    id.strip_prefix('$')?.parse::<usize>().ok()?.checked_sub(1)
}

/// Turns a call of the clock into a placeholder, so that no plan holds its value.
pub fn defer_clock(node: Expr) -> Result<Transformed<Expr>> {
    match &node {
        Expr::ScalarFunction(call) if call.func.signature().volatility == Volatility::Stable => {
            if !call.args.is_empty() {
                return not_impl_err!("{} is not supported", call.name());
            }
            let time = node.get_type(&datafusion::common::DFSchema::empty())?;
            let field = Some(Field::new("", time, false).into());
            let placeholder = Placeholder::new_with_field(format!("${}", call.name()), field);
            Ok(Transformed::yes(Expr::Placeholder(placeholder)))
        }
        _ => Ok(Transformed::no(node)),
    }
}

/// Rewrites every node of every expression in a plan, and keeps the names of its columns.
pub fn rewrite_expressions(
    plan: LogicalPlan,
    rewrite: impl Fn(Expr) -> Result<Transformed<Expr>>,
) -> Result<LogicalPlan> {
    let rewritten = plan.transform_up_with_subqueries(|node| {
        map_keeping_names(node, |expr| expr.transform_up(&rewrite))
    });
    Ok(rewritten?.data)
}

/// Rewrites the expressions of one node, whose parents refer to them by name.
pub fn map_keeping_names(
    node: LogicalPlan,
    rewrite: impl Fn(Expr) -> Result<Transformed<Expr>>,
) -> Result<Transformed<LogicalPlan>> {
    let names = NamePreserver::new(&node);
    let named = |expr: Expr| {
        let name = names.save(&expr);
        Ok(rewrite(expr)?.update_data(|expr| name.restore(expr)))
    };
    node.map_expressions(|expr| match expr {
        Expr::GroupingSet(_) => expr.map_children(named),
        _ => named(expr),
    })
}
