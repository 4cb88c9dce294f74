//! A seeded stream of request events, evenly spaced in time.

use std::f64::consts::TAU;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, Float64Array, RecordBatch, StringArray, TimestampMillisecondArray, UInt16Array,
    UInt32Array,
};
use arrow::compute::take;
use arrow::error::ArrowError;
use panewise_model::{Duration, Timestamp};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{Rng, RngExt, SeedableRng};

pub const DAY: Duration = Duration::from_mins(1_440);

/// In ClickHouse's dialect.
pub const CREATE_EVENTS: &str = "CREATE TABLE events (ts DateTime64(3, 'UTC'), \
    region LowCardinality(String), service LowCardinality(String), route LowCardinality(String), \
    status UInt16, user_id UInt32, latency Float64, bytes UInt32) ENGINE = MergeTree ORDER BY ts";

const REGIONS: [&str; 4] = ["us-east", "us-west", "eu-west", "ap-south"];
const SERVICES: u32 = 20;
const ROUTES: u32 = 200;
const USERS: u32 = 1_000_000;

/// The `tables` section of a workload.
pub(super) fn declare_table(rows_a_day: u64) -> String {
    let (rate, regions) = (rows_a_day as f64 / DAY.secs_f64(), REGIONS.len());
    format!(
        "tables:
  - name: events
    columns: {{ts: timestamptz, region: string, service: string, route: string, status: uint16,
              user_id: uint32, latency: float64, bytes: uint32}}
    statistics:
      rows_per_second: {rate}
      distinct: {{region: {regions}, service: {SERVICES}, route: {ROUTES}, user_id: {USERS}}}
"
    )
}

#[derive(Clone)]
pub struct Events {
    start: Timestamp,
    rows_a_day: u64,
    made: u64,
    /// For each route, the Zipf weight of it and of those before it.
    route_weights: Vec<f64>,
    random: Xoshiro256PlusPlus,
}

impl Events {
    pub fn new(seed: u64, rows_a_day: u64, start: Timestamp) -> Self {
        let route_weights = (1..=ROUTES).scan(0.0, |total, rank| {
            *total += 1.0 / f64::from(rank);
            Some(*total)
        });
        let random = Xoshiro256PlusPlus::seed_from_u64(seed);
        Self { start, rows_a_day, made: 0, route_weights: route_weights.collect(), random }
    }

    /// The time of the last row made.
    pub fn newest(&self) -> Timestamp {
        Timestamp::from_millis(self.millis_of(self.made))
    }

    /// How many more rows lie at or before `time`.
    pub fn due_by(&self, time: Timestamp) -> usize {
        let days = (time - self.start).secs_f64() / DAY.secs_f64();
        ((days * self.rows_a_day as f64) as u64).saturating_sub(self.made) as usize
    }

    fn millis_of(&self, row: u64) -> i64 {
        let interval = DAY.millis() as f64 / self.rows_a_day as f64;
        self.start.millis() + (row as f64 * interval) as i64
    }

    pub fn next_batch(&mut self, rows: usize) -> Result<RecordBatch, ArrowError> {
        let times = (1..=rows as u64).map(|row| self.millis_of(self.made + row));
        let ts = TimestampMillisecondArray::from_iter_values(times).with_timezone("UTC");
        self.made += rows as u64;

        let (random, weights) = (&mut self.random, &self.route_weights);
        let all_routes = weights[weights.len() - 1];
        let region = draw(rows, || random.random_range(0..REGIONS.len() as u32));
        let service = draw(rows, || random.random_range(0..SERVICES));
        let route = draw(rows, || {
            let weight = random.random::<f64>() * all_routes;
            weights.partition_point(|before| *before < weight) as u32
        });
        let status = service.values().iter().map(|service| status(*service, random));
        let status = UInt16Array::from_iter_values(status);
        let user_id = draw(rows, || random.random_range(0..USERS));
        let latency = region.values().iter().map(|region| {
            let median = 30.0 + 10.0 * f64::from(*region);
            (median * (0.8 * normal(random)).exp() * 100.0).round() / 100.0
        });
        let latency = Float64Array::from_iter_values(latency);
        let bytes = draw(rows, || random.random_range(200..20_000));

        let columns: [(_, ArrayRef); 8] = [
            ("ts", Arc::new(ts)),
            ("region", name(&region, REGIONS.into_iter())?),
            ("service", name(&service, (0..SERVICES).map(|index| format!("svc-{index}")))?),
            ("route", name(&route, (0..ROUTES).map(|index| format!("/api/r{index}")))?),
            ("status", Arc::new(status)),
            ("user_id", Arc::new(user_id)),
            ("latency", Arc::new(latency)),
            ("bytes", Arc::new(bytes)),
        ];
        RecordBatch::try_from_iter(columns)
    }
}

fn draw(rows: usize, mut value: impl FnMut() -> u32) -> UInt32Array {
    UInt32Array::from_iter_values((0..rows).map(|_| value()))
}

fn name(
    indices: &UInt32Array,
    names: impl Iterator<Item = impl AsRef<str>>,
) -> Result<ArrayRef, ArrowError> {
    take(&StringArray::from_iter_values(names), indices, None)
}

/// From 1% to 3% of a service's requests fail.
fn status(service: u32, random: &mut impl Rng) -> u16 {
    match random.random_range(0..1_000) {
        0..3 => 503,
        chance if chance < 10 + service => 500,
        900..950 => 404,
        950.. => 304,
        _ => 200,
    }
}

/// By the Box-Muller transform, whose tails are right: a panel asks for the 99th percentile.
fn normal(random: &mut impl Rng) -> f64 {
    let [radius, angle] = random.random::<[f64; 2]>();
    (-2.0 * (1.0 - radius).ln()).sqrt() * (TAU * angle).cos()
}
