//! A reply that continues the last one, against the same query evaluated afresh.

use std::sync::Arc;

use panewise_engine::{Route, Settings};
use panewise_model::{Duration, Grid, Labels, Schedule, Span, Steps, Timestamp};
use panewise_promql::{Query, Spellings, fill_derived_views};
use rand::prelude::*;

use crate::database::{Database, read_back, step_views};
use crate::script::Series;
use crate::value::Value;

const QUERIES: [&str; 10] = [
    "sum by (pod) (m)",
    "-max by (pod) (m offset 20s)",
    "sum by (pod) (count_over_time(m[25s])) > 2",
    "topk(2, sum by (pod) (m))",
    "sum(m * on (pod) group_left n) + time()",
    "sum(m) + scalar(sum(m offset -30s))",
    "sum(m @ end()) - sum(m)",
    "sum_over_time(count(m)[40s:20s])",
    "absent(m{pod=\"3\"})",
    "histogram_quantile(0.5, sum by (le) (m > 5))",
];

#[test]
fn refreshes_equal_fresh_replies_while_series_churn_and_samples_come_late_and_expire() {
    let step = Duration::from_secs(10);
    let queries = QUERIES.map(|text| (text, Arc::new(Query::parse(text).unwrap())));
    let schedule = Schedule::Every(Grid::new(step, Duration::ZERO));
    for (seed, retention) in [(1, 100_000), (2, 500)] {
        let retention = Duration::from_secs(retention);
        let database = Database::with(Settings { retention, ..Database::settings() });
        let views = queries.iter().flat_map(|(_, query)| step_views(query, schedule));
        database.engine.set_views(&Vec::from_iter(views)).unwrap();
        let (random, spellings) = (&mut StdRng::seed_from_u64(seed), Spellings::default());
        let (mut millis, mut from_views) = (0, 0);
        for round in 1..150 {
            spellings.fit_into(if round % 60 == 0 { 0 } else { 1 << 20 });
            millis += *[0, 3_000, 10_000, 10_000, 25_000].choose(random).unwrap();
            let series = (0..random.random_range(0..5)).map(|position| {
                let late = if random.random_ratio(1, 12) { random.random_range(0..250) } else { 0 };
                let time = Timestamp::from_millis(millis - late * 1_000 + round + position * 200);
                let pod = (millis / 200_000 * 2 + random.random_range(0..4)).to_string();
                let name = *["m", "m", "n"].choose(random).unwrap();
                let value = *[0.0, -0.0, 7.0, 0.5, f64::NAN].choose(random).unwrap();
                let labels = Labels::from_pairs([("__name__", name), ("pod", &pod)]);
                (labels, vec![(time, Value::Float(value))])
            });
            database.write(&Vec::from_iter(series));
            database.engine.maintain().unwrap();
            fill_derived_views(&database.engine).unwrap();
            let last = Timestamp::from_secs(millis / 10_000 * 10)
                + step * *[-2, 0, 0, 0, 0, 0, 0, 1].choose(random).unwrap();
            let steps = Steps::between(last - step * random.random_range(20..22), last, step);
            for (text, query) in &queries {
                let kept = spellings.range(text, query, &database.engine, steps).unwrap();
                let fresh = query.range(&database.engine, steps).unwrap();
                let [kept, fresh] = [kept, fresh].map(|reply| read_back(&reply));
                assert_eq!(kept.json, fresh.json, "{text} in round {round}");
                assert_eq!(kept.warnings, fresh.warnings, "{text} in round {round}");
                from_views += usize::from(kept.route == Route::Summary);
            }
        }
        assert!(from_views > 600, "{from_views}");
    }
}

fn sample(pod: usize, time: Timestamp) -> Series {
    let labels = Labels::from_pairs([("__name__", "m"), ("pod", &pod.to_string())]);
    (labels, vec![(time, Value::Float(1.0))])
}

#[test]
fn a_flood_of_new_series_is_refused_as_in_a_fresh_reply() {
    let database = Database::with(Settings { raw_data_retained: false, ..Database::settings() });
    let (query, spellings) = (Arc::new(Query::parse("m").unwrap()), Spellings::default());
    let steps = Steps { first: Timestamp::EPOCH, step: Duration::from_millis(10), count: 11_000 };
    let ask = || spellings.range("m", &query, &database.engine, steps);
    spellings.fit_into(1 << 20);
    database.write(&[sample(0, steps.first)]);
    assert_eq!(ask().unwrap().route, Route::Summary);

    database.write(&Vec::from_iter((1..5_000).map(|pod| sample(pod, steps.last()))));
    let fresh = query.range(&database.engine, steps);
    let [kept, fresh] = [ask(), fresh].map(|reply| reply.err().map(|error| error.to_string()));
    assert_eq!(kept, Some(fresh.unwrap()));
}

#[test]
fn a_watch_tells_of_samples_that_expire_or_are_refused_after_it_was_made() {
    let (at, length) = (Timestamp::from_secs, Duration::from_secs);
    let (retention, lateness) = (length(500), length(60));
    for (secs, unchanged_before) in [(210, at(210)), (50, Timestamp::MIN), (600, Timestamp::MIN)] {
        let settings =
            Settings { retention, lateness, raw_data_retained: false, ..Database::settings() };
        let database = Database::with(settings);
        database.write(&[sample(0, at(0)), sample(1, at(200))]);
        let read = std::iter::once(("m", Span::inclusive(at(0), at(200))));
        let watch = database.engine.watch(read).unwrap();
        assert_eq!(database.try_write(&[sample(0, at(secs))]).is_err(), secs == 50);
        assert_eq!(watch.unchanged_before(), unchanged_before, "{secs}");
    }
}
