//! A request of ClickHouse's HTTP interface: sent on with its blocks rewritten, or as it came.

use std::time::Instant;

use axum::body::Body;
use axum::http::Method;
use axum::http::request::Parts;

use super::{ClickHouse, size_param};
use crate::relayed::{params, short_body};
use crate::sql::MOST_STATEMENT_BYTES;
use crate::tables::{Outcome, Result, Tables};
use crate::{Payload, Relayed};

/// They shape or carry a reply, or limit it with an error, but change no value that is computed.
const HARMLESS_PARAMS: &str = "query query_id default_format compress enable_http_compression \
    client_protocol_version wait_end_of_query buffer_size send_progress_in_http_headers \
    http_headers_progress_interval_ms max_execution_time max_threads log_comment quota_key \
    add_http_cors_header";

impl Tables<ClickHouse> {
    pub async fn handle(&self, head: Parts, body: Body, may_serve: bool) -> Result<Relayed> {
        let upstream = &self.system.upstream;
        let may_serve = may_serve
            && matches!(head.method, Method::GET | Method::POST)
            && head.uri.path() == "/"
            && upstream.is_like_fills(&head, HARMLESS_PARAMS);
        let body =
            if may_serve { short_body(body, MOST_STATEMENT_BYTES).await? } else { Err(body) };
        let body = match body {
            Ok(whole) => whole,
            Err(unread) => return upstream.pass_on(&head, unread).await,
        };
        let (queries, mut params): (Vec<_>, Vec<_>) =
            params(&head).into_iter().partition(|(name, _)| name == "query");
        let sql = match (&queries[..], str::from_utf8(&body)) {
            ([], Ok(sql)) if head.method == Method::POST => sql,
            // Decoding has replaced what is no UTF-8.
            ([(_, sql)], Ok("")) if !sql.contains(char::REPLACEMENT_CHARACTER) => sql,
            _ => "",
        };
        let started = Instant::now();
        let statement = self.rewrite(sql).await;
        if !statement.is_candidate() {
            return upstream.pass_on(&head, body.into()).await;
        }
        if let Some((sql, served)) = &statement.rewritten {
            params.extend(size_param(sql));
            let response =
                upstream.forward_changed(&head, Some(&params), sql.clone()).await?.response;
            if response.status().is_success() {
                self.note_statement(&statement, Outcome::Served(started.elapsed()));
                return Ok(Relayed { response, served: Some(*served) });
            }
            self.note_statement(&statement, Outcome::Failed);
        }
        let forwarded = upstream.forward(&head, Payload::Repeatable(body.clone())).await?;
        if let Some(took) = forwarded.time_of_success() {
            self.note_statement(&statement, Outcome::Forwarded(took));
        }
        Ok(forwarded.into())
    }
}
