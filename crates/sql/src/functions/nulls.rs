//! Keeps NULLs that DataFusion's simplifier would argue away.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::logical_expr::{BinaryExpr, Expr, ScalarUDF, when};

use super::{Function, argument};

/// Its argument, in a type that allows NULL.
pub fn nullable() -> ScalarUDF {
    let returns = |types: &[DataType], _| types.first().cloned();
    Function::new("nullable", returns, |call| argument(call, 0)).into()
}

fn is_null(item: &Expr) -> bool {
    match item {
        Expr::Cast(conversion) => is_null(&conversion.expr),
        _ => item.as_literal().is_some_and(|value| value.is_null()),
    }
}

pub fn guard(expr: Expr) -> Result<Expr> {
    match &expr {
        // Without a row it is NULL, whatever its column allows.
        Expr::ScalarSubquery(query)
            if query.subquery.schema().fields().iter().any(|field| !field.is_nullable()) =>
        {
            Ok(nullable().call(vec![expr]))
        }
        // Merged with another list, it would lose the NULL that keeps it from ever being false.
        Expr::InList(list) if list.list.iter().any(is_null) => Ok(nullable().call(vec![expr])),
        // A view's key is read back from its text, and must come out the same.
        Expr::ScalarFunction(call) if call.name() == "nullable" => match call.args.as_slice() {
            [inner @ Expr::ScalarFunction(again)] if again.name() == "nullable" => {
                Ok(inner.clone())
            }
            _ => Ok(expr),
        },
        // Two lists are merged, and an empty one becomes true or false even for NULL.
        Expr::BinaryExpr(BinaryExpr { left, op, right }) if op.is_logic_operator() => {
            match (&**left, &**right) {
                (Expr::InList(left), Expr::InList(right)) if left.expr == right.expr => {
                    when(left.expr.clone().is_not_null(), expr).end()
                }
                _ => Ok(expr),
            }
        }
        _ => Ok(expr),
    }
}
