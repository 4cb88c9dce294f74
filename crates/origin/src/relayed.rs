//! What the origins with tables over HTTP share: a request's way there, and its reply's way back.

use axum::body::{Body, HttpBody};
use axum::http::request::Parts;
use axum::http::{Uri, header};
use axum::response::Response;
use bytes::Bytes;
use panewise_model::Timestamp;

use crate::forward::buffered;
use crate::tables::{Result, unusable};
use crate::{Forwarded, Payload, Upstream};

pub struct Relayed {
    pub response: Response,
    /// `None` if it is the origin's reply to the request as it came.
    pub served: Option<Served>,
}

#[derive(Clone, Copy)]
pub struct Served {
    pub as_of: Timestamp,
    pub error_bound: Option<f64>,
}

impl From<Forwarded> for Relayed {
    fn from(Forwarded { response, .. }: Forwarded) -> Self {
        Self { response, served: None }
    }
}

impl Served {
    pub(crate) fn and(self, other: Self) -> Self {
        let error_bound = self.error_bound.into_iter().chain(other.error_bound).reduce(f64::max);
        Self { as_of: self.as_of.min(other.as_of), error_bound }
    }
}

pub fn params(head: &Parts) -> Vec<(String, String)> {
    form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes()).into_owned().collect()
}

/// The whole body, or else the same body unread.
pub async fn short_body(body: Body, most_bytes: usize) -> Result<Result<Bytes, Body>> {
    match body.size_hint().lower() > most_bytes as u64 {
        true => Ok(Err(body)),
        false => buffered(body, most_bytes).await,
    }
}

impl Upstream {
    /// Whether the request would get the same answer as those that fill views.
    pub(crate) fn is_like_fills(&self, head: &Parts, harmless_params: &str) -> bool {
        let mut params = params(head);
        params.retain(|(name, _)| harmless_params.split(' ').all(|harmless| harmless != name));
        let difference = self.identity.difference(&head.headers, &params);
        difference
            .inspect(|name| tracing::debug!("a request that differs in {name:?} is forwarded"))
            .is_none()
    }

    /// Sends the request as it came, and only once, since it may write.
    pub(crate) async fn pass_on(&self, head: &Parts, body: Body) -> Result<Relayed> {
        self.forward(head, Payload::Streamed(body)).await.map(Relayed::from)
    }

    /// Sends the request with another body, and other parameters if there are any.
    pub(crate) async fn forward_changed(
        &self,
        head: &Parts,
        params: Option<&[(String, String)]>,
        body: String,
    ) -> Result<Forwarded> {
        let mut head = head.clone();
        head.method = axum::http::Method::POST;
        head.headers.remove(header::CONTENT_LENGTH);
        if let Some(params) = params {
            let query =
                form_urlencoded::Serializer::new(String::new()).extend_pairs(params).finish();
            head.uri = format!("{}?{query}", head.uri.path()).parse::<Uri>().map_err(unusable)?;
        }
        self.forward(&head, Payload::Repeatable(body.into())).await
    }
}
