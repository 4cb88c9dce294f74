//! Tokens, and the rules against other sites' pages. Only headers name another site.

use base64::prelude::{BASE64_STANDARD, Engine};
use tempfile::tempdir;

use crate::harness::{Server, body, panewise, refusal, serve};

const TOKEN: &str = "s3cret:word";
const PATHS: [(&str, &str); 5] = [
    ("GET", "/"),
    ("GET", "/api/v1/labels"),
    ("GET", "/panewise/v1/plan"),
    ("GET", "/unknown"),
    ("POST", "/api/v1/write"),
];

/// The status that every path gives, or `None` if none of them turns the request away.
fn refused(server: &Server, headers: &[(&str, &str)]) -> Option<u16> {
    let statuses = PATHS.map(|(method, path)| {
        let status = server.send(method, path, headers, b"").unwrap().status;
        [401, 403].contains(&status).then_some(status)
    });
    assert_eq!(statuses, [statuses[0]; PATHS.len()], "{headers:?}");
    statuses[0]
}

#[test]
fn other_sites_pages_are_refused() {
    let dir = tempdir().unwrap();
    let server = Server::start(&mut serve(dir.path(), None));
    let own_origin = format!("http://{}", server.address);
    for headers in [
        &[][..],
        &[("origin", own_origin.as_str())],
        &[("sec-fetch-site", "same-origin")],
        &[("sec-fetch-site", "none"), ("host", "localhost:9480")],
    ] {
        assert_eq!(refused(&server, headers), None, "{headers:?}");
    }
    for headers in [
        &[("origin", "https://site.invalid")][..],
        &[("origin", "null")],
        &[("origin", "http://localhost:3000"), ("host", "localhost:9480")],
        &[("sec-fetch-site", "cross-site")],
        &[("sec-fetch-site", "same-site")],
        &[("sec-fetch-site", "same-origin"), ("host", "rebound.invalid:9480")],
    ] {
        assert_eq!(refused(&server, headers), Some(403), "{headers:?}");
    }
}

#[test]
fn a_token_is_needed_everywhere_but_on_probes() {
    let dir = tempdir().unwrap();
    let (token_file, log) = (dir.path().join("token"), dir.path().join("log"));
    std::fs::write(&token_file, format!("{TOKEN}\n")).unwrap();
    let mut command = serve(dir.path(), None);
    command.arg("--token-file").arg(token_file).stderr(std::fs::File::create(&log).unwrap());
    let server = Server::start(&mut command);

    let basic = |pair: &str| format!("Basic {}", BASE64_STANDARD.encode(pair));
    let bearer = format!("Bearer {TOKEN}");
    for right in [&bearer, &format!("bearer {TOKEN}"), &basic(&format!("anyone:{TOKEN}"))] {
        assert_eq!(refused(&server, &[("authorization", right), ("host", "name.invalid")]), None);
    }
    for wrong in ["", "Bearer", "Bearer s3cret", &format!("{bearer}s"), TOKEN, &basic(TOKEN)] {
        assert_eq!(refused(&server, &[("authorization", wrong)]), Some(401), "{wrong}");
    }
    let from_a_page = [("authorization", bearer.as_str()), ("sec-fetch-site", "cross-site")];
    assert_eq!(refused(&server, &from_a_page), Some(403));

    let anonymous = server.try_write(&body(&[("m", &[], &[(0, 1.0)])])).unwrap();
    assert!(anonymous.header("www-authenticate").starts_with("Basic"));
    let labels = server.send("GET", "/api/v1/labels", &[("authorization", &bearer)], b"").unwrap();
    assert_eq!(labels.json()["data"], serde_json::json!([]));
    assert_eq!(["/-/ready", "/-/healthy"].map(|path| server.get(path, &[]).status), [200; 2]);
    assert!(server.stop().success());
    assert!(!std::fs::read_to_string(log).unwrap().contains(TOKEN));
}

#[test]
fn the_token_is_never_echoed() {
    let help = panewise("serve").env("PANEWISE_TOKEN", TOKEN).arg("--help").output().unwrap();
    let help = String::from_utf8(help.stdout).unwrap();
    assert!(help.contains("PANEWISE_TOKEN") && !help.contains(TOKEN), "{help}");

    let dir = tempdir().unwrap();
    let message = refusal(serve(dir.path(), None).args(["--token", "two s3cret words"]));
    assert!(message.contains("without spaces") && !message.contains("s3cret"), "{message}");
}
