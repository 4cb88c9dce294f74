//! `CREATE TABLE`, `ALTER TABLE` and `DROP TABLE`.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::sql::sqlparser::ast::helpers::stmt_create_table::CreateTableBuilder;
use datafusion::sql::sqlparser::ast::{
    self, AlterTable, AlterTableOperation, CharacterLength, ColumnDef, ColumnOption,
    ColumnOptionDef, CreateTable, CreateTableOptions, ObjectName,
};
use panewise_engine::{Changes, Engine, Partitioning, TableDefinition, TableError};

use super::Setting;
use crate::Error;
use crate::conform::MAX_LENGTH;
use crate::resolver::Resolver;

pub fn create_table(
    engine: &Engine,
    create: CreateTable,
    resolver: &Resolver<'_>,
) -> Result<(), Error> {
    if let Some(constraint) = create.constraints.first() {
        return Err(Error::unsupported(format!("the constraint {constraint}")));
    }
    // Whatever else the statement has, now or in a later parser, makes it differ from this one.
    let honoured = CreateTableBuilder::new(create.name.clone())
        .if_not_exists(create.if_not_exists)
        .columns(create.columns.clone())
        .table_options(create.table_options.clone());
    let hive_formats = create.hive_formats.clone().filter(|formats| *formats != Default::default());
    let create = CreateTable { hive_formats, ..create };
    if honoured.build() != create {
        return Err(Error::unsupported("CREATE TABLE with more than columns and WITH options"));
    }
    let fields = create.columns.into_iter().map(|column| field(column, resolver));
    let mut fields = fields.collect::<Result<Vec<_>, _>>()?;

    let first = |wanted: fn(&DataType) -> bool| fields.iter().position(|f| wanted(f.data_type()));
    let timestamp = first(|kind| matches!(kind, DataType::Timestamp(..)));
    let mut time_column = timestamp.or_else(|| first(|kind| *kind == DataType::Date32));
    let (mut retention, mut changes) = (None, Changes::default());
    let options = match create.table_options {
        CreateTableOptions::None => Vec::new(),
        CreateTableOptions::With(options) => options,
        other => return Err(Error::unsupported(other)),
    };
    for option in options {
        let setting = Setting::of(option)?;
        let Setting { key, text, is_null } = &setting;
        let column = |name: &str| {
            let position = fields.iter().position(|field| field.name() == name);
            position.ok_or_else(|| Error::Invalid(format!("the {key} {name} is not a column")))
        };
        match key.as_str() {
            "time_column" if *is_null => time_column = None,
            "time_column" => time_column = Some(column(text)?),
            "retention" => retention = Some(setting.duration()?),
            "changelog_ttl" => changes.changelog_ttl = setting.duration()?,
            "unique_key" => {
                let columns = text.split(',').map(|name| column(name.trim()));
                changes.unique_key = columns.collect::<Result<_, _>>()?;
            }
            "partition" | "partition_by" if changes.partitioning != Partitioning::None => {
                return Err(Error::Invalid("a table has either partition or partition_by".into()));
            }
            "partition" => changes.partitioning = Partitioning::Time(setting.period()?),
            "partition_by" => changes.partitioning = Partitioning::List(column(text)?),
            _ => return Err(setting.unknown()),
        }
    }
    for position in time_column.iter().chain(&changes.unique_key) {
        fields[*position].set_nullable(false);
    }
    let definition =
        TableDefinition { schema: Arc::new(Schema::new(fields)), time_column, retention, changes };
    match engine.create_table(&resolver.table_name(create.name)?, definition) {
        Err(TableError::Exists(_)) if create.if_not_exists => Ok(()),
        outcome => Ok(outcome?),
    }
}

fn field(column: ColumnDef, resolver: &Resolver<'_>) -> Result<Field, Error> {
    let ColumnDef { name, data_type, options } = &column;
    for ColumnOptionDef { name: _, option } in options {
        if !matches!(option, ColumnOption::Null | ColumnOption::NotNull) {
            return Err(Error::unsupported(format!("{option} on column {name}")));
        }
    }
    let most = match data_type {
        ast::DataType::Varchar(Some(length))
        | ast::DataType::CharacterVarying(Some(length))
        | ast::DataType::Char(Some(length))
        | ast::DataType::Character(Some(length)) => match length {
            CharacterLength::IntegerLength { length, unit: None } => Some(length.to_string()),
            _ => return Err(Error::unsupported(format!("the type {data_type}"))),
        },
        _ => None,
    };
    let planned = resolver.planner().build_schema(vec![column])?;
    let field = planned.field(0).clone();
    let kind = match field.data_type() {
        DataType::Timestamp(unit, Some(_)) => DataType::Timestamp(*unit, Some("UTC".into())),
        other => other.clone(),
    };
    let metadata = most.map(|most| (MAX_LENGTH.to_owned(), most));
    Ok(field.with_data_type(kind).with_metadata(metadata.into_iter().collect()))
}

pub fn alter_table(
    engine: &Engine,
    alter: AlterTable,
    resolver: &Resolver<'_>,
) -> Result<(), Error> {
    let AlterTable {
        name,
        if_exists,
        only: _,
        operations,
        location: None,
        on_cluster: None,
        table_type: None,
        end_token: _,
    } = alter
    else {
        return Err(Error::unsupported("this form of ALTER TABLE"));
    };
    let Ok(
        [
            AlterTableOperation::AddColumn {
                column_keyword: _,
                if_not_exists,
                column_def,
                column_position: None,
            },
        ],
    ) = <[_; 1]>::try_from(operations)
    else {
        return Err(Error::unsupported("ALTER TABLE with anything but one ADD COLUMN"));
    };
    let (name, column) = (resolver.table_name(name)?, field(column_def, resolver)?);
    match engine.table(&name) {
        None if if_exists => Ok(()),
        Some(table) if if_not_exists && table.schema.index_of(column.name()).is_ok() => Ok(()),
        _ => Ok(engine.add_column(&name, column)?),
    }
}

pub fn drop_tables(
    engine: &Engine,
    names: Vec<ObjectName>,
    if_exists: bool,
    resolver: &Resolver<'_>,
) -> Result<(), Error> {
    let names = names.into_iter().map(|name| resolver.table_name(name));
    let names = names.collect::<Result<Vec<_>, _>>()?;
    if let Some(missing) = names.iter().find(|name| !if_exists && engine.table(name).is_none()) {
        return Err(Error::UnknownTable(missing.clone()));
    }
    names.iter().try_for_each(|name| match engine.drop_table(name) {
        Err(TableError::Unknown(_)) => Ok(()),
        outcome => Ok(outcome?),
    })
}
