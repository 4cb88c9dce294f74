//! Cuts a syntax tree into the engine's aggregations and the remainder above them.

mod aggregate;
mod call;
mod derived;
mod estimates;
mod leaf;
mod lift;
mod operator;
mod print;
mod range;
mod selector;
mod timing;
mod view_text;

use std::hash::Hash;

use indexmap::IndexMap;
use panewise_model::{Filter, Keys, Patterns, Source, Statistic};
use promql_parser::parser::value::ValueType;
use promql_parser::parser::{Expr, LabelModifier, VectorSelector};

use crate::annotation::Annotations;
use crate::syntax::{self, Extent, Site, Sites, Strings};
use crate::timeline::{Shift, Timeline};
use crate::tree::{Operator, Pointwise, Reads, Root, Scalar, Vector};
use crate::{Error, Invalid};
pub use derived::filtered_expression;
pub use estimates::identity;
pub use range::drops_name;
pub use timing::{Subqueries, Timing};
pub use view_text::view_expression;

pub fn lower(
    text: &str,
    extent: Extent,
    may_estimate: bool,
) -> Result<(Root, Reads, Timing), Error> {
    let (expr, strings, is_open) = syntax::parse_within(text, extent)?;
    let sites = Sites::find(text, &expr);
    let mut lowering = Lowering { sites, may_estimate, ..Lowering::new(&strings) };
    let root = match expr.value_type() {
        ValueType::Scalar => Root::Scalar(lowering.scalar(&expr)?),
        ValueType::Vector => Root::Vector(*lowering.vector(&expr)?),
        ValueType::Matrix => Root::Range(lowering.range(&expr)?),
        ValueType::String => Root::Text(lowering.text(&expr)?),
    };
    Ok((
        root,
        Reads { annotations: lowering.annotations, ..lowering.reads },
        Timing { is_open, ..Timing::of(&expr) },
    ))
}

/// Reads a series selector, as the API's `match[]` takes them.
pub fn parse_selector(text: &str) -> Result<(Source, Filter), Error> {
    match syntax::parse(text)? {
        (
            Expr::VectorSelector(selector @ VectorSelector { offset: None, at: None, .. }),
            strings,
        ) => Ok(Lowering::new(&strings).select(&selector)?),
        _ => Err(Invalid::syntax("expected a series selector, such as up{job=\"node\"}").into()),
    }
}

struct Lowering<'a> {
    strings: &'a Strings,
    patterns: Patterns,
    /// Of the expression being lowered.
    timeline: Timeline,
    reads: Reads,
    sites: Sites,
    annotations: Annotations,
    /// Derived sources do not nest.
    in_derived: bool,
    /// Whether the query has an accuracy target.
    may_estimate: bool,
}

impl<'a> Lowering<'a> {
    fn new(strings: &'a Strings) -> Self {
        let (patterns, timeline, reads, sites, annotations) = Default::default();
        Self {
            strings,
            patterns,
            timeline,
            reads,
            sites,
            annotations,
            in_derived: false,
            may_estimate: false,
        }
    }

    fn vector(&mut self, expr: &Expr) -> Result<Box<Vector>, Error> {
        let expr = unwrapped(expr);
        if let Some(leaf) = self.series_leaf(expr)? {
            return Ok(self.by_series(leaf));
        }
        match expr {
            Expr::Aggregate(aggregate) => self.aggregate(aggregate),
            Expr::Binary(binary) => self.binary(binary),
            Expr::Call(call) => self.call(call),
            Expr::Unary(unary) => self.pointwise(Pointwise::Negate, &unary.expr),
            other => Err(expected("instant vector", other)),
        }
    }

    fn pointwise(&mut self, function: Pointwise, input: &Expr) -> Result<Box<Vector>, Error> {
        Ok(Box::new(Vector::Pointwise(function, self.vector(input)?)))
    }

    fn scalar(&mut self, expr: &Expr) -> Result<Scalar, Error> {
        Ok(match unwrapped(expr) {
            Expr::NumberLiteral(number) => Scalar::Constant(number.val),
            Expr::Unary(unary) => {
                let minus_one = Box::new(Scalar::Constant(-1.0));
                Scalar::Binary(Operator::Multiply, minus_one, Box::new(self.scalar(&unary.expr)?))
            }
            Expr::Binary(binary) => {
                let (left, right) = (self.scalar(&binary.lhs)?, self.scalar(&binary.rhs)?);
                Scalar::Binary(operator::of(binary)?, Box::new(left), Box::new(right))
            }
            Expr::Call(call) => self.scalar_call(call)?,
            other => return Err(expected("scalar", other)),
        })
    }

    fn quantile(&mut self, expr: &Expr) -> Result<Scalar, Error> {
        Ok(Scalar::Quantile(Box::new(self.scalar(expr)?), self.site(expr)))
    }

    fn constant_quantile(&mut self, expr: &Expr) -> Option<Statistic> {
        let q = constant(expr)?;
        self.annotations.check_quantile(q, self.site(expr));
        Some(Statistic::Quantile(q.into()))
    }

    fn site(&self, expr: &Expr) -> Site {
        self.sites.of(unwrapped(expr))
    }

    fn text(&self, expr: &Expr) -> Result<String, Error> {
        match unwrapped(expr) {
            Expr::StringLiteral(literal) => Ok(self.strings.text(&literal.val).to_owned()),
            other => Err(expected("string", other)),
        }
    }

    /// `by` and `on`, or `without` and `ignoring`.
    fn keys(&self, modifier: &LabelModifier) -> Keys {
        let names = modifier.labels().labels.iter().map(|name| self.strings.text(name));
        if modifier.is_include() { Keys::by(names) } else { Keys::without(names) }
    }

    fn shifted<T>(&mut self, shift: Shift, lower: impl FnOnce(&mut Self) -> T) -> T {
        self.timeline.0.push(shift);
        let lowered = lower(self);
        self.timeline.0.pop();
        lowered
    }
}

/// Counts one more use of a read, and returns its position.
fn register<R: Hash + Eq>(reads: &mut IndexMap<R, usize>, read: R) -> usize {
    let entry = reads.entry(read);
    let position = entry.index();
    *entry.or_default() += 1;
    position
}

fn unwrapped(mut expr: &Expr) -> &Expr {
    while let Expr::Paren(paren) = expr {
        expr = &paren.expr;
    }
    expr
}

/// The value of arithmetic on literals.
fn constant(expr: &Expr) -> Option<f64> {
    match unwrapped(expr) {
        Expr::NumberLiteral(number) => Some(number.val),
        Expr::Unary(unary) => constant(&unary.expr).map(|value| -value),
        Expr::Binary(binary) => {
            let mut value = [constant(&binary.lhs)?];
            operator::of(binary).ok()?.apply(&mut value, &[constant(&binary.rhs)?]);
            Some(value[0])
        }
        _ => None,
    }
}

fn expected(wanted: &str, found: &Expr) -> Error {
    Invalid::syntax(format!("expected type {wanted}, got {}", found.value_type())).into()
}
