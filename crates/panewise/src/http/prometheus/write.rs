//! Remote write 1.0 and 2.0.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use panewise_engine::{Engine, MAX_BODY_BYTES, Refusals};

use crate::http::App;
use crate::http::access::require_write;
use crate::http::admission::Admission;
use crate::http::failure::{Failure, Kind, in_plain_text};
use crate::ingest::Intake;
use crate::ingest::version_two::{self, Written};

enum Version {
    One,
    Two,
}

pub async fn remote_write(
    State(app): State<Arc<App>>,
    request: Request,
) -> Result<Response, Failure> {
    receive_write(&app.admission, &app.intake, &app.service.engine, request).await
}

pub async fn receive_write(
    admission: &Admission,
    intake: &Intake,
    engine: &Engine,
    request: Request,
) -> Result<Response, Failure> {
    require_write(request.extensions(), request.uri().path())?;
    let mut ticket = admission.writes.enter()?;
    let (head, body) = request.into_parts();
    // Read first: a sender that is cut off in mid-body may never see why it was refused.
    let body = ticket.receive(body, MAX_BODY_BYTES).await?;
    let version = version(&head.headers)?;
    // A length that is unreadable or past the limit takes no memory: decoding refuses it.
    let decompressed = snap::raw::decompress_len(&body).ok();
    ticket.reserve(decompressed.filter(|length| *length <= MAX_BODY_BYTES).unwrap_or(0))?;
    let write = || match version {
        Version::One => Ok(acknowledge(&intake.version_one(engine, body)?)),
        Version::Two => {
            let Written { samples, histograms, refusals } =
                version_two::write(intake, engine, &body)?;
            let counts = [
                ("x-prometheus-remote-write-samples-written", samples),
                ("x-prometheus-remote-write-histograms-written", histograms),
                ("x-prometheus-remote-write-exemplars-written", 0),
            ];
            Ok((counts, acknowledge(&refusals)).into_response())
        }
    };
    ticket.run(write).await
}

fn acknowledge(refusals: &Refusals) -> Response {
    match refusals.count() {
        0 => StatusCode::NO_CONTENT.into_response(),
        _ => Failure::new(Kind::Invalid, refusals).respond(in_plain_text),
    }
}

/// A body of one version parses as an empty one of the other, so only the headers can tell.
fn version(headers: &HeaderMap) -> Result<Version, Failure> {
    let header = |name| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    let unsupported = |what: &str, value: &str| {
        let advice = "send a snappy-compressed prometheus.WriteRequest or \
            io.prometheus.write.v2.Request, as application/x-protobuf;proto=THAT_NAME";
        Failure::new(Kind::UnsupportedMedia, format!("{what} {value:?} is not supported: {advice}"))
    };
    if let Some(other) = header("content-encoding").filter(|e| !e.eq_ignore_ascii_case("snappy")) {
        return Err(unsupported("the encoding", other));
    }
    let Some(content_type) = header("content-type") else { return Ok(Version::One) };
    let mut parts = content_type.split(';').map(str::trim);
    let is_protobuf =
        parts.next().is_some_and(|t| t.eq_ignore_ascii_case("application/x-protobuf"));
    let message = (parts.filter_map(|parameter| parameter.split_once('=')))
        .find(|(name, _)| name.trim().eq_ignore_ascii_case("proto"))
        .map(|(_, message)| message.trim().trim_matches('"'));
    match message {
        None | Some("prometheus.WriteRequest") if is_protobuf => Ok(Version::One),
        Some("io.prometheus.write.v2.Request") if is_protobuf => Ok(Version::Two),
        _ => Err(unsupported("the content type", content_type)),
    }
}
