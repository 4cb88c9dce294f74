//! One scraped series, from its first sample to its last.

use panewise_model::{Duration, Grid, Labels, METRIC_NAME, Span, Timestamp};
use panewise_summary::ABSENT as STALE_MARKER;
use rand::{Rng, RngExt};

/// As kube-prometheus scrapes.
pub const SCRAPE_INTERVAL: Duration = Duration::from_secs(30);
const PAGE_BYTES: f64 = 4096.0;

#[derive(Clone, Copy)]
pub enum Signal {
    Constant(f64),
    /// 1 during the span, and 0 otherwise.
    During(Span),
    /// A counter that grows by about this much a second.
    Seconds(f64),
    /// The same in whole numbers.
    Count(f64),
    /// A gauge that wanders around this many.
    Bytes(f64),
}

/// What exposes some series, and for how long.
#[derive(Clone)]
pub struct Target {
    scrapes: Grid,
    labels: Vec<(&'static str, String)>,
    life: Span,
    /// cAdvisor sends timestamps of its own, so Prometheus does not mark its series stale.
    marks_stale: bool,
}

impl Target {
    pub fn new(labels: &[(&'static str, &str)], since: Timestamp, random: &mut impl Rng) -> Self {
        let phase = Duration::from_millis(random.random_range(0..SCRAPE_INTERVAL.millis()));
        let scrapes = Grid::new(SCRAPE_INTERVAL, phase);
        Self { scrapes, labels: Vec::new(), life: Span::since(since), marks_stale: true }
            .with(labels)
    }

    pub fn with(&self, labels: &[(&'static str, &str)]) -> Self {
        let mut target = self.clone();
        target.labels.extend(labels.iter().map(|(name, value)| (*name, (*value).to_owned())));
        target
    }

    pub fn during(self, life: Span) -> Self {
        Self { life: life.intersect(self.life), ..self }
    }

    pub fn with_own_timestamps(self) -> Self {
        Self { marks_stale: false, ..self }
    }

    pub fn series(&self, name: &str, own: &[(&str, &str)], signal: Signal) -> Series {
        let shared = self.labels.iter().map(|(name, value)| (*name, value.as_str()));
        Series {
            labels: Labels::from_pairs(
                shared.chain(own.iter().copied()).chain([(METRIC_NAME, name)]),
            ),
            signal,
            value: if let Signal::Bytes(usual) = signal { usual } else { 0.0 },
            next: self.scrapes.point(self.scrapes.next_slot(self.life.start)),
            end: self.life.end,
            owes_marker: false,
            marks_stale: self.marks_stale,
        }
    }
}

pub struct Series {
    pub labels: Labels,
    signal: Signal,
    value: f64,
    next: Timestamp,
    end: Timestamp,
    marks_stale: bool,
    owes_marker: bool,
}

impl Series {
    /// Appends its samples up to `until`, and returns whether more will follow.
    pub fn scrape(
        &mut self,
        until: Timestamp,
        random: &mut impl Rng,
        samples: &mut Vec<(Timestamp, f64)>,
    ) -> bool {
        while self.next <= until {
            if self.next >= self.end {
                samples.extend(self.owes_marker.then_some((self.next, STALE_MARKER)));
                return false;
            }
            self.value = self.next_value(random);
            samples.push((self.next, self.value));
            (self.next, self.owes_marker) = (self.next + SCRAPE_INTERVAL, self.marks_stale);
        }
        true
    }

    fn next_value(&self, random: &mut impl Rng) -> f64 {
        let mut growth =
            |rate: f64| rate * SCRAPE_INTERVAL.secs_f64() * random.random_range(0.5..1.5);
        match self.signal {
            Signal::Constant(value) => value,
            Signal::During(span) => f64::from(span.contains(self.next)),
            Signal::Seconds(rate) => ((self.value + growth(rate)) * 1e6).round() / 1e6,
            Signal::Count(rate) => self.value + (growth(rate) + random.random::<f64>()).floor(),
            Signal::Bytes(usual) => {
                let drift = 0.05 * (usual - self.value) + usual * random.random_range(-0.01..0.01);
                ((self.value + drift) / PAGE_BYTES).round() * PAGE_BYTES
            }
        }
    }
}
