//! Turns comparisons of the time column with constants into a span of time.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, RecordBatch, RecordBatchOptions, Scalar};
use datafusion::arrow::compute::cast;
use datafusion::arrow::compute::kernels::cmp::{gt, gt_eq};
use datafusion::arrow::datatypes::{DataType, Field, Int64Type, Schema};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::expr::Placeholder;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator, ident};
use datafusion::physical_expr::PhysicalExpr;
use panewise_model::{Span, Timestamp};

use super::selection::is_pure;
use super::time_column::{TimeColumn, keeps_instant, number, word};
use crate::bindings::Bindings;
use crate::environment::Environment;
use crate::functions::{tick, zone_of};

/// From the year 1700 to 2240, in microseconds: what a cast to nanoseconds can take.
const SEARCHED: i64 = 8_520_000_000_000_000;
const PROBES: i64 = 32;

/// `side op limit`, where the side never falls as time rises.
#[derive(Clone)]
pub struct Bound {
    column: TimeColumn,
    /// `None` for the column's own instant.
    side: Option<Arc<dyn PhysicalExpr>>,
    op: Operator,
    /// Reads the request's values as columns that are named like their placeholders.
    limit: Arc<dyn PhysicalExpr>,
    placeholders: Arc<Schema>,
}

impl Bound {
    /// Takes a simplified conjunct.
    pub fn of(conjunct: &Expr, column: &TimeColumn, environment: &Environment) -> Option<Self> {
        use Operator::{Eq, Gt, GtEq, Lt, LtEq};
        let Expr::BinaryExpr(BinaryExpr { left, op: op @ (Eq | Gt | GtEq | Lt | LtEq), right }) =
            conjunct
        else {
            return None;
        };
        let (side, op, limit) =
            if left.any_column_refs() { (left, *op, right) } else { (right, op.swap()?, left) };
        if limit.any_column_refs() || !is_pure(limit) || !column.decides(side) {
            return None;
        }
        let side = match column.is(side) {
            true => None,
            false if rises(side, column)? => Some(environment.compile(side, &column.schema).ok()?),
            false => return None,
        };
        let mut fields: Vec<Field> = Vec::new();
        let limit = Expr::clone(limit).transform_up(|node| {
            let Expr::Placeholder(Placeholder { id, field: Some(field) }) = &node else {
                return Ok(Transformed::no(node));
            };
            if fields.iter().all(|known| known.name() != id) {
                fields.push(Field::new(id, field.data_type().clone(), true));
            }
            Ok(Transformed::yes(ident(id)))
        });
        let placeholders = Arc::new(Schema::new(fields));
        let schema = Arc::new(DFSchema::try_from(placeholders.clone()).ok()?);
        let limit = environment.compile(&limit.ok()?.data, &schema).ok()?;
        Some(Self { column: column.clone(), side, op, limit, placeholders })
    }

    /// Exactly the instants that pass; `None` if only the rows can tell.
    pub fn span(&self, bindings: &Bindings) -> Option<Span> {
        let value = |field: &Arc<Field>| bindings.get(field.name()).ok()?.to_array().ok();
        let values = self.placeholders.fields().iter().map(value).collect::<Option<_>>()?;
        let one_row = RecordBatchOptions::new().with_row_count(Some(1));
        let batch = RecordBatch::try_new_with_options(self.placeholders.clone(), values, &one_row);
        let limit = self.limit.evaluate(&batch.ok()?).ok()?.into_array(1).ok()?;
        if limit.logical_null_count() > 0 {
            return Some(Span::EMPTY);
        }
        let first = |above| match &self.side {
            None => self.first_instant(&limit, above),
            Some(side) => self.search(side, &limit, above),
        };
        Some(match self.op {
            Operator::GtEq => Span::since(first(false)?),
            Operator::Gt => Span::since(first(true)?),
            Operator::Lt => Span::before(first(false)?),
            Operator::LtEq => Span::before(first(true)?),
            _ => Span::new(first(false)?, first(true)?),
        })
    }

    /// The column's first value that is above the limit, or else at least the limit.
    fn first_instant(&self, limit: &ArrayRef, above: bool) -> Option<Timestamp> {
        let ticks = cast(limit, &DataType::Int64).ok()?.as_primitive::<Int64Type>().value(0);
        let nanos = i128::from(ticks) * i128::from(tick(limit.data_type())?);
        let step = i128::from(self.column.tick);
        let micros = ((nanos - i128::from(!above)).div_euclid(step * 1_000) + 1) * step;
        let micros = micros.clamp(Timestamp::MIN.micros().into(), Timestamp::MAX.micros().into());
        Some(Timestamp::from_micros(micros as i64))
    }

    /// Likewise for a computed side. Asking the expression itself gets its rounding right.
    fn search(
        &self,
        side: &Arc<dyn PhysicalExpr>,
        limit: &ArrayRef,
        above: bool,
    ) -> Option<Timestamp> {
        let (step, limit) = (self.column.tick, Scalar::new(limit));
        let (mut low, mut high) = (-SEARCHED / step, SEARCHED / step);
        while high - low > 1 {
            let probe = |index: i64| low + (high - low) * index / PROBES;
            let times = (0..=PROBES).map(|index| probe(index) * step).collect();
            let values = self.column.evaluate(std::slice::from_ref(side), times).ok()?.pop()?;
            let passes = if above { gt(&values, &limit) } else { gt_eq(&values, &limit) }.ok()?;
            let first = passes.values().set_indices().next().filter(|first| *first > 0)?;
            if passes.null_count() > 0 || passes.true_count() != passes.len() - first {
                return None;
            }
            (low, high) = (probe(first as i64 - 1), probe(first as i64));
        }
        Some(Timestamp::from_micros(high * step))
    }
}

/// The instants that pass every span. An empty result still has its ends in order.
pub fn intersection(spans: impl Iterator<Item = Span>) -> Span {
    let span = spans.fold(Span::ALL, Span::intersect);
    if span.is_empty() { Span::new(Timestamp::EPOCH, Timestamp::EPOCH) } else { span }
}

/// Whether an expression of the time column never falls as time rises.
fn rises(expr: &Expr, column: &TimeColumn) -> Option<bool> {
    let (keeps_order, inner) = match expr {
        Expr::Column(_) => return Some(true),
        Expr::Cast(to) => {
            let (from, target) = (column.type_of(&to.expr)?, to.field.data_type());
            let keeps_order = match (&from, target) {
                (DataType::Timestamp(..), DataType::Timestamp(..)) => keeps_instant(&from, target),
                _ => [&from, target].iter().all(|side| side.is_numeric() || tick(side).is_some()),
            };
            (keeps_order, &*to.expr)
        }
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => match (op, right.as_literal()) {
            (Operator::Multiply, None) => (number(left)? > 0.0, &**right),
            (Operator::Multiply | Operator::Divide, _) => (number(right)? > 0.0, &**left),
            (Operator::Plus | Operator::Minus, Some(ScalarValue::IntervalMonthDayNano(shift))) => {
                let steady = zone_of(&column.type_of(left)?).ok()? == chrono_tz::Tz::UTC;
                ((*shift)?.months == 0 && (steady || (*shift)?.days == 0), &**left)
            }
            (Operator::Plus | Operator::Minus, _) => (number(right).is_some(), &**left),
            _ => return None,
        },
        Expr::ScalarFunction(call) => match (call.name(), call.args.as_slice()) {
            ("floor" | "ceil" | "round" | "trunc" | "to_unixtime" | "to_timestamp", [inner]) => {
                (!column.type_of(inner)?.is_string(), inner)
            }
            ("date_part", [field, inner]) => (matches!(&*word(field)?, "epoch" | "year"), inner),
            ("date_trunc" | "date_bin" | "time_bucket", [size, inner, rest @ ..]) => {
                (rest.iter().chain([size]).all(|arg| arg.as_literal().is_some()), inner)
            }
            _ => return None,
        },
        _ => return None,
    };
    Some(keeps_order && rises(inner, column)?)
}
