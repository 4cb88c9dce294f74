use std::io::{Read, Write};

use http::Request;

use crate::server::{Server, body};

#[test]
fn the_clients_handshakes_are_answered() {
    let server = Server::new();
    let hello = server.text("SELECT displayName(), version(), revision(), timezone()");
    assert_eq!(hello, "Panewise\t26.12.1.1\t54460\tUTC\n");
    let settings = server.text("SELECT name, value, readonly FROM system.settings LIMIT 10000");
    assert!(settings.contains("insert_deduplication_token\t\t0\n"));
    assert_eq!(body(&server.send(Request::get("/"), b"")), "Ok.\n");
}

#[test]
fn a_statement_may_span_the_url_and_the_body() {
    let reply =
        Server::new().post(&[("query", "SELECT count()"), ("database", "default")], b"FROM t");
    assert_eq!(body(&reply), "3\n");
    assert_eq!(reply.headers()["x-panewise-route"], "raw");
    assert_eq!(reply.headers()["x-clickhouse-format"], "TabSeparated");
}

#[test]
fn get_and_the_readonly_setting_forbid_writing() {
    let server = Server::new();
    let by_get = server.send(Request::get("/?query=DROP+TABLE+t"), b"");
    let by_setting =
        server.post(&[("readonly", "1")], b"INSERT INTO t (x) SETTINGS readonly = 0 VALUES (1)");
    for reply in [by_get, by_setting] {
        assert_eq!(reply.headers()["x-clickhouse-exception-code"], "164");
    }
    assert_eq!(server.text("SELECT count() FROM t"), "3\n");
}

#[test]
fn parameters_stay_data() {
    let options =
        [("param_text", "a' OR \"#0\" --\\n"), ("param_ids", "[1, 3]"), ("param_table", "t")];
    let sql =
        b"SELECT {text:String}, count() FROM {table:Identifier} WHERE x IN {ids:Array(UInt8)}";
    assert_eq!(body(&Server::new().post(&options, sql)), "a\\' OR \"#0\" --\\n\t2\n");
}

#[test]
fn errors_have_clickhouse_s_codes() {
    let server = Server::new();
    for (options, sql, status, start) in [
        (&[][..], "SELEC 1", 400, "Code: 62. DB::Exception: "),
        (&[], "SELECT 1 FROM absent", 404, "Code: 60. "),
        (&[], "CREATE TABLE t (a Int8)", 400, "Code: 57. "),
        (&[("database", "other")], "SELECT 1", 404, "Code: 81. "),
        (&[("extremes", "1")], "SELECT 1", 422, "Code: 48. "),
        (&[("max_result_rows", "2")], "SELECT x FROM t", 422, "Code: 290. "),
        (&[("query_id", "a\r\nb")], "SELECT 1", 400, "Code: 36. "),
    ] {
        let reply = server.post(options, sql.as_bytes());
        assert_eq!(reply.status(), status, "{sql}");
        assert!(body(&reply).starts_with(start), "{}", body(&reply));
    }
}

#[test]
fn bodies_are_compressed_both_ways() {
    let frames = ["SELECT number ", "FROM numbers(1000)"].map(|part| {
        let mut encoder = lz4_flex::frame::FrameEncoder::new(Vec::new());
        encoder.write_all(part.as_bytes()).unwrap();
        encoder.finish().unwrap()
    });
    let request = || Request::post("/?enable_http_compression=1").header("content-encoding", "lz4");
    let server = Server::new();
    let reply = server.send(request().header("accept-encoding", "gzip"), &frames.concat());
    let mut text = String::new();
    flate2::read::GzDecoder::new(&reply.body()[..]).read_to_string(&mut text).unwrap();
    assert_eq!(text, (0..1000).map(|number| format!("{number}\n")).collect::<String>());
    assert!(body(&server.send(request(), b"SELECT 1")).contains("not valid lz4"));
}
