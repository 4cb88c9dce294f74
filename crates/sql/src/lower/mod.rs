//! Finds the aggregations in a plan, and what stands in their place when views answer them.

mod accuracy;
mod bounds;
mod buckets;
mod canonical;
mod grouping;
mod leaf;
mod measures;
mod printer;
mod selection;
mod time_column;

use std::sync::Arc;

use datafusion::common::{DFSchemaRef, Result};
use datafusion::functions_aggregate::expr_fn::{max, min, sum};
use datafusion::logical_expr::utils::{grouping_set_to_exprlist, split_conjunction_owned};
use datafusion::logical_expr::{
    Aggregate, Distinct, Expr, LogicalPlan, LogicalPlanBuilder, Projection, Union, cast, ident, lit,
};
use panewise_model::{Filter, Predicate, Statistic};

pub use accuracy::Accuracies;
pub use bounds::{Bound, intersection};
pub use canonical::expressions;
pub use leaf::{Groups, Leaf};
pub use measures::is_storable;
pub use selection::{Selection, is_pure};

use self::canonical::{bare, key_of};
use self::grouping::{GroupKey, leaf, masks};
use self::measures::Measures;
use self::time_column::TimeColumn;
use crate::catalog::Table;
use crate::environment::Environment;
use crate::functions::FloatExtreme;

/// A node of a plan that leaves can answer: one leaf for each of its grouping sets.
pub struct Lowered {
    pub node: LogicalPlan,
    pub bounds: Vec<Bound>,
    pub leaves: Vec<Leaf>,
    /// For each leaf, the node's columns over the leaf's.
    outputs: Vec<Vec<Expr>>,
}

impl Lowered {
    /// Takes a node of an analysed plan.
    pub fn of(
        node: &LogicalPlan,
        environment: &Environment,
        accuracies: &Accuracies,
    ) -> Option<Self> {
        let (input, groups, calls) = match node {
            LogicalPlan::Aggregate(Aggregate { input, group_expr, aggr_expr, .. }) => {
                (input, group_expr.clone(), aggr_expr.as_slice())
            }
            LogicalPlan::Distinct(Distinct::All(input)) => {
                (input, input.schema().columns().into_iter().map(Expr::Column).collect(), &[][..])
            }
            _ => return None,
        };
        let selection = Selection::of(input)?;
        let table = &selection.table;
        let resolve = |expr: &Expr| selection.resolve(expr, input.schema()).filter(is_pure);
        let (bounds, filter) = split(&selection, environment)?;

        let mut measures = Measures::new(table, environment);
        let values = calls.iter().map(|call| measures.lower(&resolve(call)?, accuracies.of(call)));
        let values = values.collect::<Option<Vec<_>>>()?;

        let (all, sets) = match groups.as_slice() {
            [Expr::GroupingSet(sets)] => (grouping_set_to_exprlist(&groups).ok()?, Some(sets)),
            _ => (groups.iter().collect(), None),
        };
        let keys = all.iter().map(|key| GroupKey::of(resolve(key)?, table, environment));
        let keys = keys.collect::<Option<Vec<_>>>()?;
        let masks =
            sets.map_or_else(|| Some(vec![vec![true; all.len()]]), |sets| masks(sets, &all))?;

        let mut lowered = Self { node: node.clone(), bounds, leaves: vec![], outputs: vec![] };
        for mask in masks {
            let kept = keys.iter().zip(&mask).map(|(key, kept)| kept.then_some(key));
            let (leaf, mut outputs) = leaf(table, &filter, kept.collect(), &measures, environment)?;
            if sets.is_some() {
                outputs.push(lit(mask.iter().fold(0_u64, |id, kept| id << 1 | u64::from(!kept))));
            }
            outputs.extend(values.iter().cloned());
            if outputs.len() != node.schema().fields().len() {
                return None;
            }
            lowered.leaves.push(leaf);
            lowered.outputs.push(outputs);
        }
        Some(lowered)
    }

    /// Whether the finished values of several buckets give that of their union.
    pub fn merges(&self) -> bool {
        let mut measures = self.leaves.iter().flat_map(|leaf| &leaf.aggregation.measures);
        measures.all(|measure| merger(measure.statistic).is_some())
    }

    /// A plan with the node's columns, over one input for each leaf.
    pub fn replacement(&self, inputs: Vec<LogicalPlan>, merge: bool) -> Result<LogicalPlan> {
        let schema = self.node.schema();
        let name = |position: usize| format!("column{position}");
        let mut branches = Vec::new();
        for ((input, leaf), outputs) in inputs.into_iter().zip(&self.leaves).zip(&self.outputs) {
            let mut plan = LogicalPlanBuilder::new(input);
            if merge && leaf.time_keys.is_some() {
                let (fields, measures) = (leaf.schema.fields(), &leaf.aggregation.measures);
                let (keys, values) = fields.split_at(fields.len() - measures.len());
                let columns = plan.schema().clone();
                let merged = values.iter().zip(measures).filter_map(|(field, measure)| {
                    let mut merged = merger(measure.statistic)?(ident(field.name()));
                    if let Expr::AggregateFunction(call) = &mut merged {
                        FloatExtreme::take_over(call, &columns);
                    }
                    Some(merged.alias(field.name()))
                });
                plan = plan.aggregate(keys.iter().map(|key| ident(key.name())), merged)?;
            }
            let columns = outputs.iter().zip(schema.fields()).enumerate();
            let columns = columns.map(|(position, (output, field))| {
                cast(output.clone(), field.data_type().clone()).alias(name(position))
            });
            branches.push(Arc::new(plan.project(columns)?.build()?));
        }
        let rows = match branches.as_slice() {
            [only] => LogicalPlan::clone(only),
            _ => LogicalPlan::Union(Union::try_new_with_loose_types(branches)?),
        };
        let columns = schema.iter().enumerate().map(|(position, (table, field))| {
            ident(name(position)).alias_qualified(table.cloned(), field.name())
        });
        let columns = Projection::try_new(columns.collect(), Arc::new(rows));
        columns.map(LogicalPlan::Projection)
    }
}

fn merger(statistic: Statistic) -> Option<fn(Expr) -> Expr> {
    match statistic {
        Statistic::Count | Statistic::Sum | Statistic::IntegerSum => Some(sum),
        Statistic::Least => Some(min),
        Statistic::Greatest => Some(max),
        _ => None,
    }
}

/// The time bounds among the filters that DataFusion pushed into a scan.
pub fn scan_bounds(table: &Table, filters: &[Expr], environment: &Environment) -> Vec<Bound> {
    let Some(time) = TimeColumn::of(table) else { return Vec::new() };
    filters.iter().filter_map(|test| Bound::of(&bare(test.clone()), &time, environment)).collect()
}

fn split(selection: &Selection, environment: &Environment) -> Option<(Vec<Bound>, Filter)> {
    let (time, columns) = (TimeColumn::of(&selection.table), &selection.table.columns);
    let (mut bounds, mut predicates) = (Vec::new(), Vec::new());
    for written in selection.filters.iter().cloned().flat_map(split_conjunction_owned) {
        let simple = environment.simplify(Some(written).filter(is_pure)?, columns).ok()?;
        for test in split_conjunction_owned(simple).into_iter().filter(|test| *test != lit(true)) {
            match time.as_ref().and_then(|time| Bound::of(&test, time, environment)) {
                Some(bound) => bounds.push(bound),
                None => predicates.push(predicate(&test, columns)?),
            }
        }
    }
    Some((bounds, predicates.into_iter().collect()))
}

/// Takes a simplified test of a table's columns.
pub fn predicate(test: &Expr, columns: &DFSchemaRef) -> Option<Predicate> {
    let reads = test.column_refs().iter().map(|read| read.name.as_str().into()).collect();
    Some(Predicate::Opaque { expression: key_of(test, columns)?, reads })
}
