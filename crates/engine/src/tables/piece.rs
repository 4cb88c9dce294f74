//! Some of a table's rows in time order, in memory or in a file, and which of them are gone.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow::array::{BooleanArray, RecordBatch, UInt32Array};
use arrow::compute::{filter_record_batch, take_record_batch};
use panewise_model::Span;
use serde::{Deserialize, Serialize};

use super::dead::Dead;
use super::definition::TableDefinition;
use super::file::{File, Strings};
use super::identity::Extent;
use super::locate::Index;
use super::run::{Run, positions};
use crate::StorageError;

#[derive(Clone, Serialize, Deserialize)]
pub enum Body {
    File(Arc<File>),
    #[serde(skip)]
    Memory(Run),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Piece {
    pub body: Body,
    pub dead: Dead,
    /// Only in a table with a unique key.
    pub extent: Option<Extent>,
    #[serde(skip)]
    pub index: Arc<OnceLock<Index>>,
}

impl Piece {
    pub fn new(body: Body, extent: Option<Extent>) -> Self {
        Self { body, dead: Dead::default(), extent, index: Arc::default() }
    }

    pub fn in_memory(definition: &TableDefinition, run: Run) -> Self {
        let extent = Extent::of_key(definition, &run.batch);
        Self::new(Body::Memory(run), extent)
    }

    /// With the dead rows.
    pub fn len(&self) -> usize {
        match &self.body {
            Body::File(file) => file.rows,
            Body::Memory(run) => run.times.len(),
        }
    }

    pub fn span(&self) -> Span {
        match &self.body {
            Body::File(file) => file.span,
            Body::Memory(run) => run.span(),
        }
    }

    /// The rows that may lie in `span`.
    pub fn positions(&self, span: Span) -> Range<usize> {
        match &self.body {
            Body::File(file) => file.positions(span),
            Body::Memory(run) => positions(&run.times, span),
        }
    }

    /// Some `columns` of `rows`, dead or alive.
    pub fn stored(
        &self,
        definition: &TableDefinition,
        rows: Range<usize>,
        columns: &[usize],
    ) -> Result<RecordBatch, StorageError> {
        self.body.read(definition, rows, None, Span::ALL, columns, Strings::Plain)
    }

    /// All columns of `rows`, which ascend.
    pub fn take(
        &self,
        definition: &TableDefinition,
        rows: &[usize],
    ) -> Result<RecordBatch, StorageError> {
        let batch = match &self.body {
            Body::File(file) => file.take(rows)?,
            Body::Memory(run) => take_record_batch(
                &run.batch,
                &UInt32Array::from_iter_values(rows.iter().map(|row| *row as u32)),
            )?,
        };
        Ok(definition.project(&batch, &definition.all_columns())?)
    }
}

impl Body {
    /// The `columns` of those `rows` that are `alive`. A file also leaves out those beyond `span`.
    pub fn read(
        &self,
        definition: &TableDefinition,
        rows: Range<usize>,
        alive: Option<&BooleanArray>,
        span: Span,
        columns: &[usize],
        strings: Strings,
    ) -> Result<RecordBatch, StorageError> {
        match self {
            Self::File(file) => file.read(definition, rows, alive, span, columns, strings),
            Self::Memory(run) => {
                let batch =
                    definition.project(&run.batch.slice(rows.start, rows.len()), columns)?;
                Ok(match alive {
                    Some(alive) => filter_record_batch(&batch, alive)?,
                    None => batch,
                })
            }
        }
    }
}
