//! Exact and approximate percentiles over raw data, with the state that views keep.

use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::datatypes::{DataType, FieldRef, Float64Type};
use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{Accumulator, AggregateUDFImpl, Signature, Volatility};
use panewise_model::{Accuracy, Measure, Statistic};
use panewise_summary::Quantiles;

use super::accumulation::{merge_states, parameter, state_fields};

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
        Ok(state_fields(args.name))
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        let Some(ScalarValue::Float64(Some(fraction @ 0.0..=1.0))) = parameter(&args) else {
            return plan_err!("the fraction of {} must be a constant from 0 to 1", self.name);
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
        merge_states(states, Quantiles::from_bytes, |other| self.quantiles.merge(&other))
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
