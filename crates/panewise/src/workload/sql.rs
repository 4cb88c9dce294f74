//! A workload's tables and SQL queries.

use std::sync::Arc;

use panewise_engine::TableDefinition;
use panewise_model::Aggregation;
use panewise_model::workload::{self, DeclaredQuery, Table};
use panewise_sql::arrow::datatypes::{DataType, Field, Schema, TimeUnit};
use panewise_sql::{Dialect, Error, type_name};

use super::Tables;
use super::mistake::{Mistake, Place};

const TYPES: &str = "the types are timestamp, timestamptz, date, string, boolean, int8 to int64, \
                     uint8 to uint64, float32, float64 and decimal(precision, scale)";

pub fn dialect(query: &DeclaredQuery) -> Dialect {
    match query.dialect.unwrap_or_default() {
        workload::Dialect::Postgres => Dialect::Postgres,
        workload::Dialect::ClickHouse => Dialect::ClickHouse,
    }
}

pub fn sql_query(query: &DeclaredQuery) -> Option<panewise_sql::Declared> {
    let accuracy = query.accuracy.map(|target| target.0);
    Some(panewise_sql::Declared { sql: query.sql.clone()?, dialect: dialect(query), accuracy })
}

pub(super) fn leaves(query: &DeclaredQuery, tables: &Tables) -> Result<Vec<Aggregation>, String> {
    let (sql, accuracy) =
        (query.sql.as_deref().unwrap_or_default(), query.accuracy.map(|target| target.0));
    panewise_sql::readers(sql, dialect(query), tables, accuracy).map_err(|error| match error {
        Error::UnknownTable(_) => format!("{error}: declare it under `tables`"),
        _ => error.to_string(),
    })
}

/// Each declared table. One that exists keeps what it has, and gains the columns that it lacks.
pub(super) fn tables(declared: &[Table], existing: &Tables) -> Result<Tables, Mistake> {
    let mut tables = Tables::new();
    for (position, table) in declared.iter().enumerate() {
        let mistake = |(key, problem)| {
            Mistake::new(Place::Table(position, key), format!("table `{}`: {problem}", table.name))
        };
        if table.name.is_empty() || tables.iter().any(|(name, _)| *name == table.name) {
            return Err(mistake(("name", "each table needs a name of its own".to_owned())));
        }
        let stored = existing.iter().find(|(name, _)| *name == table.name);
        let definition =
            define(table, stored.map(|(_, definition)| definition)).map_err(mistake)?;
        tables.push((table.name.clone(), definition));
    }
    Ok(tables)
}

/// An error comes with the key that it is about.
fn define(
    table: &Table,
    stored: Option<&TableDefinition>,
) -> Result<TableDefinition, (&'static str, String)> {
    let mut fields: Vec<Field> = stored
        .iter()
        .flat_map(|stored| stored.schema.fields())
        .map(|field| (**field).clone())
        .collect();
    for (name, text) in &table.columns {
        let data_type = parse_type(text)
            .ok_or_else(|| ("columns", format!("column `{name}` cannot be `{text}`: {TYPES}")))?;
        match fields
            .iter()
            .find(|field| field.name() == name)
            .map(|field| type_name(field.data_type()))
        {
            None => fields.push(Field::new(name, data_type, true)),
            Some(held) if held == type_name(&data_type) => {}
            Some(held) => {
                return Err(("columns", format!("column `{name}` already exists as {held}")));
            }
        }
    }
    if let Some(unknown) = table
        .statistics
        .distinct
        .keys()
        .find(|name| fields.iter().all(|field| field.name() != *name))
    {
        return Err(("statistics", format!("`{unknown}` is not one of its columns")));
    }
    let first =
        |wanted: fn(&DataType) -> bool| fields.iter().position(|field| wanted(field.data_type()));
    let time_column =
        match (&table.time_column, stored) {
            (Some(name), _) => {
                Some(fields.iter().position(|field| field.name() == name).ok_or_else(|| {
                    ("time_column", format!("`{name}` is not one of its columns"))
                })?)
            }
            (None, Some(stored)) => stored.time_column,
            (None, None) => first(|kind| matches!(kind, DataType::Timestamp(..)))
                .or(first(DataType::is_temporal)),
        };
    if stored.is_some_and(|stored| stored.time_column != time_column) {
        return Err(("time_column", "it already exists with another time column".to_owned()));
    }
    time_column.into_iter().for_each(|position| fields[position].set_nullable(false));
    let retention = stored.and_then(|stored| stored.retention);
    let definition = TableDefinition {
        schema: Arc::new(Schema::new(fields)),
        time_column,
        retention,
        changes: Default::default(),
    };
    definition.check().map(|()| definition).map_err(|problem| ("name", problem))
}

pub fn parse_type(text: &str) -> Option<DataType> {
    use DataType::*;
    let text = text.to_lowercase().replace(' ', "");
    if let Some(digits) = text.strip_prefix("decimal(").and_then(|rest| rest.strip_suffix(')')) {
        let (precision, scale) = digits.split_once(',').unwrap_or((digits, "0"));
        let (precision, scale): (u8, u8) = (precision.parse().ok()?, scale.parse().ok()?);
        return ((1..=38).contains(&precision) && scale <= precision)
            .then_some(Decimal128(precision, scale as i8));
    }
    let [plain, zoned] =
        [None, Some("UTC".into())].map(|zone| Timestamp(TimeUnit::Microsecond, zone));
    let types = [
        plain, zoned, Date32, Utf8, Boolean, Int8, Int16, Int32, Int64, UInt8, UInt16, UInt32,
        UInt64, Float32, Float64,
    ];
    let name = match text.as_str() {
        "text" => "string",
        "bool" => "boolean",
        "int" | "integer" | "bigint" => "int64",
        "float" | "double" => "float64",
        name => name,
    };
    types.into_iter().find(|data_type| type_name(data_type) == name)
}
