//! Reads of tables: whole panes from a view, and their edges and holes folded from raw rows.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::SchemaRef;
use arrow::error::ArrowError;
use indexmap::IndexSet;
use panewise_model::{
    Edges, Filter, Labels, Measure, Source, Span, Spans, State as ViewState, StateKind, Timestamp,
    serves,
};

use super::assemble::Assembly;
use super::choose::Choice;
use super::pieces::Pieces;
use super::table_answer::Room;
use super::{Leaf, Route, TOO_LARGE};
use crate::index::Id;
use crate::materialized::{Salvage, Through};
use crate::state::State;
use crate::tables::columns::key_array;
use crate::tables::expressions::Compiler;
use crate::tables::fold::Fold;
use crate::tables::table::Table;
use crate::{Engine, Part, ReadError};

/// A query with more buckets is quicker over raw rows, which make only those that have some.
const MOST_BUCKETS: usize = 1 << 20;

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
    /// Whether some measure is an estimate from a sketch.
    pub approximate: bool,
}

#[derive(Clone)]
pub struct TableScan {
    pub schema: SchemaRef,
    pub parts: Vec<Part>,
    /// The rows of a materialized view, in the place of the table's other rows.
    pub view_parts: Vec<Part>,
}

pub(super) struct Plan {
    /// Each bucket's start, and the part of the window in it.
    pub starts: Vec<Timestamp>,
    pub windows: Vec<Span>,
    pub assembly: Assembly,
    /// The states that it reads, each merged once, and the position of each measure's.
    pub states: Vec<ViewState>,
    pub columns: Vec<usize>,
    /// The query's own filter and keys, and those states.
    pub fold: Fold,
    pub parts: Vec<Part>,
    pub salvage: Salvage,
    pub route: Route,
}

impl Engine {
    /// Evaluates the leaves, each at its one time, and pins the scans, all as of the same commit.
    pub fn read_tables(
        &self,
        leaves: &[Leaf<'_>],
        scans: &[(&str, Span)],
    ) -> Result<TableReading, ReadError> {
        let scans = Vec::from_iter(scans.iter().map(|(table, span)| (*table, *span, None)));
        self.read_tables_within(leaves, &scans, |_| None)
    }

    /// Likewise, and takes from a scan's materialized view what that has current.
    ///
    /// A leaf with no view and many groups is refused as too large, for the caller to scan instead.
    pub fn read_tables_through(
        &self,
        leaves: &[Leaf<'_>],
        scans: &[(&str, Span, Option<&Through>)],
    ) -> Result<TableReading, ReadError> {
        let room =
            |plan: &Plan| (!plan.assembly.in_panes).then(|| Room::of(&plan.parts, leaves.len()));
        self.read_tables_within(leaves, scans, room)
    }

    fn read_tables_within(
        &self,
        leaves: &[Leaf<'_>],
        scans: &[(&str, Span, Option<&Through>)],
        room: impl Fn(&Plan) -> Option<Room>,
    ) -> Result<TableReading, ReadError> {
        let (plans, scans) = {
            let state = self.state.read();
            let plans = leaves
                .iter()
                .map(|leaf| state.table_of(leaf)?.plan(leaf))
                .collect::<Result<Vec<_>, _>>()?;
            let scans = scans.iter().map(|(name, span, through)| {
                let mut scan = state.table(name)?.scan(name, *span)?;
                let route = match through.is_some_and(|it| state.read_through(it, *span, &mut scan))
                {
                    true if scan.parts.is_empty() => Route::Summary,
                    true => Route::Mixed,
                    false => Route::Raw,
                };
                Ok::<_, ReadError>((scan, route))
            });
            (plans, scans.collect::<Result<Vec<_>, _>>()?)
        };
        let (scans, routes): (_, Vec<_>) = scans.into_iter().unzip();
        let routes = plans.iter().map(|plan| plan.route).chain(routes);
        let route = routes.reduce(Route::and).unwrap_or(Route::Raw);
        let answers = leaves
            .iter()
            .zip(plans)
            .map(|(leaf, plan)| {
                let room = room(&plan);
                plan.answer(leaf, room)
            })
            .collect::<Result<_, _>>()?;
        Ok(TableReading { answers, scans, route })
    }

    /// An upper bound.
    pub fn rows_under(&self, leaf: Leaf<'_>) -> usize {
        let state = self.state.read();
        let pieces = state.table_of(&leaf).into_iter().flat_map(|table| &table.rows.pieces);
        let pieces = pieces.filter(|piece| piece.span().overlaps(leaf.span()));
        pieces.map(|piece| piece.positions(leaf.span()).len()).sum()
    }

    pub fn has_view_for(&self, leaf: Leaf<'_>) -> bool {
        let state = self.state.read();
        let mut views =
            state.table_of(&leaf).into_iter().flat_map(|table| table.source.readable_views());
        views.any(|view| {
            serves(&view.definition, leaf.aggregation, leaf.steps.into(), Edges::FromRawData)
                .is_ok()
        })
    }
}

impl State {
    pub(super) fn table_of(&self, leaf: &Leaf<'_>) -> Result<&Table, ReadError> {
        match &leaf.aggregation.source {
            Source::Table(name) if leaf.aggregation.per_series.is_none() => Ok(self.table(name)?),
            _ => Err(ReadError::Unsupported("only the rows of a table can be read as a table")),
        }
    }
}

impl Table {
    pub(crate) fn scan(&self, name: &str, span: Span) -> Result<TableScan, ReadError> {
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
        Ok(TableScan {
            schema: Arc::clone(&self.compiler.definition.schema),
            parts,
            view_parts: Vec::new(),
        })
    }

    /// The rows in some spans, but for those that have expired.
    pub(crate) fn parts_in(&self, spans: impl Iterator<Item = Span>) -> impl Iterator<Item = Part> {
        let spans = spans.map(|span| span.intersect(self.source.timeline.retained()));
        spans.flat_map(|span| self.rows.parts(&self.compiler, span))
    }

    pub(super) fn plan(&self, leaf: &Leaf<'_>) -> Result<Plan, ReadError> {
        let (aggregation, timeline) = (leaf.aggregation, &self.source.timeline);
        let (starts, windows) = self.buckets(leaf)?;
        self.roll_up_for(leaf, Span::hull_of(windows.iter().copied()))?;
        let mut choice = self.source.choose(leaf, &windows);
        if let Some(Choice { view, pieces, .. }) =
            choice.as_mut().filter(|choice| choice.view.can_widen(timeline))
        {
            *pieces = Pieces::default();
            view.widen(timeline)?;
            *pieces =
                Pieces::served(&windows, view.definition.layout, &view.store.read(), timeline);
        }
        let state = |(position, measure): (usize, &Measure)| match &choice {
            Some(Choice { view, read, .. }) => {
                view.definition.states[read.states[position]].clone()
            }
            None => ViewState { kind: measure.state(), input: measure.input.clone() },
        };
        let mut states = IndexSet::new();
        let columns = aggregation.measures.iter().enumerate().map(state);
        let columns = columns.map(|state| states.insert_full(state).0).collect();
        let states = Vec::from_iter(states);
        let mut salvage = Salvage::default();
        let assembly = match choice {
            Some(Choice { view, read, mut pieces }) => {
                let select =
                    |groups: Vec<_>| passing_groups(&self.compiler, &read.residual, groups);
                let rollup = view.groups.rollup(&read.residual, &aggregation.keys, select)?;
                let kinds = view.definition.kinds();
                let states = Vec::from_iter(IndexSet::<_>::from_iter(read.states));
                // A stretch holds every group.
                if let [window] = windows[..]
                    && rollup.sources.len() * 2 >= view.groups.index.len()
                    && StateKind::gain_by_stretches(states.iter().map(|state| kinds[*state]))
                {
                    pieces = Pieces::shared(window, &states, &view.store.read(), timeline);
                }
                salvage = self.salvage(view, &aggregation.filter, &rollup, &pieces.raw);
                Assembly { rollup, pieces, kinds, states, in_panes: true }
            }
            None => {
                let pieces = Pieces::unserved(&windows, timeline);
                if pieces.first_step_reading(timeline.dropped()).is_some() {
                    return Err(self.source.unanswerable(leaf, leaf.steps.first));
                }
                Assembly::unserved(
                    Vec::new(),
                    pieces,
                    states.iter().map(|state| state.kind).collect(),
                )
            }
        };
        let fold = Fold::new(&self.compiler, &aggregation.filter, &aggregation.keys, &states)?;

        let mut raw: Spans = assembly.pieces.raw.iter().copied().collect();
        salvage.spans.within(Span::ALL).for_each(|span| raw.remove(span));
        let mut parts = Vec::from_iter(self.parts_in(raw.within(Span::ALL)));
        parts.append(&mut salvage.parts);
        let route = match assembly.in_panes {
            true if parts.is_empty() => Route::Summary,
            true if assembly.pieces.has_cells() || !salvage.is_empty() => Route::Mixed,
            _ => Route::Raw,
        };
        Ok(Plan { starts, windows, assembly, states, columns, fold, parts, salvage, route })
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
pub(crate) fn passing_groups<'a>(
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
