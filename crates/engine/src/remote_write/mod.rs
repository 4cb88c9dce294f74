//! Prometheus's remote write 1.0. Its compressed body is also what the log stores.

mod batch;
mod decoder;
pub mod fields;
mod histogram;
mod request;

pub(crate) use batch::Entry;
pub use batch::{Batch, BatchError, MAX_BODY_BYTES};
pub use request::WriteRequest;
