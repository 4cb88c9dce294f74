//! How many series there are, for how long, and at which zooms the dashboard reads them.

use panewise::synthetic::{Fleet, PANELS, SCRAPE_INTERVAL, Scrapes, WARM_UP};
use panewise_engine::{Clock, SystemClock};
use panewise_model::{Duration, Grid, Steps, Timestamp};

use super::{Args, CONNECTIONS};
use crate::metrics::DATA_AGE;

const RETENTION: &str = "deployment: {retention: 35d}\n";

#[derive(Clone, Copy)]
pub struct Shape {
    instances: usize,
    history: Duration,
    /// The history is sent this much at a time.
    at_once: Duration,
    /// Of the instances, before each scrape.
    replaced_share: f64,
    pub zooms: &'static [Zoom],
}

#[derive(Clone, Copy)]
pub struct Zoom {
    /// Zero for instant queries.
    pub range: Duration,
    step: Duration,
}

pub struct Load {
    pub instances: usize,
    pub samples: usize,
    pub history: Vec<Scrapes>,
    pub live: Vec<Scrapes>,
}

const fn zoom(minutes: i64, step_secs: i64) -> Zoom {
    Zoom { range: Duration::from_mins(minutes), step: Duration::from_secs(step_secs) }
}

impl Shape {
    pub const USUAL: Self = Self {
        instances: 1_000,
        history: Duration::from_mins(10),
        at_once: SCRAPE_INTERVAL,
        replaced_share: 0.0,
        zooms: &[zoom(0, 15), zoom(5, 15)],
    };
    pub const MILLION: Self = Self { instances: 10_000, ..Self::USUAL };
    pub const CHURN: Self = Self {
        history: Duration::from_mins(30),
        replaced_share: 0.02,
        zooms: &[zoom(0, 15), zoom(25, 15)],
        ..Self::USUAL
    };
    pub const MONTH: Self = Self {
        instances: 3,
        history: Duration::from_mins(30 * 1_440),
        at_once: Duration::from_mins(60),
        replaced_share: 0.0,
        zooms: &[zoom(0, 15), zoom(60, 15), zoom(1_440, 300), zoom(30 * 1_440, 3_600)],
    };
    /// As in the metrics benchmark.
    pub const HOUR: Self = Self { history: Duration::from_mins(65), ..Self::USUAL };

    /// With so many more scrapes after its history.
    pub fn generate(self, args: &Args, live: u16) -> Load {
        let shrink = usize::from(args.shrink);
        let (mut instances, mut batches) =
            (self.instances / shrink, (self.history.millis() / self.at_once.millis()) as usize);
        if self.at_once > SCRAPE_INTERVAL {
            (instances, batches) = (self.instances, batches / shrink);
        }
        let length = self.at_once * batches as i64 + SCRAPE_INTERVAL * i64::from(live);
        let mut fleet = Fleet::new(args.seed, instances, SystemClock.now() - DATA_AGE - length);
        let at_once = (self.at_once.millis() / SCRAPE_INTERVAL.millis()) as usize;
        let samples = fleet.series() * batches * at_once;
        let mut next = |scrapes| {
            fleet.replace((instances as f64 * self.replaced_share).ceil() as usize);
            fleet.scrapes(scrapes, CONNECTIONS)
        };
        let history = (0..batches).map(|_| next(at_once)).collect();
        Load { instances, samples, history, live: (0..live).map(|_| next(1)).collect() }
    }

    pub fn no_workload() -> &'static str {
        RETENTION
    }

    /// Every panel at every zoom. Instant queries use the views of the others.
    pub fn workload(self) -> String {
        let zooms = self.zooms.iter().filter(|zoom| zoom.range > Duration::ZERO);
        let queries = zooms.flat_map(|zoom @ Zoom { range, step }| {
            PANELS.iter().zip(zoom.queries()).map(move |(panel, promql)| {
                let schedule = format!("every: {SCRAPE_INTERVAL}, range: {range}, step: {step}");
                format!("  - {{name: {}_{range}, promql: '{promql}', {schedule}}}\n", panel.name)
            })
        });
        let queries = String::from_iter(queries);
        format!("{RETENTION}metrics: {{scrape_interval: {SCRAPE_INTERVAL}}}\nqueries:\n{queries}")
    }
}

impl Zoom {
    /// Windows grow with the step, so that no sample goes unread.
    pub fn queries(self) -> impl Iterator<Item = String> {
        let window = format!("[{}]", self.step);
        PANELS.iter().map(move |panel| match self.step >= WARM_UP {
            true => panel.promql.replace("[1m]", &window).replace("[5m]", &window),
            false => panel.promql.to_owned(),
        })
    }

    /// Grafana aligns a range to its step, and an instant query to nothing.
    pub fn steps(self, now: Timestamp) -> Steps {
        let end = Grid::new(self.step, Duration::ZERO).floor(now);
        match self.range {
            Duration::ZERO => Steps::at(now - Duration::from_millis(1_234)),
            range => Steps::between(end - range, end, self.step),
        }
    }

    pub fn name(self) -> String {
        if self.range == Duration::ZERO { "instant".into() } else { self.range.to_string() }
    }
}
