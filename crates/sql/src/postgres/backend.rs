//! One session's state, and the commands that concern it.

mod tables;

use std::sync::Arc;

use chrono_tz::Tz;
use datafusion::arrow::array::{ArrayRef, RecordBatch, StringArray};
use datafusion::arrow::datatypes::DataType;
use datafusion::scalar::ScalarValue;
use datafusion_postgres::pgwire::api::ConnectionHandle;
use datafusion_postgres::pgwire::messages::response::TransactionStatus;
use foldhash::HashMap;
use panewise_engine::Route;
use panewise_model::Right;
use tokio::net::TcpStream;

use super::command::Command;
use super::encode::Table;
use super::failure::{Failure, code};
use super::parameters::{Prepared, without_quantifiers};
use super::settings::Settings;
use super::transaction::Transaction;
use super::{MAX_NAMED, Server, catalog};
use crate::Description;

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
}
