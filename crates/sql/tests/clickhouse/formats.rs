use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::server::{Server, body};

const BOTH_WAYS: [&str; 10] = [
    "TSV",
    "TSVWithNamesAndTypes",
    "CSV",
    "CSVWithNames",
    "JSONEachRow",
    "Values",
    "Native",
    "Parquet",
    "Arrow",
    "ArrowStream",
];

#[test]
fn values_are_spelled_as_in_clickhouse() {
    let server = Server::new();
    for (format, expected) in [
        ("TSV", "2024-03-10 11:59:00\tb\\t\\'\t1e21\t2.25\t\\N\t['b\\t\\'']\n"),
        ("CSV", "\"2024-03-10 11:59:00\",\"b\t'\",1e21,2.25,\\N,\"['b\\t\\'']\"\n"),
        (
            "JSONEachRow",
            "{\"ts\":\"2024-03-10 11:59:00\",\"k\":\"b\\t'\",\"f\":1e21,\"d\":2.25,\"NULL\":null,\"[k]\":[\"b\\t'\"]}\n",
        ),
    ] {
        let sql = format!("SELECT ts, k, f, d, NULL, [k] FROM t WHERE x = 3 FORMAT {format}");
        assert_eq!(server.text(&sql), expected);
    }
    let reply: serde_json::Value = server.text("SELECT 0 / 0 AS a FORMAT JSON").parse().unwrap();
    let meta = serde_json::json!([{"name": "a", "type": "Float64"}]);
    assert_eq!(reply, serde_json::json!({"meta": meta, "data": [{"a": null}], "rows": 1}));
}

#[test]
fn native_blocks_follow_the_client_s_revision() {
    let server = Server::new();
    let block = |revision| {
        let options = [("default_format", "Native"), ("client_protocol_version", revision)];
        server.post(&options, b"SELECT 7 AS a").into_body()
    };
    assert_eq!(block("0"), b"\x01\x01\x01a\x05UInt8\x07");
    assert_eq!(block("54460"), b"\x01\0\x02\xff\xff\xff\xff\0\x01\x01\x01a\x05UInt8\0\x07");
}

#[test]
fn every_format_reads_what_it_wrote() {
    for format in BOTH_WAYS {
        let server = Server::new();
        let expected = server.text("SELECT * FROM t, numbers(2) ORDER BY x FORMAT CSV");
        let data = server.post(&[("default_format", format)], b"SELECT * FROM t").into_body();
        let reply = server.post(&[("query", &format!("INSERT INTO t FORMAT {format}"))], &data);
        assert_eq!(reply.status(), 200, "{format}: {}", body(&reply));
        let found = server.text("SELECT *, 0 FROM t ORDER BY x FORMAT CSV");
        assert_eq!(found, expected.replace(",1\n", ",0\n"), "{format}");
    }
}

#[test]
fn data_that_is_cut_short_is_stored_whole_rows_or_not_at_all() {
    let (server, mut random) = (Server::new(), StdRng::seed_from_u64(1));
    for format in ["Native", "Parquet", "JSONEachRow", "Values", "ArrowStream"] {
        let data = server
            .post(&[("default_format", format)], b"SELECT * FROM t WHERE x = 3 LIMIT 1")
            .into_body();
        for _ in 0..20 {
            let cut = &data[..random.random_range(1..data.len() - 9)];
            let reply = server.post(&[("query", &format!("INSERT INTO t FORMAT {format}"))], cut);
            // An Arrow stream may end after its schema.
            assert!(reply.status() == 400 || format == "ArrowStream", "{format}: {}", body(&reply));
        }
    }
    assert_eq!(server.text("SELECT count() FROM t"), "3\n");
}

#[test]
fn a_bad_value_is_named_and_nothing_is_stored() {
    let server = Server::new();
    for (data, cause) in [
        ("(x) VALUES (1), (256)", "row 2, column x: '256' is not a valid UInt8"),
        ("(x, f) VALUES (1, 2), (3)", "row 2, column f"),
        ("(x) VALUES (1), (1 - 2)", "row 2, column x: -1 is not a valid UInt8"),
        ("(x) VALUES (toDecimal32(300, 0))", "row 1, column x: 300 is not a valid UInt8"),
        ("(x) VALUES (now())", "'2024-03-10 12:00:00' is not a valid UInt8"),
        ("(ts, x) FORMAT CSV\n1,1\nnoon,2\n", "row 2, column ts: 'noon' is not a valid DateTime"),
        ("(k, x) FORMAT CSV\na,1\n\"b,2\n", "row 2: a quote is never closed"),
        ("(k, x) FORMAT TSV\na\t1\nb\n", "row 2, column x: expected 2 fields"),
        ("FORMAT JSONEachRow {\"x\": 1} {\"d\": \"much\"}", "row 2, column d"),
        (
            "SETTINGS input_format_skip_unknown_fields = 0 FORMAT JSONEachRow {\"y\": 1}",
            "no column y",
        ),
        ("(x) SETTINGS input_format_null_as_default = 0 VALUES (NULL)", "row 1, column x: NULL"),
        ("(y) VALUES (1)", "no column y"),
    ] {
        server.refuses(&format!("INSERT INTO t {data}"), cause);
    }
    assert_eq!(server.text("SELECT count() FROM t"), "3\n");
}

#[test]
fn omitted_columns_get_their_defaults() {
    let server = Server::new();
    server.text("INSERT INTO t FORMAT JSONEachRow {\"x\": 9, \"f\": null}");
    assert_eq!(server.text("SELECT * FROM t WHERE x = 9"), "1970-01-01 00:00:00\t\t9\t0\t\\N\t0\n");
}

#[test]
fn a_retry_with_its_token_counts_once_and_equal_inserts_count_twice() {
    let server = Server::new();
    for token in ["first", "first", "second", "", ""] {
        let reply =
            server.post(&[("insert_deduplication_token", token)], b"INSERT INTO t (x) VALUES (9)");
        assert_eq!(reply.status(), 200);
    }
    assert_eq!(server.text("SELECT count() FROM t WHERE x = 9"), "4\n");
}
