//! Awkward series, delivered awkwardly: resets, gaps, stale markers, jitter, odd values, and late
//! and repeated writes.

use std::collections::BTreeMap;

use bytes::Bytes;
use panewise_engine::WriteRequest;
use panewise_model::{Duration, Grid, Labels, METRIC_NAME, Span, Timestamp};
use panewise_summary::{ABSENT as STALE_MARKER, HistogramBuf};
use rand::{Rng, RngExt};

use super::native::{CUSTOM, EXPONENTIAL, Observer};
use super::pick;

pub const COUNTER: &str = "requests_total";
/// Its values are finite and never tie.
pub const GAUGE: &str = "level";
/// Its values tie, and are now and then NaN or infinite.
pub const ODD_GAUGE: &str = "oddity";
pub const HISTOGRAM: &str = "latency_bucket";

const BOUNDS: [&str; 4] = ["0.1", "0.5", "2.5", "+Inf"];
const SEND_INTERVAL: Duration = Duration::from_secs(20);
const MOST_LATE: Duration = Duration::from_mins(15);

enum Value {
    Float(f64),
    Histogram(HistogramBuf),
}

/// Remote-write bodies in the order in which to send them, each with its time of sending.
pub fn requests(span: Span, random: &mut impl Rng) -> Vec<(Timestamp, Bytes)> {
    let sendings = Grid::new(SEND_INTERVAL, Duration::ZERO);
    let mut requests: BTreeMap<Timestamp, WriteRequest> = BTreeMap::new();
    for index in 0..random.random_range(6..12) {
        let instance = format!("i{index}");
        let target = Labels::from_pairs([
            ("instance", instance.as_str()),
            ("job", pick(&["api", "db", "web"], random)),
            ("zone", pick(&["east", "west", ""], random)),
        ]);
        let late_chance = pick(&[0.0, 0.02, 0.2], random);
        for (labels, time, value) in samples(&target, span, random) {
            let most_delay = if random.random_bool(late_chance) { MOST_LATE.millis() } else { 0 };
            let delay = Duration::from_millis(random.random_range(0..=most_delay));
            let sent = sendings.point(sendings.next_slot(time + delay));
            let request = requests.entry(sent).or_default();
            match value {
                Value::Float(float) => request.push(&labels, &[(time, float)]),
                Value::Histogram(one) => {
                    request.push_histograms(&labels, &[(time, one.borrowed())])
                }
            }
        }
    }
    let mut bodies = Vec::new();
    for (sent, mut request) in requests {
        let body = request.finish();
        if random.random_bool(0.1) {
            bodies.push((sent + SEND_INTERVAL * random.random_range(0..20), body.clone()));
        }
        bodies.push((sent, body));
    }
    bodies.sort_by_key(|(sent, _)| *sent);
    bodies
}

/// When a target is scraped, and whether it was found gone.
fn scrapes(span: Span, random: &mut impl Rng) -> Vec<(Timestamp, bool)> {
    let interval = Duration::from_secs(pick(&[5, 10, 15, 30], random));
    // Without a phase or jitter, samples fall on the very edges of windows and panes.
    let phase = pick(&[0, random.random_range(0..interval.millis())], random);
    let jitter = pick(&[0, 0, 2, 900], random);
    let mut due = span.start + Duration::from_millis(phase) + interval * pick(&[0, 0, 20], random);
    let mut scrapes = Vec::new();
    while due < span.end {
        let time = due + Duration::from_millis(random.random_range(-jitter..=jitter));
        let is_gap = random.random_bool(0.03);
        scrapes.push((time, is_gap && random.random_bool(0.5)));
        due = due + interval * if is_gap { pick(&[1, 2, 5, 25], random) } else { 1 };
    }
    scrapes
}

fn samples(target: &Labels, span: Span, random: &mut impl Rng) -> Vec<(Labels, Timestamp, Value)> {
    let named = |name| target.with(METRIC_NAME, name);
    let mut counters = ["200", "500"].map(|code| (named(COUNTER).with("code", code), 1_000.0));
    let mut buckets = BOUNDS.map(|bound| (named(HISTOGRAM).with("le", bound), 0.0));
    let mut observers = [EXPONENTIAL, CUSTOM].map(|metric| Observer::new(metric, random));
    let mut samples = Vec::new();
    for (time, is_gone) in scrapes(span, random) {
        let kept = if random.random_bool(0.02) { 0.0 } else { 1.0 };
        for (_, total) in &mut counters {
            *total = *total * kept + f64::from(random.random_range(0..200)) / 4.0;
        }
        let mut within = 0.0;
        for (_, total) in &mut buckets {
            within += f64::from(random.random_range(0..9));
            *total = *total * kept + within;
        }
        let odd = if random.random_bool(0.02) {
            pick(&[f64::NAN, f64::INFINITY, f64::NEG_INFINITY, -0.0], random)
        } else {
            f64::from(random.random_range(-3..8))
        };
        let gauges = [(named(GAUGE), random.random_range(-20.0..100.0)), (named(ODD_GAUGE), odd)];
        for (labels, value) in counters.iter().chain(&buckets).chain(&gauges) {
            samples.push((
                labels.clone(),
                time,
                Value::Float(if is_gone { STALE_MARKER } else { *value }),
            ));
        }
        for observer in &mut observers {
            if kept == 0.0 {
                observer.restart(random);
            }
            let value = if is_gone {
                Value::Float(STALE_MARKER)
            } else {
                Value::Histogram(observer.scrape(random))
            };
            samples.push((named(observer.metric), time, value));
        }
    }
    samples
}
