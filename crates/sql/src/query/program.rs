//! An optimised plan over numbered inputs: the answers of leaves, and scans of raw rows.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, TableScan};
use panewise_engine::Through;

use super::chain::Chain;
use super::inputs::{Feed, Input};
use super::rewrite::Rewriter;
use super::top::{self, Top};
use crate::catalog::Table;
use crate::environment::Environment;
use crate::functions::estimated_by;
use crate::lower::{Bound, Lowered, scan_bounds};

/// How a lowered node is answered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Way {
    Raw,
    Views,
    /// From views, and then buckets with the same keys are merged.
    Merged,
}

pub struct Program {
    /// Its leaves are numbered in the order of the nodes that are not raw.
    pub plan: LogicalPlan,
    pub scans: Vec<(Table, Vec<Bound>)>,
    /// By the number of a scan, the materialized view that is read beside it.
    pub through: BTreeMap<usize, Through>,
    /// The same plan, where it is simple enough to need no physical planning.
    pub chain: Option<Chain>,
    pub top: Option<Top>,
    /// Whether it lists the rows of its only scan by their time.
    pub lists_by_time: bool,
    /// Whether an approximate function is still in the plan.
    pub approximate: bool,
}

impl Program {
    pub fn new(
        plan: &LogicalPlan,
        lowered: &[Lowered],
        ways: &[Way],
        rewriter: &Rewriter<'_>,
        environment: &Environment,
    ) -> Result<Self> {
        let (mut replacements, mut leaves) = (Vec::new(), 0);
        for (lowered, way) in lowered.iter().zip(ways).filter(|(_, way)| **way != Way::Raw) {
            let inputs = lowered.leaves.iter().zip(leaves..).map(|(leaf, number)| {
                let input = Input::new(Feed::Leaf(number), leaf.schema.clone());
                let source = provider_as_source(Arc::new(input));
                LogicalPlanBuilder::scan(format!("leaf{number}"), source, None)?.build()
            });
            let inputs = inputs.collect::<Result<_>>()?;
            replacements.push((&lowered.node, lowered.replacement(inputs, *way == Way::Merged)?));
            leaves += lowered.leaves.len();
        }
        let plan = plan.clone().transform_down_with_subqueries(|node| {
            Ok(match replacements.iter().find(|(original, _)| **original == node) {
                Some((_, replacement)) => Transformed::yes(replacement.clone()),
                None => Transformed::no(node),
            })
        })?;

        let state = &environment.serial;
        let plan = state.optimizer().optimize(plan.data, state, |_, _| {})?;

        let (top, lists_by_time) = (Top::of(&plan), top::lists_by_time(&plan));
        let (mut scans, mut through) = (Vec::new(), BTreeMap::new());
        let plan = plan.transform_down_with_subqueries(|node| {
            let node = rewriter.expose_operands(node)?;
            // Below a node that was rewritten, the next scan is its own.
            if !through.contains_key(&scans.len())
                && let Some((union, view)) = rewriter.rewrite(&node, scans.len())?
            {
                through.insert(scans.len(), view);
                return Ok(Transformed::yes(LogicalPlan::Union(union)));
            }
            let LogicalPlan::TableScan(scan) = &node else { return Ok(Transformed::no(node)) };
            let Some(table) = Table::scanned_by(scan) else { return Ok(Transformed::no(node)) };
            let feed = Feed::Scan(scans.len());
            let input = Input::new(feed, table.definition.schema.clone());
            let bounds = scan_bounds(&table, &scan.filters, environment);
            scans.push((table, bounds));
            let source = provider_as_source(Arc::new(input));
            let scan = TableScan { source, filters: Vec::new(), ..scan.clone() };
            Ok(Transformed::yes(LogicalPlan::TableScan(scan)))
        });
        let plan = plan?.data;
        let (chain, approximate) = (Chain::of(&plan, environment), estimates(&plan)?);
        let has_one_scan = scans.len() == 1 && through.is_empty();
        let (top, lists_by_time) = (top.filter(|_| has_one_scan), lists_by_time && has_one_scan);
        Ok(Self { plan, scans, through, chain, top, lists_by_time, approximate })
    }
}

fn estimates(plan: &LogicalPlan) -> Result<bool> {
    let mut found = false;
    let mut note = |expr: &Expr| {
        found |= estimated_by(expr).is_some_and(|(_, accuracy)| accuracy.error().is_some());
        Ok(TreeNodeRecursion::Continue)
    };
    plan.apply_with_subqueries(|node| node.apply_expressions(|expr| expr.apply(&mut note)))?;
    Ok(found)
}
