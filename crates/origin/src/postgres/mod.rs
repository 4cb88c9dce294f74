//! PostgreSQL as the origin.

mod address;
mod changes;
mod greeting;
mod relay;
mod replication;
mod snapshot;
mod wire;

use std::sync::OnceLock;
use std::sync::atomic::{AtomicI64, Ordering};

use foldhash::HashMap;
use panewise_model::{Duration, Timestamp};
use postgres_protocol::escape::escape_literal;
use tokio::sync::Mutex;

pub use self::address::Address;
pub use self::greeting::Door;
use self::replication::Follower;
use self::wire::Session;
use crate::sql::{Cell, Class, Column, Dialect, Flavor, Partial, Schema, Table, Zoning, texts};
use crate::tables::{Changes, Comparable, Literal, Result, Source, unsuited};

/// They can change what an expression or a literal means.
const SETTINGS: &str = "DateStyle standard_conforming_strings TimeZone client_encoding search_path \
    IntervalStyle lc_monetary lc_numeric lc_time bytea_output default_text_search_config \
    transform_null_equals array_nulls timezone_abbreviations row_security";
/// The catalog calls them stable, but they depend only on those settings.
const STEADY_FUNCTIONS: &str = "date_trunc date_part date to_char to_timestamp to_date to_number \
    timezone make_timestamptz concat concat_ws format length array_to_string to_json to_jsonb \
    json_build_object jsonb_build_object json_build_array jsonb_build_array to_tsvector to_tsquery \
    plainto_tsquery phraseto_tsquery websearch_to_tsquery";
const SYSTEM_COLUMNS: [&str; 6] = ["ctid", "xmin", "xmax", "cmin", "cmax", "tableoid"];

pub struct Postgres {
    address: Address,
    session: Mutex<Option<Session>>,
    /// The reply to [`probe`] in the first session. Later ones are given its settings.
    identity: OnceLock<Vec<Option<String>>>,
    follower: Option<Mutex<Follower>>,
    skew_micros: AtomicI64,
}

/// Two sessions that answer it alike compute the same from the same rows.
fn probe() -> String {
    let settings = SETTINGS.split_whitespace().map(|name| format!("current_setting('{name}'), "));
    format!(
        "SELECT {}current_user, current_database(), pg_my_temp_schema(), \
         current_setting('extra_float_digits')::int > 0",
        String::from_iter(settings)
    )
}

impl Postgres {
    /// With a `publication`, it follows logical replication for the tables in that.
    pub fn new(address: Address, publication: Option<String>) -> Self {
        let follower = publication.map(|name| Mutex::new(Follower::new(name)));
        Self {
            address,
            session: Mutex::default(),
            identity: OnceLock::new(),
            follower,
            skew_micros: 0.into(),
        }
    }

    async fn session(&self) -> Result<tokio::sync::MappedMutexGuard<'_, Session>> {
        let mut kept = self.session.lock().await;
        let session = match kept.take().filter(|session| session.is_ready) {
            Some(session) => session,
            None => {
                let mut session = Session::open(&self.address).await?;
                let found = session.select(&probe()).await?.pop().unwrap_or_default();
                let settings = SETTINGS.split_whitespace().zip(self.identity.get_or_init(|| found));
                let set = settings.map(|(name, value)| {
                    format!(
                        "set_config('{name}', {}, false)",
                        escape_literal(value.as_deref().unwrap_or_default())
                    )
                });
                session.select(&format!("SELECT {}", Vec::from_iter(set).join(", "))).await?;
                session
            }
        };
        Ok(tokio::sync::MutexGuard::map(kept, |kept| kept.insert(session)))
    }
}

impl Dialect for Postgres {
    type Watch = changes::Watch;
    const FLAVOR: Flavor = Flavor::Postgres;

    async fn select(&self, sql: &str) -> Result<Table> {
        self.session().await?.select(sql).await
    }

    async fn describe(&self, sql: &str) -> Result<Vec<Column>> {
        let columns = self.session().await?.describe(sql).await?;
        let list = columns
            .iter()
            .enumerate()
            .map(|(at, (_, oid, modifier))| format!("({at}, {oid}, {modifier})"));
        let sql = format!(
            "SELECT format_type(type, modifier), typname, typtype = 'e' \
             FROM (VALUES {}) AS asked (place, type, modifier) JOIN pg_type ON oid = type ORDER BY place",
            Vec::from_iter(list).join(", ")
        );
        let types = self.select(&sql).await?;
        let columns = columns.into_iter().zip(&types).map(|((name, ..), row)| {
            let [type_name, short_name, is_enum] = texts(row);
            let class = match short_name {
                "int2" | "int4" | "int8" => Class::Integer,
                "numeric" => Class::Decimal,
                "float8" => Class::Double,
                "bool" | "float4" | "text" | "varchar" | "bpchar" | "name" | "date" | "time"
                | "timestamp" | "timestamptz" | "interval" | "uuid" | "inet" | "jsonb" => {
                    Class::Portable
                }
                _ if is_enum == "t" => Class::Portable,
                _ => Class::Other,
            };
            Column { name, type_name: type_name.to_owned(), class }
        });
        Ok(columns.collect())
    }

    async fn schema(&self, source: &Source) -> Result<Schema> {
        let sql = format!(
            "SELECT attname, atttypid::regtype, \
               (SELECT collisdeterministic FROM pg_collation WHERE oid = attcollation) FROM pg_attribute \
             WHERE attrelid = to_regclass({}) AND attnum > 0 AND NOT attisdropped",
            escape_literal(&source.table)
        );
        let table = self.select(&sql).await?;
        let columns = table.iter().map(|row| match texts(row) {
            [name, "timestamp with time zone"] => (name.to_owned(), Some(Zoning::Universal)),
            [name, "timestamp without time zone"] => (name.to_owned(), Some(Zoning::Local)),
            [name, _] => (name.to_owned(), None),
        });
        let comparable = table.iter().filter_map(|row| match texts(row) {
            [name, "text" | "character varying", "t"] => Some((name.to_owned(), Comparable::Text)),
            [name, "smallint" | "integer" | "bigint", _] => {
                Some((name.to_owned(), Comparable::Integer))
            }
            _ => None,
        });
        let [dates, conforming, zone] = texts(self.identity.get().map_or(&[], Vec::as_slice));
        if !dates.starts_with("ISO") || conforming != "on" {
            return Err(unsuited("DateStyle is not ISO, or standard_conforming_strings is off"));
        }
        let (computed, is_utc) =
            (SYSTEM_COLUMNS.map(str::to_owned).into(), matches!(zone, "UTC" | "Etc/UTC" | "GMT"));
        Ok(Schema {
            columns: columns.collect(),
            comparable: comparable.collect(),
            computed,
            is_utc,
        })
    }

    /// A function that a user wrote may be replaced unseen, so only the server's own and compiled ones count.
    async fn functions(&self, names: &[String]) -> Result<HashMap<String, bool>> {
        let sql = format!(
            "SELECT proname, bool_and(provolatile = 'i' OR proname = ANY (string_to_array('{STEADY_FUNCTIONS}', ' '))) \
             FROM pg_proc JOIN pg_language ON pg_language.oid = prolang \
             WHERE proname = ANY (string_to_array({}, ' ')) GROUP BY 1 \
             HAVING bool_and(prokind = 'f' AND NOT proretset \
               AND (pronamespace = 'pg_catalog'::regnamespace OR lanname = 'c'))",
            escape_literal(&names.join(" "))
        );
        let table = self.select(&sql).await?;
        Ok(table
            .iter()
            .map(|row| texts(row))
            .map(|[name, is_pure]| (name.to_owned(), is_pure == "t"))
            .collect())
    }

    async fn changes(&self, source: &Source, watch: &mut Self::Watch) -> Result<Changes> {
        watch.poll(self, source).await
    }

    fn skew(&self) -> Duration {
        Duration::from_micros(self.skew_micros.load(Ordering::Relaxed))
    }

    fn instant(time: Timestamp) -> String {
        format!("'{time}'")
    }

    fn slot(time: &str, width_secs: i64) -> String {
        format!("floor(date_part('epoch', {time}))::bigint / {width_secs}")
    }

    /// Each version of a row has the transaction that wrote it.
    fn mark(_: &str) -> String {
        "hashtext(xmin::text)".to_owned()
    }

    fn aggregate(name: &str, input: &str, condition: Option<&str>) -> String {
        let filter = condition.map(|test| format!(" FILTER (WHERE {test})"));
        format!("{name}({input}){}", filter.unwrap_or_default())
    }

    fn key_text(kind: Comparable, value: &Literal) -> Option<String> {
        value.printed(kind).map(str::to_owned)
    }

    fn literal<'a>(columns: impl Iterator<Item = (&'a Partial, Vec<Cell<'a>>)>) -> String {
        let items = columns.map(|(Partial { column, .. }, cells)| {
            let mut array = String::new();
            for cell in cells {
                array.push(if array.is_empty() { ' ' } else { ',' });
                match cell {
                    Cell::Null => array.push_str("NULL"),
                    Cell::Number(number) => array.push_str(&number.to_string()),
                    Cell::Text(text) => {
                        array.push('"');
                        for character in text.chars() {
                            array.extend(matches!(character, '"' | '\\').then_some('\\'));
                            array.push(character);
                        }
                        array.push('"');
                    }
                }
            }
            let Column { name, type_name, .. } = column;
            let array = escape_literal(&format!("{{{array}}}"));
            format!("unnest({array}::{type_name}[])::{type_name} AS {name}")
        });
        format!("SELECT {}", Vec::from_iter(items).join(", "))
    }
}

impl crate::tables::Probed for Postgres {
    /// In a session of its own, since that of the fills may be busy for long.
    async fn health(&self) -> crate::Health {
        let probe = async { Session::open(&self.address).await?.select("SELECT 1").await };
        crate::Health::by(self.address.to_string(), 1, probe).await
    }
}
