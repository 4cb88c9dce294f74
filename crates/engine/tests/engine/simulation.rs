//! Random series, views, writes, restarts and queries, always equal to plain evaluation.

use std::collections::BTreeMap;

use panewise_engine::*;
use panewise_model::*;
use panewise_summary::{ABSENT, is_absent};
use rand::prelude::*;

use crate::plain::{self, Data};
use crate::rig::{Rig, at, batch, secs, sum_over, sum_panes};

type Sample = (Labels, Timestamp, f64);

fn pick<T: Clone>(random: &mut StdRng, options: &[T]) -> T {
    options.choose(random).unwrap().clone()
}

/// Samples in the order of their arrival: with resets, gaps, stale markers, jitter, stragglers and repeats.
fn arrivals(random: &mut StdRng, length: i64, most_delay: i64) -> Vec<Sample> {
    let mut arrivals = Vec::new();
    for number in 0..random.random_range(1..12) {
        let [a, b] = [["", "x", "y"], ["", "p", "q"]].map(|values| pick(random, &values));
        let labels = Labels::from_pairs([
            (METRIC_NAME, "m"),
            ("a", a),
            ("b", b),
            ("n", &number.to_string()),
        ]);
        let (interval, jitter) = (pick(random, &[5, 10, 15]), pick(random, &[1, 900]));
        let mut life = [0, length];
        if random.random_bool(0.5) {
            life = life.map(|_| random.random_range(0..length / 5) * 5);
            life.sort();
        }
        let (mut time, mut value) = (life[0], 0.0);
        while time < life[1] {
            time +=
                if random.random_bool(0.02) { random.random_range(4..100) * 5 } else { interval };
            value = if random.random_bool(0.05) { 0.0 } else { value }
                + f64::from(random.random_range(0..80)) / 4.0;
            let stamp = at(time) + Duration::from_millis(random.random_range(0..jitter));
            let sample =
                (labels.clone(), stamp, if random.random_bool(0.03) { ABSENT } else { value });
            for _ in 0..if random.random_bool(0.05) { 2 } else { 1 } {
                let delay =
                    if random.random_bool(0.1) { random.random_range(0..most_delay) } else { 0 };
                arrivals.push((time + delay, sample.clone()));
            }
        }
    }
    arrivals.sort_by_key(|(arrival, _)| *arrival);
    arrivals.into_iter().map(|(_, sample)| sample).collect()
}

fn random_filter(random: &mut StdRng) -> Filter {
    let pattern = |text| Pattern::new(text).unwrap();
    let tests = [
        ("a", Test::Equals("x".into())),
        ("a", Test::Differs("x".into())),
        ("b", Test::Equals(String::new())),
        ("b", Test::Differs(String::new())),
        ("b", Test::Matches(pattern("p|"))),
        ("n", Test::Mismatches(pattern("[1-3]"))),
        ("n", Test::Matches(pattern("[0-6]"))),
    ];
    let chosen = tests.into_iter().filter(|_| random.random_bool(0.12));
    chosen.map(|(key, test)| Predicate::Key(key.into(), test)).collect()
}

/// An aggregation, the step of its readers, and a view that is meant to serve it.
fn random_reader(random: &mut StdRng) -> (Aggregation, i64, View) {
    use {SeriesFunction::*, Statistic::*};
    let statistics =
        [Count, Sum, Avg, Min, Max, Variance, Quantile(0.9.into()), Quantile(0.4.into())];
    let over_time = OverTime(pick(random, &statistics));
    let per_series = pick(
        random,
        &[None, Some(Latest), Some(Last), Some(Rate), Some(Increase), Some(Delta), Some(over_time)],
    );
    let keys = pick(
        random,
        &[Keys::by([]), Keys::by(["a"]), Keys::by(["a", "b"]), Keys::without(["n"]), Keys::Series],
    );
    let statistic = if keys == Keys::Series && per_series.is_some() {
        Value
    } else {
        pick(random, &statistics)
    };
    let (step, window) = (pick(random, &[10, 15, 60]), pick(random, &[30, 60, 300, 900]));
    let aggregation = Aggregation {
        source: Source::Metric("m".into()),
        filter: random_filter(random),
        window: Window::trailing(secs(window), secs(pick(random, &[0, 0, 60, -60]))),
        bucket: None,
        per_series,
        keys,
        measures: vec![statistic.into()],
    };

    let (mut filter, mut keys) = (aggregation.filter.clone(), aggregation.keys.clone());
    if random.random_bool(0.5) {
        keys = keys.union(&Keys::by(filter.tests().map(|(key, _)| key.as_str()).chain(["b"])));
        filter = Filter::default();
    }
    let pane_state = per_series.map_or(Some(statistic.state()), SeriesFunction::pane_state);
    let (layout, kind) = match (pane_state.filter(|_| random.random_bool(0.5)), statistic) {
        (Some(kind), _) => {
            keys = if per_series.is_some() { Keys::Series } else { keys };
            (Layout::Panes { width: secs(step).gcd(secs(window)), closed: Closed::End }, kind)
        }
        (None, statistic) => {
            let kind = match statistic {
                Quantile(q) if keys == aggregation.keys => StateKind::Quantile(q),
                _ if per_series.is_some() && random.random_bool(0.2) => {
                    keys = Keys::Series;
                    StateKind::Value
                }
                _ => statistic.state(),
            };
            (
                Layout::Steps {
                    grid: Grid::new(secs(step), Duration::ZERO),
                    window: secs(window),
                    per_series,
                },
                kind,
            )
        }
    };
    let view = View {
        source: aggregation.source.clone(),
        filter,
        keys,
        layout,
        states: vec![StateKind::Max.into(), kind.into()],
    };
    (aggregation, step, view)
}

/// Compares a reading with plain evaluation. Without raw data, a cell expires only as a whole.
pub fn check(rig: &Rig, data: &Data, leaf: Leaf<'_>, context: &str) -> Result<Route, ReadError> {
    let reading = rig.read(&[leaf], &[])?;
    let Answer { groups, measures, .. } = &reading.answers[0];
    assert!(groups.is_sorted());
    let horizon = rig.source_clock(&leaf.aggregation.source).unwrap() - rig.settings.retention;
    for (step, time) in leaf.steps.times().enumerate() {
        if !rig.settings.raw_data_retained && leaf.aggregation.window.at(time).contains(horizon) {
            continue;
        }
        let expected = plain::evaluate(data, leaf.aggregation, time, horizon);
        let values = groups
            .iter()
            .cloned()
            .zip(measures[0].iter().copied().skip(step).step_by(leaf.steps.count));
        let found: BTreeMap<_, _> = values.filter(|(_, value)| !is_absent(*value)).collect();
        let close = |(a, b): (&f64, &f64)| (a - b).abs() <= 1e-9 * b.abs().max(1.0);
        let equal =
            found.keys().eq(expected.keys()) && found.values().zip(expected.values()).all(close);
        assert!(
            equal,
            "{context}: {} at {time}\nfound {found:?}\nexpected {expected:?}",
            leaf.aggregation
        );
    }
    Ok(reading.route)
}

/// Returns how many declared queries were asked, and how many of them views answered.
fn simulate(seed: u64, raw_data_retained: bool) -> (usize, usize) {
    let random = &mut StdRng::seed_from_u64(seed);
    let settings = Settings {
        raw_data_retained,
        retention: secs(pick(random, &[1_500, 1_000_000])),
        lateness: secs(120),
        memory_budget: pick(random, &[1, 1 << 30]),
        shards: random.random_range(1..4),
    };
    let readers: Vec<_> = (0..6).map(|_| random_reader(random)).collect();
    let mut views: Vec<_> = readers.iter().take(4).map(|(.., view)| view.clone()).collect();
    let mut rig = Rig::new(settings, &views);
    let arrivals = arrivals(random, 4_000, if raw_data_retained { 1_200 } else { 110 });
    let (mut data, mut rest, mut counts) = (Data::new(), arrivals.as_slice(), (0, 0));
    while !rest.is_empty() {
        let most = pick(random, &[5, 40, 300]).min(rest.len());
        let samples = rest.split_off(..random.random_range(1..=most)).unwrap();
        rig.write(batch(samples)).unwrap();
        for (labels, time, value) in samples {
            data.entry(labels.clone()).or_default().insert(*time, *value);
        }
        match random.random_range(0..16) {
            0 => rig.restart().unwrap(),
            1 | 2 => rig.checkpoint().unwrap(),
            3 | 4 => rig.maintain().unwrap(),
            5 => {
                // The first four stay, as their readers expect; the others come and go.
                views.truncate(4);
                views.extend(
                    readers[4..]
                        .iter()
                        .filter(|_| random.random_bool(0.7))
                        .map(|(.., view)| view.clone()),
                );
                rig.set_views(&views).unwrap();
            }
            _ => {}
        }
        if random.random_bool(0.5) {
            continue;
        }
        let position = random.random_range(0..readers.len());
        let (aggregation, step, view) = &readers[position];
        let on_grid = random.random_bool(0.7);
        let newest = rig.source_clock(&aggregation.source).unwrap();
        let end = newest - secs(pick(random, &[-100, 0, 0, 700]));
        let end = if on_grid { Grid::new(secs(*step), Duration::ZERO).floor(end) } else { end };
        let (count, step) = (pick(random, &[1, 1, 12, 45]), secs(step * pick(random, &[1, 1, 7])));
        let steps = Steps::between(end - step * (count - 1), end, step);
        let context = format!("seed {seed}, view {view}");
        match check(&rig, &data, Leaf { aggregation, steps }, &context) {
            Ok(route) if on_grid && position < 4 => {
                counts = (counts.0 + 1, counts.1 + usize::from(route == Route::Summary))
            }
            Ok(_) => {}
            Err(ReadError::Unanswerable { .. })
                if !raw_data_retained && (!on_grid || position >= 4) => {}
            Err(error) => panic!("{context}: {error}"),
        }
    }
    counts
}

fn simulate_seeds(raw_data_retained: bool) -> (usize, usize) {
    let seeds = std::env::var("PANEWISE_TEST_SEEDS").map_or(60, |seeds| seeds.parse().unwrap());
    (0..seeds)
        .map(|seed| simulate(seed, raw_data_retained))
        .fold((0, 0), |sum, one| (sum.0 + one.0, sum.1 + one.1))
}

#[test]
fn views_equal_plain_evaluation() {
    let (asked, from_views) = simulate_seeds(true);
    // The rest reach across the retention's horizon, which is cut from raw data.
    assert!(from_views * 10 > asked * 8, "{from_views} of {asked}");
}

#[test]
fn views_equal_plain_evaluation_without_raw_data() {
    let (asked, from_views) = simulate_seeds(false);
    assert!(asked > 100 && from_views == asked, "{from_views} of {asked}");
}

/// The same reads repeat while groups come and go, as a dashboard's do over pods.
#[test]
fn repeated_reads_follow_groups_that_come_and_go() {
    let view = View {
        keys: Keys::by(["pod", "zone"]),
        layout: Layout::Steps {
            grid: Grid::new(secs(10), secs(0)),
            window: secs(20),
            per_series: None,
        },
        ..sum_panes(10)
    };
    let rig = Rig::new(Settings::default(), &[view]);
    let one_zone = Filter::from_iter([Predicate::Key("zone".into(), Test::Equals("1".into()))]);
    let (mut random, mut data) = (StdRng::seed_from_u64(1), Data::new());
    let mut pods: Vec<u32> = (0..6).collect();
    for time in (10..800).step_by(10) {
        // Names come back, in the same zone or another.
        pods[random.random_range(0..6)] = random.random_range(0..60);
        let samples: Vec<Sample> = (pods.iter().enumerate())
            .map(|(place, pod)| {
                let [place, zone, pod] = [place, place % 3, *pod as usize].map(|n| n.to_string());
                let labels =
                    [(METRIC_NAME, "m"), ("place", &place), ("pod", &pod), ("zone", &zone)];
                (Labels::from_pairs(labels), at(time), random.random_range(0.0..9.0))
            })
            .collect();
        rig.write(batch(&samples)).unwrap();
        for (labels, time, value) in samples {
            data.entry(labels).or_default().insert(time, value);
        }
        for (filter, key) in
            [(Filter::default(), "pod"), (Filter::default(), "zone"), (one_zone.clone(), "pod")]
        {
            let aggregation = Aggregation { filter, keys: Keys::by([key]), ..sum_over(20) };
            let steps = Steps::between(at(time - 50), at(time + 10), secs(10));
            let route = check(&rig, &data, Leaf { aggregation: &aggregation, steps }, key);
            assert_eq!(route.unwrap(), Route::Summary);
        }
    }
}
