//! Merges stored cells and freshly folded ones, one group of the answer at a time, inside the cache.

use std::sync::Arc;

use panewise_model::{Aggregation, Labels, Span, StateKind, prefetch};
use panewise_summary::{Cells, Finisher, Histograms};

use super::pieces::Pieces;
use crate::StorageError;
use crate::views::regroup::Rollup;
use crate::views::tile::Tile;

/// A refresh reads no more runs than these, and a longer read would flood the cache.
const RUNS_AHEAD: usize = 3;
const SOURCES_AT_ONCE: usize = 256;

/// What a read has pinned of a view. It needs no lock.
pub struct Assembly {
    pub rollup: Arc<Rollup>,
    pub pieces: Pieces,
    /// The states of the view, and the position of each measure's.
    pub kinds: Vec<StateKind>,
    pub states: Vec<usize>,
    pub in_panes: bool,
}

impl Assembly {
    /// For a read without a view, which folds a state of each of `kinds` for each of `outputs`.
    pub fn unserved(outputs: Vec<Labels>, pieces: Pieces, kinds: Vec<StateKind>) -> Self {
        let (rollup, states) = (Arc::new(Rollup::identity(outputs)), (0..kinds.len()).collect());
        Self { rollup, pieces, kinds, states, in_panes: false }
    }

    /// The kind of each measure's state.
    pub fn read_kinds(&self) -> Vec<StateKind> {
        self.states.iter().map(|state| self.kinds[*state]).collect()
    }

    pub fn reads_sketch(&self) -> bool {
        self.states.iter().any(|state| self.kinds[*state].is_sketch())
    }

    /// Leaves out the groups that no tile has. A view knows every pod that it has retained, and
    /// most of them ended before the range that is read.
    pub fn drop_absent_groups(&mut self, folded: &Tile) -> Result<(), StorageError> {
        let tiles = self.tiles(folded)?;
        let is_present = |group| tiles.iter().rev().any(|tile| tile.row(group).is_some());
        if let Some(narrowed) = self.rollup.narrowed(is_present) {
            self.rollup = Arc::new(narrowed);
        }
        Ok(())
    }

    fn tiles<'a>(&'a self, folded: &'a Tile) -> Result<Vec<&'a Tile>, StorageError> {
        let stored = self.pieces.pages.values().map(|page| Ok(&**page.tile(&self.kinds)?));
        stored.chain([Ok(folded)]).collect()
    }

    /// Hands `take` each group in order, with each measure's states, one for each window.
    ///
    /// `folded` has a slot for each raw piece, and a column for each of [`Self::read_kinds`].
    pub fn each_group<'a>(
        &'a self,
        aggregation: &Aggregation,
        windows: &[Span],
        folded: &Tile,
        mut take: impl FnMut(&'a Labels, std::slice::IterMut<'_, Cells>),
    ) -> Result<(), StorageError> {
        let tiles = self.tiles(folded)?;
        // Panes by series are merged, then turned into that series' value, and only then grouped.
        let per_series = aggregation.per_series.filter(|_| self.in_panes);
        let (mut rows, mut series_rows) = (Vec::new(), Vec::new());
        for (measure, kind) in aggregation.measures.iter().zip(self.read_kinds()) {
            let takes_values = per_series.is_some() || kind == StateKind::Value;
            rows.push(Cells::new(
                if takes_values { measure.statistic.state() } else { kind },
                windows.len(),
            ));
            series_rows.extend(per_series.map(|_| Cells::new(kind, windows.len())));
        }

        let (mut values, mut results) = (Vec::new(), Histograms::default());
        let (mut located, mut source) = (Vec::new(), 0);
        for sources in self.rollup.sources.chunk_by(|a, b| a.0 == b.0) {
            crate::Deadline::check_in(sources[0].0 as usize);
            for position in 0..sources.len() {
                if source % SOURCES_AT_ONCE == 0 {
                    self.locate(source, &tiles, &mut located);
                }
                let mut coming =
                    located[source % SOURCES_AT_ONCE * tiles.len()..].chunks(tiles.len());
                let starts = coming.next().unwrap_or_default();
                if let Some(soon) = coming.nth(prefetch::AHEAD - 1) {
                    self.expect(source + prefetch::AHEAD, &tiles, soon);
                }
                source += 1;
                let Some(function) = per_series else {
                    self.merge_runs(&tiles, starts, &mut rows, position == 0);
                    continue;
                };
                self.merge_runs(&tiles, starts, &mut series_rows, true);
                for (panes, row) in series_rows.iter_mut().zip(&mut rows) {
                    values.clear();
                    panes.finish_panes(function, windows, &mut values);
                    if panes.has_histograms() {
                        results.clear();
                        let out = &mut Finisher::new(&mut results);
                        row.add_notes(
                            0,
                            &panes.finish_histogram_panes(function, windows, &mut values, out),
                        );
                        row.add_any_values(0, &values, &results);
                    } else {
                        row.add_values(0, &values);
                    }
                    panes.clear(0..windows.len());
                }
            }
            take(&self.rollup.outputs[sources[0].0 as usize], rows.iter_mut());
            rows.iter_mut().for_each(|row| row.clear(0..windows.len()));
        }
        Ok(())
    }

    /// Finds where the next sources start in each tile. In one loop the cache's misses overlap.
    fn locate(&self, first: usize, tiles: &[&Tile], starts: &mut Vec<Option<usize>>) {
        starts.clear();
        for (_, group) in
            self.rollup.sources[first..].iter().take(SOURCES_AT_ONCE + prefetch::AHEAD)
        {
            starts.extend(tiles.iter().map(|tile| tile.row(*group)));
        }
    }

    /// Asks for the newest cells of one of the rollup's sources.
    #[inline]
    fn expect(&self, source: usize, tiles: &[&Tile], starts: &[Option<usize>]) {
        prefetch::labels(self.rollup.outputs.get(self.rollup.sources[source].0 as usize));
        for run in self.pieces.runs.iter().rev().take(RUNS_AHEAD) {
            let Some((page, start)) = run.page.and_then(|page| Some((page, starts[page]?))) else {
                continue;
            };
            for state in &self.states {
                tiles[page].columns[*state].expect(start + run.slots.start..start + run.slots.end);
            }
        }
    }

    /// Merges in one group, given where it starts in each tile.
    fn merge_runs(
        &self,
        tiles: &[&Tile],
        starts: &[Option<usize>],
        rows: &mut [Cells],
        are_empty: bool,
    ) {
        for (measure, row) in rows.iter_mut().enumerate() {
            for run in &self.pieces.runs {
                let (tile, column) = run
                    .page
                    .map_or((tiles.len() - 1, measure), |page| (page, self.states[measure]));
                let Some(start) = starts[tile] else { continue };
                let (source, cells) =
                    (&tiles[tile].columns[column], start + run.slots.start..start + run.slots.end);
                if self.in_panes {
                    row.reduce(run.step, source, cells);
                } else if are_empty {
                    row.merge_into_empty(run.step, source, cells);
                } else {
                    row.merge(run.step, source, cells);
                }
            }
        }
    }
}
