//! How a table's view takes rows back, and how one that inserts pass by catches up.
//!
//! A view without an offset takes each change as it is committed, so the log is never behind it.
//! One with an offset holds the table as it was there, and is not read where it has fallen behind.

use std::collections::BTreeMap;

use arrow::error::ArrowError;
use panewise_model::{Span, Spans, View};

use super::changelog::{Changelog, Expiry, Gap};
use super::expressions::Compiler;
use super::fold::{Chunk, Fold, Partial};
use super::partition::Partition;
use super::run::Run;
use crate::StorageError;
use crate::views::kept::KeptView;

#[derive(Default)]
pub struct CaughtUp {
    /// Their panes are now missing.
    pub rebuilt: BTreeMap<Partition, Gap>,
    pub rows: usize,
}

impl KeptView {
    /// Until backfill has folded them anew, the panes are read from raw rows.
    pub fn forget(&mut self, span: Span) {
        if !span.is_empty() {
            let store = self.store.get_mut();
            store.mark_missing(self.definition.layout.slots_reading(span));
            // The row that could not be folded may be gone.
            store.unfillable = Spans::default();
        }
    }

    pub fn fall_behind(&mut self, span: Span) {
        if !span.is_empty() {
            let grid = self.definition.layout.grid();
            self.store.get_mut().behind.insert(grid.span(grid.slots_touching(span)));
        }
    }

    fn fold_rows(&self, compiler: &Compiler, run: &Run) -> Result<Partial, ArrowError> {
        let (View { filter, keys, states, layout, source: _ }, table) =
            (&self.definition, &compiler.definition);
        let columns = table.all_columns();
        let mut chunk = Chunk::new(table, run.batch.clone(), &columns)?;
        Fold::new(compiler, filter, keys, states)?.panes(&mut chunk, layout.grid())
    }

    pub fn retract_rows(&mut self, compiler: &Compiler, run: &Run) {
        let retracted = self.link.is_none()
            && self.fold_rows(compiler, run).is_ok_and(|partial| self.retract(&partial).is_ok());
        if !retracted {
            self.forget(run.span());
        }
    }

    /// Brings its offset, if it has one, to the log's head.
    pub fn catch_up(&mut self, compiler: &Compiler, changelog: &Changelog) -> CaughtUp {
        let Some(offset) = self.offset else { return CaughtUp::default() };
        let (backlog, mut caught_up) =
            (changelog.since(offset, Expiry::Unaided), CaughtUp::default());
        let behind = std::mem::take(&mut self.store.get_mut().behind);
        let replayed = backlog.net(&compiler.definition).and_then(|[old, new]| {
            caught_up.rows = old.iter().chain(&new).map(|run| run.times.len()).sum();
            if let Some(new) = new {
                self.add(&self.fold_rows(compiler, &new)?)?;
            }
            old.iter().for_each(|old| self.retract_rows(compiler, old));
            Ok::<_, StorageError>(())
        });
        if replayed.is_err() {
            behind.within(Span::ALL).for_each(|span| self.forget(span));
        }
        for (partition, (gap, span)) in backlog.rebuilt {
            // Its other panes have not changed.
            behind.within(span).for_each(|span| self.forget(span));
            caught_up.rebuilt.insert(partition, gap);
        }
        self.offset = Some(backlog.head);
        caught_up
    }
}
