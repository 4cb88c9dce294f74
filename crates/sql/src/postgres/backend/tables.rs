//! A session's queries and writes: within its transaction, and stopped when it cancels them.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::scalar::ScalarValue;
use datafusion::sql::planner::object_name_to_table_reference;
use datafusion::sql::sqlparser::ast::ObjectName;
use futures::FutureExt;
use panewise_engine::{Deadline, Route, Stopped};
use panewise_model::Right;
use tokio::io::{Interest, Ready};

use super::Backend;
use crate::bindings::Bindings;
use crate::postgres::encode::Table;
use crate::postgres::failure::{Failure, code};
use crate::postgres::transaction::COMMIT_FIRST;
use crate::postgres::{Server, catalog};
use crate::{Error, Outcome, Session, syntax};

impl Backend<'_> {
    /// Only for work that changes nothing, and so may stop at any point.
    pub(super) async fn interruptible<T>(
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

    pub(super) async fn query(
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

    pub(super) async fn write(
        &mut self,
        sql: &str,
        parameters: &[ScalarValue],
    ) -> Result<String, Failure> {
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
                let tag = upkeep.tag();
                let tables = vec![table_of(upkeep.name)?];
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

/// Without its schema.
fn table_of(name: ObjectName) -> Result<String, Failure> {
    Ok(object_name_to_table_reference(name, true)?.table().to_owned())
}

fn hidden(table: &str) -> Failure {
    let cause = format!("table \"{table}\" cannot be used in the transaction that has changed it");
    Failure::new(code::FEATURE_NOT_SUPPORTED, cause).hint(COMMIT_FIRST)
}
