//! Why a statement failed.

use datafusion::arrow::error::ArrowError;
use datafusion::error::DataFusionError;
use datafusion::sql::sqlparser::parser::ParserError;
use panewise_engine::{ReadError, StorageError, TableError};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("syntax error: {0}")]
    Syntax(String),
    /// The statement parses, but its names, types or values are wrong.
    #[error("{0}")]
    Invalid(String),
    /// Holds the table's name.
    #[error("table {0} does not exist")]
    UnknownTable(String),
    /// Holds a whole sentence.
    #[error("{0}")]
    Unsupported(String),
    #[error("{0}")]
    Execution(String),
    /// The statement is too long or too deep, or needs too much memory.
    #[error("{0}")]
    Limit(String),
    #[error("a read-only token can only query")]
    ReadOnly,
    #[error(transparent)]
    Read(#[from] ReadError),
    #[error(transparent)]
    Table(TableError),
}

impl Error {
    pub(crate) fn unsupported(what: impl std::fmt::Display) -> Self {
        Self::Unsupported(format!("{what} is not supported"))
    }
}

impl From<TableError> for Error {
    fn from(error: TableError) -> Self {
        match error {
            TableError::Unknown(table) => Self::UnknownTable(table),
            error => Self::Table(error),
        }
    }
}

impl From<ParserError> for Error {
    fn from(error: ParserError) -> Self {
        match error {
            ParserError::TokenizerError(cause) | ParserError::ParserError(cause) => {
                Self::Syntax(cause)
            }
            ParserError::RecursionLimitExceeded => {
                Self::Limit("the statement is nested too deeply".into())
            }
        }
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        DataFusionError::from(error).into()
    }
}

impl From<DataFusionError> for Error {
    fn from(error: DataFusionError) -> Self {
        let root = error.find_root();
        let message = root.message().into_owned();
        match root {
            DataFusionError::SQL(cause, _) => ParserError::clone(cause).into(),
            DataFusionError::Plan(_) | DataFusionError::SchemaError(..) => Self::Invalid(message),
            // The rest of this message is a dump of the subquery's plan.
            DataFusionError::NotImplemented(_) if message.contains("expression InSubquery(") => {
                Self::unsupported("IN with a subquery outside WHERE and HAVING")
            }
            DataFusionError::NotImplemented(_) => Self::Unsupported(message),
            DataFusionError::ResourcesExhausted(_) => {
                Self::Limit(format!("the query needs more memory than its limit: {message}"))
            }
            DataFusionError::External(cause) => {
                if let Some(Self::UnknownTable(table)) = cause.downcast_ref() {
                    Self::UnknownTable(table.clone())
                } else if let Some(cause) = cause.downcast_ref::<StorageError>() {
                    Self::Read(cause.clone().into())
                } else {
                    Self::Execution(message)
                }
            }
            _ => Self::Execution(message),
        }
    }
}
