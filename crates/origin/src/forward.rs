//! Passes a request to the origin as it came, and its reply back as it comes.

use std::time::{Duration, Instant};

use axum::body::{Body, HttpBody};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderName, header};
use axum::response::Response;
use bytes::Bytes;
use futures::{StreamExt, stream};

use crate::coalesce::{FlightKey, Seat};
use crate::upstream::{MOST_REPLY_BYTES, Term, root_cause};
use crate::{OriginError, Upstream};

/// They belong to one connection (RFC 9110, section 7.6.1), or are set anew for the next.
const HOP_BY_HOP: [&str; 10] = [
    "connection",
    "expect",
    "host",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "transfer-encoding",
    "upgrade",
];
/// Harmless to an answer, but they decide its form.
const SHAPING: [HeaderName; 4] =
    [header::ACCEPT, header::ACCEPT_ENCODING, header::CONTENT_TYPE, header::ORIGIN];

pub enum Payload {
    /// Of a request that only reads, and so may be shared or sent again.
    Repeatable(Bytes),
    Streamed(Body),
}

pub struct Forwarded {
    pub response: Response,
    /// Until the reply began; `None` if it shared another request's.
    pub origin_time: Option<Duration>,
}

impl Forwarded {
    /// The origin's time, if it answered with success. A refusal says nothing of what a query costs.
    pub fn time_of_success(&self) -> Option<Duration> {
        self.origin_time.filter(|_| self.response.status().is_success())
    }
}

impl Upstream {
    /// The headers go as they are, so the caller keeps only those that are [`end_to_end`].
    pub async fn forward(&self, head: &Parts, payload: Payload) -> Result<Forwarded, OriginError> {
        let body = match payload {
            Payload::Repeatable(body) => body,
            Payload::Streamed(body) => {
                let body = (!body.is_end_stream())
                    .then(|| reqwest::Body::wrap_stream(body.into_data_stream()));
                return self.send(self.term(), head, body).await;
            }
        };
        let key = self.flight_key(head, &body);
        let mut leader = loop {
            match self.flights.join(&key) {
                Seat::Leader(leader) => break leader,
                Seat::Follower(reply) => {
                    if let Ok((head, body)) = reply.await {
                        let response = Response::from_parts(head, body.into());
                        return Ok(Forwarded { response, origin_time: None });
                    }
                }
            }
        };
        let forwarded = self.send_to_any(head, body).await?;
        let followers = leader.land();
        if followers.is_empty() {
            return Ok(forwarded);
        }
        let (head, body) = forwarded.response.into_parts();
        let body = match buffered(body, MOST_REPLY_BYTES).await? {
            Ok(whole) => {
                followers
                    .into_iter()
                    .for_each(|follower| drop(follower.send((head.clone(), whole.clone()))));
                whole.into()
            }
            Err(too_long) => too_long,
        };
        Ok(Forwarded { response: Response::from_parts(head, body), ..forwarded })
    }

    fn flight_key(&self, head: &Parts, body: &Bytes) -> FlightKey {
        let matters =
            |name: &HeaderName| !self.identity.is_harmless(name) || SHAPING.contains(name);
        let headers = head.headers.iter().filter(|(name, _)| matters(name));
        let headers = headers.map(|(name, value)| {
            [name.as_str().as_bytes(), b":", value.as_bytes()].concat().into()
        });
        let line = format!("{} {}", head.method, head.uri);
        [line.into(), body.clone()].into_iter().chain(headers).collect()
    }

    /// Tries the next replica if this one has failed, and not just this request.
    async fn send_to_any(&self, head: &Parts, body: Bytes) -> Result<Forwarded, OriginError> {
        let body = || (!body.is_empty()).then(|| body.clone().into());
        let term = self.term();
        let outcome = self.send(term, head, body()).await;
        let is_suspect = outcome.as_ref().map_or(true, |ok| ok.response.status().is_server_error());
        if is_suspect && self.fail_over(term).await {
            return self.send(self.term(), head, body()).await;
        }
        outcome
    }

    async fn send(
        &self,
        term: Term,
        head: &Parts,
        body: Option<reqwest::Body>,
    ) -> Result<Forwarded, OriginError> {
        let target = head.uri.path_and_query().map_or("/", |target| target.as_str());
        let mut request = reqwest::Request::new(head.method.clone(), self.url(term, target)?);
        *request.headers_mut() = head.headers.clone();
        *request.body_mut() = body;
        let started = Instant::now();
        let response = tokio::select! {
            biased;
            response = self.client.execute(request) => response?,
            error = self.hanging(term) => return Err(error),
        };
        let (mut head, body) = Response::from(response).into_parts();
        head.headers = end_to_end(head.headers);
        let response = Response::from_parts(head, Body::new(body));
        Ok(Forwarded { response, origin_time: Some(started.elapsed()) })
    }
}

pub fn end_to_end(mut headers: HeaderMap) -> HeaderMap {
    let listed = headers.get_all(header::CONNECTION).iter().filter_map(|names| names.to_str().ok());
    let listed: Vec<_> =
        listed.flat_map(|names| names.split(',')).map(|name| name.trim().to_owned()).collect();
    for name in listed.iter().map(String::as_str).chain(HOP_BY_HOP) {
        headers.remove(name);
    }
    headers
}

/// The whole body, or else a body with the same content if it is too long to hold.
pub async fn buffered(body: Body, most_bytes: usize) -> Result<Result<Bytes, Body>, OriginError> {
    let (mut rest, mut start) = (body.into_data_stream(), Vec::new());
    while let Some(chunk) = rest.next().await {
        start.extend_from_slice(
            &chunk.map_err(|error| OriginError::Unreachable(root_cause(&error)))?,
        );
        if start.len() > most_bytes {
            return Ok(Err(Body::from_stream(stream::iter([Ok(start.into())]).chain(rest))));
        }
    }
    Ok(Ok(start.into()))
}
