//! Evaluates expressions over columns, for the engine and for hits.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch, StringArray};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{cast, is_not_null, not, nullif};
use arrow::datatypes::{DataType, Float64Type, Int64Type, SchemaRef};
use arrow::error::ArrowError;
use panewise_engine::{ColumnValues, Expression, Expressions, to_array};
use panewise_model::SharedRegex;
use panewise_summary::Scalar;

use super::parse::parse;
use super::{Expr, Function, Op};
use crate::aggs::floor;
use crate::date::{Interval, Rounding, Zone};
use crate::range::Range;
use crate::script::Script;
use crate::value::{self, Value, address_rank, normalised};

type Outcome = Result<ArrayRef, ArrowError>;

/// Takes a batch that has the columns which its expression reads.
pub type Program = Box<dyn Fn(&RecordBatch) -> Outcome + Send + Sync>;

/// Evaluates what `sql` cannot, and without it also what both languages can say.
pub fn expressions(sql: Option<Arc<dyn Expressions>>) -> Arc<dyn Expressions> {
    Arc::new(Compiler { sql })
}

struct Compiler {
    sql: Option<Arc<dyn Expressions>>,
}

impl Expressions for Compiler {
    fn compile(&self, text: &str, schema: &SchemaRef) -> Result<Arc<dyn Expression>, String> {
        let refusal = match self.sql.as_ref().map(|sql| sql.compile(text, schema)) {
            Some(Ok(compiled)) => return Ok(compiled),
            Some(Err(refusal)) => refusal,
            None => format!("{text} cannot be evaluated without SQL"),
        };
        let compile = || {
            let expr = parse(text)?;
            let columns = expr.columns().into_iter().map(|name| schema.index_of(name).ok());
            let columns = columns.collect::<Option<BTreeSet<_>>>()?.into_iter().collect();
            Some(Compiled { columns, program: expr.compile()? })
        };
        Ok(Arc::new(compile().ok_or(refusal)?))
    }
}

struct Compiled {
    columns: Vec<usize>,
    program: Program,
}

impl Expression for Compiled {
    fn columns(&self) -> &[usize] {
        &self.columns
    }

    fn evaluate(&self, batch: &RecordBatch) -> Result<ArrayRef, String> {
        (self.program)(batch).map_err(|error| error.to_string())
    }
}

impl Expr {
    /// `None` if a call has the wrong arguments.
    pub fn compile(&self) -> Option<Program> {
        match self.clone() {
            Self::Literal(_) => None,
            Self::Column(name) => Some(Box::new(move |batch| {
                Ok(Arc::clone(batch.column(batch.schema_ref().index_of(&name)?)))
            })),
            Self::Constant(holds) => {
                Some(Box::new(move |batch| Ok(flags(batch.num_rows(), |_| holds))))
            }
            Self::Compare(tested, op, limit) => each(&tested, move |value| {
                let order = value.cmp(&limit.borrowed());
                match op {
                    Op::Equal => order.is_eq(),
                    Op::Less => order.is_lt(),
                    Op::AtMost => order.is_le(),
                    Op::Greater => order.is_gt(),
                    Op::AtLeast => order.is_ge(),
                }
            }),
            Self::In(tested, mut values) => {
                values.sort();
                each(&tested, move |value| {
                    values.binary_search_by(|known| known.borrowed().cmp(&value)).is_ok()
                })
            }
            Self::StartsWith(tested, prefix) => each(
                &tested,
                move |value| matches!(value, Scalar::Text(text) if text.starts_with(&prefix)),
            ),
            Self::Exists(tested) => map(&tested, |array| Ok(Arc::new(is_not_null(&array)?))),
            Self::IsFalse(tested) => map(&tested, |array| {
                Ok(Arc::new(not(cast(&array, &DataType::Boolean)?.as_boolean())?))
            }),
            Self::Not(test) => {
                map(&test, |array| Ok(Arc::new(BooleanArray::from(!&holding(&array)?))))
            }
            Self::All(tests) => at_least(tests.len(), &tests),
            Self::Any(tests) => at_least(1, &tests),
            Self::Call(function, arguments) => call(function, &arguments),
        }
    }
}

fn call(function: Function, arguments: &[Expr]) -> Option<Program> {
    use Expr::Literal as L;
    use Scalar::{Float, Integer, Text};
    match (function, arguments) {
        (Function::Value, [column]) => map(column, |array| normalised(&array)),
        (Function::Value, [column, is_absent]) => {
            let (column, is_absent) = (column.compile()?, is_absent.compile()?);
            Some(Box::new(move |batch| {
                nullif(&normalised(&column(batch)?)?, &holding(&is_absent(batch)?)?.into())
            }))
        }
        (Function::Address, [column]) => map(column, |array| {
            let texts = cast(&array, &DataType::Utf8)?;
            let sortable = |text: Option<&str>| address_rank(text?).map(Expr::sortable_address);
            Ok(Arc::new(texts.as_string::<i32>().iter().map(sortable).collect::<StringArray>()))
        }),
        (Function::Any, [Expr::Column(name), list, L(Integer(longest)), test]) => {
            any(name, list, *longest as usize, test)
        }
        (Function::End, [range, L(Integer(end @ (0 | 1))), Expr::Constant(is_float)]) => {
            let (end, kind) =
                (*end as usize, if *is_float { DataType::Float64 } else { DataType::Int64 });
            map(range, move |array| {
                let texts = cast(&array, &DataType::Utf8)?;
                let ranges =
                    Vec::from_iter(texts.as_string::<i32>().iter().map(|text| Range::parse(text?)));
                let ends = ranges
                    .iter()
                    .map(|it| it.as_ref().map_or(Scalar::Null, |it| it.0[end].borrowed()));
                to_array(ends, &kind)
            })
        }
        (Function::Matches, [tested, L(Text(regex))]) => {
            let regex = SharedRegex::new(regex).ok()?;
            map(tested, move |array| {
                let regex = regex.compiled();
                test_rows(&array, |value| matches!(value, Text(text) if regex.is_match(text)))
            })
        }
        (Function::AtLeast, [L(Integer(count)), tests @ ..]) => at_least(*count as usize, tests),
        (Function::Floor, [number, L(Float(interval)), L(Float(offset))]) => {
            let (interval, offset) = (*interval, *offset);
            numbers(number, move |number| floor(number, interval, offset))
        }
        (Function::Script, [number, L(Text(source))]) => {
            let script = Script::of_value(source).ok()?;
            numbers(number, move |number| script.evaluate(&[number]))
        }
        (Function::Round, [date, L(Text(interval)), L(Text(zone)), L(Integer(offset))]) => {
            let (interval, zone) = (Interval::either(interval)?, Zone::parse(zone).ok()?);
            let rounding = Rounding { interval, zone, offset: *offset as i64 };
            map(date, move |array| {
                let dates = cast(&array, &DataType::Int64)?;
                Ok(Arc::new(
                    dates
                        .as_primitive::<Int64Type>()
                        .unary::<_, Int64Type>(|date| rounding.round(date)),
                ))
            })
        }
        _ => None,
    }
}

impl Expr {
    /// What [`Function::Address`] gives.
    pub fn sortable_address(rank: i128) -> String {
        format!("{:032x}", rank ^ i128::MIN)
    }

    /// The rows for which a compiled test holds.
    pub fn passing(test: &Program, batch: &RecordBatch) -> Result<BooleanBuffer, ArrowError> {
        holding(&test(batch)?)
    }
}

fn holding(array: &ArrayRef) -> Result<BooleanBuffer, ArrowError> {
    let array = cast(array, &DataType::Boolean)?;
    let values = array.as_boolean().values();
    Ok(array.nulls().map_or_else(|| values.clone(), |nulls| values & nulls.inner()))
}

fn flags(rows: usize, holds: impl FnMut(usize) -> bool) -> ArrayRef {
    Arc::new(BooleanArray::from(BooleanBuffer::collect_bool(rows, holds)))
}

fn map(
    input: &Expr,
    apply: impl Fn(ArrayRef) -> Outcome + Send + Sync + 'static,
) -> Option<Program> {
    let input = input.compile()?;
    Some(Box::new(move |batch| apply(input(batch)?)))
}

fn numbers(input: &Expr, apply: impl Fn(f64) -> f64 + Send + Sync + 'static) -> Option<Program> {
    map(input, move |array| {
        let floats = cast(&array, &DataType::Float64)?;
        Ok(Arc::new(floats.as_primitive::<Float64Type>().unary::<_, Float64Type>(&apply)))
    })
}

fn each(
    tested: &Expr,
    holds: impl Fn(Scalar<&str>) -> bool + Send + Sync + 'static,
) -> Option<Program> {
    map(tested, move |array| test_rows(&array, &holds))
}

fn test_rows(array: &ArrayRef, holds: impl Fn(Scalar<&str>) -> bool) -> Outcome {
    let values = ColumnValues::of(array)?;
    let flags = BooleanBuffer::collect_bool(array.len(), |row| holds(values.get(row)));
    Ok(Arc::new(BooleanArray::new(flags, array.logical_nulls())))
}

fn at_least(count: usize, tests: &[Expr]) -> Option<Program> {
    let tests = tests.iter().map(Expr::compile).collect::<Option<Vec<_>>>()?;
    Some(Box::new(move |batch| {
        let mut passed = vec![0_u32; batch.num_rows()];
        for test in &tests {
            Expr::passing(test, batch)?.set_indices().for_each(|row| passed[row] += 1);
        }
        Ok(flags(passed.len(), |row| passed[row] as usize >= count))
    }))
}

/// Runs the test on a row for each value, and then gathers each document's rows.
fn any(name: &str, list: &Expr, longest: usize, test: &Expr) -> Option<Program> {
    let (name, only) = (name.to_owned(), Expr::Column(name.to_owned()).compile()?);
    let (list, test) = (list.compile()?, test.compile()?);
    Some(Box::new(move |batch| {
        let (only, lists) = (normalised(&only(batch)?)?, value::of_array(&list(batch)?)?);
        let (mut owners, mut values) = (Vec::new(), Vec::<Value>::new());
        for (row, (only, list)) in value::of_array(&only)?.iter().zip(&lists).enumerate() {
            value::each_of(only, list, longest, |value| values.push(value));
            owners.resize(values.len(), row);
        }
        let values = to_array(values.iter().map(Scalar::borrowed), only.data_type())?;
        let passing = Expr::passing(&test, &RecordBatch::try_from_iter([(&name, values)])?)?;
        let mut passes = vec![false; batch.num_rows()];
        passing.set_indices().for_each(|value| passes[owners[value]] = true);
        Ok(Arc::new(BooleanArray::from(passes)))
    }))
}
