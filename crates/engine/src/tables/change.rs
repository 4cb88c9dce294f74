//! Changes to tables, as the log holds them and as they are applied.

use panewise_model::Timestamp;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::definition::{self, TableDefinition};
use super::expressions::Compiler;
use super::table::{Prepared, Table};
use crate::TableError;
use crate::state::State;

#[derive(Serialize, Deserialize)]
pub struct Change {
    pub table: String,
    pub action: Action,
    /// The work that the writer did ahead. Replay does it again.
    #[serde(skip)]
    pub prepared: Option<Prepared>,
}

#[derive(Serialize, Deserialize)]
pub enum Action {
    Create(TableDefinition),
    Drop,
    /// A definition with more columns.
    Widen(TableDefinition),
    Insert {
        token: Option<String>,
        arrow_stream: ByteBuf,
    },
}

impl State {
    /// Deterministic, failures included. False for an insert that repeats an earlier one's token.
    pub fn apply_change(
        &mut self,
        change: Change,
        wall_clock: Timestamp,
    ) -> Result<bool, TableError> {
        let Change { table: name, action, prepared } = change;
        match (action, self.tables.get_mut(&name)) {
            (Action::Create(_), Some(_)) => return Err(TableError::Exists(name)),
            (Action::Create(definition), None) => {
                self.tables.insert(name, Table::new(Compiler::new(definition, &self.expressions)));
                self.add_table_views();
            }
            (_, None) => return Err(TableError::Unknown(name)),
            (Action::Drop, Some(_)) => drop(self.tables.remove(&name)),
            (Action::Widen(definition), Some(table)) => {
                table.compiler = Compiler::new(definition, &self.expressions)
            }
            (Action::Insert { token: Some(token), .. }, Some(table))
                if table.tokens.contains(&token) =>
            {
                return Ok(false);
            }
            (Action::Insert { token, arrow_stream }, Some(table)) => {
                let prepared = match prepared.filter(|prepared| table.fits(prepared)) {
                    Some(prepared) => prepared,
                    None => {
                        let (_, batches) = definition::decode(&arrow_stream)
                            .map_err(|error| TableError::Invalid(error.to_string()))?;
                        table.target().prepare(&batches).map_err(TableError::Invalid)?
                    }
                };
                table.insert(prepared, wall_clock, self.settings.raw_data_retained);
                token.into_iter().for_each(|token| table.remember(token));
                return Ok(true);
            }
        }
        self.catalog_version += 1;
        Ok(true)
    }

    pub fn table(&self, name: &str) -> Result<&Table, TableError> {
        self.tables.get(name).ok_or_else(|| TableError::Unknown(name.to_owned()))
    }
}
