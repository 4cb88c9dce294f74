//! Runs statements against an engine's tables.

mod declared;
mod describe;
mod nearest;
mod refresh;
pub(crate) mod revise;
mod snapshot;
pub(crate) mod uncommitted;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use datafusion::arrow::array::RecordBatch;
use datafusion::common::ScalarValue;
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use datafusion::sql::sqlparser::ast::Query;
use panewise_engine::{Deadline, Engine, Route};
use panewise_model::{Accuracy, Aggregation, Right, Timestamp};
use parking_lot::Mutex;
use tokio::runtime::{Handle, RuntimeFlavor};

pub use self::declared::{Batch, Declared, readers};
use self::snapshot::Snapshot;
use crate::bindings::Bindings;
use crate::query::{self, Reading, Shared};
use crate::resolver::Resolver;
use crate::syntax::{self, Command, Upkeep};
use crate::write::{self, Insertion, Revision, Target};
use crate::{Dialect, Error, Outcome, Session, clickhouse, conform};

#[derive(Clone, Debug)]
pub struct Limits {
    /// The bytes that one query's sorts, groups and joins may hold. Past it they spill or fail.
    pub query_memory: usize,
    /// The bytes that one query's result may have.
    pub result_bytes: usize,
    /// The system's temporary directory, if there is none.
    pub spill_directory: Option<PathBuf>,
}

impl Default for Limits {
    fn default() -> Self {
        Self { query_memory: 1 << 30, result_bytes: 512 << 20, spill_directory: None }
    }
}

/// A query that was answered, over whichever protocol.
pub struct Observation<'a> {
    /// In the default dialect.
    pub sql: &'a str,
    /// As it was sent, if that was in ClickHouse's dialect.
    pub written: Option<&'a str>,
    /// What views could answer of it, over this request's windows.
    pub leaves: &'a [Aggregation],
    pub now: Timestamp,
    pub took: Duration,
    pub route: Route,
    pub error_bound: Option<f64>,
}

type Observer = Box<dyn Fn(Observation<'_>) + Send + Sync>;

pub struct Database {
    engine: Arc<Engine>,
    limits: Limits,
    runtime: RuntimeEnv,
    declared: Mutex<Vec<Declared>>,
    current: Mutex<Option<Arc<Snapshot>>>,
    observer: Option<Observer>,
    turns: Mutex<HashMap<String, Arc<tokio::sync::Mutex<()>>>>,
}

/// How a statement is asked.
#[derive(Clone, Copy, Default)]
pub(crate) struct Asked<'a> {
    /// The target for its result, in the place of its functions' own.
    accuracy: Option<Accuracy>,
    /// What its batch has read.
    shared: Option<&'a Shared>,
    /// Its text before it was translated.
    written: Option<&'a str>,
}

impl<'a> Asked<'a> {
    pub(crate) fn written_as(written: Option<&'a str>) -> Self {
        Self { written, ..Self::default() }
    }
}

/// What is left of a statement when its blocking first part is done.
enum Started {
    Finished(Outcome),
    Query(Reading),
    Insert(Reading, Target),
    Revise(Box<Revision>),
    Upkeep(Box<Upkeep>),
    /// It is to be started again once these materialized views are as current as they must be.
    Awaiting(Vec<String>),
}

impl Database {
    pub fn new(engine: Arc<Engine>, limits: Limits) -> Result<Self, Error> {
        let mut runtime = RuntimeEnvBuilder::new();
        if let Some(directory) = &limits.spill_directory {
            runtime = runtime.with_temp_file_path(directory);
        }
        Ok(Self {
            engine,
            limits,
            runtime: runtime.build()?,
            current: Mutex::default(),
            observer: None,
            turns: Mutex::default(),
            declared: Mutex::default(),
        })
    }

    /// The observer is called before the query's reply is written, and must be quick.
    pub fn observed_by(self, observer: impl Fn(Observation<'_>) + Send + Sync + 'static) -> Self {
        Self { observer: Some(Box::new(observer)), ..self }
    }

    pub fn engine(&self) -> &Arc<Engine> {
        &self.engine
    }

    /// Runs one statement.
    pub async fn execute(
        &self,
        sql: &str,
        parameters: &[ScalarValue],
        session: &Session,
    ) -> Result<Outcome, Error> {
        self.execute_as(sql, parameters, session, Asked::default()).await
    }

    /// Runs a query with a target for its result.
    pub async fn execute_declared(
        &self,
        sql: &str,
        session: &Session,
        accuracy: Option<Accuracy>,
    ) -> Result<Outcome, Error> {
        self.execute_as(sql, &[], session, Asked { accuracy, ..Asked::default() }).await
    }

    async fn execute_as(
        &self,
        sql: &str,
        parameters: &[ScalarValue],
        session: &Session,
        asked: Asked<'_>,
    ) -> Result<Outcome, Error> {
        match session.dialect {
            Dialect::Postgres => self.run(sql, parameters, session, asked).await,
            Dialect::ClickHouse => clickhouse::execute(self, sql, session, asked).await,
        }
    }

    pub(crate) async fn run(
        &self,
        sql: &str,
        parameters: &[ScalarValue],
        session: &Session,
        asked: Asked<'_>,
    ) -> Result<Outcome, Error> {
        let bindings = Bindings { session: *session, values: parameters.to_vec() };
        let started = Instant::now();
        let explained = |error| self.name_nearest_times(error, sql, session, asked);
        let start = |is_fresh| {
            blocking(|| self.start(sql, bindings.clone(), asked, is_fresh).map_err(explained))
        };
        let mut rest = start(false)?;
        if let Started::Awaiting(views) = &rest {
            Box::pin(self.freshen(views)).await?;
            rest = start(true)?;
        }
        match rest {
            Started::Awaiting(_) => Err(Error::Execution("the statement did not start".into())),
            Started::Revise(revision) => {
                let rows = Box::pin(self.revise(&revision, bindings)).await?;
                Ok(Outcome::Done { tag: revision.tag(), rows })
            }
            Started::Upkeep(upkeep) => {
                let tag = upkeep.tag();
                // These commit in several steps, so they are not stopped.
                Box::pin(Deadline::NONE.cover(self.keep_up(*upkeep, bindings)))
                    .await
                    .map(|()| Outcome::Done { tag, rows: 0 })
            }
            Started::Finished(outcome) => Ok(outcome),
            Started::Query(mut reading) => {
                let route = reading.route_by_panes();
                let leaves = std::mem::take(&mut reading.leaves);
                let rows = reading.finish(&self.runtime, &self.limits).await?;
                if let Some(observe) = &self.observer {
                    let (now, took) = (session.now, started.elapsed());
                    let (leaves, written, error_bound) = (&leaves, asked.written, rows.error_bound);
                    observe(Observation { sql, written, leaves, now, took, route, error_bound });
                }
                Ok(Outcome::Rows(rows))
            }
            Started::Insert(reading, target) => {
                let rows = reading.finish(&self.runtime, &self.limits).await?;
                let rows =
                    blocking(|| self.store(&target.table, target.batches(&rows, session)?, None))?;
                Ok(Outcome::Done { tag: "INSERT", rows })
            }
        }
    }

    fn start(
        &self,
        sql: &str,
        bindings: Bindings,
        asked: Asked<'_>,
        is_fresh: bool,
    ) -> Result<Started, Error> {
        let (command, parameters) = syntax::parse(sql)?;
        let is_query = matches!(command, Command::Query(_) | Command::Explain(_));
        if !is_query && bindings.session.right == Right::Read {
            return Err(Error::ReadOnly);
        }
        if parameters > bindings.values.len() {
            return Err(Error::Invalid(format!("no value was given for ${parameters}")));
        }
        let (engine, snapshot) = (&*self.engine, self.snapshot()?);
        let query = match &command {
            Command::Query(query) => Some(&**query),
            Command::Insert(insert) => insert.source.as_deref(),
            _ => None,
        };
        let views = query.filter(|_| !is_fresh).map(|query| snapshot.materialized_in(query));
        if let Some(views) = views.filter(|views| !views.is_empty()) {
            return Ok(Started::Awaiting(views));
        }
        let mut resolver = Resolver::new(&snapshot.catalog, bindings);
        let read = |query: Query, mut resolver: Resolver<'_>| {
            let prepared = snapshot.prepare(query, &mut resolver, asked)?;
            query::read(engine, prepared, resolver.bindings, asked.shared)
        };
        let done = |tag, rows| Started::Finished(Outcome::Done { tag, rows });
        Ok(match command {
            Command::Query(query) => Started::Query(read(*query, resolver)?),
            Command::Explain(query) => {
                let prepared = snapshot.prepare(*query, &mut resolver, asked)?;
                let rows = query::explain(engine, &prepared, &resolver.bindings)?;
                Started::Finished(Outcome::Rows(rows))
            }
            Command::Insert(insert) => {
                let insertion = Insertion::of(*insert, &resolver)?;
                match insertion.values(&resolver)? {
                    Some(batch) => {
                        done("INSERT", self.store(&insertion.target.table, vec![batch], None)?)
                    }
                    None => Started::Insert(read(insertion.source, resolver)?, insertion.target),
                }
            }
            Command::Revise(revision) => Started::Revise(revision),
            Command::Upkeep(upkeep) => Started::Upkeep(upkeep),
            Command::Create(create) => {
                write::create_table(engine, *create, &resolver)?;
                done("CREATE TABLE", 0)
            }
            Command::Alter(alter) => {
                write::alter_table(engine, *alter, &resolver)?;
                done("ALTER TABLE", 0)
            }
            Command::Drop { names, if_exists } => {
                write::drop_tables(engine, names, if_exists, &resolver)?;
                done("DROP TABLE", 0)
            }
        })
    }

    /// Matches columns by name, fills absent ones with NULL and converts types, text too.
    ///
    /// Returns the rows that it stored: none, if a recent insert into the table had the token.
    pub async fn insert(
        &self,
        table: &str,
        batches: Vec<RecordBatch>,
        token: Option<&str>,
    ) -> Result<usize, Error> {
        blocking(|| {
            let unknown = || Error::UnknownTable(table.to_owned());
            let (schema, mut rows) = (self.engine.table(table).ok_or_else(unknown)?.schema, 0);
            let batches = batches.iter().map(|batch| {
                rows += batch.num_rows();
                conform::batch(batch, &schema, rows - batch.num_rows(), None)
            });
            self.store(table, batches.collect::<Result<_, _>>()?, token)
        })
    }

    fn store(
        &self,
        table: &str,
        batches: Vec<RecordBatch>,
        token: Option<&str>,
    ) -> Result<usize, Error> {
        let rows = batches.iter().map(RecordBatch::num_rows).sum();
        Ok(if self.engine.insert(table, batches, token)? { rows } else { 0 })
    }
}

/// Lets the runtime move its other tasks to another thread meanwhile.
pub(crate) fn blocking<T>(work: impl FnOnce() -> T) -> T {
    match Handle::try_current().map(|runtime| runtime.runtime_flavor()) {
        Ok(RuntimeFlavor::MultiThread) => tokio::task::block_in_place(work),
        _ => work(),
    }
}
