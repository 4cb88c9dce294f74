//! Whether every row that passes one test passes another. It may say no where the answer is yes.

use datafusion::common::ScalarValue;
use datafusion::logical_expr::Operator::{Eq, Gt, GtEq, Lt, LtEq, NotEq, Or};
use datafusion::logical_expr::utils::split_binary;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};

/// Longer lists only imply themselves.
const MOST_PAIRS: usize = 1 << 16;

#[derive(PartialEq)]
enum Test<'a> {
    Compare(&'a Expr, Operator, &'a ScalarValue),
    Other(&'a Expr),
}

/// Takes simplified conjuncts.
pub fn implies(known: &Expr, wanted: &Expr) -> bool {
    let (cases, ways) = (alternatives(known), alternatives(wanted));
    known == wanted
        || cases.len() * ways.len() <= MOST_PAIRS
            && cases.iter().all(|case| ways.iter().any(|way| case.implies(way)))
}

/// A test holds just if one of these does.
fn alternatives(test: &Expr) -> Vec<Test<'_>> {
    let of_part = |part| {
        let comparisons = match part {
            &Expr::BinaryExpr(BinaryExpr {
                ref left,
                op: op @ (Eq | NotEq | Lt | LtEq | Gt | GtEq),
                ref right,
            }) => Test::compare(left, op, right).map(|test| vec![test]),
            Expr::InList(list) if !list.negated => {
                list.list.iter().map(|item| Test::compare(&list.expr, Eq, item)).collect()
            }
            _ => None,
        };
        comparisons.unwrap_or_else(|| vec![Test::Other(part)])
    };
    split_binary(test, Or).into_iter().flat_map(of_part).collect()
}

impl<'a> Test<'a> {
    fn compare(subject: &'a Expr, op: Operator, limit: &'a Expr) -> Option<Self> {
        Some(Self::Compare(subject, op, limit.as_literal().filter(|limit| !limit.is_null())?))
    }

    fn implies(&self, wanted: &Self) -> bool {
        match (self, wanted) {
            _ if self == wanted => true,
            (Self::Compare(subject, ..), Self::Other(Expr::IsNotNull(other))) => {
                **subject == **other
            }
            (Self::Compare(subject, op, limit), Self::Compare(other, other_op, other_limit)) => {
                // Whether -0.0 is less than 0.0 depends on who compares them.
                let is_zero = |limit: &ScalarValue| {
                    matches!(
                        limit,
                        ScalarValue::Float64(Some(0.0)) | ScalarValue::Float32(Some(0.0))
                    )
                };
                let is_clear = limit == other_limit || !is_zero(limit) || !is_zero(other_limit);
                let order = limit.partial_cmp(other_limit).filter(|_| subject == other && is_clear);
                order.is_some_and(|order| match (op, other_op) {
                    (Eq, NotEq) => order.is_ne(),
                    (Gt, Gt | GtEq | NotEq) | (Eq | GtEq, GtEq) => order.is_ge(),
                    (Eq | GtEq, Gt) | (GtEq, NotEq) => order.is_gt(),
                    (Lt, Lt | LtEq | NotEq) | (Eq | LtEq, LtEq) => order.is_le(),
                    (Eq | LtEq, Lt) | (LtEq, NotEq) => order.is_lt(),
                    _ => false,
                })
            }
            _ => false,
        }
    }
}
