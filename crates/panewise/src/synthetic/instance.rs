//! One process of a service, with the 101 series that it exposes.

use std::f64::consts::TAU;

use panewise_model::{Duration, Labels, METRIC_NAME};
use rand::{Rng, RngExt};

use super::SCRAPE_INTERVAL;

const SERVICES: usize = 50;
const COUNTED_ROUTES: usize = 10;
const TIMED_ROUTES: usize = 4;
const QUEUED_ROUTES: usize = 12;
/// Each status code with its share of the requests.
const CODES: [(&str, f64); 4] = [("200", 0.93), ("404", 0.05), ("500", 0.015), ("503", 0.005)];
const BOUNDS: [f64; 12] =
    [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, f64::INFINITY];
/// About one instance in eight restarts in an hour.
const RESTART_CHANCE: f64 = 1.0 / 2_000.0;
const SCRAPES_PER_LOAD_CYCLE: f64 = 160.0;
const PAGE_BYTES: f64 = 4096.0;

struct Series {
    labels: Labels,
    /// A gauge's usual level, or a counter's usual growth between two scrapes. For a bucket, the
    /// growth beyond that of the bucket below.
    usual: f64,
    value: f64,
}

pub struct Instance {
    /// How long after the start of each interval it is scraped.
    pub phase: Duration,
    /// Where its service is in the slow swell of its load, in radians.
    tide: f64,
    requests: Vec<Series>,
    buckets: Vec<Series>,
    queues: Vec<Series>,
    memory: Series,
}

impl Instance {
    pub fn new(index: usize, random: &mut impl Rng) -> Self {
        let (instance, service) =
            (format!("host-{index}:8080"), format!("svc-{}", index % SERVICES));
        let series = |name: &str, own: &[(&str, &str)], usual: f64| {
            let shared = [(METRIC_NAME, name), ("instance", &instance), ("service", &service)];
            let labels = Labels::from_pairs(shared.iter().chain(own).copied());
            Series { labels, usual, value: usual }
        };
        let path = |route: usize| format!("/api/route-{route}");
        let busiest = random.random_range(200.0..1_200.0);
        let traffic = |route: usize| busiest / (route + 1) as f64;
        let median_latency = random.random_range(0.02..0.12);

        let mut requests = Vec::new();
        for route in 0..COUNTED_ROUTES {
            for (code, share) in CODES {
                let own = [("route", &*path(route)), ("code", code)];
                requests.push(series("http_requests_total", &own, traffic(route) * share));
            }
        }
        let mut buckets = Vec::new();
        for route in 0..TIMED_ROUTES {
            let mut below = 0.0;
            for bound in BOUNDS {
                // Log-logistic latencies: the long tail of real ones, in a closed form.
                let within = 1.0 / (1.0 + (median_latency / bound).powi(2));
                let le = if bound.is_finite() { format!("{bound:?}") } else { "+Inf".to_owned() };
                let own = [("route", &*path(route)), ("le", &le)];
                let usual = traffic(route) * (within - below);
                buckets.push(series("http_duration_seconds_bucket", &own, usual));
                below = within;
            }
        }
        let queues = (0..QUEUED_ROUTES).map(|route| {
            series("queue_wait_ms", &[("route", &path(route))], random.random_range(2.0..40.0))
        });
        let queues = queues.collect();
        let memory = series("resident_bytes", &[], random.random_range(2e8..9e8));
        let phase = Duration::from_millis(random.random_range(1..=SCRAPE_INTERVAL.millis()));

        let tide = (index % SERVICES) as f64;
        let mut instance = Self { phase, tide, requests, buckets, queues, memory };
        instance.set_uptime(random.random_range(100.0..20_000.0));
        instance
    }

    /// Moves on by one scrape interval.
    pub fn advance(&mut self, random: &mut impl Rng) {
        if random.random_bool(RESTART_CHANCE) {
            self.set_uptime(0.0);
            self.memory.value = self.memory.usual / 3.0;
        }
        self.tide += TAU / SCRAPES_PER_LOAD_CYCLE;
        let load = (1.0 + 0.3 * self.tide.sin()) * random.random_range(0.9..1.1);
        self.count(|usual| arrivals(usual * load, random));
        for queue in &mut self.queues {
            let wait = queue.usual * load * (0.5 * bell(random)).exp();
            queue.value = (wait * 100.0).round() / 100.0;
        }
        let Series { usual, value, labels: _ } = &mut self.memory;
        let drifted = *value + 0.02 * (*usual - *value) + 0.004 * *usual * bell(random);
        *value = (drifted / PAGE_BYTES).round() * PAGE_BYTES;
    }

    pub fn samples(&self) -> impl Iterator<Item = (&Labels, f64)> {
        let all = self.requests.iter().chain(&self.buckets).chain(&self.queues);
        all.chain([&self.memory]).map(|series| (&series.labels, series.value))
    }

    fn set_uptime(&mut self, scrapes: f64) {
        self.requests.iter_mut().chain(&mut self.buckets).for_each(|counter| counter.value = 0.0);
        self.count(|usual| (usual * scrapes).round());
    }

    fn count(&mut self, mut growth: impl FnMut(f64) -> f64) {
        for counter in &mut self.requests {
            counter.value += growth(counter.usual);
        }
        for histogram in self.buckets.chunks_mut(BOUNDS.len()) {
            let mut within = 0.0;
            for bucket in histogram {
                within += growth(bucket.usual);
                bucket.value += within;
            }
        }
    }
}

/// Roughly normal, with mean 0 and variance 1.
fn bell(random: &mut impl Rng) -> f64 {
    2.0 * (random.random::<[f64; 3]>().iter().sum::<f64>() - 1.5)
}

/// A whole number of events, with about the mean and spread of a Poisson count.
fn arrivals(mean: f64, random: &mut impl Rng) -> f64 {
    let spread = if mean < 1.0 { 0.0 } else { mean.sqrt() * bell(random) };
    (mean + spread + random.random::<f64>()).floor().max(0.0)
}
