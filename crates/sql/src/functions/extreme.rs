//! `min` and `max` of floats. DataFusion's, when grouped, let a NaN depend on the order of rows.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, BooleanArray, Float64Array};
use datafusion::arrow::compute::{cast, nullif};
use datafusion::arrow::datatypes::{DataType, FieldRef, Float64Type};
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, EmitTo, Expr, ExprSchemable, GroupsAccumulator,
    Signature,
};
use panewise_summary::Scalar;

/// Wraps DataFusion's `min` or `max`.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct FloatExtreme(Arc<AggregateUDF>);

impl FloatExtreme {
    /// Takes the place of the function, if the call is a `min` or `max` of floats.
    pub fn take_over(call: &mut AggregateFunction, schema: &DFSchema) {
        let is_float = |arg: &Expr| arg.get_type(schema).is_ok_and(|kind| kind.is_floating());
        if matches!(call.func.name(), "min" | "max") && call.params.args.iter().any(is_float) {
            call.func = Arc::new(Self(call.func.clone()).into());
        }
    }
}

impl AggregateUDFImpl for FloatExtreme {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        self.0.coerce_types(types)
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        self.0.return_type(types)
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        self.0.state_fields(args)
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        self.0.accumulator(args)
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(
        &self,
        args: AccumulatorArgs,
    ) -> Result<Box<dyn GroupsAccumulator>> {
        let (highest, result) = (self.name() == "max", args.return_type().clone());
        Ok(Box::new(Groups { highest, result, kept: Vec::new() }))
    }
}

struct Groups {
    highest: bool,
    result: DataType,
    kept: Vec<Option<f64>>,
}

impl GroupsAccumulator for Groups {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        count: usize,
    ) -> Result<()> {
        let passing = self.convert_to_state(values, filter)?;
        self.merge_batch(&passing, groups, count)
    }

    fn merge_batch(&mut self, values: &[ArrayRef], groups: &[usize], count: usize) -> Result<()> {
        self.kept.resize(count, None);
        let values = cast(&values[0], &DataType::Float64)?;
        for (value, group) in values.as_primitive::<Float64Type>().iter().zip(groups) {
            let Some(value) = value else { continue };
            let kept = self.kept[*group].get_or_insert(value);
            if (Scalar::<&str>::Float(value) > Scalar::Float(*kept)) == self.highest {
                *kept = value;
            }
        }
        Ok(())
    }

    fn convert_to_state(
        &self,
        values: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        let Some(filter) = filter else { return Ok(values.to_vec()) };
        let dropped =
            BooleanArray::from_iter(filter.iter().map(|passes| Some(passes != Some(true))));
        Ok(vec![nullif(&values[0], &dropped)?])
    }

    fn state(&mut self, emit: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(vec![self.evaluate(emit)?])
    }

    fn evaluate(&mut self, emit: EmitTo) -> Result<ArrayRef> {
        Ok(cast(&Float64Array::from(emit.take_needed(&mut self.kept)), &self.result)?)
    }

    fn size(&self) -> usize {
        self.kept.capacity() * size_of::<Option<f64>>()
    }
}
