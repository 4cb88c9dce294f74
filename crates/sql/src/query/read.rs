//! Binds a prepared query to one request, reads its inputs at one moment, and finishes it.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::array::{Array, RecordBatch, RecordBatchOptions};
use datafusion::arrow::compute::cast;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::FairSpillPool;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::physical_plan::execute_stream;
use futures::TryStreamExt;
use panewise_engine::{Engine, Leaf, ReadError, Route, TableAnswer, TableReading, TableScan};
use panewise_model::{Aggregation, Measure, StateKind, Steps};

use super::inputs::Inputs;
use super::program::{Program, Way};
use super::{Prepared, integer_groups, stoppable};
use crate::bindings::{Bindings, rewrite_expressions};
use crate::lower::{Groups, intersection};
use crate::{Error, Limits, Rows};

/// Fewer raw rows are done sooner than they are handed to other threads.
const LEAST_PARALLEL_ROWS: usize = 100_000;

/// Of a longer scan, a filter probably keeps few.
const MOST_LISTED_ROWS: usize = 1 << 20;

/// From so many rows on, the engine's fold is quicker than DataFusion's, whose strings are spelled out.
const LEAST_FOLDED_ROWS: usize = 100_000;

/// The answers that a batch has read for its queries.
pub type Shared = HashMap<Aggregation, (TableAnswer, Route)>;

pub struct Reading {
    /// All that views could answer, whether or not they did.
    pub leaves: Vec<Aggregation>,
    prepared: Arc<Prepared>,
    program: Arc<Program>,
    bindings: Bindings,
    inputs: Inputs,
    route: Route,
    error_bound: Option<f64>,
}

/// For each lowered node, its leaves over the request's window, and whether views serve them all.
pub fn bind(
    engine: &Engine,
    prepared: &Prepared,
    bindings: &Bindings,
    shared: Option<&Shared>,
) -> Vec<(Vec<Aggregation>, Way)> {
    let steps = Steps::at(bindings.session.now);
    let nodes = prepared.lowered.iter().enumerate().map(|(node, lowered)| {
        let spans = lowered.bounds.iter().map(|bound| bound.span(bindings));
        let Some(spans) = spans.collect::<Option<Vec<_>>>() else { return (Vec::new(), Way::Raw) };
        let span = intersection(spans.into_iter());
        let leaves: Vec<_> = lowered.leaves.iter().map(|leaf| leaf.over(span)).collect();
        let served = leaves.iter().all(|aggregation| {
            shared.is_some_and(|shared| shared.contains_key(aggregation))
                || engine.has_view_for(Leaf { aggregation, steps })
        });
        (leaves, if served { prepared.way_by_views(node) } else { Way::Raw })
    });
    nodes.collect()
}

/// An answer that turns out not to do is dropped with all the rest, and all is read again.
pub fn read(
    engine: &Engine,
    prepared: Arc<Prepared>,
    bindings: Bindings,
    shared: Option<&Shared>,
) -> Result<Reading, Error> {
    let (aggregations, mut ways): (Vec<_>, Vec<_>) =
        bind(engine, &prepared, &bindings, shared).into_iter().unzip();
    let (steps, mut without_folds) = (Steps::at(bindings.session.now), None);
    for (node, leaves) in aggregations.iter().enumerate() {
        let rows = |aggregation| engine.rows_under(Leaf { aggregation, steps });
        // Several leaves would each decode the rows.
        if let (Way::Raw, [leaf]) = (ways[node], &leaves[..])
            && !leaf.measures.iter().any(keeps_every_value)
            && rows(leaf) >= LEAST_FOLDED_ROWS
            && prepared.may_fold()?
        {
            without_folds.get_or_insert_with(|| ways.clone());
            ways[node] = prepared.way_by_views(node);
        }
    }
    loop {
        let program = prepared.program(&ways)?;
        let nodes: Vec<_> = (0..ways.len()).filter(|node| ways[*node] != Way::Raw).collect();
        let leaves = nodes.iter().flat_map(|node| &aggregations[*node]);
        let leaves: Vec<_> = leaves.map(|aggregation| Leaf { aggregation, steps }).collect();
        let scans = program.scans.iter().enumerate().map(|(scan, (table, bounds))| {
            let span = intersection(bounds.iter().filter_map(|bound| bound.span(&bindings)));
            (&*table.name, span, program.through.get(&scan))
        });
        // Rows that are scanned now may be newer than what the batch has read.
        let known =
            shared.filter(|_| program.scans.is_empty()).and_then(|all| recall(all, &leaves));
        let TableReading { answers, scans, route } = match known
            .map_or_else(|| engine.read_tables_through(&leaves, &scans.collect::<Vec<_>>()), Ok)
        {
            // An expression may fail on a row that the query as written never gives it.
            Err(ReadError::TooLarge { .. } | ReadError::Failed(_)) if !leaves.is_empty() => {
                prepared.remember_not_to_fold();
                ways = without_folds.take().unwrap_or_else(|| vec![Way::Raw; ways.len()]);
                continue;
            }
            reading => reading?,
        };
        for ((table, _), scan) in program.scans.iter().zip(&scans) {
            if !scan.schema.fields().starts_with(table.definition.schema.fields()) {
                return Err(Error::Execution(format!("{} was replaced meanwhile", table.name)));
            }
        }

        let approximate = program.approximate || answers.iter().any(|answer| answer.approximate);
        let error_bound = prepared.error_bound.filter(|_| approximate);
        let (mut answers, mut batches) = (answers.into_iter(), Vec::new());
        for node in nodes {
            let (lowered, way) = (&prepared.lowered[node], ways[node]);
            for (leaf, answer) in lowered.leaves.iter().zip(&mut answers) {
                match leaf.groups(answer)? {
                    Groups::Rows(batch) => batches.push(batch),
                    Groups::Unmerged(batch) if way == Way::Merged => batches.push(batch),
                    Groups::Unmerged(_) if lowered.merges() && ways[node] != Way::Raw => {
                        prepared.remember_merging(node);
                        ways[node] = Way::Merged;
                    }
                    Groups::Unmerged(_) | Groups::Unusable => ways[node] = Way::Raw,
                }
            }
        }
        if batches.len() == leaves.len() {
            let inputs = Inputs { leaves: batches, scans };
            let leaves = aggregations.into_iter().flatten().collect();
            return Ok(Reading { leaves, prepared, program, bindings, inputs, route, error_bound });
        }
    }
}

/// DataFusion holds those in less memory, and can spill them.
fn keeps_every_value(measure: &Measure) -> bool {
    matches!(measure.state(), StateKind::Values | StateKind::Distinct | StateKind::Frequencies)
}

/// Uses no view, and takes `scans` for the rows of `tables`.
pub fn read_pinned(
    prepared: Arc<Prepared>,
    bindings: Bindings,
    tables: &[String],
    scans: &[TableScan],
) -> Result<Reading, Error> {
    let program = prepared.program(&vec![Way::Raw; prepared.lowered.len()])?;
    let scans = program.scans.iter().map(|(table, _)| {
        let position = tables.iter().position(|name| *name == table.name);
        position.map(|at| scans[at].clone()).ok_or_else(|| Error::UnknownTable(table.name.clone()))
    });
    let inputs = Inputs { leaves: Vec::new(), scans: scans.collect::<Result<_, _>>()? };
    let (leaves, route, error_bound) = (Vec::new(), Route::Raw, None);
    Ok(Reading { leaves, prepared, program, bindings, inputs, route, error_bound })
}

fn recall(shared: &Shared, leaves: &[Leaf<'_>]) -> Option<TableReading> {
    let known = leaves.iter().map(|leaf| shared.get(leaf.aggregation).cloned());
    let (answers, routes): (Vec<_>, Vec<_>) = known.collect::<Option<_>>()?;
    Some(TableReading { answers, scans: Vec::new(), route: routes.into_iter().reduce(Route::and)? })
}

impl Reading {
    /// To an aggregation the rows of a materialized view are raw, so panes for it are still learned.
    pub fn route_by_panes(&self) -> Route {
        if self.leaves.is_empty() || self.program.through.is_empty() {
            self.route
        } else {
            self.route.and(Route::Raw)
        }
    }

    pub async fn finish(mut self, runtime: &RuntimeEnv, limits: &Limits) -> Result<Rows, Error> {
        let inputs = std::mem::take(&mut self.inputs);
        if let (Some(top), [scan]) = (self.program.top, &inputs.scans[..]) {
            for attempt in top.attempts(scan) {
                let scans = vec![attempt.map_err(ReadError::from)?];
                let some = Inputs { leaves: inputs.leaves.clone(), scans };
                let rows = self.run(some, runtime, limits).await?;
                if rows.batches.iter().map(RecordBatch::num_rows).sum::<usize>() == top.rows {
                    return Ok(rows);
                }
            }
        }
        self.run(inputs, runtime, limits).await
    }

    /// Each query has a memory pool of its own, so that it spills or fails alone.
    async fn run(
        &self,
        mut inputs: Inputs,
        runtime: &RuntimeEnv,
        limits: &Limits,
    ) -> Result<Rows, Error> {
        let &Self { ref prepared, ref program, ref bindings, route, error_bound, .. } = self;
        let schema = prepared.schema.clone();
        let mut rows = Rows { schema, batches: Vec::new(), route, error_bound };
        let mut room = limits.result_bytes;
        let mut keep = |batch: RecordBatch| {
            let sizes =
                batch.columns().iter().map(|column| column.to_data().get_slice_memory_size());
            room = room.checked_sub(sizes.sum::<Result<usize, _>>()?).ok_or_else(|| {
                let most = limits.result_bytes;
                Error::Limit(format!("the result is larger than {most} bytes; add a LIMIT"))
            })?;
            let columns = batch.columns().iter().zip(rows.schema.fields());
            let columns = columns.map(|(column, field)| cast(column, field.data_type()));
            let columns = columns.collect::<Result<_, _>>()?;
            let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
            let schema = rows.schema.clone();
            rows.batches.push(RecordBatch::try_new_with_options(schema, columns, &options)?);
            Ok::<_, Error>(())
        };
        if let Some(chain) = &program.chain {
            keep(chain.run(inputs.leaves.swap_remove(chain.leaf))?)?;
            return Ok(rows);
        }

        let is_ordered = program.lists_by_time && inputs.order_by_time();
        let parts = inputs.scans.iter().flat_map(|scan| scan.parts.iter().chain(&scan.view_parts));
        let state = match parts.map(|part| part.rows()).sum() {
            ..LEAST_PARALLEL_ROWS => &prepared.environment.serial,
            // To merge the threads' rows takes longer than to read them on one.
            ..MOST_LISTED_ROWS if is_ordered => &prepared.environment.serial,
            _ => &prepared.environment.parallel,
        };
        let plan = rewrite_expressions(program.plan.clone(), |node| bindings.fill(node, |_| true))?;
        let plan = inputs.bind(plan, is_ordered)?;
        let plan =
            integer_groups::plan(state.query_planner().create_physical_plan(&plan, state).await?)?;
        let memory_pool = Arc::new(FairSpillPool::new(limits.query_memory));
        let context = TaskContext::new(
            None,
            String::new(),
            state.config().clone(),
            Default::default(),
            Default::default(),
            Default::default(),
            Default::default(),
            Arc::new(RuntimeEnv { memory_pool, ..runtime.clone() }),
        );
        let mut batches = execute_stream(stoppable::plan(plan)?, Arc::new(context))?;
        stoppable::run(async {
            while let Some(batch) = batches.try_next().await? {
                keep(batch)?;
            }
            Ok::<_, Error>(())
        })
        .await?;
        Ok(rows)
    }
}
