//! Queries that would run for hours are stopped by their time limit, or when their client leaves.

use std::io::Write;
use std::net::TcpStream;
use std::time::Duration;

use futures::executor::block_on;
use panewise::service::Service;
use panewise_engine::{Batch, Deadline, Leaf, Stopped};
use panewise_model::{Aggregation, Filter, Keys, SeriesFunction, Source, Statistic, Steps, Window};
use tempfile::tempdir;

use crate::harness::{Server, at, body, eventually, serve};

const ENDLESS_PROMQL: &str = "/api/v1/query_range?start=0&end=110000&step=10&query=\
    quantile_over_time(time()/110000,sin(vector(time()))[90d:10s])";
#[cfg(feature = "sql")]
const ENDLESS_SQL: [&str; 4] = [
    "SELECT sum(value % 7) FROM generate_series(1, 1000000000000000)",
    "SELECT sum(a.value % b.value) FROM generate_series(1, 8000) a, generate_series(1, 8000) b,
     generate_series(1, 8000) c",
    "SELECT count(*) FROM generate_series(1, 500000) a JOIN generate_series(1, 500000) b
     ON a.value + b.value < 0",
    "WITH RECURSIVE r AS (SELECT 1 AS n UNION ALL SELECT n FROM r) SELECT count(*) FROM r",
];

#[test]
fn a_request_can_shorten_the_limit_but_not_lengthen_it() {
    for (limit, timeout) in [("100ms", "1h"), ("0s", "0.1")] {
        let dir = tempdir().unwrap();
        let server = Server::start(serve(dir.path(), None).args(["--query-timeout", limit]));
        let path = format!("{ENDLESS_PROMQL}&timeout={timeout}");
        let reply = server.send("GET", &path, &[], b"").unwrap();
        assert_eq!((reply.status, &reply.json()["errorType"]), (422, &"timeout".into()));
        assert!(reply.text.contains("time limit of 100ms"), "{}", reply.text);
    }
}

#[test]
fn a_query_whose_client_has_left_gives_up_its_place() {
    let dir = tempdir().unwrap();
    let flags = ["--query-timeout", "0s", "--max-requests", "1"];
    let server = Server::start(serve(dir.path(), None).args(flags));
    let requests = [
        (format!("GET {ENDLESS_PROMQL}"), ""),
        #[cfg(feature = "sql")]
        ("POST /panewise/v1/sql".to_owned(), ENDLESS_SQL[0]),
    ];
    for (line, body) in requests {
        let head = format!("{line} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {}", body.len());
        let mut clients = Vec::new();
        // A probe may itself hold the only place when the query comes.
        eventually(|| {
            let client = clients.push_mut(TcpStream::connect(&server.address).unwrap());
            write!(client, "{head}\r\n\r\n{body}").unwrap();
            server.instant("1", 0).status == 503
        });
        drop(clients);
        eventually(|| server.instant("1", 0).status == 200);
    }
}

#[test]
fn a_deadline_stops_a_scan_and_never_a_write() {
    let dir = tempdir().unwrap();
    let engine = &Service::open(dir.path(), None).unwrap().engine;
    let passed = Deadline::new(Some(Duration::ZERO), || false);
    let samples = Vec::from_iter((0..400).map(|n| (n * 10, 1.0)));
    for pod in (0..100).map(|pod| pod.to_string()) {
        let batch = Batch::from_remote_write(body(&[("m", &[("pod", &pod)], &samples)])).unwrap();
        passed.during(|| engine.write(batch)).unwrap();
    }
    engine.checkpoint().unwrap();
    let aggregation = &Aggregation {
        source: Source::Metric("m".into()),
        filter: Filter::default(),
        window: Window::trailing(at(7_200) - at(0), Default::default()),
        bucket: None,
        per_series: Some(SeriesFunction::OverTime(Statistic::Sum)),
        keys: Keys::Series,
        measures: vec![Statistic::Value.into()],
    };
    let leaves = [Leaf { aggregation, steps: Steps::at(at(4_000)) }];
    let stopped = block_on(passed.enforce(async { engine.read(&leaves, &[]) }));
    assert_eq!(stopped.unwrap_err(), Stopped::Overdue(Duration::ZERO));
    assert_eq!(engine.read(&leaves, &[]).unwrap().answers[0].measures[0], [400.0; 100]);
}

#[cfg(feature = "sql")]
#[tokio::test(flavor = "multi_thread")]
async fn sql_is_limited_on_every_protocol() {
    let dir = tempdir().unwrap();
    let flags = ["--query-timeout", "200ms", "--pg-listen", "127.0.0.1:0"];
    let mut server = Server::start(serve(dir.path(), None).args(flags));
    let client = crate::harness::connect(&server.postgres_address(), "").await.unwrap();
    client.batch_execute("SET statement_timeout = '1h'; CREATE TABLE t (n BIGINT)").await.unwrap();
    let insert = format!("INSERT INTO t {}", ENDLESS_SQL[0]);
    for sql in ENDLESS_SQL.into_iter().chain([insert.as_str()]) {
        let reply = server.send("POST", "/panewise/v1/sql", &[], sql.as_bytes()).unwrap();
        assert!(reply.status == 422 && reply.text.contains("time limit"), "{sql}: {reply:?}");
        assert_eq!(client.batch_execute(sql).await.unwrap_err().code().unwrap().code(), "57014");
    }
    let rows = Vec::from_iter((1..4_000).map(|n| format!("({n})"))).join(",");
    let rows = format!("INSERT INTO t VALUES {rows}");
    assert_eq!(server.send("POST", "/panewise/v1/sql", &[], rows.as_bytes()).unwrap().status, 200);
    let sql = b"SELECT sum(a.n % b.n) FROM t AS a CROSS JOIN t AS b CROSS JOIN t AS c";
    let reply = server.send("POST", "/clickhouse/", &[], sql).unwrap();
    assert!(reply.text.contains("TIMEOUT_EXCEEDED"), "{reply:?}");
}

#[cfg(feature = "sql")]
#[test]
fn a_statement_whose_postgresql_client_has_left_is_cancelled() {
    use std::io::Read;

    let dir = tempdir().unwrap();
    let flags = ["--query-timeout", "0s", "--pg-listen", "127.0.0.1:0"];
    let mut server = Server::start(serve(dir.path(), None).args(flags));
    let mut client = TcpStream::connect(server.postgres_address()).unwrap();
    let query = format!("{}\0", ENDLESS_SQL[0]);
    for (kind, body) in [("", "\0\x03\0\0user\0ann\0\0"), ("Q", &query)] {
        let length = (body.len() as u32 + 4).to_be_bytes();
        client.write_all(&[kind.as_bytes(), &length, body.as_bytes()].concat()).unwrap();
    }
    client.shutdown(std::net::Shutdown::Write).unwrap();
    let mut replies = Vec::new();
    client.read_to_end(&mut replies).unwrap();
    assert!(replies.escape_ascii().to_string().contains("57014"));
}
