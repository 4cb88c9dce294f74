//! Conversations with the server. `checks/postgres.py` has those that need real clients.

use crate::client::{Client, Server};

#[track_caller]
fn converse(client: &mut Client, exchanges: &[(&str, &str)]) {
    for (sql, expected) in exchanges {
        assert_eq!(client.query(sql), *expected, "{sql}");
    }
}

const COUNT: &str = "SELECT count(*) FROM t";

fn with_table() -> (Server, Client) {
    let server = Server::start(None);
    let mut client = server.connect();
    assert_eq!(client.query("CREATE TABLE t (n int NOT NULL)"), "CREATE TABLE, ready I");
    (server, client)
}

#[test]
fn the_token_is_the_password() {
    let server = Server::start(Some("secret"));
    for (kind, body, expected) in [
        ("p", "secret\0", "TimeZone=UTC, ready I"),
        ("p", "secre\0", "error 28P01"),
        ("Q", "SELECT 1\0", "error 28P01"),
    ] {
        let mut client = server.dial();
        assert_eq!(client.replies(), "password?");
        client.send(kind, body.as_bytes());
        assert_eq!(client.replies(), expected);
    }
}

#[test]
fn values_are_spelled_as_postgresql_does() {
    converse(
        &mut Server::start(None).connect(),
        &[
            (" ; -- nothing", "empty, ready I"),
            (
                "SELECT 'é;';\nSELECT /* ; */ NULL, true;",
                "[\\xc3\\xa9;], SELECT 1, [NULL|t], SELECT 1, ready I",
            ),
            (
                "SELECT 2::float8, 1e15::float8, 0.00001::float8, '-inf'::float8",
                "[2|1e+15|1e-05|-Infinity], SELECT 1, ready I",
            ),
            ("SET TIME ZONE 'asia/kolkata'", "SET, TimeZone=Asia/Kolkata, ready I"),
            (
                "SELECT '2024-01-01T00:00:00.5Z'::timestamptz",
                "[2024-01-01 05:30:00.5+05:30], SELECT 1, ready I",
            ),
            ("SELECT current_setting('timezone')", "[Asia/Kolkata], SELECT 1, ready I"),
            ("RESET ALL; SHOW TIME ZONE", "RESET, [UTC], SHOW, TimeZone=UTC, ready I"),
            ("SET datestyle TO german", "error 0A000, ready I"),
            ("SET search_path = other", "error 22023, ready I"),
            ("SELECT * FROM absent", "error 42P01, ready I"),
            ("SELECT 'open", "error 42601, ready I"),
        ],
    );
}

#[test]
fn rows_appear_at_commit_and_never_after_a_rollback() {
    let (server, mut client) = with_table();
    let mut other = server.connect();
    converse(
        &mut client,
        &[
            ("BEGIN; INSERT INTO t VALUES (1), (2)", "BEGIN, INSERT 0 2, ready T"),
            (COUNT, "[2], SELECT 1, ready T"),
        ],
    );
    assert_eq!(other.query(COUNT), "[0], SELECT 1, ready I");
    converse(
        &mut client,
        &[
            (
                "ROLLBACK; BEGIN; INSERT INTO t VALUES (3); SAVEPOINT s",
                "ROLLBACK, BEGIN, INSERT 0 1, SAVEPOINT, ready T",
            ),
            (
                "INSERT INTO t VALUES (4); INSERT INTO t VALUES (NULL)",
                "INSERT 0 1, error 23502, ready E",
            ),
            (COUNT, "error 25P02, ready E"),
            ("ROLLBACK TO s; COMMIT", "ROLLBACK, COMMIT, ready I"),
            (
                "BEGIN; INSERT INTO t VALUES (5); SELECT absent",
                "BEGIN, INSERT 0 1, error 42703, ready E",
            ),
            ("COMMIT", "ROLLBACK, ready I"),
            ("INSERT INTO t VALUES (6); SELECT absent", "INSERT 0 1, error 42703, ready I"),
            ("BEGIN READ ONLY; INSERT INTO t VALUES (7)", "BEGIN, error 25006, ready E"),
            (
                "ROLLBACK; BEGIN; SET timezone = 'CET'; ROLLBACK",
                "ROLLBACK, BEGIN, SET, ROLLBACK, ready I",
            ),
            ("BEGIN; INSERT INTO t VALUES (8)", "BEGIN, INSERT 0 1, ready T"),
        ],
    );
    drop(client);
    assert_eq!(other.query("SELECT n FROM t"), "[3], SELECT 1, ready I");
}

#[test]
fn what_cannot_be_atomic_is_refused_or_reported() {
    let (_server, mut client) = with_table();
    converse(
        &mut client,
        &[
            (
                "BEGIN; CREATE TABLE u (n int); INSERT INTO u VALUES (1); ROLLBACK",
                "BEGIN, CREATE TABLE, INSERT 0 1, ROLLBACK, ready I",
            ),
            ("SELECT * FROM u", "error 42P01, ready I"),
            (
                "BEGIN; DROP TABLE t; ROLLBACK; CREATE TABLE u (n int)",
                "BEGIN, DROP TABLE, ROLLBACK, CREATE TABLE, ready I",
            ),
            (
                "BEGIN; INSERT INTO t VALUES (1); INSERT INTO u VALUES (1)",
                "BEGIN, INSERT 0 1, error 0A000, ready E",
            ),
            ("ROLLBACK; BEGIN ISOLATION LEVEL REPEATABLE READ", "ROLLBACK, error 0A000, ready I"),
            (COUNT, "[0], SELECT 1, ready I"),
            (
                "INSERT INTO t VALUES (1); INSERT INTO u VALUES (1); SELECT absent",
                "INSERT 0 1, INSERT 0 1, error 42703 with detail, ready I",
            ),
        ],
    );
}

#[test]
fn the_extended_protocol_binds_suspends_and_recovers() {
    let (_server, mut client) = with_table();
    client.parse("INSERT INTO t VALUES ($1)", &[]);
    client.send("D", b"S\0");
    for (format, value) in [(0, &b"1"[..]), (1, &[0, 0, 0, 2]), (0, b"3")] {
        client.bind(format, &[value]);
        client.execute(0);
    }
    assert_eq!(client.sync(), "takes [23], INSERT 0 1, INSERT 0 1, INSERT 0 1, ready I");
    for value in [&[0, 0, 0, 4][..], &[0], &[0, 0, 0, 5]] {
        client.bind(1, &[value]);
        client.execute(0);
    }
    assert_eq!(client.sync(), "INSERT 0 1, error 22P03, ready I");

    client.parse("SELECT n FROM t WHERE n > $1 ORDER BY n", &[701]);
    client.bind(1, &[&1.5_f64.to_be_bytes()]);
    client.execute(1);
    client.execute(0);
    assert_eq!(
        client.sync(),
        r"[\x00\x00\x00\x02], suspended, [\x00\x00\x00\x03], SELECT 1, ready I"
    );
    client.bind(0, &[]);
    assert_eq!(client.sync(), "error 08P01, ready I");
}

#[test]
fn the_catalog_lists_tables_and_reads_neither_rows_nor_files() {
    let (_server, mut client) = with_table();
    converse(
        &mut client,
        &[
            ("INSERT INTO t VALUES (1)", "INSERT 0 1, ready I"),
            (
                "SELECT table_name, data_type FROM information_schema.columns",
                "[t|integer], SELECT 1, ready I",
            ),
            ("SELECT relkind FROM pg_class WHERE relname = 't'", "[r], SELECT 1, ready I"),
            ("SELECT count(*) AS pg_rows FROM t", "[1], SELECT 1, ready I"),
            ("SELECT * FROM pg_class, 'Cargo.csv'", "error 42P01, ready I"),
            ("SELECT relname INTO copy FROM pg_class", "error 42000, ready I"),
        ],
    );
}

#[test]
fn an_idle_client_hears_of_the_shutdown() {
    let mut server = Server::start(None);
    let mut client = server.connect();
    server.stop.take();
    assert_eq!(client.replies(), "error 57P01");
}

#[test]
fn an_update_in_a_transaction_waits_for_the_commit_and_fails_if_its_rows_change() {
    let (server, mut client) = with_table();
    let mut other = server.connect();
    converse(
        &mut client,
        &[
            ("INSERT INTO t VALUES (1); UPDATE t SET n = 2", "INSERT 0 1, UPDATE 1, ready I"),
            (
                "CREATE MATERIALIZED VIEW v AS SELECT sum(n) FROM t",
                "CREATE MATERIALIZED VIEW, ready I",
            ),
            ("BEGIN; DELETE FROM t; ROLLBACK", "BEGIN, DELETE 1, ROLLBACK, ready I"),
            ("BEGIN; UPDATE t SET n = n + 1; COMMIT", "BEGIN, UPDATE 1, COMMIT, ready I"),
            ("BEGIN; UPDATE t SET n = n + 1", "BEGIN, UPDATE 1, ready T"),
        ],
    );
    converse(&mut other, &[("UPDATE t SET n = n * 10", "UPDATE 1, ready I")]);
    converse(
        &mut client,
        &[("COMMIT", "error 40001, ready I"), ("SELECT * FROM v", "[30], SELECT 1, ready I")],
    );
}
