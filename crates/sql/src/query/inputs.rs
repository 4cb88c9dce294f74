//! Feeds a program what the engine read for one request.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{RecordBatch, RecordBatchOptions, make_array};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::Session;
use datafusion::common::scalar::copy_array_data;
use datafusion::common::{DataFusionError, Result, internal_datafusion_err};
use datafusion::datasource::TableProvider;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use panewise_engine::TableScan;

type Batches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

/// It travels in the task's context, so that plans hold no data and can be shared.
#[derive(Default)]
pub struct Inputs {
    pub leaves: Vec<RecordBatch>,
    pub scans: Vec<TableScan>,
}

#[derive(Clone, Copy, Debug)]
pub enum Feed {
    Leaf(usize),
    Scan(usize),
    /// The rows of a materialized view that stand in for some of a scan's.
    View(usize),
}

#[derive(Debug)]
pub struct Input {
    pub feed: Feed,
    pub schema: SchemaRef,
}

#[async_trait]
impl TableProvider for Input {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let columns =
            projection.cloned().unwrap_or_else(|| (0..self.schema.fields().len()).collect());
        let schema = Arc::new(self.schema.project(&columns)?);
        let count = match self.feed {
            Feed::Leaf(_) => 1,
            Feed::Scan(_) | Feed::View(_) => session.config().target_partitions(),
        };
        let partition = |number| {
            let (schema, columns) = (schema.clone(), columns.clone());
            Arc::new(Partition { feed: self.feed, schema, columns, number, count }) as _
        };
        let partitions = (0..count).map(partition).collect();
        Ok(Arc::new(StreamingTableExec::try_new(schema, partitions, None, [], false, limit)?))
    }
}

/// Every `count`-th part of a scan, or a whole leaf.
#[derive(Debug)]
struct Partition {
    feed: Feed,
    schema: SchemaRef,
    columns: Vec<usize>,
    number: usize,
    count: usize,
}

impl Partition {
    fn batches(&self, context: &TaskContext) -> Option<Batches> {
        let inputs = context.session_config().get_extension::<Inputs>()?;
        let columns = self.columns.clone();
        Some(match self.feed {
            Feed::Leaf(leaf) => {
                let batch = inputs.leaves.get(leaf)?.project(&columns);
                Box::new(std::iter::once(batch.map_err(DataFusionError::from)))
            }
            Feed::Scan(scan) | Feed::View(scan) => {
                let TableScan { parts, view_parts, schema: _ } = inputs.scans.get(scan)?;
                let parts = if let Feed::View(_) = self.feed { view_parts } else { parts }.iter();
                let parts: Vec<_> = parts.skip(self.number).step_by(self.count).cloned().collect();
                let batches = parts.into_iter().flat_map(move |part| part.read(&columns));
                Box::new(
                    batches.map(|batch| batch.map_err(|e| DataFusionError::External(e.into()))),
                )
            }
        })
    }
}

impl PartitionStream for Partition {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, context: Arc<TaskContext>) -> SendableRecordBatchStream {
        let missing = || internal_datafusion_err!("{:?} was not read", self.feed);
        let batches = self.batches(&context);
        let batches = batches.unwrap_or_else(|| Box::new(std::iter::once(Err(missing()))));
        let (schema, size) = (self.schema.clone(), context.session_config().batch_size());
        let batches = batches.flat_map(move |batch| match batch {
            Ok(batch) => pieces(batch, schema.clone(), size),
            Err(error) => Box::new(std::iter::once(Err(error))),
        });
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), futures::stream::iter(batches)))
    }
}

/// Copies rather than slices: the memory pool would charge each slice for the whole part.
fn pieces(batch: RecordBatch, schema: SchemaRef, size: usize) -> Batches {
    Box::new((0..batch.num_rows()).step_by(size).map(move |start| {
        let rows = size.min(batch.num_rows() - start);
        let columns = batch.columns().iter();
        let columns =
            columns.map(|all| make_array(copy_array_data(&all.slice(start, rows).to_data())));
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        Ok(RecordBatch::try_new_with_options(schema.clone(), columns.collect(), &options)?)
    }))
}
