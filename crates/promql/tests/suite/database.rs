//! An engine in a temporary directory.

use std::sync::Arc;

use panewise_engine::{Batch, Engine, ManualClock, Route, Settings, WriteRequest};
use panewise_model::{Duration, Grid, Labels, Layout, Schedule, Source, Steps, Timestamp, View};
use panewise_promql::{Error, Query, Reply};
use tempfile::TempDir;

use crate::script::{self, Points, Series};

pub struct Database {
    pub engine: Engine,
    _directory: TempDir,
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
}

impl Database {
    pub fn new() -> Self {
        let directory = TempDir::new().unwrap();
        let century = Duration::from_mins(100 * 365 * 1440);
        let settings = Settings { retention: century, shards: 2, ..Settings::default() };
        let clock = Arc::new(ManualClock::new(Timestamp::EPOCH + century));
        let engine = Engine::open(directory.path(), settings, clock).unwrap();
        Self { engine, _directory: directory }
    }

    pub fn write(&self, series: &[Series]) {
        let mut request = WriteRequest::default();
        for (labels, points) in series.iter().filter(|(_, points)| !points.is_empty()) {
            request.push(labels, points);
        }
        self.engine.write(Batch::from_remote_write(request.finish()).unwrap()).unwrap();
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

fn read_back(reply: &Reply) -> Outcome {
    let mut bytes = Vec::new();
    reply.write_json(&mut bytes);
    let data: serde_json::Value = serde_json::from_slice(&bytes).unwrap();
    let point = |point: &serde_json::Value| {
        let time = Timestamp::from_millis((point[0].as_f64().unwrap() * 1e3).round() as i64);
        (time, point[1].as_str().unwrap().parse().unwrap())
    };
    let one_series = |series: &serde_json::Value| {
        let pairs = series["metric"].as_object().unwrap().iter();
        let labels = Labels::from_pairs(pairs.map(|(k, v)| (k.as_str(), v.as_str().unwrap())));
        let points: Points = match series["values"].as_array() {
            Some(values) => values.iter().map(point).collect(),
            None => vec![point(&series["value"])],
        };
        (labels, points)
    };
    let result = &data["result"];
    let (series, text) = match data["resultType"].as_str().unwrap() {
        "string" => (Vec::new(), result[1].as_str().map(str::to_owned)),
        "scalar" => (vec![(Labels::default(), vec![point(result)])], None),
        _ => (result.as_array().unwrap().iter().map(one_series).collect(), None),
    };
    Outcome { route: reply.route, json: String::from_utf8(bytes).unwrap(), series, text }
}
