//! The scalar steps around `sum` that make sums and averages exact.

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::compute::kernels::numeric::div;
use datafusion::arrow::datatypes::{DataType, Float64Type, TimeUnit};
use datafusion::common::{Result, exec_err};
use datafusion::logical_expr::{ScalarFunctionArgs, ScalarUDF};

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
        // `sum` names what it does not take.
        [other] => Some(other.clone()),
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

/// Guards the divisor of a float, which would give an infinity.
pub fn nonzero() -> ScalarUDF {
    let returns = |types: &[DataType], _| match types {
        [number] if number.is_numeric() || number.is_null() => Some(DataType::Float64),
        _ => None,
    };
    let invoke = |call: &ScalarFunctionArgs| {
        let divisors = cast_to_result(call)?;
        if divisors.as_primitive::<Float64Type>().iter().any(|divisor| divisor == Some(0.0)) {
            return exec_err!("division by zero");
        }
        Ok(divisors)
    };
    Function::new("nonzero", returns, invoke).into()
}
