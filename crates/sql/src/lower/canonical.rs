//! The text by which a view names an expression, and the way back from it.

use std::sync::Arc;

use chrono_tz::Tz;
use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, DFSchemaRef, ScalarValue};
use datafusion::logical_expr::{Expr, Volatility, cast, ident, lit, try_cast};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::sql::planner::{ParserOptions, PlannerContext, SqlToRel};
use datafusion::sql::sqlparser::parser::Parser;
use panewise_engine::{Expression, Expressions};
use panewise_model::Key;

use crate::Error;
use crate::catalog::Catalog;
use crate::resolver::Resolver;
use crate::syntax::{Grammar, quoted_name, text_literal};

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

#[derive(Clone, Copy)]
struct Printer {
    /// Whether each literal states its type.
    typed: bool,
}

impl Printer {
    fn print(self, expr: &Expr) -> Option<String> {
        let suffixed = |operand, suffix| Some(format!("{} {suffix}", self.operand(operand)?));
        let not = |negated| if negated { "NOT " } else { "" };
        Some(match expr {
            Expr::Column(column) => name(&column.name),
            Expr::Literal(value, _) => self.literal(value)?,
            Expr::BinaryExpr(binary) => {
                let side = |side: &Expr| match side {
                    // Without brackets a long chain stays within the parser's depth.
                    Expr::BinaryExpr(inner)
                        if inner.op == binary.op && inner.op.is_logic_operator() =>
                    {
                        self.print(side)
                    }
                    _ => self.operand(side),
                };
                format!("{} {} {}", side(&binary.left)?, binary.op, self.operand(&binary.right)?)
            }
            Expr::Like(like) if like.escape_char.is_none() => {
                let word = if like.case_insensitive { "ILIKE" } else { "LIKE" };
                let (text, pattern) = (self.operand(&like.expr)?, self.operand(&like.pattern)?);
                format!("{text} {}{word} {pattern}", not(like.negated))
            }
            Expr::InList(list) => {
                let (value, items) = (self.operand(&list.expr)?, self.list(&list.list)?);
                format!("{value} {}IN ({items})", not(list.negated))
            }
            Expr::Not(operand) => format!("NOT {}", self.operand(operand)?),
            Expr::Negative(operand) => format!("-{}", self.operand(operand)?),
            Expr::IsNull(operand) => suffixed(operand, "IS NULL")?,
            Expr::IsNotNull(operand) => suffixed(operand, "IS NOT NULL")?,
            Expr::IsTrue(operand) => suffixed(operand, "IS TRUE")?,
            Expr::IsNotTrue(operand) => suffixed(operand, "IS NOT TRUE")?,
            Expr::IsFalse(operand) => suffixed(operand, "IS FALSE")?,
            Expr::IsNotFalse(operand) => suffixed(operand, "IS NOT FALSE")?,
            Expr::Case(case) => {
                let mut text = String::from("CASE");
                if let Some(subject) = &case.expr {
                    text += &format!(" {}", self.operand(subject)?);
                }
                for (test, result) in &case.when_then_expr {
                    text += &format!(" WHEN {} THEN {}", self.print(test)?, self.print(result)?);
                }
                if let Some(otherwise) = &case.else_expr {
                    text += &format!(" ELSE {}", self.print(otherwise)?);
                }
                text + " END"
            }
            Expr::Cast(to) => converted("arrow_cast", &self.print(&to.expr)?, to.field.data_type()),
            Expr::TryCast(to) => {
                converted("arrow_try_cast", &self.print(&to.expr)?, to.field.data_type())
            }
            Expr::ScalarFunction(call)
                if call.func.signature().volatility == Volatility::Immutable =>
            {
                format!("{}({})", name(call.name()), self.list(&call.args)?)
            }
            _ => return None,
        })
    }

    fn operand(self, expr: &Expr) -> Option<String> {
        let text = self.print(expr)?;
        let whole = matches!(
            expr,
            Expr::Column(_) | Expr::Literal(..) | Expr::Cast(_) | Expr::ScalarFunction(_)
        );
        Some(if whole { text } else { format!("({text})") })
    }

    fn list(self, items: &[Expr]) -> Option<String> {
        Some(items.iter().map(|item| self.print(item)).collect::<Option<Vec<_>>>()?.join(", "))
    }

    fn literal(self, value: &ScalarValue) -> Option<String> {
        let kind = value.data_type();
        let text = |value: &ScalarValue| {
            Some(text_literal(value.cast_to(&DataType::Utf8).ok()?.try_as_str()??))
        };
        Some(match value {
            ScalarValue::Null => "NULL".into(),
            _ if value.is_null() => converted("arrow_cast", "NULL", &kind),
            ScalarValue::Boolean(_) | ScalarValue::Int64(_) => value.to_string(),
            ScalarValue::Utf8(_) => text(value)?,
            ScalarValue::Float64(Some(float)) if float.is_finite() => format!("{float:?}"),
            _ if kind.is_integer() && !self.typed => value.to_string(),
            _ => converted("arrow_cast", &text(value)?, &kind),
        })
    }
}

fn converted(function: &str, value: &str, to: &DataType) -> String {
    format!("{function}({value}, {})", text_literal(&to.to_string()))
}

fn name(name: &str) -> String {
    // These start an expression of their own, or a function with its own syntax.
    const SPECIAL: [&str; 16] = [
        "array", "case", "cast", "ceil", "false", "floor", "interval", "left", "not", "null",
        "overlay", "position", "right", "substr", "true", "user",
    ];
    let plain = name.starts_with(|first: char| first.is_ascii_lowercase())
        && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'))
        && !SPECIAL.contains(&name);
    if plain { name.to_owned() } else { quoted_name(name) }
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
