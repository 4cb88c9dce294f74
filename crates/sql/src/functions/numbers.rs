//! Arithmetic that is exact or fails, and the scalar steps that make sums and averages so.

use datafusion::arrow::array::{Array, ArrayRef, AsArray, Datum};
use datafusion::arrow::compute::kernels::numeric::{self, div};
use datafusion::arrow::datatypes::{DataType, Float64Type, TimeUnit};
use datafusion::arrow::error::ArrowError;
use datafusion::common::{Result, exec_err};
use datafusion::logical_expr::binary::BinaryTypeCoercer;
use datafusion::logical_expr::{Operator, ScalarFunctionArgs, ScalarUDF};

use super::{Function, argument, strict_cast};

pub const SUMMAND: &str = "summand";

fn cast_to_result(call: &ScalarFunctionArgs) -> Result<ArrayRef> {
    strict_cast(&argument(call, 0)?, call.return_type())
}

/// Widens a value so that its sum cannot wrap. `sum` adds ten digits to a decimal.
pub fn summand() -> ScalarUDF {
    let returns = |types: &[DataType], _| match types {
        [DataType::Int64 | DataType::UInt64] => Some(DataType::Decimal128(28, 0)),
        [DataType::Decimal128(..=28, scale)] => Some(DataType::Decimal128(28, *scale)),
        [DataType::Decimal128(_, scale)] => Some(DataType::Decimal256(66, *scale)),
        [narrow] if narrow.is_integer() || narrow.is_null() => Some(DataType::Int64),
        [float] if float.is_floating() => Some(DataType::Float64),
        [wide @ (DataType::Decimal256(..) | DataType::Duration(_) | DataType::Interval(_))] => {
            Some(wide.clone())
        }
        _ => None,
    };
    Function::new(SUMMAND, returns, cast_to_result).into()
}

/// Brings a sum back to 38 digits, or fails.
pub fn total() -> ScalarUDF {
    let returns = |types: &[DataType], _| match types {
        [DataType::Decimal256(_, scale)] => Some(DataType::Decimal128(38, *scale)),
        _ => types.first().cloned(),
    };
    Function::new("total", returns, cast_to_result).into()
}

/// A sum divided by its count.
pub fn mean() -> ScalarUDF {
    let returns = |types: &[DataType], _| match types {
        [DataType::Duration(_), _] => Some(DataType::Duration(TimeUnit::Microsecond)),
        [number, _] if number.is_numeric() => Some(DataType::Float64),
        _ => None,
    };
    let invoke = |call: &ScalarFunctionArgs| {
        let result = call.return_type();
        let operand = if result.is_floating() { DataType::Float64 } else { DataType::Int64 };
        let sum = strict_cast(&strict_cast(&argument(call, 0)?, result)?, &operand)?;
        strict_cast(&div(&sum, &strict_cast(&argument(call, 1)?, &operand)?)?, result)
    };
    Function::new("mean", returns, invoke).into()
}

/// Guards a constant divisor of floats, and is folded away, which leaves a plain division.
pub fn nonzero() -> ScalarUDF {
    let returns = |_: &[DataType], _| Some(DataType::Float64);
    let invoke = |call: &ScalarFunctionArgs| {
        let divisors = cast_to_result(call)?;
        refuse_zero(&divisors, &divisors).map(|()| divisors)
    };
    Function::new("nonzero", returns, invoke).into()
}

/// A division of floats that fails where the operator would give an infinity.
pub fn quotient() -> ScalarUDF {
    let returns = |types: &[DataType], _| (types.len() == 2).then_some(DataType::Float64);
    let invoke = |call: &ScalarFunctionArgs| {
        let divisors = strict_cast(&argument(call, 1)?, &DataType::Float64)?;
        let quotients = div(&cast_to_result(call)?, &divisors)?;
        refuse_zero(&divisors, &quotients).map(|()| quotients)
    };
    Function::new("quotient", returns, invoke).into()
}

type Kernel = fn(&dyn Datum, &dyn Datum) -> Result<ArrayRef, ArrowError>;

fn on_integers(
    name: &'static str,
    invoke: fn(&ScalarFunctionArgs) -> Result<ArrayRef>,
) -> ScalarUDF {
    let returns = |types: &[DataType], _| {
        let [left, right] = types else { return None };
        let result = BinaryTypeCoercer::new(left, &Operator::Plus, right).get_result_type();
        result.ok().filter(DataType::is_integer)
    };
    Function::new(name, returns, invoke).into()
}

fn apply(call: &ScalarFunctionArgs, kernel: Kernel) -> Result<ArrayRef> {
    let right = strict_cast(&argument(call, 1)?, call.return_type())?;
    Ok(kernel(&cast_to_result(call)?, &right)?)
}

/// Stands in for an operator on integers, which would wrap where this fails.
pub fn checked(operator: Operator) -> Option<ScalarUDF> {
    Some(match operator {
        Operator::Plus => on_integers("checked_add", |call| apply(call, numeric::add)),
        Operator::Minus => on_integers("checked_sub", |call| apply(call, numeric::sub)),
        Operator::Multiply => on_integers("checked_mul", |call| apply(call, numeric::mul)),
        _ => return None,
    })
}

/// For ClickHouse's dialect, in which 64-bit integers do wrap.
pub fn wrapping() -> [ScalarUDF; 3] {
    [
        on_integers("wrapping_add", |call| apply(call, numeric::add_wrapping)),
        on_integers("wrapping_sub", |call| apply(call, numeric::sub_wrapping)),
        on_integers("wrapping_mul", |call| apply(call, numeric::mul_wrapping)),
    ]
}

fn refuse_zero(divisors: &ArrayRef, results: &ArrayRef) -> Result<()> {
    let mut divisors = divisors.as_primitive::<Float64Type>().values().iter().enumerate();
    if divisors.any(|(row, divisor)| *divisor == 0.0 && results.is_valid(row)) {
        return exec_err!("division by zero");
    }
    Ok(())
}
