//! Shows which parts of a query views answer, and what is left.

use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, StringArray};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use panewise_engine::{Engine, Route, Through};

use super::Prepared;
use super::program::Way;
use super::read::bind;
use crate::bindings::Bindings;
use crate::{Error, Rows};

pub fn schema() -> SchemaRef {
    Arc::new(Schema::new(vec![Field::new("QUERY PLAN", DataType::Utf8, true)]))
}

pub fn explain(engine: &Engine, prepared: &Prepared, bindings: &Bindings) -> Result<Rows, Error> {
    let (leaves, ways): (Vec<_>, Vec<_>) =
        bind(engine, prepared, bindings, None).into_iter().unzip();
    let program = prepared.program(&ways)?;
    let plan = program.plan.display_indent().to_string().replace(crate::syntax::SUFFIX, "#");
    let mut lines: Vec<_> = plan.lines().map(str::to_owned).collect();
    let mut served = 0;
    for (leaves, way) in leaves.iter().zip(ways) {
        for leaf in leaves {
            if way == Way::Raw {
                lines.push(format!("no view: {leaf}"));
            } else {
                lines.push(format!("leaf{served}, from a view: {leaf}"));
                served += 1;
            }
        }
    }
    for Through { view, definition, .. } in program.through.values() {
        let table = definition.sources.concat();
        lines.push(format!("{table}, from the materialized view {view} where that is current"));
    }
    let batch = RecordBatch::try_new(schema(), vec![Arc::new(StringArray::from(lines))])?;
    let route = match (served, program.scans.len()) {
        (0, _) if program.through.is_empty() => Route::Raw,
        (_, 0) => Route::Summary,
        _ => Route::Mixed,
    };
    Ok(Rows { schema: schema(), batches: vec![batch], route, error_bound: None })
}
