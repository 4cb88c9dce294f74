//! Fills the missing panes of a table's view from its raw rows, newest first.

use std::collections::BTreeSet;

use panewise_model::{Grid, Span, View};

use super::fold::{Fold, Partial};
use super::rows::Part;
use super::table::Table;
use crate::parallel::{self, Lane};
use crate::views::kept::KeptView;
use crate::{Engine, StorageError};

const JOB_ROWS: usize = 1 << 21;
/// Merging a cell of sketches takes as long as folding so many rows.
const ROWS_FOR_A_CELL: usize = 16;

impl Table {
    /// The newest missing panes that raw rows can fill, as many as hold about one job's rows.
    fn next_hole(&self, view: &KeptView) -> Option<Span> {
        let (timeline, store) = (&self.source.timeline, view.store.read());
        let grid = store.base().grid;
        let mut out_of_reach = store.unfillable.clone();
        // Their rows are newer than the view's offset, so catching up would count changes twice.
        store.behind.within(Span::ALL).for_each(|span| out_of_reach.insert(span));
        if !timeline.dropped().is_empty() {
            out_of_reach.insert(grid.span(grid.slots_touching(timeline.dropped())));
        }
        let missing = store
            .base()
            .coverage
            .missing()
            .within(Span::since(grid.floor(timeline.expired_before)));
        let hole = missing.rev().find_map(|span| out_of_reach.gaps(span).pop())?;

        let mut parts = self.rows.parts(&self.compiler, hole);
        parts.sort_by_key(|part| part.span().start);
        let mut rows = 0;
        let enough = parts.iter().rev().find(|part| {
            rows += part.rows();
            rows >= JOB_ROWS
        });
        Some(hole.intersect(Span::since(
            enough.map_or(hole.start, |part| grid.floor(part.span().start)),
        )))
    }
}

/// The panes of one view that a job fills.
struct Hole {
    view: usize,
    span: Span,
    fold: Fold,
    grid: Grid,
}

impl Table {
    /// The next holes of the views that lack the same rows, so that those are decoded once.
    ///
    /// The panes are emptied now, as the rows are pinned. Inserts go on adding to them, so the
    /// pinned rows are just what they still lack.
    fn start_job(&self) -> Result<Vec<Hole>, StorageError> {
        let mut holes = Vec::<Hole>::new();
        for (position, view) in self.source.views.iter().enumerate() {
            let Some(span) = view.link.is_none().then(|| self.next_hole(view)).flatten() else {
                view.widen(&self.source.timeline)?;
                continue;
            };
            if holes.first().is_none_or(|first| first.span.overlaps(span)) {
                let View { filter, keys, states, layout, source: _ } = &view.definition;
                let mut store = view.store.write();
                let fold =
                    Fold::new(&self.compiler, filter, keys, states).map_err(StorageError::from);
                let started = store.start_filling(&view.definition.kinds(), span).and(fold);
                let fold = started.inspect_err(|_| store.unfillable.insert(span))?;
                holes.push(Hole { view: position, span, fold, grid: layout.grid() });
            }
        }
        Ok(holes)
    }
}

impl Engine {
    /// Runs one job, mostly without a lock, and returns its size.
    pub(crate) fn backfill_table_once(&self, name: &str) -> Result<usize, StorageError> {
        let (holes, parts) = {
            let state = self.state.read();
            let table = &state.tables[name];
            let rolled_up = table.keep_up_linked()? * ROWS_FOR_A_CELL;
            let holes = table.start_job()?;
            let Some(span) = holes.iter().map(|hole| hole.span).reduce(Span::hull) else {
                return Ok(rolled_up);
            };
            (holes, table.rows.parts(&table.compiler, span))
        };
        let columns = Vec::from_iter(
            holes.iter().flat_map(|hole| &hole.fold.columns).copied().collect::<BTreeSet<_>>(),
        );
        let rows = parts.iter().map(Part::rows).sum::<usize>();
        let folded = parallel::map(Lane::Bulk, rows, parts, |part| {
            let mut chunk = part.chunk(&columns)?;
            let fold = |hole: &Hole| match chunk.cut_to(hole.span) {
                Some(mut some) => Ok(hole.fold.panes(&mut some, hole.grid)?),
                None => Ok(hole.fold.panes(&mut chunk, hole.grid)?),
            };
            Ok::<Vec<Result<Partial, StorageError>>, StorageError>(holes.iter().map(fold).collect())
        });

        let mut outcome = Ok(rows + 1);
        for (position, hole) in holes.iter().enumerate() {
            let mut state = self.state.write();
            let Some(table) = state.tables.get_mut(name) else { break };
            let view = &mut table.source.views[hole.view];
            let added = folded.iter().try_for_each(|partials| {
                let partial = partials.as_ref().and_then(|partials| partials[position].as_ref());
                view.add(partial.map_err(StorageError::clone)?)
            });
            let store = view.store.get_mut();
            match (added, store.filling.take()) {
                (Ok(()), Some(undisturbed)) => store.levels[0].coverage.mark_complete(undisturbed),
                (Ok(()), None) => {}
                (Err(error), _) => {
                    store.unfillable.insert(hole.span);
                    outcome = Err(error);
                }
            }
            table.number_linked_groups();
        }
        outcome
    }
}
