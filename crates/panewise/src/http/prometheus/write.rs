//! Remote write 1.0.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{HeaderMap, StatusCode};
use panewise_engine::{Batch, MAX_BODY_BYTES};

use crate::http::App;
use crate::http::failure::{Failure, Kind};

pub async fn remote_write(
    State(app): State<Arc<App>>,
    request: Request,
) -> Result<StatusCode, Failure> {
    let mut ticket = app.admission.writes.enter()?;
    let (head, body) = request.into_parts();
    // Read first: a sender that is cut off in mid-body may never see why it was refused.
    let body = ticket.receive(body, MAX_BODY_BYTES).await?;
    check_format(&head.headers)?;
    // A length that is unreadable or past the limit takes no memory: decoding refuses it.
    let decompressed = snap::raw::decompress_len(&body).ok();
    ticket.reserve(decompressed.filter(|length| *length <= MAX_BODY_BYTES).unwrap_or(0))?;
    ticket.run(|| Ok(app.service.engine.write(Batch::from_remote_write(body)?)?)).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// A 2.0 body read as 1.0 parses and is empty, so only the headers can tell the two apart.
fn check_format(headers: &HeaderMap) -> Result<(), Failure> {
    let expect = |name: &str, accepts: fn(&str) -> bool| match headers.get(name) {
        Some(value) if !value.to_str().is_ok_and(accepts) => Err(Failure::new(
            Kind::UnsupportedMedia,
            format!(
                "{name} {value:?} is not supported: send remote write 1.0, \
                 a snappy-compressed prometheus.WriteRequest as application/x-protobuf"
            ),
        )),
        _ => Ok(()),
    };
    expect("content-type", is_version_one)?;
    expect("content-encoding", |encoding| encoding.eq_ignore_ascii_case("snappy"))?;
    expect("x-prometheus-remote-write-version", |version| !version.starts_with('2'))
}

fn is_version_one(content_type: &str) -> bool {
    let mut parts = content_type.split(';').map(str::trim);
    let is_protobuf =
        parts.next().is_some_and(|t| t.eq_ignore_ascii_case("application/x-protobuf"));
    is_protobuf
        && (parts.filter_map(|parameter| parameter.split_once('=')))
            .filter(|(name, _)| name.trim().eq_ignore_ascii_case("proto"))
            .all(|(_, message)| message.trim().trim_matches('"') == "prometheus.WriteRequest")
}
