//! Runs `UPDATE` and `DELETE`. Their rows are read without a lock, and must still be so at the commit.

use datafusion::arrow::array::RecordBatch;
use panewise_engine::{Edit, TableError};

use super::uncommitted::Uncommitted;
use super::{Database, blocking};
use crate::Error;
use crate::bindings::Bindings;
use crate::resolver::Resolver;
use crate::write::Revision;

/// Only inserts and transactions can get in between, since these statements take turns.
const MOST_ATTEMPTS: usize = 8;

/// Worked out, but not stored.
#[derive(Clone)]
pub struct HeldEdit {
    pub table: String,
    edit: Edit,
}

impl HeldEdit {
    pub fn rows(&self) -> usize {
        self.edit.remove.iter().map(RecordBatch::num_rows).sum()
    }
}

impl Database {
    /// Returns how many rows it changed.
    pub(crate) async fn revise(
        &self,
        revision: &Revision,
        bindings: Bindings,
    ) -> Result<usize, Error> {
        let table = self.resolving(&bindings, |resolver| revision.target(resolver))?.0;
        let _turn = self.turn(&table).await;
        for _ in 0..MOST_ATTEMPTS {
            let held = self.edit_of(revision, bindings.clone()).await?;
            match self.store_edit(&held) {
                Err(Error::Table(TableError::Conflict)) => {}
                outcome => return outcome.map(|()| held.rows()),
            }
        }
        Err(TableError::Conflict.into())
    }

    pub(crate) async fn edit_of(
        &self,
        revision: &Revision,
        bindings: Bindings,
    ) -> Result<HeldEdit, Error> {
        let (table, schema) = self.resolving(&bindings, |resolver| revision.target(resolver))?;
        let session = bindings.session;
        let rows =
            self.query_within(revision.query.clone(), bindings, &Uncommitted::default()).await?;
        // A column was added between the two looks at the table.
        if rows.schema.fields().len() != schema.fields().len() + revision.assignments() {
            return Err(TableError::Conflict.into());
        }
        Ok(HeldEdit { table, edit: blocking(|| revision.edit(&rows, &schema, &session))? })
    }

    pub(crate) fn store_edit(&self, held: &HeldEdit) -> Result<(), Error> {
        Ok(blocking(|| self.engine.edit(&held.table, &held.edit)).map(drop)?)
    }

    pub(super) fn resolving<T>(
        &self,
        bindings: &Bindings,
        work: impl FnOnce(&Resolver<'_>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        blocking(|| work(&Resolver::new(&self.snapshot()?.catalog, bindings.clone())))
    }
}
