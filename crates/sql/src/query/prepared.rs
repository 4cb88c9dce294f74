//! An analysed query, the parts of it that views could answer, and its optimised programs.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use chrono_tz::Tz;
use datafusion::arrow::datatypes::{DataType, Schema, SchemaRef};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::sql::sqlparser::ast::Query;
use panewise_model::{Accuracy, Aggregation, Bound, Duration, Span, Timestamp, Window};
use parking_lot::Mutex;

use super::program::{Program, Way};
use super::rewrite::Rewriter;
use crate::bindings::{Bindings, defer_clock, position, rewrite_expressions};
use crate::environment::Environment;
use crate::lower::{Accuracies, Lowered, intersection};
use crate::materialize::Extract;
use crate::resolver::Resolver;
use crate::{Error, Session, syntax};

pub struct Prepared {
    pub environment: Arc<Environment>,
    pub schema: SchemaRef,
    pub lowered: Vec<Lowered>,
    /// That of its result, whenever an estimate goes into it.
    pub error_bound: Option<f64>,
    /// For each lowered node, whether an earlier answer had buckets with the same keys.
    merged_before: Vec<AtomicBool>,
    /// Set once the engine could not answer its leaves.
    outgrew_folds: AtomicBool,
    pub plan: LogicalPlan,
    extracts: Arc<[Extract]>,
    zone: Tz,
    programs: Mutex<HashMap<Vec<Way>, Arc<Program>>>,
}

/// The typed plan and its result's columns. Placeholders that are not `fixed` stay, as do the
/// calls of the clock.
pub fn analyze(
    mut query: Query,
    resolver: &Resolver<'_>,
    fixed: impl Fn(&str) -> bool,
) -> Result<(LogicalPlan, SchemaRef), Error> {
    syntax::name_columns(&mut query);
    let plan = rewrite_expressions(resolver.plan(query)?, |node| {
        defer_clock(node)?.transform_data(|node| resolver.bindings.fill(node, &fixed))
    })?;
    let state = &resolver.environment.serial;
    let plan = state.analyzer().execute_and_check(plan, state.config_options(), |_, _| {})?;
    let fields = plan.schema().fields().iter().map(|field| {
        field.as_ref().clone().with_name(syntax::shown_name(field.name())).with_nullable(true)
    });
    let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
    Ok((plan, schema))
}

/// The positions and types of the parameters whose types follow from their places.
pub fn parameter_types(
    mut query: Query,
    resolver: &Resolver<'_>,
) -> Result<Vec<(usize, DataType)>, Error> {
    syntax::name_columns(&mut query);
    let plan = resolver.plan(query)?;
    let mut types = plan.get_parameter_types()?;
    plan.apply_with_subqueries(|node| {
        if let LogicalPlan::Limit(limit) = node {
            for count in [&limit.skip, &limit.fetch].into_iter().flatten() {
                if let Expr::Placeholder(placeholder) = &**count {
                    types.insert(placeholder.id.clone(), Some(DataType::Int64));
                }
            }
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(types.into_iter().filter_map(|(id, kind)| position(&id).zip(kind)).collect())
}

impl Prepared {
    pub fn new(
        query: Query,
        resolver: &Resolver<'_>,
        fixed: impl Fn(&str) -> bool,
        accuracy: Option<Accuracy>,
    ) -> Result<Self, Error> {
        let (plan, schema) = analyze(query, resolver, fixed)?;
        let (plan, accuracies) = Accuracies::assign(plan, accuracy)?;
        let environment = resolver.environment.clone();
        let mut lowered: Vec<Lowered> = Vec::new();
        plan.apply_with_subqueries(|node| {
            if lowered.iter().all(|known| known.node != *node) {
                lowered.extend(Lowered::of(node, &environment, &accuracies));
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        let merged_before = lowered.iter().map(|_| AtomicBool::new(false)).collect();
        let (error_bound, programs) = (accuracies.bound, Mutex::default());
        let (extracts, zone) = (resolver.catalog.extracts(), resolver.bindings.session.time_zone);
        Ok(Self {
            environment,
            schema,
            lowered,
            error_bound,
            merged_before,
            outgrew_folds: false.into(),
            plan,
            extracts,
            zone,
            programs,
        })
    }

    /// The way to try first for a node whose leaves have views.
    pub fn way_by_views(&self, node: usize) -> Way {
        if self.merged_before[node].load(Ordering::Relaxed) { Way::Merged } else { Way::Views }
    }

    pub fn remember_merging(&self, node: usize) {
        self.merged_before[node].store(true, Ordering::Relaxed);
    }

    /// Whether leaves without a view may go to the engine, which passes materialized views by.
    pub fn may_fold(&self) -> Result<bool, Error> {
        let as_written = || self.program(&vec![Way::Raw; self.lowered.len()]);
        Ok(!self.outgrew_folds.load(Ordering::Relaxed)
            && (self.extracts.is_empty() || as_written()?.through.is_empty()))
    }

    pub fn remember_not_to_fold(&self) {
        self.outgrew_folds.store(true, Ordering::Relaxed);
    }

    /// Takes a way for each lowered node.
    pub fn program(&self, ways: &[Way]) -> Result<Arc<Program>, Error> {
        if let Some(program) = self.programs.lock().get(ways) {
            return Ok(program.clone());
        }
        let rewriter = Rewriter(self.extracts.iter().filter(|it| it.zone == self.zone).collect());
        let program =
            Arc::new(Program::new(&self.plan, &self.lowered, ways, &rewriter, &self.environment)?);
        self.programs.lock().insert(ways.to_vec(), program.clone());
        Ok(program)
    }

    /// Its leaves, with windows that follow the evaluation time wherever their bounds do.
    pub fn readers(&self, bindings: &Bindings) -> Vec<Aggregation> {
        // Two New Years that are Mondays, so that a bound which rounds now() is whole.
        let [early, late] = [1_704_067_200, 1_861_920_000].map(Timestamp::from_secs);
        let readers = self.lowered.iter().filter_map(|lowered| {
            let span_at = |now| {
                let session = Session { now, ..bindings.session };
                let bindings = Bindings { session, values: bindings.values.clone() };
                let spans = lowered.bounds.iter().map(|bound| bound.span(&bindings));
                spans.collect::<Option<Vec<_>>>()
            };
            let (before, after) = (span_at(early)?, span_at(late)?);
            // Beside a bound that slides, a fixed one soon stops mattering.
            let window = |pick: fn(&Span) -> Timestamp, is_start: bool| {
                let pairs = || before.iter().map(pick).zip(after.iter().map(pick));
                let sliding = pairs().filter(|(a, b)| a != b).map(|(_, b)| b - late);
                let offset: Option<Duration> = if is_start { sliding.max() } else { sliding.min() };
                offset.map(Bound::Relative)
            };
            let fixed = before.iter().zip(&after).filter(|(a, b)| a == b).map(|(span, _)| *span);
            let fixed = intersection(fixed);
            let (start, end) = (window(|span| span.start, true), window(|span| span.end, false));
            Some(lowered.leaves.iter().map(move |leaf| {
                let aggregation = leaf.over(fixed);
                let window = Window {
                    start: start.unwrap_or(aggregation.window.start),
                    end: end.unwrap_or(aggregation.window.end),
                };
                Aggregation { window, ..aggregation }
            }))
        });
        readers.flatten().collect()
    }
}
