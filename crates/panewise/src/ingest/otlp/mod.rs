//! Metrics in OpenTelemetry's protocol, over HTTP.

mod exponential;
mod names;
mod schema;
mod translate;

use panewise_engine::Engine;
use prost::Message;

use self::schema::Request;
use self::translate::Translation;
use super::{Error, Intake};
use crate::gzip;

/// Lower than remote write's, since a request is decoded into a tree many times its size.
pub const MAX_BODY_BYTES: usize = 32 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Encoding {
    Protobuf,
    Json,
}

/// The data points of a request that were not stored, while the others were.
pub struct Rejected {
    pub points: usize,
    pub cause: String,
}

pub fn write(
    intake: &Intake,
    engine: &Engine,
    body: &[u8],
    encoding: Encoding,
) -> Result<Option<Rejected>, Error> {
    let request = match encoding {
        Encoding::Protobuf => Request::decode(body).map_err(malformed)?,
        Encoding::Json => from_json(body)?,
    };
    let Translation { message, mut targets, points, mut rejected } =
        Translation::of(&request, &intake.descriptions)?;
    targets.append(&message);
    let mut refusals = intake.store(engine, &targets)?;
    if refusals.count() > 0 {
        // Some may be of `target_info`, which nobody sent. Writing again changes nothing, and tells.
        refusals = intake.store(engine, &message)?;
    }
    if refusals.count() > 0 {
        let rejected =
            rejected.get_or_insert_with(|| Rejected { points: 0, cause: refusals.to_string() });
        // One point may have become many samples.
        rejected.points += refusals.count().min(points);
    }
    Ok(rejected)
}

pub fn gunzip(body: &[u8]) -> Result<Vec<u8>, Error> {
    gzip::unpack(body, MAX_BODY_BYTES)
        .map_err(|cause| Error::Malformed { protocol: "gzip", cause: cause.to_string() })?
        .ok_or(Error::TooLarge { limit: MAX_BODY_BYTES })
}

fn from_json(body: &[u8]) -> Result<Request, Error> {
    let json = str::from_utf8(body).map_err(malformed)?.trim_start_matches('\u{feff}');
    let request: Request = serde_json::from_str(json).map_err(malformed)?;
    // Unknown fields are passed over, so this would pass for an empty request.
    if request.resource_metrics.is_empty() && json.contains("\"resource_metrics\"") {
        return Err(malformed("its fields must be in lowerCamelCase, as in resourceMetrics"));
    }
    Ok(request)
}

fn malformed(cause: impl ToString) -> Error {
    Error::Malformed { protocol: "an OTLP metrics request", cause: cause.to_string() }
}
