//! Crashes and retries lose nothing that was acknowledged, and double nothing.

use std::sync::atomic::{AtomicI64, Ordering};
use std::thread::{scope, sleep};
use std::time::Duration;

use bytes::Bytes;
use rustix::process::Signal;
use tempfile::tempdir;

use crate::harness::{Server, body, serve};

const WRITERS: usize = 3;
const SCRAPE_SECS: i64 = 5;
const PER_MINUTE: i64 = 60 / SCRAPE_SECS;
/// Keeps a writer's samples in the past, however fast the machine.
const MOST_REQUESTS_A_ROUND: i64 = 4_000;

/// Each writer has a metric of its own, so that none is late by another's clock.
fn total(writer: usize) -> String {
    format!("sum(sum_over_time(m{writer}[1m]))")
}

fn workload(raw_data_retained: bool) -> String {
    let queries =
        (0..WRITERS).map(|w| format!("- {{name: q{w}, promql: '{}', every: 1m}}\n", total(w)));
    let deployment = format!("{{raw_data_retained: {raw_data_retained}, lateness: 1m}}");
    format!("deployment: {deployment}\nqueries:\n{}", queries.collect::<String>())
}

/// Request `number`, counted from 1, adds `3 × number` over three series.
fn request(writer: usize, number: i64) -> Bytes {
    let (name, sample) = (format!("m{writer}"), [(number * SCRAPE_SECS, number as f64)]);
    let labels = ["a", "b", "c"].map(|part| [("part", part)]);
    body(&labels.each_ref().map(|labels| (name.as_str(), &labels[..], &sample[..])))
}

fn totals_after(requests: i64) -> Vec<f64> {
    let amounts: Vec<_> = (1..=requests).map(|number| 3.0 * number as f64).collect();
    amounts.chunks(PER_MINUTE as usize).map(|minute| minute.iter().sum()).collect()
}

fn stored_totals(server: &Server, writer: usize, requests: i64) -> Vec<f64> {
    server.range(&total(writer), 60, requests * SCRAPE_SECS + 120, 60).values()
}

/// Writes until the server is gone.
fn write_on(server: &Server, writer: usize, acknowledged: &AtomicI64) {
    let next = acknowledged.load(Ordering::SeqCst) + 1;
    for number in next..next + MOST_REQUESTS_A_ROUND {
        let Ok(reply) = server.try_write(&request(writer, number)) else { return };
        assert_eq!(reply.status, 204, "{}", reply.text);
        acknowledged.store(number, Ordering::SeqCst);
    }
}

fn survives_kills(raw_data_retained: bool) {
    let dir = tempdir().unwrap();
    let acknowledged = [(); WRITERS].map(|()| AtomicI64::new(0));
    let mut server = Server::start(&mut serve(dir.path(), Some(&workload(raw_data_retained))));
    // One round outlasts the first maintenance, and one ends in a checkpoint to replay from.
    let (kill, stop) = (Signal::KILL, Signal::TERM);
    for (millis, signal) in [(300, kill), (1_200, kill), (200, stop), (70, kill), (450, kill)] {
        scope(|scope| {
            for (writer, acknowledged) in acknowledged.iter().enumerate() {
                let server = &server;
                scope.spawn(move || write_on(server, writer, acknowledged));
            }
            sleep(Duration::from_millis(millis));
            server.signal(signal);
        });
        assert_eq!(server.wait().success(), signal == stop);
        server = Server::start(&mut serve(dir.path(), None));

        for (writer, acknowledged) in acknowledged.iter().enumerate() {
            let sure = acknowledged.fetch_add(1, Ordering::SeqCst);
            let stored = stored_totals(&server, writer, sure);
            let whole = [sure, sure + 1].map(totals_after).contains(&stored);
            assert!(whole, "{sure} requests were acknowledged, but the totals are {stored:?}");
            for number in (sure - 3).max(1)..=sure + 1 {
                let reply = server.try_write(&request(writer, number)).unwrap();
                assert_eq!(reply.status, 204, "{}", reply.text);
            }
            assert_eq!(stored_totals(&server, writer, sure), totals_after(sure + 1));
        }
    }
}

#[test]
fn kills_during_writes_with_raw_data() {
    survives_kills(true);
}

#[test]
fn kills_during_writes_without_raw_data() {
    survives_kills(false);
}

#[test]
fn a_repeated_request_counts_once_and_a_changed_value_is_refused() {
    for raw_data_retained in [true, false] {
        let (dir, workload) = (tempdir().unwrap(), workload(raw_data_retained));
        for ends_cleanly in [false, true, false] {
            let server = Server::start(&mut serve(dir.path(), Some(&workload)));
            for _ in 0..2 {
                server.write(&[("m0", &[], &[(30, 1.0), (45, 2.0)])]);
            }
            let changed = server.try_write(&body(&[("m0", &[], &[(45, 7.0)])])).unwrap();
            assert_eq!(changed.status, 400, "{}", changed.text);
            assert_eq!(server.instant(&total(0), 60).values(), [3.0]);
            assert!(!ends_cleanly || server.stop().success());
        }
    }
}

#[test]
fn a_counter_goes_on_across_a_kill() {
    let increase = "sum(increase(m[1m]))";
    for raw_data_retained in [true, false] {
        let workload = format!(
            "deployment: {{raw_data_retained: {raw_data_retained}}}\n\
             queries: [{{name: growth, promql: '{increase}', every: 15s}}]"
        );
        let dir = tempdir().unwrap();
        let server = Server::start(&mut serve(dir.path(), Some(&workload)));
        server.write(&[("m", &[], &[(30, 100.0)])]);
        server.write(&[("m", &[], &[(45, 110.0)])]);
        drop(server);
        let server = Server::start(&mut serve(dir.path(), None));
        server.write(&[("m", &[], &[(60, 120.0)])]);
        // 20 in 30 s, carried back by half a scrape interval.
        assert_eq!(server.instant(increase, 60).values(), [25.0]);
    }
}
