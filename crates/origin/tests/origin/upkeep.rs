//! Freshness, failures, and what upkeep may cost the origin.

use std::sync::Arc;

use panewise_engine::Route;
use panewise_model::{Duration, Grid, Steps};
use panewise_origin::{Asked, Zoom};
use panewise_promql::Query;

use crate::rig::{Health, Rig, START, StandIn, json};

const SUM: &str = "sum(m)";

fn scrapes(from_secs: i64, to_secs: i64, value: f64) -> impl Iterator<Item = (i64, f64)> {
    (from_secs..=to_secs).step_by(15).map(move |secs| (secs, value))
}

async fn serving(query: &str) -> Rig {
    let rig = Rig::new().await;
    rig.origin.write(&[("__name__", "m"), ("s", "a")], scrapes(-900, 900, 1.0));
    rig.plan(&[query], &[]);
    rig.learn(&[query]).await;
    assert_eq!(rig.served(query).await, rig.expected(query));
    rig
}

/// A viewer goes on asking meanwhile, and is never forwarded.
async fn watch(rig: &Rig, query: &str, secs: i64) {
    for _ in 0..secs / 5 {
        rig.wait(5).await;
        assert!(rig.served(query).await.is_some());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn new_data_shows_within_ten_seconds() {
    let rig = serving(SUM).await;
    rig.origin.write(&[("__name__", "m"), ("s", "b")], scrapes(-30, 0, 1.0));
    assert_ne!(rig.served(SUM).await, rig.expected(SUM));
    watch(&rig, SUM, 10).await;
    assert_eq!(rig.served(SUM).await, rig.expected(SUM));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_shard_that_runs_three_minutes_behind_is_found_by_the_recheck() {
    let rig = serving(SUM).await;
    rig.origin.write(&[("__name__", "m"), ("s", "b")], scrapes(-900, -180, 1.0));
    watch(&rig, SUM, 60).await;
    let served = rig.served(SUM).await;
    assert_eq!(served, rig.expected(SUM));
    assert!(!served.unwrap().contains(r#""1""#));
}

#[tokio::test(flavor = "multi_thread")]
async fn samples_that_a_sender_skipped_are_counted_once_the_origin_has_them() {
    let query = "count_over_time(n[5m])";
    let (rig, labels) = (serving(query).await, [("__name__", "n")]);
    let (skipped, sent): (Vec<_>, Vec<_>) =
        scrapes(-285, -150, 1.0).partition(|(secs, _)| (-240..-200).contains(secs));
    for (samples, count) in [(sent, "7"), (skipped, "10")] {
        rig.origin.write(&labels, samples.into_iter());
        watch(&rig, query, 60).await;
        assert!(rig.served(query).await.unwrap().contains(&format!(r#"[1800000000,"{count}"]"#)));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_failed_or_partial_fetch_leaves_its_range_missing() {
    for health in [Health::Down, Health::Partial] {
        let rig = serving(SUM).await;
        *rig.origin.health.lock().unwrap() = health;
        let before = rig.origin.ranges();
        rig.wait(25).await;
        assert_eq!(rig.ask(SUM, true).await, None);
        assert!(rig.origin.ranges() - before <= 6, "it must back off");
        *rig.origin.health.lock().unwrap() = Health::Well;
        rig.wait(20).await;
        assert_eq!(rig.served(SUM).await, rig.expected(SUM));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_request_fetches_a_stale_tail_itself() {
    let rig = serving(SUM).await;
    rig.skip(30);
    assert_eq!(rig.served(SUM).await, None);
    assert_eq!(rig.ask(SUM, true).await, rig.expected(SUM).map(|json| (json, Route::Mixed)));
    rig.skip(61);
    assert_eq!(rig.ask(SUM, true).await, None);
}

#[tokio::test(flavor = "multi_thread")]
async fn upkeep_stops_with_the_viewers_and_never_starts_for_an_occasional_one() {
    let rig = serving(SUM).await;
    rig.wait(50).await;
    let before = rig.origin.ranges();
    rig.wait(300).await;
    for _ in 0..5 {
        assert_eq!(rig.ask(SUM, true).await, None);
        rig.wait(90).await;
    }
    assert_eq!(rig.origin.ranges(), before);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_mismatch_withdraws_the_range() {
    let rig = serving(SUM).await;
    let query = Arc::new(Query::parse(SUM).unwrap());
    let asked = Asked { text: SUM, query: &query, steps: rig.steps() };
    assert!(rig.front.answer(&asked, false).await.unwrap().wants_audit);
    rig.front.note_audit(&asked, true);
    assert!(!rig.front.answer(&asked, false).await.unwrap().wants_audit);
    rig.front.note_audit(&asked, false);
    assert_eq!(rig.served(SUM).await, None);
    rig.wait(1).await;
    assert!(rig.front.answer(&asked, false).await.unwrap().wants_audit);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_values_of_two_replicas_never_mix() {
    let ((first, first_url), (second, second_url)) =
        (StandIn::start().await, StandIn::start().await);
    first.write(&[("__name__", "m")], scrapes(-900, 900, 1.0));
    second.write(&[("__name__", "m")], scrapes(-893, 900, 2.0));
    let rig = Rig::before(Arc::clone(&first), vec![first_url, second_url]);
    rig.plan(&[SUM], &[]);
    rig.learn(&[SUM]).await;
    assert_eq!((rig.served(SUM).await, second.ranges()), (rig.expected(SUM), 0));

    *first.health.lock().unwrap() = Health::Down;
    let head = axum::http::Request::get("/api/v1/query").body(()).unwrap().into_parts().0;
    let payload = panewise_origin::Payload::Repeatable(Default::default());
    assert_eq!(rig.front.upstream.forward(&head, payload).await.unwrap().response.status(), 200);
    assert_eq!(rig.served(SUM).await, None);
    *first.health.lock().unwrap() = Health::Well;
    rig.wait(2).await;
    assert_eq!(rig.served(SUM).await, Some(second.answer(SUM, rig.steps())));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_zoom_of_a_busy_panel_fetches_only_its_last_hours() {
    let rig = serving(SUM).await;
    rig.origin.write(&[("__name__", "m"), ("s", "old")], scrapes(-30_000, -900, 2.0));
    let query = Arc::new(Query::parse(SUM).unwrap());
    let (grid, range) =
        (Grid::new(Duration::from_mins(2), Duration::ZERO), Duration::from_mins(8 * 60));
    let zoom = Zoom { text: SUM.into(), query: Arc::clone(&query), grid, range };
    rig.front.note_zooms(&Asked { text: SUM, query: &query, steps: rig.steps() }, vec![zoom]);
    let zoomed = async || {
        let last = grid.floor(rig.steps().last());
        let steps = Steps::between(last - range, last, grid.step());
        let pinned = rig.front.answer(&Asked { text: SUM, query: &query, steps }, true).await?;
        Some((json(&pinned.evaluate().unwrap()), rig.origin.answer(SUM, steps)))
    };
    assert_eq!(zoomed().await, None);
    for _ in 0..20 {
        for _viewer in 0..4 {
            rig.served(SUM).await.unwrap();
        }
        rig.wait(1).await;
    }
    let (found, expected) = zoomed().await.unwrap();
    assert_eq!(found, expected);
}

#[tokio::test(flavor = "multi_thread")]
async fn history_is_fetched_again_only_where_its_samples_have_changed() {
    let (rig, query) = (Rig::new().await, "sum(increase(m[1m]))");
    let counter = |from, to| (from..=to).step_by(15).map(|secs: i64| (secs, (secs + 900) as f64));
    rig.origin.write(&[("__name__", "m"), ("s", "a")], counter(-900, 900));
    // Only steps with samples take time.
    rig.set_cost(|_, steps| {
        Duration::from_millis(5)
            * steps.times().filter(|time| *time > START - Duration::from_mins(15)).count() as i64
    });
    rig.plan(&[query], &[]);
    rig.learn(&[query]).await;
    let parsed = Arc::new(Query::parse(query).unwrap());
    let (grid, range) = (rig.steps().grid(), Duration::from_mins(180));
    let zoom = Zoom { text: query.into(), query: Arc::clone(&parsed), grid, range };
    rig.front.note_zooms(&Asked { text: query, query: &parsed, steps: rig.steps() }, vec![zoom]);
    let fetches_of = |secs| {
        let (time, asked) = (START + Duration::from_secs(secs), rig.origin.asked.lock().unwrap());
        let holds = |steps: &Steps| (steps.first..=steps.last()).contains(&time);
        asked.iter().filter(|(text, steps)| text.contains("increase") && holds(steps)).count()
    };
    watch(&rig, query, 130).await;
    assert_eq!((fetches_of(-300), fetches_of(-9_000)), (1, 1));

    // Their sum is zero.
    rig.origin.write(&[("__name__", "m"), ("s", "late")], [(-310, -1.0), (-305, 1.0)].into_iter());
    assert_ne!(rig.served(query).await, rig.expected(query));
    watch(&rig, query, 60).await;
    assert_eq!(rig.served(query).await, rig.expected(query));
    assert_eq!((fetches_of(-300), fetches_of(-405)), (2, 1));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_query_is_recorded_alone_where_a_view_of_all_values_does_not_pay() {
    let (query, lifted) = (r#"sum(m{s="a"})"#, "sum by (s) (m)");
    let rig = Rig { origin_time: std::time::Duration::from_millis(50), ..Rig::new().await };
    rig.set_cost(|text, _| Duration::from_secs(if text.contains("by (s)") { 5 } else { 0 }));
    rig.origin.write(&[("__name__", "m"), ("s", "a")], scrapes(-900, 900, 1.0));
    rig.plan(&[query], &[]);
    rig.learn(&[query]).await;
    let lifted_fetches =
        || rig.origin.asked.lock().unwrap().iter().filter(|it| it.0 == lifted).count();
    watch(&rig, query, 20).await;
    let before = lifted_fetches();
    watch(&rig, query, 90).await;
    assert_eq!(rig.served(query).await, rig.expected(query));
    assert!(before > 0 && lifted_fetches() == before);
}
