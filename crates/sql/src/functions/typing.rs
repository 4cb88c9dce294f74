//! Decides the types of mixed operands, ahead of DataFusion's coercion.
//!
//! Left alone, DataFusion turns a float into a decimal when the two meet, cuts quotients of
//! decimals short, and compares times in nanoseconds, which end in the year 2262.

use std::mem::take;
use std::sync::Arc;

use chrono_tz::Tz;
use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, Result, ScalarValue, not_impl_err};
use datafusion::config::ConfigOptions;
use datafusion::functions::math::round;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{
    BinaryExpr, Expr, ExprSchemable, LogicalPlan, Operator, Projection, Union, cast, lit,
};
use datafusion::optimizer::AnalyzerRule;

use super::{FloatExtreme, date_format, lengthening, nulls, numbers, time, zone_of};
use crate::bindings::map_keeping_names;

#[derive(Clone, Copy, Debug)]
pub struct Typing {
    pub zone: Tz,
}

impl AnalyzerRule for Typing {
    fn name(&self) -> &str {
        "typing"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let typed = plan.transform_up_with_subqueries(|plan| {
            if let LogicalPlan::Union(union) = plan {
                return union_of_floats(union).map(Transformed::yes);
            }
            let schema = merge_schema(&plan.inputs());
            let plan =
                map_keeping_names(plan, |expr| self.apply(expr, &schema).map(Transformed::yes))?;
            plan.data.recompute_schema().map(Transformed::yes)
        });
        Ok(typed?.data)
    }
}

impl Typing {
    pub fn apply(self, expr: Expr, schema: &DFSchema) -> Result<Expr> {
        let typed = expr.transform_up(|mut expr| {
            self.adjust(&mut expr, schema)?;
            refuse_overflow(&mut expr, schema)?;
            lengthening::guard(&mut expr);
            nulls::guard(expr).map(Transformed::yes)
        });
        Ok(typed?.data)
    }

    fn adjust(self, expr: &mut Expr, schema: &DFSchema) -> Result<()> {
        match expr {
            Expr::BinaryExpr(BinaryExpr { left, op: Operator::Divide, right }) => {
                let mut operands = typed([&mut **left, &mut **right], schema);
                let types = || operands.iter().map(|(_, given)| given);
                if types().all(DataType::is_numeric) && !types().all(DataType::is_integer) {
                    decimals_to_floats(&mut operands);
                    if right.any_column_refs() {
                        *expr = numbers::quotient().call(vec![take(left), take(right)]);
                    } else {
                        wrap(right, |divisor| numbers::nonzero().call(vec![divisor]));
                    }
                }
            }
            Expr::BinaryExpr(BinaryExpr {
                left,
                op: op @ (Operator::Plus | Operator::Minus),
                right,
            }) if matches!(right.as_literal(), Some(ScalarValue::IntervalMonthDayNano(_))) => {
                if let Some(moved) = self.move_wall_clock(left, *op, right, schema) {
                    *expr = moved;
                }
            }
            Expr::BinaryExpr(BinaryExpr { left, op, right }) => {
                let operands = [&mut **left, &mut **right];
                if op.is_numerical_operators() {
                    prefer_floats(&mut typed(operands, schema));
                } else if op.supports_propagation() && !op.is_logic_operator() {
                    self.compare(typed(operands, schema))?;
                }
            }
            Expr::Between(between) => {
                let operands = [&mut *between.expr, &mut *between.low, &mut *between.high];
                self.compare(typed(operands, schema))?;
            }
            Expr::InList(list) => {
                self.compare(typed([&mut *list.expr].into_iter().chain(&mut list.list), schema))?;
            }
            Expr::Case(case) => {
                let results = case.when_then_expr.iter_mut().map(|(_, result)| &mut **result);
                prefer_floats(&mut typed(results.chain(case.else_expr.as_deref_mut()), schema));
            }
            Expr::ScalarFunction(call) => match call.func.name() {
                "coalesce" | "nullif" | "nvl" | "greatest" | "least" => {
                    prefer_floats(&mut typed(&mut call.args, schema));
                }
                "power" | "log" => decimals_to_floats(&mut typed(&mut call.args, schema)),
                "date_part"
                    if call.args.first().and_then(Expr::as_literal).is_some_and(is_second) =>
                {
                    call.args[0] = lit("microsecond");
                    wrap(expr, |micros| cast(micros, DataType::Float64) / lit(1e6));
                }
                "to_char" => {
                    let [_, Expr::Literal(format, _)] = call.args.as_mut_slice() else {
                        return not_impl_err!("to_char takes a time and a literal pattern");
                    };
                    if let Some(Some(text)) = format.try_as_str() {
                        *format = date_format::translate(text)?.into();
                    }
                }
                _ => {}
            },
            Expr::AggregateFunction(call) => FloatExtreme::take_over(call, schema),
            Expr::Cast(conversion) => {
                if let (Expr::Literal(text, _), DataType::Timestamp(..)) =
                    (&mut *conversion.expr, conversion.field.data_type())
                {
                    time::complete_time(text);
                }
                let whole = matches!(&*conversion.expr, Expr::ScalarFunction(call)
                    if matches!(call.name(), "floor" | "ceil" | "trunc"));
                match (conversion.expr.get_type(schema), conversion.field.data_type()) {
                    (Ok(from), to) if to.is_integer() && is_fractional(&from) && !whole => {
                        wrap(&mut conversion.expr, |value| round().call(vec![value]));
                    }
                    (Ok(from @ DataType::Timestamp(_, Some(_))), DataType::Timestamp(_, None)) => {
                        self.drop_zone(&mut conversion.expr, &from)?;
                    }
                    (Ok(from), to) => self.add_zone(&mut conversion.expr, &from, zone_of(to)?),
                    _ => {}
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Brings the other operands to the type of the time among them, which stays as it is.
    fn compare(self, mut operands: Vec<(&mut Expr, DataType)>) -> Result<()> {
        prefer_floats(&mut operands);
        let times = operands.iter().filter(|(_, given)| matches!(given, DataType::Timestamp(..)));
        let time = times.min_by_key(|(time, _)| !time.any_column_refs());
        let Some((_, DataType::Timestamp(unit, zone))) = time else { return Ok(()) };
        let (unit, zone) = ((*unit).max(TimeUnit::Microsecond), zone.clone());
        for (operand, given) in operands {
            match given {
                DataType::Timestamp(_, None) => {
                    self.add_zone(
                        operand,
                        &given,
                        zone_of(&DataType::Timestamp(unit, zone.clone()))?,
                    );
                }
                DataType::Timestamp(_, Some(_)) if zone.is_none() => {
                    self.drop_zone(operand, &given)?;
                }
                _ if given.is_string() || given == DataType::Date32 => {
                    if let Expr::Literal(text, _) = operand {
                        time::complete_time(text);
                    }
                    let wanted = DataType::Timestamp(unit, zone.clone());
                    self.add_zone(operand, &given, zone_of(&wanted)?);
                    wrap(operand, |time| cast(time, wanted));
                }
                _ => {}
            }
        }
        Ok(())
    }
}

/// Arithmetic on a time's number keeps its operators, by which buckets and bounds are recognised.
fn refuse_overflow(expr: &mut Expr, schema: &DFSchema) -> Result<()> {
    let Expr::BinaryExpr(BinaryExpr { op, .. }) = expr else { return Ok(()) };
    let Some(checked) = numbers::checked(*op) else { return Ok(()) };
    let has_type = |part: &Expr, wanted: fn(&DataType) -> bool| {
        part.get_type(schema).is_ok_and(|given| wanted(&given))
    };
    let is_time =
        |part: &Expr| Ok(matches!(part, Expr::Column(_)) && has_type(part, DataType::is_temporal));
    if has_type(expr, DataType::is_integer)
        && !expr.exists(is_time)?
        && let Expr::BinaryExpr(BinaryExpr { left, op: _, right }) = expr
    {
        *expr = checked.call(vec![take(left), take(right)]);
    }
    Ok(())
}

/// Leaves out an operand without a type, which coercion then reports.
fn typed<'a>(
    operands: impl IntoIterator<Item = &'a mut Expr>,
    schema: &DFSchema,
) -> Vec<(&'a mut Expr, DataType)> {
    let with_type = |operand: &'a mut Expr| {
        let given = operand.get_type(schema).ok()?;
        Some((operand, given))
    };
    operands.into_iter().filter_map(with_type).collect()
}

pub fn wrap(expr: &mut Expr, around: impl FnOnce(Expr) -> Expr) {
    *expr = around(take(expr));
}

/// DataFusion leaves the fraction out of this field.
fn is_second(field: &ScalarValue) -> bool {
    field.try_as_str().flatten().is_some_and(|field| field.eq_ignore_ascii_case("second"))
}

fn is_fractional(number: &DataType) -> bool {
    number.is_floating() || number.is_decimal()
}

fn prefer_floats(operands: &mut [(&mut Expr, DataType)]) {
    if operands.iter().any(|(_, given)| given.is_floating()) {
        decimals_to_floats(operands);
    }
}

fn decimals_to_floats(operands: &mut [(&mut Expr, DataType)]) {
    for (operand, _) in operands.iter_mut().filter(|(_, given)| given.is_decimal()) {
        wrap(operand, |decimal| cast(decimal, DataType::Float64));
    }
}

fn union_of_floats(union: Union) -> Result<LogicalPlan> {
    let has_float = |position| {
        union.inputs.iter().any(|input| input.schema().field(position).data_type().is_floating())
    };
    let inputs = union.inputs.iter().map(|input| {
        let columns = input.schema().iter().enumerate().map(|(position, (table, field))| {
            let column = Expr::from((table, field));
            if field.data_type().is_decimal() && has_float(position) {
                return cast(column, DataType::Float64)
                    .alias_qualified(table.cloned(), field.name());
            }
            column
        });
        Ok(Arc::new(LogicalPlan::Projection(Projection::try_new(
            columns.collect(),
            input.clone(),
        )?)))
    });
    let inputs = inputs.collect::<Result<Vec<_>>>()?;
    Union::try_new_with_loose_types(inputs).map(LogicalPlan::Union)
}
