//! Queries and their clauses.

use std::rc::Rc;

use super::cast::{cast, supertype};
use super::condition::{balanced, condition};
use super::expression::{Groups, Level, aggregates};
use super::names::Aliases;
use super::source::Scope;
use super::value::Value;
use super::{Translator, joined};
use crate::Error;
use crate::clickhouse::syntax::{
    Expr, Item, Limit, Literal, Query, Select, Sort, TableName, Union, With,
};
use crate::clickhouse::types::Type;

/// A translated query. Its SQL names the columns `#0`, `#1`, …, and may add some to sort by.
#[derive(Clone)]
pub struct Relation {
    pub sql: String,
    pub columns: Vec<(String, Type)>,
    pub order: Vec<Sort<(usize, Type)>>,
}

/// What the `WITH` clauses around a query define.
#[derive(Clone, Default)]
pub struct Surroundings {
    pub tables: Vec<(String, Rc<Relation>)>,
    values: Vec<(String, Expr)>,
}

/// NaN sorts between the numbers and NULL, whichever the direction.
pub fn order_by(sorts: &[Sort<Value>]) -> String {
    let keys = sorts.iter().map(|Sort { key, descending, nulls_first }| {
        let (text, direction) = (&key.text, if *descending { "DESC" } else { "ASC" });
        let (nulls, nan) = if *nulls_first { ("FIRST", "DESC") } else { ("LAST", "ASC") };
        let nan = key.kind().is_float().then(|| format!("isnan({text}) {nan} NULLS {nulls}, "));
        format!("{}{text} {direction} NULLS {nulls}", nan.unwrap_or_default())
    });
    clause(" ORDER BY ", joined(keys, ", "))
}

fn clause(keyword: &str, text: String) -> String {
    if text.is_empty() { text } else { format!("{keyword}{text}") }
}

fn numbered(columns: impl IntoIterator<Item = String>, prefix: &str) -> String {
    joined(
        columns.into_iter().enumerate().map(|(at, sql)| format!("{sql} AS \"#{prefix}{at}\"")),
        ", ",
    )
}

impl Translator<'_> {
    pub(super) fn query(&mut self, query: &Query, outer: &Surroundings) -> Result<Relation, Error> {
        let Query { first, unions } = query;
        let mut surroundings = outer.clone();
        let mut relation = self.select(first, &mut surroundings)?;
        if unions.is_empty() {
            return Ok(relation);
        }
        let mut columns = relation.columns.clone();
        let mut members = vec![("", self.subquery(relation))];
        for Union { distinct, select } in unions {
            relation = self.select(select, &mut surroundings.clone())?;
            if relation.columns.len() != columns.len() {
                return Err(Error::Invalid(
                    "the queries of a UNION differ in their columns".into(),
                ));
            }
            for ((_, ty), (_, other)) in columns.iter_mut().zip(&relation.columns) {
                *ty = supertype([&ty.kind, &other.kind])?.or_null(ty.nullable || other.nullable);
            }
            members
                .push((if *distinct { " UNION " } else { " UNION ALL " }, self.subquery(relation)));
        }
        let mut sql = String::new();
        for (operator, member) in members {
            let values = member.columns.iter().zip(&columns).map(|(column, (_, ty))| {
                cast(&column.value, &ty.kind, self.settings.zone).map(|value| value.sql())
            });
            let values = numbered(values.collect::<Result<Vec<_>, _>>()?, "");
            sql += &format!("{operator}SELECT {values} FROM {}", member.sql);
        }
        self.spend(1, &sql)?;
        Ok(Relation { sql, columns, order: Vec::new() })
    }

    /// Adds its `WITH` clause to the surroundings.
    fn select(
        &mut self,
        select: &Select,
        surroundings: &mut Surroundings,
    ) -> Result<Relation, Error> {
        let Select {
            with,
            distinct,
            items,
            from,
            joins,
            filters,
            group_by,
            group_by_all,
            having,
            order_by: sorts,
            limit_by,
            limit,
        } = select;
        for with in with {
            match with {
                With::Value(name, expr) => surroundings.values.push((name.clone(), expr.clone())),
                With::Table(name, query) => {
                    let relation = self.query(query, surroundings)?;
                    surroundings.tables.push((name.clone(), Rc::new(relation)));
                }
            }
        }
        let surroundings = &*surroundings;
        let aliases = &Aliases::of(select, &surroundings.values)?;
        let from = from.as_ref().map(|table| self.table(table, surroundings));
        let mut scope = from.transpose()?.unwrap_or_default();
        for join in joins {
            scope = self.join(scope, join, aliases, surroundings)?;
        }
        let scope = &scope;

        let (names, outputs): (Vec<_>, Vec<_>) =
            self.outputs(items, aliases, scope)?.into_iter().unzip();
        let mut resolved = |exprs: &mut dyn Iterator<Item = &Expr>, by_position| {
            let resolve = |expr: &Expr| match expr {
                Expr::Literal(Literal::Integer(position)) if by_position => {
                    let output = usize::try_from(position - 1).ok().and_then(|at| outputs.get(at));
                    output
                        .cloned()
                        .ok_or_else(|| Error::Invalid(format!("there is no column {position}")))
                }
                _ => self.resolve(expr, aliases, scope),
            };
            exprs.map(resolve).collect::<Result<Vec<_>, _>>()
        };
        let filters = resolved(&mut filters.iter(), false)?;
        let having = resolved(&mut having.iter(), false)?;
        let mut keys = resolved(&mut group_by.iter(), true)?;
        let sort_keys = resolved(&mut sorts.iter().map(|sort| &sort.key), true)?;
        let limit_keys = resolved(&mut limit_by.iter().flat_map(|(_, keys)| keys), true)?;
        if *group_by_all {
            keys.extend(outputs.iter().filter(|output| !aggregates(output)).cloned());
        }

        let level = &mut Level { scope, surroundings, groups: None };
        let mut source = clause(" FROM ", scope.sql.clone()) + &self.filter(&filters, level)?;
        if !keys.is_empty() || outputs.iter().chain(&having).chain(&sort_keys).any(aggregates) {
            let mut groups = Groups::default();
            for key in keys {
                let value = self.value(&key, level)?;
                groups.add_key(key, value);
            }
            level.groups = Some(groups);
        } else if !having.is_empty() {
            return Err(Error::unsupported("HAVING without aggregation"));
        }
        let mut values = self.values(&outputs, level)?;
        let columns: Vec<_> =
            names.into_iter().zip(values.iter().map(|value| value.ty.clone())).collect();
        let having = self.filter(&having, level)?;
        let mut order: Vec<_> = sorts
            .iter()
            .zip(self.values(&sort_keys, level)?)
            .map(|(sort, key)| sort.with_key(key))
            .collect();
        let limit_keys = self.values(&limit_keys, level)?;
        if let Some(Groups { columns, key_count, .. }) = level.groups.take() {
            let keys = clause(" GROUP BY ", joined((1..=key_count).map(|at| at.to_string()), ", "));
            let (columns, alias) = (numbered(columns, "g"), self.table_alias());
            source = format!(" FROM (SELECT {columns}{source}{keys}) AS {alias}{having}");
        } else if order.is_empty() {
            let is_output =
                |sort: &&Sort<Value>| values.iter().any(|value| value.text == sort.key.text);
            order.extend(
                scope.order.iter().take_while(|sort| !distinct || is_output(sort)).cloned(),
            );
        }

        let mut place = |key: &Value| {
            let known = values.iter().position(|value| value.text == key.text);
            values.extend(known.is_none().then(|| key.clone()));
            (known.unwrap_or(values.len() - 1), key.ty.clone())
        };
        let order: Vec<_> = order.iter().map(|sort| sort.with_key(place(&sort.key))).collect();
        let limit_keys: Vec<_> =
            limit_keys.iter().map(|key| format!("\"#{}\"", place(key).0)).collect();
        if *distinct && values.len() > columns.len() {
            return Err(Error::unsupported(
                "DISTINCT that is sorted or limited by what it does not select",
            ));
        }
        let read = |(at, ty): &(usize, Type)| Value::new(format!("\"#{at}\""), ty.clone());
        let sorting =
            order_by(&Vec::from_iter(order.iter().map(|sort| sort.with_key(read(&sort.key)))));
        let distinct = if *distinct { "DISTINCT " } else { "" };
        let mut sql =
            format!("SELECT {distinct}{}{source}", numbered(values.iter().map(Value::sql), ""));
        if let Some((limit, _)) = limit_by {
            let (count, offset) = self.limit(limit, surroundings)?;
            let rank =
                format!("row_number() OVER (PARTITION BY {}{sorting})", limit_keys.join(", "));
            let (first, last) = (offset, offset.saturating_add(count.unwrap_or(i64::MAX)));
            sql = format!(
                "SELECT * FROM (SELECT *, {rank} AS \"#rank\" FROM ({sql}) AS {}) AS {} \
                 WHERE \"#rank\" > {first} AND \"#rank\" <= {last}",
                self.table_alias(),
                self.table_alias()
            );
        }
        let (count, offset) = self.limit(limit, surroundings)?;
        sql += &sorting;
        sql.extend(count.map(|count| format!(" LIMIT {count}")));
        sql.extend((offset > 0).then(|| format!(" OFFSET {offset}")));
        self.spend(1, &sql)?;
        Ok(Relation { sql, columns, order })
    }

    /// Each result column's name and resolved expression.
    fn outputs(
        &mut self,
        items: &[Item],
        aliases: &Aliases<'_>,
        scope: &Scope,
    ) -> Result<Vec<(String, Expr)>, Error> {
        let needs_table = |table: &TableName, name: &str| {
            aliases.has(name) || scope.find(Some(table), name) != scope.find(None, name)
        };
        let mut outputs = Vec::new();
        for item in items {
            let (table, except) = match item {
                Item::Star { table, except } => (table.as_ref(), except),
                Item::Expr(expr) => {
                    outputs.push((
                        expr.column_name(&needs_table),
                        self.resolve(expr, aliases, scope)?,
                    ));
                    continue;
                }
            };
            let before = outputs.len();
            for (at, column) in scope.columns.iter().enumerate() {
                if column.is_of(table)
                    && (column.in_star || table.is_some())
                    && !except.contains(&column.name)
                {
                    let hidden = scope.find(None, &column.name) != Some(at);
                    let table =
                        column.tables.first().filter(|_| hidden).map(|it| format!("{}.", it.name));
                    outputs.push((table.unwrap_or_default() + &column.name, Expr::Column(at)));
                }
            }
            self.spend(scope.columns.len(), "")?;
            if outputs.len() == before {
                return Err(Error::Invalid("the asterisk stands for no column".into()));
            }
        }
        Ok(outputs)
    }

    fn filter(&mut self, filters: &[Expr], level: &mut Level<'_>) -> Result<String, Error> {
        let conditions =
            self.values(filters, level)?.iter().map(condition).collect::<Result<Vec<_>, _>>()?;
        Ok(clause(" WHERE ", balanced(&conditions, "AND")))
    }

    fn limit(
        &mut self,
        Limit { count, offset }: &Limit,
        surroundings: &Surroundings,
    ) -> Result<(Option<i64>, i64), Error> {
        let [count, offset] = [count, offset]
            .map(|expr| expr.as_ref().map(|expr| self.constant_count(expr, surroundings)));
        Ok((count.transpose()?, offset.transpose()?.unwrap_or(0)))
    }

    pub(super) fn constant_count(
        &mut self,
        expr: &Expr,
        surroundings: &Surroundings,
    ) -> Result<i64, Error> {
        let (select, scope) = (&Select::default(), &Scope::default());
        let expr = self.resolve(expr, &Aliases::of(select, &surroundings.values)?, scope)?;
        let count = self.value(&expr, &mut Level { scope, surroundings, groups: None })?.count();
        let invalid =
            || Error::Invalid("a count of rows must be a constant, whole and not negative".into());
        count.filter(|count| *count >= 0).ok_or_else(invalid)
    }
}
