//! OTLP/HTTP's requests and replies. A reply is in the encoding of its request, even a failure.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Request, State};
use axum::http::HeaderMap;
use axum::http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use opentelemetry_proto::tonic::collector::metrics::v1::{
    ExportMetricsPartialSuccess, ExportMetricsServiceResponse,
};
use prost::Message;
use serde_json::json;

use crate::http::App;
use crate::http::access::require_write;
use crate::http::failure::{Failure, Kind, in_plain_text};
use crate::ingest::otlp::{self, Encoding, MAX_BODY_BYTES, Rejected};

const PROTOBUF: &str = "application/x-protobuf";
const JSON: &str = "application/json";

/// `google.rpc.Status`, whose code OTLP leaves unused.
#[derive(Message)]
struct Status {
    #[prost(string, tag = "2")]
    message: String,
}

pub async fn metrics(State(app): State<Arc<App>>, request: Request) -> Response {
    let encoding = encoding(request.headers());
    match (store(&app, request, encoding).await, encoding) {
        (Ok(None), Some(Encoding::Json)) => Json(json!({})).into_response(),
        (Ok(Some(Rejected { points, cause })), Some(Encoding::Json)) => {
            let partial = json!({"rejectedDataPoints": points.to_string(), "errorMessage": cause});
            Json(json!({"partialSuccess": partial})).into_response()
        }
        (Ok(rejected), _) => in_protobuf(&ExportMetricsServiceResponse {
            partial_success: rejected.map(|Rejected { points, cause }| {
                ExportMetricsPartialSuccess {
                    rejected_data_points: points as i64,
                    error_message: cause,
                }
            }),
        }),
        (Err(failure), Some(Encoding::Json)) => {
            failure.respond(|failure| Json(json!({"message": failure.cause})).into_response())
        }
        (Err(failure), Some(Encoding::Protobuf)) => {
            failure.respond(|failure| in_protobuf(&Status { message: failure.cause.clone() }))
        }
        (Err(failure), None) => failure.respond(in_plain_text),
    }
}

async fn store(
    app: &App,
    request: Request,
    encoding: Option<Encoding>,
) -> Result<Option<Rejected>, Failure> {
    require_write(request.extensions(), request.uri().path())?;
    let mut ticket = app.admission.writes.enter()?;
    let (head, body) = request.into_parts();
    let body = ticket.receive(body, MAX_BODY_BYTES).await?;
    let unsupported = |advice: String| Failure::new(Kind::UnsupportedMedia, advice);
    let encoding = encoding
        .ok_or_else(|| unsupported(format!("the content type must be {PROTOBUF} or {JSON}")))?;
    let is_gzip = match head.headers.get(CONTENT_ENCODING).map(|value| value.as_bytes()) {
        None | Some(b"" | b"identity") => false,
        Some(other) if other.eq_ignore_ascii_case(b"gzip") => true,
        Some(_) => return Err(unsupported("the content encoding must be gzip or none".into())),
    };
    let write = || {
        let body = if is_gzip { otlp::gunzip(&body)?.into() } else { body };
        Ok(otlp::write(&app.intake, &app.service.engine, &body, encoding)?)
    };
    ticket.run(write).await
}

fn encoding(headers: &HeaderMap) -> Option<Encoding> {
    let media_type = headers.get(CONTENT_TYPE)?.to_str().ok()?.split(';').next()?.trim();
    [(PROTOBUF, Encoding::Protobuf), (JSON, Encoding::Json)]
        .into_iter()
        .find_map(|(name, encoding)| media_type.eq_ignore_ascii_case(name).then_some(encoding))
}

fn in_protobuf(message: &impl Message) -> Response {
    ([(CONTENT_TYPE, PROTOBUF)], message.encode_to_vec()).into_response()
}
