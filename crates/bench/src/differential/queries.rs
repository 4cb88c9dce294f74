//! Random queries, their schedules, and the times at which they are really asked.
//!
//! None depends on a tie or on the last bit of a sum, where Prometheus itself has no one answer.

use panewise_model::{Duration, Grid, Span, Steps};
use rand::{Rng, RngExt};

use super::series::{COUNTER, GAUGE, HISTOGRAM, ODD_GAUGE};
use super::{native, pick};

const WINDOWS: &[&str] = &["20s", "30s", "1m", "1m", "2m15s", "5m", "10m"];
const MATCHERS: &[&str] = &[
    r#"job="api""#,
    r#"job!="db""#,
    r#"job=~"api|web""#,
    r#"zone="""#,
    r#"zone!="east""#,
    r#"zone=~".+""#,
    r#"instance!~"i[0-2]""#,
];
const GROUPINGS: &[&str] = &[
    "",
    "by (job)",
    "by (job)",
    "by (zone)",
    "by (job, zone)",
    "by (code)",
    "without (instance)",
    "without (instance, zone, code)",
];
const OPERATORS: &[&str] =
    &["sum", "sum", "sum", "avg", "min", "max", "count", "group", "stddev", "stdvar"];
const OVER_TIME: &[&str] =
    &["sum", "avg", "min", "max", "count", "last", "present", "stddev", "stdvar"];
const QUANTILES: &[&str] = &["0", "0.37", "0.5", "0.99", "1"];

pub struct Declared {
    pub promql: String,
    schedule: Grid,
    is_range: bool,
}

impl Declared {
    pub fn random(random: &mut impl Rng) -> Self {
        let every = Duration::from_secs(pick(&[5, 10, 15, 15, 30, 60], random));
        let phase = Duration::from_secs(pick(&[0, 0, 0, 5, 7], random));
        let schedule = Grid::new(every, phase);
        Self { promql: expression(random), schedule, is_range: random.random_bool(0.5) }
    }

    /// Instant and range requests around `data`, each with whether it keeps to the schedule.
    pub fn random_requests(&self, data: Span, random: &mut impl Rng) -> [(Steps, bool); 5] {
        let length = data.length().millis();
        let mut any_time = || data.start + Duration::from_millis(random.random_range(0..length));
        let [a, b, c, d] = [(); 4].map(|()| any_time());
        let on_schedule = |time| self.schedule.floor(time);
        let step = self.schedule.step();
        let odd_step = Duration::from_millis(random.random_range(7_000..90_000));
        [
            (Steps::at(on_schedule(a)), true),
            (Steps::at(on_schedule(data.end)), true),
            (Steps::between(on_schedule(b), data.end, step * pick(&[1, 1, 4], random)), true),
            (Steps::at(c), false),
            (Steps::between(d, data.end + Duration::from_mins(7), odd_step), false),
        ]
    }
}

pub fn workload(declared: &[Declared], random: &mut impl Rng) -> String {
    let lateness = pick(&["1m", "10m"], random);
    let mut text = format!("deployment: {{lateness: {lateness}}}\nqueries:\n");
    for (index, Declared { promql, schedule, is_range }) in declared.iter().enumerate() {
        let (every, phase) = (schedule.step(), schedule.phase());
        let range = if *is_range { format!(", range: 30m, step: {every}") } else { String::new() };
        let schedule = format!("every: {every}, phase: {phase}{range}");
        text += &format!("- {{name: q{index}, promql: '{promql}', {schedule}}}\n");
    }
    text
}

fn expression(random: &mut impl Rng) -> String {
    let grouping = pick(GROUPINGS, random);
    match random.random_range(0..15) {
        0 => per_series(random),
        1 => {
            let [left, right] = [(); 2].map(|()| aggregated(grouping, random));
            format!("{left} {} {right}", pick(&["*", "and", "or", "unless"], random))
        }
        2 => {
            let [part, whole] = [(); 2].map(|()| ranged("rate", COUNTER, random));
            format!("sum by (job, code) ({part}) / on (job) group_left sum by (job) ({whole})")
        }
        3 => {
            let operation = pick(&["> 1.2345", "<= bool 7.6543", "* 8", "+ 0.5"], random);
            format!("{} {operation}", aggregated(grouping, random))
        }
        4 => {
            let rates = ranged(pick(&["rate", "increase"], random), HISTOGRAM, random);
            let keys = pick(&["le", "le, job", "zone, le"], random);
            format!("histogram_quantile(0.937123, sum by ({keys}) ({rates}))")
        }
        5 => {
            let levels = ranged("avg_over_time", GAUGE, random);
            let operator = pick(&["topk", "bottomk"], random);
            format!("{operator}(2, sum by (job, zone) ({levels}))")
        }
        6 => format!("max by (job) ({})", aggregated("by (job, zone)", random)),
        7..=9 => native::expression(grouping, random),
        _ => aggregated(grouping, random),
    }
}

fn aggregated(grouping: &str, random: &mut impl Rng) -> String {
    let inner = per_series(random);
    if random.random_bool(0.1) {
        format!("quantile {grouping} ({}, {inner})", pick(QUANTILES, random))
    } else {
        format!("{} {grouping} ({inner})", pick(OPERATORS, random))
    }
}

fn per_series(random: &mut impl Rng) -> String {
    let metric = pick(&[COUNTER, GAUGE, GAUGE, ODD_GAUGE], random);
    match random.random_range(0..10) {
        0 | 1 => selector(metric, "", random),
        2..=4 => ranged(pick(&["rate", "rate", "increase", "irate"], random), COUNTER, random),
        5 => ranged(pick(&["delta", "rate"], random), metric, random),
        6 => {
            let samples = range_selector(metric, random);
            format!("quantile_over_time({}, {samples})", pick(QUANTILES, random))
        }
        _ => ranged(&format!("{}_over_time", pick(OVER_TIME, random)), metric, random),
    }
}

pub fn ranged(function: &str, metric: &str, random: &mut impl Rng) -> String {
    format!("{function}({})", range_selector(metric, random))
}

fn range_selector(metric: &str, random: &mut impl Rng) -> String {
    selector(metric, &format!("[{}]", pick(WINDOWS, random)), random)
}

pub fn selector(metric: &str, window: &str, random: &mut impl Rng) -> String {
    let matchers: Vec<_> =
        (0..pick(&[0, 0, 1, 1, 2], random)).map(|_| pick(MATCHERS, random)).collect();
    let offset = pick(&["", "", "", "", " offset 1m", " offset 37s", " offset -30s"], random);
    format!("{metric}{{{}}}{window}{offset}", matchers.join(", "))
}
