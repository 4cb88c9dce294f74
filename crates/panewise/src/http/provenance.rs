//! The headers that say where an answer came from, and how exact it is.

use axum::http::{HeaderMap, HeaderValue};
use panewise_engine::Route;
use panewise_model::header::{ERROR, ROUTE};

pub fn set_route(headers: &mut HeaderMap, route: Route) {
    headers.insert(ROUTE, HeaderValue::from_static(route.as_str()));
}

/// An exact answer has no bound, and gets no header.
pub fn set_error_bound(headers: &mut HeaderMap, bound: Option<f64>) {
    if let Some(Ok(bound)) = bound.map(|bound| HeaderValue::try_from(bound.to_string())) {
        headers.insert(ERROR, bound);
    }
}
