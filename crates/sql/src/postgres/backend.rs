//! Carries out one session's commands.

use std::sync::Arc;

use chrono_tz::Tz;
use datafusion::arrow::array::{ArrayRef, RecordBatch, StringArray};
use datafusion::arrow::datatypes::DataType;
use datafusion::scalar::ScalarValue;
use datafusion::sql::planner::object_name_to_table_reference;
use datafusion::sql::sqlparser::ast::ObjectName;
use datafusion_postgres::pgwire::api::ConnectionHandle;
use datafusion_postgres::pgwire::messages::response::TransactionStatus;
use foldhash::HashMap;
use futures::FutureExt;
use panewise_engine::{Deadline, Route, Stopped};
use panewise_model::Right;
use tokio::io::{Interest, Ready};
use tokio::net::TcpStream;

use super::command::Command;
use super::encode::Table;
use super::failure::{Failure, code};
use super::parameters::{Prepared, without_quantifiers};
use super::settings::Settings;
use super::transaction::{COMMIT_FIRST, Transaction};
use super::{MAX_NAMED, Server, catalog};
use crate::bindings::Bindings;
use crate::{Description, Error, Outcome, Session, syntax};

pub enum Reply {
    Rows(Table),
    /// With the command's tag.
    Done(String),
}

pub struct Backend<'a> {
    pub server: &'a Server,
    pub transaction: Transaction<'a>,
    /// By name; the unnamed one's is empty.
    pub statements: HashMap<String, Arc<Prepared>>,
    at_startup: Settings,
    right: Right,
    cancel: Arc<ConnectionHandle>,
    /// Only to see that the client has left.
    socket: Arc<TcpStream>,
    /// The last query's route and error bound.
    provenance: Option<(Route, Option<f64>)>,
}

impl<'a> Backend<'a> {
    pub fn new(
        server: &'a Server,
        settings: Settings,
        right: Right,
        cancel: Arc<ConnectionHandle>,
        socket: TcpStream,
    ) -> Self {
        let transaction = Transaction::new(&server.database, settings.clone());
        Self {
            server,
            transaction,
            statements: HashMap::default(),
            at_startup: settings,
            right,
            cancel,
            socket: Arc::new(socket),
            provenance: None,
        }
    }

    pub fn time_zone(&self) -> Tz {
        self.transaction.settings().time_zone()
    }

    pub fn prepare(&mut self, name: String, statement: Prepared) -> Result<(), Failure> {
        if !name.is_empty() && self.statements.contains_key(&name) {
            let cause = format!("prepared statement \"{name}\" already exists");
            return Err(Failure::new(code::DUPLICATE_PREPARED_STATEMENT, cause));
        }
        if !name.is_empty() && self.statements.len() >= MAX_NAMED {
            return Err(Failure::new(
                code::PROGRAM_LIMIT_EXCEEDED,
                "too many statements are prepared",
            ));
        }
        self.statements.insert(name, Arc::new(statement));
        Ok(())
    }

    pub fn statement(&self, name: &str) -> Result<Arc<Prepared>, Failure> {
        self.statements.get(name).cloned().ok_or_else(|| {
            Failure::new(
                code::INVALID_SQL_STATEMENT_NAME,
                format!("prepared statement \"{name}\" does not exist"),
            )
        })
    }

    /// Commits what was sent outside a transaction block.
    pub async fn end_exchange(&mut self) -> Result<(), Failure> {
        if self.transaction.is_explicit() { Ok(()) } else { self.transaction.commit().await }
    }

    pub async fn describe(&self, command: &Command) -> Result<Description, Failure> {
        if let Command::Query { sql, may_read_catalog: true } = command
            && let Some(query) = self.server.catalog.plan(sql, self.transaction.settings()).await?
        {
            return catalog::describe(&query);
        }
        let schema = match command {
            Command::Query { sql, .. } | Command::Write(sql) => {
                let (sql, arrays) = without_quantifiers(sql);
                let mut description =
                    self.server.database.describe(&sql, &self.transaction.session()).await?;
                for (position, kind) in description.parameters.iter_mut().enumerate() {
                    if arrays.contains(&(position + 1)) {
                        *kind =
                            Some(DataType::new_list(kind.take().unwrap_or(DataType::Utf8), true));
                    }
                }
                return Ok(description);
            }
            Command::Show(name) => Some(self.show(name.as_deref())?.schema),
            _ => None,
        };
        Ok(Description { parameters: Vec::new(), schema })
    }

    pub async fn run(
        &mut self,
        command: &Command,
        parameters: &[ScalarValue],
    ) -> Result<Reply, Failure> {
        let transaction = &mut self.transaction;
        let has_failed = transaction.status() == TransactionStatus::Error;
        transaction.start();
        if matches!(command, Command::Commit | Command::Rollback) && !transaction.is_explicit() {
            transaction.warnings.push(Failure::new(
                code::NO_ACTIVE_SQL_TRANSACTION,
                "there is no transaction in progress",
            ));
        }
        let assign = |values: &[(String, String)], settings: &mut Settings| {
            values.iter().try_for_each(|(name, value)| settings.set(name, value))
        };
        let tag = match command {
            Command::Commit if !has_failed => transaction.commit().await.map(|()| "COMMIT")?,
            Command::Commit | Command::Rollback => {
                transaction.rollback().await;
                "ROLLBACK"
            }
            Command::RollbackTo(name) => {
                transaction.rollback_to(name).await.map(|()| "ROLLBACK")?
            }
            _ if has_failed => {
                let cause = "current transaction is aborted, commands ignored until end of transaction block";
                return Err(Failure::new(code::IN_FAILED_SQL_TRANSACTION, cause));
            }
            Command::Begin(modes) => {
                transaction.configure(true, |settings| assign(modes, settings))?;
                transaction.begin();
                "BEGIN"
            }
            Command::Savepoint(name) => transaction.save(name).map(|()| "SAVEPOINT")?,
            Command::Release(name) => transaction.release(name).map(|()| "RELEASE")?,
            Command::Set { values, is_local } => transaction
                .configure(*is_local, |settings| assign(values, settings))
                .map(|()| "SET")?,
            Command::Reset { name, tag } => self.reset(name.as_deref()).map(|()| *tag)?,
            Command::Deallocate(Some(name)) => {
                self.statement(name)?;
                self.statements.remove(name);
                "DEALLOCATE"
            }
            Command::Deallocate(None) => {
                self.statements.clear();
                "DEALLOCATE ALL"
            }
            Command::DiscardAll => {
                self.statements.clear();
                self.reset(None).map(|()| "DISCARD ALL")?
            }
            Command::Show(name) => return self.show(name.as_deref()).map(Reply::Rows),
            Command::Query { sql, may_read_catalog } => {
                let (table, provenance) =
                    self.interruptible(self.query(sql, *may_read_catalog, parameters)).await?;
                self.provenance = provenance;
                return Ok(Reply::Rows(table));
            }
            Command::Write(sql) => return self.write(sql, parameters).await.map(Reply::Done),
        };
        Ok(Reply::Done(tag.into()))
    }

    fn reset(&mut self, name: Option<&str>) -> Result<(), Failure> {
        self.transaction.configure(false, |settings| match name {
            Some(name) => settings.copy(name, &self.at_startup),
            None => {
                settings.clone_from(&self.at_startup);
                Ok(())
            }
        })
    }

    fn show(&self, name: Option<&str>) -> Result<Table, Failure> {
        let settings = self.transaction.settings();
        let column = |values: Vec<Option<&str>>| Arc::new(StringArray::from(values)) as ArrayRef;
        let columns = match name {
            Some(name @ "panewise.route") => {
                vec![(name, column(vec![self.provenance.map(|(route, _)| route.as_str())]))]
            }
            Some(name @ "panewise.error") => {
                let bound =
                    self.provenance.and_then(|(_, bound)| bound).map(|bound| bound.to_string());
                vec![(name, column(vec![bound.as_deref()]))]
            }
            Some(name) => {
                vec![settings.get(name).map(|(name, value)| (name, column(vec![Some(value)])))?]
            }
            None => {
                let (names, values) =
                    settings.all().map(|(name, value, _)| (Some(name), Some(value))).unzip();
                vec![("name", column(names)), ("setting", column(values))]
            }
        };
        let batch = RecordBatch::try_from_iter(columns)?;
        Ok(Table { schema: batch.schema(), batches: vec![batch] })
    }

    /// Only for work that changes nothing, and so may stop at any point.
    async fn interruptible<T>(
        &self,
        work: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let cancelled = self.cancel.start_query().await.shared();
        let own_limit = self.transaction.settings().statement_timeout();
        let limit = own_limit.into_iter().chain(self.server.rules.time_limit).min();
        let (watched, socket) = (cancelled.clone(), Arc::clone(&self.socket));
        let deadline = Deadline::new(limit, move || {
            let readiness = socket.ready(Interest::READABLE).now_or_never().and_then(Result::ok);
            readiness.is_some_and(Ready::is_read_closed) || watched.clone().now_or_never().is_some()
        });
        // The deadline stops work that blocks, and the other two stop work that waits. A busy query
        // uses up the task's turn, so a timer polled after it would never fire.
        let is_cancelled = tokio::select! {
            biased;
            _ = cancelled => true,
            () = tokio::time::sleep(limit.unwrap_or_default()), if limit.is_some() => false,
            outcome = deadline.enforce(Box::pin(work)) => match outcome {
                Ok(outcome) => return outcome,
                Err(stopped) => stopped == Stopped::Abandoned,
            },
        };
        let cause = if is_cancelled { "user request" } else { "statement timeout" };
        Err(Failure::new(code::QUERY_CANCELED, format!("canceling statement due to {cause}")))
    }

    fn bindings(&self, parameters: &[ScalarValue]) -> Bindings {
        Bindings { session: self.transaction.session(), values: parameters.to_vec() }
    }

    async fn query(
        &self,
        sql: &str,
        may_read_catalog: bool,
        parameters: &[ScalarValue],
    ) -> Result<(Table, Option<(Route, Option<f64>)>), Failure> {
        let Server { database, catalog, .. } = self.server;
        if may_read_catalog
            && let Some(query) = catalog.plan(sql, self.transaction.settings()).await?
        {
            return Ok((catalog::answer(query, parameters).await?, None));
        }
        let changes = self.transaction.changes();
        let outcome = match (!changes.is_empty()).then(|| syntax::parse(sql)).transpose()? {
            Some((syntax::Command::Query(query), _)) => database
                .query_within(*query, self.bindings(parameters), changes)
                .await
                .map(Outcome::Rows),
            _ => {
                let session = Session { right: self.right, ..self.transaction.session() };
                database.execute(sql, parameters, &session).await
            }
        };
        match outcome {
            Ok(Outcome::Rows(rows)) => Ok((
                Table { schema: rows.schema, batches: rows.batches },
                Some((rows.route, rows.error_bound)),
            )),
            Ok(Outcome::Done { tag, .. }) => {
                Err(Failure::new(code::INTERNAL_ERROR, format!("a query ran as {tag}")))
            }
            Err(Error::UnknownTable(table)) if changes.hidden.contains(&table) => {
                Err(hidden(&table))
            }
            Err(error) => Err(error.into()),
        }
    }

    async fn write(&mut self, sql: &str, parameters: &[ScalarValue]) -> Result<String, Failure> {
        let (command, _) = syntax::parse(sql)?;
        if self.right == Right::Read {
            return Err(Error::ReadOnly.into());
        }
        if self.transaction.settings().is_read_only() {
            return Err(Failure::new(
                code::READ_ONLY_SQL_TRANSACTION,
                "cannot write in a read-only transaction",
            ));
        }
        let database = &self.server.database;
        let (tag, names) = match command {
            syntax::Command::Insert(insert) => {
                let rows = database.rows_of(
                    *insert,
                    self.bindings(parameters),
                    self.transaction.changes(),
                );
                let rows = self.interruptible(async { Ok(rows.await?) }).await?;
                let count: usize = rows.batches.iter().map(RecordBatch::num_rows).sum();
                return self.transaction.hold(rows).await.map(|()| format!("INSERT 0 {count}"));
            }
            syntax::Command::Revise(revision) => {
                self.transaction.clear_the_way().await?;
                let bindings = self.bindings(parameters);
                let rows = if self.transaction.is_explicit() {
                    let edit = database.edit_of(&revision, bindings);
                    let edit = self.interruptible(async { Ok(edit.await?) }).await?;
                    self.transaction.hold_edit(edit)
                } else {
                    let rows = database.revise(&revision, bindings);
                    let rows = self.interruptible(async { Ok(rows.await?) }).await?;
                    self.transaction.note_committed();
                    rows
                };
                return Ok(format!("{} {rows}", revision.tag()));
            }
            syntax::Command::Upkeep(upkeep) => {
                let (tag, name) =
                    (upkeep.tag(), object_name_to_table_reference(upkeep.name, true)?);
                let tables = vec![name.table().to_owned()];
                return self.transaction.defer(sql, tables, false).await.map(|()| tag.into());
            }
            syntax::Command::Create(create) => ("CREATE TABLE", vec![create.name]),
            syntax::Command::Alter(alter) => ("ALTER TABLE", vec![alter.name]),
            syntax::Command::Drop { names, .. } => ("DROP TABLE", names),
            _ => {
                return Err(Failure::new(
                    code::SYNTAX_ERROR,
                    "a query must start with SELECT, WITH or VALUES",
                ));
            }
        };
        let table_of = |name: ObjectName| {
            object_name_to_table_reference(name, true).map(|name| name.table().to_owned())
        };
        let tables = names.into_iter().map(table_of).collect::<Result<Vec<_>, _>>()?;
        if let Some(table) =
            tables.iter().find(|table| self.transaction.changes().hidden.contains(table))
        {
            return Err(hidden(table));
        }
        let exists = tables.iter().any(|table| database.engine().table(table).is_some());
        if exists && tag != "CREATE TABLE" {
            self.transaction.defer(sql, tables, tag == "DROP TABLE").await?;
        } else {
            database.execute(sql, parameters, &self.transaction.session()).await?;
            if tag == "CREATE TABLE" && !exists {
                tables.into_iter().for_each(|table| self.transaction.note_created(table));
            }
        }
        Ok(tag.into())
    }
}

fn hidden(table: &str) -> Failure {
    let cause = format!("table \"{table}\" cannot be used in the transaction that has changed it");
    Failure::new(code::FEATURE_NOT_SUPPORTED, cause).hint(COMMIT_FIRST)
}
