//! Writers, readers, backfill and checkpoints at the same time.

use std::sync::atomic::{AtomicBool, Ordering};

use panewise_engine::*;
use panewise_model::*;

use crate::rig::*;

#[test]
fn a_read_sees_whole_batches_and_all_that_was_acknowledged() {
    const ROUNDS: i64 = 150;
    let mut rig = Rig::new(Settings { shards: 3, ..Settings::default() }, &[sum_panes(10)]);
    let (from_view, done) = (sum_over(10_000), AtomicBool::new(false));
    // Its filter is not among the view's keys, so it is read from raw data.
    let from_raw = Aggregation {
        filter: Filter::from_iter([Predicate::Key("name".into(), Test::Differs("?".into()))]),
        ..sum_over(10_000)
    };
    let total = |rig: &Rig| {
        let leaves = [&from_view, &from_raw]
            .map(|aggregation| Leaf { aggregation, steps: Steps::at(at(10_000)) });
        let answers = rig.read(&leaves, &[]).unwrap().answers;
        assert_eq!(answers[0].measures, answers[1].measures);
        answers[0].measures[0].first().map_or(0, |sum| *sum as i64)
    };
    std::thread::scope(|scope| {
        let (rig, total, done) = (&rig, &total, &done);
        scope.spawn(move || {
            for width in [5, 20].into_iter().cycle().take_while(|_| !done.load(Ordering::Relaxed)) {
                rig.set_views(&[sum_panes(width)]).unwrap();
                rig.maintain().unwrap();
            }
        });
        let writers = [0, 1, 2].map(|writer| {
            scope.spawn(move || {
                for round in 1..=ROUNDS {
                    let samples: Vec<_> = (0..7)
                        .map(|n| {
                            (series(&format!("{writer}-{n}")), at(round * (10 + writer * 9)), 1.0)
                        })
                        .collect();
                    rig.write(batch(&samples)).unwrap();
                    let total = total(rig);
                    assert!(total % 7 == 0 && total >= round * 7, "{total} after round {round}");
                }
            })
        });
        let outcomes = writers.map(|writer| writer.join());
        done.store(true, Ordering::Relaxed);
        assert!(outcomes.iter().all(Result::is_ok));
    });
    rig.restart().unwrap();
    assert_eq!(total(&rig), 3 * 7 * ROUNDS);
}
