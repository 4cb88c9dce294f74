//! Fills the views of derived sources, by evaluating them over the engine's own data.

use panewise_engine::{Engine, Fill, ReadError, StorageError};
use panewise_model::{Labels, Source, Steps};

use crate::lower::filtered_expression;
use crate::tree::Reads;
use crate::{Error, Query};

/// The fills of one call for each view, so that the caller's other work does not wait long.
const MOST_ROUNDS: usize = 8;

/// To be called after [`Engine::maintain`].
pub fn fill_derived_views(engine: &Engine) -> Result<(), StorageError> {
    for _ in 0..MOST_ROUNDS {
        let fills = engine.start_fills()?;
        if fills.is_empty() {
            break;
        }
        fills.iter().try_for_each(|fill| run(engine, fill))?;
    }
    Ok(())
}

/// Fills the newest steps that a request would otherwise evaluate for itself, so that the other
/// panels over the same join find them.
pub fn fill_for(engine: &Engine, reads: &Reads, request: Steps) -> Result<(), Error> {
    for read in &reads.derived {
        if let Some(fill) = read.leaf(request)?.and_then(|leaf| engine.start_fill_for(&leaf)) {
            run(engine, &fill).map_err(ReadError::from)?;
        }
    }
    Ok(())
}

fn run(engine: &Engine, fill: &Fill) -> Result<(), StorageError> {
    // A read of these slots evaluates them itself, and reports whatever failed here.
    let rows = evaluate(engine, fill);
    engine.finish_fill(fill, rows.as_ref().map(|(series, values)| (&series[..], &values[..])))
}

fn evaluate(engine: &Engine, Fill { view, steps, .. }: &Fill) -> Option<(Vec<Labels>, Vec<f64>)> {
    let Source::Derived(derived) = &view.source else { return None };
    let query = Query::parse(&filtered_expression(derived, &view.filter)?).ok()?;
    query.range(engine, *steps).ok()?.into_recordable()
}
