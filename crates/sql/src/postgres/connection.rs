//! One client's messages, in the simple and the extended protocol.

use std::io;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use datafusion::scalar::ScalarValue;
use datafusion_postgres::pgwire::api::ConnectionGuard;
use datafusion_postgres::pgwire::messages::data::{NoData, ParameterDescription};
use datafusion_postgres::pgwire::messages::extendedquery::{
    Bind, BindComplete, CloseComplete, Execute, Parse, ParseComplete, PortalSuspended,
    TARGET_TYPE_BYTE_STATEMENT,
};
use datafusion_postgres::pgwire::messages::response::{
    CommandComplete, EmptyQueryResponse, ReadyForQuery, TransactionStatus,
};
use datafusion_postgres::pgwire::messages::startup::ParameterStatus;
use datafusion_postgres::pgwire::messages::{
    PgWireBackendMessage as Out, PgWireFrontendMessage as In,
};
use foldhash::HashMap;
use futures::FutureExt;
use tokio::sync::SemaphorePermit;

use super::MAX_NAMED;
use super::backend::{Backend, Reply};
use super::command::{self, Command};
use super::encode::{Cursor, row_description};
use super::failure::{Failure, c_string, code};
use super::parameters::Prepared;
use super::wire::Wire;

const MAX_MESSAGE_BYTES: usize = 64 << 20;

struct Portal {
    statement: Arc<Prepared>,
    parameters: Vec<ScalarValue>,
    formats: Vec<i16>,
    /// Present once a statement that returns rows has run.
    rows: Option<Cursor>,
}

pub struct Connection<'a> {
    wire: Wire,
    backend: Backend<'a>,
    /// By name; the unnamed one's is empty.
    portals: HashMap<String, Portal>,
    reported: HashMap<&'static str, String>,
    _held: (SemaphorePermit<'a>, ConnectionGuard),
}

impl<'a> Connection<'a> {
    pub fn new(
        wire: Wire,
        backend: Backend<'a>,
        held: (SemaphorePermit<'a>, ConnectionGuard),
    ) -> Self {
        Self {
            wire,
            backend,
            portals: HashMap::default(),
            reported: HashMap::default(),
            _held: held,
        }
    }

    pub async fn run(mut self) -> io::Result<()> {
        let outcome = self.converse().await;
        self.backend.transaction.rollback().await;
        outcome
    }

    async fn converse(&mut self) -> io::Result<()> {
        self.ready().await?;
        // After an error the extended protocol discards messages up to the next Sync.
        let mut is_discarding = false;
        loop {
            let received = tokio::select! {
                biased;
                () = self.backend.server.stopped() => {
                    Err(Failure::new(code::ADMIN_SHUTDOWN, "the server is shutting down"))
                }
                received = self.wire.receive(MAX_MESSAGE_BYTES) => received,
            };
            let message = match received {
                Ok(None | Some(In::Terminate(_))) => return Ok(()),
                Ok(Some(message)) if is_discarding && !matches!(message, In::Sync(_)) => continue,
                Ok(Some(message)) => message,
                Err(failure) => return self.wire.close_with(failure).await,
            };
            let ends_exchange = matches!(message, In::Query(_) | In::Sync(_));
            let outcome = AssertUnwindSafe(self.handle(message)).catch_unwind().await;
            let outcome = outcome.unwrap_or_else(|_| {
                Err(Failure::new(
                    code::INTERNAL_ERROR,
                    "Panewise has a bug; its log has the details",
                ))
            });
            is_discarding = outcome.is_err() && !ends_exchange;
            if let Err(failure) = outcome {
                let failure = self.backend.transaction.fail(failure).await;
                self.wire.put(Out::ErrorResponse(failure.info("ERROR").into())).await?;
                self.wire.flush().await?;
            }
            if ends_exchange {
                self.ready().await?;
            }
        }
    }

    async fn handle(&mut self, message: In) -> Result<(), Failure> {
        match message {
            In::Query(query) => self.simple_query(&query.query).await,
            In::Parse(parse) => self.parse(parse).await,
            In::Bind(bind) => self.bind(bind).await,
            In::Describe(target) if target.target_type == TARGET_TYPE_BYTE_STATEMENT => {
                self.describe_statement(&target.name.unwrap_or_default()).await
            }
            In::Describe(target) => self.describe_portal(&target.name.unwrap_or_default()).await,
            In::Execute(execute) => self.execute(execute).await,
            In::Close(target) => {
                let name = target.name.unwrap_or_default();
                if target.target_type == TARGET_TYPE_BYTE_STATEMENT {
                    self.backend.statements.remove(&name);
                } else {
                    self.portals.remove(&name);
                }
                Ok(self.wire.put(Out::CloseComplete(CloseComplete::new())).await?)
            }
            In::Flush(_) => Ok(self.wire.flush().await?),
            In::Sync(_) => self.backend.end_exchange().await,
            _ => Err(Failure::new(code::PROTOCOL_VIOLATION, "this message is not expected here")),
        }
    }

    async fn ready(&mut self) -> io::Result<()> {
        self.warn().await?;
        for (name, value, is_reported) in self.backend.transaction.settings().all() {
            if is_reported && self.reported.get(name).is_none_or(|told| told != value) {
                self.reported.insert(name, value.to_owned());
                let status = ParameterStatus::new(name.to_owned(), c_string(value));
                self.wire.put(Out::ParameterStatus(status)).await?;
            }
        }
        let status = self.backend.transaction.status();
        if status == TransactionStatus::Idle {
            self.portals.clear();
        }
        self.wire.put(Out::ReadyForQuery(ReadyForQuery::new(status))).await?;
        self.wire.flush().await
    }

    async fn warn(&mut self) -> io::Result<()> {
        for warning in std::mem::take(&mut self.backend.transaction.warnings) {
            self.wire.put(Out::NoticeResponse(warning.info("WARNING").into())).await?;
        }
        Ok(())
    }

    async fn complete(&mut self, tag: String) -> Result<(), Failure> {
        self.warn().await?;
        Ok(self.wire.put(Out::CommandComplete(CommandComplete::new(tag))).await?)
    }

    async fn simple_query(&mut self, text: &str) -> Result<(), Failure> {
        let commands = command::split(text)?;
        if commands.is_empty() {
            self.wire.put(Out::EmptyQueryResponse(EmptyQueryResponse::new())).await?;
        }
        for (position, command) in commands.iter().enumerate() {
            let tag = match self.backend.run(command, &[]).await? {
                Reply::Done(tag) => tag,
                Reply::Rows(rows) => {
                    let mut rows = Cursor::new(rows, None, &[], self.backend.time_zone())?;
                    self.wire.put(Out::RowDescription(rows.description())).await?;
                    completion(command, rows.send(&mut self.wire, usize::MAX).await?)
                }
            };
            // The last statement is acknowledged only once all of them are durable.
            if position + 1 == commands.len() {
                self.backend.end_exchange().await?;
            }
            self.complete(tag).await?;
        }
        Ok(())
    }

    async fn parse(&mut self, parse: Parse) -> Result<(), Failure> {
        let mut commands = command::split(&parse.query)?;
        if commands.len() > 1 {
            let cause = "cannot insert multiple commands into a prepared statement";
            return Err(Failure::new(code::SYNTAX_ERROR, cause));
        }
        let statement = Prepared::new(commands.pop(), parse.type_oids);
        self.backend.prepare(parse.name.unwrap_or_default(), statement)?;
        Ok(self.wire.put(Out::ParseComplete(ParseComplete::new())).await?)
    }

    async fn bind(&mut self, bind: Bind) -> Result<(), Failure> {
        let statement =
            self.backend.statement(bind.statement_name.as_deref().unwrap_or_default())?;
        if self.portals.len() >= MAX_NAMED {
            return Err(Failure::new(code::PROGRAM_LIMIT_EXCEEDED, "too many portals are open"));
        }
        let parameters = statement.bind(&bind, &self.backend).await?;
        let portal =
            Portal { statement, parameters, formats: bind.result_column_format_codes, rows: None };
        self.portals.insert(bind.portal_name.unwrap_or_default(), portal);
        Ok(self.wire.put(Out::BindComplete(BindComplete::new())).await?)
    }

    async fn describe_statement(&mut self, name: &str) -> Result<(), Failure> {
        let statement = self.backend.statement(name)?;
        let (types, schema) = statement.promise(&self.backend).await?;
        self.wire.put(Out::ParameterDescription(ParameterDescription::new(types))).await?;
        let rows = schema.map(|schema| row_description(schema, &[]));
        Ok(self.wire.put(rows.map_or(Out::NoData(NoData::new()), Out::RowDescription)).await?)
    }

    /// A query runs here already: its types may follow from its parameters' values, and it is
    /// planned once rather than twice.
    async fn describe_portal(&mut self, name: &str) -> Result<(), Failure> {
        let portal = portal(&mut self.portals, name)?;
        if matches!(portal.statement.command, Some(Command::Query { .. } | Command::Show(_))) {
            portal.start(&mut self.backend).await?;
        }
        let rows = portal.rows.as_ref().map(Cursor::description);
        Ok(self.wire.put(rows.map_or(Out::NoData(NoData::new()), Out::RowDescription)).await?)
    }

    async fn execute(&mut self, execute: Execute) -> Result<(), Failure> {
        let name = execute.name.unwrap_or_default();
        let portal = portal(&mut self.portals, &name)?;
        if let Some(tag) = portal.start(&mut self.backend).await? {
            self.portals.remove(&name);
            return self.complete(tag).await;
        }
        let (Some(rows), Some(command)) = (&mut portal.rows, &portal.statement.command) else {
            return Ok(self.wire.put(Out::EmptyQueryResponse(EmptyQueryResponse::new())).await?);
        };
        let limit = usize::try_from(execute.max_rows).ok().filter(|rows| *rows > 0);
        let sent = rows.send(&mut self.wire, limit.unwrap_or(usize::MAX)).await?;
        if Some(sent) == limit {
            return Ok(self.wire.put(Out::PortalSuspended(PortalSuspended::new())).await?);
        }
        let tag = completion(command, sent);
        self.complete(tag).await
    }
}

impl Portal {
    /// Runs the statement unless it has run. Gives the tag of one that returns no rows.
    async fn start(&mut self, backend: &mut Backend<'_>) -> Result<Option<String>, Failure> {
        if let (Some(command), None) = (&self.statement.command, &self.rows) {
            match backend.run(command, &self.parameters).await? {
                Reply::Done(tag) => return Ok(Some(tag)),
                Reply::Rows(rows) => {
                    let promised = self.statement.promised();
                    self.rows =
                        Some(Cursor::new(rows, promised, &self.formats, backend.time_zone())?);
                }
            }
        }
        Ok(None)
    }
}

fn portal<'a>(
    portals: &'a mut HashMap<String, Portal>,
    name: &str,
) -> Result<&'a mut Portal, Failure> {
    let unknown =
        || Failure::new(code::INVALID_CURSOR_NAME, format!("portal \"{name}\" does not exist"));
    portals.get_mut(name).ok_or_else(unknown)
}

fn completion(command: &Command, rows: usize) -> String {
    if matches!(command, Command::Show(_)) { "SHOW".into() } else { format!("SELECT {rows}") }
}
