//! Turns documents into columns.

mod document;

use std::sync::Arc;

use arrow::array::{Array, AsArray, Int64Array, RecordBatch};
use arrow::compute::is_null;
use arrow::datatypes::{DataType, Field as Column, Int64Type};
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use panewise_engine::TableDefinition;
use serde_json::{Value as Json, json};

use super::cells::{Cell, Cells, as_stored};
use super::{IdBuffer, Operation};
use crate::error::{Error, Result};
use crate::mapping::{Declaration, ID, Index, SOURCE, UNDATED, VERSION, list_name};

pub struct Draft {
    /// `None` if the table can still be defined anew.
    fixed: Option<TableDefinition>,
    declaration: Declaration,
    /// One for each of the declaration's columns.
    columns: IndexMap<String, Cells, RandomState>,
    /// The positions of `_id` and `_source`.
    own: Option<(usize, usize)>,
    /// The columns of a table of SQL that cannot be NULL.
    required: Vec<usize>,
    pub rows: usize,
    /// The columns of the last document's values, in order. The next mostly has the same.
    usual: Vec<usize>,
    /// How many objects have been opened, which gives each its number.
    objects: usize,
    // Of the document at hand, which is stored whole or not at all.
    number: usize,
    path: String,
    cells: Vec<(usize, Cell)>,
    texts: String,
    /// The columns in which it has several values, or one that is too long.
    listed: Vec<usize>,
    /// For each of its keys that is no column, a hash of the key and its object's number.
    other_keys: Vec<u64>,
    /// Whether one of its objects may have a key twice.
    may_repeat: bool,
}

impl Draft {
    pub fn new(index: Option<&Index>, is_blank: bool, operations: &[Operation<'_>]) -> Self {
        let declaration =
            index.map_or_else(Declaration::blank, |index| Declaration::of(&index.table));
        let cells = |column: &Column| {
            let bytes = match column.name().as_str() {
                SOURCE => operations.iter().map(|operation| operation.source.len()).sum(),
                ID => operations.len() * size_of::<IdBuffer>(),
                _ => 0,
            };
            (column.name().clone(), Cells::new(column, operations.len(), bytes))
        };
        let columns: IndexMap<_, _, _> = declaration.columns.iter().map(cells).collect();
        let own = columns.get_index_of(ID).zip(columns.get_index_of(SOURCE));
        let required = (0..columns.len())
            .filter(|at| own.is_none() && !declaration.columns[*at].is_nullable())
            .collect();
        let fixed = index.filter(|_| !is_blank).map(|index| index.table.clone());
        let (path, cells, texts, listed, other_keys) = Default::default();
        Self {
            fixed,
            declaration,
            columns,
            own,
            required,
            rows: 0,
            usual: Vec::new(),
            objects: 0,
            number: 0,
            path,
            cells,
            texts,
            listed,
            other_keys,
            may_repeat: false,
        }
    }

    pub fn add(&mut self, id: &str, source: &str, version: i64) -> Result<()> {
        let known = self.columns.len();
        self.read(source).inspect_err(|_| {
            self.columns.truncate(known);
            self.declaration.columns.truncate(known);
        })?;
        self.usual.clear();
        self.usual.extend(self.cells.iter().map(|(column, _)| *column));
        let row = self.rows;
        self.rows += 1;
        if let Some((id_column, source_column)) = self.own {
            self.columns[id_column].set_text(row, id);
            self.columns[source_column].set_text(row, source);
        }
        if version > 1 {
            self.column(VERSION, DataType::Int64).set(row, &Cell::Integer(version), "");
        }
        if !self.listed.is_empty() {
            self.add_lists(row);
        }
        self.cells
            .iter()
            .for_each(|(column, cell)| self.columns[*column].set(row, cell, &self.texts));
        Ok(())
    }

    /// The table that the documents need, and their rows. One without a time is placed at that of
    /// another in the batch, or else `now`.
    pub fn finish(mut self, now: i64) -> Result<(TableDefinition, RecordBatch)> {
        let mut arrays =
            Vec::from_iter(self.columns.values_mut().map(|cells| cells.finish(self.rows)));
        if let Some(time) = self.time_column().filter(|time| arrays[*time].null_count() > 0) {
            let times = arrays[time].as_primitive::<Int64Type>().clone();
            let stand_in = times.iter().flatten().next().unwrap_or(now);
            arrays[time] = Arc::new(Int64Array::from_iter_values(
                times.iter().map(|time| time.unwrap_or(stand_in)),
            ));
            self.column(UNDATED, DataType::Boolean);
            let undated = Arc::new(is_null(&times)?);
            match self.columns.get_index_of(UNDATED).and_then(|position| arrays.get_mut(position)) {
                Some(array) => *array = undated,
                None => arrays.push(undated),
            }
        }
        let table = match &self.fixed {
            Some(table) => self.declaration.widening(table),
            None => self.declaration.table(),
        };
        let arrays = arrays
            .iter()
            .zip(table.schema.fields())
            .map(|(array, column)| as_stored(array, column.data_type()));
        let batch = arrays
            .collect::<Result<_, _>>()
            .and_then(|arrays| RecordBatch::try_new(Arc::clone(&table.schema), arrays));
        Ok((table, batch.map_err(Error::mapping)?))
    }

    fn time_column(&self) -> Option<usize> {
        self.fixed
            .as_ref()
            .map_or_else(|| self.declaration.time_column(), |table| table.time_column)
    }

    /// One of the index's own columns, which is added when it is first needed.
    fn column(&mut self, name: &str, data_type: DataType) -> &mut Cells {
        let position = self
            .columns
            .get_index_of(name)
            .unwrap_or_else(|| self.push(Column::new(name, data_type, true)));
        &mut self.columns[position]
    }

    fn push(&mut self, column: Column) -> usize {
        self.columns.insert(column.name().clone(), Cells::new(&column, 0, 0));
        self.declaration.columns.push(column);
        self.columns.len() - 1
    }

    /// Leaves each listed column with the document's first value.
    fn add_lists(&mut self, row: usize) {
        self.cells.sort_by_key(|(column, _)| *column);
        for column in std::mem::take(&mut self.listed) {
            let values =
                self.cells.iter().filter(|(own, _)| *own == column).map(|(_, cell)| match cell {
                    Cell::Integer(integer) => json!(integer),
                    Cell::Float(float) => json!(float),
                    Cell::Text(range) => json!(self.texts[range.clone()]),
                });
            let (list, name) =
                (Json::from_iter(values).to_string(), list_name(&self.columns[column].field.name));
            self.column(&name, DataType::Utf8).set_text(row, &list);
        }
        self.cells.dedup_by_key(|(column, _)| *column);
    }
}
