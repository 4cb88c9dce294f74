//! The JSON object that wraps every reply of the Prometheus API.

use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::http::HeaderValue;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, stream};
use panewise_engine::Route;
use panewise_promql::{MatrixText, Reply};
use serde_json::{Value, json};

use crate::http::failure::{Failure, Kind};
use crate::http::provenance::{set_error_bound, set_route};

const DATA: &[u8] = br#","data":"#;
const PIECES_AHEAD: usize = 8;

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
        self.0.extend_from_slice(DATA);
        write(&mut self.0);
        self.0.push(b'}');
        respond(route, self.0.into())
    }

    pub fn reply(mut self, reply: Reply) -> Response {
        for (name, lines) in [("warnings", reply.warnings()), ("infos", reply.infos())] {
            if !lines.is_empty() {
                self = self.field(name, lines);
            }
        }
        let Reply { route, error_bound, .. } = reply;
        self.0.extend_from_slice(DATA);
        let mut response = match reply.write_json_start(&mut self.0) {
            Some(series) => respond(route, streamed(self.0, series)),
            None => {
                self.0.push(b'}');
                respond(route, self.0.into())
            }
        };
        set_error_bound(response.headers_mut(), error_bound);
        response
    }
}

fn respond(route: Route, body: Body) -> Response {
    let json = HeaderValue::from_static("application/json");
    let mut response = ([(CONTENT_TYPE, json)], body).into_response();
    set_route(response.headers_mut(), route);
    response
}

/// Spelling floats is most of a large reply's time, so it runs on every core, just ahead of the socket.
fn streamed(start: Vec<u8>, series: MatrixText) -> Body {
    let (count, is_only_copied) = (series.pieces(), series.is_spelled());
    let series = Arc::new(series);
    let pieces = stream::iter(0..count).map(move |piece| {
        let series = Arc::clone(&series);
        move || {
            let mut text = Vec::new();
            series.write_piece(piece, &mut text);
            text
        }
    });
    let pieces = match is_only_copied {
        true => pieces.map(|write| Ok(write())).left_stream(),
        false => pieces
            .map(|write| tokio::spawn(async move { write() }))
            .buffered(PIECES_AHEAD)
            .right_stream(),
    };
    let [start, end] = [start, b"}}".into()].map(|text| stream::iter([Ok(text)]));
    Body::from_stream(start.chain(pieces).chain(end))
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
