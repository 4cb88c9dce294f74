//! A materialized view of filters and projections, as a stand-in for its table's rows.

use chrono_tz::Tz;
use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{TableReference, plan_err};
use datafusion::logical_expr::{Expr, ExprSchemable, cast, ident};
use panewise_engine::{Materialized, MaterializedStatus, Method, Through};
use panewise_model::Span;

use super::implication::implies;
use super::method::copied;
use crate::catalog::{Catalog, Table};
use crate::lower::{Selection, intersection, is_pure, predicate, scan_bounds};
use crate::query::analyze;
use crate::resolver::Resolver;

pub struct Extract {
    view: Table,
    definition: Materialized,
    /// Its expressions mean the same only to sessions in this zone.
    pub zone: Tz,
    /// What its rows have passed: these tests, and the bounds of the span.
    tests: Vec<Expr>,
    span: Span,
    /// Expressions over its table's columns, each with the same over its own.
    columns: Vec<(Expr, Expr)>,
}

/// A selection over a view's columns.
pub struct Restated {
    pub through: Through,
    pub tests: Vec<Expr>,
    pub columns: Vec<Expr>,
}

impl Extract {
    /// Those with the most tests come first, as they tend to have the fewest rows.
    pub fn all(catalog: &Catalog) -> Vec<Self> {
        let views = catalog.engine.iter().flat_map(|engine| engine.materialized());
        let mut all = Vec::from_iter(views.filter_map(|view| Self::of(view, catalog)));
        all.sort_by_key(|extract| std::cmp::Reverse(extract.tests.len()));
        all
    }

    fn of(status: MaterializedStatus, catalog: &Catalog) -> Option<Self> {
        let definition = Some(status.definition).filter(|it| it.method == Method::Rows)?;
        let view = catalog.get(&TableReference::bare(status.name))?.clone();
        let zone = definition.time_zone.parse().ok()?;
        let resolver = Resolver::without_request(catalog, zone);
        let mut query = super::parse(&definition.query).ok()?;
        query.order_by = None;
        let (plan, shown) = analyze(query, &resolver, |_| false).ok()?;
        let state = &resolver.environment.serial;
        let selection = Selection::of(&state.optimizer().optimize(plan, state, |_, _| {}).ok()?)?;
        let table = &selection.table;

        let (mut tests, mut spans) = (Vec::new(), Vec::new());
        for test in selection.tests() {
            match scan_bounds(table, std::slice::from_ref(test), &resolver.environment).pop() {
                Some(bound) => spans.push(bound.span(&resolver.bindings)?),
                None => tests.push(test.clone()),
            }
        }
        let mut columns = Vec::new();
        for (expr, field) in selection.columns.iter().zip(shown.fields()) {
            // `*` grows with its table, and the view does not.
            let Ok(stored) = view.definition.schema.field_with_name(field.name()) else { continue };
            let original = copied(expr, &table.columns).map(|at| table.columns.field(at).name());
            for expr in original.map(ident).into_iter().chain([expr.clone()]) {
                let own = match expr.get_type(&*table.columns).ok()? {
                    // It is stored to the microsecond.
                    DataType::Timestamp(TimeUnit::Nanosecond, _) => continue,
                    same if same == *stored.data_type() => ident(field.name()),
                    other => cast(ident(field.name()), other),
                };
                columns.extend(expr.any_column_refs().then_some((expr, own)));
            }
        }
        Some(Self { view, definition, zone, tests, span: intersection(spans.into_iter()), columns })
    }

    /// `None` unless the view has all the selection's rows, and all that it needs of them. Whether
    /// it has the times of one request is left to the engine.
    pub fn restate(&self, selection: &Selection) -> Option<Restated> {
        let (table, tests) = (&selection.table, selection.tests());
        let is_implied = |wanted| tests.iter().any(|known| implies(known, wanted));
        if self.definition.sources != [table.name.as_str()] || !self.tests.iter().all(is_implied) {
            return None;
        }
        let further = tests.iter().filter(|test| !self.tests.contains(test));
        let further = further.map(|test| self.over_view(test)).collect::<Option<_>>()?;
        let columns =
            selection.columns.iter().map(|it| self.over_view(it)).collect::<Option<_>>()?;

        let partition_column = table.definition.list_column();
        let of_partitions = tests.iter().filter(|test| {
            test.column_refs().iter().all(|read| Some(read.name.as_str()) == partition_column)
        });
        let through = Through {
            view: self.view.name.clone(),
            definition: self.definition.clone(),
            schema: self.view.definition.schema.clone(),
            span: self.span,
            filter: of_partitions.filter_map(|test| predicate(test, &table.columns)).collect(),
        };
        Some(Restated { through, tests: further, columns })
    }

    fn over_view(&self, expr: &Expr) -> Option<Expr> {
        let restated = Some(expr.clone()).filter(is_pure)?.transform_down(|part| {
            match (self.columns.iter().find(|(kept, _)| *kept == part), part) {
                (Some((_, own)), _) => {
                    Ok(Transformed::new(own.clone(), true, TreeNodeRecursion::Jump))
                }
                (None, Expr::Column(column)) => plan_err!("the view lacks {column}"),
                (None, part) => Ok(Transformed::no(part)),
            }
        });
        Some(restated.ok()?.data)
    }
}
