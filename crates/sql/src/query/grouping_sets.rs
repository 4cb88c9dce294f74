//! Keeps DataFusion from carrying what it knows of a key past grouping sets.
//!
//! After `WHERE r = 'a' GROUP BY ROLLUP (r)` it takes `r` for a constant, although the total's is
//! NULL, and so drops it from sorts. Of a union with an empty input it assumes nothing.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::union::UnionExec;

/// Must run before any rule that looks at sorts.
#[derive(Debug)]
pub struct ForgetConstantKeys;

impl PhysicalOptimizerRule for ForgetConstantKeys {
    fn optimize(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        _: &ConfigOptions,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let blanks_a_key = |aggregate: &AggregateExec| {
            aggregate.group_expr().groups().iter().flatten().any(|is_null| *is_null)
        };
        let forget = |node: Arc<dyn ExecutionPlan>| {
            if !node.downcast_ref().is_some_and(blanks_a_key) {
                return Ok(Transformed::no(node));
            }
            let nothing = Arc::new(EmptyExec::new(node.schema()));
            UnionExec::try_new(vec![node, nothing]).map(Transformed::yes)
        };
        plan.transform_up(forget).data()
    }

    fn name(&self) -> &str {
        "forget_constant_keys"
    }

    fn schema_check(&self) -> bool {
        true
    }
}
