//! Rewrites PostgreSQL's spellings that DataFusion lacks, or reads in another sense.

use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, CastKind, DataType, Expr, Fetch, Function, FunctionArg, FunctionArgExpr,
    FunctionArgumentClause, FunctionArgumentList, FunctionArguments, Ident, LimitClause,
    ObjectName, OrderByExpr, OrderByOptions, Query, UnaryOperator, Value, VisitMut, VisitorMut,
};

use super::folded;

pub fn respell(node: &mut impl VisitMut) {
    let ControlFlow::Continue(()) = node.visit(&mut Spelling);
}

struct Spelling;

impl VisitorMut for Spelling {
    type Break = Infallible;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Infallible> {
        if let Some(Fetch { with_ties: false, percent: false, quantity }) = &query.fetch {
            let none = LimitClause::LimitOffset { limit: None, offset: None, limit_by: Vec::new() };
            if let LimitClause::LimitOffset { limit: limit @ None, offset: _, limit_by: _ } =
                query.limit_clause.get_or_insert(none)
            {
                let one = || Expr::value(Value::Number("1".into(), false));
                *limit = Some(quantity.clone().unwrap_or_else(one));
                query.fetch = None;
            }
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Infallible> {
        reassociate(expr);
        match expr {
            Expr::AtTimeZone { timestamp, time_zone } => {
                *expr = call("timezone", [Expr::clone(time_zone), Expr::clone(timestamp)]);
            }
            // As a decimal it would have a negative scale, or too many digits.
            Expr::Value(value) => {
                if let Value::Number(digits, _) = &value.value
                    && digits.contains(['e', 'E'])
                {
                    *expr = Expr::Cast {
                        kind: CastKind::Cast,
                        expr: Box::new(Expr::value(Value::SingleQuotedString(digits.clone()))),
                        data_type: DataType::DoublePrecision,
                        array: false,
                        format: None,
                    };
                }
            }
            Expr::Function(function) => {
                match (plain_name(function).as_deref(), arguments(function).as_mut_slice()) {
                    (Some("mod"), [left, right]) => {
                        let [left, right] = [left, right].map(|side| Box::new(Expr::clone(side)));
                        *expr = Expr::BinaryOp { left, op: BinaryOperator::Modulo, right };
                    }
                    (Some("count" | "approx_distinct"), [row]) => {
                        if let Expr::Tuple(values) = row {
                            **row = call("struct", std::mem::take(values));
                        }
                    }
                    (Some(name @ ("first" | "last")), [_, time]) => {
                        let time = Expr::clone(time);
                        order_by_time(function, name, time);
                    }
                    _ => {}
                }
            }
            _ => {}
        }
        ControlFlow::Continue(())
    }
}

/// The parser gives `IS DISTINCT FROM` all that follows it, even `AND` and `OR`. Only that can
/// leave an operator without brackets to the right of one that binds more tightly.
fn reassociate(expr: &mut Expr) {
    use BinaryOperator::{And, Or};
    let (operand, takes_and) = match expr {
        Expr::IsDistinctFrom(_, operand)
        | Expr::IsNotDistinctFrom(_, operand)
        | Expr::UnaryOp { op: UnaryOperator::Not, expr: operand } => (operand, false),
        Expr::BinaryOp { left: _, op: And, right } => (right, true),
        _ => return,
    };
    let taken = |expr: &mut Expr| Box::new(std::mem::replace(expr, Expr::value(Value::Null)));
    if let Expr::BinaryOp { left, op, right } = &mut **operand
        && (*op == Or || *op == And && !takes_and)
    {
        let (op, right) = (op.clone(), taken(right));
        *operand = taken(left);
        reassociate(expr);
        *expr = Expr::BinaryOp { left: taken(expr), op, right };
    }
}

fn call(name: &str, args: impl IntoIterator<Item = Expr>) -> Expr {
    let args =
        args.into_iter().map(|arg| FunctionArg::Unnamed(FunctionArgExpr::Expr(arg))).collect();
    Expr::Function(Function {
        name: ObjectName::from(vec![Ident::new(name)]),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(FunctionArgumentList {
            duplicate_treatment: None,
            args,
            clauses: Vec::new(),
        }),
        filter: None,
        null_treatment: None,
        over: None,
        within_group: Vec::new(),
    })
}

fn plain_name(function: &Function) -> Option<String> {
    match function.name.0.as_slice() {
        [name] if function.over.is_none() => name.as_ident().map(folded),
        _ => None,
    }
}

/// None at all, unless each is an unnamed expression.
fn arguments(function: &mut Function) -> Vec<&mut Expr> {
    let FunctionArguments::List(list) = &mut function.args else { return Vec::new() };
    let exprs = list.args.iter_mut().map(|arg| match arg {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Some(expr),
        _ => None,
    });
    exprs.collect::<Option<_>>().unwrap_or_default()
}

/// `first(x, time)` is `first_value(x ORDER BY time)`, and likewise `last`.
fn order_by_time(function: &mut Function, name: &str, time: Expr) {
    let FunctionArguments::List(list) = &mut function.args else { return };
    // A row without a time is neither the first nor the last.
    let options = OrderByOptions { asc: None, nulls_first: Some(name == "last") };
    let order = OrderByExpr { expr: time, options, with_fill: None };
    list.clauses.push(FunctionArgumentClause::OrderBy(vec![order]));
    list.args.pop();
    function.name = ObjectName::from(vec![Ident::new(format!("{name}_value"))]);
}
