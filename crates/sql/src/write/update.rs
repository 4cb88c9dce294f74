//! `UPDATE` and `DELETE`, as a query for the old rows and their new values.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::sql::sqlparser::ast::{
    Assignment, AssignmentTarget, Delete, Expr, FromTable, Ident, ObjectName, Query, SelectItem,
    SetExpr, TableFactor, TableWithJoins, Update, Value,
};
use datafusion::sql::sqlparser::parser::Parser;
use panewise_engine::Edit;

use super::insert::is_default;
use crate::bindings::position;
use crate::resolver::Resolver;
use crate::syntax::{Grammar, SUFFIX, folded};
use crate::{Error, Rows, Session, conform};

#[derive(Clone)]
pub struct Revision {
    pub table: ObjectName,
    /// The assigned columns; none for a `DELETE`.
    columns: Vec<String>,
    /// The parameters that are assigned by themselves, each with its column.
    parameters: Vec<(usize, String)>,
    /// Gives all columns, and then the assigned values.
    pub query: Query,
}

impl Revision {
    pub fn of_update(update: Update) -> Result<Self, Error> {
        match update {
            Update {
                update_token: _,
                optimizer_hints: _,
                table,
                assignments,
                from: None,
                selection,
                returning: None,
                output: None,
                or: None,
                order_by,
                limit: None,
            } if order_by.is_empty() => Self::new(table, assignments, selection),
            _ => Err(Error::unsupported("UPDATE with more than SET and WHERE")),
        }
    }

    pub fn of_delete(delete: Delete) -> Result<Self, Error> {
        match delete {
            Delete {
                delete_token: _,
                optimizer_hints: _,
                tables,
                from: FromTable::WithFromKeyword(mut from),
                using: None,
                selection,
                returning: None,
                output: None,
                order_by,
                limit: None,
            } if tables.is_empty() && order_by.is_empty() && from.len() == 1 => {
                Self::new(from.remove(0), Vec::new(), selection)
            }
            _ => Err(Error::unsupported("DELETE with more than one table and WHERE")),
        }
    }

    fn new(
        from: TableWithJoins,
        assignments: Vec<Assignment>,
        selection: Option<Expr>,
    ) -> Result<Self, Error> {
        let table = match &from.relation {
            TableFactor::Table { name, args: None, .. } if from.joins.is_empty() => name.clone(),
            _ => return Err(Error::unsupported("changing anything but one table")),
        };
        let (mut columns, mut parameters, mut values) = (Vec::new(), Vec::new(), Vec::new());
        for Assignment { target, value } in assignments {
            let name = match &target {
                AssignmentTarget::ColumnName(name) if name.0.len() == 1 => name.0[0].as_ident(),
                _ => None,
            };
            let name = folded(name.ok_or_else(|| Error::unsupported(format!("SET {target}")))?);
            if let Expr::Value(value) = &value
                && let Value::Placeholder(id) = &value.value
            {
                parameters.extend(position(id).map(|position| (position, name.clone())));
            }
            let expr = if is_default(&value) { Expr::value(Value::Null) } else { value };
            let alias = Ident::with_quote('"', format!("{name}{SUFFIX}new{}", values.len()));
            values.push(SelectItem::ExprWithAlias { expr, alias });
            columns.push(name);
        }
        let mut query = *Parser::new(&Grammar).try_with_sql("SELECT * FROM t")?.parse_query()?;
        if let SetExpr::Select(select) = &mut *query.body {
            (select.from, select.selection) = (vec![from], selection);
            select.projection.extend(values);
        }
        Ok(Self { table, columns, parameters, query })
    }

    pub fn assignments(&self) -> usize {
        self.columns.len()
    }

    pub fn tag(&self) -> &'static str {
        if self.columns.is_empty() { "DELETE" } else { "UPDATE" }
    }

    /// The table's name and columns.
    pub fn target(&self, resolver: &Resolver<'_>) -> Result<(String, SchemaRef), Error> {
        let (name, schema) = resolver.existing_table(self.table.clone())?;
        conform::check_names(&self.columns.iter().collect::<Vec<_>>(), &schema)?;
        Ok((name, schema))
    }

    pub fn parameter_types(&self, schema: &SchemaRef) -> Vec<(usize, DataType)> {
        let typed = |(position, column): &(usize, String)| {
            Some((*position, schema.field_with_name(column).ok()?.data_type().clone()))
        };
        self.parameters.iter().filter_map(typed).collect()
    }

    /// Takes the query's result.
    pub fn edit(&self, rows: &Rows, schema: &SchemaRef, session: &Session) -> Result<Edit, Error> {
        let (mut edit, mut rows_before) = (Edit { only_new_keys: true, ..Edit::default() }, 0);
        for batch in rows.batches.iter().filter(|batch| batch.num_rows() > 0) {
            let (old, assigned) = batch.columns().split_at(schema.fields().len());
            let typed = |values, column: usize| {
                let field = schema.field(column);
                let values = conform::convert(values, field, Some(session.time_zone));
                values.map_err(|refusal| refusal.in_column(field, rows_before))
            };
            let columns = old.iter().zip(0..).map(|(values, column)| typed(values, column));
            let mut columns = columns.collect::<Result<Vec<_>, _>>()?;
            edit.remove.push(RecordBatch::try_new(Arc::clone(schema), columns.clone())?);
            for (name, values) in self.columns.iter().zip(assigned) {
                let column = schema.index_of(name)?;
                columns[column] = typed(values, column)?;
            }
            if !self.columns.is_empty() {
                edit.insert.push(RecordBatch::try_new(Arc::clone(schema), columns)?);
            }
            rows_before += batch.num_rows();
        }
        Ok(edit)
    }
}
