//! The first stage of a grouping by one integer, such as a user's number.
//!
//! With a million groups, nearly all of DataFusion's time goes into misses of its hash table. Such
//! keys mostly lie close together, and an array then finds their groups.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, Int64Array, RecordBatch};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Int64Type, UInt64Type};
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, InputOrderMode, PlanProperties,
};
use foldhash::HashMap;
use futures::{TryStreamExt, stream};

/// The keys that the array has room for, around the first one.
const WINDOW: usize = 1 << 24;
/// Other keys are hashed, and passed on to the next stage before their table outgrows the cache.
const MOST_HASHED: usize = 1 << 17;

/// Takes an optimised plan.
pub fn plan(plan: Arc<dyn ExecutionPlan>) -> Result<Arc<dyn ExecutionPlan>> {
    let replaced = plan.transform_up(|node| {
        Ok(match node.downcast_ref::<AggregateExec>().filter(|it| is_suited(it)) {
            Some(stage) => Transformed::yes(Arc::new(IntegerGroups(Arc::new(stage.clone()))) as _),
            None => Transformed::no(node),
        })
    });
    Ok(replaced?.data)
}

fn is_suited(stage: &AggregateExec) -> bool {
    let (keys, schema) = (stage.group_expr(), stage.schema());
    *stage.mode() == AggregateMode::Partial
        && *stage.input_order_mode() == InputOrderMode::Linear
        && stage.limit_options().is_none()
        && keys.is_single()
        && keys.expr().len() == 1
        && matches!(
            schema.field(0).data_type(),
            DataType::Int32 | DataType::UInt32 | DataType::Int64 | DataType::UInt64
        )
        && stage.filter_expr().iter().all(Option::is_none)
        && stage
            .aggr_expr()
            .iter()
            .all(|it| it.groups_accumulator_supported() && it.order_bys().is_empty())
}

/// Gives what that stage gives: partial states, in which a key may come more than once.
#[derive(Debug)]
struct IntegerGroups(Arc<AggregateExec>);

#[derive(Default)]
struct Numbers {
    window_start: i64,
    /// Each key's group, from 1. Only the pages that are written take memory.
    near: Vec<u32>,
    far: HashMap<Option<i64>, usize>,
    keys: Vec<Option<i64>>,
}

impl Numbers {
    #[inline]
    fn of(&mut self, key: Option<i64>) -> usize {
        let offset = key.map(|key| key.wrapping_sub(self.window_start) as u64 as usize);
        match offset.and_then(|offset| self.near.get_mut(offset)) {
            Some(known) => {
                if *known == 0 {
                    self.keys.push(key);
                    *known = self.keys.len() as u32;
                }
                *known as usize - 1
            }
            None => *self.far.entry(key).or_insert_with(|| {
                self.keys.push(key);
                self.keys.len() - 1
            }),
        }
    }

    fn number(&mut self, keys: &Int64Array, groups: &mut Vec<usize>) {
        if self.keys.is_empty() {
            let (least, most) = (keys.iter().flatten().min(), keys.iter().flatten().max());
            let spread =
                least.zip(most).filter(|(least, most)| least.abs_diff(*most) < WINDOW as u64);
            if let Some((least, most)) = spread {
                let length = (least.abs_diff(most) as usize * 4).clamp(1 << 20, WINDOW);
                self.window_start = least.midpoint(most).wrapping_sub(length as i64 / 2);
                self.near = vec![0; length];
            }
        }
        groups.clear();
        match keys.null_count() {
            0 => groups.extend(keys.values().iter().map(|key| self.of(Some(*key)))),
            _ => groups.extend(keys.iter().map(|key| self.of(key))),
        }
    }

    fn heap_bytes(&self) -> usize {
        size_of_val(&*self.near) + self.far.capacity() * 32 + self.keys.capacity() * 16
    }
}

fn as_bits(keys: &ArrayRef) -> Result<Int64Array> {
    Ok(match keys.as_primitive_opt::<UInt64Type>() {
        Some(keys) => keys.unary(u64::cast_signed),
        None => cast(keys, &DataType::Int64)?.as_primitive::<Int64Type>().clone(),
    })
}

fn from_bits(bits: Int64Array, kind: &DataType) -> Result<ArrayRef> {
    Ok(match kind {
        DataType::UInt64 => Arc::new(bits.unary::<_, UInt64Type>(i64::cast_unsigned)),
        narrower => cast(&bits, narrower)?,
    })
}

/// Reads until the input ends or memory is short. `None` once nothing is left.
async fn next_states(
    stage: &AggregateExec,
    input: &mut SendableRecordBatchStream,
    memory: &MemoryReservation,
) -> Result<Option<RecordBatch>> {
    let states = stage.aggr_expr().iter().map(|call| call.create_groups_accumulator());
    let mut states = states.collect::<Result<Vec<Box<dyn GroupsAccumulator>>>>()?;
    let (mut numbers, mut groups) = (Numbers::default(), Vec::new());
    while let Some(batch) = input.try_next().await? {
        let evaluate =
            |expr: &Arc<dyn PhysicalExpr>| expr.evaluate(&batch)?.into_array(batch.num_rows());
        numbers.number(&as_bits(&evaluate(&stage.group_expr().expr()[0].0)?)?, &mut groups);
        for (call, state) in stage.aggr_expr().iter().zip(&mut states) {
            let inputs = call.expressions().iter().map(evaluate).collect::<Result<Vec<_>>>()?;
            state.update_batch(&inputs, &groups, None, numbers.keys.len())?;
        }
        let bytes = numbers.heap_bytes() + states.iter().map(|it| it.size()).sum::<usize>();
        let is_full = numbers.far.len() > MOST_HASHED || memory.try_resize(bytes).is_err();
        if is_full && !numbers.keys.is_empty() {
            break;
        }
    }
    memory.free();
    if numbers.keys.is_empty() {
        return Ok(None);
    }
    let schema = stage.schema();
    let mut columns = vec![from_bits(numbers.keys.into(), schema.field(0).data_type())?];
    for state in &mut states {
        columns.extend(state.state(EmitTo::All)?);
    }
    Ok(Some(RecordBatch::try_new(schema, columns)?))
}

impl ExecutionPlan for IntegerGroups {
    fn name(&self) -> &str {
        "IntegerGroups"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.0.properties()
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        self.0.children()
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.0.apply_expressions(visit)
    }

    #[allow(deprecated, reason = "the trait still requires it")]
    fn with_new_children(
        self: Arc<Self>,
        children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        plan(Arc::clone(&self.0).with_new_children(children)?)
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let consumer = MemoryConsumer::new(self.name()).with_can_spill(true);
        let (memory, size) =
            (consumer.register(context.memory_pool()), context.session_config().batch_size());
        let input: SendableRecordBatchStream = Box::pin(RecordBatchStreamAdapter::new(
            self.0.input().schema(),
            futures::StreamExt::fuse(self.0.input().execute(partition, context)?),
        ));
        let start = (Arc::clone(&self.0), input, memory);
        let states = stream::try_unfold(start, move |(stage, mut input, memory)| async move {
            let states = next_states(&stage, &mut input, &memory).await?;
            let pieces =
                states.map(|all| stream::iter(super::inputs::pieces(all, stage.schema(), size)));
            Ok::<_, datafusion::common::DataFusionError>(
                pieces.map(|it| (it, (stage, input, memory))),
            )
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), states.try_flatten())))
    }
}

impl DisplayAs for IntegerGroups {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt_as(format, f)
    }
}
