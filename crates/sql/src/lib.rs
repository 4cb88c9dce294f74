//! The SQL front end, on DataFusion.
//!
//! A query is planned without its time bounds. Each aggregation in the plan is lowered to the
//! model's form, and a request reads those that have a view from the engine. DataFusion runs what
//! is left, over their answers and over raw rows.

mod bindings;
mod catalog;
pub mod clickhouse;
mod conform;
mod database;
mod environment;
mod error;
mod functions;
mod json;
pub mod load;
mod lower;
mod materialize;
mod outcome;
pub mod postgres;
mod query;
mod resolver;
mod session;
mod syntax;
mod untrusted;
mod write;

pub use database::{Batch, Database, Declared, Limits, Observation, readers};
pub use datafusion::arrow;
pub use datafusion::common::ScalarValue;
pub use error::Error;
pub use json::type_name;
pub use lower::expressions;
pub use outcome::{Description, Outcome, Rows};
pub use session::{Dialect, Session};
