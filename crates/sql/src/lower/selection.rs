//! Sees through projections, filters and aliases to the rows of one table.

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, internal_err};
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{Expr, LogicalPlan, Volatility, ident};

use super::canonical::bare;
use crate::catalog::Table;

/// Nested projections can double an expression at each level.
const MOST_NODES: usize = 4096;

/// A plan's rows, in expressions over its table's columns.
pub struct Selection {
    pub table: Table,
    pub filters: Vec<Expr>,
    pub columns: Vec<Expr>,
}

impl Selection {
    pub fn of(plan: &LogicalPlan) -> Option<Self> {
        match plan {
            // The filters and the limit of a scan are hints, which nodes above it enforce.
            LogicalPlan::TableScan(scan) => {
                let fields = scan.projected_schema.fields().iter();
                let columns = fields.map(|field| ident(field.name())).collect();
                Some(Self { table: Table::scanned_by(scan)?, filters: Vec::new(), columns })
            }
            LogicalPlan::SubqueryAlias(alias) => Self::of(&alias.input),
            LogicalPlan::Filter(filter) => {
                let mut rows = Self::of(&filter.input)?;
                rows.filters.push(rows.resolve(&filter.predicate, filter.input.schema())?);
                Some(rows)
            }
            LogicalPlan::Projection(projection) => {
                let rows = Self::of(&projection.input)?;
                let resolve = |expr| rows.resolve(expr, projection.input.schema());
                let columns = projection.expr.iter().map(resolve).collect::<Option<_>>()?;
                Some(Self { columns, ..rows })
            }
            _ => None,
        }
    }

    pub fn tests(&self) -> Vec<&Expr> {
        self.filters.iter().flat_map(split_conjunction).collect()
    }

    /// Restates an expression over the plan's output, which has that schema.
    pub fn resolve(&self, expr: &Expr, schema: &DFSchema) -> Option<Expr> {
        let resolved = expr.clone().transform_up(|node| match &node {
            Expr::Column(column) => match self.columns.get(schema.index_of_column(column)?) {
                Some(source) => Ok(Transformed::yes(source.clone())),
                None => internal_err!("{column} is not among the selected columns"),
            },
            _ => Ok(Transformed::no(node)),
        });
        let (resolved, mut nodes) = (resolved.ok()?.data, 0);
        let counted = resolved.apply(|_| {
            nodes += 1;
            Ok(TreeNodeRecursion::Continue)
        });
        (counted.is_ok() && nodes <= MOST_NODES).then(|| bare(resolved))
    }
}

/// Whether only its row and the request's placeholders decide its value.
pub fn is_pure(expr: &Expr) -> bool {
    let impure = expr.exists(|node| {
        Ok(match node {
            Expr::ScalarFunction(call) => call.func.signature().volatility != Volatility::Immutable,
            Expr::ScalarVariable(..)
            | Expr::Exists(_)
            | Expr::InSubquery(_)
            | Expr::SetComparison(_)
            | Expr::ScalarSubquery(_)
            | Expr::OuterReferenceColumn(..)
            | Expr::HigherOrderFunction(_)
            | Expr::Unnest(_) => true,
            _ => false,
        })
    });
    impure.is_ok_and(|impure| !impure)
}
