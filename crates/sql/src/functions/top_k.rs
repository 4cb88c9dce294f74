//! The most frequent values over raw data, with the state that views keep.

use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::datatypes::{DataType, Decimal128Type, FieldRef};
use datafusion::common::utils::SingleRowListArrayBuilder;
use datafusion::common::{Result, ScalarValue, exec_err, plan_err};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{Accumulator, AggregateUDFImpl, Signature, Volatility};
use panewise_engine::{ColumnValues, to_array};
use panewise_model::{Accuracy, Measure, Statistic};
use panewise_summary::Frequent;

use super::accumulation::{merge_states, parameter, state_fields};
use crate::lower::is_storable;

const MOST_VALUES: u32 = 100_000;
/// Holds any 64-bit integer, signed or not.
const WEIGHT: DataType = DataType::Decimal128(20, 0);

/// Takes a value, a constant count, and optionally how many times each row counts.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct TopK {
    signature: Signature,
    pub accuracy: Accuracy,
}

impl TopK {
    pub fn new(accuracy: Accuracy) -> Self {
        Self { signature: Signature::user_defined(Volatility::Immutable), accuracy }
    }

    /// `None` for a count that is out of range.
    pub fn statistic(count: f64) -> Option<Statistic> {
        (1.0..=MOST_VALUES.into()).contains(&count).then_some(Statistic::Frequent(count as u32))
    }
}

impl AggregateUDFImpl for TopK {
    fn name(&self) -> &str {
        "approx_top_k"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        match types {
            [value, numbers @ ..]
                if is_storable(value)
                    && (1..=2).contains(&numbers.len())
                    && numbers.iter().all(|kind| kind.is_integer() || *kind == WEIGHT) =>
            {
                Ok([value.clone(), DataType::Int64, WEIGHT][..types.len()].to_vec())
            }
            _ => plan_err!("approx_top_k takes a value, a count and an optional integer weight"),
        }
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        Ok(DataType::new_list(types.first().cloned().unwrap_or(DataType::Null), true))
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        Ok(state_fields(args.name))
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        let statistic = match parameter(&args) {
            Some(ScalarValue::Int64(Some(k))) => Self::statistic(k as f64),
            _ => None,
        };
        let (Some(statistic @ Statistic::Frequent(k)), DataType::List(item)) =
            (statistic, args.return_type())
        else {
            return plan_err!(
                "the count of approx_top_k must be a constant from 1 to {MOST_VALUES}"
            );
        };
        let state = Measure { statistic, input: None, accuracy: self.accuracy }.state();
        Ok(Box::new(Counts { frequent: Frequent::new(state), k, item: item.data_type().clone() }))
    }
}

#[derive(Debug)]
struct Counts {
    frequent: Frequent,
    k: u32,
    item: DataType,
}

impl Accumulator for Counts {
    fn update_batch(&mut self, arguments: &[ArrayRef]) -> Result<()> {
        let (array, values) = (&arguments[0], ColumnValues::of(&arguments[0])?);
        let weights = arguments.get(2).map(|weights| weights.as_primitive::<Decimal128Type>());
        for row in (0..array.len()).filter(|row| array.is_valid(*row)) {
            let weight = match weights {
                Some(weights) if weights.is_null(row) => continue,
                Some(weights) => weights.value(row),
                None => 1,
            };
            // A value that was dropped as rare could not be taken away from later.
            let Ok(weight) = u64::try_from(weight) else {
                return exec_err!("a top-k's weights must not be negative, and one is {weight}");
            };
            self.frequent.add(values.get(row), weight);
        }
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        merge_states(states, Frequent::from_bytes, |other| self.frequent.merge(&other))
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![ScalarValue::LargeBinary(Some(self.frequent.to_bytes()))])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let top = self.frequent.top(self.k);
        if top.is_empty() {
            return Ok(ScalarValue::new_null_list(self.item.clone(), true, 1));
        }
        let items = to_array(top.iter().map(|(value, _)| value.borrowed()), &self.item)?;
        Ok(SingleRowListArrayBuilder::new(items).build_list_scalar())
    }

    fn size(&self) -> usize {
        size_of_val(self) + self.frequent.heap_bytes()
    }
}
