//! Fills in the parts of a catalog query that the catalog's context cannot work out.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    CastKind, DataType, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, Ident, SelectItem,
    SetExpr, Statement, Value, visit_expressions_mut,
};

use super::failure::Failure;
use super::settings::{SERVER_VERSION, Settings};
use crate::syntax::folded;

fn function_name(expr: &Expr) -> Option<String> {
    let Expr::Function(function) = expr else { return None };
    function.name.0.last()?.as_ident().map(folded)
}

fn first_argument(expr: &Expr) -> Option<String> {
    let Expr::Function(function) = expr else { return None };
    let FunctionArguments::List(list) = &function.args else { return None };
    let FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::Value(value))) = list.args.first()? else {
        return None;
    };
    value.value.clone().into_string()
}

fn unknown_text() -> Expr {
    let null = Box::new(Expr::value(Value::Null));
    Expr::Cast {
        kind: CastKind::Cast,
        expr: null,
        data_type: DataType::Text,
        array: false,
        format: None,
    }
}

/// Puts values in place of the functions that read the session, or that the library lacks.
pub fn substitute(statement: &mut Statement, settings: &Settings) -> Result<(), Failure> {
    if let Statement::Query(query) = statement
        && let SetExpr::Select(select) = query.body.as_mut()
    {
        let mut named = Vec::new();
        for item in &mut select.projection {
            if let SelectItem::UnnamedExpr(expr) = item
                && let Some(name) = function_name(expr).filter(|name| !named.contains(name))
            {
                *item = SelectItem::ExprWithAlias { expr: expr.clone(), alias: Ident::new(&name) };
                named.push(name);
            }
        }
    }
    let text = |text: &str| Expr::value(Value::SingleQuotedString(text.to_owned()));
    let filled = visit_expressions_mut(statement, |expr| {
        let setting = match (function_name(expr).as_deref(), &*expr) {
            (Some("current_setting"), _) => first_argument(expr),
            (Some("current_user" | "session_user" | "user"), _) => {
                Some("session_authorization".into())
            }
            (Some("version"), _) => {
                *expr = text(&format!("PostgreSQL {SERVER_VERSION}"));
                None
            }
            // No table has comments or storage options, and the catalog does not know their sizes.
            (
                Some(
                    "obj_description" | "col_description" | "shobj_description" | "pg_size_pretty",
                ),
                _,
            ) => {
                *expr = unknown_text();
                None
            }
            (Some("array_to_string"), call) if call.to_string().contains("reloptions") => {
                *expr = unknown_text();
                None
            }
            // The library keeps this array as text, and no table has a constraint that it lists.
            (_, Expr::CompoundFieldAccess { .. }) if expr.to_string().ends_with("conkey[1]") => {
                *expr = Expr::value(Value::Null);
                None
            }
            // Grafana splits the search path with a lateral series, which DataFusion cannot plan.
            (_, Expr::InSubquery { expr: schema, subquery, negated })
                if subquery
                    .to_string()
                    .contains("generate_series(array_lower(string_to_array(") =>
            {
                *expr = Expr::InList {
                    expr: schema.clone(),
                    list: vec![text("public")],
                    negated: *negated,
                };
                None
            }
            _ => None,
        };
        match setting.map(|name| settings.get(&name)) {
            Some(Ok((_, value))) => *expr = text(value),
            Some(Err(unknown)) => return ControlFlow::Break(unknown),
            None => {}
        }
        ControlFlow::Continue(())
    });
    filled.break_value().map_or(Ok(()), Err)
}
