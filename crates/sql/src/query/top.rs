//! A query for the first rows of an order is tried on a few rows that come before all others.
//!
//! If those give as many rows as the query may return, no other could have been among them. By time
//! they are ever longer stretches from one end, and by a number the leaders of its column.

use datafusion::arrow::compute::SortOptions;
use datafusion::common::Column;
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::{Expr, FetchType, LogicalPlan, Sort};
use panewise_engine::{Part, StorageError, TableScan};
use panewise_model::{Duration, Span};

use crate::catalog::Table;
use crate::database::blocking;

/// The first stretch has room for a filter that keeps one row in so many.
const FIRST_MARGIN: usize = 4;
const GROWTH: i64 = 8;

#[derive(Clone, Copy)]
pub struct Top {
    /// The column of the first key, unless that is the time.
    number: Option<usize>,
    order: SortOptions,
    /// Those that are sorted, and those that are returned.
    sorted_rows: usize,
    pub rows: usize,
}

impl Top {
    /// Takes an optimised plan whose scan is still the table's.
    pub fn of(plan: &LogicalPlan) -> Option<Self> {
        match plan {
            LogicalPlan::Projection(projection) => Self::of(&projection.input),
            LogicalPlan::Limit(limit) => match (limit.get_fetch_type().ok()?, &*limit.input) {
                (FetchType::Literal(Some(rows)), sort @ LogicalPlan::Sort(_)) => {
                    Self::of(sort).map(|top| Self { rows, ..top })
                }
                _ => None,
            },
            LogicalPlan::Sort(sort) => Self::of_sort(sort),
            _ => None,
        }
    }

    fn of_sort(sort: &Sort) -> Option<Self> {
        let (rows, nulls_first) = (sort.fetch?, sort.expr.first()?.nulls_first);
        let key = match &sort.expr[..] {
            // As ClickHouse's dialect puts NaN in its place.
            [nan, key, ..] if is_nan_of(&nan.expr) == Some(&key.expr) => key,
            keys => keys.first()?,
        };
        let number = match source_of(key.expr.try_as_col()?, &sort.input)? {
            Source::Time => None,
            Source::Number(column) if !may_drop_most(&sort.input) => Some(column),
            _ => return None,
        };
        let order = SortOptions { descending: !key.asc, nulls_first };
        Some(Self { number, order, sorted_rows: rows, rows })
    }

    /// Each has some rows of the scan, and all the others come after those.
    pub fn attempts(
        self,
        scan: &TableScan,
    ) -> Box<dyn Iterator<Item = Result<TableScan, StorageError>> + Send + '_> {
        match self.number {
            Some(column) => {
                let leading = blocking(|| scan.leading(column, self.order, self.sorted_rows));
                Box::new(leading.transpose().into_iter())
            }
            None => Box::new(self.stretches(scan)),
        }
    }

    fn stretches(self, scan: &TableScan) -> impl Iterator<Item = Result<TableScan, StorageError>> {
        let all = Span::hull_of(scan.parts.iter().map(Part::span));
        let outermost = scan.parts.iter().filter(|part| match self.order.descending {
            true => part.span().end == all.end,
            false => part.span().start == all.start,
        });
        let first = outermost.map(|part| {
            let share = self.sorted_rows.saturating_mul(FIRST_MARGIN) as f64 / part.rows() as f64;
            Duration::from_micros((part.span().length().micros() as f64 * share) as i64)
        });
        let first = first.min().map(|length| length.max(Duration::from_millis(1)));
        let lengths = std::iter::successors(first, |length| Some(*length * GROWTH));
        lengths.take_while(move |length| *length * 2 < all.length()).map(move |length| {
            let span = match self.order.descending {
                true => Span::new(all.end - length, all.end),
                false => Span::new(all.start, all.start + length),
            };
            let parts = scan.parts.iter().filter(|part| part.span().overlaps(span));
            let mut parts = parts.map(|part| part.cut_to(span)).collect::<Result<Vec<_>, _>>()?;
            parts.retain(|part| part.rows() > 0);
            Ok(TableScan { schema: scan.schema.clone(), parts, view_parts: Vec::new() })
        })
    }
}

/// Whether it sorts all its rows by nothing but ascending time, which is how they are stored.
pub fn lists_by_time(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Projection(projection) => lists_by_time(&projection.input),
        LogicalPlan::Sort(sort) => match (&sort.expr[..], sort.fetch) {
            ([only], None) if only.asc => {
                only.expr.try_as_col().is_some_and(|it| is_time(it, &sort.input))
            }
            _ => false,
        },
        _ => false,
    }
}

fn is_nan_of(expr: &Expr) -> Option<&Expr> {
    match expr {
        Expr::ScalarFunction(call) if call.name() == "isnan" => call.args.first(),
        _ => None,
    }
}

/// Whether it filters by more than time, which the scan's bounds have mostly seen to.
fn may_drop_most(plan: &LogicalPlan) -> bool {
    let tests_more = |node: &LogicalPlan| match node {
        LogicalPlan::Filter(filter) => {
            Ok(!filter.predicate.column_refs().iter().all(|it| is_time(it, &filter.input)))
        }
        _ => Ok(false),
    };
    plan.exists(tests_more).unwrap_or(true)
}

fn is_time(column: &Column, plan: &LogicalPlan) -> bool {
    matches!(source_of(column, plan), Some(Source::Time))
}

enum Source {
    Time,
    Number(usize),
}

/// Which column of a table it is, if the plan only drops or reshapes that table's rows.
fn source_of(column: &Column, plan: &LogicalPlan) -> Option<Source> {
    let position = plan.schema().maybe_index_of_column(column)?;
    match plan {
        LogicalPlan::Filter(filter) => source_of(column, &filter.input),
        LogicalPlan::SubqueryAlias(alias) => {
            source_of(&alias.input.schema().qualified_field(position).into(), &alias.input)
        }
        LogicalPlan::Projection(projection) => match projection.expr[position].clone().unalias() {
            Expr::Column(source) => source_of(&source, &projection.input),
            _ => None,
        },
        LogicalPlan::TableScan(scan) if scan.fetch.is_none() => {
            let definition = Table::scanned_by(scan)?.definition;
            let (position, field) = definition.schema.column_with_name(&column.name)?;
            match definition.time_column == Some(position) {
                true => Some(Source::Time),
                false => field.data_type().is_numeric().then_some(Source::Number(position)),
            }
        }
        _ => None,
    }
}
