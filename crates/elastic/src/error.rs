//! Failures, in the form that Elasticsearch gives them.

use std::fmt::Display;

use arrow::error::ArrowError;
use panewise_engine::{ReadError, StorageError, TableError};
use serde_json::{Value, json};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{reason}")]
pub struct Error {
    pub status: u16,
    /// Elasticsearch's name for it, which clients match on.
    pub kind: &'static str,
    pub reason: String,
}

impl Error {
    pub fn new(status: u16, kind: &'static str, reason: impl Display) -> Self {
        Self { status, kind, reason: reason.to_string() }
    }

    pub(crate) fn parsing(reason: impl Display) -> Self {
        Self::new(400, "parsing_exception", reason)
    }

    pub(crate) fn content(reason: impl Display) -> Self {
        Self::new(400, "x_content_parse_exception", reason)
    }

    pub(crate) fn argument(reason: impl Display) -> Self {
        Self::new(400, "illegal_argument_exception", reason)
    }

    pub(crate) fn mapping(reason: impl Display) -> Self {
        Self::new(400, "mapper_parsing_exception", reason)
    }

    pub(crate) fn query(reason: impl Display) -> Self {
        Self::new(400, "query_shard_exception", format!("failed to create query: {reason}"))
    }

    pub(crate) fn script(reason: impl Display) -> Self {
        Self::new(400, "script_exception", reason)
    }

    pub(crate) fn unsupported(what: impl Display) -> Self {
        Self::argument(format!("{what} is not supported"))
    }

    pub(crate) fn no_index(name: &str) -> Self {
        Self::new(404, "index_not_found_exception", format!("no such index [{name}]"))
    }

    pub(crate) fn cause(&self) -> Value {
        json!({"type": self.kind, "reason": self.reason})
    }

    /// The body of a reply.
    pub fn to_json(&self) -> Value {
        let error = json!({"root_cause": [self.cause()], "type": self.kind, "reason": self.reason});
        json!({"error": error, "status": self.status})
    }
}

impl From<ReadError> for Error {
    fn from(error: ReadError) -> Self {
        let status = if matches!(error, ReadError::Storage(_)) { 500 } else { 422 };
        Self::new(status, "search_phase_execution_exception", error)
    }
}

impl From<TableError> for Error {
    fn from(error: TableError) -> Self {
        match error {
            TableError::Exists(name) => {
                let reason = format!("index [{name}] already exists");
                Self::new(400, "resource_already_exists_exception", reason)
            }
            TableError::Unknown(name) => Self::no_index(&name),
            TableError::Storage(_) => Self::new(503, "unavailable_shards_exception", error),
            other => Self::argument(other),
        }
    }
}

impl From<StorageError> for Error {
    fn from(error: StorageError) -> Self {
        ReadError::from(error).into()
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        ReadError::from(error).into()
    }
}
