//! Reads of tables: whole panes from a view, and their edges and holes folded from raw rows.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{DataType, SchemaRef};
use arrow::error::ArrowError;
use indexmap::IndexSet;
use panewise_model::{
    Edges, Filter, Labels, Source, Span, Spans, State as ViewState, StateKind, Statistic,
    Timestamp, serves,
};
use panewise_summary::Scalar;

use super::assemble::Assembly;
use super::choose::Choice;
use super::pieces::Pieces;
use super::{Leaf, MOST_VALUES, Route, TOO_LARGE};
use crate::index::Id;
use crate::parallel::{self, Lane};
use crate::state::State;
use crate::tables::columns::{key_array, to_array};
use crate::tables::expressions::{Compiled, Compiler};
use crate::tables::fold::Fold;
use crate::tables::table::Table;
use crate::views::groups::Rollup;
use crate::views::tile::Tile;
use crate::{Engine, Part, ReadError};

/// A query with more buckets is quicker over raw rows, which make only those that have some.
const MOST_BUCKETS: usize = 1 << 20;
/// The groups that a read folds itself are numbered from here, apart from the view's.
const FIRST_FOLDED_GROUP: Id = 1 << 31;

pub struct TableReading {
    pub answers: Vec<TableAnswer>,
    pub scans: Vec<TableScan>,
    pub route: Route,
}

/// A row for each group and bucket in which some measure has a value.
#[derive(Clone, Debug)]
pub struct TableAnswer {
    /// In the order of the aggregation's keys.
    pub keys: Vec<ArrayRef>,
    /// The start of each row's bucket.
    pub buckets: Option<Vec<Timestamp>>,
    /// NULL where a measure saw no input, even a count.
    pub measures: Vec<ArrayRef>,
    pub rows: usize,
    /// The relative error that is guaranteed, if a sketch was read.
    pub error: Option<f64>,
}

#[derive(Clone)]
pub struct TableScan {
    pub schema: SchemaRef,
    pub parts: Vec<Part>,
}

struct Plan {
    /// Each bucket's start, and the part of the window in it.
    starts: Vec<Timestamp>,
    windows: Vec<Span>,
    assembly: Assembly,
    /// The query's own filter and keys, and the states that it reads.
    fold: Fold,
    parts: Vec<Part>,
    route: Route,
}

impl Engine {
    /// Evaluates the leaves, each at its one time, and pins the scans, all as of the same commit.
    pub fn read_tables(
        &self,
        leaves: &[Leaf<'_>],
        scans: &[(&str, Span)],
    ) -> Result<TableReading, ReadError> {
        let (plans, scans) = {
            let state = self.state.read();
            let plans = leaves
                .iter()
                .map(|leaf| state.table_of(leaf)?.plan(leaf))
                .collect::<Result<Vec<_>, _>>()?;
            let scans = scans.iter().map(|(name, span)| state.table(name)?.scan(name, *span));
            (plans, scans.collect::<Result<Vec<_>, _>>()?)
        };
        let routes = plans.iter().map(|plan| plan.route).chain(scans.iter().map(|_| Route::Raw));
        let route = routes.reduce(Route::and).unwrap_or(Route::Raw);
        let answers = leaves
            .iter()
            .zip(plans)
            .map(|(leaf, plan)| plan.answer(leaf))
            .collect::<Result<_, _>>()?;
        Ok(TableReading { answers, scans, route })
    }

    pub fn has_view_for(&self, leaf: Leaf<'_>) -> bool {
        let state = self.state.read();
        let mut views = state.table_of(&leaf).into_iter().flat_map(|table| &table.source.views);
        views.any(|view| {
            serves(&view.definition, leaf.aggregation, leaf.steps.into(), Edges::FromRawData)
                .is_ok()
        })
    }
}

impl State {
    fn table_of(&self, leaf: &Leaf<'_>) -> Result<&Table, ReadError> {
        match &leaf.aggregation.source {
            Source::Table(name) if leaf.aggregation.per_series.is_none() => Ok(self.table(name)?),
            _ => Err(ReadError::Unsupported("only the rows of a table can be read as a table")),
        }
    }
}

impl Table {
    fn scan(&self, name: &str, span: Span) -> Result<TableScan, ReadError> {
        let timeline = &self.source.timeline;
        if span.overlaps(timeline.dropped()) {
            let what = format!("what this query reads of {name}");
            return Err(ReadError::Unanswerable {
                what,
                time: span.intersect(timeline.dropped()).start,
                nearest: Vec::new(),
            });
        }
        let parts = self.rows.parts(&self.compiler, span.intersect(timeline.retained()));
        Ok(TableScan { schema: Arc::clone(&self.compiler.definition.schema), parts })
    }

    fn plan(&self, leaf: &Leaf<'_>) -> Result<Plan, ReadError> {
        let (aggregation, timeline) = (leaf.aggregation, &self.source.timeline);
        let (starts, windows) = self.buckets(leaf)?;
        let mut choice = self.source.choose(leaf, &windows);
        if let Some(Choice { view, pieces, .. }) =
            choice.as_mut().filter(|choice| choice.view.can_widen(timeline))
        {
            *pieces = Pieces::default();
            view.widen(timeline)?;
            *pieces =
                Pieces::served(&windows, view.definition.layout, &view.store.read(), timeline);
        }
        let assembly = match choice {
            Some(Choice { view, read, pieces }) => {
                let select =
                    |groups: Vec<_>| passing_groups(&self.compiler, &read.residual, groups);
                let rollup = view.groups.rollup(&read.residual, &aggregation.keys, select)?;
                Assembly {
                    rollup,
                    pieces,
                    kinds: view.definition.kinds(),
                    states: read.states,
                    in_panes: true,
                }
            }
            None => {
                let pieces = Pieces::unserved(&windows, timeline);
                if pieces.first_step_reading(timeline.dropped()).is_some() {
                    return Err(self.source.unanswerable(leaf, leaf.steps.first));
                }
                Assembly::unserved(
                    Vec::new(),
                    pieces,
                    aggregation.measures.iter().map(|measure| measure.state()).collect(),
                )
            }
        };
        let inputs = aggregation.measures.iter().map(|measure| measure.input.clone());
        let states: Vec<_> = assembly
            .read_kinds()
            .into_iter()
            .zip(inputs)
            .map(|(kind, input)| ViewState { kind, input })
            .collect();
        let fold = Fold::new(&self.compiler, &aggregation.filter, &aggregation.keys, &states)?;

        let raw: Spans = assembly.pieces.raw.iter().copied().collect();
        let parts: Vec<_> = raw
            .within(timeline.retained())
            .flat_map(|span| self.rows.parts(&self.compiler, span))
            .collect();
        let route = match assembly.in_panes {
            true if parts.is_empty() => Route::Summary,
            true if !assembly.pieces.pages.is_empty() => Route::Mixed,
            _ => Route::Raw,
        };
        Ok(Plan { starts, windows, assembly, fold, parts, route })
    }

    /// The buckets that may have rows. Without a bucket, the window is the only one.
    fn buckets(&self, leaf: &Leaf<'_>) -> Result<(Vec<Timestamp>, Vec<Span>), ReadError> {
        let window = self.source.timeline.widest_equal(leaf.span());
        let Some(bucket) = leaf.aggregation.bucket else { return Ok((Vec::new(), vec![window])) };

        let (mut rest, mut buckets) =
            (window.intersect(self.source.timeline.retained()), (Vec::new(), Vec::new()));
        while !rest.is_empty() {
            // Too large also stands for a time that the calendar cannot place: raw rows can answer both.
            let span = bucket
                .around(rest.start)
                .filter(|span| span.contains(rest.start) && buckets.0.len() < MOST_BUCKETS)
                .ok_or(TOO_LARGE)?;
            buckets.extend([(span.start, span.intersect(window))]);
            rest.start = span.end;
        }
        Ok(buckets)
    }
}

/// Applies a filter on keys to the groups themselves.
fn passing_groups<'a>(
    compiler: &Compiler,
    filter: &Filter,
    mut groups: Vec<(Id, &'a Labels)>,
) -> Result<Vec<(Id, &'a Labels)>, ArrowError> {
    let schema = &compiler.definition.schema;
    for predicate in filter.predicates() {
        let predicate = compiler.compile_predicate(predicate)?;
        let columns = predicate.columns();
        let array = |column: &usize| {
            let field = schema.field(*column);
            key_array(
                groups.iter().map(|(_, labels)| *labels),
                &field.name().as_str().into(),
                field.data_type(),
            )
        };
        let arrays = columns.iter().map(array).collect::<Result<Vec<_>, _>>()?;
        let find = |column| {
            columns.binary_search(&column).ok().map(|position| Arc::clone(&arrays[position]))
        };
        let batch: RecordBatch = compiler.definition.assemble(columns, groups.len(), find)?;
        let passes = predicate.test(&batch, columns)?;
        groups = groups
            .into_iter()
            .zip(&passes)
            .filter(|(_, passes)| *passes == Some(true))
            .map(|(group, _)| group)
            .collect();
    }
    Ok(groups)
}

impl Plan {
    fn answer(mut self, leaf: &Leaf<'_>) -> Result<TableAnswer, ReadError> {
        let (folded, groups) = self.fold_raw_pieces()?;
        if !groups.is_empty() {
            self.assembly.rollup =
                Arc::new(Rollup::joined(&self.assembly.rollup, (FIRST_FOLDED_GROUP..).zip(groups)));
        }
        if self.assembly.rollup.outputs.len().saturating_mul(self.windows.len()) > MOST_VALUES {
            return Err(TOO_LARGE);
        }

        let measures = &leaf.aggregation.measures;
        let (mut groups, mut buckets) = (Vec::new(), Vec::new());
        let (mut values, mut of_group) =
            (vec![Vec::new(); measures.len()], vec![Vec::new(); measures.len()]);
        self.assembly.each_group(leaf.aggregation, &self.windows, &folded, |group, rows| {
            for ((cells, measure), scalars) in rows.zip(measures).zip(&mut of_group) {
                scalars.clear();
                cells.finish_scalars(measure.statistic, scalars);
            }
            for bucket in 0..self.windows.len() {
                if of_group.iter().any(|scalars| !scalars[bucket].is_null()) {
                    groups.push(group);
                    buckets.extend(self.starts.get(bucket));
                    values.iter_mut().zip(&mut of_group).for_each(|(values, scalars)| {
                        values.push(std::mem::take(&mut scalars[bucket]))
                    });
                }
            }
        })?;

        let keys = self
            .fold
            .keys
            .iter()
            .map(|key| key_array(groups.iter().copied(), &key.key, &key.data_type));
        let columns = measures.iter().zip(&self.fold.states).zip(&values);
        let sketched = |(kind, _): &&(StateKind, _)| {
            matches!(kind, StateKind::DdSketch { .. } | StateKind::HyperLogLog { .. })
        };
        let errors = measures
            .iter()
            .zip(&self.fold.states)
            .filter(|(_, state)| sketched(state))
            .filter_map(|(measure, _)| measure.accuracy.error());
        Ok(TableAnswer {
            keys: keys.collect::<Result<_, _>>()?,
            buckets: leaf.aggregation.bucket.map(|_| buckets),
            measures: columns
                .map(|((measure, (_, input)), values)| {
                    measure_array(measure.statistic, input.as_ref(), values)
                })
                .collect::<Result<_, _>>()?,
            rows: groups.len(),
            error: errors.reduce(f64::max),
        })
    }

    /// A tile with a slot for each raw piece, and the labels of its groups.
    fn fold_raw_pieces(&mut self) -> Result<(Tile, Vec<Labels>), ReadError> {
        let (pieces, fold) = (&self.assembly.pieces.raw, &self.fold);
        let locate = |time| {
            let piece = pieces.partition_point(|piece| piece.end <= time).min(pieces.len() - 1);
            (piece as i64, pieces[piece].end)
        };
        let (mut tile, mut groups) = (
            Tile::new(&self.assembly.read_kinds(), pieces.len()),
            IndexSet::<_, foldhash::fast::RandomState>::default(),
        );
        // A few parts at a time, so that a long hole does not hold all its partial states at once.
        for parts in self.parts.chunks(32) {
            let partials = parallel::map(
                Lane::Bulk,
                parts.iter().map(Part::rows).sum(),
                parts.iter().collect(),
                |part| {
                    let mut chunk = part.chunk(&fold.columns)?;
                    Ok::<_, ReadError>(fold.run(&mut chunk, locate)?)
                },
            );
            for partial in partials {
                let partial = partial?;
                let ids: Vec<_> = partial
                    .groups
                    .iter()
                    .map(|labels| FIRST_FOLDED_GROUP + groups.insert_full(labels.clone()).0 as Id)
                    .collect();
                if groups.len().saturating_mul(pieces.len()) > MOST_VALUES {
                    return Err(TOO_LARGE);
                }
                tile.add(&partial, 0..partial.cells.len(), &ids, 0);
            }
        }
        Ok((tile, groups.into_iter().collect()))
    }
}

fn measure_array(
    statistic: Statistic,
    input: Option<&Compiled>,
    values: &[Scalar],
) -> Result<ArrayRef, ReadError> {
    let data_type = match (statistic, input) {
        (Statistic::Count | Statistic::Distinct, _) => DataType::Int64,
        (Statistic::IntegerSum, _) => {
            let fits = |sum: &Scalar| {
                sum.is_null()
                    || matches!(sum, Scalar::Integer(sum) if sum.unsigned_abs() < 10u128.pow(38))
            };
            values
                .iter()
                .all(fits)
                .then_some(DataType::Decimal128(38, 0))
                .ok_or(ReadError::Overflow)?
        }
        (
            Statistic::Least | Statistic::Greatest | Statistic::Earliest(_) | Statistic::Newest(_),
            Some(input),
        ) => input.data_type.clone(),
        _ => DataType::Float64,
    };
    Ok(to_array(values.iter().map(Scalar::borrowed), &data_type)?)
}
