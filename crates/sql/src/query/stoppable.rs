//! Lets a deadline stop DataFusion, whose work ends when its stream is dropped.

use std::sync::Arc;
use std::time::Duration;

use datafusion::arrow::datatypes::DataType::Boolean;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Result, exec_err};
use datafusion::logical_expr::{ColumnarValue, Volatility, create_udf};
use datafusion::physical_expr::ScalarFunctionExpr;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::joins::utils::JoinFilter;
use datafusion::physical_plan::joins::{
    CrossJoinExec, HashJoinExec, NestedLoopJoinExec, NestedLoopJoinExecBuilder,
};
use panewise_engine::Deadline;

const BETWEEN_CHECKS: Duration = Duration::from_millis(20);

/// DataFusion yields as it reads its inputs, but a join can work for hours on a few batches.
pub fn plan(plan: Arc<dyn ExecutionPlan>) -> Result<Arc<dyn ExecutionPlan>> {
    let yielding = plan.transform_up(|mut node| {
        if let Some(join) = node.downcast_ref::<NestedLoopJoinExec>() {
            let filter = join.filter().map(checking).transpose()?;
            node = Arc::new(NestedLoopJoinExecBuilder::from(join).with_filter(filter).build()?);
        }
        let is_join = node.is::<CrossJoinExec>()
            || node.is::<NestedLoopJoinExec>()
            || node.is::<HashJoinExec>();
        Ok(match is_join {
            true => Transformed::yes(Arc::new(CooperativeExec::new(node)) as _),
            false => Transformed::no(node),
        })
    });
    Ok(yielding?.data)
}

/// A join that keeps none of its pairs has no output to yield at, so its condition must fail.
fn checking(filter: &JoinFilter) -> Result<JoinFilter> {
    let deadline = Deadline::current();
    let pass_on = move |verdicts: &[ColumnarValue]| match deadline.has_passed() {
        true => exec_err!("the join was stopped"),
        false => Ok(verdicts[0].clone()),
    };
    let function =
        create_udf("in_time", vec![Boolean], Boolean, Volatility::Volatile, Arc::new(pass_on));
    let (condition, schema) = (vec![Arc::clone(filter.expression())], filter.schema());
    let condition =
        ScalarFunctionExpr::try_new(function.into(), condition, schema, Arc::default())?;
    Ok(JoinFilter::new(Arc::new(condition), filter.column_indices().into(), Arc::clone(schema)))
}

pub async fn run<T, E>(work: impl Future<Output = Result<T, E>>) -> Result<T, E> {
    if Deadline::current().is_none() {
        return work.await;
    }
    let watching = async {
        loop {
            tokio::time::sleep(BETWEEN_CHECKS).await;
            Deadline::check();
        }
    };
    // Busy work uses up the task's turn, so a timer polled after it would never fire.
    tokio::select! {
        biased;
        never = watching => never,
        outcome = work => outcome.inspect_err(|_| Deadline::check()),
    }
}
