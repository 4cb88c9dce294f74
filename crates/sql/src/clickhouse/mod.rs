//! ClickHouse's dialect, formats and HTTP interface.
//!
//! What a ClickHouse expression means depends on the types of its columns, so a query is typed
//! here and translated into the default dialect. From there on it is a query like any other.

mod calendar;
mod convert;
mod definition;
mod format;
mod http;
mod input;
mod kernels;
mod output;
mod run;
mod settings;
mod syntax;
mod system;
mod translate;
mod types;

use bytes::Bytes;
use chrono_tz::Tz;
use panewise_engine::TableDefinition;
use panewise_model::Right;

pub use self::http::{Exception, handle};
pub(crate) use self::kernels::functions;
use self::run::{Context, data_after};
use self::settings::Settings;
use self::syntax::Statement;
use self::translate::Catalog;
use crate::database::Asked;
use crate::{Database, Error, Outcome, Session};

/// The release whose behaviour this follows. Clients choose their features by it.
const VERSION: &str = "26.12.1.1";
/// The only database that holds tables.
const DATABASE: &str = "default";

pub(crate) async fn execute(
    database: &Database,
    sql: &str,
    session: &Session,
    asked: Asked<'_>,
) -> Result<Outcome, Error> {
    let text = Bytes::copy_from_slice(sql.as_bytes());
    let statement = Statement::parse(&text, None)?;
    let mut settings = Settings::new(session.time_zone);
    settings.set_all(&statement.settings)?;
    if statement.command.writes() && (settings.read_only || session.right == Right::Read) {
        return Err(Error::Invalid("cannot write in readonly mode".into()));
    }
    let context =
        Context { database, settings: &settings, parameters: None, now: session.now, asked };
    context.run(&statement.command, data_after(&statement.command, &text)).await
}

/// The same query in the default dialect, and the microseconds that `now()` is rounded down to.
pub(crate) fn to_default_dialect(
    sql: &str,
    tables: &[(String, TableDefinition)],
) -> Result<(String, i64), Error> {
    let statement = Statement::parse(sql.as_bytes(), None)?;
    let mut settings = Settings::new(Tz::UTC);
    settings.set_all(&statement.settings)?;
    let query = statement.into_query()?;
    let translated = translate::translate(&query, Catalog::Listed(tables), &settings)?;
    Ok((translated.sql, translated.clock_tick))
}
