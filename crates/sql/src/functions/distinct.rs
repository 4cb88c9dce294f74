//! Approximate distinct counts over raw data, and the key that makes several values one.

use std::fmt::Write;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, StringBuilder};
use datafusion::arrow::datatypes::{DataType, Decimal128Type, FieldRef, Float64Type};
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{
    Accumulator, AggregateUDFImpl, ColumnarValue, ScalarFunctionArgs, ScalarUDF, Signature,
    Volatility,
};
use panewise_model::{Accuracy, Measure, Statistic};
use panewise_summary::{Distinct, Scalar};

use super::accumulation::{merge_states, state_fields};
use super::{Function, strict_cast};

/// Each value's text after its length, and `-` for NULL, so that different rows differ.
pub fn row_key() -> ScalarUDF {
    let returns =
        |types: &[DataType], _| (!types.iter().any(DataType::is_nested)).then_some(DataType::Utf8);
    let invoke = |call: &ScalarFunctionArgs| {
        let arrays = call.args.iter().map(|arg| ColumnarValue::to_array(arg, call.number_rows));
        let arrays = arrays.collect::<Result<Vec<_>>>()?;
        let options = FormatOptions::new();
        let columns = arrays
            .iter()
            .map(|array| Ok((array.logical_nulls(), ArrayFormatter::try_new(array, &options)?)));
        let columns = columns.collect::<Result<Vec<_>>>()?;
        let (mut keys, mut text) = (StringBuilder::new(), String::new());
        for row in 0..call.number_rows {
            for (nulls, formatter) in &columns {
                if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
                    keys.write_char('-')?;
                } else {
                    text.clear();
                    formatter.value(row).write(&mut text)?;
                    write!(keys, "{}:{text}", text.len())?;
                }
            }
            keys.append_value("");
        }
        Ok(Arc::new(keys.finish()) as ArrayRef)
    };
    Function::new("row_key", returns, invoke).into()
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct ApproxDistinct {
    signature: Signature,
    pub accuracy: Accuracy,
}

impl ApproxDistinct {
    pub fn new(accuracy: Accuracy) -> Self {
        Self { signature: Signature::any(1, Volatility::Immutable), accuracy }
    }
}

impl AggregateUDFImpl for ApproxDistinct {
    fn name(&self) -> &str {
        "approx_distinct"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        if types.iter().any(DataType::is_nested) {
            return plan_err!("approx_distinct does not take arrays");
        }
        Ok(DataType::Int64)
    }

    fn is_nullable(&self) -> bool {
        false
    }

    fn default_value(&self, _: &DataType) -> Result<ScalarValue> {
        Ok(ScalarValue::Int64(Some(0)))
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        Ok(state_fields(args.name))
    }

    fn accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        let measure =
            Measure { statistic: Statistic::Distinct, input: None, accuracy: self.accuracy };
        Ok(Box::new(Values(Distinct::new(measure.state()))))
    }
}

#[derive(Debug)]
struct Values(Distinct);

impl Accumulator for Values {
    fn update_batch(&mut self, arguments: &[ArrayRef]) -> Result<()> {
        let values = &arguments[0];
        let add = |value| self.0.add(value);
        match values.data_type() {
            float if float.is_floating() => {
                let floats = strict_cast(values, &DataType::Float64)?;
                let floats = floats.as_primitive::<Float64Type>();
                floats.iter().flatten().map(Scalar::Float).for_each(add);
            }
            integer if integer.is_integer() => {
                let integers = strict_cast(values, &DataType::Decimal128(38, 0))?;
                let integers = integers.as_primitive::<Decimal128Type>();
                integers.iter().flatten().map(Scalar::Integer).for_each(add);
            }
            _ => {
                let texts = strict_cast(values, &DataType::Utf8)?;
                for text in texts.as_string::<i32>().iter().flatten() {
                    self.0.add(Scalar::Text(text));
                }
            }
        }
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        merge_states(states, Distinct::from_bytes, |other| self.0.merge(&other))
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![ScalarValue::LargeBinary(Some(self.0.to_bytes()))])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        Ok(ScalarValue::Int64(Some(self.0.count() as i64)))
    }

    fn size(&self) -> usize {
        size_of_val(self) + self.0.heap_bytes()
    }
}
