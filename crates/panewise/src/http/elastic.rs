//! Elasticsearch's API, which the elastic crate speaks.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::any;
use panewise_elastic::{Error, Reply};
use panewise_model::Timestamp;
use panewise_model::workload::{DeclaredQuery, ElasticSearch};
use serde_json::json;

use super::App;
use super::failure::{Failure, Kind};
use super::provenance::{set_error_bound, set_route};
use super::router::under;
use crate::gzip;
use crate::service::Service;

const ROOT: &str = "/elastic";
const MAX_WRITE_BYTES: usize = 100 << 20;
const MAX_READ_BYTES: usize = 8 << 20;

pub fn routes() -> Router<Arc<App>> {
    under(ROOT, any(call))
}

pub fn as_exception(failure: &Failure) -> Response {
    let kind = match failure.kind {
        Kind::Unauthenticated | Kind::Forbidden => "security_exception",
        Kind::Unavailable => "es_rejected_execution_exception",
        Kind::Stopped => "timeout_exception",
        Kind::Internal => "exception",
        _ => "illegal_argument_exception",
    };
    respond(Error::new(failure.kind.status().as_u16(), kind, &failure.cause).into())
}

async fn call(State(app): State<Arc<App>>, request: Request) -> Result<Response, Failure> {
    let (head, body) = request.into_parts();
    let call = panewise_elastic::Request {
        method: head.method.as_str(),
        path: head.uri.path().strip_prefix(ROOT).unwrap_or_default(),
        query: head.uri.query().unwrap_or_default(),
        body: &[],
        now: super::native::now(&app, &head.headers)?,
    };
    let (lane, limit) = if call.writes() {
        super::access::require_write(&head.extensions, head.uri.path())?;
        (&app.admission.writes, MAX_WRITE_BYTES)
    } else {
        (&app.admission.reads, MAX_READ_BYTES)
    };
    let is_gzip = match head.headers.get(CONTENT_ENCODING).map(HeaderValue::as_bytes) {
        None | Some(b"identity") => false,
        Some(other) if other.eq_ignore_ascii_case(b"gzip") => true,
        Some(_) => {
            return Err(Failure::new(
                Kind::UnsupportedMedia,
                "the content encoding must be gzip or none",
            ));
        }
    };
    let mut ticket = lane.enter()?;
    let body = ticket.receive(body, limit).await?;
    let reply = ticket.run(|| {
        let body = if is_gzip && !body.is_empty() { gunzip(&body, limit)?.into() } else { body };
        Ok(app.service.elastic.handle(&panewise_elastic::Request { body: &body, ..call }))
    });
    reply.await.map(respond)
}

fn gunzip(body: &[u8], limit: usize) -> Result<Vec<u8>, Failure> {
    match gzip::unpack(body, limit) {
        Ok(Some(plain)) => Ok(plain),
        Ok(None) => Err(Failure::new(
            Kind::TooLarge,
            format!("the body unpacks to more than {limit} bytes"),
        )),
        Err(cause) => Err(Failure::new(Kind::Invalid, format!("the body is not gzip: {cause}"))),
    }
}

pub fn declared(
    service: &Service,
    query: &DeclaredQuery,
    search: &ElasticSearch,
    time: Timestamp,
) -> Response {
    let reply = service.elastic.declared(search, query.accuracy.map(|target| target.0), time);
    respond(reply.map_or_else(Reply::from, |mut reply| {
        reply.body.insert_str(
            1,
            &format!(r#""name":{},"time":{},"#, json!(query.name), json!(time.secs_f64())),
        );
        reply
    }))
}

fn respond(Reply { status, body, route, error_bound }: Reply) -> Response {
    let status = StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    let mut response = (status, [(CONTENT_TYPE, "application/json")], body).into_response();
    let headers = response.headers_mut();
    // The official clients refuse a server without it.
    headers.insert("x-elastic-product", HeaderValue::from_static("Elasticsearch"));
    if let Some(route) = route {
        set_route(headers, route);
    }
    set_error_bound(headers, error_bound);
    response
}
