//! Creates and refreshes materialized views: the engine says over which rows to run their queries.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use panewise_engine::{Cadence, MaterializedStatus, RefreshInput, Refreshing, TableError};
use tokio::sync::OwnedMutexGuard;

use super::{Database, blocking};
use crate::bindings::Bindings;
use crate::resolver::Resolver;
use crate::syntax::{Upkeep, Verb};
use crate::{Dialect, Error, Rows, Session, conform, materialize, query, write};

impl Database {
    /// Refreshes the materialized views whose time has come. To be called about once a second.
    ///
    /// One that fails holds up no other. The last failure is returned.
    pub async fn refresh_due(&self) -> Result<(), Error> {
        let (now, mut outcome) = (self.engine.now(), Ok(()));
        for view in self.engine.materialized() {
            if view.due.is_some_and(|due| due <= now) {
                let _turn = self.turn(&view.name).await;
                if let Err(error) = self.refresh_with_sources(&view.name, None).await {
                    outcome = Err(Error::Execution(format!("{}: {error}", view.name)));
                }
            }
        }
        outcome
    }

    /// Before a query reads them, refreshes those that may not be read stale.
    pub(super) async fn freshen(&self, views: &[String]) -> Result<(), Error> {
        if views.is_empty() {
            return Ok(());
        }
        let (all, mut lineage) = (self.engine.materialized(), Vec::new());
        views.iter().for_each(|name| trace(&all, name, &mut lineage));
        for name in lineage {
            let must = || {
                let is_behind = |view: &MaterializedStatus| {
                    let has_changed = view.stale_partitions > 0 || view.definition.is_volatile;
                    view.as_of.is_none()
                        || view.definition.cadence == Cadence::Continuous && has_changed
                };
                self.engine.materialized().iter().any(|view| view.name == *name && is_behind(view))
            };
            if must() {
                let _turn = self.turn(name).await;
                if must() {
                    self.refresh(name, None).await?;
                }
            }
        }
        Ok(())
    }

    /// Waits until nothing else revises the table, or refreshes the materialized view.
    pub(super) async fn turn(&self, name: &str) -> OwnedMutexGuard<()> {
        let lock = {
            let mut turns = self.turns.lock();
            turns.retain(|_, lock| Arc::strong_count(lock) > 1);
            Arc::clone(turns.entry(name.to_owned()).or_default())
        };
        lock.lock_owned().await
    }

    pub(super) async fn keep_up(&self, upkeep: Upkeep, bindings: Bindings) -> Result<(), Error> {
        let (Upkeep { name, verb, is_lenient }, engine) = (upkeep, &*self.engine);
        let name = self.resolving(&bindings, |resolver| resolver.table_name(name))?;
        let _turn = self.turn(&name).await;
        let alter = |partition, adds| {
            self.resolving(&bindings, |resolver| {
                write::alter_partition(engine, (&name, &partition), (adds, is_lenient), resolver)
            })
        };
        match verb {
            Verb::CreateView { options, query } => {
                let define =
                    |resolver: &Resolver<'_>| materialize::define(query, options, resolver);
                let (table, view) = self.resolving(&bindings, define)?;
                match blocking(|| engine.create_materialized(&name, table, view)) {
                    Err(TableError::Exists(_)) if is_lenient => return Ok(()),
                    outcome => outcome?,
                }
                let filled = self.refresh_with_sources(&name, None).await;
                if filled.is_err() {
                    blocking(|| engine.drop_materialized(&name))?;
                }
                filled
            }
            Verb::DropView => match blocking(|| engine.drop_materialized(&name)) {
                Err(TableError::Unknown(_)) if is_lenient => Ok(()),
                outcome => Ok(outcome?),
            },
            Verb::Refresh { is_complete } => {
                self.refresh_with_sources(&name, is_complete.then_some("COMPLETE was asked for"))
                    .await
            }
            Verb::AddPartition(partition) => alter(partition, true),
            Verb::DropPartition(partition) => alter(partition, false),
        }
    }

    /// The caller has the view's turn. Turns are only ever taken from a view towards its sources.
    async fn refresh_with_sources(&self, name: &str, complete: Option<&str>) -> Result<(), Error> {
        let view = self.engine.materialized().into_iter().find(|view| view.name == name);
        let sources = view.map(|view| view.definition.sources).unwrap_or_default();
        let Err(error) = self.freshen(&sources).await else {
            return self.refresh(name, complete).await;
        };
        let job = blocking(|| self.engine.start_refresh(name, None))?;
        blocking(|| self.engine.finish_refresh(job, Err(error.to_string())))?;
        Err(error)
    }

    /// The caller has the view's turn.
    async fn refresh(&self, name: &str, complete: Option<&str>) -> Result<(), Error> {
        let engine = &*self.engine;
        let schema = engine.table(name).ok_or_else(|| Error::UnknownTable(name.to_owned()))?.schema;
        let start = |complete: Option<&str>| blocking(|| engine.start_refresh(name, complete));
        let job = start(complete)
            .or_else(|error| start(Some(&format!("it could not continue: {error}"))));
        match self.finish_refresh(job?, &schema).await {
            Err(Error::Table(TableError::Conflict)) => {
                let job = start(Some("its rows did not match the changelog"))?;
                self.finish_refresh(job, &schema).await
            }
            outcome => outcome,
        }
    }

    async fn finish_refresh(&self, job: Refreshing, schema: &SchemaRef) -> Result<(), Error> {
        let results = match self.evaluate(&job, job.old.as_ref(), schema).await {
            Ok(old) => self.evaluate(&job, job.new.as_ref(), schema).await.map(|new| [old, new]),
            Err(error) => Err(error),
        };
        let outcome = results.as_ref().map(Clone::clone).map_err(Error::to_string);
        blocking(|| self.engine.finish_refresh(job, outcome))?;
        results.map(drop)
    }

    async fn evaluate(
        &self,
        job: &Refreshing,
        input: Option<&RefreshInput>,
        schema: &SchemaRef,
    ) -> Result<Vec<RecordBatch>, Error> {
        let (Some(input), view) = (input, &job.definition) else { return Ok(Vec::new()) };
        let time_zone = view.time_zone.parse().map_err(|_| Error::unsupported(&view.time_zone))?;
        let session = Session { time_zone, ..Session::new(Dialect::Postgres, self.engine.now()) };
        let reading = blocking(|| {
            let snapshot = self.snapshot()?;
            let mut resolver =
                Resolver::new(&snapshot.catalog, Bindings::without_parameters(session));
            let query = materialize::parse(&view.query)?;
            let prepared = snapshot.plans.prepare(query, &mut resolver, None)?;
            match input {
                RefreshInput::Current => {
                    query::read(&self.engine, prepared, resolver.bindings, None)
                }
                RefreshInput::Pinned(scans) => {
                    query::read_pinned(prepared, resolver.bindings, &view.sources, scans)
                }
            }
        })?;
        as_stored(&reading.finish(&self.runtime, &self.limits).await?, schema)
    }
}

/// Lists a materialized view, after those that it has to keep up with.
fn trace<'a>(all: &'a [MaterializedStatus], name: &str, lineage: &mut Vec<&'a String>) {
    let Some(view) = all.iter().find(|view| view.name == name) else { return };
    if !lineage.contains(&&view.name) {
        if view.definition.cadence == Cadence::Continuous {
            view.definition.sources.iter().for_each(|source| trace(all, source, lineage));
        }
        lineage.push(&view.name);
    }
}

/// Columns are found by name, since `*` grows with its table.
fn as_stored(rows: &Rows, schema: &SchemaRef) -> Result<Vec<RecordBatch>, Error> {
    let is_stored = |at: &usize| schema.index_of(rows.schema.field(*at).name()).is_ok();
    let columns: Vec<_> = (0..rows.schema.fields().len()).filter(is_stored).collect();
    let batches = rows.batches.iter().filter(|batch| batch.num_rows() > 0);
    batches.map(|batch| conform::batch(&batch.project(&columns)?, schema, 0, None)).collect()
}
