//! Fills the missing panes of a table's view from its raw rows, newest first.

use panewise_model::Span;

use super::fold::{Chunk, Fold, Partial};
use super::rows::Part;
use super::table::Table;
use crate::parallel::{self, Lane};
use crate::views::kept::KeptView;
use crate::{Engine, StorageError};

const JOB_ROWS: usize = 1 << 21;

impl Table {
    /// The newest missing panes that raw rows can fill, as many as hold about one job's rows.
    fn next_hole(&self, view: &KeptView) -> Option<Span> {
        let (timeline, store) = (&self.source.timeline, view.store.read());
        let grid = store.base().grid;
        let mut out_of_reach = store.unfillable.clone();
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
        parts.sort_by_key(Part::start);
        let mut rows = 0;
        let enough = parts.iter().rev().find(|part| {
            rows += part.rows();
            rows >= JOB_ROWS
        });
        Some(
            hole.intersect(Span::since(enough.map_or(hole.start, |part| grid.floor(part.start())))),
        )
    }
}

impl Engine {
    /// Runs one job, mostly without a lock, and returns its size.
    ///
    /// The panes are emptied when the rows are pinned. Inserts go on adding to them, so the
    /// pinned rows are just what they still lack.
    pub(crate) fn backfill_table_once(
        &self,
        name: &str,
        view: usize,
    ) -> Result<usize, StorageError> {
        let (hole, definition, compiler, parts) = {
            let state = self.state.read();
            let table = &state.tables[name];
            let view = &table.source.views[view];
            let Some(hole) = table.next_hole(view) else {
                return view.widen(&table.source.timeline).map(|()| 0);
            };
            view.store.write().start_filling(&view.definition.kinds(), hole)?;
            (
                hole,
                view.definition.clone(),
                table.compiler.clone(),
                table.rows.parts(&table.compiler, hole),
            )
        };
        let rows = parts.iter().map(Part::rows).sum::<usize>();
        let partials =
            Fold::new(&compiler, &definition.filter, &definition.keys, &definition.states)
                .map_err(StorageError::from)
                .and_then(|fold| {
                    let partials = parallel::map(Lane::Bulk, rows, parts, |part| {
                        let mut chunk = Chunk::new(
                            &compiler.definition,
                            part.batch(&fold.columns)?,
                            &fold.columns,
                        )?;
                        Ok(fold.panes(&mut chunk, definition.layout.grid())?)
                    });
                    partials.into_iter().collect::<Result<Vec<Partial>, StorageError>>()
                });

        let mut state = self.state.write();
        let Some(view) = state.tables.get_mut(name).map(|table| &mut table.source.views[view])
        else {
            return Ok(0);
        };
        let added =
            partials.and_then(|partials| partials.iter().try_for_each(|partial| view.add(partial)));
        let store = view.store.get_mut();
        let undisturbed = store.filling.take().is_some();
        added.inspect_err(|_| store.unfillable.insert(hole))?;
        if undisturbed {
            store.levels[0].coverage.mark_complete(hole);
        }
        Ok(rows + 1)
    }
}
