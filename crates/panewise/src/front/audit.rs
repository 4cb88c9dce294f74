//! Compares an answer from views with the origin's own.

use std::sync::atomic::Ordering;
use std::time::Duration;

use axum::body::to_bytes;
use axum::http::header::ACCEPT_ENCODING;
use axum::http::request::Parts;
use axum::response::Response;
use bytes::Bytes;
use panewise_model::Timestamp;
use panewise_origin::{Forwarded, OriginError, Prometheus};

use super::{Front, RangeQuery};
use crate::answer::{Answer, TOLERANCE};

/// An answer from views.
pub struct Served {
    pub body: Bytes,
    pub as_of: Timestamp,
    pub took: Duration,
}

impl Front {
    /// Forwards the request, notes whether the replies agree, and returns the origin's.
    pub async fn audit(
        &self,
        mut head: Parts,
        form: Bytes,
        range: &RangeQuery,
        ours: &Served,
    ) -> Result<Response, OriginError> {
        head.headers.remove(ACCEPT_ENCODING);
        let Forwarded { response, origin_time } = self.forward_range(&head, form, range).await?;
        let (head, body) = response.into_parts();
        let theirs = to_bytes(body, usize::MAX)
            .await
            .map_err(|error| OriginError::Unreachable(error.to_string()))?;
        // An origin in trouble says nothing about the views.
        if !head.status.is_server_error() && head.status != 429 {
            let difference = tokio::task::block_in_place(|| difference(ours, &theirs));
            if let Some(difference) = &difference {
                tracing::warn!("the views' answer to {:?} is withdrawn: {difference}", range.text);
            }
            self.origin.note_audit(&range.asked(), difference.is_none());
        }
        if let Some(took) = origin_time.filter(|_| self.is_shadow) {
            let saved = took.saturating_sub(ours.took).as_micros() as u64;
            self.would_save_micros.fetch_add(saved, Ordering::Relaxed);
        }
        Ok(Response::from_parts(head, theirs.into()))
    }
}

fn difference(ours: &Served, theirs: &[u8]) -> Option<String> {
    let settled = |body: &[u8]| {
        let mut answer = Answer::from_reply(body).map_err(|error| error.to_string())?;
        answer.0.retain(|_, points| {
            points.retain(|(time, _)| *time < Prometheus::settled_until(ours.as_of));
            !points.is_empty()
        });
        Ok::<_, String>(answer)
    };
    let compare =
        || settled(&ours.body)?.compare(&settled(theirs)?, TOLERANCE).map_err(|it| it.to_string());
    compare().err()
}
