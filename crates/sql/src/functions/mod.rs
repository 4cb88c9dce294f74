//! The functions and typing rules that Panewise adds to DataFusion's, or puts in their place.

mod accumulation;
mod aggregates;
mod date_format;
mod distinct;
mod division;
mod extreme;
mod lengthening;
mod nulls;
mod numbers;
mod percentile;
mod time;
mod top_k;
mod types;
mod typing;
mod zoning;

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use chrono_tz::Tz;
use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::{
    AggregateUDF, ColumnarValue, Expr, Operator, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl,
    Signature, Volatility, WindowFunctionDefinition,
};
use panewise_model::{Accuracy, Statistic};

pub use aggregates::AggregateForms;
pub use distinct::ApproxDistinct;
pub use division::{DAY, Division, SECOND, Step, to_wall};
pub use extreme::FloatExtreme;
pub use lengthening::limited;
pub use numbers::SUMMAND;
pub use percentile::Percentile;
pub use time::{clock, complete_time, from_micros, tick, with_seconds, zone_named, zone_of};
pub use top_k::TopK;
pub use types::Types;
pub use typing::Typing;

pub fn scalars(zone: Tz) -> Vec<ScalarUDF> {
    let mut functions = time::functions(zone);
    functions.extend([
        numbers::summand(),
        numbers::nonzero(),
        numbers::quotient(),
        distinct::row_key(),
        lengthening::within_limit(),
    ]);
    functions.extend(
        [Operator::Plus, Operator::Minus, Operator::Multiply]
            .into_iter()
            .filter_map(numbers::checked),
    );
    functions.extend(numbers::wrapping());
    functions
}

pub fn aggregates() -> Vec<AggregateUDF> {
    let approximate = Accuracy::default_for(Statistic::Quantile(0.5.into()));
    let variance = datafusion::functions_aggregate::variance::var_samp_udaf();
    vec![
        Arc::unwrap_or_clone(variance).with_aliases(["variance"]),
        Percentile::new("percentile_cont", Accuracy::Exact).into(),
        Percentile::new("quantile_cont", Accuracy::Exact).into(),
        Percentile::new("median", Accuracy::Exact).into(),
        Percentile::new("approx_percentile_cont", approximate).into(),
        Percentile::new("approx_median", approximate).into(),
        ApproxDistinct::new(Accuracy::default_for(Statistic::Distinct)).into(),
        TopK::new(Accuracy::default_for(Statistic::Frequent(1))).into(),
    ]
}

/// The same approximate function with another accuracy; `None` for an exact one.
pub fn with_accuracy(function: &AggregateUDF, accuracy: Accuracy) -> Option<AggregateUDF> {
    accuracy_of(function).error()?;
    Some(match function.inner().downcast_ref::<Percentile>() {
        Some(percentile) => percentile.with_accuracy(accuracy).into(),
        None if function.inner().is::<TopK>() => TopK::new(accuracy).into(),
        None => ApproxDistinct::new(accuracy).into(),
    })
}

/// The error that the function may have over raw data.
pub fn accuracy_of(function: &AggregateUDF) -> Accuracy {
    let inner = function.inner();
    let percentile = inner.downcast_ref::<Percentile>().map(|function| function.accuracy);
    let distinct = inner.downcast_ref::<ApproxDistinct>().map(|function| function.accuracy);
    let top = inner.downcast_ref::<TopK>().map(|function| function.accuracy);
    percentile.or(distinct).or(top).unwrap_or_default()
}

/// For a call that a sketch could answer: a statistic of its kind, and its function's accuracy.
pub fn estimated_by(call: &Expr) -> Option<(Statistic, Accuracy)> {
    let (function, distinct) = match call {
        Expr::AggregateFunction(call) => (&call.func, call.params.distinct),
        Expr::WindowFunction(call) => match &call.fun {
            WindowFunctionDefinition::AggregateUDF(function) => (function, call.params.distinct),
            WindowFunctionDefinition::WindowUDF(_) => return None,
        },
        _ => return None,
    };
    let statistic = match function.inner() {
        inner if inner.is::<Percentile>() => Statistic::Quantile(0.5.into()),
        inner if inner.is::<TopK>() => Statistic::Frequent(1),
        inner if inner.is::<ApproxDistinct>() => Statistic::Distinct,
        _ if distinct && function.name() == "count" => Statistic::Distinct,
        _ => return None,
    };
    Some((statistic, accuracy_of(function)))
}

/// A scalar function that takes its arguments as they come.
#[derive(Debug)]
struct Function {
    name: &'static str,
    signature: Signature,
    /// The zone of its result, if that is the session's.
    zone: Tz,
    /// `None` for arguments that it does not take.
    returns: fn(&[DataType], Tz) -> Option<DataType>,
    invoke: fn(&ScalarFunctionArgs) -> Result<ArrayRef>,
}

impl Function {
    fn new(
        name: &'static str,
        returns: fn(&[DataType], Tz) -> Option<DataType>,
        invoke: fn(&ScalarFunctionArgs) -> Result<ArrayRef>,
    ) -> Self {
        let signature = Signature::variadic_any(Volatility::Immutable);
        Self { name, signature, zone: Tz::UTC, returns, invoke }
    }
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        (self.name, self.zone) == (other.name, other.zone)
    }
}

impl Eq for Function {}

impl Hash for Function {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.name, self.zone).hash(state);
    }
}

impl ScalarUDFImpl for Function {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        let Some(result) = (self.returns)(types, self.zone) else {
            let types: Vec<_> = types.iter().map(crate::type_name).collect();
            return plan_err!("{} does not take ({})", self.name, types.join(", "));
        };
        Ok(result)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        (self.invoke)(&call).map(ColumnarValue::Array)
    }
}

/// An argument that the function's `returns` has made sure of.
fn argument(call: &ScalarFunctionArgs, position: usize) -> Result<ArrayRef> {
    call.args[position].to_array(call.number_rows)
}

/// Fails where the default would give NULL.
fn strict_cast(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    ColumnarValue::Array(array.clone()).cast_to(to, None)?.into_array(array.len())
}
