//! Crashes, damage, retention and the memory budget.

use std::fs;

use panewise_engine::*;
use panewise_model::*;

use crate::rig::*;

#[test]
fn a_directory_has_one_owner() {
    let rig = Rig::new(Settings::default(), &[]);
    let second = Engine::open(rig.directory.path(), rig.settings, rig.clock.clone());
    assert!(matches!(second, Err(StorageError::Locked(_))));
}

#[test]
fn a_torn_last_record_is_dropped_at_any_length() {
    let mut rig = Rig::new(Settings::default(), &[sum_panes(60)]);
    rig.put("a", 10, 1.0).unwrap();
    let log = rig.files("log").pop().unwrap();
    let acknowledged = fs::read(&log).unwrap().len();
    rig.put("a", 20, 2.0).unwrap();
    let whole = fs::read(&log).unwrap();
    for length in (acknowledged..whole.len()).step_by(7) {
        rig.crash();
        fs::write(&log, &whole[..length]).unwrap();
        rig.restart().unwrap();
        rig.put("a", 30, 4.0).unwrap();
        rig.restart().unwrap();
        assert_eq!(rig.sum(60, 60).unwrap().0, Some(5.0));
    }
}

#[test]
fn a_flipped_byte_is_an_error_and_never_a_wrong_answer() {
    let mut rig = Rig::new(Settings::default(), &[sum_panes(60)]);
    rig.put_ones("a", 0, 6_000);
    rig.checkpoint().unwrap();
    rig.put_ones("a", 6_000, 7_000);
    let mut files = [rig.files("pack"), rig.files("log")].concat();
    files.push(rig.directory.path().join("manifest"));
    for file in files {
        rig.crash();
        let intact = fs::read(&file).unwrap();
        let mut damaged = intact.clone();
        damaged[intact.len() / 3] ^= 1;
        fs::write(&file, damaged).unwrap();
        let mut noticed = rig.restart().is_err();
        for (window, time) in [
            (60, 60),
            (30, 30),
            (60, 3_000),
            (6_000, 6_000),
            (1_000, 7_000),
            (3_600, 3_600),
            (600, 600),
        ] {
            match (!noticed).then(|| rig.sum(window, time)) {
                Some(Ok((sum, _))) => assert_eq!(sum, Some(window as f64 / 10.0)),
                _ => noticed = true,
            }
        }
        assert!(noticed, "{}", file.display());
        rig.crash();
        fs::write(&file, intact).unwrap();
    }
}

#[test]
fn a_view_added_later_is_backfilled() {
    let rig = Rig::new(Settings::default(), &[]);
    rig.put_ones("a", 0, 20_000);
    assert_eq!(rig.sum(18_000, 18_000).unwrap(), (Some(1_800.0), Route::Raw));
    rig.set_views(&[sum_panes(10)]).unwrap();
    rig.maintain().unwrap();
    assert_eq!(rig.sum(18_000, 18_000).unwrap(), (Some(1_800.0), Route::Summary));
    assert_eq!(rig.sum(18_000, 18_005).unwrap(), (Some(1_800.0), Route::Mixed));
}

#[test]
fn views_spill_under_the_memory_budget() {
    let budget = 200_000;
    let view = View { keys: Keys::Series, ..sum_panes(10) };
    let rig = Rig::new(Settings { memory_budget: budget as u64, ..Settings::default() }, &[view]);
    let names: Vec<_> = (0..10).map(|name| series(&name.to_string())).collect();
    for minutes in 0..50 {
        let times = (1..=60).map(|tick| at(minutes * 600 + tick * 10));
        let samples: Vec<_> = names
            .iter()
            .flat_map(|labels| times.clone().map(|time| (labels.clone(), time, 1.0)))
            .collect();
        rig.write(batch(&samples)).unwrap();
    }
    assert!(rig.usage().memory_bytes > budget * 4);
    rig.maintain().unwrap();
    assert!(rig.usage().memory_bytes <= budget);
    assert_eq!(rig.sum(20, 50).unwrap(), (Some(20.0), Route::Summary));
}
