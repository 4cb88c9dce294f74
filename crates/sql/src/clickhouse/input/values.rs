//! The Values format: constants are read directly, and anything else is evaluated as a query.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, StringBuilder};
use datafusion::arrow::compute::interleave;

use super::Target;
use crate::Error;
use crate::clickhouse::Context;
use crate::clickhouse::syntax::{Cursor, Expr, Item, Query, Select};
use crate::clickhouse::types::Kind;

/// Each distinct one is planned, which costs as much as reading thousands of constants.
const MAX_EXPRESSIONS: usize = 2000;

#[derive(Default)]
struct Column {
    texts: StringBuilder,
    /// The rows that hold an expression, each with its position among those of the insert.
    computed: Vec<(usize, usize)>,
}

pub async fn read(data: &[u8], target: &mut Target, context: &Context<'_>) -> Result<(), Error> {
    let mut columns: Vec<_> = target.listed.iter().map(|_| Column::default()).collect();
    let (mut cursor, mut rows) = (Cursor::new(data, context.parameters), 0);
    let mut expressions = Vec::new();
    while cursor.take("(") {
        for (at, (column, &place)) in columns.iter_mut().zip(&target.listed).enumerate() {
            let fault = |cause| target.fault(rows, Some(place), cause);
            if at > 0 {
                cursor.expect(",").map_err(fault)?;
            }
            let kind = target.kind(place);
            if constant(&mut cursor, kind, &mut column.texts).map_err(fault)? {
                continue;
            }
            cursor.restart_count();
            let expr = cursor.expression().map_err(fault)?;
            let known = expressions.iter().position(|known| *known == expr);
            column.computed.push((rows, known.unwrap_or(expressions.len())));
            column.texts.append_null();
            expressions.extend(known.is_none().then_some(expr));
            if expressions.len() > MAX_EXPRESSIONS {
                let cause = format!("an insert may hold {MAX_EXPRESSIONS} distinct expressions");
                return Err(Error::Limit(cause));
            }
        }
        cursor.take(",");
        cursor.expect(")").map_err(|cause| target.fault(rows, None, cause))?;
        cursor.take(",");
        rows += 1;
    }
    cursor.take(";");
    if !cursor.is_done() {
        return Err(target.fault(rows, None, cursor.expected("a row")));
    }
    let results = evaluate(expressions, context).await?;
    let mut arrays = Vec::new();
    for (mut column, &place) in columns.into_iter().zip(&target.listed) {
        let mut sources =
            vec![target.converted(place, &(Arc::new(column.texts.finish()) as _), 0)?];
        if !column.computed.is_empty() {
            let mut picks: Vec<_> = (0..rows).map(|row| (0, row)).collect();
            let mut source_of = vec![0; results.len()];
            for (row, expression) in column.computed {
                if source_of[expression] == 0 {
                    source_of[expression] = sources.len();
                    sources.push(target.converted(place, &results[expression], row)?);
                }
                picks[row] = (source_of[expression], 0);
            }
            sources[0] = interleave(&Vec::from_iter(sources.iter().map(AsRef::as_ref)), &picks)?;
        }
        arrays.push((place, sources.swap_remove(0)));
    }
    target.add(rows, arrays)
}

/// Reads a constant that is the whole value, or nothing.
fn constant(
    cursor: &mut Cursor<'_>,
    kind: &Kind,
    texts: &mut StringBuilder,
) -> Result<bool, Error> {
    let mut ahead = *cursor;
    let text = if let Some(text) = ahead.quoted(b'\'')? {
        Some(text)
    } else if let Some(number) = ahead.number() {
        let is_whole = number.bytes().skip(1).all(|byte| byte.is_ascii_digit());
        if !is_whole && kind.integer().is_some() || number.contains(['x', '_']) {
            return Ok(false);
        }
        Some(number.into())
    } else if ahead.take_any(&["NULL", "DEFAULT"]).is_some() {
        None
    } else {
        let truth = ahead.take_any(&["true", "false"]).filter(|_| *kind == Kind::Bool);
        let Some(truth) = truth else { return Ok(false) };
        Some(truth.into())
    };
    let is_whole_value = ahead.sees(",") || ahead.sees(")");
    if is_whole_value {
        texts.append_option(text);
        *cursor = ahead;
    }
    Ok(is_whole_value)
}

/// One array of one value for each.
async fn evaluate(expressions: Vec<Expr>, context: &Context<'_>) -> Result<Vec<ArrayRef>, Error> {
    if expressions.is_empty() {
        return Ok(Vec::new());
    }
    let items = expressions.into_iter().map(Item::Expr).collect();
    let query = Query { first: Select { items, ..Select::default() }, unions: Vec::new() };
    let row = context.query(&query).await?.batches.into_iter().find(|batch| batch.num_rows() == 1);
    Ok(row.ok_or_else(|| Error::Invalid("a value must be one row".into()))?.into_parts().1)
}
