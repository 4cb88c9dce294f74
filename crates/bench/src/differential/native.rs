//! Random native histograms, and queries of them.
//!
//! They keep clear of what changed after Prometheus 3.5: custom bounds never differ, and counts
//! stay so high that no rate is cut short at zero.

use panewise_summary::{CUSTOM_SCHEMA, HistogramBuf, HistogramParts};
use rand::{Rng, RngExt};

use super::pick;
use super::queries::{ranged, selector};

pub const EXPONENTIAL: &str = "wait_seconds";
pub const CUSTOM: &str = "size_bytes";
/// What the first bucket holds at the start. Each reset takes a little of it.
const HEAD_START: f64 = 1e5;

pub struct Observer {
    pub metric: &'static str,
    parts: HistogramParts,
    head_start: f64,
}

impl Observer {
    pub fn new(metric: &'static str, random: &mut impl Rng) -> Self {
        let mut observer =
            Self { metric, parts: HistogramParts::default(), head_start: HEAD_START };
        observer.restart(random);
        observer
    }

    /// An exponential histogram may come back with other buckets.
    pub fn restart(&mut self, random: &mut impl Rng) {
        self.head_start -= 1_000.0;
        let (count, positive) = (self.head_start, vec![(0, self.head_start)]);
        self.parts = HistogramParts { count, sum: count, positive, ..HistogramParts::default() };
        if self.metric == CUSTOM {
            (self.parts.schema, self.parts.custom_bounds) =
                (CUSTOM_SCHEMA.into(), vec![0.5, 2.0, 7.5]);
        } else {
            self.parts.schema = pick(&[-2, 0, 1, 3, 3, 5, 6, 7, 8], random);
            self.parts.zero_threshold = pick(&[1e-128, 1e-128, 0.0625], random);
        }
    }

    /// Observes some values, with whole weights or halves.
    pub fn scrape(&mut self, random: &mut impl Rng) -> HistogramBuf {
        let parts = &mut self.parts;
        for _ in 0..random.random_range(0..6) {
            let (value, weight) =
                (random.random_range(-2.0..9.0f64), pick(&[1.0, 1.0, 3.0, 0.5], random));
            (parts.count, parts.sum) = (parts.count + weight, parts.sum + value * weight);
            let exponent = (value.abs().log2() * f64::from(parts.schema).exp2()).ceil() as i32;
            let (side, index) = match value {
                _ if self.metric == CUSTOM => (
                    &mut parts.positive,
                    parts.custom_bounds.partition_point(|bound| *bound < value) as i32,
                ),
                _ if value.abs() <= parts.zero_threshold => {
                    parts.zero_count += weight;
                    continue;
                }
                ..0.0 => (&mut parts.negative, exponent),
                _ => (&mut parts.positive, exponent),
            };
            match side.binary_search_by_key(&index, |(index, _)| *index) {
                Ok(position) => side[position].1 += weight,
                Err(position) => side.insert(position, (index, weight)),
            }
        }
        parts.build().expect("a valid histogram")
    }
}

pub fn expression(grouping: &str, random: &mut impl Rng) -> String {
    let metric = pick(&[EXPONENTIAL, EXPONENTIAL, CUSTOM], random);
    let inner = match random.random_range(0..8) {
        0 => selector(metric, "", random),
        1 => ranged(
            pick(&["sum_over_time", "avg_over_time", "last_over_time"], random),
            metric,
            random,
        ),
        2 => {
            // Not `changes`: Prometheus's depends on the empty buckets that its chunks add.
            let function = pick(&["resets", "count_over_time"], random);
            return format!("sum {grouping} ({})", ranged(function, metric, random));
        }
        _ => ranged(pick(&["rate", "rate", "increase", "irate"], random), metric, random),
    };
    let grouped = match pick(&["", "sum", "sum", "sum", "avg"], random) {
        "" => inner,
        operator => format!("{operator} {grouping} ({inner})"),
    };
    match random.random_range(0..8) {
        0 | 1 => format!("histogram_quantile({}, {grouped})", pick(&["0.113", "0.9371"], random)),
        2 => format!("histogram_fraction(0.7, 3.3, {grouped})"),
        3 => format!("histogram_{}({grouped})", pick(&["count", "sum", "avg"], random)),
        4 => format!("histogram_stddev({grouped}) or count({grouped}) or max({grouped})"),
        5 => format!("{grouped} * 3 + {grouped} / 2"),
        _ => grouped,
    }
}
