//! A table's time column, and expressions that read nothing else.

use std::sync::Arc;

use chrono_tz::Tz;
use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::datatypes::{DataType, Schema};
use datafusion::common::{DFSchema, DFSchemaRef, Result, ScalarValue};
use datafusion::logical_expr::{Expr, ExprSchemable};
use datafusion::physical_expr::PhysicalExpr;

use crate::catalog::Table;
use crate::functions::{from_micros, tick, zone_of};

#[derive(Clone)]
pub struct TimeColumn {
    /// Of this column alone.
    pub schema: DFSchemaRef,
    /// The microseconds between two neighbouring values.
    pub tick: i64,
}

impl TimeColumn {
    pub fn of(table: &Table) -> Option<Self> {
        let field = table.time()?;
        let schema = Arc::new(DFSchema::try_from(Schema::new([field.clone()])).ok()?);
        Some(Self { schema, tick: (tick(field.data_type())? / 1_000).max(1) })
    }

    /// Whether it is the only column that the expression reads.
    pub fn decides(&self, expr: &Expr) -> bool {
        let columns = expr.column_refs();
        !columns.is_empty() && columns.iter().all(|read| read.name == *self.schema.field(0).name())
    }

    pub fn type_of(&self, expr: &Expr) -> Option<DataType> {
        expr.get_type(&*self.schema).ok()
    }

    /// Whether the expression is this column's instant, in whatever type.
    pub fn is(&self, expr: &Expr) -> bool {
        match expr {
            Expr::Column(_) => self.decides(expr),
            Expr::Cast(to) => self.type_of(&to.expr).is_some_and(|from| {
                let wider = tick(to.field.data_type()) <= tick(&from);
                wider && keeps_instant(&from, to.field.data_type()) && self.is(&to.expr)
            }),
            _ => false,
        }
    }

    /// The values of expressions at instants that the column can hold.
    pub fn evaluate(
        &self,
        exprs: &[Arc<dyn PhysicalExpr>],
        micros: Vec<i64>,
    ) -> Result<Vec<ArrayRef>> {
        let times = from_micros(micros.into(), self.schema.field(0).data_type())?;
        let batch = RecordBatch::try_new(self.schema.inner().clone(), vec![times])?;
        exprs.iter().map(|expr| expr.evaluate(&batch)?.into_array(batch.num_rows())).collect()
    }
}

/// A cast to a timestamp reads a wall clock in the new zone, and only relabels an instant.
pub fn keeps_instant(from: &DataType, to: &DataType) -> bool {
    let instant = matches!(from, DataType::Timestamp(_, Some(_)));
    matches!(to, DataType::Timestamp(..))
        && tick(from).is_some()
        && (instant || zone_of(to).is_ok_and(|zone| zone == Tz::UTC))
}

pub fn number(expr: &Expr) -> Option<f64> {
    let value = expr.as_literal().filter(|value| value.data_type().is_numeric())?;
    match value.cast_to(&DataType::Float64) {
        Ok(ScalarValue::Float64(number)) => number,
        _ => None,
    }
}

/// The lower-case text of a literal, such as the field of `extract`.
pub fn word(expr: &Expr) -> Option<String> {
    Some(expr.as_literal()?.try_as_str()??.to_lowercase())
}
