//! A read-only token queries through every protocol, and changes nothing through any.

use std::path::Path;

use serde_json::json;
use tempfile::tempdir;

use crate::harness::{Reply, Server, body, contents, refusal, serve, unix};

const WRITER: (&str, &str) = ("authorization", "Bearer writer");
const READER: (&str, &str) = ("authorization", "Bearer reader");

fn start(dir: &Path, flags: &[&str]) -> Server {
    std::fs::write(dir.join("readers"), "\u{feff}former\r\n\r\nreader\r\n").unwrap();
    let mut command = serve(dir, None);
    command.args(["--token", "writer", "--read-token-file"]).arg(dir.join("readers"));
    Server::start(command.args(flags))
}

fn call(server: &Server, token: (&str, &str), request: &str, body: &[u8]) -> Reply {
    let (method, path) = request.split_once(' ').unwrap();
    server.send(method, path, &[token], body).unwrap()
}

#[test]
fn metrics_and_documents_are_read_and_not_written() {
    let dir = tempdir().unwrap();
    let server = start(dir.path(), &[]);
    let sample = |secs| body(&[("m", &[], &[(secs, 1.0)])]);
    assert_eq!(call(&server, WRITER, "POST /api/v1/write", &sample(0)).status, 204);
    assert_eq!(call(&server, WRITER, "PUT /elastic/logs/_doc/1", br#"{"n":1}"#).status, 201);
    let before = contents(&dir.path().join("data"));

    assert_eq!(call(&server, READER, "POST /api/v1/write", &sample(1)).status, 403);
    for request in [
        "POST /api/v1/otlp/v1/metrics",
        "GET /panewise/v1/backup",
        "PUT /elastic/other",
        "DELETE /elastic/logs",
        "PUT /elastic/logs/_mapping",
        "POST /elastic/_bulk",
        "POST /elastic/logs/_doc",
        "POST /elastic/logs/_update/1",
        "DELETE /elastic/logs/_doc/1",
        "PUT /elastic/_cluster/settings",
        // Documents whose ids are the names of reading calls.
        "POST /elastic/logs/_doc/_search",
        "POST /elastic/logs/%5Fdoc/_count",
    ] {
        let reply = call(&server, READER, request, b"");
        assert!(reply.status == 403 && reply.text.contains("read-only"), "{request}: {reply:?}");
    }
    let query = format!("POST /api/v1/query?query=m&time={}", unix(1));
    for token in [READER, ("authorization", "Bearer former")] {
        assert_eq!(call(&server, token, &query, b"").values(), [1.0]);
        assert_eq!(
            call(&server, token, "POST /elastic/logs/_count", b"").json()["count"],
            json!(1)
        );
    }
    assert_eq!(contents(&dir.path().join("data")), before);
}

#[cfg(feature = "sql")]
#[tokio::test(flavor = "multi_thread")]
async fn no_statement_writes_in_any_dialect() {
    let dir = tempdir().unwrap();
    let mut server = start(dir.path(), &["--pg-listen", "127.0.0.1:0"]);
    let address = server.postgres_address();
    let writer = crate::harness::connect(&address, "writer").await.unwrap();
    for sql in [
        "CREATE TABLE t (n BIGINT, p TEXT) WITH (partition_by = 'p')",
        "INSERT INTO t VALUES (1, 'a')",
        "CREATE MATERIALIZED VIEW v WITH (refresh = 'manual') AS SELECT sum(n) AS s FROM t",
    ] {
        writer.batch_execute(sql).await.unwrap();
    }
    let before = contents(&dir.path().join("data"));

    assert!(crate::harness::connect(&address, "neither").await.is_err());
    let reader = crate::harness::connect(&address, "reader").await.unwrap();
    reader.batch_execute("SET default_transaction_read_only = off").await.unwrap();
    for sql in [
        "INSERT INTO t VALUES (2, 'b')",
        "INSERT INTO t SELECT * FROM t",
        "UPDATE t SET n = 2",
        "DELETE FROM t",
        "CREATE TABLE u (n BIGINT)",
        "ALTER TABLE t ADD COLUMN m BIGINT",
        "ALTER TABLE t DROP PARTITION 'a'",
        "DROP TABLE t",
        "CREATE MATERIALIZED VIEW w AS SELECT count(*) AS c FROM t",
        "REFRESH MATERIALIZED VIEW v COMPLETE",
        "DROP MATERIALIZED VIEW v",
    ] {
        assert_eq!(call(&server, READER, "POST /panewise/v1/sql", sql.as_bytes()).status, 403);
        let simple = reader.batch_execute(&format!("BEGIN READ WRITE; {sql}; COMMIT")).await;
        reader.batch_execute("ROLLBACK").await.unwrap();
        for error in [simple.unwrap_err(), reader.execute(sql, &[]).await.unwrap_err()] {
            assert_eq!(error.code().unwrap().code(), "42501", "{sql}");
        }
    }
    for sql in [
        "WITH gone AS (DELETE FROM t) SELECT 1",
        "WITH one AS (SELECT 1) INSERT INTO t VALUES (2, 'b')",
        "SELECT * INTO u FROM t",
        "EXPLAIN ANALYZE DELETE FROM t",
        "SELECT 1; DROP TABLE t",
    ] {
        assert_ne!(call(&server, READER, "POST /panewise/v1/sql", sql.as_bytes()).status, 200);
        assert!(reader.batch_execute(sql).await.is_err(), "{sql}");
    }
    for sql in [
        "INSERT INTO t VALUES (2, 'b')",
        "INSERT INTO t SELECT * FROM t SETTINGS readonly = 0",
        "CREATE TABLE u (n Int64) ENGINE = MergeTree ORDER BY n",
        "ALTER TABLE t ADD COLUMN m Int64",
        "DROP TABLE t",
    ] {
        let key = ("x-clickhouse-key", "reader");
        let reply = call(&server, key, "POST /clickhouse/?readonly=0", sql.as_bytes());
        assert_eq!(reply.status, 403, "{sql}: {}", reply.text);
        let batch = json!({"queries": [{"name": "a", "sql": sql, "dialect": "clickhouse"}]});
        let reply = call(&server, READER, "POST /panewise/v1/batch", batch.to_string().as_bytes());
        assert!(reply.json()["queries"][0]["error"].is_string(), "{sql}: {}", reply.text);
    }

    let sql = "SELECT s FROM v";
    assert_eq!(call(&server, READER, "POST /clickhouse/", sql.as_bytes()).text, "1\n");
    assert!(call(&server, READER, "POST /panewise/v1/sql", sql.as_bytes()).text.contains("[[1]]"));
    assert_eq!(reader.query_one("SELECT n FROM t", &[]).await.unwrap().get::<_, i64>(0), 1);
    assert_eq!(contents(&dir.path().join("data")), before);
}

#[test]
fn the_origins_credentials_are_lent_only_to_queries() {
    let (dir, origin_dir) = (tempdir().unwrap(), tempdir().unwrap());
    let origin = Server::start(serve(origin_dir.path(), None).args(["--token", "origin"]));
    let ours = "Authorization: Bearer origin";
    let front = start(dir.path(), &["--prometheus", &origin.address, "--origin-header", ours]);
    let sample = body(&[("m", &[], &[(0, 1.0)])]);
    assert_eq!(call(&front, WRITER, "POST /api/v1/write", &sample).status, 204);

    for request in [
        "POST /api/v1/write",
        "POST /api/v1/admin/tsdb/delete_series?match[]=m",
        "GET /api/v1/admin/tsdb/delete_series?match[]=m",
        "DELETE /api/v1/series?match[]=m",
        "POST /-/quit",
        "GET /api/v1/status/config",
        "POST /api/v1/query/../write",
        "GET /api/v1/label/%2e%2e/values",
        "GET /panewise/v1/backup",
    ] {
        let reply = call(&front, READER, request, b"");
        assert!(matches!(reply.status, 403 | 503), "{request}: {reply:?}");
        assert_eq!(reply.header("x-panewise-route"), "", "{request}");
    }
    let query = format!("POST /api/v1/query?query=m&time={}", unix(0));
    assert_eq!(call(&front, READER, &query, b"").values(), [1.0]);
    let names = call(&front, READER, "GET /api/v1/label/__name__/values", b"");
    assert_eq!(names.json()["data"], json!(["m"]));
}

#[test]
fn one_token_cannot_have_both_rights() {
    let dir = tempdir().unwrap();
    let said = refusal(serve(dir.path(), None).args(["--token", "s3c", "--read-token", "s3c"]));
    assert!(said.contains("also a token that may write") && !said.contains("s3c"), "{said}");
}
