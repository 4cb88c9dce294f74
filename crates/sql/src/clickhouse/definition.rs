//! Statements that create and change tables.

use std::sync::Arc;

use datafusion::arrow::datatypes::{Field, Schema};
use panewise_engine::{Engine, TableDefinition, TableError};

use super::syntax::{ColumnDefinition, Expr};
use super::types::Kind;
use crate::Error;

/// Field metadata.
pub const COMMENT: &str = "clickhouse.comment";

pub fn create_table(
    engine: &Engine,
    name: &str,
    columns: &[ColumnDefinition],
    keys: &[Expr],
    if_not_exists: bool,
) -> Result<(), Error> {
    let fields = columns.iter().map(field).collect::<Result<Vec<_>, _>>()?;
    let schema = Arc::new(Schema::new(fields));
    let definition = TableDefinition {
        schema,
        time_column: time_column(columns, keys)?,
        retention: None,
        changes: Default::default(),
    };
    match engine.create_table(name, definition) {
        Err(TableError::Exists(_)) if if_not_exists => Ok(()),
        outcome => Ok(outcome?),
    }
}

/// Earlier rows hold NULL, which this dialect reads as the default if the type is not Nullable.
pub fn add_column(
    engine: &Engine,
    table: &str,
    column: &ColumnDefinition,
    if_not_exists: bool,
) -> Result<(), Error> {
    let exists =
        engine.table(table).is_some_and(|table| table.schema.index_of(&column.name).is_ok());
    if exists && if_not_exists {
        return Ok(());
    }
    Ok(engine.add_column(table, field(column)?.with_nullable(true))?)
}

fn field(ColumnDefinition { name, ty, comment }: &ColumnDefinition) -> Result<Field, Error> {
    if matches!(ty.kind, Kind::Nothing | Kind::Array(_) | Kind::Tuple(_)) {
        return Err(Error::unsupported(format!("the type {ty}, for the column {name},")));
    }
    let mut field = ty.field(name);
    field.metadata_mut().extend(comment.clone().map(|comment| (COMMENT.to_owned(), comment)));
    Ok(field)
}

/// Prefers a time to a date, then a column of the sorting or partition key, then the first.
fn time_column(columns: &[ColumnDefinition], keys: &[Expr]) -> Result<Option<usize>, Error> {
    let (mut in_keys, mut pending) = (Vec::new(), Vec::from_iter(keys));
    while let Some(expr) = pending.pop() {
        if let Expr::Name(_, name) = expr {
            let column = columns.iter().position(|column| column.name == *name);
            let unknown = || Error::Invalid(format!("the key names {name}, which is no column"));
            in_keys.push(column.ok_or_else(unknown)?);
        }
        pending.extend(expr.children());
    }
    let usable =
        columns.iter().enumerate().filter(|(_, c)| c.ty.kind.is_temporal() && !c.ty.nullable);
    let best = usable.min_by_key(|(at, column)| {
        (matches!(column.ty.kind, Kind::Date { .. }), !in_keys.contains(at))
    });
    Ok(best.map(|(at, _)| at))
}
