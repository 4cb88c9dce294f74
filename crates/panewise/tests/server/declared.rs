//! Declared queries, fetched by name and through the Prometheus API.

use panewise::answer::TOLERANCE;
use panewise_model::Timestamp;
use tempfile::tempdir;

use crate::harness::{Reply, Server, at, serve};

const RATE: &str = "sum by (job) (rate(m[1m]))";
const SUM: &str = "sum by (job) (sum_over_time(m[1m]))";
const DECLARED: [(&str, &str, i64); 4] =
    [("rate10", RATE, 10), ("rate15", RATE, 15), ("sum10", SUM, 10), ("sum15", SUM, 15)];

fn by_name(server: &Server, name: &str) -> (Timestamp, Reply) {
    let reply = server.get(&format!("/panewise/v1/queries/{name}"), &[]);
    assert_eq!(reply.json()["name"], name, "{}", reply.text);
    (Timestamp::from_millis((reply.json()["time"].as_f64().unwrap() * 1e3).round() as i64), reply)
}

fn scrape(server: &Server, secs: i64) {
    let resetting = ((secs * secs) % 9_973) as f64;
    server.write(&[
        ("m", &[("job", "a"), ("instance", "1")], &[(secs, secs as f64)]),
        ("m", &[("job", "a"), ("instance", "2")], &[(secs - 2, resetting)]),
        ("m", &[("job", "b"), ("instance", "3")], &[(secs, 2.0)]),
    ]);
}

fn readers_on_two_grids_are_exact(raw_data_retained: bool) {
    let queries = DECLARED.map(|(name, promql, every)| {
        format!("- {{name: {name}, promql: '{promql}', every: {every}s}}\n")
    });
    let deployment = format!("{{raw_data_retained: {raw_data_retained}, lateness: 1m}}");
    let workload = format!("deployment: {deployment}\nqueries:\n{}", queries.concat());
    let (dir, plain_dir) = (tempdir().unwrap(), tempdir().unwrap());
    let server = Server::start(&mut serve(dir.path(), Some(&workload)));
    let plain = Server::start(&mut serve(plain_dir.path(), None));

    for secs in (5..=200).step_by(5).chain((220..=7_200).step_by(20)) {
        scrape(&server, secs);
        scrape(&plain, secs);
        for (name, promql, every) in DECLARED.into_iter().filter(|_| !(300..7_100).contains(&secs))
        {
            let (time, reply) = by_name(&server, name);
            let due = secs - secs % every;
            assert_eq!(time, at(due), "{name}");
            reply.answer().compare(&plain.instant(promql, due).answer(), TOLERANCE).unwrap();
            assert_eq!(reply.header("x-panewise-route"), "summary");
        }
    }
    assert_eq!(by_name(&server, "sum10").1.values()[1], 6.0);

    assert!(server.stop().success());
    let server = Server::start(&mut serve(dir.path(), None));
    for (_, promql, every) in DECLARED {
        let [found, expected] = [&server, &plain].map(|s| s.range(promql, 0, 7_200, every));
        found.answer().compare(&expected.answer(), TOLERANCE).unwrap();
    }
    let off_every_grid = server.instant(SUM, 123);
    if raw_data_retained {
        assert_eq!(off_every_grid.values(), plain.instant(SUM, 123).values());
    } else {
        assert_eq!(off_every_grid.status, 422, "{}", off_every_grid.text);
    }
}

#[test]
fn readers_on_two_grids_are_exact_with_raw_data() {
    readers_on_two_grids_are_exact(true);
}

#[test]
fn readers_on_two_grids_are_exact_without_raw_data() {
    readers_on_two_grids_are_exact(false);
}

#[test]
fn evaluations_follow_the_phase_and_the_newest_source() {
    let workload = "
queries:
  - {name: graph, promql: sum(m), every: 10s, phase: 7s, range: 2m, step: 1m}
  - {name: both, promql: sum(m) + sum(n), every: 10s}
  - {name: once, promql: sum(m)}
";
    let dir = tempdir().unwrap();
    let server = Server::start(&mut serve(dir.path(), Some(workload)));
    let (time, reply) = by_name(&server, "graph");
    assert!(time > at(47 * 3_600) && reply.values().is_empty(), "the wall clock stands in");

    server.write(&[("m", &[], &[(60, 1.0), (120, 2.0), (180, 3.0), (213, 4.0)])]);
    server.write(&[("n", &[], &[(255, 10.0)])]);
    let (time, reply) = by_name(&server, "graph");
    let points = reply.answer().0.into_values().next().unwrap();
    assert_eq!((time, points), (at(207), vec![(at(67), 1.0), (at(127), 2.0), (at(187), 3.0)]));
    for (name, secs, value) in [("both", 250, None), ("once", 213, Some(4.0))] {
        let (time, reply) = by_name(&server, name);
        assert_eq!((time, reply.values().pop()), (at(secs), value));
    }
    let unknown = server.get("/panewise/v1/queries/other", &[]);
    assert_eq!((unknown.status, unknown.json()["errorType"].as_str()), (404, Some("not_found")));
}

#[test]
fn a_running_server_learns_and_reloads() {
    let dir = tempdir().unwrap();
    let server = Server::start(serve(dir.path(), Some("")).env_remove("PANEWISE_NO_LEARNING"));
    let samples = Vec::from_iter((0..2000).map(|secs| (secs, secs as f64)));
    for pod in 0..40 {
        server.write(&[("m", &[("pod", &pod.to_string())], &samples)]);
    }
    let eventually = |holds: &dyn Fn() -> bool| {
        let pause = |_: &i32| std::thread::sleep(std::time::Duration::from_millis(100));
        assert!((0..300).inspect(pause).any(|_| holds()));
    };
    // It sorts half a million values.
    let heavy = || server.range("max(quantile_over_time(0.9, m[30m]))", 1800, 1995, 15);
    let expected = heavy().values();
    eventually(&|| heavy().header("x-panewise-route") == "summary");
    assert_eq!(heavy().values(), expected);

    let exported = server.get("/panewise/v1/workload", &[]).text;
    let name = exported.split_whitespace().find(|word| word.starts_with("learned-")).unwrap();
    std::fs::write(dir.path().join("workload.yaml"), &exported).unwrap();
    eventually(&|| server.get(&format!("/panewise/v1/queries/{name}"), &[]).status == 200);
    assert_eq!(server.get("/panewise/v1/workload", &[]).text, exported);
}
