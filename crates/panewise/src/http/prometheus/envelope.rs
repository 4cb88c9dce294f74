//! The JSON object that wraps every reply of the Prometheus API.

use axum::Json;
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderName, HeaderValue};
use axum::response::{IntoResponse, Response};
use panewise_engine::Route;
use panewise_promql::Reply;
use serde_json::{Value, json};

use crate::http::failure::{Failure, Kind};

const ROUTE: HeaderName = HeaderName::from_static("x-panewise-route");

/// A successful reply, written once into the buffer that goes to the socket.
pub struct Envelope(Vec<u8>);

impl Envelope {
    pub fn success() -> Self {
        let mut buffer = Vec::with_capacity(4096);
        buffer.extend_from_slice(br#"{"status":"success""#);
        Self(buffer)
    }

    pub fn field(mut self, name: &'static str, value: impl Into<Value>) -> Self {
        self.0.extend_from_slice(format!(r#","{name}":{}"#, value.into()).as_bytes());
        self
    }

    pub fn data(mut self, route: Route, write: impl FnOnce(&mut Vec<u8>)) -> Response {
        self.0.extend_from_slice(br#","data":"#);
        write(&mut self.0);
        self.0.push(b'}');
        let headers = [
            (CONTENT_TYPE, HeaderValue::from_static("application/json")),
            (ROUTE, HeaderValue::from_static(route.as_str())),
        ];
        (headers, self.0).into_response()
    }

    pub fn reply(mut self, reply: &Reply) -> Response {
        for (name, lines) in [("warnings", reply.warnings()), ("infos", reply.infos())] {
            if !lines.is_empty() {
                self = self.field(name, lines);
            }
        }
        let mut response = self.data(reply.route, |out| reply.write_json(out));
        if let Some(Ok(bound)) = reply.error_bound.map(|bound| bound.to_string().try_into()) {
            response.headers_mut().insert("x-panewise-error", bound);
        }
        response
    }
}

pub fn in_envelope(failure: &Failure) -> Response {
    let error_type = match failure.kind {
        Kind::Invalid | Kind::WrongMethod | Kind::TooLarge | Kind::UnsupportedMedia => "bad_data",
        Kind::Unauthenticated => "unauthorized",
        Kind::Forbidden => "forbidden",
        Kind::NotFound => "not_found",
        Kind::Unanswerable => "execution",
        Kind::Stopped => "timeout",
        Kind::Internal => "internal",
        Kind::Unavailable => "unavailable",
    };
    Json(json!({"status": "error", "errorType": error_type, "error": failure.cause}))
        .into_response()
}
