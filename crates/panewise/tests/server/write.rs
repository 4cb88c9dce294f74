//! Remote write: what is taken, and how the rest is refused.

use std::io::Write;
use std::process::Command;

use panewise_engine::MAX_BODY_BYTES;
use tempfile::tempdir;

use crate::harness::{Server, body, next_status, serve};

#[test]
fn other_formats_get_415() {
    let dir = tempdir().unwrap();
    let server = Server::start(&mut serve(dir.path(), None));
    let sample = body(&[("m", &[], &[(0, 1.0)])]);
    let send = |header| server.send("POST", "/api/v1/write", &[header], &sample).unwrap();
    for header in [
        ("content-type", "application/x-protobuf;proto=io.prometheus.write.v3.Request"),
        ("content-type", "application/json"),
        ("content-encoding", "zstd"),
    ] {
        let reply = send(header);
        assert_eq!(reply.status, 415, "{header:?}");
        assert!(reply.text.contains("send a snappy-compressed prometheus.WriteRequest"));
    }
    assert_eq!(server.instant("m", 0).values(), [0.0; 0]);
    let version_one = "application/x-protobuf;proto=prometheus.WriteRequest";
    assert_eq!(send(("content-type", version_one)).status, 204);
    assert_eq!(server.instant("m", 0).values(), [1.0]);
}

#[test]
fn bad_bodies_and_samples_get_400_and_the_rest_is_kept() {
    let dir = tempdir().unwrap();
    let server = Server::start(&mut serve(dir.path(), None));
    let not_protobuf = snap::raw::Encoder::new().compress_vec(b"\x0a\x7fcut short").unwrap();
    let next_year = body(&[("m", &[], &[(0, 1.0), (365 * 86_400, 2.0)])]);
    for bad in [&b"\x05not snappy"[..], &not_protobuf, &next_year] {
        let reply = server.try_write(bad).unwrap();
        assert_eq!(reply.status, 400, "{}", reply.text);
        assert!(!reply.text.trim().is_empty());
    }
    assert_eq!(server.instant("m", 0).values(), [1.0]);
}

#[test]
fn bodies_past_the_limit_get_413() {
    let dir = tempdir().unwrap();
    let server = Server::start(&mut serve(dir.path(), None));
    assert_eq!(server.begin_write(MAX_BODY_BYTES + 1).1, 413);
    let claims_two_gibibytes = b"\xff\xff\xff\xff\x07\x00a";
    assert_eq!(server.try_write(claims_two_gibibytes).unwrap().status, 413);
}

#[test]
fn overload_gets_503_and_passes() {
    let dir = tempdir().unwrap();
    let server = Server::start(serve(dir.path(), None).env("PANEWISE_MAX_REQUESTS", "1"));
    let sample = body(&[("m", &[], &[(0, 1.0)])]);
    let (mut stalled, status) = server.begin_write(sample.len());
    assert_eq!(status, 100);

    let turned_away = server.try_write(b"").unwrap();
    assert_eq!((turned_away.status, turned_away.header("retry-after")), (503, "1"));
    assert_eq!(server.instant("m", 0).values(), [0.0; 0], "reads have a lane of their own");

    stalled.write_all(&sample).unwrap();
    assert_eq!(next_status(&stalled), 204);
    server.write(&[("m", &[], &[(1, 2.0)])]);
    assert_eq!(server.instant("sum_over_time(m[1m])", 1).values(), [3.0]);
}

#[test]
fn a_write_that_cannot_be_stored_gets_503() {
    let dir = tempdir().unwrap();
    // A limit on the size of files stands in for a full disk.
    let unlimited = serve(dir.path(), None);
    let mut limited = Command::new("/bin/sh");
    limited.env_clear().args(["-c", r#"trap '' XFSZ; ulimit -f 64; exec "$0" "$@""#]);
    limited.arg(unlimited.get_program()).args(unlimited.get_args()).arg("--listen=127.0.0.1:0");
    // The server's own messages cannot be written either.
    let messages = dir.path().join("messages");
    std::fs::write(&messages, [b'\n'; 64 * 1024]).unwrap();
    limited.stderr(std::fs::File::options().append(true).open(messages).unwrap());
    let server = Server::start(&mut limited);

    let request = |number: i64| {
        let samples: Vec<_> = (0..100).map(|n| (number * 100 + n, (n as f64).sqrt())).collect();
        body(&[("m", &[], &samples)])
    };
    let mut replies =
        (0..1_000).map(|number| (number, server.try_write(&request(number)).unwrap()));
    let (stored, failed) = replies.find(|(_, reply)| reply.status != 204).unwrap();
    assert_eq!((failed.status, failed.header("retry-after")), (503, "1"), "{}", failed.text);
    let count = |server: &Server| server.instant("count_over_time(m[2d])", 100_000).values();
    assert_eq!(count(&server), [stored as f64 * 100.0]);

    drop(server);
    let server = Server::start(&mut serve(dir.path(), None));
    assert_eq!(server.try_write(&request(stored)).unwrap().status, 204);
    assert_eq!(count(&server), [(stored + 1) as f64 * 100.0]);
}
