//! Why a request failed, apart from how any one protocol words it.

use axum::http::header::{RETRY_AFTER, WWW_AUTHENTICATE, X_CONTENT_TYPE_OPTIONS};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use panewise_engine::{BatchError, ReadError, Stopped, WriteError};

use crate::ingest;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Invalid,
    Unauthenticated,
    Forbidden,
    NotFound,
    WrongMethod,
    TooLarge,
    UnsupportedMedia,
    /// Well formed, but it has no right answer here.
    Unanswerable,
    /// Past its time limit, or left by its client.
    Stopped,
    Internal,
    /// Worth sending again.
    Unavailable,
}

impl Kind {
    pub fn status(self) -> StatusCode {
        match self {
            Self::Invalid => StatusCode::BAD_REQUEST,
            Self::Unauthenticated => StatusCode::UNAUTHORIZED,
            Self::Forbidden => StatusCode::FORBIDDEN,
            Self::NotFound => StatusCode::NOT_FOUND,
            Self::WrongMethod => StatusCode::METHOD_NOT_ALLOWED,
            Self::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Self::UnsupportedMedia => StatusCode::UNSUPPORTED_MEDIA_TYPE,
            Self::Unanswerable | Self::Stopped => StatusCode::UNPROCESSABLE_ENTITY,
            Self::Internal => StatusCode::INTERNAL_SERVER_ERROR,
            Self::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Failure {
    pub kind: Kind,
    pub cause: String,
}

/// Writes a failure's body and content type in one protocol's form.
pub type Wording = fn(&Failure) -> Response;

pub fn in_plain_text(failure: &Failure) -> Response {
    format!("{}\n", failure.cause).into_response()
}

impl Failure {
    pub fn new(kind: Kind, cause: impl ToString) -> Self {
        Self { kind, cause: cause.to_string() }
    }

    pub fn respond(&self, wording: Wording) -> Response {
        let mut response = wording(self);
        *response.status_mut() = self.kind.status();
        let mut set = |name, value| {
            response.headers_mut().insert(name, HeaderValue::from_static(value));
        };
        // The cause may quote the request.
        set(X_CONTENT_TYPE_OPTIONS, "nosniff");
        match self.kind {
            Kind::Unavailable => set(RETRY_AFTER, "1"),
            Kind::Unauthenticated => set(WWW_AUTHENTICATE, r#"Basic realm="Panewise""#),
            _ => {}
        }
        response
    }

    /// Words the failure that a handler returned; any other response passes unchanged.
    pub fn reword(mut response: Response, wording: Wording) -> Response {
        let failure = response.extensions_mut().remove::<Self>();
        failure.map_or(response, |failure| failure.respond(wording))
    }
}

/// Carries the failure out to [`Failure::reword`], since shared code cannot know the protocol.
impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        (self.kind.status(), axum::Extension(self)).into_response()
    }
}

impl From<ReadError> for Failure {
    fn from(error: ReadError) -> Self {
        if matches!(error, ReadError::Storage(_)) {
            tracing::error!("a read failed: {error}");
            return Self::new(Kind::Internal, error);
        }
        Self::new(Kind::Unanswerable, error)
    }
}

impl From<Stopped> for Failure {
    fn from(stopped: Stopped) -> Self {
        Self::new(Kind::Stopped, stopped)
    }
}

impl From<WriteError> for Failure {
    fn from(error: WriteError) -> Self {
        match error {
            WriteError::Refused(_) => Self::new(Kind::Invalid, error),
            WriteError::Storage(_) => {
                tracing::error!("a write failed: {error}");
                Self::new(Kind::Unavailable, error)
            }
        }
    }
}

impl From<BatchError> for Failure {
    fn from(error: BatchError) -> Self {
        let too_large = matches!(error, BatchError::TooLarge { .. });
        Self::new(if too_large { Kind::TooLarge } else { Kind::Invalid }, error)
    }
}

impl From<ingest::Error> for Failure {
    fn from(error: ingest::Error) -> Self {
        use ingest::Error;
        match error {
            Error::Malformed { .. } | Error::TooManyClusters { .. } => {
                Self::new(Kind::Invalid, error)
            }
            Error::TooLarge { .. } => Self::new(Kind::TooLarge, error),
            Error::Unrecorded(_) => {
                tracing::error!("{error}");
                Self::new(Kind::Unavailable, error)
            }
            Error::Batch(error) => error.into(),
            Error::Write(error) => error.into(),
        }
    }
}
