//! A table as a manifest holds it.

use std::sync::Arc;

use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

use super::view_image::ViewImage;
use super::writers::Writers;
use crate::disk::pack::Blob;
use crate::source::SourceState;
use crate::tables::expressions::Compiler;
use crate::tables::file::{self, File};
use crate::tables::rows::{Rows, Run};
use crate::tables::table::Table;
use crate::timeline::Timeline;
use crate::{Expressions, StorageError, TableDefinition};

#[derive(Serialize, Deserialize)]
pub struct TableImage {
    definition: TableDefinition,
    timeline: Timeline,
    views: Vec<ViewImage>,
    files: Vec<Arc<File>>,
    tokens: IndexSet<String>,
    /// The rows that are still to become files.
    #[serde(skip)]
    head: Vec<Run>,
}

impl TableImage {
    pub fn of(table: &mut Table) -> Self {
        table.rows.saving = table.rows.head.len();
        Self {
            definition: table.compiler.definition.clone(),
            timeline: table.source.timeline.clone(),
            views: table.source.views.iter().map(ViewImage::of).collect(),
            files: table.rows.files.clone(),
            tokens: table.tokens.clone(),
            head: table.rows.head.clone(),
        }
    }

    pub fn blobs(&mut self) -> impl Iterator<Item = &mut Blob> {
        let files = self.files.iter_mut().map(|file| &mut Arc::make_mut(file).blob);
        files.chain(self.views.iter_mut().flat_map(ViewImage::blobs))
    }

    pub fn save(&mut self, writers: &mut Writers<'_>) -> Result<(), StorageError> {
        file::flush(
            &self.definition,
            &std::mem::take(&mut self.head),
            &mut self.files,
            self.timeline.retained(),
        )?;
        for file in self.files.iter_mut().filter(|file| !file.blob.is_saved()) {
            Arc::make_mut(file).blob = writers.parquet().put(file.blob.bytes()?)?;
        }
        self.views.iter_mut().try_for_each(|view| view.save(writers))
    }

    pub fn hand_back(&self, table: &mut Table) {
        table.rows.head.drain(..std::mem::take(&mut table.rows.saving));
        table.rows.files.clone_from(&self.files);
        self.views
            .iter()
            .zip(&mut table.source.views)
            .for_each(|(saved, view)| saved.hand_back(view));
    }

    pub fn restore(self, expressions: &Arc<dyn Expressions>) -> Table {
        let views = self.views.into_iter().map(ViewImage::restore).collect();
        Table {
            compiler: Compiler::new(self.definition, expressions),
            source: SourceState { timeline: self.timeline, views },
            rows: Rows { files: self.files, ..Rows::default() },
            tokens: self.tokens,
        }
    }
}
