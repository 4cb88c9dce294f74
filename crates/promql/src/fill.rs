//! Fills the views of derived sources, by evaluating them over the engine's own data.

use panewise_engine::{Engine, Fill, StorageError};
use panewise_model::Source;

use crate::Query;
use crate::lower::filtered_expression;
use crate::matrix::Matrix;

/// The fills of one call for each view, so that the caller's other work does not wait long.
const MOST_ROUNDS: usize = 8;

/// To be called after [`Engine::maintain`].
pub fn fill_derived_views(engine: &Engine) -> Result<(), StorageError> {
    for _ in 0..MOST_ROUNDS {
        let fills = engine.start_fills()?;
        if fills.is_empty() {
            break;
        }
        for fill in fills {
            // A read of these slots evaluates them itself, and reports whatever failed here.
            let matrix = evaluate(engine, &fill);
            engine.finish_fill(&fill, matrix.as_ref().map(|m| (&m.labels[..], &m.values[..])))?;
        }
    }
    Ok(())
}

fn evaluate(engine: &Engine, Fill { view, steps }: &Fill) -> Option<Matrix> {
    let Source::Derived(derived) = &view.source else { return None };
    let query = Query::parse(&filtered_expression(derived, &view.filter)?).ok()?;
    query.range(engine, *steps).ok()?.into_recordable()
}
