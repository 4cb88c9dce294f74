//! Why a call failed.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::error::ArrowError;
use panewise_model::{Span, Timestamp};
use parquet::errors::ParquetError;

use crate::Refusals;
use crate::disk::directory::FORMAT;

#[derive(Clone, Debug, thiserror::Error)]
pub enum StorageError {
    #[error("{} is in use by another Panewise", .0.display())]
    Locked(PathBuf),
    #[error("{}: {cause}", path.display())]
    Io { path: PathBuf, cause: Arc<io::Error> },
    #[error("stored data is damaged: {0}")]
    Damaged(String),
    #[error("{} has format {found}, and this version of Panewise reads only {FORMAT}", path.display())]
    UnknownFormat { path: PathBuf, found: u32 },
    #[error("the write was interrupted, and may or may not be stored")]
    Interrupted,
    /// Rows could not be decoded, encoded or evaluated.
    #[error("{0}")]
    Rows(String),
}

impl From<ArrowError> for StorageError {
    fn from(error: ArrowError) -> Self {
        Self::Rows(error.to_string())
    }
}

impl From<ParquetError> for StorageError {
    fn from(error: ParquetError) -> Self {
        Self::Rows(error.to_string())
    }
}

impl StorageError {
    pub(crate) fn io(path: &Path) -> impl FnOnce(io::Error) -> Self {
        |cause| Self::Io { path: path.to_owned(), cause: Arc::new(cause) }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum BackupError {
    #[error("it is not a backup of Panewise, or is still compressed")]
    Foreign,
    #[error("it is cut short or damaged")]
    Damaged,
    #[error("{} is not empty", .0.display())]
    NotEmpty(PathBuf),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Storage(#[from] StorageError),
}

#[derive(Debug, thiserror::Error)]
pub enum WriteError {
    /// Sending these samples again will not help. The rest of the batch is stored.
    #[error("{0}")]
    Refused(Refusals),
    /// Sending the batch again is safe, and may help.
    #[error(transparent)]
    Storage(#[from] StorageError),
}

#[derive(Debug, thiserror::Error)]
pub enum TableError {
    #[error("table {0:?} already exists")]
    Exists(String),
    #[error("there is no table {0:?}")]
    Unknown(String),
    #[error("another statement has changed the same rows meanwhile")]
    Conflict,
    #[error("two rows would have the same unique key")]
    DuplicateKey,
    #[error("{0}")]
    Invalid(String),
    #[error(transparent)]
    Storage(#[from] StorageError),
}

impl From<ArrowError> for TableError {
    fn from(error: ArrowError) -> Self {
        Self::Invalid(error.to_string())
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error(
        "no view holds {what} at {time}, and the raw data that it needs is not retained{}",
        list_nearest(nearest)
    )]
    Unanswerable { what: String, time: Timestamp, nearest: Vec<Timestamp> },
    #[error(
        "{metric} is incomplete at {}: a sample for that time came too late and was refused{}",
        gap.last(),
        list_nearest(nearest)
    )]
    Incomplete { metric: String, gap: Span, nearest: Vec<Timestamp> },
    #[error(
        "the query would hold more than {limit} values in memory; narrow it, or use a longer step"
    )]
    TooLarge { limit: usize },
    #[error("{0}")]
    Unsupported(&'static str),
    #[error("a sum has more than 38 digits")]
    Overflow,
    /// An expression failed on some row, or the table is gone.
    #[error("{0}")]
    Failed(String),
    #[error(transparent)]
    Storage(#[from] StorageError),
}

impl From<ArrowError> for ReadError {
    fn from(error: ArrowError) -> Self {
        Self::Failed(if let ArrowError::ComputeError(cause) = error {
            cause
        } else {
            error.to_string()
        })
    }
}

impl From<TableError> for ReadError {
    fn from(error: TableError) -> Self {
        Self::Failed(error.to_string())
    }
}

fn list_nearest(times: &[Timestamp]) -> String {
    if times.is_empty() {
        return String::new();
    }
    let times: Vec<_> = times.iter().map(Timestamp::to_string).collect();
    format!("; the nearest times that can be answered: {}", times.join(", "))
}
