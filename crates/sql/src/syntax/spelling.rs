//! Rewrites PostgreSQL's spellings that DataFusion lacks, or reads in another sense.

use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    CastKind, DataType, Expr, Fetch, Function, FunctionArg, FunctionArgExpr,
    FunctionArgumentClause, FunctionArgumentList, FunctionArguments, Ident, LimitClause,
    ObjectName, OrderByExpr, OrderByOptions, Query, Value, VisitMut, VisitorMut,
};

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
            Expr::Function(function) => order_by_time(function),
            _ => {}
        }
        ControlFlow::Continue(())
    }
}

fn call<const N: usize>(name: &str, args: [Expr; N]) -> Expr {
    let args = args.map(|arg| FunctionArg::Unnamed(FunctionArgExpr::Expr(arg))).into();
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

/// `first(x, time)` is `first_value(x ORDER BY time)`, and likewise `last`.
fn order_by_time(function: &mut Function) {
    let [name] = function.name.0.as_slice() else { return };
    let is = |wanted| name.as_ident().is_some_and(|name| name.value.eq_ignore_ascii_case(wanted));
    if (is("first") || is("last"))
        && function.over.is_none()
        && let FunctionArguments::List(list) = &mut function.args
        && let [_, FunctionArg::Unnamed(FunctionArgExpr::Expr(time))] = list.args.as_slice()
    {
        // A row without a time is neither the first nor the last.
        let options = OrderByOptions { asc: None, nulls_first: Some(is("last")) };
        let order = OrderByExpr { expr: time.clone(), options, with_fill: None };
        list.clauses.push(FunctionArgumentClause::OrderBy(vec![order]));
        list.args.pop();
        let name = if is("first") { "first_value" } else { "last_value" };
        function.name = ObjectName::from(vec![Ident::new(name)]);
    }
}
