//! Creating, changing and filling tables.

use arrow::array::RecordBatch;
use arrow::datatypes::Field;

use super::change::{Action, Change, Displaced};
use super::definition::TableDefinition;
use super::stream::Stream;
use crate::{Edit, Engine, Partition, TableError};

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

    /// Nothing happens if it exists.
    pub fn add_partition(&self, table: &str, partition: Partition) -> Result<(), TableError> {
        self.alter(table, || Ok(Action::AddPartition(partition)))
    }

    /// Its rows go with it. Nothing happens if it does not exist.
    pub fn drop_partition(&self, table: &str, partition: Partition) -> Result<(), TableError> {
        self.alter(table, || Ok(Action::DropPartition(partition)))
    }

    pub fn partitions(&self, table: &str) -> Result<Vec<Partition>, TableError> {
        Ok(self.state.read().table(table)?.changelog.partitions().cloned().collect())
    }

    pub(crate) fn alter(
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

    /// Stores all rows or none, and returns once they are durable and visible. Each replaces the
    /// row with the same unique key.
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
        let edit = Edit { insert: batches, ..Edit::default() };
        Ok(self.commit_edit(table, &edit, token)?.is_some())
    }

    /// As [`Self::insert`]. Returns the rows that were removed, deleted or replaced, in any order.
    pub fn edit(&self, table: &str, edit: &Edit) -> Result<Vec<RecordBatch>, TableError> {
        Ok(self.commit_edit(table, edit, None)?.unwrap_or_default())
    }

    /// The rows that have the `keys`, in any order. Those have the unique key's columns, in its order.
    pub fn look_up(
        &self,
        table: &str,
        keys: &[RecordBatch],
    ) -> Result<Vec<RecordBatch>, TableError> {
        let state = self.state.read();
        let table = state.table(table)?;
        let (definition, retained) = (&table.compiler.definition, table.source.timeline.retained());
        Ok(table.rows.find(definition, &definition.as_keys(keys)?, retained)?.rows)
    }

    fn commit_edit(
        &self,
        table: &str,
        edit: &Edit,
        token: Option<&str>,
    ) -> Result<Displaced, TableError> {
        let Edit { remove, delete_keys, insert, only_new_keys } = edit;
        let target = self.state.read().table(table)?.target();
        let prepared = target.prepare(insert).map_err(TableError::Invalid)?;
        if *only_new_keys && prepared.rows() < insert.iter().map(RecordBatch::num_rows).sum() {
            return Err(TableError::DuplicateKey);
        }
        if insert.is_empty() && remove.is_empty() && delete_keys.is_empty() {
            return Ok(Some(Vec::new()));
        }
        let action = Action::Edit {
            token: token.map(str::to_owned),
            remove: Stream::of(remove)?,
            keys: Stream::of(delete_keys)?,
            insert: Stream::of(insert)?,
            only_new_keys: *only_new_keys,
        };
        self.make_room()?;
        self.commit_change(Change { table: table.to_owned(), action, prepared: Some(prepared) })
    }
}
