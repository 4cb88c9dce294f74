//! Backups under concurrent writes and checkpoints, and what a restore refuses.

use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::SeqCst};
use std::thread::scope;

use panewise::service::Service;
use panewise_engine::{Backup, Batch, check_directory};
use serde_json::json;
use tempfile::tempdir;

use crate::harness::{Server, at, body, contents, output, panewise, refusal, serve};

const WORKLOAD: &str = "queries: [{name: a, promql: 'sum(sum_over_time(m[1m]))', every: 1m}]";

fn command(name: &str, file: &Path, data: &Path) -> Command {
    let mut command = panewise(name);
    command.arg(file).arg("--data-dir").arg(data);
    command
}

/// Round `n` writes a sample to two series, then two documents.
fn write_round(service: &Service, n: i64) {
    let samples = body(&[("m", &[("s", "a")], &[(n, 1.0)]), ("m", &[("s", "b")], &[(n, 1.0)])]);
    service.engine.write(Batch::from_remote_write(samples).unwrap()).unwrap();
    let body = format!("{{\"index\":{{}}}}\n{{\"n\":{n}}}\n").repeat(2);
    let (method, path, body) = ("POST", "/logs/_bulk", body.as_bytes());
    let request = panewise_elastic::Request { method, path, query: "", body, now: at(0) };
    assert!(service.elastic.handle(&request).body.contains(r#""errors":false"#));
}

#[test]
fn a_backup_is_one_moment_whatever_is_written_or_removed_meanwhile() {
    let dir = tempdir().unwrap();
    let service = Service::open(&dir.path().join("live"), None).unwrap();
    let (acknowledged, is_over) = (AtomicI64::new(1), AtomicBool::new(false));
    write_round(&service, 1);
    let backups = scope(|scope| {
        scope.spawn(|| {
            for round in (2..10_000).take_while(|_| !is_over.load(SeqCst)) {
                write_round(&service, round);
                acknowledged.store(round, SeqCst);
            }
        });
        scope.spawn(|| (0..20).for_each(|_| service.engine.checkpoint().unwrap()));
        let backups = [(); 5].map(|()| {
            let (least, backup) = (acknowledged.load(SeqCst), service.backup());
            let most = acknowledged.load(SeqCst) + 1;
            // It removes files that the backup has yet to send.
            (least..=most, backup, service.engine.checkpoint())
        });
        is_over.store(true, SeqCst);
        backups
    });
    for (rounds, backup, checkpoint) in backups {
        let (restored, mut archive) = (tempdir().unwrap(), Vec::new());
        checkpoint.and(backup).unwrap().write(&mut archive).unwrap();
        Backup::restore(archive.as_slice(), &restored.path().join("data")).unwrap();
        check_directory(&restored.path().join("data")).unwrap();

        let server = Server::start(&mut serve(restored.path(), None));
        let counts = server.instant("count_over_time(m[1d])", 20_000).values();
        let sum = br#"{"size":0,"track_total_hits":true,"aggs":{"n":{"sum":{"field":"n"}}}}"#;
        let found = server.send("POST", "/elastic/logs/_search", &[], sum).unwrap().json();
        let whole = found["hits"]["total"]["value"].as_i64().unwrap() / 2;
        assert!(rounds.contains(&whole), "{whole} is not in {rounds:?}");
        assert_eq!(found["aggregations"]["n"]["value"], json!((whole * (whole + 1)) as f64));
        assert!([[whole as f64; 2], [whole as f64 + 1.0; 2]].iter().any(|it| counts == it));
    }
}

#[test]
fn the_commands_copy_a_running_server_or_a_directory() {
    let dir = tempdir().unwrap();
    let server = Server::start(&mut serve(dir.path(), Some(WORKLOAD)));
    server.write(&[("m", &[], &[(10, 1.0), (60, 2.0)])]);
    let [live, stopped] = ["live.tar", "stopped.tar"].map(|name| dir.path().join(name));
    output(panewise("backup").arg(&live).args(["--url", &server.address]));
    assert!(refusal(&mut command("backup", &stopped, &dir.path().join("data"))).contains("in use"));
    server.write(&[("m", &[], &[(30, 4.0)])]);
    let address = server.address.clone();
    assert!(server.stop().success());
    let before = contents(&dir.path().join("data"));
    output(&mut command("backup", &stopped, &dir.path().join("data")));
    assert_eq!(contents(&dir.path().join("data")), before);
    // A failure leaves the earlier backup.
    refusal(panewise("backup").arg(&live).args(["--url", &format!("ftp://{address}")]));

    for (archive, total) in [(live, 3.0), (stopped, 7.0)] {
        let restored = tempdir().unwrap();
        let mut restore = command("restore", Path::new("-"), &restored.path().join("data"));
        output(restore.stdin(std::fs::File::open(archive).unwrap()));
        let server = Server::start(&mut serve(restored.path(), None));
        assert_eq!(server.get("/panewise/v1/queries/a", &[]).values(), [total]);
    }
}

#[test]
fn only_a_whole_backup_is_restored_and_only_into_an_empty_directory() {
    let dir = tempdir().unwrap();
    let [live, target, file] = ["live", "target", "backup.tar"].map(|name| dir.path().join(name));
    let (service, mut whole) = (Service::open(&live, None).unwrap(), Vec::new());
    write_round(&service, 1);
    service.backup().unwrap().write(&mut whole).unwrap();
    drop(service);

    let end = whole.iter().rposition(|byte| *byte != 0).unwrap();
    let cut = (0..end).step_by(256).map(|length| whole[..length].to_vec());
    let flipped = (0..end).filter(|at| whole[*at] != 0).step_by(7).map(|at| {
        let mut flipped = whole.clone();
        flipped[at] ^= 1;
        flipped
    });
    for bad in cut.chain(flipped) {
        assert!(Backup::verify(bad.as_slice()).is_err());
        assert!(Backup::restore(bad.as_slice(), &target).is_err());
        assert_eq!(Vec::from_iter(contents(&target).into_keys()), ["lock"]);
    }

    std::fs::write(&file, "day,amount\n".repeat(100)).unwrap();
    assert!(refusal(&mut command("restore", &file, &target)).contains("not a backup"));
    std::fs::write(&file, whole).unwrap();
    let before = contents(&live);
    assert!(refusal(&mut command("restore", &file, &live)).contains("is not empty"));
    assert_eq!(contents(&live), before);
    output(&mut command("restore", &file, &target));
}
