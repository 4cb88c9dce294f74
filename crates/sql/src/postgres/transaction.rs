//! Transactions, over an engine whose only atomic step is one change to one table.
//!
//! That change is held back until the commit. A second one is refused, except in the implicit
//! transaction of a query string or a pipeline, which commits the first and says so if it fails.

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::concat_batches;
use datafusion::sql::sqlparser::ast::Ident;
use datafusion_postgres::pgwire::messages::response::TransactionStatus;
use panewise_model::Timestamp;

use super::failure::{Failure, code};
use super::settings::Settings;
use crate::database::revise::HeldEdit;
use crate::database::uncommitted::{HeldRows, Uncommitted};
use crate::{Database, Dialect, Outcome, Session};

pub const COMMIT_FIRST: &str = "Commit before this statement, or use autocommit.";
const PARTLY_COMMITTED: &str =
    "Some of the statements sent before are committed, and are not undone.";

const MAX_HELD_BYTES: usize = 256 << 20;
/// A batch of one row takes far more memory than its values, so runs of this many are joined.
const MAX_LOOSE_BATCHES: usize = 256;
const MAX_SAVEPOINTS: usize = 10_000;

/// All that a rollback restores.
#[derive(Clone, Default)]
struct State {
    settings: Settings,
    /// Without the effects of `SET LOCAL`.
    lasting_settings: Settings,
    changes: Uncommitted,
    held_bytes: usize,
    loose_batches: usize,
    /// The `DROP` or `ALTER` that the commit runs.
    deferred: Option<String>,
    /// The `UPDATE` or `DELETE` that the commit stores.
    edit: Option<HeldEdit>,
    created: Vec<String>,
}

pub struct Transaction<'a> {
    database: &'a Database,
    status: TransactionStatus,
    started: Option<Timestamp>,
    state: State,
    at_start: State,
    savepoints: Vec<(String, State)>,
    has_committed_early: bool,
    pub warnings: Vec<Failure>,
}

impl<'a> Transaction<'a> {
    pub fn new(database: &'a Database, settings: Settings) -> Self {
        let state =
            State { settings: settings.clone(), lasting_settings: settings, ..State::default() };
        Self {
            database,
            status: TransactionStatus::Idle,
            started: None,
            at_start: state.clone(),
            state,
            savepoints: Vec::new(),
            has_committed_early: false,
            warnings: Vec::new(),
        }
    }

    pub fn status(&self) -> TransactionStatus {
        self.status
    }

    pub fn is_explicit(&self) -> bool {
        self.status != TransactionStatus::Idle
    }

    pub fn settings(&self) -> &Settings {
        &self.state.settings
    }

    pub fn changes(&self) -> &Uncommitted {
        &self.state.changes
    }

    /// Fixes `now()`, at the first statement.
    pub fn start(&mut self) {
        self.started.get_or_insert_with(|| self.database.engine().now());
    }

    pub fn session(&self) -> Session {
        let now = self.started.unwrap_or_else(|| self.database.engine().now());
        Session { time_zone: self.settings().time_zone(), ..Session::new(Dialect::Postgres, now) }
    }

    pub fn configure(
        &mut self,
        is_local: bool,
        change: impl Fn(&mut Settings) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        change(&mut self.state.settings)?;
        if is_local { Ok(()) } else { change(&mut self.state.lasting_settings) }
    }

    pub fn begin(&mut self) {
        if self.is_explicit() {
            self.warnings.push(Failure::new(
                code::ACTIVE_SQL_TRANSACTION,
                "there is already a transaction in progress",
            ));
        }
        self.status = TransactionStatus::Transaction;
    }

    pub async fn hold(&mut self, HeldRows { table, batches }: HeldRows) -> Result<(), Failure> {
        let changes = &self.state.changes;
        if !changes.hidden.is_empty()
            || changes.rows.as_ref().is_some_and(|held| held.table != table)
        {
            self.make_way().await?;
        }
        let state = &mut self.state;
        let columns = batches.iter().flat_map(RecordBatch::columns);
        state.held_bytes += columns
            .map(|column| column.to_data().get_slice_memory_size())
            .sum::<Result<usize, _>>()?;
        if state.held_bytes > MAX_HELD_BYTES {
            let refusal = Failure::new(
                code::PROGRAM_LIMIT_EXCEEDED,
                "a transaction may hold 256 MiB of rows",
            );
            return Err(refusal.hint("Commit more often."));
        }
        state.loose_batches += batches.len();
        let held =
            &mut state.changes.rows.get_or_insert(HeldRows { table, batches: Vec::new() }).batches;
        held.extend(batches);
        let loose = held.len() - state.loose_batches;
        // Another session may have added a column in between.
        if state.loose_batches >= MAX_LOOSE_BATCHES {
            let schema = held[loose].schema();
            if held[loose..].iter().all(|batch| batch.schema() == schema) {
                let joined = concat_batches(&schema, &held.split_off(loose))?;
                held.push(joined);
            }
            state.loose_batches = 0;
        }
        Ok(())
    }

    /// Holds a `DROP` or `ALTER` of existing `tables` until the commit.
    pub async fn defer(
        &mut self,
        sql: &str,
        tables: Vec<String>,
        drops: bool,
    ) -> Result<(), Failure> {
        let state = &mut self.state;
        if state.changes.rows.take_if(|held| drops && tables.contains(&held.table)).is_some() {
            (state.held_bytes, state.loose_batches) = (0, 0);
        }
        self.clear_the_way().await?;
        (self.state.deferred, self.state.changes.hidden) = (Some(sql.to_owned()), tables);
        // The statements that follow may need its effect.
        if self.is_explicit() { Ok(()) } else { self.make_way().await }
    }

    /// Before a change that cannot be joined with another.
    pub async fn clear_the_way(&mut self) -> Result<(), Failure> {
        if self.state.changes.is_empty() { Ok(()) } else { self.make_way().await }
    }

    /// Returns how many rows it changes.
    pub fn hold_edit(&mut self, edit: HeldEdit) -> usize {
        self.state.changes.hidden = vec![edit.table.clone()];
        self.state.edit.insert(edit).rows()
    }

    /// For a change that was stored at once, outside a transaction block.
    pub fn note_committed(&mut self) {
        self.state.created.clear();
        self.has_committed_early = true;
    }

    pub fn note_created(&mut self, table: String) {
        self.state.created.push(table);
    }

    async fn make_way(&mut self) -> Result<(), Failure> {
        if self.is_explicit() {
            let cause = "a transaction may insert into one table, or make one other change, since more could not be atomic";
            return Err(Failure::new(code::FEATURE_NOT_SUPPORTED, cause).hint(COMMIT_FIRST));
        }
        self.store().await?;
        self.has_committed_early = true;
        Ok(())
    }

    async fn store(&mut self) -> Result<(), Failure> {
        if let Some(HeldRows { table, batches }) = std::mem::take(&mut self.state.changes).rows {
            self.database.insert(&table, batches, None).await?;
        }
        if let Some(edit) = self.state.edit.take() {
            self.database.store_edit(&edit)?;
        }
        if let Some(sql) = self.state.deferred.take() {
            self.database.execute(&sql, &[], &self.session()).await?;
        }
        self.state.created.clear();
        (self.state.held_bytes, self.state.loose_batches) = (0, 0);
        Ok(())
    }

    /// A commit that fails ends the transaction too, and `fail` then undoes it.
    pub async fn commit(&mut self) -> Result<(), Failure> {
        self.status = TransactionStatus::Idle;
        self.store().await?;
        self.state.settings = self.state.lasting_settings.clone();
        self.at_start = self.state.clone();
        self.end();
        Ok(())
    }

    pub async fn rollback(&mut self) {
        if self.has_committed_early {
            self.warnings.push(Failure::new(code::WARNING, PARTLY_COMMITTED));
        }
        self.restore(self.at_start.clone()).await;
        self.end();
    }

    fn end(&mut self) {
        (self.status, self.started, self.has_committed_early) =
            (TransactionStatus::Idle, None, false);
        self.savepoints.clear();
    }

    pub async fn fail(&mut self, mut failure: Failure) -> Failure {
        if self.is_explicit() {
            self.status = TransactionStatus::Error;
            return failure;
        }
        failure.detail = std::mem::take(&mut self.has_committed_early).then_some(PARTLY_COMMITTED);
        self.rollback().await;
        failure
    }

    pub fn save(&mut self, name: &str) -> Result<(), Failure> {
        self.require_explicit()?;
        if self.savepoints.len() >= MAX_SAVEPOINTS {
            return Err(Failure::new(
                code::PROGRAM_LIMIT_EXCEEDED,
                "a transaction may have 10,000 savepoints",
            ));
        }
        self.savepoints.push((name.to_owned(), self.state.clone()));
        Ok(())
    }

    pub fn release(&mut self, name: &str) -> Result<(), Failure> {
        self.savepoint(name).map(|position| self.savepoints.truncate(position))
    }

    pub async fn rollback_to(&mut self, name: &str) -> Result<(), Failure> {
        let position = self.savepoint(name)?;
        self.savepoints.truncate(position + 1);
        self.restore(self.savepoints[position].1.clone()).await;
        self.status = TransactionStatus::Transaction;
        Ok(())
    }

    fn require_explicit(&self) -> Result<(), Failure> {
        let refusal = || {
            Failure::new(
                code::NO_ACTIVE_SQL_TRANSACTION,
                "savepoints exist only in transaction blocks",
            )
        };
        self.is_explicit().then_some(()).ok_or_else(refusal)
    }

    fn savepoint(&self, name: &str) -> Result<usize, Failure> {
        self.require_explicit()?;
        self.savepoints.iter().rposition(|(known, _)| known == name).ok_or_else(|| {
            Failure::new(
                code::INVALID_SAVEPOINT_SPECIFICATION,
                format!("savepoint \"{name}\" does not exist"),
            )
        })
    }

    async fn restore(&mut self, earlier: State) {
        let kept = earlier.created.len();
        let undone = std::mem::replace(&mut self.state, earlier);
        for table in undone.created.iter().skip(kept) {
            if let Err(cause) = self.drop_if_empty(table).await {
                let warning =
                    format!("table \"{table}\" outlives the transaction that created it: {cause}");
                self.warnings.push(Failure::new(code::WARNING, warning));
            }
        }
    }

    async fn drop_if_empty(&self, table: &str) -> Result<(), String> {
        let (name, session) = (Ident::with_quote('"', table), self.session());
        let run = async |sql: String| {
            self.database.execute(&sql, &[], &session).await.map_err(|error| error.to_string())
        };
        match run(format!("SELECT 1 FROM {name} LIMIT 1")).await? {
            Outcome::Rows(rows) if rows.batches.iter().any(|batch| batch.num_rows() > 0) => {
                Err("another session has put rows in it".into())
            }
            _ => run(format!("DROP TABLE {name}")).await.map(drop),
        }
    }
}
