//! The libraries that read Arrow, Parquet and PostgreSQL's messages panic on some damaged data.

use std::panic::{AssertUnwindSafe, catch_unwind};

/// `decode` must leave nothing half changed that is used after a failure.
pub fn decode<T, E>(
    decode: impl FnOnce() -> Result<T, E>,
    failure: impl FnOnce(&'static str) -> E,
) -> Result<T, E> {
    catch_unwind(AssertUnwindSafe(decode)).unwrap_or_else(|_| Err(failure("it is damaged")))
}
