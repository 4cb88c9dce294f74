//! Changes to tables, as the log holds them and as they are applied.

use arrow::array::RecordBatch;
use panewise_model::Timestamp;
use serde::{Deserialize, Serialize};

use super::definition::TableDefinition;
use super::edit::Removal;
use super::expressions::Compiler;
use super::partition::Partition;
use super::prepare::Prepared;
use super::stream::Stream;
use super::table::Table;
use crate::materialized::{Materialization, Refreshed};
use crate::state::State;
use crate::{Materialized, TableError};

#[derive(Serialize, Deserialize)]
pub struct Change {
    pub table: String,
    pub action: Action,
    /// The work that the writer did ahead. Replay does it again.
    #[serde(skip)]
    pub prepared: Option<Prepared>,
}

/// Rows are named by their values and never by their places, which a checkpoint changes.
#[derive(Serialize, Deserialize)]
pub enum Action {
    Create(TableDefinition),
    Drop,
    /// A definition with more columns.
    Widen(TableDefinition),
    Edit {
        token: Option<String>,
        remove: Stream,
        keys: Stream,
        insert: Stream,
        only_new_keys: bool,
    },
    AddPartition(Partition),
    DropPartition(Partition),
    Materialize(TableDefinition, Materialized),
    DropMaterialized,
    Refresh(Box<Refreshed>),
}

/// The rows that a change took out. `None` if it repeated an earlier one's token.
pub type Displaced = Option<Vec<RecordBatch>>;

impl State {
    /// Deterministic, failures included.
    pub fn apply_change(
        &mut self,
        change: Change,
        wall_clock: Timestamp,
    ) -> Result<Displaced, TableError> {
        let Change { table: name, action, prepared } = change;
        self.permit(&name, &action)?;
        match (action, self.tables.get_mut(&name)) {
            (Action::Create(_) | Action::Materialize(..), Some(_)) => {
                return Err(TableError::Exists(name));
            }
            (Action::Create(definition), None) => self.create(name, definition),
            (Action::Materialize(definition, view), None) => {
                view.sources.iter().try_for_each(|source| self.check_source(source))?;
                self.materialized.insert(name.clone(), Materialization::new(view));
                self.create(name, definition);
            }
            (_, None) => return Err(TableError::Unknown(name)),
            (Action::Drop | Action::DropMaterialized, Some(_)) => {
                self.tables.remove(&name);
                self.materialized.remove(&name);
                self.keep_table_views();
                self.catalog_version += 1;
            }
            (Action::Widen(definition), Some(table)) => {
                if definition.changes.unique_key.is_empty() {
                    table.rows.forget_indexes();
                }
                table.compiler = Compiler::new(definition, &self.expressions);
                self.catalog_version += 1;
            }
            (Action::Edit { token: Some(token), .. }, Some(table))
                if table.tokens.contains(&token) =>
            {
                return Ok(None);
            }
            (Action::Edit { token, remove, keys, insert, only_new_keys }, Some(table)) => {
                let prepared = match prepared.filter(|prepared| table.fits(prepared)) {
                    Some(prepared) => prepared,
                    None => {
                        table.target().prepare(&insert.decode()?).map_err(TableError::Invalid)?
                    }
                };
                let removal =
                    Removal { rows: remove.decode()?, keys: keys.decode()?, only_new_keys };
                let displaced =
                    table.edit(&removal, prepared, wall_clock, self.settings.raw_data_retained)?;
                token.into_iter().for_each(|token| table.remember(token));
                return Ok(Some(displaced));
            }
            (Action::AddPartition(partition), Some(table)) => {
                table.changelog.add_partition(&partition);
            }
            (Action::DropPartition(partition), Some(table)) => {
                table.drop_partitions(&[partition].into())?;
            }
            (Action::Refresh(refreshed), Some(_)) => {
                self.apply_refresh(&name, *refreshed, wall_clock)?;
            }
        }
        Ok(Some(Vec::new()))
    }

    fn create(&mut self, name: String, definition: TableDefinition) {
        self.tables.insert(name, Table::new(Compiler::new(definition, &self.expressions)));
        self.keep_table_views();
        self.catalog_version += 1;
    }

    /// Only refreshes change a materialized view, and the tables that it reads outlive it.
    fn permit(&self, name: &str, action: &Action) -> Result<(), TableError> {
        let refusal = match (action, self.materialized.contains_key(name)) {
            (Action::Create(_) | Action::Materialize(..) | Action::Refresh(_), _) => None,
            (Action::DropMaterialized, false) => {
                self.tables.contains_key(name).then(|| format!("{name} is not a materialized view"))
            }
            (Action::DropMaterialized, true) | (Action::Drop, false) => (self
                .readers_of(name)
                .next())
            .map(|view| format!("the materialized view {view} reads {name}; drop that first")),
            (_, true) => Some(format!("{name} is a materialized view, not a table")),
            (_, false) => None,
        };
        refusal.map_or(Ok(()), |refusal| Err(TableError::Invalid(refusal)))
    }

    pub fn table(&self, name: &str) -> Result<&Table, TableError> {
        self.tables.get(name).ok_or_else(|| TableError::Unknown(name.to_owned()))
    }
}
