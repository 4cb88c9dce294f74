//! Restates aggregate calls as measures, and as expressions that finish them.

use datafusion::arrow::datatypes::DataType;
use datafusion::functions::math::sqrt;
use datafusion::logical_expr::expr::{AggregateFunctionParams, NullTreatment};
use datafusion::logical_expr::{Expr, ExprSchemable, cast, ident, lit, when};
use indexmap::IndexMap;
use panewise_model::{Accuracy, Measure, Nulls, Statistic};

use super::canonical::key_of;
use super::time_column::{TimeColumn, number};
use crate::catalog::Table;
use crate::environment::Environment;
use crate::functions::{ApproxDistinct, Percentile, SUMMAND, TopK, accuracy_of};

pub struct Measures<'a> {
    table: &'a Table,
    environment: &'a Environment,
    /// With the types of their columns.
    pub list: IndexMap<Measure, DataType>,
}

pub fn column_name(position: usize) -> String {
    format!("measure{position}")
}

impl<'a> Measures<'a> {
    pub fn new(table: &'a Table, environment: &'a Environment) -> Self {
        // The count of rows makes a group exist when all else in it is NULL.
        let list = IndexMap::from([(Statistic::Count.into(), DataType::Int64)]);
        Self { table, environment, list }
    }

    /// The call's value, over the columns of the measures that it adds. A view may answer an
    /// exact function within what is `allowed`.
    pub fn lower(&mut self, call: &Expr, allowed: Accuracy) -> Option<Expr> {
        let Expr::AggregateFunction(call) = call else { return None };
        let AggregateFunctionParams { args, distinct, filter, order_by, null_treatment } =
            &call.params;
        let (name, function, filter) = (call.func.name(), call.func.inner(), filter.as_deref());
        let value = self.simplify(args.first()?.clone())?;
        let kind = self.type_of(&value)?;

        let own = accuracy_of(&call.func);
        let accuracy = if own == Accuracy::Exact { allowed } else { own };
        if function.is::<Percentile>() {
            let fraction = number(&self.simplify(args.get(1)?.clone())?);
            let statistic =
                Statistic::Quantile(fraction.filter(|q| (0.0..=1.0).contains(q))?.into());
            return self.add(statistic, self.unwidened(value), filter, accuracy);
        }
        if let ([_, count], true, false) = (args.as_slice(), function.is::<TopK>(), distinct) {
            let statistic = TopK::statistic(number(&self.simplify(count.clone())?)?)?;
            return self.add(statistic, value, filter, accuracy);
        }
        if args.len() > 1 {
            return None;
        }
        if function.is::<ApproxDistinct>() || name == "count" && *distinct {
            return self.add(Statistic::Distinct, value, filter, accuracy);
        }
        let statistic = match (name, distinct) {
            ("count", false) => return self.count(value, filter),
            ("min" | "bool_and", _) => Statistic::Least,
            ("max" | "bool_or", _) => Statistic::Greatest,
            ("sum", false) if kind.is_floating() => Statistic::Sum,
            ("sum", false) => Statistic::IntegerSum,
            ("var" | "var_pop" | "stddev" | "stddev_pop", false) => {
                return self.spread(name, self.unwidened(value), filter);
            }
            ("first_value" | "last_value", false) => {
                let (order, tie) = order_by.split_first()?;
                let by_time = TimeColumn::of(self.table)?.is(&order.expr);
                let ties_by_value = tie.iter().all(|tie| {
                    tie.expr == args[0] && tie.asc == order.asc && tie.nulls_first == order.asc
                });
                let skips = *null_treatment == Some(NullTreatment::IgnoreNulls)
                    || !value.nullable(&*self.table.columns).ok()?;
                // A row that the filter drops would look like one whose value is NULL.
                if !by_time || !ties_by_value || filter.is_some() && !skips {
                    return None;
                }
                let nulls = if skips { Nulls::Skipped } else { Nulls::Respected };
                match (name == "first_value") == order.asc {
                    true => Statistic::Earliest(nulls),
                    false => Statistic::Newest(nulls),
                }
            }
            _ => return None,
        };
        let value = if name == "sum" { self.unwidened(value) } else { value };
        self.add(statistic, value, filter, Accuracy::Exact)
    }

    fn count(&mut self, value: Expr, filter: Option<&Expr>) -> Option<Expr> {
        // A computed value may fail, and then so must its count.
        let plain = matches!(value, Expr::Column(_) | Expr::Literal(..));
        match (plain && !value.nullable(&*self.table.columns).ok()?, filter) {
            (true, None) => Some(ident(column_name(0))),
            (true, Some(_)) => self.add(Statistic::Count, lit(1_i64), filter, Accuracy::Exact),
            (false, _) => self.add(Statistic::Count, value, filter, Accuracy::Exact),
        }
    }

    fn spread(&mut self, name: &str, value: Expr, filter: Option<&Expr>) -> Option<Expr> {
        let mut variance = self.add(Statistic::Variance, value.clone(), filter, Accuracy::Exact)?;
        if !name.ends_with("_pop") {
            let count = cast(self.count(value, filter)?, DataType::Float64);
            let corrected = variance * count.clone() / (count.clone() - lit(1.0));
            variance = when(count.gt(lit(1.0)), corrected).end().ok()?;
        }
        Some(if name.starts_with("stddev") { sqrt().call(vec![variance]) } else { variance })
    }

    fn add(
        &mut self,
        statistic: Statistic,
        value: Expr,
        filter: Option<&Expr>,
        accuracy: Accuracy,
    ) -> Option<Expr> {
        let input = match filter {
            Some(filter) => self.simplify(when(filter.clone(), value).end().ok()?)?,
            None => value,
        };
        let kind = self.type_of(&input).filter(is_storable)?;
        let result = match (statistic, kind) {
            (Statistic::Count | Statistic::Distinct, _) => DataType::Int64,
            (Statistic::IntegerSum, DataType::Decimal128(_, scale)) => {
                DataType::Decimal128(38, scale)
            }
            (Statistic::IntegerSum, integer) if integer.is_integer() => DataType::Decimal128(38, 0),
            (Statistic::IntegerSum, _) => return None,
            (Statistic::Sum | Statistic::Variance | Statistic::Quantile(_), _) => DataType::Float64,
            (Statistic::Frequent(_), item) => DataType::new_list(item, true),
            (_, same) => same,
        };
        let input = Some(key_of(&input, &self.table.columns)?);
        let (position, _) = self.list.insert_full(Measure { statistic, input, accuracy }, result);
        Some(ident(column_name(position)))
    }

    /// Without the conversion that the engine makes itself, so that measures share their input.
    fn unwidened(&self, value: Expr) -> Expr {
        match value {
            Expr::ScalarFunction(mut call) if call.name() == SUMMAND && call.args.len() == 1 => {
                call.args.remove(0)
            }
            Expr::Cast(to)
                if *to.field.data_type() == DataType::Float64
                    && self
                        .type_of(&to.expr)
                        .is_none_or(|from| from.is_integer() || from.is_floating()) =>
            {
                *to.expr
            }
            other => other,
        }
    }

    fn simplify(&self, expr: Expr) -> Option<Expr> {
        self.environment.simplify(expr, &self.table.columns).ok()
    }

    fn type_of(&self, expr: &Expr) -> Option<DataType> {
        expr.get_type(&*self.table.columns).ok()
    }
}

/// Whether the engine takes values of the type.
pub fn is_storable(kind: &DataType) -> bool {
    use DataType::{Boolean, Date32, Decimal128, Float32, Float64, Timestamp};
    kind.is_integer()
        || kind.is_string()
        || matches!(kind, Boolean | Float32 | Float64 | Decimal128(..) | Date32 | Timestamp(..))
}
