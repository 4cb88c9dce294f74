//! Replies that have only some of the rows are never taken for whole ones.

use panewise_model::{Duration, Span, Timestamp};
use panewise_origin::tables::{Selection, Source, System};
use panewise_origin::{ClickHouse, Connection, Elasticsearch, Identity};
use tokio::net::TcpListener;

/// Whether a fingerprint is taken from a server that always gives that reply.
async fn accepts<S: System>(system: fn(Connection) -> S, reply: String) -> bool {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap()).parse().unwrap();
    let routes = axum::Router::new().fallback(move |_: String| async move { reply });
    tokio::spawn(async move { axum::serve(listener, routes).await });
    let system = system(Connection {
        replicas: vec![url],
        identity: Identity::default(),
        authorities: None,
    });
    let source = Source { table: "t".into(), time: "ts".into() };
    let (selection, spans) =
        (Selection::untested(source, "{}".into()), [Span::since(Timestamp::EPOCH)]);
    system.prints(&selection, &spans, Duration::from_secs(10)).await.is_ok_and(|it| it.len() == 1)
}

#[tokio::test]
async fn an_error_in_the_middle_of_a_clickhouse_stream() {
    let accepts = |end: &str| {
        accepts(|it| ClickHouse::new(it).unwrap(), format!(r#"{{"data": [["1", "2", "3"]{end}"#))
    };
    assert!(accepts(r#"], "rows": 1}"#).await);
    for end in [
        r#"], "rows": 1, "exception": "Code: 241"}"#,
        r#"], "rows": 2}"#,
        "\nCode: 241. DB::Exception",
        "",
    ] {
        assert!(!accepts(end).await, "{end}");
    }
}

#[tokio::test]
async fn failed_shards_and_time_outs() {
    let whole = r#"{"timed_out": false, "_shards": {"total": 2, "successful": 2, "failed": 0}, "aggregations":
        {"slots": {"buckets": [{"key": 0, "doc_count": 3, "times": {"value": 3}, "marks": {"value": 9}}]}}}"#;
    let accepts =
        |old, new| accepts(|it| Elasticsearch::new(it).unwrap(), whole.replacen(old, new, 1));
    assert!(accepts("", "").await);
    assert!(!accepts("false", "true").await);
    assert!(!accepts(r#""successful": 2"#, r#""successful": 1"#).await);
    assert!(!accepts(r#""failed": 0"#, r#""failed": 1"#).await);
    assert!(!accepts(r#""value": 3"#, r#""value": 4"#).await, "a document with two times");
}
