//! Makes a client's request into the one that an origin is to see.

use axum::http::HeaderMap;
use panewise_model::header::BYPASS;
use panewise_origin::end_to_end;

use super::access::Access;

/// Takes the `credentials` that Panewise's own token stands for, if it has one. Returns whether views may answer.
pub fn hand_over(headers: &mut HeaderMap, credentials: Option<&HeaderMap>) -> bool {
    // First, or a `Connection` header could name the credentials, or hide from a comparison what it removes.
    *headers = end_to_end(std::mem::take(headers));
    if let Some(credentials) = credentials {
        Access::remove_token(headers);
        headers.remove("x-clickhouse-user");
        headers.extend(credentials.clone());
    }
    headers.remove(BYPASS).is_none() && !is_alert(headers)
}

pub fn is_alert(headers: &HeaderMap) -> bool {
    headers.get("fromalert").is_some_and(|value| value != "false")
}
