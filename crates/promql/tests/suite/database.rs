//! An engine in a temporary directory.

use std::sync::Arc;

use panewise_engine::{Batch, Engine, ManualClock, Route, Settings, WriteError, WriteRequest};
use panewise_model::{Duration, Grid, Labels, Layout, Schedule, Source, Steps, Timestamp, View};
use panewise_promql::{Error, Query, Reply};
use tempfile::TempDir;

use crate::script::{self, Points, Series};
use crate::value::Value;

const CENTURY: Duration = Duration::from_mins(100 * 365 * 1440);

pub struct Database {
    pub engine: Engine,
    settings: Settings,
    directory: TempDir,
}

#[derive(Clone, Copy)]
pub enum When {
    Instant(Timestamp),
    Range(Steps),
}

impl When {
    pub fn at(secs: i64) -> Self {
        Self::Instant(Timestamp::from_secs(secs))
    }

    pub fn steps(self) -> Steps {
        match self {
            Self::Instant(time) => Steps::at(time),
            Self::Range(steps) => steps,
        }
    }
}

/// A reply, read back from its JSON. A scalar is a series without labels.
#[derive(Debug)]
pub struct Outcome {
    pub route: Route,
    pub json: String,
    pub series: Vec<Series>,
    pub text: Option<String>,
    pub warnings: Vec<String>,
    pub infos: Vec<String>,
}

impl Database {
    pub fn new() -> Self {
        Self::with(Self::settings())
    }

    pub fn settings() -> Settings {
        Settings { retention: CENTURY, shards: 2, ..Settings::default() }
    }

    pub fn with(settings: Settings) -> Self {
        Self::open(settings, TempDir::new().unwrap())
    }

    pub fn restarted(self) -> Self {
        drop(self.engine);
        Self::open(self.settings, self.directory)
    }

    fn open(settings: Settings, directory: TempDir) -> Self {
        let clock = Arc::new(ManualClock::new(Timestamp::EPOCH + CENTURY));
        let engine = Engine::open(directory.path(), settings, clock).unwrap();
        Self { engine, settings, directory }
    }

    pub fn write(&self, series: &[Series]) {
        self.try_write(series).unwrap();
    }

    pub fn try_write(&self, series: &[Series]) -> Result<(), WriteError> {
        let mut request = WriteRequest::default();
        for (labels, points) in series.iter().filter(|(_, points)| !points.is_empty()) {
            let (mut floats, mut histograms) = (Vec::new(), Vec::new());
            for (time, value) in points {
                match value {
                    Value::Float(float) => floats.push((*time, *float)),
                    Value::Histogram(parts, _) => histograms.push((*time, parts.build().unwrap())),
                }
            }
            let histograms: Vec<_> =
                histograms.iter().map(|(time, one)| (*time, one.borrowed())).collect();
            request.push(labels, &floats);
            request.push_histograms(labels, &histograms);
        }
        self.engine.write(Batch::from_remote_write(request.finish()).unwrap())
    }

    /// Writes lines in the notation of a `load` command.
    pub fn load(&self, interval_secs: i64, lines: &[&str]) {
        let step = Duration::from_secs(interval_secs);
        let parse = |line: &&str| script::series(line, Timestamp::EPOCH, step).unwrap();
        self.write(&lines.iter().map(parse).collect::<Vec<_>>());
    }

    pub fn ask(&self, text: &str, when: When) -> Result<Outcome, Error> {
        let query = Query::parse(text)?;
        Ok(read_back(&match when {
            When::Instant(time) => query.instant(&self.engine, time)?,
            When::Range(steps) => query.range(&self.engine, steps)?,
        }))
    }
}

/// For each leaf of the query, the step view that holds exactly that leaf.
pub fn step_views(query: &Query, schedule: Schedule) -> Vec<View> {
    let readers = query.readers(schedule).into_iter();
    let views = readers.filter(|(leaf, _)| leaf.source != Source::AnyMetric).map(|(leaf, read)| {
        let (window, offset) = leaf.window.length_and_offset().unwrap();
        let step = if read.step() == Duration::ZERO { Duration::from_mins(1) } else { read.step() };
        let grid = Grid::new(step, read.anchor() - offset - Timestamp::EPOCH);
        View {
            layout: Layout::Steps { grid, window, per_series: leaf.per_series },
            states: leaf.measures.iter().map(|measure| measure.statistic.state().into()).collect(),
            source: leaf.source,
            filter: leaf.filter,
            keys: leaf.keys,
        }
    });
    views.collect()
}

pub fn read_back(reply: &Reply) -> Outcome {
    let mut bytes = Vec::new();
    reply.write_json(&mut bytes);
    let data: serde_json::Value = serde_json::from_slice(&bytes).unwrap();
    let point = |labels: &Labels, point: &serde_json::Value| {
        let time = Timestamp::from_millis((point[0].as_f64().unwrap() * 1e3).round() as i64);
        // The JSON of a histogram has neither its schema nor its hint.
        let histogram = || reply.histogram(labels, time).unwrap().into();
        (time, point[1].as_str().map_or_else(histogram, |text| Value::Float(text.parse().unwrap())))
    };
    let one_series = |series: &serde_json::Value| {
        let pairs = series["metric"].as_object().unwrap().iter();
        let labels = Labels::from_pairs(pairs.map(|(k, v)| (k.as_str(), v.as_str().unwrap())));
        let lone = ["value", "histogram"].into_iter().filter_map(|field| series.get(field));
        let lists =
            ["values", "histograms"].into_iter().filter_map(|field| series[field].as_array());
        let mut points: Points =
            lone.chain(lists.flatten()).map(|one| point(&labels, one)).collect();
        points.sort_by_key(|(time, _)| *time);
        (labels, points)
    };
    let result = &data["result"];
    let (series, text) = match data["resultType"].as_str().unwrap() {
        "string" => (Vec::new(), result[1].as_str().map(str::to_owned)),
        "scalar" => (vec![(Labels::default(), vec![point(&Labels::default(), result)])], None),
        _ => (result.as_array().unwrap().iter().map(one_series).collect(), None),
    };
    let (json, warnings, infos) =
        (String::from_utf8(bytes).unwrap(), reply.warnings(), reply.infos());
    Outcome { route: reply.route, json, series, text, warnings, infos }
}
