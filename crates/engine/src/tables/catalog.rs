//! Creating, changing and filling tables.

use arrow::array::RecordBatch;
use arrow::datatypes::Field;

use super::change::{Action, Change};
use super::definition::{self, TableDefinition};
use crate::{Engine, TableError};

const MOST_TOKEN_BYTES: usize = 1_024;

impl Engine {
    pub fn create_table(&self, name: &str, definition: TableDefinition) -> Result<(), TableError> {
        definition.check().map_err(TableError::Invalid)?;
        self.alter(name, || Ok(Action::Create(definition)))
    }

    /// Its views go with it, and start afresh if a table of that name is created again.
    pub fn drop_table(&self, name: &str) -> Result<(), TableError> {
        self.alter(name, || Ok(Action::Drop))
    }

    /// Earlier rows read NULL in it.
    pub fn add_column(&self, table: &str, column: Field) -> Result<(), TableError> {
        self.alter(table, || {
            let wider = self.state.read().table(table)?.compiler.definition.with_column(column);
            wider.map(Action::Widen).map_err(TableError::Invalid)
        })
    }

    fn alter(
        &self,
        table: &str,
        action: impl FnOnce() -> Result<Action, TableError>,
    ) -> Result<(), TableError> {
        // Checkpoints and backfill let go of the state's lock, and expect the same tables afterwards.
        let _quiet = self.checkpoints.lock();
        self.commit_change(Change { table: table.to_owned(), action: action()?, prepared: None })
            .map(drop)
    }

    pub fn table(&self, name: &str) -> Option<TableDefinition> {
        Some(self.state.read().tables.get(name)?.compiler.definition.clone())
    }

    pub fn tables(&self) -> Vec<(String, TableDefinition)> {
        let state = self.state.read();
        state
            .tables
            .iter()
            .map(|(name, table)| (name.clone(), table.compiler.definition.clone()))
            .collect()
    }

    /// Changes whenever the tables or the views do.
    pub fn catalog_version(&self) -> u64 {
        self.state.read().catalog_version
    }

    /// Stores all rows or none, and returns once they are durable and visible.
    ///
    /// The batches have the table's columns, in order and of the same types. With a token that one
    /// of the table's last 10,000 inserts had, nothing is stored and the result is false.
    pub fn insert(
        &self,
        table: &str,
        batches: Vec<RecordBatch>,
        token: Option<&str>,
    ) -> Result<bool, TableError> {
        if token.is_some_and(|token| token.len() > MOST_TOKEN_BYTES) {
            return Err(TableError::Invalid(format!(
                "a deduplication token has at most {MOST_TOKEN_BYTES} bytes"
            )));
        }
        let target = self.state.read().table(table)?.target();
        let prepared = target.prepare(&batches).map_err(TableError::Invalid)?;
        let Some(first) = batches.first() else { return Ok(true) };
        let arrow_stream = definition::encode(first.schema_ref(), &batches)
            .map_err(|error| TableError::Invalid(error.to_string()))?;
        self.make_room()?;
        let action =
            Action::Insert { token: token.map(str::to_owned), arrow_stream: arrow_stream.into() };
        self.commit_change(Change { table: table.to_owned(), action, prepared: Some(prepared) })
    }
}
