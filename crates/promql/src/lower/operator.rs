//! Binary operators and their modifiers.

use panewise_model::{Key, Keys};
use promql_parser::parser::value::ValueType;
use promql_parser::parser::{BinModifier, BinaryExpr, VectorMatchCardinality, token};

use super::Lowering;
use crate::syntax::trim::{TRIM_LOWER, TRIM_UPPER};
use crate::tree::{Comparison, Kept, Matching, Operator, SetOperator, Side, Vector};
use crate::{Error, Invalid};

impl Lowering<'_> {
    pub(super) fn binary(&mut self, binary: &BinaryExpr) -> Result<Box<Vector>, Error> {
        let (vector, scalar, scalar_side) = match (&binary.lhs, &binary.rhs) {
            (left, right) if left.value_type() == ValueType::Scalar => (right, left, Side::Left),
            (left, right) if right.value_type() == ValueType::Scalar => (left, right, Side::Right),
            (left, right) => {
                let (left, right) = (self.vector(left)?, self.vector(right)?);
                return Ok(self.between_vectors(binary, left, right)?);
            }
        };
        let (vector, scalar) = (self.vector(vector)?, self.scalar(scalar)?);
        let (operator, site) = (of(binary)?, self.sites.of(binary));
        Ok(Box::new(Vector::WithScalar { operator, vector, scalar, scalar_side, site }))
    }

    fn between_vectors(
        &self,
        binary: &BinaryExpr,
        left: Box<Vector>,
        right: Box<Vector>,
    ) -> Result<Box<Vector>, Invalid> {
        let BinModifier { card, matching, return_bool: _, fill_values: _ } =
            binary.modifier.clone().unwrap_or_default();
        let on = matching.map_or(Keys::without([]), |matching| self.keys(&matching));
        let keys = |names: &[String]| names.iter().map(|n| self.strings.text(n).into()).collect();
        let group: Option<(Side, Vec<Key>)> = match card {
            VectorMatchCardinality::ManyToOne(taken) => Some((Side::Left, keys(&taken.labels))),
            VectorMatchCardinality::OneToMany(taken) => Some((Side::Right, keys(&taken.labels))),
            VectorMatchCardinality::OneToOne | VectorMatchCardinality::ManyToMany => None,
        };
        if let (Keys::By(matched), Some((_, taken))) = (&on, &group)
            && let Some(key) = taken.iter().find(|key| matched.contains(*key))
        {
            let cause = format!("label '{key}' must not occur in ON and GROUP clause at once");
            return Err(Invalid::Syntax(cause));
        }
        refuse_fill(binary)?;
        Ok(Box::new(match binary.op.id() {
            token::T_LAND => Vector::Set(SetOperator::And, on, left, right),
            token::T_LOR => Vector::Set(SetOperator::Or, on, left, right),
            token::T_LUNLESS => Vector::Set(SetOperator::Unless, on, left, right),
            _ => Vector::Matched(
                Matching { operator: of(binary)?, on, group, site: self.sites.of(binary) },
                left,
                right,
            ),
        }))
    }
}

/// The operator, unless it is one on sets.
pub fn of(binary: &BinaryExpr) -> Result<Operator, Invalid> {
    refuse_fill(binary)?;
    let compare = if binary.return_bool() { Operator::Test } else { Operator::Filter };
    Ok(match binary.op.id() {
        token::T_ADD => Operator::Add,
        token::T_SUB => Operator::Subtract,
        token::T_MUL => Operator::Multiply,
        token::T_DIV => Operator::Divide,
        token::T_MOD => Operator::Remainder,
        token::T_POW => Operator::Power,
        token::T_ATAN2 => Operator::Atan2,
        TRIM_UPPER => Operator::Trim(Kept::Below),
        TRIM_LOWER => Operator::Trim(Kept::Above),
        token::T_EQLC => compare(Comparison::Equal),
        token::T_NEQ => compare(Comparison::NotEqual),
        token::T_LSS => compare(Comparison::Less),
        token::T_LTE => compare(Comparison::LessOrEqual),
        token::T_GTR => compare(Comparison::Greater),
        token::T_GTE => compare(Comparison::GreaterOrEqual),
        _ => return Err(Invalid::syntax(format!("`{}` needs two instant vectors", binary.op))),
    })
}

fn refuse_fill(binary: &BinaryExpr) -> Result<(), Invalid> {
    match binary.modifier.as_ref().map(|modifier| &modifier.fill_values) {
        Some(fill) if fill.lhs.is_some() || fill.rhs.is_some() => {
            Err(Invalid::Experimental("the modifier `fill`".into()))
        }
        _ => Ok(()),
    }
}
