//! Refuses what DataFusion's planner would drop without a word, and what is too large to plan.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Expr, Function, FunctionArguments, GroupByExpr, OrderByKind, Query, Select, SelectItem,
    SetExpr, TableFactor, Value, ValueWithSpan, Visit, Visitor,
};

use crate::Error;

const DEEPEST_EXPRESSION: usize = 200;
pub const MOST_RELATIONS: usize = 256;
const MOST_PARAMETERS: usize = u16::MAX as usize;

#[derive(Default)]
pub struct Extent {
    pub expressions: usize,
    /// The positions of the parameters that occur, from zero.
    pub parameters: BTreeSet<usize>,
    depth: usize,
    relations: usize,
}

pub fn check(node: &impl Visit) -> Result<Extent, Error> {
    let mut extent = Extent::default();
    match node.visit(&mut extent) {
        ControlFlow::Break(error) => Err(error),
        ControlFlow::Continue(()) => Ok(extent),
    }
}

fn refuse<const N: usize>(parts: [(bool, &str); N]) -> ControlFlow<Error> {
    match parts.into_iter().find(|(present, _)| *present) {
        Some((_, what)) => ControlFlow::Break(Error::unsupported(what)),
        None => ControlFlow::Continue(()),
    }
}

fn limit(count: usize, most: usize, what: &str) -> ControlFlow<Error> {
    if count > most {
        return ControlFlow::Break(Error::Limit(format!("a statement may have {most} {what}")));
    }
    ControlFlow::Continue(())
}

fn writes(body: &SetExpr) -> bool {
    match body {
        SetExpr::Select(_) | SetExpr::Query(_) | SetExpr::Values(_) | SetExpr::Table(_) => false,
        SetExpr::SetOperation { left, right, op: _, set_quantifier: _ } => {
            writes(left) || writes(right)
        }
        SetExpr::Insert(_) | SetExpr::Update(_) | SetExpr::Delete(_) | SetExpr::Merge(_) => true,
    }
}

impl Visitor for Extent {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<Error> {
        let Query {
            with: _,
            body,
            order_by,
            limit_clause: _,
            fetch: _,
            locks,
            for_clause,
            settings,
            format_clause,
            pipe_operators,
        } = query;
        let fills = order_by.as_ref().is_some_and(|order_by| match &order_by.kind {
            OrderByKind::Expressions(keys) => keys.iter().any(|key| key.with_fill.is_some()),
            OrderByKind::All(_) => false,
        });
        refuse([
            (writes(body), "a write inside a query"),
            (fills, "WITH FILL"),
            (!locks.is_empty(), "locking rows with FOR UPDATE or FOR SHARE"),
            (for_clause.is_some(), "FOR XML or FOR JSON"),
            (settings.is_some(), "SETTINGS"),
            (format_clause.is_some(), "FORMAT"),
            (!pipe_operators.is_empty(), "the pipe operator"),
        ])
    }

    fn pre_visit_select(&mut self, select: &Select) -> ControlFlow<Error> {
        let Select {
            select_token: _,
            optimizer_hints: _,
            distinct: _,
            select_modifiers,
            top,
            top_before_distinct: _,
            projection,
            exclude,
            into,
            from: _,
            lateral_views,
            prewhere,
            selection: _,
            connect_by,
            group_by: GroupByExpr::All(modifiers) | GroupByExpr::Expressions(_, modifiers),
            cluster_by,
            distribute_by,
            sort_by,
            having: _,
            named_window: _,
            qualify: _,
            window_before_qualify: _,
            value_table_mode,
            flavor: _,
        } = select;
        let matches_names = projection.iter().any(|item| match item {
            SelectItem::Wildcard(options) | SelectItem::QualifiedWildcard(_, options) => {
                options.opt_ilike.is_some()
            }
            _ => false,
        });
        refuse([
            (select_modifiers.is_some(), "a SELECT modifier"),
            (top.is_some(), "TOP"),
            (matches_names, "* ILIKE"),
            (exclude.is_some(), "EXCLUDE"),
            (into.is_some(), "SELECT INTO"),
            (!lateral_views.is_empty(), "LATERAL VIEW"),
            (prewhere.is_some(), "PREWHERE"),
            (!connect_by.is_empty(), "CONNECT BY"),
            (!modifiers.is_empty(), "GROUP BY with WITH ROLLUP, WITH CUBE or WITH TOTALS"),
            (!cluster_by.is_empty(), "CLUSTER BY"),
            (!distribute_by.is_empty(), "DISTRIBUTE BY"),
            (!sort_by.is_empty(), "SORT BY"),
            (value_table_mode.is_some(), "SELECT AS"),
        ])
    }

    fn pre_visit_table_factor(&mut self, factor: &TableFactor) -> ControlFlow<Error> {
        self.relations += 1;
        limit(self.relations, MOST_RELATIONS, "tables and subqueries")?;
        match factor {
            TableFactor::Table {
                name: _,
                alias: _,
                args,
                with_hints,
                version,
                with_ordinality,
                partitions,
                json_path,
                sample,
                index_hints,
            } => refuse([
                (args.as_ref().is_some_and(|args| args.settings.is_some()), "SETTINGS"),
                (!with_hints.is_empty() || !index_hints.is_empty(), "a table hint"),
                (version.is_some(), "reading an earlier version of a table"),
                (*with_ordinality, "WITH ORDINALITY"),
                (!partitions.is_empty(), "PARTITION"),
                (json_path.is_some(), "a path into a table"),
                (sample.is_some(), "sampling"),
            ]),
            TableFactor::Derived { lateral: _, subquery: _, alias: _, sample } => {
                refuse([(sample.is_some(), "sampling")])
            }
            TableFactor::Function { lateral: _, name: _, args: _, with_ordinality, alias: _ } => {
                refuse([(*with_ordinality, "WITH ORDINALITY")])
            }
            _ => ControlFlow::Continue(()),
        }
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<Error> {
        self.expressions += 1;
        self.depth += 1;
        limit(self.depth, DEEPEST_EXPRESSION, "levels of nested expressions")?;
        match expr {
            Expr::Function(Function {
                name: _,
                uses_odbc_syntax: _,
                parameters,
                args,
                filter: _,
                null_treatment: _,
                over: _,
                within_group: _,
            }) => refuse([
                (*parameters != FunctionArguments::None, "a function with two argument lists"),
                (matches!(args, FunctionArguments::Subquery(_)), "a query as an argument list"),
            ]),
            _ => ControlFlow::Continue(()),
        }
    }

    fn post_visit_expr(&mut self, _: &Expr) -> ControlFlow<Error> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_value(&mut self, value: &ValueWithSpan) -> ControlFlow<Error> {
        if let Value::Placeholder(name) = &value.value {
            let number = name.strip_prefix('$').and_then(|digits| digits.parse::<usize>().ok());
            let Some(number @ 1..=MOST_PARAMETERS) = number else {
                let cause = format!("{name} is not a parameter: write $1, $2 and so on");
                return ControlFlow::Break(Error::Syntax(cause));
            };
            self.parameters.insert(number - 1);
        }
        ControlFlow::Continue(())
    }
}
