//! Feeds a program what the engine read for one request.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::compute::concat;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::Session;
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::{Transformed, TreeNodeRecursion};
use datafusion::common::{DataFusionError, Result, Statistics, internal_datafusion_err};
use datafusion::datasource::{TableProvider, provider_as_source, source_as_provider};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, LogicalPlan, TableType};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr, PhysicalSortExpr};
use datafusion::physical_plan::coop::make_cooperative;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType, SchedulingType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties, StatisticsArgs,
};
use panewise_engine::{Part, TableScan};

type Batches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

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

/// In a program's plan, which holds no data and so can be shared.
#[derive(Debug)]
pub struct Input {
    pub feed: Feed,
    schema: SchemaRef,
    /// Only in one request's copy of the plan.
    rows: Option<Rows>,
}

#[derive(Clone)]
enum Rows {
    Leaf(RecordBatch),
    /// With the time column, if they are in its order.
    Parts(Arc<[Part]>, Option<usize>),
}

impl Inputs {
    /// Puts the parts of the only scan in time order, and says whether none overlaps the next.
    pub fn order_by_time(&mut self) -> bool {
        let [TableScan { parts, .. }] = &mut self.scans[..] else { return false };
        parts.sort_by_key(|part| part.span().start);
        parts.windows(2).all(|pair| pair[0].span().last() <= pair[1].span().start)
    }

    /// The plan with its rows, so that DataFusion knows their number when it orders a join.
    pub fn bind(&self, plan: LogicalPlan, is_in_time_order: bool) -> Result<LogicalPlan> {
        let rows_of = |feed| match feed {
            Feed::Leaf(leaf) => self.leaves.get(leaf).cloned().map(Rows::Leaf),
            Feed::View(scan) => {
                Some(Rows::Parts(self.scans.get(scan)?.view_parts[..].into(), None))
            }
            Feed::Scan(scan) => {
                let parts = &self.scans.get(scan)?.parts;
                let time = parts.first().and_then(Part::time_column).filter(|_| is_in_time_order);
                Some(Rows::Parts(parts[..].into(), time))
            }
        };
        let bound = plan.transform_down_with_subqueries(|node| {
            let LogicalPlan::TableScan(mut scan) = node else { return Ok(Transformed::no(node)) };
            let provider = source_as_provider(&scan.source)?;
            if let Some(Input { feed, schema, .. }) = provider.downcast_ref() {
                let input = Input { feed: *feed, schema: schema.clone(), rows: rows_of(*feed) };
                scan.source = provider_as_source(Arc::new(input));
            }
            Ok(Transformed::yes(LogicalPlan::TableScan(scan)))
        });
        Ok(bound?.data)
    }
}

impl Input {
    pub fn new(feed: Feed, schema: SchemaRef) -> Self {
        Self { feed, schema, rows: None }
    }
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
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let missing = || internal_datafusion_err!("{:?} was not read", self.feed);
        let rows = self.rows.clone().ok_or_else(missing)?;
        let columns =
            projection.cloned().unwrap_or_else(|| (0..self.schema.fields().len()).collect());
        let schema = Arc::new(self.schema.project(&columns)?);
        let (count, time) = match rows {
            Rows::Leaf(_) => (1, None),
            Rows::Parts(_, time) => (session.config().target_partitions(), time),
        };
        let order = columns.iter().position(|column| Some(*column) == time).map(|position| {
            let column = Column::new(schema.field(position).name(), position);
            [PhysicalSortExpr::new_default(Arc::new(column)).nulls_last()]
        });
        let properties = PlanProperties::new(
            EquivalenceProperties::new_with_orderings(schema, order),
            Partitioning::UnknownPartitioning(count),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        let properties = Arc::new(properties.with_scheduling_type(SchedulingType::Cooperative));
        Ok(Arc::new(Scan { rows, columns, properties }))
    }
}

/// Each partition has a whole leaf, or its share of the parts.
#[derive(Debug)]
struct Scan {
    rows: Rows,
    columns: Vec<usize>,
    properties: Arc<PlanProperties>,
}

impl ExecutionPlan for Scan {
    fn name(&self) -> &str {
        "Scan"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(
        self: Arc<Self>,
        _: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    /// Never exact, since a part counts its deleted rows too.
    fn statistics_from_inputs(
        &self,
        _: &[Arc<Statistics>],
        _: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        let rows = match &self.rows {
            Rows::Leaf(batch) => batch.num_rows(),
            Rows::Parts(parts, _) => parts.iter().map(Part::rows).sum(),
        };
        Ok(Arc::new(
            Statistics::new_unknown(&self.schema()).with_num_rows(Precision::Inexact(rows)),
        ))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let (columns, count) =
            (self.columns.clone(), self.properties.partitioning.partition_count());
        let batches: Batches = match &self.rows {
            Rows::Leaf(batch) => Box::new(std::iter::once(Ok(batch.project(&columns)?))),
            Rows::Parts(parts, _) => {
                let parts = Vec::from_iter(parts.iter().skip(partition).step_by(count).cloned());
                let batches = parts.into_iter().flat_map(move |part| part.read(&columns));
                Box::new(batches.map(|it| it.map_err(|e| DataFusionError::External(e.into()))))
            }
        };
        let (schema, size) = (self.schema(), context.session_config().batch_size());
        let batches = batches.flat_map(move |batch| match batch {
            Ok(batch) => pieces(batch, schema.clone(), size),
            Err(error) => Box::new(std::iter::once(Err(error))),
        });
        let batches = RecordBatchStreamAdapter::new(self.schema(), futures::stream::iter(batches));
        Ok(make_cooperative(Box::pin(batches)))
    }
}

impl DisplayAs for Scan {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl fmt::Debug for Rows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rows").finish_non_exhaustive()
    }
}

/// Copies rather than slices: the memory pool would charge each slice for the whole part.
pub fn pieces(batch: RecordBatch, schema: SchemaRef, size: usize) -> Batches {
    Box::new((0..batch.num_rows()).step_by(size).map(move |start| {
        let rows = size.min(batch.num_rows() - start);
        // Alone, the slice would be returned as it is.
        let copies =
            batch.columns().iter().map(|all| concat(&[&all.slice(start, rows), &all.slice(0, 0)]));
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        Ok(RecordBatch::try_new_with_options(
            schema.clone(),
            copies.collect::<Result<_, _>>()?,
            &options,
        )?)
    }))
}
