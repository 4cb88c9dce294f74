//! Tables and SQL over HTTP: routes, declared queries, refusals and crashes.

use std::sync::atomic::{AtomicI64, Ordering};
use std::thread::{scope, sleep};
use std::time::Duration;

use rustix::process::Signal;
use serde_json::{Value, json};
use tempfile::tempdir;

use crate::harness::{Reply, Server, at, refusal, serve};

const TABLE: &str = "tables:
  - name: hits
    columns: {ts: timestamptz, region: string, visitor: int64, latency: float64}
    statistics: {distinct: {region: 2}}
";
const WINDOW: &str = "FROM hits WHERE ts >= now() - INTERVAL '5 minutes'";
const COUNTS: &str = "SELECT count(*), count(DISTINCT visitor)";
const P99: &str = "SELECT approx_percentile_cont(latency, 0.99)";

fn queries() -> String {
    format!(
        "queries:
  - {{name: counts, sql: \"{COUNTS} {WINDOW}\", every: 5m}}
  - {{name: p99, sql: \"{P99} {WINDOW}\", every: 5m}}
  - {{name: ranked, sql: \"{P99} {WINDOW}\", every: 5m, accuracy: {{rank_error: 0.01}}}}
"
    )
}

fn workload(raw_data_retained: bool) -> String {
    format!("deployment: {{raw_data_retained: {raw_data_retained}}}\n{TABLE}{}", queries())
}

fn send(server: &Server, sql: &str, now: &str) -> Reply {
    server.send("POST", "/panewise/v1/sql", &[("x-panewise-time", now)], sql.as_bytes()).unwrap()
}

fn ask(server: &Server, sql: &str, secs: i64) -> Reply {
    send(server, sql, &at(secs).to_string())
}

fn rows(reply: &Reply) -> Value {
    assert_eq!(reply.status, 200, "{}", reply.text);
    reply.json()["rows"].take()
}

/// One row for each second, with that second as its latency, from seven visitors.
fn insert(server: &Server, seconds: std::ops::Range<i64>) {
    let row = |secs: i64| format!("('{}', 'r{}', {}, {secs})", at(secs), secs % 2, secs % 7);
    let values: Vec<_> = seconds.map(row).collect();
    let reply = ask(server, &format!("INSERT INTO hits VALUES {}", values.join(", ")), 0);
    assert_eq!(reply.json()["rows_affected"], values.len(), "{}", reply.text);
}

fn assert_near(reply: &Reply, expected: f64, error: f64) {
    let found = rows(reply)[0][0].as_f64().unwrap();
    assert!((found - expected).abs() <= expected * error, "{found} is not {expected}");
}

#[test]
fn each_answer_says_where_it_came_from_and_how_exact_it_is() {
    let dir = tempdir().unwrap();
    let server = Server::start(&mut serve(dir.path(), Some(&workload(true))));
    insert(&server, 0..600);
    for (now, count, route) in [(600, 300, "summary"), (607, 293, "mixed")] {
        let reply = ask(&server, &format!("{COUNTS} {WINDOW}"), now);
        assert_eq!(rows(&reply), json!([[count, 7]]));
        assert_eq!(reply.header("x-panewise-route"), route);
        assert_eq!(reply.header("x-panewise-error"), "");
    }
    let reply = ask(&server, &format!("SELECT max(visitor) AS top {WINDOW}"), 600);
    let expected = json!({"columns": [{"name": "top", "type": "int64"}], "rows": [[6]]});
    assert_eq!((reply.json(), reply.header("x-panewise-route")), (expected, "raw"));

    let reply = ask(&server, "SELECT approx_percentile_cont(visitor, 0.5) FROM hits", 600);
    assert_near(&reply, 3.0, 0.01);
    assert_eq!(reply.header("x-panewise-error"), "0.01");

    let by_the_clock = format!("{COUNTS} {WINDOW}");
    let reply = server.send("POST", "/panewise/v1/sql", &[], by_the_clock.as_bytes()).unwrap();
    assert_eq!(rows(&reply), json!([[0, 0]]));
}

#[test]
fn mistakes_get_their_status_and_cause() {
    let dir = tempdir().unwrap();
    let server = Server::start(&mut serve(dir.path(), Some(TABLE)));
    insert(&server, 0..2);
    for (sql, status, cause) in [
        ("SELEC 1", 400, "SELEC"),
        ("SELECT * FROM misses", 400, "misses"),
        ("SELECT colour FROM hits", 400, "colour"),
        ("TRUNCATE hits", 400, "TRUNCATE"),
        ("INSERT INTO hits (ts, visitor) VALUES (now(), '1'), (now(), 'x')", 400, "row 2"),
        ("SELECT 1 / visitor FROM hits", 422, "zero"),
    ] {
        let reply = ask(&server, sql, 0);
        assert_eq!(reply.status, status, "{sql}: {}", reply.text);
        assert!(reply.json()["error"].as_str().unwrap().contains(cause), "{sql}: {}", reply.text);
    }
    assert_eq!(rows(&ask(&server, "SELECT count(*) FROM hits", 0)), json!([[2]]));
    let reply = send(&server, "SELECT 1", "yesterday");
    assert!(reply.status == 400 && reply.text.contains("RFC 3339"), "{reply:?}");
    assert_eq!(server.send("POST", "/panewise/v1/sql", &[], b"\xff").unwrap().status, 400);
    assert_eq!(server.get("/panewise/v1/sql", &[]).status, 405);
}

#[test]
fn declared_queries_are_answered_by_name_with_and_without_raw_data() {
    for raw_data_retained in [true, false] {
        let dir = tempdir().unwrap();
        let server = Server::start(&mut serve(dir.path(), Some(&workload(raw_data_retained))));
        // The newest row is at 3,600, so the window starts at 3,300; it has no upper bound.
        insert(&server, 0..3_601);
        assert!(server.stop().success());
        let server = Server::start(&mut serve(dir.path(), None));

        let [counts, p99, ranked] = ["counts", "p99", "ranked"]
            .map(|name| server.get(&format!("/panewise/v1/queries/{name}"), &[]));
        assert_eq!(rows(&counts), json!([[301, 7]]));
        assert_eq!(counts.json()["name"], "counts");
        assert_eq!(counts.json()["time"].as_f64(), Some(at(3_600).secs_f64()));
        assert_near(&p99, 3_597.0, 0.01);
        assert_near(&ranked, 3_597.0, 3.0 / 3_597.0);
        for reply in [counts, p99, ranked] {
            assert_eq!(reply.header("x-panewise-route"), "summary");
        }

        let off_its_grid = ask(&server, &format!("{COUNTS} {WINDOW}"), 607);
        if raw_data_retained {
            assert_eq!(rows(&off_its_grid), json!([[3_601 - 307, 7]]));
            continue;
        }
        assert_eq!(off_its_grid.status, 422, "{}", off_its_grid.text);
        assert!(off_its_grid.text.contains("is not retained"), "{}", off_its_grid.text);
        for nearest in [600, 900] {
            assert!(off_its_grid.text.contains(&at(nearest).to_string()), "{}", off_its_grid.text);
            let reply = ask(&server, &format!("{COUNTS} {WINDOW}"), nearest);
            assert_eq!(rows(&reply), json!([[3_601 + 300 - nearest, 7]]));
        }
        assert_eq!(ask(&server, "SELECT * FROM hits", 0).status, 422);
    }
}

#[test]
fn a_workload_may_query_a_table_that_a_statement_made() {
    let dir = tempdir().unwrap();
    let said = refusal(&mut serve(dir.path(), Some(&queries())));
    assert!(said.contains("declare it under `tables`"), "{said}");

    let server = Server::start(&mut serve(dir.path(), None));
    let create = "CREATE TABLE hits (ts TIMESTAMPTZ, region TEXT, visitor BIGINT, latency FLOAT)";
    assert_eq!(ask(&server, create, 0).json()["command"], "CREATE TABLE");
    insert(&server, 0..600);
    drop(server);

    let server = Server::start(&mut serve(dir.path(), Some(&queries())));
    let is_backfilled = (0..600).any(|_| {
        sleep(Duration::from_millis(50));
        let reply = server.get("/panewise/v1/queries/counts", &[]);
        assert_eq!(rows(&reply), json!([[600, 7]]));
        reply.header("x-panewise-route") == "summary"
    });
    assert!(is_backfilled);
}

/// Insert `number` has three rows whose visitor is that number, and its number as its token.
fn insert_once(server: &Server, number: i64) -> Result<(), ureq::Error> {
    let row = |secs| format!("(toDateTime({}), 'r', {number}, 1)", at(secs).millis() / 1_000);
    let values = [number, number + 1, number + 400].map(row).join(", ");
    let path = format!("/clickhouse/?insert_deduplication_token={number}");
    let sql = format!("INSERT INTO hits VALUES {values}");
    let reply = server.send("POST", &path, &[], sql.as_bytes())?;
    assert_eq!(reply.status, 200, "{}", reply.text);
    Ok(())
}

#[test]
fn inserts_with_tokens_survive_kills_and_count_once() {
    for raw_data_retained in [true, false] {
        let dir = tempdir().unwrap();
        let acknowledged = AtomicI64::new(0);
        let mut server = Server::start(&mut serve(dir.path(), Some(&workload(raw_data_retained))));
        let (kill, stop) = (Signal::KILL, Signal::TERM);
        for (millis, signal) in [(300, kill), (1_100, kill), (100, stop), (200, kill)] {
            scope(|scope| {
                scope.spawn(|| {
                    let next = acknowledged.load(Ordering::SeqCst) + 1;
                    (next..next + 2_000)
                        .take_while(|number| insert_once(&server, *number).is_ok())
                        .for_each(|number| acknowledged.store(number, Ordering::SeqCst));
                });
                sleep(Duration::from_millis(millis));
                server.signal(signal);
            });
            assert_eq!(server.wait().success(), signal == stop);
            server = Server::start(&mut serve(dir.path(), None));

            // The one in flight may or may not be stored, so its sender repeats it.
            let in_flight = acknowledged.fetch_add(1, Ordering::SeqCst) + 1;
            for number in [in_flight, 1, (in_flight - 1).max(1), in_flight] {
                insert_once(&server, number).unwrap();
            }
            let expected = json!([[3 * in_flight, in_flight]]);
            assert_eq!(rows(&ask(&server, &format!("{COUNTS} {WINDOW}"), 300)), expected);
            if raw_data_retained {
                let reply = ask(&server, &format!("{COUNTS} FROM hits WHERE latency > 0"), 300);
                assert_eq!((rows(&reply), reply.header("x-panewise-route")), (expected, "raw"));
            }
        }
    }
}
