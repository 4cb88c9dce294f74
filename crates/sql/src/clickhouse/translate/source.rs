//! `FROM`: tables, subqueries and joins.

use datafusion::arrow::datatypes::DataType;
use panewise_engine::TableDefinition;

use super::Translator;
use super::cast::unified;
use super::compare::compare;
use super::condition::{balanced, condition};
use super::expression::Level;
use super::names::Aliases;
use super::select::{Relation, Surroundings, order_by};
use super::value::{Form, Value, as_kind};
use crate::Error;
use crate::clickhouse::run::own_name;
use crate::clickhouse::syntax::{Join, Sort, Source, Table, TableName};
use crate::clickhouse::types::{Kind, Type};
use crate::clickhouse::{DATABASE, system};
use crate::syntax::quoted_name;

/// The rows that a `SELECT` starts from.
#[derive(Default)]
pub struct Scope {
    /// What follows `FROM`; empty for the one row of a query without it.
    pub sql: String,
    pub columns: Vec<Column>,
    /// How a subquery sorted them. ClickHouse keeps that order, and DataFusion must be told to.
    pub order: Vec<Sort<Value>>,
    time: Option<String>,
}

pub struct Column {
    /// The alias and the name of its table. Aliases and common table expressions have no database.
    pub tables: Vec<TableName>,
    pub name: String,
    pub value: Value,
    /// Not so for the second of two columns that `USING` joins.
    pub in_star: bool,
}

impl Scope {
    /// A bare name means the leftmost column that has it.
    pub fn find(&self, table: Option<&TableName>, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| column.name == name && column.is_of(table))
    }

    pub fn arrival_order(&self) -> String {
        self.time.as_ref().map_or_else(|| order_by(&self.order), |time| format!(" ORDER BY {time}"))
    }

    fn add(&mut self, name: &str, value: Value) {
        self.columns.push(Column {
            tables: Vec::new(),
            name: name.to_owned(),
            value,
            in_star: true,
        });
    }
}

impl Column {
    pub fn is_of(&self, table: Option<&TableName>) -> bool {
        table.is_none_or(|TableName { database, name }| {
            let is_in_database = |own: &TableName| database.is_none() || own.database == *database;
            self.tables.iter().any(|own| own.name == *name && is_in_database(own))
        })
    }
}

impl Translator<'_> {
    pub(super) fn table(
        &mut self,
        table: &Table,
        surroundings: &Surroundings,
    ) -> Result<Scope, Error> {
        let Table { source, alias } = table;
        let mut names =
            Vec::from_iter(alias.clone().map(|name| TableName { database: None, name }));
        let mut scope = match source {
            Source::Query(query) => {
                self.query(query, surroundings).map(|rows| self.subquery(rows))?
            }
            Source::Numbers(bounds) => {
                let bounds = bounds.iter().map(|bound| self.constant_count(bound, surroundings));
                let (start, count) = match bounds.collect::<Result<Vec<_>, _>>()?[..] {
                    [count] => (0, count),
                    [start, count] => (start, count),
                    _ => return Err(Error::Invalid("numbers takes a start and a count".into())),
                };
                let number = as_kind("value", &Kind::UINT64);
                let range = format!("range({start}, {})", start.saturating_add(count));
                let sql = format!("SELECT {number} AS \"#0\" FROM {range}");
                let order = vec![Sort {
                    key: (0, Kind::UINT64.into()),
                    descending: false,
                    nulls_first: false,
                }];
                self.subquery(Relation {
                    sql,
                    columns: vec![("number".into(), Kind::UINT64.into())],
                    order,
                })
            }
            Source::Named(table) => {
                let common = surroundings.tables.iter().rfind(|(name, _)| *name == table.name);
                let implied = common.is_none().then(|| DATABASE.to_owned());
                let database = table.database.clone().or(implied);
                names.push(TableName { database, name: table.name.clone() });
                match (table.database.as_deref(), common) {
                    (None, Some((_, relation))) => self.subquery(Relation::clone(relation)),
                    (Some("system"), _) => {
                        let (sql, columns) = system::table(&table.name, self.catalog)?;
                        self.subquery(Relation { sql, columns, order: Vec::new() })
                    }
                    _ => {
                        let name = own_name(table)?;
                        let unknown = || Error::UnknownTable(name.to_owned());
                        self.stored(name, &self.catalog.table(name).ok_or_else(unknown)?)?
                    }
                }
            }
        };
        scope.columns.iter_mut().for_each(|column| column.tables.clone_from(&names));
        self.spend(scope.columns.len(), &scope.sql)?;
        Ok(scope)
    }

    pub(super) fn subquery(&mut self, Relation { sql, columns, order }: Relation) -> Scope {
        let alias = self.table_alias();
        let read = |at: usize, ty: &Type| Value::new(format!("{alias}.\"#{at}\""), ty.clone());
        let order = order.iter().map(|sort| sort.with_key(read(sort.key.0, &sort.key.1))).collect();
        let mut scope = Scope { sql: format!("({sql}) AS {alias}"), order, ..Scope::default() };
        for (at, (name, ty)) in columns.iter().enumerate() {
            scope.add(name, read(at, ty));
        }
        scope
    }

    fn stored(&mut self, name: &str, table: &TableDefinition) -> Result<Scope, Error> {
        let alias = self.table_alias();
        let mut scope =
            Scope { sql: format!("{} AS {alias}", quoted_name(name)), ..Scope::default() };
        for field in table.schema.fields() {
            let ty = Type { low_cardinality: false, ..Type::of(field)? };
            let mut text = format!("{alias}.{}", quoted_name(field.name()));
            if matches!(field.data_type(), DataType::Timestamp(_, Some(zone)) if !matches!(&**zone, "UTC" | "+00:00"))
            {
                text = as_kind(&text, &ty.kind);
            }
            let form = if ty.kind.is_float() { Form::Stored } else { Form::Plain };
            let value = Value::new(text, ty).with_form(form);
            scope.add(field.name(), if field.is_nullable() { value.or_default() } else { value });
        }
        scope.time = table.time_column.map(|at| scope.columns[at].value.text.clone());
        Ok(scope)
    }

    pub(super) fn join(
        &mut self,
        left: Scope,
        join: &Join,
        aliases: &Aliases<'_>,
        surroundings: &Surroundings,
    ) -> Result<Scope, Error> {
        let Join { table, keeps_left, keeps_right, on, using } = join;
        let (right, zone) = (self.table(table, surroundings)?, self.settings.zone);
        let split = left.columns.len();
        let pairs = using.iter().map(|name| {
            let pair = left.find(None, name).zip(right.find(None, name).map(|at| split + at));
            pair.ok_or_else(|| Error::Invalid(format!("USING names {name}, which a side lacks")))
        });
        let pairs = pairs.collect::<Result<Vec<_>, _>>()?;
        let columns = left.columns.into_iter().chain(right.columns).collect();
        let mut scope = Scope { columns, ..Scope::default() };
        let (mut conditions, mut shared) = (Vec::new(), Vec::new());
        for (first, second) in pairs {
            scope.columns[second].in_star = false;
            let (a, b) = (&scope.columns[first].value, &scope.columns[second].value);
            conditions.push(compare(a, "=", b, zone)?.text);
            let (mut texts, kind) = unified(&[a, b], zone)?;
            let text = if *keeps_right {
                format!("coalesce({})", texts.join(", "))
            } else {
                texts.remove(0)
            };
            let value = Value::new(text, kind.or_null(a.ty.nullable || b.ty.nullable));
            let name = scope.columns[first].name.clone();
            shared.push(Column { tables: Vec::new(), name, value, in_star: true });
            scope.columns[first].in_star = false;
        }
        if let Some(on) = on {
            let on = self.resolve(on, aliases, &scope)?;
            let level = &mut Level { scope: &scope, surroundings, groups: None };
            conditions.push(condition(&self.value(&on, level)?)?);
        }
        // Where a row has no match, ClickHouse fills in defaults rather than NULL.
        for (at, column) in scope.columns.iter_mut().enumerate() {
            let may_lack = if at < split { keeps_right } else { keeps_left };
            if *may_lack {
                let ty = column
                    .value
                    .kind()
                    .clone()
                    .or_null(column.value.ty.nullable || self.settings.join_uses_nulls);
                column.value = Value::new(column.value.sql(), ty).or_default();
            }
        }
        scope.columns.splice(..0, shared);
        let kind = match (keeps_left, keeps_right) {
            _ if conditions.is_empty() => "CROSS",
            (true, true) => "FULL",
            (true, false) => "LEFT",
            (false, true) => "RIGHT",
            (false, false) => "INNER",
        };
        scope.sql = format!("{} {kind} JOIN {}", left.sql, right.sql);
        if !conditions.is_empty() {
            scope.sql += &format!(" ON {}", balanced(&conditions, "AND"));
        }
        Ok(scope)
    }
}
