//! Limits on what clients may leave behind: series, and connections that go quiet.

use std::io::{Read, Write};
use std::net::TcpStream;

use tempfile::tempdir;

use crate::harness::{Server, body, serve};

#[test]
fn past_the_limit_only_known_series_are_stored_and_a_restart_keeps_to_that() {
    let dir = tempdir().unwrap();
    let server = Server::start(serve(dir.path(), None).args(["--max-series", "2"]));
    server.write(&[("m", &[("pod", "a")], &[(0, 1.0)]), ("m", &[("pod", "b")], &[(0, 2.0)])]);
    let more = body(&[
        ("m", &[("pod", "a")], &[(10, 4.0)]),
        ("m", &[("pod", "c")], &[(10, 8.0)]),
        ("other", &[], &[(10, 16.0)]),
    ]);
    let reply = server.try_write(&more).unwrap();
    assert!(reply.status == 400 && reply.text.contains("2 samples"), "{reply:?}");
    assert!(reply.text.contains("--max-series"), "{reply:?}");
    let total = |server: &Server| server.instant(r#"sum({__name__=~".+"})"#, 10).values();
    assert_eq!(total(&server), [6.0]);
    assert_eq!(
        server.get("/api/v1/label/__name__/values", &[]).json()["data"],
        serde_json::json!(["m"])
    );

    drop(server);
    let server = Server::start(&mut serve(dir.path(), None));
    assert_eq!(total(&server), [6.0]);
    assert_eq!(server.try_write(&more).unwrap().status, 204);
    assert_eq!(total(&server), [30.0]);
}

#[test]
fn a_client_that_never_finishes_its_headers_is_let_go() {
    let dir = tempdir().unwrap();
    let server = Server::start(serve(dir.path(), None).args(["--idle-timeout", "200ms"]));
    for start in ["", "GET /-/ready HTTP/1.1\r\nHost: localhost\r\nX-Slow: a"] {
        let (mut client, mut reply) = (TcpStream::connect(&server.address).unwrap(), String::new());
        client.write_all(start.as_bytes()).unwrap();
        client.read_to_string(&mut reply).unwrap();
        assert!(!reply.contains("ready"), "{reply}");
    }
}

#[test]
fn headers_without_an_end_are_refused() {
    let dir = tempdir().unwrap();
    let server = Server::start(&mut serve(dir.path(), None));
    let mut client = TcpStream::connect(&server.address).unwrap();
    let many = String::from_iter((0..200).map(|number| format!("X-{number}: a\r\n")));
    write!(client, "GET /-/ready HTTP/1.1\r\n{many}\r\n").unwrap();
    assert_eq!(crate::harness::next_status(&client), 431);
}
