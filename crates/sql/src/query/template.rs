//! A query without its time bounds, which is all that its plan may depend on.
//!
//! A bound is replaced by a placeholder before anything is planned, so no plan has seen it. Which
//! constants are taken for bounds is a guess that decides speed only: one that stays in the query
//! is part of the template, and a placeholder that bounds nothing is filled in before execution.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::ops::ControlFlow;

use chrono_tz::Tz;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, Query, Select, Value, VisitMut, VisitorMut, visit_expressions,
};
use panewise_model::Accuracy;

use crate::bindings::position;
use crate::functions::complete_time;
use crate::resolver::Resolver;
use crate::{Error, syntax};

/// Seconds since the epoch are larger; hours, years and days of the week are not.
const LEAST_EPOCH_NUMBER: f64 = 100_000.0;

#[derive(PartialEq, Eq, Hash)]
pub struct Template {
    pub query: Query,
    pub expressions: usize,
    zone: Tz,
    accuracy: Option<Accuracy>,
    /// Of all parameters and bounds.
    types: Vec<DataType>,
    /// The parameters that occur outside bounds, and so are planned as literals.
    fixed: BTreeMap<usize, ScalarValue>,
}

impl Template {
    pub fn of(
        mut query: Query,
        resolver: &mut Resolver<'_>,
        accuracy: Option<Accuracy>,
    ) -> Result<Self, Error> {
        let parameters = resolver.bindings.values.len();
        let ControlFlow::Continue(()) = query.visit(&mut Bounds { resolver });
        let (extent, values) = (syntax::check(&query)?, &resolver.bindings.values);
        let fixed = extent.parameters.range(..parameters).map(|at| (*at, values[*at].clone()));
        Ok(Self {
            expressions: extent.expressions,
            zone: resolver.bindings.session.time_zone,
            accuracy,
            types: values.iter().map(ScalarValue::data_type).collect(),
            fixed: fixed.collect(),
            query,
        })
    }

    pub fn fixes(&self, placeholder: &str) -> bool {
        position(placeholder).is_some_and(|position| self.fixed.contains_key(&position))
    }
}

struct Bounds<'a, 'b> {
    resolver: &'a mut Resolver<'b>,
}

impl VisitorMut for Bounds<'_, '_> {
    type Break = Infallible;

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Infallible> {
        if let Some(condition) = &mut select.selection {
            self.lift_from(condition);
        }
        ControlFlow::Continue(())
    }
}

impl Bounds<'_, '_> {
    fn lift_from(&mut self, condition: &mut Expr) {
        use BinaryOperator::{And, Eq, Gt, GtEq, Lt, LtEq};
        match condition {
            Expr::Nested(inner) => self.lift_from(inner),
            Expr::BinaryOp { left, op: And, right } => {
                self.lift_from(left);
                self.lift_from(right);
            }
            Expr::BinaryOp { left, op: Eq | Gt | GtEq | Lt | LtEq, right } => {
                if self.reads_time(left) {
                    self.lift(right);
                } else if self.reads_time(right) {
                    self.lift(left);
                }
            }
            Expr::Between { expr, negated: false, low, high } if self.reads_time(expr) => {
                self.lift(low);
                self.lift(high);
            }
            _ => {}
        }
    }

    fn reads_time(&self, side: &Expr) -> bool {
        let is_time = |expr: &Expr| {
            let name = match expr {
                Expr::Identifier(name) => Some(name),
                Expr::CompoundIdentifier(path) => path.last(),
                _ => None,
            };
            name.is_some_and(|name| self.resolver.catalog.is_time_column(&name.value))
        };
        holds(side, is_time)
    }

    fn lift(&mut self, limit: &mut Expr) {
        let varies = |expr: &Expr| {
            matches!(expr, Expr::Identifier(_) | Expr::CompoundIdentifier(_) | Expr::Subquery(_))
        };
        if holds(limit, varies) {
            return;
        }
        // What cannot be evaluated stays, for the planner to report.
        let Ok(constant) = self.resolver.constant(limit.clone()) else { return };
        if let Some(value) = constant.as_literal().filter(|value| resembles_time(value)) {
            let values = &mut self.resolver.bindings.values;
            let mut value = value.clone();
            complete_time(&mut value);
            values.push(value);
            *limit = Expr::value(Value::Placeholder(format!("${}", values.len())));
        }
    }
}

fn holds(expr: &Expr, wanted: impl Fn(&Expr) -> bool) -> bool {
    let stop = |part: &Expr| match wanted(part) {
        true => ControlFlow::Break(()),
        false => ControlFlow::Continue(()),
    };
    visit_expressions(expr, stop).is_break()
}

fn resembles_time(value: &ScalarValue) -> bool {
    match value.data_type() {
        DataType::Timestamp(..) | DataType::Date32 => true,
        number if number.is_numeric() => matches!(
            value.cast_to(&DataType::Float64),
            Ok(ScalarValue::Float64(Some(LEAST_EPOCH_NUMBER..)))
        ),
        _ => value.try_as_str().flatten().is_some_and(|text| text.get(4..5) == Some("-")),
    }
}
