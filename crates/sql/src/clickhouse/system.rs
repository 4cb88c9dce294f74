//! The system tables, written out as rows of constants.

use panewise_engine::TableDefinition;

use super::DATABASE;
use super::definition::COMMENT;
use super::settings::{Effect, KNOWN};
use super::translate::Catalog;
use super::types::Type;
use crate::Error;
use crate::syntax::text_literal;

pub const DESCRIBE: &str = "SELECT name, type, default_kind AS default_type, default_expression, \
    comment, compression_codec AS codec_expression, '' AS ttl_expression FROM system.columns \
    WHERE database = {database:String} AND table = {table:String} ORDER BY position";

pub const EXISTS: &str = "SELECT count() > 0 AS result FROM system.tables \
    WHERE database = {database:String} AND name = {table:String}";

/// Each table's columns; one that names no type is a String.
const TABLES: [(&str, &str); 5] = [
    (
        "columns",
        "database table name type position:UInt64 default_kind default_expression comment compression_codec",
    ),
    ("databases", "name engine comment"),
    ("one", "dummy:UInt8"),
    ("settings", "name value changed:UInt8 readonly:UInt8"),
    ("tables", "database name engine is_temporary:UInt8 comment"),
];

fn columns_of(listed: &str) -> impl Iterator<Item = (&str, &str)> {
    listed.split(' ').map(|column| column.split_once(':').unwrap_or((column, "String")))
}

/// A query that gives the rows, and their columns.
pub fn table(name: &str, catalog: Catalog<'_>) -> Result<(String, Vec<(String, Type)>), Error> {
    let unknown = || Error::UnknownTable(format!("system.{name}"));
    let (_, listed) = TABLES.iter().find(|(known, _)| *known == name).ok_or_else(unknown)?;
    let columns = columns_of(listed).map(|(name, ty)| Ok((name.to_owned(), Type::parse(ty)?)));
    let columns = columns.collect::<Result<Vec<_>, Error>>()?;
    let mut rows = Vec::new();
    let mut add = |row: &[&str]| {
        rows.push(format!(
            "({})",
            Vec::from_iter(row.iter().map(|text| text_literal(text))).join(", ")
        ));
    };
    match name {
        "one" => add(&["0"]),
        "databases" => [DATABASE, "system"].iter().for_each(|name| add(&[name, "Atomic", ""])),
        "settings" => {
            for (name, default, effect) in KNOWN {
                add(&[name, default, "0", if effect == Effect::Fixed { "1" } else { "0" }]);
            }
        }
        "tables" => {
            catalog
                .tables()
                .iter()
                .for_each(|(name, _)| add(&[DATABASE, name, "MergeTree", "0", ""]));
            TABLES.iter().for_each(|(name, _)| add(&["system", name, "System", "0", ""]));
        }
        _ => {
            for (table, TableDefinition { schema, .. }) in catalog.tables() {
                for (field, position) in schema.fields().iter().zip(1_u32..) {
                    let (ty, position) = (Type::of(field)?.to_string(), position.to_string());
                    let comment = field.metadata().get(COMMENT).map_or("", String::as_str);
                    add(&[DATABASE, &table, field.name(), &ty, &position, "", "", comment, ""]);
                }
            }
            for (table, listed) in TABLES {
                for ((name, ty), position) in columns_of(listed).zip(1_u32..) {
                    add(&["system", table, name, ty, &position.to_string(), "", "", "", ""]);
                }
            }
        }
    }
    let outputs = columns.iter().enumerate().map(|(at, (_, ty))| {
        format!("arrow_cast(column{}, '{}') AS \"#{at}\"", at + 1, ty.kind.arrow())
    });
    let (outputs, rows) = (Vec::from_iter(outputs).join(", "), rows.join(", "));
    Ok((format!("SELECT {outputs} FROM (VALUES {rows}) AS \"#rows\""), columns))
}
