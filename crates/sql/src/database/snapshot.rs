//! What statements are planned against, kept until the catalog or the declared queries change.

use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::sql::sqlparser::ast::{Query, visit_relations};
use panewise_engine::TableDefinition;
use panewise_model::Accuracy;

use super::declared::{Targets, targets};
use super::{Asked, Database};
use crate::catalog::Catalog;
use crate::query::{Plans, Prepared};
use crate::resolver::Resolver;
use crate::syntax::folded;
use crate::{Error, materialize};

/// The tables of one catalog version, and the plans that were made for them.
pub(super) struct Snapshot {
    version: u64,
    pub catalog: Catalog,
    pub plans: Plans,
    targets: Targets,
    materialized: Vec<String>,
}

impl Snapshot {
    /// A batch is a workload of its own, so the declared queries say nothing about it.
    pub(super) fn accuracy(&self, query: &Query, asked: Asked<'_>) -> Option<Accuracy> {
        let may_be_declared = asked.shared.is_none() && !self.targets.is_empty();
        asked.accuracy.or_else(|| *may_be_declared.then(|| self.targets.get(query))??)
    }

    /// The query's plan, for the accuracy that it was asked or declared with.
    pub(super) fn prepare(
        &self,
        query: Query,
        resolver: &mut Resolver<'_>,
        asked: Asked<'_>,
    ) -> Result<Arc<Prepared>, Error> {
        let accuracy = self.accuracy(&query, asked);
        self.plans.prepare(query, resolver, accuracy)
    }

    /// The materialized views that a query names.
    pub(super) fn materialized_in(&self, query: &Query) -> Vec<String> {
        let mut names = Vec::new();
        if !self.materialized.is_empty() {
            let _: ControlFlow<()> = visit_relations(query, |relation| {
                let name = relation.0.last().and_then(|part| part.as_ident()).map(folded);
                let is_status = relation.0.len() > 1
                    && relation.0[0].as_ident().map(folded).as_deref()
                        == Some(materialize::status::SCHEMA);
                names.extend(name.filter(|name| !is_status && self.materialized.contains(name)));
                ControlFlow::Continue(())
            });
        }
        names
    }
}

impl Database {
    pub(super) fn snapshot_of(
        &self,
        version: u64,
        tables: Vec<(String, TableDefinition)>,
    ) -> Result<Snapshot, Error> {
        let mut catalog = Catalog::new(tables)?;
        catalog.engine = Some(Arc::clone(&self.engine));
        let materialized = self.engine.materialized().into_iter().map(|view| view.name).collect();
        Ok(Snapshot {
            version,
            catalog,
            plans: Plans::default(),
            targets: Targets::default(),
            materialized,
        })
    }

    pub(super) fn snapshot(&self) -> Result<Arc<Snapshot>, Error> {
        // The version is read first, so the tables are never older than it says.
        let version = self.engine.catalog_version();
        let mut current = self.current.lock();
        if let Some(snapshot) = current.as_ref().filter(|snapshot| snapshot.version == version) {
            return Ok(snapshot.clone());
        }
        let tables = self.engine.tables();
        let targets = targets(&self.declared.lock(), &tables);
        let snapshot = Snapshot { targets, ..self.snapshot_of(version, tables)? };
        Ok(current.insert(Arc::new(snapshot)).clone())
    }
}
