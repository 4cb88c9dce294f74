//! Names result columns as PostgreSQL does.
//!
//! PostgreSQL allows a name twice and DataFusion does not, so a name may get a suffix that is
//! taken off again when the result is shown.

use std::collections::HashSet;
use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Distinct, Expr, Ident, OrderBy, OrderByKind, Query, Select, SelectItem, SetExpr, Value,
    VisitMut, VisitorMut,
};

pub const SUFFIX: char = '\u{1f}';

pub fn name_columns(query: &mut Query) {
    let ControlFlow::Continue(()) = query.visit(&mut Names);
}

pub fn shown_name(name: &str) -> &str {
    name.split_once(SUFFIX).map_or(name, |(shown, _)| shown)
}

struct Names;

impl VisitorMut for Names {
    type Break = Infallible;

    /// After DISTINCT, DataFusion finds an expression with an alias only by its position.
    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Infallible> {
        if let SetExpr::Select(select) = &*query.body
            && select.distinct == Some(Distinct::Distinct)
            && let Some(OrderBy { kind: OrderByKind::Expressions(keys), interpolate: _ }) =
                &mut query.order_by
        {
            let selected = select.projection.iter().map_while(|item| match item {
                SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, alias: _ } => {
                    Some(expr)
                }
                _ => None,
            });
            // A bare name or number means an output column already.
            let computed = |key: &Expr| !matches!(key, Expr::Identifier(_) | Expr::Value(_));
            for key in keys.iter_mut().filter(|key| computed(&key.expr)) {
                if let Some(position) = selected.clone().position(|expr| *expr == key.expr) {
                    key.expr = Expr::value(Value::Number((position + 1).to_string(), false));
                }
            }
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Infallible> {
        // A derived name must not take the place of one that the query wrote.
        let written = select.projection.iter().filter_map(|item| match item {
            SelectItem::ExprWithAlias { expr: _, alias } => Some(folded(alias)),
            SelectItem::UnnamedExpr(expr) => column(expr).map(folded),
            _ => None,
        });
        let written: HashSet<_> = written.collect();
        let mut taken = HashSet::new();
        for (position, item) in select.projection.iter_mut().enumerate() {
            let (expr, name, plain) = match &*item {
                SelectItem::ExprWithAlias { expr, alias } if !taken.insert(folded(alias)) => {
                    (expr, folded(alias), false)
                }
                SelectItem::UnnamedExpr(expr) => {
                    let name = derived(expr).unwrap_or_else(|| "?column?".into());
                    if column(expr).is_some() && taken.insert(name.clone()) {
                        continue;
                    }
                    let plain = matches!(expr, Expr::Function(_))
                        && !written.contains(&name)
                        && taken.insert(name.clone());
                    (expr, name, plain)
                }
                _ => continue,
            };
            let name = if plain { name } else { format!("{name}{SUFFIX}{position}") };
            let alias = Ident::with_quote('"', name);
            *item = SelectItem::ExprWithAlias { expr: expr.clone(), alias };
        }
        ControlFlow::Continue(())
    }
}

pub fn folded(name: &Ident) -> String {
    if name.quote_style.is_some() { name.value.clone() } else { name.value.to_ascii_lowercase() }
}

fn column(expr: &Expr) -> Option<&Ident> {
    match expr {
        Expr::Identifier(name) => Some(name),
        Expr::CompoundIdentifier(path) => path.last(),
        Expr::Nested(inner) => column(inner),
        _ => None,
    }
}

fn derived(expr: &Expr) -> Option<String> {
    let word = match expr {
        Expr::Function(function) => return function.name.0.last()?.as_ident().map(folded),
        Expr::Nested(inner) => return derived(inner),
        Expr::Cast { expr, data_type, .. } => {
            return derived(expr).or_else(|| Some(data_type.to_string().to_lowercase()));
        }
        Expr::TypedString(typed) => return Some(typed.data_type.to_string().to_lowercase()),
        Expr::Case { .. } => "case",
        Expr::Extract { .. } => "extract",
        Expr::Floor { .. } => "floor",
        Expr::Ceil { .. } => "ceil",
        Expr::Substring { .. } => "substring",
        Expr::Position { .. } => "position",
        Expr::Interval(_) => "interval",
        Expr::Exists { .. } => "exists",
        Expr::AtTimeZone { .. } => "timezone",
        _ => return column(expr).map(folded),
    };
    Some(word.into())
}
