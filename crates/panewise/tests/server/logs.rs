//! The log as JSON, output that cannot be written, and shell completions.

use std::fs::File;

use serde_json::Value;
use tempfile::tempdir;

use crate::harness::{Server, body, panewise, serve};

fn parsed(log: &[u8]) -> Vec<Value> {
    let lines = str::from_utf8(log).unwrap().lines();
    lines.map(|line| serde_json::from_str(line).expect(line)).collect()
}

#[test]
fn every_line_is_json_and_none_holds_a_secret() {
    let dir = tempdir().unwrap();
    let (mut command, log) = (serve(dir.path(), None), dir.path().join("log"));
    command.args(["--token", "s3cret", "--log-format", "json"]).env("PANEWISE_LOG_LEVEL", "debug");
    let server = Server::start(command.stderr(File::create(&log).unwrap()));
    let token = [("authorization", "Bearer s3cret")];
    server.send("GET", "/api/v1/query?query=1&password=s3cret", &token, b"").unwrap();
    server.get("/api/v1/labels", &[]);

    let second = serve(dir.path(), None).args(["--log-format", "json"]).output().unwrap();
    let [failure] = parsed(&second.stderr).try_into().unwrap();
    assert!(!second.status.success() && failure["level"] == "ERROR");
    assert!(failure["message"].as_str().unwrap().contains("in use by another"), "{failure}");

    assert!(server.stop().success());
    let log = std::fs::read(log).unwrap();
    assert!(!String::from_utf8_lossy(&log).contains("s3cret"));
    let lines = parsed(&log);
    assert!(lines.iter().all(|line| line["timestamp"].is_string()));
    let requests = lines.iter().filter(|line| line["message"] == "request");
    let requests: Vec<_> = requests.map(|it| format!("{} {}", it["path"], it["status"])).collect();
    assert_eq!(requests, [r#""/api/v1/query" 200"#, r#""/api/v1/labels" 401"#]);
}

#[test]
fn a_log_that_cannot_be_written_fails_nothing() {
    let dir = tempdir().unwrap();
    for (secs, format) in [(0, "text"), (1, "json")] {
        let (reader, unread) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = serve(dir.path(), None);
        command.args(["--log-level", "debug", "--log-format", format]).stderr(unread);
        let server = Server::start(&mut command);
        server.write(&[("m", &[], &[(secs, 1.0)])]);
        assert_eq!(server.try_write(&body(&[("m", &[], &[(secs, 2.0)])])).unwrap().status, 400);
        assert!(server.stop().success());
    }
}

#[test]
fn completions_know_the_commands_and_flags() {
    for shell in ["bash", "zsh", "fish"] {
        let script = panewise("completions").arg(shell).output().unwrap().stdout;
        let script = String::from_utf8(script).unwrap();
        assert!(script.contains("restore") && script.contains("read-token-file"), "{shell}");
    }
}
