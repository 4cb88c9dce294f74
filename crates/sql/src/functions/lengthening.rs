//! Functions that make text of any length, outside the memory limit, and so need one of their own.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::compute::kernels::length::length;
use datafusion::arrow::datatypes::{DataType, Int64Type};
use datafusion::common::{Result, resources_err};
use datafusion::functions::{string, unicode};
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
};

/// For one batch of rows.
const MOST_BYTES: u64 = 256 << 20;

pub fn functions() -> [ScalarUDF; 3] {
    [string::repeat(), unicode::lpad(), unicode::rpad()].map(|inner| Limited(inner).into())
}

/// Takes a text, and a count of its repeats or of characters.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Limited(Arc<ScalarUDF>);

impl ScalarUDFImpl for Limited {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        self.0.return_type(types)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        if let [text, count, ..] = call.args.as_slice() {
            let counts = sizes(&unexpanded(count)?)?;
            let units = match self.name() {
                "repeat" => sizes(&length(&unexpanded(text)?)?)?,
                _ => vec![1],
            };
            let rows = counts.iter().cycle().zip(units.iter().cycle()).take(call.number_rows);
            let bytes = rows.map(|(count, unit)| count.saturating_mul(*unit));
            if bytes.fold(0, u64::saturating_add) > MOST_BYTES {
                return resources_err!(
                    "{} would make over {MOST_BYTES} bytes at once",
                    self.name()
                );
            }
        }
        self.0.invoke_with_args(call)
    }
}

/// A constant has one row.
fn unexpanded(value: &ColumnarValue) -> Result<ArrayRef> {
    match value {
        ColumnarValue::Array(array) => Ok(Arc::clone(array)),
        ColumnarValue::Scalar(constant) => constant.to_array(),
    }
}

/// NULL and negative numbers count as zero.
fn sizes(numbers: &ArrayRef) -> Result<Vec<u64>> {
    let numbers = cast(numbers, &DataType::Int64)?;
    let numbers = numbers.as_primitive::<Int64Type>().iter();
    Ok(numbers.map(|number| number.unwrap_or(0).max(0).unsigned_abs()).collect())
}
