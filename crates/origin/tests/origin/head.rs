//! What the origin writes here answers only where it is proven to equal the origin's own samples.

use std::sync::{Arc, Mutex};

use panewise_engine::{Batch, WriteRequest};
use panewise_model::{Duration, Labels, Timestamp};
use panewise_origin::Sent;
use panewise_promql::Query;
use panewise_summary::ABSENT;
use tempfile::TempDir;

use crate::rig::{Rig, START, json};

#[derive(Default)]
struct Queue(Mutex<Vec<(Labels, Timestamp, f64)>>);

impl Sent for Queue {
    fn lag(&self) -> Duration {
        Duration::from_secs(1)
    }

    fn take(&self, external: &Labels, cut: Timestamp) -> Vec<Batch> {
        let mut request = WriteRequest::default();
        for (labels, time, value) in self.0.lock().unwrap().extract_if(.., |it| it.1 <= cut) {
            request.push(&labels.retain(|name| external.get(name).is_empty()), &[(time, value)]);
        }
        vec![Batch::from_remote_write(request.finish()).unwrap()]
    }
}

struct Sending {
    rig: Rig,
    queue: Arc<Queue>,
    _dir: TempDir,
}

impl Sending {
    async fn new() -> Self {
        let (rig, queue, dir) =
            (Rig::new().await, Arc::new(Queue::default()), TempDir::new().unwrap());
        rig.front.keep_head(queue.clone(), dir.path().join("head"));
        Self { rig, queue, _dir: dir }
    }

    /// The origin gets all of the last ten minutes' samples, and the head those that `is_sent`.
    fn scrape(
        &self,
        label: (&str, &str),
        value: impl Fn(i64) -> f64,
        is_sent: impl Fn(i64) -> bool,
    ) {
        let (labels, scrapes) = ([("__name__", "m"), label], (-600..0).step_by(15));
        self.rig.origin.write(&labels, scrapes.clone().map(|secs| (secs, value(secs))));
        self.send(label, scrapes.filter(|secs| is_sent(*secs)).map(|secs| (secs, value(secs))));
    }

    fn send(&self, label: (&str, &str), points: impl Iterator<Item = (i64, f64)>) {
        let labels = Labels::from_pairs([("__name__", "m"), label]);
        let samples =
            points.map(|(secs, value)| (labels.clone(), START + Duration::from_secs(secs), value));
        self.queue.0.lock().unwrap().extend(samples);
    }

    /// Asks each second. Says whether the last answer came from the head; all such equal the origin's.
    async fn serves(&self, text: &str, secs: i64) -> bool {
        let (query, mut served) = (Query::parse(text).unwrap(), false);
        for _ in 0..secs {
            self.rig.wait(1).await;
            let answer = self.rig.front.answer_instant(text, &query, self.rig.now());
            self.rig.front.note_spared_time(text, std::time::Duration::from_secs(600));
            served = answer.is_some();
            if let Some((reply, as_of)) = answer {
                assert_eq!(json(&reply), self.rig.origin.instant(text, self.rig.now()));
                assert!(self.rig.now() - as_of <= Duration::from_secs(10));
            }
        }
        served
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_shard_that_runs_three_minutes_behind_never_shows() {
    let sending = Sending::new().await;
    sending.scrape(("s", "a"), |_| 1.0, |_| true);
    sending.scrape(("s", "b"), |_| 1.0, |secs| secs < -180);
    assert!(!sending.serves("sum(last_over_time(m[2m]))", 20).await);
    sending.send(("s", "b"), (-180..0).step_by(15).map(|secs| (secs, 1.0)));
    assert!(sending.serves("sum(last_over_time(m[2m]))", 30).await);
}

#[tokio::test(flavor = "multi_thread")]
async fn skipped_samples_keep_only_the_windows_that_hold_them_from_the_head() {
    for (query, is_served) in [("count_over_time(m[5m])", false), ("count_over_time(m[1m])", true)]
    {
        let sending = Sending::new().await;
        sending.scrape(("s", "a"), |_| 1.0, |secs| !(-240..-200).contains(&secs));
        assert_eq!(sending.serves(query, 20).await, is_served);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stale_marker_that_is_still_on_its_way_is_missed() {
    for is_sent in [false, true] {
        let sending = Sending::new().await;
        sending.scrape(("s", "a"), |_| 1.0, |_| true);
        sending.scrape(
            ("s", "b"),
            |secs| if secs == -15 { ABSENT } else { 1.0 },
            |secs| is_sent || secs < -15,
        );
        assert_eq!(sending.serves("sum(m)", 20).await, is_sent);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stale_marker_that_was_skipped_before_its_series_came_back_is_missed() {
    let (sending, is_down) = (Sending::new().await, |secs: i64| (-240..-120).contains(&secs));
    sending.scrape(("s", "a"), |_| 1.0, |_| true);
    sending.scrape(
        ("s", "b"),
        |secs| if is_down(secs) { ABSENT } else { 1.0 },
        |secs| !is_down(secs),
    );
    assert!(!sending.serves("sum(m offset 3m)", 20).await);
    // By then it reads a time at which the live series were counted.
    assert!(sending.serves("sum(m offset 30s)", 45).await);
}

#[tokio::test(flavor = "multi_thread")]
async fn features_that_change_answers_keep_the_head_unused() {
    for (features, is_served) in [("exemplar-storage", true), ("a,use-start-timestamps", false)] {
        let sending = Sending::new().await;
        *sending.rig.origin.features.lock().unwrap() = features;
        sending.scrape(("s", "a"), |_| 1.0, |_| true);
        assert_eq!(sending.serves("rate(m[2m])", 20).await, is_served, "{features}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn labels_that_the_sender_may_have_changed_keep_the_head_unused() {
    let renaming = "remote_write: [{write_relabel_configs: [{action: labeldrop}]}]";
    let filtering = "remote_write: [{write_relabel_configs: [{action: drop}]}]";
    let external = |name| format!("global: {{external_labels: {{{name}: a}}}}");
    for (config, is_served) in
        [(renaming, false), (filtering, true), (&external("s"), false), (&external("t"), true)]
    {
        let sending = Sending::new().await;
        *sending.rig.origin.config.lock().unwrap() = config.to_owned();
        sending.scrape(("s", "a"), |_| 1.0, |_| true);
        assert_eq!(sending.serves("m", 20).await, is_served, "{config}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_newest_steps_of_a_panel_come_from_the_head() {
    let (sending, query) = (Sending::new().await, "sum by (s) (rate(m[2m]))");
    sending.scrape(("s", "a"), |secs| (secs + 600) as f64, |_| true);
    sending.rig.plan(&[query], &[]);
    sending.rig.learn(&[query]).await;
    let newest_fetches = || {
        let asked = sending.rig.origin.asked.lock().unwrap();
        asked.iter().filter(|(text, steps)| text == query && steps.last() >= START).count()
    };
    let mut counts = Vec::new();
    for _ in 0..12 {
        sending.rig.wait(5).await;
        assert_eq!(sending.rig.served(query).await, sending.rig.expected(query));
        counts.push(newest_fetches());
    }
    assert_eq!(counts[8], counts[11], "{counts:?}");
}
