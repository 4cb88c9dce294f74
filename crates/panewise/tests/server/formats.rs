//! A small data directory with every kind of file: the stored ones must open, and damage is told.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use panewise::ingest::{self, Intake};
use panewise::learn::{Asked, Sighting};
use panewise::service::{Options, Service, WorkloadText};
use panewise_engine::{Backup, ManualClock, Route, WriteRequest};
use panewise_model::{Duration, Labels, Steps, Timestamp};
use panewise_sql::{Dialect, Session};
use panewise_summary::HistogramParts;
use rand::prelude::*;
use serde_json::json;
use tempfile::{TempDir, tempdir};

use crate::harness::{Reply, Server, contents, output, panewise, refusal, seeds, serve};

const FORMAT: u32 = 1;
/// 2025-01-01T00:00:00Z.
const START: Timestamp = Timestamp::from_secs(1_735_689_600);
const PODS: i64 = 40;
const TOTAL: &str = "sum(rate(requests[1m]))";
const LEARNED: &str = "max(max_over_time(requests[5m]))";
const WORKLOAD: &str = "
tables:
  - {name: hits, columns: {ts: timestamptz, region: string, visitor: int64}}
metrics: {statistics: {requests: {series: 10000}}}
queries:
  - {name: total, promql: 'sum(rate(requests[1m]))', every: 1s, range: 1h, step: 1m}
  - name: visitors
    sql: SELECT region, count(*), approx_distinct(visitor), approx_percentile_cont(visitor, 0.5)
      FROM hits WHERE ts >= now() - INTERVAL '1 day' GROUP BY region
    every: 1m
";

fn minute(minute: i64) -> Timestamp {
    START + Duration::from_mins(minute)
}

fn stored_samples() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/formats")
}

/// Each pod counts one request a second, and one histogram gains an observation each 30 s.
fn samples(minutes: std::ops::Range<i64>) -> bytes::Bytes {
    let mut request = WriteRequest::default();
    let times = (minutes.start * 2 + 1..=minutes.end * 2).map(|n| n * 30);
    let points = Vec::from_iter(times.map(|secs| (START + Duration::from_secs(secs), secs as f64)));
    for pod in (0..PODS).map(|pod| pod.to_string()) {
        let labels = [("__name__", "requests"), ("pod", &pod), ("replica", "a")];
        request.push(&Labels::from_pairs(labels), &points);
    }
    for (time, secs) in points {
        let count = secs / 30.0;
        let parts =
            HistogramParts { count, sum: secs, positive: vec![(5, count)], ..Default::default() };
        let histogram = parts.build().unwrap();
        let labels = Labels::from_pairs([("__name__", "latency")]);
        request.push_histograms(&labels, &[(time, histogram.borrowed())]);
    }
    request.finish()
}

/// An hour of data, of which the last ten minutes are only in the log.
fn make_sample() -> Vec<u8> {
    let (dir, clock) = (tempdir().unwrap(), Arc::new(ManualClock::new(minute(60))));
    let workload = WorkloadText { file_name: "sample.yaml".into(), text: WORKLOAD.into() };
    let options = Options { clock: clock.clone(), ..Options::default() };
    let service = Service::open_with(dir.path(), Some(workload), options).unwrap();
    let pair = ingest::Options {
        replica_label: Some("replica".into()),
        cluster_label: "cluster".into(),
        failover_after: Duration::from_secs(30),
    };
    let intake = Intake::open(dir.path(), &pair).unwrap();
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let run = |sql: &str| {
        let session = Session::new(Dialect::Postgres, minute(60));
        runtime.block_on(service.database.execute(sql, &[], &session)).expect(sql);
    };
    let write = |minutes: std::ops::Range<i64>| {
        assert_eq!(
            intake.version_one(&service.engine, samples(minutes.clone())).unwrap().count(),
            0
        );
        let row = |n: i64| format!("('{}', 'r{}', {})", minute(n), n % 2, n % 7);
        run(&format!(
            "INSERT INTO hits VALUES {}",
            Vec::from_iter(minutes.clone().map(row)).join(",")
        ));
        let (path, body) = (format!("/logs/_doc/{}", minutes.end), br#"{"tags":["a","b"]}"#);
        let put =
            panewise_elastic::Request { method: "PUT", path: &path, query: "", body, now: START };
        assert_eq!(service.elastic.handle(&put).status, 201);
    };

    write(0..50);
    run("CREATE TABLE orders (id BIGINT, dt DATE, amount DECIMAL(12, 2))
         WITH (time_column = 'dt', unique_key = 'id, dt', partition = '1 day')");
    run("INSERT INTO orders VALUES (1, '2024-03-11', 1), (2, '2024-03-11', 2),
         (3, '2024-03-12', 4), (4, '2024-03-12', 8), (5, '2024-03-12', 16)");
    run("CREATE MATERIALIZED VIEW sales WITH (refresh = 'manual')
         AS SELECT dt, sum(amount) AS total FROM orders GROUP BY dt");
    for round in 0..4 {
        let steps = Steps::between(START, minute(60), Duration::from_mins(1));
        let (query, took) = (Asked::Promql(LEARNED), std::time::Duration::from_secs(1));
        service.observe(Sighting { query, steps, took, route: Route::Raw });
        clock.set(minute(61 + round));
        service.learn().unwrap();
    }
    service.engine.maintain().and_then(|()| service.engine.checkpoint()).unwrap();
    run("DELETE FROM orders WHERE id = 4");
    service.engine.checkpoint().unwrap();
    run("UPDATE orders SET amount = 32 WHERE id = 1");
    write(50..60);

    let mut archive = Vec::new();
    service.backup().unwrap().write(&mut archive).unwrap();
    archive
}

fn restored(archive: &[u8]) -> TempDir {
    let dir = tempdir().unwrap();
    Backup::restore(archive, &dir.path().join("data")).unwrap();
    dir
}

fn launch(dir: &TempDir) -> Server {
    Server::launch(serve(dir.path(), None).env_remove("PANEWISE_NO_LEARNING"))
}

/// Each answer must be right, or a report of damage. Returns how many were the latter.
fn failed_answers(server: &Server) -> usize {
    let mut failed = 0;
    let mut intact = |reply: Reply| {
        assert!(reply.status == 200 || reply.text.contains("damaged"), "{}", reply.text);
        failed += usize::from(reply.status != 200);
        Some(reply).filter(|reply| reply.status == 200)
    };
    let [first, last] = [2, 60].map(|n| minute(n).to_string());
    for (query, expected) in [
        (TOTAL, vec![PODS as f64; 59]),
        ("sum(requests offset 1m)", Vec::from_iter((1..60).map(|n| (PODS * n * 60) as f64))),
        ("histogram_count(latency)", Vec::from_iter((2..=60).map(|n| (n * 2) as f64))),
    ] {
        let params = [("query", query), ("start", &first), ("end", &last), ("step", "60")];
        if let Some(reply) = intact(server.get("/api/v1/query_range", &params)) {
            assert_eq!(reply.values(), expected, "{query}");
        }
    }
    for (sql, expected) in [
        ("SELECT count(*), sum(visitor) FROM hits", json!([[60, 174]])),
        (
            "SELECT region, count(*), approx_distinct(visitor) FROM hits
             WHERE ts >= '2025-01-01T00:00:00Z' GROUP BY region ORDER BY region",
            json!([["r0", 30, 7], ["r1", 30, 7]]),
        ),
        (
            "SELECT id, amount::int FROM orders ORDER BY id",
            json!([[1, 32], [2, 2], [3, 4], [5, 16]]),
        ),
        ("SELECT total::int FROM sales ORDER BY dt", json!([[3], [28]])),
    ] {
        let reply = server.send("POST", "/panewise/v1/sql", &[], sql.as_bytes()).unwrap();
        if let Some(reply) = intact(reply) {
            assert_eq!(reply.json()["rows"], expected, "{sql}");
        }
    }
    for id in [50, 60] {
        if let Some(reply) = intact(server.get(&format!("/elastic/logs/_doc/{id}"), &[])) {
            assert_eq!(reply.json()["_source"], json!({"tags": ["a", "b"]}));
        }
    }
    failed
}

fn assert_whole(archive: &[u8]) {
    let dir = restored(archive);
    output(panewise("check").arg("--data-dir").arg(dir.path().join("data")));
    let server = launch(&dir);
    assert_eq!(failed_answers(&server), 0);
    assert!(server.get("/panewise/v1/workload", &[]).text.contains(LEARNED));
    let sql = |sql: &str| server.send("POST", "/panewise/v1/sql", &[], sql.as_bytes()).unwrap();
    assert_eq!(sql("REFRESH MATERIALIZED VIEW sales").status, 200);
    assert_eq!(sql("SELECT total::int FROM sales ORDER BY dt").json()["rows"], json!([[34], [20]]));
}

/// A released format's sample is never written again: a change of format takes the next number.
#[test]
#[ignore = "it writes into the source tree"]
fn write_the_stored_sample() {
    let archive = make_sample();
    assert_whole(&archive);
    std::fs::create_dir_all(stored_samples()).unwrap();
    std::fs::write(stored_samples().join(format!("{FORMAT}.tar")), archive).unwrap();
}

#[test]
fn the_stored_sample_of_every_format_opens() {
    println!(
        "If the format was meant to change: cargo test --test server -- --ignored write_the_stored"
    );
    for format in 1..=FORMAT {
        assert_whole(&std::fs::read(stored_samples().join(format!("{format}.tar"))).unwrap());
    }
}

#[test]
fn a_flipped_byte_in_any_file_is_reported_and_never_a_wrong_answer() {
    let archive = make_sample();
    let files = contents(&restored(&archive).path().join("data"));
    for kind in ["manifest", ".log", ".pack", ".parquet", ".yaml", ".bin"] {
        assert!(files.keys().any(|name| name.ends_with(kind)), "{kind}");
    }
    let files = files.iter().filter(|(_, intact)| !intact.is_empty());
    for (seed, (name, intact)) in seeds().flat_map(|seed| files.clone().map(move |it| (seed, it))) {
        let (dir, mut random) = (restored(&archive), StdRng::seed_from_u64(seed));
        let (data, mut damaged) = (dir.path().join("data"), intact.clone());
        // The log's last record cannot be told from a torn one.
        let reach = if name.ends_with(".log") { intact.len() / 2 } else { intact.len() };
        damaged[random.random_range(0..reach)] ^= 1 << random.random_range(0..8);
        std::fs::write(data.join(name), damaged).unwrap();
        let before = contents(&data);

        let checked = panewise("check").arg("--data-dir").arg(&data).output().unwrap();
        assert_eq!(contents(&data), before);
        let server = launch(&dir);
        if server.address.is_empty() {
            let said = refusal(&mut serve(dir.path(), None)).replace(' ', "");
            assert!(!checked.status.success() && said.contains(name), "{name}: {said}");
            assert_eq!(contents(&data), before);
        } else {
            assert!(
                [".pack", ".parquet", ".bin"].iter().any(|kind| name.ends_with(kind)),
                "{name}"
            );
            // A pack may have bytes that nothing refers to any more.
            let is_unused = failed_answers(&server) == 0 && name.ends_with(".pack");
            assert!(!checked.status.success() || is_unused, "{name}");
        }
    }
}

#[test]
fn a_newer_or_incomplete_directory_is_left_untouched() {
    let archive = make_sample();
    let origin_dir = tempdir().unwrap();
    let origin = Server::start(&mut serve(origin_dir.path(), None));
    origin.write(&[("m", &[], &[(0, 1.0)])]);
    let newer = format!("has format {}", FORMAT + 1);
    for (removed, cause) in [
        (&["lock"][..], newer.as_str()),
        (&["manifest", ".log"], "no manifest"),
        (&[".log"], "is missing"),
        (&[".parquet"], "No such file"),
    ] {
        let dir = restored(&archive);
        let data = dir.path().join("data");
        for (name, mut bytes) in contents(&data) {
            if removed.iter().any(|kind| name.ends_with(kind)) {
                std::fs::remove_file(data.join(name)).unwrap();
            } else if name == "manifest" && cause == newer {
                bytes[8] += 1;
                std::fs::write(data.join(name), bytes).unwrap();
            }
        }
        let before = contents(&data);
        let said = refusal(&mut serve(dir.path(), None));
        assert!(said.contains(cause), "{said}");

        let log = dir.path().join("log");
        let mut front = serve(dir.path(), Some(""));
        front.args(["--prometheus", &origin.address]).stderr(std::fs::File::create(&log).unwrap());
        let front = Server::start(&mut front);
        assert_eq!(front.instant("m", 0).values(), [1.0]);
        assert!(front.stop().success());
        assert!(std::fs::read_to_string(log).unwrap().contains(cause));
        assert_eq!(contents(&data), before);
    }
}
