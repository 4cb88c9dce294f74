//! The queries of a workload: their accuracy when they are asked, and reading many together.

use std::collections::HashMap;

use chrono_tz::Tz;
use datafusion::sql::sqlparser::ast::Query;
use indexmap::IndexSet;
use panewise_engine::{Leaf, TableDefinition, Together};
use panewise_model::{Accuracy, Aggregation, Steps, Timestamp};

use super::{Asked, Database, blocking};
use crate::bindings::Bindings;
use crate::catalog::Catalog;
use crate::query::{self, Prepared, Shared};
use crate::resolver::Resolver;
use crate::syntax::{self, Command};
use crate::{Dialect, Error, Outcome, Session, clickhouse};

#[derive(Clone, Debug)]
pub struct Declared {
    pub sql: String,
    pub dialect: Dialect,
    pub accuracy: Option<Accuracy>,
}

/// The target of each declared query, by its syntax in the default dialect.
pub(super) type Targets = HashMap<Query, Option<Accuracy>, foldhash::fast::RandomState>;

/// Queries whose aggregations have been read together.
pub struct Batch {
    now: Timestamp,
    shared: Shared,
    /// As in [`Together`].
    pub scans: usize,
    pub groupings: usize,
}

impl Declared {
    /// With the microseconds that its dialect rounds `now()` down to.
    pub(super) fn parse(
        &self,
        tables: &[(String, TableDefinition)],
    ) -> Result<(Query, i64), Error> {
        let (sql, clock_tick) = match self.dialect {
            Dialect::Postgres => (self.sql.clone(), 1),
            Dialect::ClickHouse => clickhouse::to_default_dialect(&self.sql, tables)?,
        };
        match syntax::parse(&sql)? {
            (Command::Query(query), 0) => Ok((*query, clock_tick)),
            _ => Err(Error::Invalid("only a query without parameters can be declared".into())),
        }
    }
}

pub(super) fn targets(declared: &[Declared], tables: &[(String, TableDefinition)]) -> Targets {
    if declared.iter().all(|query| query.accuracy.is_none()) {
        return Targets::default();
    }
    let parsed = |query: &Declared| Some((query.parse(tables).ok()?.0, query.accuracy));
    declared.iter().rev().filter_map(parsed).collect()
}

/// The aggregations of a query that views could answer, for the planner.
pub fn readers(
    sql: &str,
    dialect: Dialect,
    tables: &[(String, TableDefinition)],
    accuracy: Option<Accuracy>,
) -> Result<Vec<Aggregation>, Error> {
    let (query, _) = Declared { sql: sql.to_owned(), dialect, accuracy }.parse(tables)?;
    let catalog = Catalog::new(tables.to_vec())?;
    let resolver = Resolver::without_request(&catalog, Tz::UTC);
    Ok(Prepared::new(query, &resolver, |_| false, accuracy)?.readers(&resolver.bindings))
}

impl Database {
    /// Whoever asks one of these queries gets its accuracy. Of equal ones, the first counts.
    pub fn declare(&self, declared: Vec<Declared>) {
        *self.declared.lock() = declared;
        *self.current.lock() = None;
    }

    /// Reads what the queries aggregate, with one pass over each table's rows. Blocks.
    pub fn batch(&self, queries: &[Declared], now: Timestamp) -> Batch {
        let leaves = queries.iter().filter_map(|query| self.leaves(query, now).ok()).flatten();
        let aggregations: IndexSet<_> = leaves.collect();
        let steps = Steps::at(now);
        let leaves = aggregations.iter().map(|aggregation| Leaf { aggregation, steps });
        let Together { answers, scans, groupings } =
            self.engine.read_tables_together(&leaves.collect::<Vec<_>>());
        let answered = aggregations.into_iter().zip(answers);
        let shared = answered.filter_map(|(leaf, answer)| Some((leaf, answer?))).collect();
        Batch { now, shared, scans, groupings }
    }

    /// Finishes one query of a batch. What the batch has not read, it reads alone.
    pub async fn execute_in(&self, batch: &Batch, query: &Declared) -> Result<Outcome, Error> {
        // A write would leave the others' answers behind.
        blocking(|| query.parse(&self.engine.tables()))?;
        let asked =
            Asked { accuracy: query.accuracy, shared: Some(&batch.shared), ..Asked::default() };
        self.execute_as(&query.sql, &[], &Session::new(query.dialect, batch.now), asked).await
    }

    fn leaves(&self, query: &Declared, now: Timestamp) -> Result<Vec<Aggregation>, Error> {
        let ((parsed, tick), snapshot) = (query.parse(&self.engine.tables())?, self.snapshot()?);
        // It may have to be refreshed first.
        if !snapshot.materialized_in(&parsed).is_empty() {
            return Ok(Vec::new());
        }
        let now = Timestamp::from_micros(now.micros() - now.micros().rem_euclid(tick));
        let session = Session::new(Dialect::Postgres, now);
        let mut resolver = Resolver::new(&snapshot.catalog, Bindings::without_parameters(session));
        let prepared = snapshot.plans.prepare(parsed, &mut resolver, query.accuracy)?;
        let nodes = query::bind(&self.engine, &prepared, &resolver.bindings, None);
        Ok(nodes.into_iter().flat_map(|(leaves, _)| leaves).collect())
    }
}
