//! The origin's remote writes, and the instant queries that they answer.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderValue, Method};
use axum::response::Response;
use panewise_engine::{Clock, SystemClock};
use panewise_model::{Steps, Timestamp};
use panewise_promql::Query;

use super::{AS_OF, App};
use crate::activity::{Answered, Language, Reads};
use crate::http::failure::Failure;
use crate::http::prometheus::{Envelope, Params, receive_write, requested_time};
use crate::ingest::Intake;

pub const INSTANT_PATH: &str = "/api/v1/query";

/// A request that the head may answer.
pub struct InstantQuery {
    pub text: String,
    query: Arc<Query>,
    time: Timestamp,
}

pub async fn write(
    State(app): State<Arc<App>>,
    request: Request,
    intake: Arc<Intake>,
) -> Result<Response, Failure> {
    receive_write(&app.admission, &intake, &app.service()?.engine, request).await
}

impl App {
    pub(super) fn instant_query(&self, head: &Parts, form: &[u8]) -> Option<InstantQuery> {
        let is_plain =
            head.uri.path() == INSTANT_PATH && (head.method == Method::POST || form.is_empty());
        self.front.held.as_ref().filter(|_| is_plain && !self.front.is_shadow)?;
        let params = Params::of(head, form).ok()?;
        if self
            .front
            .origin
            .upstream
            .identity
            .difference(&head.headers, &params.pairs_but_time())
            .is_some()
        {
            return None;
        }
        let text = params.required("query", Ok).ok()?;
        let (query, time) =
            (self.front.promql.get(text).ok()?, requested_time(&params, SystemClock.now()).ok()?);
        Some(InstantQuery { text: text.to_owned(), query, time })
    }

    pub(super) async fn serve_instant(
        &self,
        InstantQuery { text, query, time }: &InstantQuery,
    ) -> Option<Response> {
        let started = Instant::now();
        let evaluate = || Ok(self.front.origin.answer_instant(text, query, *time));
        let (reply, as_of) = self.admission.reads.enter().ok()?.run(evaluate).await.ok()??;
        self.front.activity.note(&Answered {
            language: Language::Promql,
            text,
            reads: Reads::Promql(Arc::clone(query)),
            steps: Steps::at(*time),
            via: reply.route.into(),
            took: started.elapsed(),
            error_bound: None,
            obstacle: None,
        });
        let mut response = Envelope::success().reply(reply);
        response.headers_mut().insert(AS_OF, HeaderValue::try_from(as_of.to_string()).ok()?);
        self.front.origin.tally.served.fetch_add(1, Ordering::Relaxed);
        Some(response)
    }
}
