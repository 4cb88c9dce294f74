//! Exact and approximate percentiles over raw data, with the state that views keep.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Float64Type, Schema};
use datafusion::common::{Result, ScalarValue, internal_datafusion_err, plan_err};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{
    Accumulator, AggregateUDFImpl, ColumnarValue, Signature, Volatility,
};
use panewise_model::{Accuracy, Measure, Statistic};
use panewise_summary::Quantiles;

/// Takes a value and a constant fraction.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Percentile {
    name: &'static str,
    signature: Signature,
    pub accuracy: Accuracy,
}

impl Percentile {
    pub fn new(name: &'static str, accuracy: Accuracy) -> Self {
        Self { name, signature: Signature::user_defined(Volatility::Immutable), accuracy }
    }

    pub fn with_accuracy(&self, accuracy: Accuracy) -> Self {
        Self::new(self.name, accuracy)
    }
}

impl AggregateUDFImpl for Percentile {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        if types.len() != 2 || !types.iter().all(|given| given.is_numeric() || given.is_null()) {
            return plan_err!("{} takes numbers", self.name);
        }
        Ok(vec![DataType::Float64; 2])
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Float64)
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        Ok(vec![Field::new(args.name, DataType::LargeBinary, true).into()])
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        let nothing = RecordBatch::new_empty(Arc::new(Schema::empty()));
        let constant = args.exprs.get(1).filter(|fraction| fraction.children().is_empty());
        let fraction = match constant.and_then(|fraction| fraction.evaluate(&nothing).ok()) {
            Some(ColumnarValue::Scalar(ScalarValue::Float64(Some(fraction @ 0.0..=1.0)))) => {
                fraction
            }
            _ => return plan_err!("the fraction of {} must be a constant from 0 to 1", self.name),
        };
        let statistic = Statistic::Quantile(fraction.into());
        let state = Measure { statistic, input: None, accuracy: self.accuracy }.state();
        Ok(Box::new(Values { quantiles: Quantiles::new(state), fraction }))
    }

    fn supports_within_group_clause(&self) -> bool {
        true
    }
}

#[derive(Debug)]
struct Values {
    quantiles: Quantiles,
    fraction: f64,
}

impl Accumulator for Values {
    fn update_batch(&mut self, arguments: &[ArrayRef]) -> Result<()> {
        let values = arguments[0].as_primitive::<Float64Type>();
        if values.null_count() == 0 {
            self.quantiles.add_all(values.values());
        } else {
            self.quantiles.add_all(&values.iter().flatten().collect::<Vec<_>>());
        }
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        for bytes in states[0].as_binary::<i64>().iter().flatten() {
            let other = Quantiles::from_bytes(bytes);
            self.quantiles.merge(&other.ok_or_else(|| internal_datafusion_err!("damaged state"))?);
        }
        Ok(())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![ScalarValue::LargeBinary(Some(self.quantiles.to_bytes()))])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        Ok(ScalarValue::Float64(self.quantiles.quantile(self.fraction)))
    }

    fn size(&self) -> usize {
        size_of_val(self) + self.quantiles.heap_bytes()
    }
}
