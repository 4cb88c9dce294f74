//! Statements within a transaction, which sees its own changes before the engine has them.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::sql::sqlparser::ast::{Insert, Query};

use super::snapshot::Snapshot;
use super::{Asked, Database, blocking};
use crate::bindings::Bindings;
use crate::query;
use crate::resolver::Resolver;
use crate::write::Insertion;
use crate::{Error, Rows};

/// Checked against the table, but not stored.
#[derive(Clone)]
pub struct HeldRows {
    pub table: String,
    pub batches: Vec<RecordBatch>,
}

#[derive(Clone, Default)]
pub struct Uncommitted {
    pub rows: Option<HeldRows>,
    /// Tables that the commit will drop or alter.
    pub hidden: Vec<String>,
}

impl Uncommitted {
    pub fn is_empty(&self) -> bool {
        self.rows.is_none() && self.hidden.is_empty()
    }
}

impl Database {
    pub(crate) async fn query_within(
        &self,
        query: Query,
        bindings: Bindings,
        changes: &Uncommitted,
    ) -> Result<Rows, Error> {
        let views = self.snapshot()?.materialized_in(&query);
        self.freshen(&views).await?;
        let reading = blocking(|| {
            let snapshot = self.snapshot_with(changes)?;
            let mut resolver = Resolver::new(&snapshot.catalog, bindings);
            let prepared = snapshot.prepare(query, &mut resolver, Asked::default())?;
            query::read(&self.engine, prepared, resolver.bindings, None)
        })?;
        reading.finish(&self.runtime, &self.limits).await
    }

    /// The rows that the statement would store.
    pub(crate) async fn rows_of(
        &self,
        insert: Insert,
        bindings: Bindings,
        changes: &Uncommitted,
    ) -> Result<HeldRows, Error> {
        let (Insertion { target, source }, values) = blocking(|| {
            let snapshot = self.snapshot()?;
            let resolver = Resolver::new(&snapshot.catalog, bindings.clone());
            let insertion = Insertion::of(insert, &resolver)?;
            insertion.values(&resolver).map(|values| (insertion, values))
        })?;
        let batches = match values {
            Some(batch) => vec![batch],
            None => {
                let session = bindings.session;
                target.batches(&self.query_within(source, bindings, changes).await?, &session)?
            }
        };
        Ok(HeldRows { table: target.table, batches })
    }

    /// With plans of its own, since no other session may use one that holds these rows.
    fn snapshot_with(&self, changes: &Uncommitted) -> Result<Arc<Snapshot>, Error> {
        if changes.is_empty() {
            return self.snapshot();
        }
        let (version, mut tables) = (self.engine.catalog_version(), self.engine.tables());
        tables.retain(|(name, _)| !changes.hidden.contains(name));
        let mut snapshot = self.snapshot_of(version, tables)?;
        if let Some(HeldRows { table, batches }) = &changes.rows {
            snapshot.catalog.add_uncommitted(table, batches)?;
        }
        Ok(Arc::new(snapshot))
    }
}
