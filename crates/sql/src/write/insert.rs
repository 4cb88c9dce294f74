//! `INSERT`: its columns, and rows from a query or straight from a `VALUES` list.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, RecordBatch, RecordBatchOptions, StringBuilder};
use datafusion::arrow::compute::interleave;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use datafusion::common::Result;
use datafusion::sql::sqlparser::ast::{
    Expr, Insert, Parens, Query, SetExpr, TableObject, UnaryOperator, Value,
};

use crate::bindings::position;
use crate::conform::{self, Refusal};
use crate::resolver::{NO_COLUMNS, Resolver};
use crate::syntax::folded;
use crate::{Error, Rows, Session};

pub struct Insertion {
    pub target: Target,
    pub source: Query,
}

pub struct Target {
    pub table: String,
    schema: SchemaRef,
    /// The columns that the statement lists, if it lists any.
    listed: Option<Vec<FieldRef>>,
}

impl Insertion {
    pub fn of(insert: Insert, resolver: &Resolver<'_>) -> Result<Self, Error> {
        let refusal = || Error::unsupported("INSERT with more than columns and VALUES or a query");
        let Insert {
            insert_token: _,
            optimizer_hints: _,
            or: None,
            ignore: false,
            into: _,
            table: TableObject::TableName(table),
            table_alias: _,
            columns,
            overwrite: false,
            source: Some(source),
            assignments,
            partitioned: None,
            after_columns,
            has_table_keyword: _,
            on,
            returning,
            output: None,
            replace_into: false,
            priority: None,
            insert_alias: None,
            settings: None,
            format_clause: None,
            multi_table_insert_type: None,
            multi_table_into_clauses: _,
            multi_table_when_clauses: _,
            multi_table_else_clause: None,
        } = insert
        else {
            return Err(refusal());
        };
        if on.is_some() || returning.is_some() {
            return Err(Error::unsupported(if on.is_some() { "ON CONFLICT" } else { "RETURNING" }));
        }
        if !assignments.is_empty() || !after_columns.is_empty() {
            return Err(refusal());
        }
        let (table, schema) = resolver.existing_table(table)?;
        let names = columns.iter().map(|column| match column.0.as_slice() {
            [name] => name.as_ident().map_or_else(|| column.to_string(), folded),
            _ => column.to_string(),
        });
        let names: Vec<_> = names.collect();
        conform::check_names(&names.iter().collect::<Vec<_>>(), &schema)?;
        let fields = names.iter().filter_map(|name| Some(schema.fields().find(name)?.1.clone()));
        let listed = (!names.is_empty()).then(|| fields.collect());
        Ok(Self { target: Target { table, schema, listed }, source: *source })
    }

    /// The rows of a source that is nothing but `VALUES`.
    fn rows(&self) -> Option<&[Parens<Vec<Expr>>]> {
        let Query { with: None, body, order_by: None, limit_clause: None, fetch: None, .. } =
            &self.source
        else {
            return None;
        };
        if let SetExpr::Values(values) = &**body { Some(&values.rows) } else { None }
    }

    /// The type of each parameter that is a value by itself; `None` if the source is a query.
    pub fn parameter_types(&self) -> Option<Vec<(usize, DataType)>> {
        let fields = self.target.listed.as_deref().unwrap_or(self.target.schema.fields());
        let cells = self.rows()?.iter().flat_map(|row| row.content.iter().zip(fields));
        let types = cells.filter_map(|(cell, field)| match cell {
            Expr::Value(value) => match &value.value {
                Value::Placeholder(id) => Some((position(id)?, field.data_type().clone())),
                _ => None,
            },
            _ => None,
        });
        Some(types.collect())
    }

    /// `None` if the source is a query. Planning a long list would take far longer than this.
    pub fn values(&self, resolver: &Resolver<'_>) -> Result<Option<RecordBatch>, Error> {
        let Some(rows) = self.rows() else { return Ok(None) };
        let width = rows.first().map_or(0, |row| row.content.len());
        let fields = self.target.fields(width)?;
        if let Some(row) = rows.iter().position(|row| row.content.len() != width) {
            let found = rows[row].content.len();
            return Err(Error::Invalid(format!("row {} has {found} values, not {width}", row + 1)));
        }
        let columns = fields.iter().enumerate().map(|(position, field)| {
            let cells = rows.iter().map(|row| &row.content[position]);
            column(cells, field, resolver).map_err(|refusal| refusal.in_column(field, 0))
        });
        self.target
            .batch(fields, columns.collect::<Result<_, _>>()?, 0, &resolver.bindings.session)
            .map(Some)
    }
}

impl Target {
    /// Without a list, the values fill the first columns.
    fn fields(&self, values: usize) -> Result<&[FieldRef], Error> {
        let fields = self.listed.as_deref().unwrap_or(self.schema.fields());
        if values == 0 || values > fields.len() || self.listed.is_some() && values < fields.len() {
            let columns = fields.len();
            return Err(Error::Invalid(format!("row 1 has {values} values for {columns} columns")));
        }
        Ok(&fields[..values])
    }

    pub fn batches(&self, rows: &Rows, session: &Session) -> Result<Vec<RecordBatch>, Error> {
        let (fields, mut rows_before) = (self.fields(rows.schema.fields().len())?, 0);
        let batches = rows.batches.iter().map(|batch| {
            rows_before += batch.num_rows();
            self.batch(fields, batch.columns().to_vec(), rows_before - batch.num_rows(), session)
        });
        batches.collect()
    }

    fn batch(
        &self,
        fields: &[FieldRef],
        columns: Vec<ArrayRef>,
        rows_before: usize,
        session: &Session,
    ) -> Result<RecordBatch, Error> {
        let named = fields.iter().zip(&columns);
        let named =
            named.map(|(field, values)| Field::new(field.name(), values.data_type().clone(), true));
        let given =
            RecordBatch::try_new(Arc::new(Schema::new(named.collect::<Vec<_>>())), columns)?;
        conform::batch(&given, &self.schema, rows_before, Some(session.time_zone))
    }
}

/// Literals are converted together, from their text; any other value is computed by itself.
pub(super) fn column<'a>(
    cells: impl Iterator<Item = &'a Expr>,
    field: &Field,
    resolver: &Resolver<'_>,
) -> Result<ArrayRef, Refusal> {
    let (field, zone) =
        (field.clone().with_nullable(true), Some(resolver.bindings.session.time_zone));
    let (mut texts, mut computed, mut sources) = (StringBuilder::new(), Vec::new(), Vec::new());
    for (row, cell) in cells.enumerate() {
        if append_literal(cell, field.data_type(), &mut texts) {
            sources.push((0, row));
            continue;
        }
        let value =
            compute(cell, resolver).map_err(|e| Refusal(row, Error::from(e).to_string()))?;
        let value = conform::convert(&value, &field, zone);
        computed.push(value.map_err(|Refusal(_, cause)| Refusal(row, cause))?);
        texts.append_null();
        sources.push((computed.len(), 0));
    }
    let literals = conform::convert(&(Arc::new(texts.finish()) as ArrayRef), &field, zone)?;
    if computed.is_empty() {
        return Ok(literals);
    }
    let arrays: Vec<&dyn Array> =
        [&literals].into_iter().chain(&computed).map(AsRef::as_ref).collect();
    interleave(&arrays, &sources).map_err(|error| Refusal(0, error.to_string()))
}

/// Whether it is the keyword `DEFAULT`, which means NULL, since no column has another default.
pub(super) fn is_default(cell: &Expr) -> bool {
    matches!(cell, Expr::Identifier(word) if word.quote_style.is_none() && folded(word) == "default")
}

fn append_literal(cell: &Expr, to: &DataType, texts: &mut StringBuilder) -> bool {
    let (negated, value) = match cell {
        Expr::Value(value) => (false, &value.value),
        Expr::UnaryOp { op: UnaryOperator::Minus, expr } => match &**expr {
            Expr::Value(value) => (true, &value.value),
            _ => return false,
        },
        _ if is_default(cell) => (false, &Value::Null),
        _ => return false,
    };
    match (negated, value) {
        (_, Value::Number(digits, _)) => {
            let reads = |byte: u8| byte.is_ascii_digit() || byte == b'.' && !to.is_integer();
            if !to.is_numeric() || !digits.bytes().all(reads) {
                return false;
            }
            if negated {
                texts.append_value(format!("-{digits}"));
            } else {
                texts.append_value(digits);
            }
        }
        (false, Value::SingleQuotedString(text)) => texts.append_value(text),
        (false, Value::Boolean(truth)) if *to == DataType::Boolean => {
            texts.append_value(if *truth { "true" } else { "false" });
        }
        (false, Value::Null) => texts.append_null(),
        _ => return false,
    }
    true
}

fn compute(cell: &Expr, resolver: &Resolver<'_>) -> Result<ArrayRef> {
    if let Expr::Value(value) = cell
        && let Value::Placeholder(id) = &value.value
    {
        return resolver.bindings.get(id)?.to_array();
    }
    let environment = &resolver.environment;
    let options = RecordBatchOptions::new().with_row_count(Some(1));
    let row = RecordBatch::try_new_with_options(NO_COLUMNS.inner().clone(), Vec::new(), &options)?;
    let value = environment.simplify(resolver.typed_constant(cell.clone())?, &NO_COLUMNS)?;
    environment.compile(&value, &NO_COLUMNS)?.evaluate(&row)?.into_array(1)
}
