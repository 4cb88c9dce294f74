//! Requests that are passed on.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::extract::Request;
use axum::http::StatusCode;
use axum::http::request::Parts;
use futures::future::join_all;
use panewise_origin::{OriginError, Payload, end_to_end};

use crate::rig::{connect, listen};

fn head(target: &str, headers: &[(&str, &str)]) -> Parts {
    let request = headers
        .iter()
        .fold(Request::post(target), |request, (name, value)| request.header(*name, *value));
    let (mut head, ()) = request.body(()).unwrap().into_parts();
    head.headers = end_to_end(head.headers);
    head
}

#[tokio::test(flavor = "multi_thread")]
async fn a_request_and_its_reply_pass_unchanged_but_for_their_connections() {
    let echo = async |request: Request| {
        let (head, body) = request.into_parts();
        let text =
            format!("{} {:?} {:?}", head.uri, head.headers, to_bytes(body, 99).await.unwrap());
        (StatusCode::FOUND, [("location", "/elsewhere"), ("set-cookie", "a=b")], text)
    };
    let (front, _) =
        connect(vec![listen(Router::new().fallback(echo)).await.join("prefix").unwrap()]);
    let sent = head("/a%2Fb?c=%20", &[("cookie", "x=y"), ("connection", "x-hop"), ("x-hop", "1")]);
    let forwarded = front.upstream.forward(&sent, Payload::Streamed(Body::from("data"))).await;
    let (reply, body) = forwarded.unwrap().response.into_parts();
    assert_eq!(
        (reply.status, &reply.headers["set-cookie"]),
        (StatusCode::FOUND, &"a=b".parse().unwrap())
    );
    let seen = String::from_utf8(to_bytes(body, 999).await.unwrap().into()).unwrap();
    assert!(seen.starts_with("/prefix/a%2Fb?c=%20 ") && seen.ends_with(r#"b"data""#), "{seen}");
    assert!(seen.contains(r#""cookie": "x=y""#) && !seen.contains("x-hop"), "{seen}");

    for outside in ["/../other", "/%2e%2e/other", "/..%2fother"] {
        let outcome =
            front.upstream.forward(&head(outside, &[]), Payload::Streamed(Body::empty())).await;
        assert!(matches!(outcome, Err(OriginError::OutsidePath)), "{outside}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn identical_requests_share_a_reply_and_those_of_other_tenants_do_not() {
    let arrivals = Arc::new(AtomicUsize::new(0));
    let counted = Arc::clone(&arrivals);
    let gate = Arc::new(tokio::sync::Semaphore::new(0));
    let awaited = Arc::clone(&gate);
    let tenant = async move |request: Request| {
        counted.fetch_add(1, Ordering::SeqCst);
        let _open = awaited.acquire().await.unwrap();
        request.headers()["x-scope-orgid"].to_str().unwrap().to_owned()
    };
    let (front, _) = connect(vec![listen(Router::new().fallback(tenant)).await]);
    // All join their flights at the first poll, and the origin answers only after that.
    let ask = async |(tenant, panel)| {
        let sent = head("/api/v1/query", &[("x-scope-orgid", tenant), ("x-panel-id", panel)]);
        let forwarded = front.upstream.forward(&sent, Payload::Repeatable("query=1".into())).await;
        to_bytes(forwarded.unwrap().response.into_body(), 99).await.unwrap()
    };
    let asking = join_all([("a", "1"), ("b", "1"), ("a", "2"), ("a", "3")].map(ask));
    let (replies, ()) = futures::future::join(asking, async { gate.add_permits(1) }).await;
    assert_eq!(replies, ["a", "b", "a", "a"]);
    assert_eq!(arrivals.load(Ordering::SeqCst), 2);
}
