//! `ALTER TABLE … ADD PARTITION` and `DROP PARTITION`.

use panewise_engine::{Engine, Partition};

use super::insert::column;
use crate::Error;
use crate::conform::Refusal;
use crate::resolver::Resolver;
use crate::syntax::{PartitionName, folded};

pub fn alter_partition(
    engine: &Engine,
    (table, name): (&str, &PartitionName),
    (adds, is_lenient): (bool, bool),
    resolver: &Resolver<'_>,
) -> Result<(), Error> {
    let partition = named(engine, table, name, resolver)?;
    let refusal = |state| Err(Error::Invalid(format!("partition {partition} of {table} {state}")));
    match (adds, engine.partitions(table)?.contains(&partition)) {
        (true, false) => Ok(engine.add_partition(table, partition)?),
        (false, true) => Ok(engine.drop_partition(table, partition)?),
        _ if is_lenient => Ok(()),
        (true, true) => refusal("already exists"),
        (false, false) => refusal("does not exist"),
    }
}

/// The one that a row with the value would lie in.
fn named(
    engine: &Engine,
    table: &str,
    name: &PartitionName,
    resolver: &Resolver<'_>,
) -> Result<Partition, Error> {
    let definition = engine.table(table).ok_or_else(|| Error::UnknownTable(table.to_owned()))?;
    let unpartitioned = || Error::Invalid(format!("{table} is not partitioned"));
    let field = definition.schema.field(definition.partition_column().ok_or_else(unpartitioned)?);
    if name.column.as_ref().is_some_and(|column| folded(column) != *field.name()) {
        return Err(Error::Invalid(format!("{table} is partitioned by {}", field.name())));
    }
    let value = column(std::iter::once(&*name.value), field, resolver);
    let value = value.map_err(|Refusal(_, cause)| Error::Invalid(cause))?;
    definition.partition_of(&value).map_err(Error::Invalid)
}
