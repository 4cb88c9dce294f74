//! A table as a manifest holds it.

use std::sync::Arc;

use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

use super::view_image::ViewImage;
use super::writers::Writers;
use crate::disk::pack::Blob;
use crate::source::SourceState;
use crate::tables::changelog::Changelog;
use crate::tables::expressions::Compiler;
use crate::tables::flush::{Moves, flush};
use crate::tables::piece::{Body, Piece};
use crate::tables::rows::Rows;
use crate::tables::table::Table;
use crate::timeline::Timeline;
use crate::{Expressions, StorageError, TableDefinition};

#[derive(Serialize, Deserialize)]
pub struct TableImage {
    definition: TableDefinition,
    timeline: Timeline,
    views: Vec<ViewImage>,
    /// Once it is saved, all are files.
    pieces: Vec<Piece>,
    changelog: Changelog,
    tokens: IndexSet<String>,
    #[serde(skip)]
    moves: Moves,
}

impl TableImage {
    pub fn of(table: &Table) -> Self {
        Self {
            definition: table.compiler.definition.clone(),
            timeline: table.source.timeline.clone(),
            views: table.source.views.iter().map(ViewImage::of).collect(),
            pieces: table.rows.pieces.clone(),
            changelog: table.changelog.clone(),
            tokens: table.tokens.clone(),
            moves: Moves::default(),
        }
    }

    pub fn blobs(&mut self) -> impl Iterator<Item = &mut Blob> {
        let of_views = self.views.iter_mut().flat_map(ViewImage::blobs);
        files(&mut self.pieces).chain(self.changelog.blobs()).chain(of_views)
    }

    pub fn save(&mut self, writers: &mut Writers<'_>) -> Result<(), StorageError> {
        (self.pieces, self.moves) =
            flush(&self.definition, &self.pieces, self.timeline.retained())?;
        for blob in files(&mut self.pieces).filter(|blob| !blob.is_saved()) {
            *blob = writers.parquet().put(blob.bytes()?)?;
        }
        for blob in self.changelog.blobs().filter(|blob| !blob.is_saved()) {
            *blob = writers.sealed.put(blob.bytes()?)?;
        }
        self.views.iter_mut().try_for_each(|view| view.save(writers))
    }

    pub fn hand_back(&self, table: &mut Table) {
        let (rows, mut files) = (&mut table.rows, self.pieces.clone());
        self.moves.carry_deletions(&rows.pieces, &mut files);
        rows.pieces.splice(..std::mem::take(&mut rows.saving), files);
        rows.known_keys.shrink_to(rows.len());
        table.changelog.adopt(&self.changelog);
        self.views
            .iter()
            .zip(&mut table.source.views)
            .for_each(|(saved, view)| saved.hand_back(view));
    }

    pub fn restore(self, expressions: &Arc<dyn Expressions>) -> Table {
        let views = self.views.into_iter().map(ViewImage::restore).collect();
        Table {
            compiler: Compiler::new(self.definition, expressions),
            source: SourceState { timeline: self.timeline, views, ..SourceState::default() },
            rows: Rows { pieces: self.pieces, ..Rows::default() },
            changelog: self.changelog,
            tokens: self.tokens,
        }
    }
}

fn files(pieces: &mut [Piece]) -> impl Iterator<Item = &mut Blob> {
    pieces.iter_mut().filter_map(|piece| match &mut piece.body {
        Body::File(file) => Some(&mut Arc::make_mut(file).blob),
        Body::Memory(_) => None,
    })
}
