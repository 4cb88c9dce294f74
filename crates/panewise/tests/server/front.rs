//! In front of an origin, which here is a standalone Panewise with a token.

use std::path::Path;
use std::process::Command;

use rustix::process::Signal;
use tempfile::TempDir;

use crate::harness::{Reply, Server, body, eventually, refusal, serve, unix};

const WORKLOAD: &str = "queries: [{name: a, promql: 'sum(m)', every: 15s, range: 10m, step: 15s}]";
const OURS: (&str, &str) = ("authorization", "Bearer origin-secret");

fn origin(dir: &Path) -> Server {
    std::fs::create_dir(dir.join("origin")).unwrap();
    let origin = Server::start(serve(&dir.join("origin"), None).args(["--token", "origin-secret"]));
    let samples: Vec<_> = (0..40).map(|scrape| (scrape * 15, scrape as f64)).collect();
    let headers =
        [OURS, ("content-type", "application/x-protobuf"), ("content-encoding", "snappy")];
    let written = origin.send("POST", "/api/v1/write", &headers, &body(&[("m", &[], &samples)]));
    assert_eq!(written.unwrap().status, 204);
    origin
}

fn front(dir: &Path, origin: &Server) -> Command {
    std::fs::write(
        dir.join("headers"),
        "\u{feff}# Ours\r\nAuthorization: Bearer origin-secret\r\n\r\n",
    )
    .unwrap();
    let mut command = serve(dir, Some(WORKLOAD));
    command
        .args(["--prometheus", &origin.address, "--origin-header-file"])
        .arg(dir.join("headers"));
    command
}

fn ask(server: &Server, headers: &[(&str, &str)], more: &str) -> Reply {
    let target = format!(
        "/api/v1/query_range?query=sum(m)&start={}&end={}&step=15{more}",
        unix(0),
        unix(600)
    );
    server.send("GET", &target, headers, b"").unwrap()
}

#[test]
fn views_answer_only_those_who_ask_as_the_fills_did() {
    let dir = TempDir::new().unwrap();
    let origin = origin(dir.path());
    let front = Server::start(&mut front(dir.path(), &origin));
    let expected = ask(&origin, &[OURS], "").text;
    eventually(|| {
        let reply = ask(&front, &[OURS, ("x-panel-id", "4"), ("fromalert", "false")], "");
        assert_eq!(reply.text, expected);
        reply.header("x-panewise-route") == "summary"
            && !reply.header("x-panewise-as-of").is_empty()
    });

    for headers in
        [&[][..], &[("authorization", "Bearer other")], &[OURS, ("connection", "authorization")]]
    {
        let reply = ask(&front, headers, "");
        assert_eq!((reply.status, reply.header("x-panewise-route")), (401, "origin"));
    }
    let others = [
        ("cookie", "a=b"),
        ("x-scope-orgid", "b"),
        ("fromalert", "true"),
        ("x-panewise-bypass", "1"),
    ];
    let replies = others.map(|other| ask(&front, &[OURS, other], ""));
    for reply in replies.iter().chain([&ask(&front, &[OURS], "&dedup=false")]) {
        assert_eq!((&reply.text, reply.header("x-panewise-route")), (&expected, "origin"));
    }
}

#[test]
fn the_token_stands_for_the_origins_credentials() {
    let dir = TempDir::new().unwrap();
    let origin = origin(dir.path());
    let front = Server::start(front(dir.path(), &origin).args(["--token", "front-secret"]));
    assert_eq!(ask(&front, &[OURS], "").status, 401);
    let token = [("authorization", "Bearer front-secret")];
    assert_eq!(front.send("GET", "/api/v1/labels", &token, b"").unwrap().status, 200);
    let stripping = [token[0], ("connection", "authorization")];
    assert_eq!(front.send("GET", "/api/v1/labels", &stripping, b"").unwrap().status, 200);
    eventually(|| ask(&front, &token, "").header("x-panewise-route") == "summary");
}

#[test]
fn a_shadow_compares_answers_and_returns_the_origins() {
    let dir = TempDir::new().unwrap();
    let origin = origin(dir.path());
    let front = Server::start(front(dir.path(), &origin).arg("--shadow"));
    eventually(|| {
        assert_eq!(ask(&front, &[OURS], "").header("x-panewise-route"), "origin");
        !front.get("/metrics", &[]).text.contains("\npanewise_origin_audits_total 0\n")
    });
    assert!(front.get("/metrics", &[]).text.contains("\npanewise_origin_mismatches_total 0\n"));
}

#[test]
fn it_forwards_without_a_data_directory_and_says_when_the_origin_is_gone() {
    let dir = TempDir::new().unwrap();
    let origin = origin(dir.path());
    std::fs::write(dir.path().join("data"), "not a directory").unwrap();
    let front = Server::start(&mut front(dir.path(), &origin));
    assert_eq!(ask(&front, &[OURS], "").text, ask(&origin, &[OURS], "").text);
    drop(origin);
    let reply = ask(&front, &[OURS], "");
    assert!(reply.status == 503 && reply.text.contains("cannot be reached"), "{reply:?}");
    assert!(front.stop().success());
}

#[test]
fn a_mistake_in_the_flags_is_named_without_their_secrets() {
    let dir = TempDir::new().unwrap();
    for (flags, cause) in [
        (&["--prometheus", "ftp://a:secret@127.0.0.1"][..], "http or https"),
        (&["--prometheus", "127.0.0.1:1", "--origin-header", "Bearer secret"], "`Name: value`"),
        (&["--prometheus", "http://a:secret@127.0.0.1:1,127.0.0.1:2"], "the same credentials"),
    ] {
        let said = refusal(serve(dir.path(), None).args(flags));
        assert!(said.contains(cause) && !said.contains("secret"), "{said}");
    }
}

#[test]
fn an_origin_that_hangs_fails_what_is_forwarded_and_spoils_no_view() {
    let dir = TempDir::new().unwrap();
    let origin = origin(dir.path());
    let front = Server::start(front(dir.path(), &origin).args(["--query-timeout", "1s"]));
    let expected = ask(&origin, &[OURS], "").text;
    eventually(|| ask(&front, &[OURS], "").header("x-panewise-route") == "summary");

    origin.suspend();
    let forwarded = ask(&front, &[OURS], "&dedup=false");
    assert!(
        forwarded.status == 503 && forwarded.text.contains("answered nothing"),
        "{forwarded:?}"
    );
    assert_eq!(ask(&front, &[OURS], "").text, expected);
    origin.signal(Signal::CONT);
    assert_eq!(ask(&front, &[OURS], "&dedup=false").text, expected);
}
