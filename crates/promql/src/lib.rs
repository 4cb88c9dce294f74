//! The PromQL front end.
//!
//! A query is parsed (`syntax`) and cut once (`lower`) into aggregations that the engine answers
//! and a remainder (`tree`). Each request reads all its leaves from one snapshot, runs the
//! remainder over whole rows of steps (`eval`), and writes the reply from those rows.

mod accuracy;
mod annotation;
mod batch;
mod cache;
mod error;
mod eval;
mod fill;
mod format;
mod histogram_text;
mod inputs;
mod json;
mod lower;
mod matrix;
mod matrix_text;
mod number;
mod query;
mod reply;
mod spelled;
mod spellings;
mod syntax;
mod timeline;
mod tree;

pub use batch::Batch;
pub use cache::{Declared, QueryCache};
pub use error::{Error, Failure, Invalid};
pub use fill::fill_derived_views;
pub use format::format;
pub use inputs::Input;
pub use json::write_labels_json;
pub use lower::{Subqueries, parse_selector, view_expression};
pub use matrix_text::MatrixText;
pub use query::Query;
pub use reply::Reply;
pub use spellings::Spellings;
