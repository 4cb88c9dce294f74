//! What a statement gives back.

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{DataType, SchemaRef};
use panewise_engine::Route;

#[derive(Debug)]
pub enum Outcome {
    Rows(Rows),
    /// `tag` is PostgreSQL's name for the command, such as `INSERT` or `CREATE TABLE`.
    Done {
        tag: &'static str,
        rows: usize,
    },
}

#[derive(Clone, Debug)]
pub struct Rows {
    pub schema: SchemaRef,
    pub batches: Vec<RecordBatch>,
    pub route: Route,
    /// The largest error that a value may have, if some value is an estimate.
    pub error_bound: Option<f64>,
}

#[derive(Clone, Debug)]
pub struct Description {
    /// The type of `$1`, `$2` and so on, where the statement decides it.
    pub parameters: Vec<Option<DataType>>,
    /// `None` for a statement that returns no rows.
    pub schema: Option<SchemaRef>,
}
