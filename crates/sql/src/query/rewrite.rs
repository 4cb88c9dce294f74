//! Has a materialized view of filters and projections stand in for a table's rows.
//!
//! The plan keeps its own scan, and gains one of the view beside it. For each request the engine
//! gives every partition to just one of the two, so the plan holds however stale the view is.

use std::cell::RefCell;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchemaRef, Result, TableReference};
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, Projection, Union, ident};
use panewise_engine::Through;

use super::inputs::{Feed, Input};
use crate::bindings::map_keeping_names;
use crate::lower::Selection;
use crate::materialize::{Extract, Restated};

pub struct Rewriter<'a>(pub Vec<&'a Extract>);

impl Rewriter<'_> {
    /// Takes a node of an optimised plan, whose scan is to have that number.
    pub fn rewrite(&self, node: &LogicalPlan, scan: usize) -> Result<Option<(Union, Through)>> {
        let Some(restated) = self.restate(node) else { return Ok(None) };
        let inputs = [node.clone(), rows_of_view(&restated, scan, node.schema())?];
        let union = Union { inputs: inputs.map(Arc::new).into(), schema: node.schema().clone() };
        Ok(Some((union, restated.through)))
    }

    /// A view may hold `price * 2` and not `price`, so an aggregate's operands are moved below it
    /// where that lets a view serve.
    pub fn expose_operands(&self, node: LogicalPlan) -> Result<LogicalPlan> {
        let LogicalPlan::Aggregate(aggregate) = &node else { return Ok(node) };
        // A `FILTER` may be the guard of its operand.
        let is_unusual = |part: &Expr| match part {
            Expr::AggregateFunction(call) => Ok(call.params.filter.is_some()),
            other => Ok(matches!(other, Expr::GroupingSet(_))),
        };
        let mut expressions = aggregate.group_expr.iter().chain(&aggregate.aggr_expr);
        if self.0.is_empty()
            || expressions.any(|expr| expr.exists(is_unusual).unwrap_or(true))
            || self.restate(&aggregate.input).is_some()
        {
            return Ok(node);
        }
        let operands = RefCell::new(Vec::new());
        let expose = |part: Expr| {
            if matches!(part, Expr::Alias(_) | Expr::AggregateFunction(_))
                || !part.any_column_refs()
            {
                return Ok(Transformed::no(part));
            }
            let name = format!("operand{}", operands.borrow().len());
            operands.borrow_mut().push(part.alias(&name));
            Ok(Transformed::new(ident(name), true, TreeNodeRecursion::Jump))
        };
        let exposed = map_keeping_names(node.clone(), |expr| expr.transform_down(expose))?.data;
        let input = Projection::try_new(operands.take(), aggregate.input.clone())?;
        let input = LogicalPlan::Projection(input);
        if self.restate(&input).is_none() {
            return Ok(node);
        }
        Ok(exposed.map_children(|_| Ok(Transformed::yes(input.clone())))?.data)
    }

    fn restate(&self, node: &LogicalPlan) -> Option<Restated> {
        let selection = self.0.first().and_then(|_| Selection::of(node))?;
        self.0.iter().find_map(|extract| extract.restate(&selection))
    }
}

fn rows_of_view(restated: &Restated, scan: usize, names: &DFSchemaRef) -> Result<LogicalPlan> {
    let Restated { through: Through { view, schema, .. }, tests, columns } = restated;
    let read = Vec::from_iter(tests.iter().chain(columns).flat_map(Expr::column_refs));
    let projection = (0..schema.fields().len())
        .filter(|at| read.iter().any(|column| column.name == *schema.field(*at).name()));
    let input = Input::new(Feed::View(scan), schema.clone());
    let mut plan = LogicalPlanBuilder::scan(
        TableReference::bare(view.as_str()),
        provider_as_source(Arc::new(input)),
        Some(projection.collect()),
    )?;
    if let Some(test) = conjunction(tests.iter().cloned()) {
        plan = plan.filter(test)?;
    }
    let columns = columns.iter().zip(names.iter());
    let columns = columns
        .map(|(expr, (table, field))| expr.clone().alias_qualified(table.cloned(), field.name()));
    Projection::try_new(columns.collect(), Arc::new(plan.build()?)).map(LogicalPlan::Projection)
}
