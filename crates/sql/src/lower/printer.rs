//! Writes an expression as SQL. Views are stored under these texts, so their spelling is fixed.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, Volatility};

use crate::syntax::{quoted_name, text_literal};

#[derive(Clone, Copy)]
pub struct Printer {
    /// Whether each literal states its type.
    pub typed: bool,
}

impl Printer {
    /// `None` for an expression that has no such text.
    pub fn print(self, expr: &Expr) -> Option<String> {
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
