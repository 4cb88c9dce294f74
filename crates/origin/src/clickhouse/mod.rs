//! ClickHouse as the origin, through its HTTP interface.

mod parts;
mod request;
mod values;

use std::sync::atomic::{AtomicI64, Ordering};

use axum::http::HeaderName;
use foldhash::HashMap;
use panewise_model::{Duration, Timestamp};
use serde::Deserialize;

use self::values::{literal_text, unwrapped};
use crate::sql::{
    Cell, Column, Dialect, Flavor, Measure, Merge, Partial, Schema, Table, Zoning, name_parts,
    texts,
};
use crate::tables::{Changes, Comparable, Literal, Result, Source, State, unusable};
use crate::{Connection, Upstream};

/// A little less than the default of `max_query_size`.
const USUAL_QUERY_BYTES: usize = 250_000;
const NULL: &str = "ᴺᵁᴸᴸ";
const VIRTUAL_COLUMNS: &str = "_part _part_index _part_uuid _part_offset _part_starting_offset \
    _part_data_version _partition_id _partition_value _block_number _block_offset _disk_name \
    _sample_factor _row_exists _table _database";
/// For a server whose catalog does not say which functions are deterministic.
const PURE_NAMES: &str = "^(to[A-Z]|JSON|simpleJSON|position|multi[ISM]|bit[A-Z]|map[CKV]|\
    (if|ifNull|isNull|isNotNull|assumeNotNull|lower|upper|concat|length|empty|notEmpty|has|hasToken|\
    match|startsWith|endsWith|splitByChar|replaceAll|round|floor|ceil|abs|intDiv|dateTrunc|\
    DATE_TRUNC|fromUnixTimestamp|cityHash64|domain|path)$)";

pub struct ClickHouse {
    pub upstream: Upstream,
    skew_micros: AtomicI64,
}

/// An error after the first rows is one more member, or breaks the syntax.
#[derive(Deserialize)]
struct Reply {
    data: Vec<Vec<String>>,
    rows: usize,
    exception: Option<String>,
}

impl ClickHouse {
    pub fn new(mut connection: Connection) -> Result<Self> {
        let harmless = ["x-clickhouse-format", "x-clickhouse-query-id"];
        connection.identity.harmless.extend(harmless.map(HeaderName::from_static));
        Ok(Self { upstream: Upstream::new(connection, "/ping")?, skew_micros: 0.into() })
    }
}

/// The setting that a long statement needs. A user who may not change it gets an error.
fn size_param(sql: &str) -> Option<(String, String)> {
    (sql.len() > USUAL_QUERY_BYTES)
        .then(|| ("max_query_size".to_owned(), (sql.len() + 1_024).to_string()))
}

/// A test of a system table's `database`, and of its column that names the table.
fn is_of(source: &Source, name_column: &str) -> Result<String> {
    let mut parts = name_parts(&source.table, Flavor::ClickHouse)?
        .into_iter()
        .rev()
        .map(|it| literal_text(&it));
    let (table, database) = (parts.next().unwrap_or_default(), parts.next());
    Ok(format!(
        "database = {} AND {name_column} = {table}",
        database.as_deref().unwrap_or("currentDatabase()")
    ))
}

impl Dialect for ClickHouse {
    type Watch = parts::Watch;
    const FLAVOR: Flavor = Flavor::ClickHouse;

    async fn select(&self, sql: &str) -> Result<Table> {
        let path =
            size_param(sql).map_or("/".to_owned(), |(name, value)| format!("/?{name}={value}"));
        let body = ("text/plain", format!("{sql}\nFORMAT JSONCompactStrings"));
        let reply = self.upstream.send_own(self.upstream.term(), &path, Some(body)).await?;
        let Reply { data, rows, exception } = serde_json::from_slice(&reply).map_err(unusable)?;
        if exception.is_some() || rows != data.len() {
            return Err(unusable(exception.unwrap_or_else(|| "it lacks rows".to_owned())));
        }
        let values =
            |row: Vec<String>| row.into_iter().map(|text| (text != NULL).then_some(text)).collect();
        Ok(data.into_iter().map(values).collect())
    }

    async fn describe(&self, sql: &str) -> Result<Vec<Column>> {
        let table = self.select(&format!("DESCRIBE ({sql}\n)")).await?;
        let column = |[name, type_name]: [&str; 2]| Column {
            name: name.to_owned(),
            type_name: type_name.to_owned(),
            class: values::class(type_name),
        };
        Ok(table.iter().map(|row| column(texts(row))).collect())
    }

    async fn schema(&self, source: &Source) -> Result<Schema> {
        let sql = format!(
            "SELECT name, type, default_kind, timezone() FROM system.columns WHERE {}",
            is_of(source, "table")?
        );
        let time = name_parts(&source.time, Flavor::ClickHouse)?.concat();
        let computed = VIRTUAL_COLUMNS.split_whitespace().map(str::to_owned).collect();
        let (columns, comparable) = Default::default();
        let mut schema = Schema { columns, comparable, computed, is_utc: false };
        for [name, type_name, kind, zone] in self.select(&sql).await?.iter().map(|row| texts(row)) {
            if matches!(kind, "ALIAS" | "EPHEMERAL") {
                schema.computed.push(name.to_owned());
                continue;
            }
            let is_time = unwrapped(type_name).starts_with("DateTime");
            schema.columns.insert(name.to_owned(), is_time.then_some(Zoning::Universal));
            schema.comparable.extend(values::comparable(type_name).map(|it| (name.to_owned(), it)));
            if name == time {
                let zones = [zone, type_name.split('\'').nth(1).unwrap_or(zone)];
                schema.is_utc = zones.iter().all(|zone| matches!(*zone, "UTC" | "Etc/UTC"));
            }
        }
        Ok(schema)
    }

    async fn functions(&self, names: &[String]) -> Result<HashMap<String, bool>> {
        let sql = format!(
            "SELECT lower(name), match(name, '{PURE_NAMES}'), COLUMNS('^deterministic$') FROM system.functions \
             WHERE has(splitByChar(' ', {}), lower(name)) AND NOT is_aggregate AND origin = 'System' \
               AND name NOT IN ('arrayJoin', 'unnest', 'untuple', 'grouping')",
            literal_text(&names.join(" "))
        );
        let table = self.select(&sql).await?;
        let is_pure =
            |row: &Vec<Option<String>>| row.last().and_then(Option::as_deref) == Some("1");
        Ok(table.iter().map(|row| (texts::<1>(row)[0].to_owned(), is_pure(row))).collect())
    }

    async fn changes(&self, source: &Source, watch: &mut Self::Watch) -> Result<Changes> {
        watch.poll(self, source).await
    }

    fn skew(&self) -> Duration {
        Duration::from_micros(self.skew_micros.load(Ordering::Relaxed))
    }

    fn instant(time: Timestamp) -> String {
        format!("toDateTime({})", time.millis() / 1_000)
    }

    fn slot(time: &str, width_secs: i64) -> String {
        format!("intDiv(toUnixTimestamp({time}), {width_secs})")
    }

    /// A suspect change only adds or removes rows.
    fn mark(time: &str) -> String {
        format!("cityHash64({time})")
    }

    fn aggregate(name: &str, input: &str, condition: Option<&str>) -> String {
        condition.map_or(format!("{name}({input})"), |test| format!("{name}If({input}, {test})"))
    }

    fn exported(name: &str, partial: &Partial) -> Option<String> {
        values::exported(name, partial)
    }

    fn key_text(kind: Comparable, value: &Literal) -> Option<String> {
        values::key_text(kind, value)
    }

    fn literal<'a>(columns: impl Iterator<Item = (&'a Partial, Vec<Cell<'a>>)>) -> String {
        values::literal(columns)
    }

    fn sketch(measure: &Measure) -> Option<(String, String)> {
        Some(values::sketch(measure))
    }

    fn read_sketch(merge: Merge, text: &str) -> Option<State> {
        values::read_sketch(merge, text)
    }
}

impl crate::tables::Probed for ClickHouse {
    async fn health(&self) -> crate::Health {
        self.upstream.health().await
    }
}
