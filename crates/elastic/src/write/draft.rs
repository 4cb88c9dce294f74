//! Turns documents into columns, and extends the mapping by the fields that are new.

use std::sync::{Arc, LazyLock};

use arrow::array::{Array, AsArray, Int64Array, RecordBatch};
use arrow::compute::is_null;
use arrow::datatypes::{DataType, Field as Column, Int64Type};
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use panewise_engine::TableDefinition;
use serde_json::{Value as Json, json};

use super::cells::{Cell, Cells, as_stored};
use super::{IdBuffer, Operation};
use crate::date::{DateFormat, Zone};
use crate::error::{Error, Result};
use crate::mapping::{
    self, Declaration, Field, ID, Index, Kind, SOURCE, UNDATED, VERSION, is_reserved, list_name,
};
use crate::object::text_of;
use crate::scanner::{MOST_DEPTH, Scanner, Token};
use crate::value::is_longer;

const SLASHED_DATES: &str = "yyyy/MM/dd HH:mm:ss||yyyy/MM/dd||epoch_millis";
static SLASHED: LazyLock<DateFormat> =
    LazyLock::new(|| DateFormat::new(SLASHED_DATES).unwrap_or_default());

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
    // Of the document at hand, which is stored whole or not at all.
    number: usize,
    path: String,
    cells: Vec<(usize, Cell)>,
    texts: String,
    /// The columns in which it has several values, or one that is too long.
    listed: Vec<usize>,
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
        let (path, cells, texts, listed) = Default::default();
        Self {
            fixed,
            declaration,
            columns,
            own,
            required,
            rows: 0,
            usual: Vec::new(),
            number: 0,
            path,
            cells,
            texts,
            listed,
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

    fn read(&mut self, source: &str) -> Result<()> {
        self.number += 1;
        self.path.clear();
        self.cells.clear();
        self.texts.clear();
        self.listed.clear();
        let mut scanner = Scanner::new(source);
        let parsed = match scanner.token() {
            Ok(Token::Object) => self.object(&mut scanner, 0).and_then(|()| scanner.end()),
            _ => Err(Error::mapping("failed to parse: a document must be a JSON object")),
        };
        parsed.map_err(|error| {
            if error.kind == "json_parse_exception" { Error::mapping(error) } else { error }
        })?;
        let refuse = |column: usize, why| {
            Err(Error::mapping(format!("field [{}] {why}", self.columns[column].field.name)))
        };
        if let Some(column) =
            self.required.iter().find(|column| self.columns[**column].seen_in != self.number)
        {
            return refuse(*column, "is required");
        }
        match self.listed.iter().find(|column| Some(**column) == self.time_column()) {
            Some(time) => refuse(*time, "is the index's time, and takes one value"),
            None => Ok(()),
        }
    }

    fn object(&mut self, scanner: &mut Scanner<'_>, depth: usize) -> Result<()> {
        let (outer, mut is_first) = (self.path.len(), true);
        loop {
            let is_first = std::mem::take(&mut is_first);
            self.path.truncate(outer);
            if let Some(position) = self.usual.get(self.cells.len()).copied()
                && let Cells { field, key, outer: own, .. } = &self.columns[position]
                && *own == outer
                && (outer == 0 && depth == 0 || outer > 0 && field.name.starts_with(&self.path))
                && scanner.take_key(is_first, key)
            {
                match scanner.token()? {
                    token @ (Token::Text(_) | Token::Number(_) | Token::Bool(_)) => {
                        self.cell(position, token, scanner, depth + 1)?
                    }
                    token => {
                        self.path.clone_from(&field.name);
                        self.value(token, scanner, depth + 1)?
                    }
                }
                continue;
            }
            let Some(key) = scanner.key(is_first)? else { return Ok(()) };
            self.path.push_str(if depth == 0 { "" } else { "." });
            self.path.push_str(&key);
            if is_reserved(&self.path) {
                return Err(Error::mapping(format!(
                    "Field [{}] is a metadata field and cannot be added inside a document",
                    self.path
                )));
            }
            self.value(scanner.token()?, scanner, depth + 1)?;
        }
    }

    /// Of the field at the path.
    fn value<'a>(
        &mut self,
        token: Token<'a>,
        scanner: &mut Scanner<'a>,
        depth: usize,
    ) -> Result<()> {
        let known = self.columns.get_index_of(&self.path);
        let position = match (&token, known) {
            _ if depth > MOST_DEPTH => return scanner.value(token, depth).map(drop),
            (Token::Null, _) => return Ok(()),
            (_, Some(position)) if self.columns[position].field.kind == Kind::Opaque => {
                return scanner.value(token, depth).map(drop);
            }
            (Token::Array, _) => {
                let mut is_first = true;
                while scanner.has_item(std::mem::take(&mut is_first))? {
                    self.value(scanner.token()?, scanner, depth + 1)?;
                }
                return Ok(());
            }
            (Token::Object, None) => return self.object(scanner, depth),
            (_, Some(position)) => position,
            (_, None) => match self.map_dynamically(&token)? {
                Some(position) => position,
                None => return Ok(()),
            },
        };
        self.cell(position, token, scanner, depth)
    }

    #[inline]
    fn cell<'a>(
        &mut self,
        position: usize,
        token: Token<'a>,
        scanner: &mut Scanner<'a>,
        depth: usize,
    ) -> Result<()> {
        let cells = &mut self.columns[position];
        let cell = match cells.read(&token, &mut self.texts) {
            Some(cell) => cell,
            None => Some(compound(cells, &scanner.value(token, depth)?, &mut self.texts)?),
        };
        let Some(cell) = cell else { return Ok(()) };
        let is_long = matches!(&cell, Cell::Text(range) if is_longer(&self.texts[range.clone()], cells.field.longest));
        if (std::mem::replace(&mut cells.seen_in, self.number) == self.number || is_long)
            && !self.listed.contains(&position)
        {
            self.listed.push(position);
        }
        self.cells.push((position, cell));
        Ok(())
    }

    /// `None` if new fields stay in `_source` alone.
    #[cold]
    fn map_dynamically(&mut self, token: &Token<'_>) -> Result<Option<usize>> {
        let option = |key| {
            self.declaration.options.get(key).and_then(text_of).map(|text| text.to_lowercase())
        };
        match option("dynamic").as_deref() {
            Some("false") => return Ok(None),
            Some("strict") => {
                let reason = format!(
                    "mapping set to strict, dynamic introduction of [{}] is not allowed",
                    self.path
                );
                return Err(Error::new(400, "strict_dynamic_mapping_exception", reason));
            }
            _ if self.path.split('.').any(|name| name.trim().is_empty()) => {
                return Err(Error::mapping(format!(
                    "[{}] cannot be the name of a field",
                    self.path
                )));
            }
            _ => {}
        }
        let is_date = |text: &str, format: &DateFormat| {
            option("date_detection").as_deref() != Some("false")
                && text.parse::<f64>().is_err()
                && format.parse(text, Zone::UTC, false).is_some()
        };
        let definition = match token {
            Token::Number(text) if text.contains(['.', 'e', 'E']) => json!({"type": "float"}),
            Token::Number(_) => json!({"type": "long"}),
            Token::Text(text) if is_date(text, &DateFormat::default()) => json!({"type": "date"}),
            Token::Text(text) if is_date(text, &SLASHED) => {
                json!({"type": "date", "format": SLASHED_DATES})
            }
            Token::Text(_) => {
                json!({"type": "text", "fields": {"keyword": {"type": "keyword", "ignore_above": 256}}})
            }
            _ => json!({"type": "boolean"}),
        };
        let position = self.push(mapping::column(&self.path, &definition));
        self.declaration.check().map(|()| Some(position))
    }
}

/// What is no single value of its field may still be a range.
#[cold]
fn compound(cells: &Cells, json: &Json, texts: &mut String) -> Result<Cell> {
    let Field { name, type_name, kind, .. } = &cells.field;
    (*kind == Kind::Range).then(|| cells.read_range(json, texts)).flatten().ok_or_else(|| {
        Error::mapping(format!(
            "failed to parse field [{name}] of type [{type_name}]. Preview of field's value: '{:.100}'",
            json.to_string()
        ))
    })
}
