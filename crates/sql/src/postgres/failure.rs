//! Errors as PostgreSQL's clients know them.

use datafusion::arrow::error::ArrowError;
use datafusion::error::DataFusionError;
use datafusion_postgres::pgwire::error::ErrorInfo;
use panewise_engine::{ReadError, TableError};

use crate::Error;

/// SQLSTATEs, under PostgreSQL's names for them.
pub mod code {
    pub const WARNING: &str = "01000";
    pub const CONNECTION_FAILURE: &str = "08006";
    pub const PROTOCOL_VIOLATION: &str = "08P01";
    pub const FEATURE_NOT_SUPPORTED: &str = "0A000";
    pub const DATA_EXCEPTION: &str = "22000";
    pub const NUMERIC_VALUE_OUT_OF_RANGE: &str = "22003";
    pub const INVALID_DATETIME_FORMAT: &str = "22007";
    pub const DIVISION_BY_ZERO: &str = "22012";
    pub const INVALID_PARAMETER_VALUE: &str = "22023";
    pub const INVALID_TEXT_REPRESENTATION: &str = "22P02";
    pub const INVALID_BINARY_REPRESENTATION: &str = "22P03";
    pub const NOT_NULL_VIOLATION: &str = "23502";
    pub const UNIQUE_VIOLATION: &str = "23505";
    pub const ACTIVE_SQL_TRANSACTION: &str = "25001";
    pub const READ_ONLY_SQL_TRANSACTION: &str = "25006";
    pub const NO_ACTIVE_SQL_TRANSACTION: &str = "25P01";
    pub const IN_FAILED_SQL_TRANSACTION: &str = "25P02";
    pub const INVALID_SQL_STATEMENT_NAME: &str = "26000";
    pub const INVALID_AUTHORIZATION_SPECIFICATION: &str = "28000";
    pub const INVALID_PASSWORD: &str = "28P01";
    pub const INVALID_CURSOR_NAME: &str = "34000";
    pub const INVALID_SAVEPOINT_SPECIFICATION: &str = "3B001";
    pub const SERIALIZATION_FAILURE: &str = "40001";
    pub const SYNTAX_ERROR_OR_ACCESS_RULE_VIOLATION: &str = "42000";
    pub const INSUFFICIENT_PRIVILEGE: &str = "42501";
    pub const SYNTAX_ERROR: &str = "42601";
    pub const DUPLICATE_COLUMN: &str = "42701";
    pub const AMBIGUOUS_COLUMN: &str = "42702";
    pub const UNDEFINED_COLUMN: &str = "42703";
    pub const UNDEFINED_OBJECT: &str = "42704";
    pub const GROUPING_ERROR: &str = "42803";
    pub const UNDEFINED_FUNCTION: &str = "42883";
    pub const UNDEFINED_TABLE: &str = "42P01";
    pub const UNDEFINED_PARAMETER: &str = "42P02";
    pub const DUPLICATE_PREPARED_STATEMENT: &str = "42P05";
    pub const DUPLICATE_TABLE: &str = "42P07";
    pub const OUT_OF_MEMORY: &str = "53200";
    pub const TOO_MANY_CONNECTIONS: &str = "53300";
    pub const PROGRAM_LIMIT_EXCEEDED: &str = "54000";
    pub const OBJECT_NOT_IN_PREREQUISITE_STATE: &str = "55000";
    pub const CANT_CHANGE_RUNTIME_PARAM: &str = "55P02";
    pub const QUERY_CANCELED: &str = "57014";
    pub const ADMIN_SHUTDOWN: &str = "57P01";
    pub const IO_ERROR: &str = "58030";
    pub const INTERNAL_ERROR: &str = "XX000";
}

/// DataFusion and Arrow tell these causes apart only in words. The first phrase found decides.
const PHRASES: [(&str, &str); 25] = [
    ("table 'panewise.", code::UNDEFINED_TABLE),
    ("no field named", code::UNDEFINED_COLUMN),
    ("has no column", code::UNDEFINED_COLUMN),
    ("ambiguous reference", code::AMBIGUOUS_COLUMN),
    ("already has a column", code::DUPLICATE_COLUMN),
    ("must be in group by", code::GROUPING_ERROR),
    ("invalid function", code::UNDEFINED_FUNCTION),
    ("no function matches", code::UNDEFINED_FUNCTION),
    ("cannot infer common argument type", code::UNDEFINED_FUNCTION),
    ("cannot coerce arithmetic", code::UNDEFINED_FUNCTION),
    ("divide by zero", code::DIVISION_BY_ZERO),
    ("division by zero", code::DIVISION_BY_ZERO),
    ("null is not allowed", code::NOT_NULL_VIOLATION),
    ("is not a valid timestamp", code::INVALID_DATETIME_FORMAT),
    ("is not a valid date", code::INVALID_DATETIME_FORMAT),
    ("is not a valid", code::INVALID_TEXT_REPRESENTATION),
    ("does not fit", code::DATA_EXCEPTION),
    ("no value was given", code::UNDEFINED_PARAMETER),
    ("overflow", code::NUMERIC_VALUE_OUT_OF_RANGE),
    ("out of range", code::NUMERIC_VALUE_OUT_OF_RANGE),
    ("can't cast value", code::NUMERIC_VALUE_OUT_OF_RANGE),
    ("is too large to store", code::NUMERIC_VALUE_OUT_OF_RANGE),
    ("error parsing timestamp", code::INVALID_DATETIME_FORMAT),
    ("cannot cast", code::INVALID_TEXT_REPRESENTATION),
    ("more memory", code::OUT_OF_MEMORY),
];

#[derive(Debug)]
pub struct Failure {
    pub code: &'static str,
    message: String,
    hint: Option<&'static str>,
    pub detail: Option<&'static str>,
}

impl Failure {
    pub fn new(code: &'static str, message: impl ToString) -> Self {
        Self { code, message: message.to_string(), hint: None, detail: None }
    }

    pub fn hint(self, hint: &'static str) -> Self {
        Self { hint: Some(hint), ..self }
    }

    pub fn info(self, severity: &str) -> ErrorInfo {
        let mut info = ErrorInfo::new(severity.into(), self.code.into(), c_string(&self.message));
        info.hint = self.hint.map(str::to_owned);
        info.detail = self.detail.map(str::to_owned);
        info
    }
}

/// A NUL in a user's text would end its field, and the rest would be read as protocol.
pub fn c_string(text: &str) -> String {
    text.replace('\0', "\\0")
}

/// An insert reads its literals as text, and so calls a number that does not fit invalid.
fn names_too_large_a_number(message: &str) -> bool {
    let Some((before, kind)) = message.rsplit_once("' is not a valid ") else { return false };
    let value = before.rsplit('\'').next().unwrap_or_default();
    kind.contains("int") && value.parse::<i128>().is_ok()
        || kind.starts_with("decimal") && value.parse::<f64>().is_ok()
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let message = error.to_string();
        let worded = |otherwise| {
            let message = message.to_lowercase();
            let known = PHRASES.iter().find(|(phrase, _)| message.contains(phrase));
            known.map_or(otherwise, |(_, code)| *code)
        };
        let code = match error {
            Error::Syntax(_) => code::SYNTAX_ERROR,
            Error::UnknownTable(_) | Error::Table(TableError::Unknown(_)) => code::UNDEFINED_TABLE,
            Error::Table(TableError::Exists(_)) => code::DUPLICATE_TABLE,
            Error::Table(TableError::Conflict) => code::SERIALIZATION_FAILURE,
            Error::Table(TableError::DuplicateKey) => code::UNIQUE_VIOLATION,
            Error::ReadOnly => code::INSUFFICIENT_PRIVILEGE,
            Error::Unsupported(_) => code::FEATURE_NOT_SUPPORTED,
            Error::Invalid(_) if names_too_large_a_number(&message) => {
                code::NUMERIC_VALUE_OUT_OF_RANGE
            }
            Error::Invalid(_) => worded(code::SYNTAX_ERROR_OR_ACCESS_RULE_VIOLATION),
            Error::Execution(_) | Error::Table(TableError::Invalid(_)) => {
                worded(code::DATA_EXCEPTION)
            }
            Error::Limit(_) => worded(code::PROGRAM_LIMIT_EXCEEDED),
            Error::Read(ReadError::Storage(_)) | Error::Table(TableError::Storage(_)) => {
                tracing::error!("a statement failed: {message}");
                code::IO_ERROR
            }
            Error::Read(_) => worded(code::OBJECT_NOT_IN_PREREQUISITE_STATE),
        };
        Self::new(code, message)
    }
}

impl From<DataFusionError> for Failure {
    fn from(error: DataFusionError) -> Self {
        Error::from(error).into()
    }
}

impl From<ArrowError> for Failure {
    fn from(error: ArrowError) -> Self {
        Error::from(error).into()
    }
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Self {
        Self::new(code::CONNECTION_FAILURE, error)
    }
}
