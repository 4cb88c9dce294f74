//! A pair of senders, of which one is stored at any time.

use std::path::Path;
use std::sync::Arc;

use panewise::answer::Answer;
use panewise::ingest::{Intake, Options};
use panewise_engine::{Engine, ManualClock, Settings};
use panewise_model::{Duration, Timestamp};
use panewise_promql::Query;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tempfile::tempdir;

use crate::harness::{Server, at, body, serve};

struct Receiver {
    engine: Engine,
    intake: Intake,
    clock: Arc<ManualClock>,
}

impl Receiver {
    fn open(dir: &Path) -> Self {
        let clock = Arc::new(ManualClock::new(at(0)));
        let engine = Engine::open(dir, Settings::default(), clock.clone()).unwrap();
        let options = Options {
            replica_label: Some("replica".into()),
            cluster_label: "cluster".into(),
            failover_after: Duration::from_secs(30),
        };
        Self { intake: Intake::open(dir, &options).unwrap(), engine, clock }
    }

    /// Replica `a` sends ones, and `b` twos.
    fn send(&self, now: i64, replica: &str, times: impl IntoIterator<Item = i64>) {
        self.clock.set(at(now));
        let value = if replica == "a" { 1.0 } else { 2.0 };
        let samples: Vec<_> = times.into_iter().map(|time| (time, value)).collect();
        let body = body(&[("m", &[("cluster", "eu"), ("replica", replica)], &samples)]);
        assert_eq!(self.intake.version_one(&self.engine, body).unwrap().count(), 0);
    }

    fn stored(&self) -> Vec<(Timestamp, f64)> {
        let mut json = Vec::new();
        let query = Query::parse("m[1d]").unwrap();
        query.instant(&self.engine, at(10_000)).unwrap().write_json(&mut json);
        let series = Vec::from_iter(Answer::from_data(&json).unwrap().0);
        let [(labels, samples)] = series.try_into().unwrap();
        assert_eq!(labels.to_string(), r#"{__name__="m", cluster="eu"}"#);
        samples
    }
}

fn scrapes(times: impl IntoIterator<Item = i64>, value: f64) -> Vec<(Timestamp, f64)> {
    times.into_iter().map(|time| (at(time), value)).collect()
}

#[test]
fn a_failover_leaves_no_gap_and_a_backlog_doubles_nothing() {
    let dir = tempdir().unwrap();
    let receiver = Receiver::open(dir.path());
    for time in (0..200).step_by(10) {
        // One of its shards holds back the sample at 40, and it is cut off after 50.
        if time <= 50 && time != 40 {
            receiver.send(time, "a", [time]);
        }
        receiver.send(time + 3, "b", [time + 3]);
    }
    drop(receiver);
    let receiver = Receiver::open(dir.path());
    receiver.send(200, "a", (40..=200).step_by(10));
    receiver.send(203, "b", [43, 53, 203]);
    let expected = [scrapes((0..=50).step_by(10), 1.0), scrapes((53..=203).step_by(10), 2.0)];
    assert_eq!(receiver.stored(), expected.concat());
}

#[test]
fn a_standby_that_is_first_after_a_restart_does_not_take_over() {
    let dir = tempdir().unwrap();
    Receiver::open(dir.path()).send(10, "a", [0, 10]);
    let receiver = Receiver::open(dir.path());
    receiver.send(500, "b", (3..500).step_by(10));
    receiver.send(501, "a", (20..=500).step_by(10));
    assert_eq!(receiver.stored(), scrapes((0..=500).step_by(10), 1.0));
}

#[test]
fn outages_and_crashes_never_interleave_the_replicas() {
    for seed in 0..4 {
        let (dir, mut random) = (tempdir().unwrap(), StdRng::seed_from_u64(seed));
        let mut receiver = Receiver::open(dir.path());
        // Each with its unsent samples, and the end of its outage.
        let mut senders = [("a", 0, Vec::new(), 0), ("b", 3, Vec::new(), 0)];
        for time in (0..1500).step_by(10) {
            for (replica, phase, queue, cut_until) in &mut senders {
                queue.push(time + *phase);
                if time >= *cut_until {
                    receiver.send(time + *phase, replica, queue.drain(..));
                    if random.random_ratio(1, 12) {
                        *cut_until = time + random.random_range(20..150);
                    }
                }
            }
            if random.random_ratio(1, 40) {
                drop(receiver);
                receiver = Receiver::open(dir.path());
            }
        }
        let stored = receiver.stored();
        let terms: Vec<_> = stored.chunk_by(|a, b| a.1 == b.1).collect();
        assert!(terms.len() > 1, "seed {seed} has no failover");
        assert!(terms.iter().all(|term| term.len() > 1), "seed {seed}: {terms:?}");
        assert!((135..=150 + terms.len()).contains(&stored.len()), "seed {seed}: {}", stored.len());
    }
}

#[test]
fn each_cluster_has_its_own_leader_and_other_series_pass() {
    let dir = tempdir().unwrap();
    let server = Server::start(serve(dir.path(), None).arg("--replica-label=replica"));
    server.write(&[
        ("m", &[("cluster", "eu"), ("replica", "a")], &[(0, 1.0)]),
        ("m", &[("cluster", "us"), ("replica", "b")], &[(0, 2.0)]),
        ("m", &[("cluster", "eu"), ("replica", "b")], &[(1, 10.0)]),
        ("m", &[("cluster", "eu"), ("job", "alone")], &[(0, 4.0)]),
    ]);
    server.write(&[("m", &[("cluster", "us"), ("replica", "a")], &[(1, 20.0)])]);
    assert_eq!(server.instant("sum(sum_over_time(m[1m]))", 1).values(), [7.0]);
}
