//! Errors in ClickHouse's words.

use http::header::{CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderValue, Response, StatusCode};
use panewise_engine::{ReadError, TableError};

use crate::Error;
use crate::clickhouse::VERSION;

pub struct Exception {
    status: StatusCode,
    code: u16,
    name: &'static str,
    cause: String,
}

impl Exception {
    /// For a failure that has no closer code than its status suggests.
    pub fn new(status: StatusCode, cause: impl ToString) -> Self {
        let (code, name) = match status {
            StatusCode::UNAUTHORIZED => (516, "AUTHENTICATION_FAILED"),
            StatusCode::FORBIDDEN => (497, "ACCESS_DENIED"),
            StatusCode::UNPROCESSABLE_ENTITY => (48, "NOT_IMPLEMENTED"),
            StatusCode::SERVICE_UNAVAILABLE => (202, "TOO_MANY_SIMULTANEOUS_QUERIES"),
            StatusCode::INTERNAL_SERVER_ERROR => (1002, "UNKNOWN_EXCEPTION"),
            _ => (36, "BAD_ARGUMENTS"),
        };
        Self { status, code, name, cause: cause.to_string() }
    }

    pub fn coded(self, code: u16, name: &'static str) -> Self {
        Self { code, name, ..self }
    }

    pub fn into_response(self) -> Response<Vec<u8>> {
        let Self { status, code, name, cause } = self;
        let cause = cause.trim_end_matches('.');
        let body = format!("Code: {code}. DB::Exception: {cause}. ({name}) (version {VERSION})\n");
        let mut response = Response::new(body.into_bytes());
        *response.status_mut() = status;
        let headers = response.headers_mut();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=UTF-8"));
        headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
        headers.insert("x-clickhouse-exception-code", code.into());
        response
    }
}

impl From<Error> for Exception {
    fn from(error: Error) -> Self {
        let with = |status| Self::new(status, &error);
        match &error {
            Error::Syntax(_) => with(StatusCode::BAD_REQUEST).coded(62, "SYNTAX_ERROR"),
            Error::UnknownTable(_) => with(StatusCode::NOT_FOUND).coded(60, "UNKNOWN_TABLE"),
            Error::Table(TableError::Exists(_)) => {
                with(StatusCode::BAD_REQUEST).coded(57, "TABLE_ALREADY_EXISTS")
            }
            Error::Read(ReadError::Storage(_)) | Error::Table(TableError::Storage(_)) => {
                tracing::error!("a statement failed: {error}");
                with(StatusCode::INTERNAL_SERVER_ERROR)
            }
            Error::ReadOnly => with(StatusCode::FORBIDDEN),
            Error::Limit(_) => with(StatusCode::UNPROCESSABLE_ENTITY).coded(290, "LIMIT_EXCEEDED"),
            Error::Unsupported(_) | Error::Read(_) => with(StatusCode::UNPROCESSABLE_ENTITY),
            Error::Invalid(_) | Error::Execution(_) | Error::Table(_) => {
                with(StatusCode::BAD_REQUEST)
            }
        }
    }
}
