//! Gathers the fields of a text format as text, to be converted a column at a time.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, BinaryBuilder};

use super::Target;
use crate::Error;
use crate::clickhouse::format::Header;
use crate::clickhouse::types::Kind;

const BATCH_ROWS: usize = 1 << 16;

/// The rows that are not yet handed to the target.
pub struct Fields<'a> {
    pub target: &'a mut Target,
    /// For each field of a row: its column, unless it is skipped, and its texts.
    pub columns: Vec<(Option<usize>, BinaryBuilder)>,
    pub rows: usize,
}

impl<'a> Fields<'a> {
    pub fn new(target: &'a mut Target) -> Self {
        let columns = target.listed.iter().map(|at| (Some(*at), BinaryBuilder::new())).collect();
        Self { target, columns, rows: 0 }
    }

    /// Reads a header's names; without `header`, only if all are the table's, as ClickHouse does.
    pub fn take_names(&mut self, names: &[&[u8]], header: Header) -> Result<bool, Error> {
        let names = names.iter().map(|name| self.target.column_for(&String::from_utf8_lossy(name)));
        let columns: Result<Vec<_>, _> = names.collect();
        let looks_like_names = columns.as_ref().is_ok_and(|columns| {
            let is_typed = |column: &usize| *self.target.kind(*column) != Kind::String;
            columns.iter().all(Option::is_some) && columns.iter().flatten().any(is_typed)
        });
        if header == Header::Absent && !looks_like_names {
            return Ok(false);
        }
        self.columns = columns?.into_iter().map(|at| (at, BinaryBuilder::new())).collect();
        Ok(true)
    }

    pub fn add_row<'f>(
        &mut self,
        fields: impl Iterator<Item = &'f [u8]>,
        mut append: impl FnMut(&[u8], &mut BinaryBuilder),
    ) -> Result<(), Error> {
        let mut count = 0;
        for field in fields {
            match self.columns.get_mut(count) {
                Some((Some(_), texts)) if field == b"\\N" => texts.append_null(),
                Some((Some(column), texts)) if field.is_empty() => {
                    texts
                        .append_option((*self.target.kind(*column) == Kind::String).then_some(b""));
                }
                Some((Some(_), texts)) => append(field, texts),
                _ => {}
            }
            count += 1;
        }
        if count != self.columns.len() {
            let cause = format!("expected {} fields, but found {count}", self.columns.len());
            let missing = self.columns.get(count).and_then(|(column, _)| *column);
            return Err(self.target.fault(self.rows, missing, cause));
        }
        self.end_row()
    }

    pub fn end_row(&mut self) -> Result<(), Error> {
        self.rows += 1;
        if self.rows == BATCH_ROWS { self.flush() } else { Ok(()) }
    }

    pub fn flush(&mut self) -> Result<(), Error> {
        let arrays = self
            .columns
            .iter_mut()
            .filter_map(|(column, texts)| Some(((*column)?, Arc::new(texts.finish()) as ArrayRef)));
        self.target.add(std::mem::take(&mut self.rows), arrays.collect())
    }
}

pub fn without_bom(data: &[u8]) -> &[u8] {
    data.strip_prefix("\u{feff}".as_bytes()).unwrap_or(data)
}
