//! Runs projections, filters, sorts and limits straight over one leaf's rows.
//!
//! That is all the remainder of most dashboard queries, and planning it anew for each request
//! would take longer than reading the view.

use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::compute::{
    SortOptions, filter_record_batch, lexsort_to_indices, take_record_batch,
};
use datafusion::arrow::datatypes::{Field, Schema};
use datafusion::common::Result;
use datafusion::common::cast::as_boolean_array;
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::{Expr, FetchType, LogicalPlan, SkipType};
use datafusion::physical_expr::{PhysicalExpr, PhysicalSortExpr};

use super::inputs::{Feed, Input};
use crate::environment::Environment;

pub struct Chain {
    pub leaf: usize,
    steps: Vec<Step>,
}

enum Step {
    Columns(Vec<usize>),
    Project(Vec<Arc<dyn PhysicalExpr>>, Arc<Schema>),
    Filter(Arc<dyn PhysicalExpr>),
    Sort(Vec<PhysicalSortExpr>, Option<usize>),
    Limit { skip: usize, fetch: Option<usize> },
}

impl Chain {
    /// An expression with a placeholder or a subquery does not compile, so it makes no chain.
    pub fn of(plan: &LogicalPlan, environment: &Environment) -> Option<Self> {
        if let LogicalPlan::TableScan(scan) = plan {
            let provider = source_as_provider(&scan.source).ok()?;
            let Feed::Leaf(leaf) = provider.downcast_ref::<Input>()?.feed else { return None };
            let steps = scan.projection.clone().map(Step::Columns).into_iter().collect();
            return Some(Self { leaf, steps });
        }
        let inputs = plan.inputs();
        let [input] = inputs.as_slice() else { return None };
        let mut chain = Self::of(input, environment)?;
        let compile = |expr: &Expr| environment.compile(expr, input.schema()).ok();
        chain.steps.push(match plan {
            LogicalPlan::SubqueryAlias(_) => return Some(chain),
            LogicalPlan::Projection(projection) => {
                let exprs: Vec<_> = projection.expr.iter().map(compile).collect::<Option<_>>()?;
                let kinds = exprs.iter().map(|expr| expr.data_type(input.schema().as_arrow()).ok());
                let fields = kinds.map(|kind| Some(Field::new("", kind?, true)));
                let schema = Schema::new(fields.collect::<Option<Vec<_>>>()?);
                Step::Project(exprs, Arc::new(schema))
            }
            LogicalPlan::Filter(filter) => Step::Filter(compile(&filter.predicate)?),
            LogicalPlan::Sort(sort) => {
                let keys = sort.expr.iter().map(|key| {
                    let options = SortOptions::new(!key.asc, key.nulls_first);
                    Some(PhysicalSortExpr::new(compile(&key.expr)?, options))
                });
                Step::Sort(keys.collect::<Option<_>>()?, sort.fetch)
            }
            LogicalPlan::Limit(limit) => match (limit.get_skip_type(), limit.get_fetch_type()) {
                (Ok(SkipType::Literal(skip)), Ok(FetchType::Literal(fetch))) => {
                    Step::Limit { skip, fetch }
                }
                _ => return None,
            },
            _ => return None,
        });
        Some(chain)
    }

    pub fn run(&self, rows: RecordBatch) -> Result<RecordBatch> {
        self.steps.iter().try_fold(rows, |rows, step| step.run(&rows))
    }
}

impl Step {
    fn run(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        let count = rows.num_rows();
        let values = |expr: &Arc<dyn PhysicalExpr>| expr.evaluate(rows)?.into_array(count);
        Ok(match self {
            Self::Columns(columns) => rows.project(columns)?,
            Self::Project(_, schema) if count == 0 => RecordBatch::new_empty(schema.clone()),
            Self::Project(exprs, schema) => {
                let columns = exprs.iter().map(values).collect::<Result<_>>()?;
                let options = RecordBatchOptions::new().with_row_count(Some(count));
                RecordBatch::try_new_with_options(schema.clone(), columns, &options)?
            }
            Self::Filter(test) => filter_record_batch(rows, as_boolean_array(&values(test)?)?)?,
            Self::Sort(keys, fetch) => {
                let keys = keys.iter().map(|key| key.evaluate_to_sort_column(rows));
                let order = lexsort_to_indices(&keys.collect::<Result<Vec<_>>>()?, *fetch)?;
                take_record_batch(rows, &order)?
            }
            Self::Limit { skip, fetch } => {
                let skip = count.min(*skip);
                rows.slice(skip, (count - skip).min(fetch.unwrap_or(count)))
            }
        })
    }
}
