//! The trim operators `</` and `>/`. They bind as `<` and `>` do, which the parser sees instead.

use promql_parser::parser::Expr;
use promql_parser::parser::token::{self, TokenId, TokenType};

/// In the tree they take two tokens that are never between operands.
pub const TRIM_UPPER: TokenId = token::T_EQL_REGEX;
pub const TRIM_LOWER: TokenId = token::T_NEQ_REGEX;

pub fn spelling(operator: TokenType) -> String {
    match operator.id() {
        TRIM_UPPER => "</".to_owned(),
        TRIM_LOWER => ">/".to_owned(),
        _ => operator.to_string(),
    }
}

/// Takes for each `<` and `>`, as they are written, whether it stands for a trim operator.
pub fn restore(expr: &mut Expr, trims: &mut impl Iterator<Item = bool>) {
    match expr {
        Expr::Binary(binary) => {
            restore(&mut binary.lhs, trims);
            binary.op = TokenType::new(match binary.op.id() {
                token::T_LSS if trims.next() == Some(true) => TRIM_UPPER,
                token::T_GTR if trims.next() == Some(true) => TRIM_LOWER,
                other => other,
            });
            restore(&mut binary.rhs, trims);
        }
        Expr::Aggregate(aggregate) => {
            aggregate.param.iter_mut().for_each(|parameter| restore(parameter, trims));
            restore(&mut aggregate.expr, trims);
        }
        Expr::Call(call) => call.args.args.iter_mut().for_each(|arg| restore(arg, trims)),
        Expr::Paren(paren) => restore(&mut paren.expr, trims),
        Expr::Subquery(subquery) => restore(&mut subquery.expr, trims),
        Expr::Unary(unary) => restore(&mut unary.expr, trims),
        _ => {}
    }
}
