//! One aggregation for the engine, and how its answer becomes rows.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, Int64Array, RecordBatch, UInt32Array, new_null_array,
};
use datafusion::arrow::compute::{cast, take};
use datafusion::arrow::datatypes::{DataType, Decimal128Type, FieldRef, Int64Type, SchemaRef};
use datafusion::arrow::row::{RowConverter, SortField};
use datafusion::common::Result;
use datafusion::physical_expr::PhysicalExpr;
use panewise_engine::TableAnswer;
use panewise_model::{Aggregation, Bound, Span, Statistic, Timestamp, Window};

use super::time_column::TimeColumn;

pub struct Leaf {
    /// Without its window.
    pub aggregation: Aggregation,
    /// The aggregation's keys, then the keys of time, then the measures.
    pub schema: SchemaRef,
    pub time_keys: Option<(TimeColumn, Vec<Arc<dyn PhysicalExpr>>)>,
    /// Without GROUP BY there is a row even for no input.
    pub always_one_row: bool,
}

pub enum Groups {
    Rows(RecordBatch),
    /// Several buckets have the same keys, so their rows are still to be merged.
    Unmerged(RecordBatch),
    /// A key changes within a bucket, as it may before 1970 or when a zone's clock is moved.
    Unusable,
}

impl Leaf {
    pub fn over(&self, span: Span) -> Aggregation {
        let bound = |time, open| if time == open { Bound::Absent } else { Bound::Absolute(time) };
        let window = Window {
            start: bound(span.start, Timestamp::MIN),
            end: bound(span.end, Timestamp::MAX),
        };
        Aggregation { window, ..self.aggregation.clone() }
    }

    pub fn groups(&self, answer: TableAnswer) -> Result<Groups> {
        let TableAnswer { keys: mut columns, buckets, mut measures, rows, approximate: _ } = answer;
        let mut merged = true;
        if let Some(buckets) = buckets {
            let Some((keys, distinct)) = self.keys_of_time(&buckets) else {
                return Ok(Groups::Unusable);
            };
            columns.extend(keys);
            merged = distinct;
        }
        let fields = self.schema.fields();
        if rows == 0 {
            let nulls = |field: &FieldRef| {
                new_null_array(field.data_type(), usize::from(self.always_one_row))
            };
            columns = fields.iter().map(nulls).collect();
            measures = columns.split_off(fields.len() - self.aggregation.measures.len());
        }
        for (values, measure) in measures.into_iter().zip(&self.aggregation.measures) {
            columns.push(match (measure.statistic, fields[columns.len()].data_type()) {
                (Statistic::Count | Statistic::Distinct, _) if values.null_count() > 0 => {
                    let counts = values.as_primitive::<Int64Type>().iter();
                    Arc::new(Int64Array::from_iter_values(counts.map(Option::unwrap_or_default)))
                }
                (Statistic::IntegerSum, scaled @ DataType::Decimal128(..)) => {
                    let sums = values.as_primitive::<Decimal128Type>().clone();
                    Arc::new(sums.with_data_type(scaled.clone()))
                }
                _ => values,
            });
        }
        let typed =
            columns.iter().zip(fields).map(|(values, field)| cast(values, field.data_type()));
        let batch = RecordBatch::try_new(self.schema.clone(), typed.collect::<Result<_, _>>()?)?;
        Ok(if merged { Groups::Rows(batch) } else { Groups::Unmerged(batch) })
    }

    /// Each row's keys, and whether they tell all buckets apart.
    fn keys_of_time(&self, buckets: &[Timestamp]) -> Option<(Vec<ArrayRef>, bool)> {
        let (bucket, (column, exprs)) = (self.aggregation.bucket?, self.time_keys.as_ref()?);
        let mut starts = indexmap::IndexSet::with_hasher(foldhash::fast::RandomState::default());
        let positions = buckets.iter().map(|start| starts.insert_full(*start).0 as u32);
        let positions = UInt32Array::from_iter_values(positions);

        // Evaluation rounds down to the column's tick, so this is its first value in the bucket.
        let firsts = starts.iter().map(|start| start.micros() + column.tick - 1).collect();
        let lasts = starts.iter().map(|start| Some(bucket.around(*start)?.last().micros()));
        let keys = column.evaluate(exprs, firsts).ok()?;
        if keys != column.evaluate(exprs, lasts.collect::<Option<_>>()?).ok()? {
            return None;
        }
        let fields = keys.iter().map(|key| SortField::new(key.data_type().clone())).collect();
        let encoded = RowConverter::new(fields).ok()?.convert_columns(&keys).ok()?;
        let different: HashSet<_, foldhash::fast::RandomState> = encoded.iter().collect();
        let columns = keys.iter().map(|key| take(key, &positions, None).ok());
        Some((columns.collect::<Option<_>>()?, different.len() == starts.len()))
    }
}
