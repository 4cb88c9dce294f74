//! Where a matcher can leave its selectors and become a filter on the expression's result.
//!
//! That is sound while the label passes unchanged through every operation, and no operation lets
//! series with one value of it change those with another. Selecting more series can add an error,
//! such as a duplicate match, but never hides one; slots with an error are not recorded.

use panewise_model::Keys;
use promql_parser::parser::value::ValueType;
use promql_parser::parser::{
    BinaryExpr, Call, Expr, VectorMatchCardinality, VectorSelector, token,
};

use super::Lowering;

/// The selectors to take the matchers from; `None` if the result would not be the same.
type Sites<'e> = Option<Vec<&'e VectorSelector>>;
type HasMatchers<'f> = &'f dyn Fn(&VectorSelector) -> bool;

impl Lowering<'_> {
    pub(super) fn lifting_sites<'e>(
        &self,
        expr: &'e Expr,
        label: &str,
        has: HasMatchers<'_>,
    ) -> Sites<'e> {
        let through = |inner| self.lifting_sites(inner, label, has);
        match expr {
            Expr::VectorSelector(selector) => has(selector).then(|| vec![selector]),
            Expr::MatrixSelector(range) => has(&range.vs).then(|| vec![&range.vs]),
            Expr::Paren(paren) => through(&paren.expr),
            Expr::Unary(unary) => through(&unary.expr),
            Expr::Subquery(subquery) => through(&subquery.expr),
            Expr::Aggregate(aggregate) => {
                let keys = aggregate.modifier.as_ref().map(|modifier| self.keys(modifier));
                let keeps = keys.is_some_and(|keys| keys.keeps(label));
                (keeps && aggregate.op.id() != token::T_COUNT_VALUES)
                    .then(|| through(&aggregate.expr))?
            }
            Expr::Call(call) => through(self.carrying_argument(call, label)?),
            Expr::Binary(binary) => self.binary_sites(binary, label, has),
            Expr::NumberLiteral(_) | Expr::StringLiteral(_) | Expr::Extension(_) => None,
        }
    }

    /// The argument whose series become the call's, each keeping its value of the label.
    fn carrying_argument<'e>(
        &self,
        Call { func, args }: &'e Call,
        label: &str,
    ) -> Option<&'e Expr> {
        let changes_label = match func.name {
            "absent" | "absent_over_time" | "scalar" | "info" => true,
            "label_replace" | "label_join" => self.text(args.args.get(1)?).ok()? == label,
            name => name.starts_with("histogram_") && label == "le",
        };
        let is_series =
            |arg: &&Expr| matches!(arg.value_type(), ValueType::Vector | ValueType::Matrix);
        args.args.iter().map(Box::as_ref).find(is_series).filter(|_| !changes_label)
    }

    fn binary_sites<'e>(
        &self,
        binary: &'e BinaryExpr,
        label: &str,
        has: HasMatchers<'_>,
    ) -> Sites<'e> {
        let left = self.lifting_sites(&binary.lhs, label, has);
        let right = self.lifting_sites(&binary.rhs, label, has);
        if [&binary.lhs, &binary.rhs].iter().any(|side| side.value_type() == ValueType::Scalar) {
            return left.or(right);
        }
        let modifier = binary.modifier.clone().unwrap_or_default();
        let on = modifier.matching.map_or(Keys::without([]), |matching| self.keys(&matching));
        let is_matched = on.keeps(label);
        let is_taken = |taken: &[String]| taken.iter().any(|name| self.strings.text(name) == label);
        let joined = |left: Sites<'e>, right: Sites<'e>| {
            Some([left, right].into_iter().flatten().flatten().collect::<Vec<_>>())
                .filter(|sites| !sites.is_empty())
        };
        match (binary.op.id(), &modifier.card) {
            (token::T_LOR, _) => joined(Some(left?), Some(right?)).filter(|_| is_matched),
            (token::T_LUNLESS, _) => joined(Some(left?), right.filter(|_| is_matched)),
            _ if is_matched => joined(left, right),
            (token::T_LAND, _) => left,
            (_, VectorMatchCardinality::ManyToOne(taken)) if is_taken(&taken.labels) => right,
            (_, VectorMatchCardinality::OneToMany(taken)) if is_taken(&taken.labels) => left,
            (_, VectorMatchCardinality::ManyToOne(_)) => left,
            (_, VectorMatchCardinality::OneToMany(_)) => right,
            _ => None,
        }
    }
}
