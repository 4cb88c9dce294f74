//! The text by which a view names an expression, and the way back from it.

use std::sync::Arc;

use chrono_tz::Tz;
use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, DFSchemaRef};
use datafusion::logical_expr::{Expr, cast, ident, lit, try_cast};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::sql::planner::{ParserOptions, PlannerContext, SqlToRel};
use datafusion::sql::sqlparser::parser::Parser;
use panewise_engine::{Expression, Expressions};
use panewise_model::Key;

use super::printer::Printer;
use crate::Error;
use crate::catalog::Catalog;
use crate::resolver::Resolver;
use crate::syntax::Grammar;

/// Evaluates, for the engine, the keys, inputs and predicates of views.
pub fn expressions() -> Arc<dyn Expressions> {
    Arc::new(Compiler)
}

/// The text that means `expr` in any session, if there is one. Takes a simplified expression.
pub fn key_of(expr: &Expr, columns: &DFSchemaRef) -> Option<Key> {
    if let Expr::Column(column) = expr {
        return Some(column.name.as_str().into());
    }
    let catalog = Catalog::default();
    let (resolver, wanted) = (Resolver::without_request(&catalog, Tz::UTC), bare(expr.clone()));
    // Most literals get their types back from the operands beside them.
    let texts = [false, true].into_iter().filter_map(|typed| Printer { typed }.print(expr));
    let mut texts = texts.filter(|text| !columns.has_column_with_unqualified_name(text));
    let text =
        texts.find(|text| read(text, columns, &resolver).is_ok_and(|read| read == wanted))?;
    Some(text.as_str().into())
}

fn read(text: &str, columns: &DFSchemaRef, resolver: &Resolver<'_>) -> Result<Expr, Error> {
    if columns.has_column_with_unqualified_name(text) {
        return Ok(ident(text));
    }
    let parsed = Parser::new(&Grammar).try_with_sql(text)?.parse_expr()?;
    let options = ParserOptions::new().with_map_string_types_to_utf8view(false);
    let planner = SqlToRel::new_with_options(resolver, options);
    let expr = planner.sql_to_expr(parsed, columns, &mut PlannerContext::new())?;
    let expr = resolver.environment.coerce(bare(expr), columns)?;
    Ok(bare(resolver.environment.simplify(expr, columns)?))
}

/// Without the names and metadata that have no bearing on its value.
pub fn bare(expr: Expr) -> Expr {
    let stripped = expr.transform_up(|node| {
        Ok(Transformed::yes(match node {
            Expr::Alias(alias) => *alias.expr,
            Expr::Column(column) => ident(column.name),
            Expr::Literal(value, _) => lit(value),
            Expr::Cast(to) => cast(*to.expr, to.field.data_type().clone()),
            Expr::TryCast(to) => try_cast(*to.expr, to.field.data_type().clone()),
            other => other,
        }))
    });
    stripped.map(|stripped| stripped.data).unwrap_or_default()
}

struct Compiler;

impl Expressions for Compiler {
    fn compile(&self, text: &str, schema: &SchemaRef) -> Result<Arc<dyn Expression>, String> {
        let compile = || -> Result<Compiled, Error> {
            let catalog = Catalog::default();
            let resolver = Resolver::without_request(&catalog, Tz::UTC);
            let expr = read(text, &Arc::new(DFSchema::try_from(schema.clone())?), &resolver)?;
            let names = expr.column_refs();
            let is_read =
                |at: &usize| names.iter().any(|read| read.name == *schema.field(*at).name());
            let columns: Vec<_> = (0..schema.fields().len()).filter(is_read).collect();
            let read = Arc::new(DFSchema::try_from(schema.project(&columns)?)?);
            Ok(Compiled { expr: resolver.environment.compile(&expr, &read)?, columns })
        };
        Ok(Arc::new(compile().map_err(|error| error.to_string())?))
    }
}

struct Compiled {
    expr: Arc<dyn PhysicalExpr>,
    columns: Vec<usize>,
}

impl Expression for Compiled {
    fn columns(&self) -> &[usize] {
        &self.columns
    }

    fn evaluate(&self, batch: &RecordBatch) -> Result<ArrayRef, String> {
        let values = self.expr.evaluate(batch).and_then(|value| value.into_array(batch.num_rows()));
        values.map_err(|error| Error::from(error).to_string())
    }
}
