//! A query for the newest or oldest rows reads ever longer stretches of time from that end.
//!
//! If a stretch gives as many rows as the query may return, none outside it could have been among them.

use datafusion::common::Column;
use datafusion::logical_expr::{Expr, FetchType, LogicalPlan};
use panewise_engine::{Part, StorageError, TableScan};
use panewise_model::{Duration, Span};

use crate::catalog::Table;

/// The first stretch has room for a filter that keeps one row in so many.
const FIRST_MARGIN: usize = 4;
const GROWTH: i64 = 8;

#[derive(Clone, Copy)]
pub struct Top {
    is_newest: bool,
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
            LogicalPlan::Sort(sort) => {
                let (first, rows) = (sort.expr.first()?, sort.fetch?);
                is_time(first.expr.try_as_col()?, &sort.input)?.then_some(Self {
                    is_newest: !first.asc,
                    sorted_rows: rows,
                    rows,
                })
            }
            _ => None,
        }
    }

    /// Each is a part of the scan, from the end that the query starts at.
    pub fn stretches(
        self,
        scan: &TableScan,
    ) -> impl Iterator<Item = Result<TableScan, StorageError>> {
        let all = Span::hull_of(scan.parts.iter().map(Part::span));
        let outermost = scan.parts.iter().filter(|part| match self.is_newest {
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
            let span = match self.is_newest {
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
                only.expr.try_as_col().and_then(|it| is_time(it, &sort.input)) == Some(true)
            }
            _ => false,
        },
        _ => false,
    }
}

/// Whether the plan only drops or reshapes the rows of one table, whose time that column is.
fn is_time(column: &Column, plan: &LogicalPlan) -> Option<bool> {
    let position = plan.schema().maybe_index_of_column(column)?;
    match plan {
        LogicalPlan::Filter(filter) => is_time(column, &filter.input),
        LogicalPlan::SubqueryAlias(alias) => {
            is_time(&alias.input.schema().qualified_field(position).into(), &alias.input)
        }
        LogicalPlan::Projection(projection) => match projection.expr[position].clone().unalias() {
            Expr::Column(source) => is_time(&source, &projection.input),
            _ => None,
        },
        LogicalPlan::TableScan(scan) if scan.fetch.is_none() => {
            let definition = Table::scanned_by(scan)?.definition;
            Some(*definition.schema.field(definition.time_column?).name() == column.name)
        }
        _ => None,
    }
}
