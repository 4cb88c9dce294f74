//! Functions that make values of any length, outside the memory limit, and so need one of their own.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::compute::kernels::length::length;
use datafusion::arrow::compute::{cast, concat};
use datafusion::arrow::datatypes::{DataType, FieldRef, Int64Type};
use datafusion::common::{Result, resources_err};
use datafusion::logical_expr::{
    BinaryExpr, ColumnarValue, Expr, Operator, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF,
    ScalarUDFImpl, Signature,
};

use super::typing::wrap;
use super::{Function, argument};

/// For one batch of rows.
const MOST_BYTES: u64 = 256 << 20;

/// How long a row's result is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Growth {
    Repeats,
    Pads,
    Joins,
    /// Its first argument lies between the others.
    Separates,
    /// At worst, this argument for each byte of the first.
    Inserts(usize),
}

pub fn limited(function: &Arc<ScalarUDF>) -> Option<Arc<ScalarUDF>> {
    let growth = match function.name() {
        _ if function.inner().is::<Limited>() => return None,
        "repeat" => Growth::Repeats,
        "lpad" | "rpad" => Growth::Pads,
        "concat" | "array_concat" | "make_array" => Growth::Joins,
        "concat_ws" => Growth::Separates,
        "replace" | "regexp_replace" => Growth::Inserts(2),
        "array_to_string" => Growth::Inserts(1),
        _ => return None,
    };
    Some(Arc::new(Limited { inner: Arc::clone(function), growth }.into()))
}

/// Covers the operator `||`, and the calls that syntax stands for.
pub fn guard(expr: &mut Expr) {
    match expr {
        Expr::BinaryExpr(BinaryExpr { op: Operator::StringConcat, .. }) => {
            wrap(expr, |joined| within_limit().call(vec![joined]));
        }
        // A list of constants is as long as its text, and the optimiser knows it by its function.
        Expr::ScalarFunction(call) if call.args.iter().any(Expr::any_column_refs) => {
            call.func = limited(&call.func).unwrap_or_else(|| Arc::clone(&call.func));
        }
        _ => {}
    }
}

/// Passes a value on. An operator at most doubles its operands, so it is checked afterwards.
pub fn within_limit() -> ScalarUDF {
    let invoke = |call: &ScalarFunctionArgs| {
        let joined = argument(call, 0)?;
        check("||", bytes_of(&joined)?).map(|()| joined)
    };
    Function::new("within_limit", |types, _| types.first().cloned(), invoke).into()
}

fn check(name: &str, bytes: u64) -> Result<()> {
    match bytes {
        ..=MOST_BYTES => Ok(()),
        _ => resources_err!("{name} would make over {MOST_BYTES} bytes at once"),
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Limited {
    inner: Arc<ScalarUDF>,
    growth: Growth,
}

impl ScalarUDFImpl for Limited {
    fn name(&self) -> &str {
        self.inner.name()
    }

    fn aliases(&self) -> &[String] {
        self.inner.aliases()
    }

    fn signature(&self) -> &Signature {
        self.inner.signature()
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        self.inner.coerce_types(types)
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        self.inner.return_type(types)
    }

    fn return_field_from_args(&self, arguments: ReturnFieldArgs<'_>) -> Result<FieldRef> {
        self.inner.return_field_from_args(arguments)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let (bytes, rows) = (self.most_bytes(&call)?, call.number_rows);
        if bytes <= MOST_BYTES || rows < 2 || !matches!(self.growth, Growth::Inserts(_)) {
            check(self.name(), bytes)?;
            return self.inner.invoke_with_args(call);
        }
        // The worst case is rare, so fewer rows at a time show what they really come to.
        let half = |rows: Range<usize>| {
            let part = |argument: &ColumnarValue| match argument {
                ColumnarValue::Array(all) => all.slice(rows.start, rows.len()).into(),
                constant => constant.clone(),
            };
            let (args, number_rows) = (call.args.iter().map(part).collect(), rows.len());
            let half = ScalarFunctionArgs { args, number_rows, ..call.clone() };
            self.invoke_with_args(half)?.into_array(number_rows)
        };
        let halves = [half(0..rows / 2)?, half(rows / 2..rows)?];
        check(self.name(), bytes_of(&halves[0])? + bytes_of(&halves[1])?)?;
        Ok(concat(&[&*halves[0], &*halves[1]])?.into())
    }
}

impl Limited {
    fn most_bytes(&self, call: &ScalarFunctionArgs) -> Result<u64> {
        // A constant has one row.
        let each = |position: usize, measure: fn(&ArrayRef) -> Result<Vec<u64>>| {
            let sizes = match call.args.get(position) {
                Some(ColumnarValue::Array(array)) => measure(array),
                Some(ColumnarValue::Scalar(constant)) => measure(&constant.to_array()?),
                None => Ok(Vec::new()),
            };
            sizes.map(|sizes| sizes.into_iter().cycle().take(call.number_rows))
        };
        let total = |sizes: &mut dyn Iterator<Item = u64>| sizes.fold(0, u64::saturating_add);
        let whole = |position| each(position, lengths).map(|mut sizes| total(&mut sizes));
        let joined = || (0..call.args.len()).map(whole).sum::<Result<u64>>();
        Ok(match self.growth {
            Growth::Repeats => {
                let pairs = each(0, lengths)?.zip(each(1, counts)?);
                total(&mut pairs.map(|(text, count)| text.saturating_mul(count)))
            }
            Growth::Pads => total(&mut each(1, counts)?),
            Growth::Joins => joined()?,
            Growth::Separates => joined()? + whole(0)? * call.args.len() as u64,
            Growth::Inserts(inserted) => {
                let pairs = each(0, lengths)?.zip(each(inserted, lengths)?);
                total(&mut pairs.map(|(text, more)| (text + 1).saturating_mul(more.max(1))))
            }
        })
    }
}

fn bytes_of(values: &ArrayRef) -> Result<u64> {
    match values.data_type().is_string() {
        true => Ok(counts(&length(values)?)?.into_iter().sum()),
        false => Ok(values.to_data().get_slice_memory_size()? as u64),
    }
}

/// In bytes. Other values than texts are taken to be equally long.
fn lengths(values: &ArrayRef) -> Result<Vec<u64>> {
    match values.data_type().is_string() {
        true => counts(&length(values)?),
        false => Ok(vec![bytes_of(values)? / values.len().max(1) as u64]),
    }
}

/// NULL and negative numbers count as zero.
fn counts(numbers: &ArrayRef) -> Result<Vec<u64>> {
    let numbers = cast(numbers, &DataType::Int64)?;
    let numbers = numbers.as_primitive::<Int64Type>().iter();
    Ok(numbers.map(|number| number.unwrap_or(0).max(0).unsigned_abs()).collect())
}
