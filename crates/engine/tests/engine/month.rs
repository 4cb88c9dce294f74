//! A month on a clock that the test moves, in which every pod lives for six hours.

use panewise_engine::*;
use panewise_model::*;

use crate::rig::*;

const DAY: i64 = 86_400;
const ROUND: i64 = 3 * 3_600;
const SCRAPE: i64 = 120;
const PODS: i64 = 24;

#[test]
fn memory_stays_within_its_budget_and_the_disk_within_the_retention() {
    let (memory_budget, retention) = (1_500_000, secs(3 * DAY));
    let settings = Settings { memory_budget, retention, shards: 2, ..Settings::default() };
    let rig =
        Rig::new(settings, &[View { keys: Keys::Series, ..sum_panes(SCRAPE) }, sum_panes(3_600)]);
    let mut usages = Vec::new();
    for round in 0..30 * DAY / ROUND {
        let times = (1..=ROUND / SCRAPE).map(|scrape| at(round * ROUND + scrape * SCRAPE));
        let pods = (0..PODS).map(|pod| series(&(round * PODS / 2 + pod).to_string()));
        let samples = pods.flat_map(|pod| times.clone().map(move |time| (pod.clone(), time, 1.0)));
        let now = (round + 1) * ROUND;
        rig.clock.set(at(10_000_000 + now));
        rig.write(batch(&Vec::from_iter(samples))).unwrap();
        rig.maintain().unwrap();
        usages.push(rig.usage());
        let window = now.min(2 * DAY);
        assert_eq!(rig.sum(window, now).unwrap().0, Some((PODS * window / SCRAPE) as f64));
    }
    assert!(usages.iter().all(|usage| usage.memory_bytes as u64 <= memory_budget), "{usages:?}");
    let rounds = |days: i64| (days * DAY / ROUND) as usize;
    let full = usages[rounds(3)];
    assert!(full.disk_bytes > memory_budget, "nothing had to leave the memory: {full:?}");
    for usage in &usages[rounds(3)..] {
        assert!(usage.disk_bytes < full.disk_bytes * 2, "{usage:?} against {full:?}");
        assert!(usage.series <= full.series * 3 / 2, "{usage:?} against {full:?}");
    }
}
