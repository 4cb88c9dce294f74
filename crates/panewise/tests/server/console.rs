//! What the console is told, and what `/metrics` says. `checks/console.py` drives its pages.

use std::time::Duration;

use panewise::activity::{Activity, Answered, Language, Obstacle, Reads, Via};
use panewise_model::{Steps, Timestamp};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::{Reply, Server, at, serve, unix};

const WORKLOAD: &str = "queries:
  - {name: total, promql: 'sum by (job) (m)', every: 15s, range: 10m, step: 15s}";
const BYPASS: (&str, &str) = ("x-panewise-bypass", "1");

fn loaded() -> (Server, TempDir) {
    let dir = TempDir::new().unwrap();
    let server = Server::start(&mut serve(dir.path(), Some(WORKLOAD)));
    let samples: Vec<_> = (0..=40).map(|scrape| (scrape * 15, scrape as f64)).collect();
    server.write(&[("m", &[("job", "a"), ("zone", "x")], &samples), ("m", &[], &samples)]);
    (server, dir)
}

fn ask(server: &Server, promql: &str, headers: &[(&str, &str)]) -> Reply {
    let promql: String = form_urlencoded::byte_serialize(promql.as_bytes()).collect();
    let (start, end) = (unix(0), unix(600));
    let target = format!("/api/v1/query_range?query={promql}&start={start}&end={end}&step=15");
    server.send("GET", &target, headers, b"").unwrap()
}

fn data(server: &Server, name: &str) -> Value {
    server.get(&format!("/panewise/console/{name}"), &[]).json()
}

fn entry(server: &Server, text: &str) -> Value {
    let all = data(server, "queries");
    let mut found = all.as_array().unwrap().iter().filter(|entry| entry["text"] == text);
    let id = found.next().unwrap()["id"].as_str().unwrap();
    assert!(found.next().is_none());
    data(server, &format!("queries/{id}"))
}

#[test]
fn a_panels_query_has_its_route_its_view_and_a_measured_time_without_it() {
    let (server, _dir) = loaded();
    let panel = [
        ("x-dashboard-uid", "u1"),
        ("x-dashboard-title", "Cota%C3%A7%C3%B5es"),
        ("x-panel-id", "7"),
        ("x-panel-title", "100% <b>"),
    ];
    let raw = ask(&server, "sum by (job) (m)", &[BYPASS, ("x-panewise-console", "1")]);
    assert_eq!(raw.header("x-panewise-route"), "raw");
    for _ in 0..2 {
        assert_eq!(ask(&server, "sum by (job) (m)", &panel).text, raw.text);
    }
    let entry = entry(&server, "sum by (job) (m)");
    let source = json!({"dashboard_uid": "u1", "dashboard": "Cotações", "panel_id": "7", "panel": "100% <b>"});
    assert_eq!((&entry["source"], &entry["route"]), (&source, &json!("summary")));
    assert_eq!((&entry["answers"], &entry["reason"]), (&json!(2), &Value::Null));
    assert!(entry["secs_without_views"].is_f64() && entry["is_estimate"] == false, "{entry}");
    assert_eq!(entry["leaves"][0]["served_by"]["id"], "v1");

    let view = &data(&server, "views")["views"][0];
    let all = json!([[at(0).millis(), at(600).millis()]]);
    assert_eq!((&view["wanted"], &view["complete"], &view["groups"]), (&all, &all, &json!(2)));
    let metrics = server.get("/metrics", &[]).text;
    for line in [
        r#"panewise_queries_total{language="promql",route="summary"} 2"#,
        r#"panewise_queries_total{language="promql",route="raw"} 0"#,
        "panewise_ingested_samples_total 82",
        "panewise_series 2",
    ] {
        assert!(metrics.lines().any(|it| it == line), "{line} is not in {metrics}");
    }
}

#[test]
fn a_query_that_is_not_accelerated_is_told_why() {
    let (server, _dir) = loaded();
    for (promql, headers, reason) in [
        ("sum by (zone) (m)", &[][..], "groups by something that is not among its keys"),
        ("sum(other)", &[], "Learning is off"),
        (r#"count({__name__=~"m.*"})"#, &[], "by a pattern"),
        ("sum by (job) (m)", &[BYPASS], "X-Panewise-Bypass"),
    ] {
        assert_eq!(ask(&server, promql, headers).header("x-panewise-route"), "raw");
        let entry = entry(&server, promql);
        assert!(entry["reason"].as_str().unwrap().contains(reason), "{entry}");
    }
}

#[test]
fn in_front_of_an_origin_another_tenants_query_is_counted_and_not_kept() {
    let ((origin, _dir), dir) = (loaded(), TempDir::new().unwrap());
    let front = Server::start(serve(dir.path(), None).args(["--prometheus", &origin.address]));
    ask(&front, "sum(secret)", &[("x-scope-orgid", "b"), ("x-panel-title", "secret")]);
    front.get("/api/v1/query", &[("query", "sum(secret)"), ("time", "0"), ("tenant", "b")]);
    let entries = data(&front, "queries").to_string();
    assert!(entries.contains("“x-scope-orgid”") && entries.contains("“tenant”"), "{entries}");
    assert!(!entries.contains("secret"), "{entries}");

    let metrics = front.get("/metrics", &[]).text;
    let examples = [
        include_str!("../../../../deploy/monitoring/alerts.yaml"),
        include_str!("../../../../deploy/monitoring/dashboard.json"),
    ];
    let names = regex::Regex::new(r"panewise_\w+").unwrap();
    for name in examples.iter().flat_map(|text| names.find_iter(text)).map(|it| it.as_str()) {
        let is_it = |line: &str| line.split([' ', '{']).next() == Some(name);
        assert!(metrics.lines().any(is_it), "an example names {name}, which is not at /metrics");
    }
    assert!(metrics.contains("\npanewise_origin_up 1\n"));
}

#[cfg(feature = "sql")]
#[test]
fn in_front_of_clickhouse_only_an_aggregations_text_is_kept() {
    let (origin, _dir) = loaded();
    let url = format!("http://{}/clickhouse", origin.address);
    let dir = tempfile::tempdir().unwrap();
    let front = Server::start(
        crate::harness::panewise("serve")
            .args(["--clickhouse", &url, "--data-dir"])
            .arg(dir.path()),
    );
    let count = "SELECT count() FROM t WHERE ts >= now() - INTERVAL 1 DAY";
    for sql in ["CREATE TABLE t (ts DateTime, secret UInt8) ENGINE = MergeTree ORDER BY ts", count]
    {
        let reply = front.send("POST", "/clickhouse/", &[("x-panel-id", "1")], sql.as_bytes());
        assert_eq!(reply.unwrap().status, 200);
    }
    let entry = entry(&front, count);
    assert!(entry["reason"].as_str().unwrap().contains("not repeating"), "{entry}");
    let entries = data(&front, "queries").to_string();
    assert!(entries.contains("no aggregation") && !entries.contains("secret"), "{entries}");
    assert!(data(&front, "overview")["health"]["secs"].is_f64());
}

#[test]
fn the_console_needs_the_token_and_refuses_what_it_cannot_draw() {
    let dir = TempDir::new().unwrap();
    let server = Server::start(serve(dir.path(), None).args(["--token", "secret"]));
    let token = [("authorization", "Bearer secret"), ("content-type", "application/json")];
    for path in ["/", "/metrics", "/panewise/console/main.js", "/panewise/console/queries"] {
        assert_eq!(server.get(path, &[]).status, 401, "{path}");
        let reply = server.send("GET", path, &token, b"").unwrap();
        assert!(reply.header("content-security-policy").starts_with("default-src 'none'"));
        assert_eq!(reply.status, 200, "{path}");
    }
    let chart = |width: u32, end: i64, values: [f64; 2]| {
        let series = [[(0, values[0]), (1, values[1])]];
        json!({"width": width, "height": 100, "start": 0, "end": end, "ticks": [0, i64::MAX], "is_filled": true, "series": series})
    };
    for (name, body, status) in [
        ("chart", chart(400, 1, [f64::MIN, f64::MAX]), 200),
        ("chart", chart(400, i64::MAX, [-1e299, 1e299]), 200),
        ("chart", chart(400, 1, [-1e-300, 1e-300]), 200),
        ("chart", chart(400, 1, [-3.0, -3.0]), 200),
        ("chart", chart(u32::MAX, 1, [0.0, 1.0]), 400),
        ("chart", chart(400, 0, [0.0, 1.0]), 400),
        ("graph", json!({"columns": [0], "edges": []}), 200),
        ("graph", json!({"columns": [0, 1], "edges": [[0, 1], [1, 0]]}), 400),
        ("graph", json!({"columns": [0, 1], "edges": [[0, 2]]}), 400),
        ("graph", json!({"columns": [0, 1, 2, 3], "edges": []}), 400),
        ("graph", json!({"columns": [], "edges": []}), 400),
    ] {
        let path = format!("/panewise/console/{name}");
        let reply = server.send("POST", &path, &token, body.to_string().as_bytes()).unwrap();
        assert_eq!(reply.status, status, "{body}: {}", reply.text);
    }
}

fn answered(text: &str) -> Answered<'_> {
    Answered {
        language: Language::Sql,
        text,
        reads: Reads::NOTHING,
        steps: Steps::at(Timestamp::EPOCH),
        via: Via::Raw,
        took: Duration::from_millis(2),
        error_bound: None,
        obstacle: None,
    }
}

fn note(activity: &Activity, text: &str) {
    activity.note(&answered(text));
}

#[test]
fn requests_whose_texts_are_not_kept_have_their_own_times() {
    let activity = Activity::default();
    for (name, secs) in [("a", 1), ("b", 9)] {
        let (obstacle, took) = (Some(Obstacle::Differs(name.into())), Duration::from_secs(secs));
        activity.note(&Answered { obstacle, took, ..answered("") });
    }
    assert_eq!(activity.entries().len(), 2);
    for (entry, baseline) in activity.entries() {
        assert_eq!(baseline.unwrap().timings.median(), Some(entry.secs));
    }
}

#[test]
fn statements_that_differ_only_in_their_times_are_one_query() {
    let activity = Activity::default();
    for (time, status) in [
        ("1767225600000", 500),
        ("1767225610000", 500),
        ("'2026-01-01T00:00:00.5Z'", 500),
        ("'2026-01-01T00:00:10.25Z'", 500),
        ("1767225600000", 404),
    ] {
        note(&activity, &format!("SELECT 1 FROM t WHERE ts > {time} AND status = {status}"));
    }
    let mut counts = Vec::from_iter(activity.entries().iter().map(|(entry, _)| entry.answers));
    counts.sort_unstable();
    assert_eq!(counts, [1, 2, 2]);
}

#[test]
fn a_flood_of_queries_is_forgotten_and_one_that_repeats_is_not() {
    for (count, padding) in [(10_000, 0), (600, 20_000)] {
        let (activity, padding) = (Activity::default(), "é".repeat(padding));
        (0..2).for_each(|_| note(&activity, "repeating"));
        (0..count).for_each(|number| note(&activity, &format!("{number}{padding}")));
        let entries = activity.entries();
        let texts = Vec::from_iter(entries.iter().map(|(entry, _)| entry.example.text.as_str()));
        assert!(texts.len() <= 4_096 && texts.concat().len() < 5 << 20);
        assert!(texts.contains(&"repeating"));
        assert_eq!(activity.totals().answers.as_flattened().iter().sum::<u64>(), count + 2);
    }
}
