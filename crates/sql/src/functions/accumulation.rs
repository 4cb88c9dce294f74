//! What the aggregates that keep a view's kind of state over raw data have in common.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Schema};
use datafusion::common::{Result, ScalarValue, internal_datafusion_err};
use datafusion::logical_expr::ColumnarValue;
use datafusion::logical_expr::function::AccumulatorArgs;

/// A partial state travels as one column of its encoded bytes.
pub fn state_fields(name: &str) -> Vec<FieldRef> {
    vec![Field::new(name, DataType::LargeBinary, true).into()]
}

/// Decodes each partial state of that column, and hands it to `merge`.
pub fn merge_states<S>(
    states: &[ArrayRef],
    decode: impl Fn(&[u8]) -> Option<S>,
    mut merge: impl FnMut(S),
) -> Result<()> {
    for bytes in states[0].as_binary::<i64>().iter().flatten() {
        merge(decode(bytes).ok_or_else(|| internal_datafusion_err!("damaged state"))?);
    }
    Ok(())
}

/// The call's second argument, if that is a constant.
pub fn parameter(args: &AccumulatorArgs<'_>) -> Option<ScalarValue> {
    let constant = args.exprs.get(1).filter(|expr| expr.children().is_empty())?;
    match constant.evaluate(&RecordBatch::new_empty(Arc::new(Schema::empty()))).ok()? {
        ColumnarValue::Scalar(value) => Some(value),
        ColumnarValue::Array(_) => None,
    }
}
