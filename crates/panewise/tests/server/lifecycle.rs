//! Starting and stopping: the data directory, the saved workload, and signals.

use std::io::Write;
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;
use tempfile::tempdir;

use crate::harness::{Server, body, next_status, refusal, serve};

fn declaring(name: &str) -> String {
    format!("queries: [{{name: {name}, promql: sum(m), every: 10s}}]")
}

fn declared_names(server: &Server) -> Vec<String> {
    let plan = server.get("/panewise/v1/plan", &[]).json();
    let queries = plan["queries"].as_array().unwrap();
    queries.iter().map(|query| query["name"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn the_directory_is_private_and_has_one_owner() {
    let dir = tempdir().unwrap();
    let first = Server::start(&mut serve(dir.path(), Some(&declaring("first"))));
    let mode = dir.path().join("data").metadata().unwrap().permissions().mode();
    assert_eq!(mode & 0o777, 0o700);

    let message = refusal(&mut serve(dir.path(), Some(&declaring("second"))));
    assert!(message.contains("cannot open the data directory"), "{message}");
    first.write(&[("m", &[], &[(0, 1.0)])]);
    drop(first);
    assert_eq!(declared_names(&Server::start(&mut serve(dir.path(), None))), ["first"]);
}

#[test]
fn the_workload_last_given_holds() {
    let dir = tempdir().unwrap();
    let names = |workload| declared_names(&Server::start(&mut serve(dir.path(), workload)));
    let (one, two) = (declaring("one"), declaring("two"));
    assert_eq!(names(None), [""; 0]);
    assert_eq!(names(Some(&one)), ["one"]);
    assert_eq!(names(Some(&two)), ["two"]);

    let message = refusal(&mut serve(dir.path(), Some("deployment:\n  retension: 1d\n")));
    assert!(message.contains("retension") && message.contains("workload.yaml:2"), "{message}");
    assert_eq!(names(None), ["two"]);
    assert_eq!(names(Some("")), [""; 0]);
    assert_eq!(names(None), [""; 0]);
}

#[test]
fn a_taken_port_is_named() {
    let (dir, other_dir) = (tempdir().unwrap(), tempdir().unwrap());
    let server = Server::start(&mut serve(dir.path(), None));
    let message = refusal(serve(other_dir.path(), None).args(["--listen", &server.address]));
    assert!(message.contains(&format!("cannot listen on {}", server.address)), "{message}");
    assert!(!other_dir.path().join("data").exists());
}

#[test]
fn a_signal_lets_open_requests_finish() {
    let dir = tempdir().unwrap();
    for (secs, signal) in [(0, Signal::TERM), (1, Signal::INT)] {
        let server = Server::start(&mut serve(dir.path(), None));
        let sample = body(&[("m", &[], &[(secs, 1.0)])]);
        let (mut open, _) = server.begin_write(sample.len());
        server.signal(signal);
        std::thread::sleep(std::time::Duration::from_millis(100));
        open.write_all(&sample).unwrap();
        assert_eq!(next_status(&open), 204);
        assert!(server.wait().success());
    }
    let server = Server::start(&mut serve(dir.path(), None));
    assert_eq!(server.instant("count_over_time(m[1m])", 1).values(), [2.0]);
}

#[test]
fn a_stalled_client_cannot_hold_up_shutdown() {
    let dir = tempdir().unwrap();
    let server = Server::start(&mut serve(dir.path(), None));
    let mut stalled = TcpStream::connect(&server.address).unwrap();
    stalled.write_all(b"GET / HTTP/1.1\r\nHost: local").unwrap();
    server.write(&[("m", &[], &[(0, 1.0)])]);
    assert!(server.stop().success());
}
