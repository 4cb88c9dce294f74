//! Runs one statement.

use std::sync::Arc;

use bytes::Bytes;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::Schema;
use panewise_engine::{TableDefinition, TableError};
use panewise_model::Timestamp;

use super::convert::conform;
use super::format::Format;
use super::input::{self, Target};
use super::settings::Settings;
use super::syntax::{Command, Insert, InsertSource, Parameters, Query, Statement, TableName};
use super::translate::{Catalog, translate};
use super::types::Type;
use super::{DATABASE, definition, system};
use crate::database::Asked;
use crate::{Database, Dialect, Error, Outcome, Rows, Session};

pub struct Context<'a> {
    pub database: &'a Database,
    pub settings: &'a Settings,
    pub parameters: Option<&'a Parameters>,
    pub now: Timestamp,
    pub asked: Asked<'a>,
}

/// The data of an insert, which starts on the next line if nothing else is on the statement's.
pub fn data_after(command: &Command, text: &Bytes) -> Bytes {
    let Command::Insert(Insert { source: InsertSource::Data { start, .. }, .. }) = command else {
        return Bytes::new();
    };
    let blanks = text[*start..].iter().take_while(|byte| matches!(byte, b' ' | b'\t' | b'\r'));
    let start = start + blanks.count();
    text.slice(start + usize::from(text.get(start) == Some(&b'\n'))..)
}

/// The engine's name for a table.
pub fn own_name(table: &TableName) -> Result<&str, Error> {
    match table.database.as_deref() {
        None | Some(DATABASE) => Ok(&table.name),
        Some(_) => Err(Error::UnknownTable(table.to_string())),
    }
}

impl Context<'_> {
    pub async fn run(&self, command: &Command, data: Bytes) -> Result<Outcome, Error> {
        let engine = self.database.engine();
        let done = |tag| Outcome::Done { tag, rows: 0 };
        match command {
            Command::Query(query) => self.limited(self.query(query).await?).map(Outcome::Rows),
            Command::Describe(table) => {
                self.definition(table)?;
                self.about(system::DESCRIBE, table).await
            }
            Command::Exists(table) => self.about(system::EXISTS, table).await,
            Command::Insert(insert) => {
                Ok(Outcome::Done { tag: "INSERT", rows: self.insert(insert, data).await? })
            }
            Command::Create { table, if_not_exists, columns, keys } => {
                let elsewhere = |_| Error::unsupported(format!("a database other than {DATABASE}"));
                let name = own_name(table).map_err(elsewhere)?;
                definition::create_table(engine, name, columns, keys, *if_not_exists)?;
                Ok(done("CREATE TABLE"))
            }
            Command::Drop { table, if_exists } => match engine.drop_table(own_name(table)?) {
                Err(TableError::Unknown(_)) if *if_exists => Ok(done("DROP TABLE")),
                outcome => Ok(outcome.map(|()| done("DROP TABLE"))?),
            },
            Command::AddColumn { table, if_not_exists, column } => {
                definition::add_column(engine, own_name(table)?, column, *if_not_exists)?;
                Ok(done("ALTER TABLE"))
            }
        }
    }

    /// The result has ClickHouse's column names, and exactly the Arrow types of its types.
    pub async fn query(&self, query: &Query) -> Result<Rows, Error> {
        let catalog = Catalog::Engine(self.database.engine());
        let translated = translate(query, catalog, self.settings)?;
        let now = self.now.micros() - self.now.micros().rem_euclid(translated.clock_tick);
        let session = Session::new(Dialect::Postgres, Timestamp::from_micros(now));
        let running = self.database.run(&translated.sql, &[], &session, self.asked);
        let outcome = match self.settings.time_limit {
            None => running.await,
            Some(limit) => tokio::time::timeout(limit, running).await.map_err(|_| {
                Error::Limit(format!("the query ran past its max_execution_time of {limit:?}"))
            })?,
        };
        let Outcome::Rows(rows) = outcome? else {
            return Err(Error::Execution("the query gave no result".into()));
        };
        let fields = translated.columns.iter().map(|(name, ty)| ty.field(name));
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        let retyped = |batch: &RecordBatch| {
            let columns = batch.columns().iter().zip(&translated.columns);
            let columns = columns.map(|(array, (_, Type { kind, .. }))| conform(array, kind));
            RecordBatch::try_new(Arc::clone(&schema), columns.collect::<Result<_, _>>()?)
        };
        let batches = rows.batches.iter().map(retyped).collect::<Result<_, _>>()?;
        Ok(Rows { schema, batches, ..rows })
    }

    fn limited(&self, mut rows: Rows) -> Result<Rows, Error> {
        let mut count = 0;
        for batch in &mut rows.batches {
            if let Some(limit) = self.settings.limit {
                *batch = batch.slice(0, batch.num_rows().min(limit - count));
            }
            count += batch.num_rows();
        }
        match self.settings.max_result_rows {
            Some(most) if count > most => {
                Err(Error::Limit(format!("the result has {count} rows; max_result_rows is {most}")))
            }
            _ => Ok(rows),
        }
    }

    fn definition(&self, table: &TableName) -> Result<TableDefinition, Error> {
        let name = own_name(table)?;
        self.database.engine().table(name).ok_or_else(|| Error::UnknownTable(name.to_owned()))
    }

    /// Runs a query over the system tables that takes a table's name.
    async fn about(&self, query: &str, table: &TableName) -> Result<Outcome, Error> {
        let database = table.database.as_deref().unwrap_or(DATABASE);
        let parameters = [("database", database), ("table", &table.name)]
            .map(|(name, value)| (name.to_owned(), value.replace('\\', "\\\\")));
        let query = Statement::parse(query.as_bytes(), Some(&parameters.into()))?.into_query()?;
        self.query(&query).await.map(Outcome::Rows)
    }

    async fn insert(&self, insert: &Insert, data: Bytes) -> Result<usize, Error> {
        let schema = self.definition(&insert.table)?.schema;
        let mut target = Target::new(schema, &insert.columns, self.settings)?;
        match &insert.source {
            InsertSource::Data { format, start: _ } => {
                input::read(Format::named(format)?, data, &mut target, self).await?;
            }
            InsertSource::Query(query) => {
                let rows = self.query(query).await?;
                let (wanted, given) = (target.listed.len(), rows.schema.fields().len());
                if wanted != given {
                    let cause = format!("the insert has {wanted} columns, and its query {given}");
                    return Err(Error::Invalid(cause));
                }
                for batch in rows.batches {
                    let (_, arrays, count) = batch.into_parts();
                    target.add(count, target.listed.iter().copied().zip(arrays).collect())?;
                }
            }
        }
        let token = self.settings.deduplication_token.as_deref();
        let token = token.filter(|_| self.settings.deduplicates);
        self.database.insert(&insert.table.name, target.batches, token).await
    }
}
