//! Lets a deadline stop DataFusion, whose work ends when its stream is dropped.

use std::sync::Arc;
use std::time::Duration;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::joins::{CrossJoinExec, HashJoinExec, NestedLoopJoinExec};
use panewise_engine::Deadline;

const BETWEEN_CHECKS: Duration = Duration::from_millis(20);

/// DataFusion yields as it reads its inputs, but a join can work for hours on a few batches.
pub fn plan(plan: Arc<dyn ExecutionPlan>) -> Result<Arc<dyn ExecutionPlan>> {
    let yielding = plan.transform_up(|node| {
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

pub async fn run<T>(work: impl Future<Output = T>) -> T {
    if Deadline::current().is_none() {
        return work.await;
    }
    let checking = async {
        loop {
            tokio::time::sleep(BETWEEN_CHECKS).await;
            Deadline::check();
        }
    };
    // Busy work uses up the task's turn, so a timer polled after it would never fire.
    tokio::select! {
        biased;
        never = checking => never,
        outcome = work => outcome,
    }
}
