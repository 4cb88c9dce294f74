//! An engine in a temporary directory, with short ways to write and ask.

use std::sync::Arc;

use panewise_engine::*;
use panewise_model::*;
use panewise_summary::is_absent;
use tempfile::TempDir;

/// A round hour; times in tests are seconds from it.
const ORIGIN: i64 = 1_700_002_800;

pub fn at(secs: i64) -> Timestamp {
    Timestamp::from_secs(ORIGIN + secs)
}

pub fn secs(secs: i64) -> Duration {
    Duration::from_secs(secs)
}

pub fn series(name: &str) -> Labels {
    Labels::from_pairs([(METRIC_NAME, "m"), ("name", name)])
}

pub fn batch(samples: &[(Labels, Timestamp, f64)]) -> Batch {
    let mut request = WriteRequest::default();
    for run in samples.chunk_by(|a, b| a.0 == b.0) {
        request.push(
            &run[0].0,
            &run.iter().map(|(_, time, value)| (*time, *value)).collect::<Vec<_>>(),
        );
    }
    Batch::from_remote_write(request.finish()).unwrap()
}

/// The sum of all samples of `m` in a trailing window.
pub fn sum_over(window: i64) -> Aggregation {
    Aggregation {
        source: Source::Metric("m".into()),
        filter: Filter::default(),
        window: Window::trailing(secs(window), Duration::ZERO),
        bucket: None,
        per_series: None,
        keys: Keys::by([]),
        measures: vec![Statistic::Sum.into()],
    }
}

pub fn sum_panes(width: i64) -> View {
    View {
        source: Source::Metric("m".into()),
        filter: Filter::default(),
        keys: Keys::by([]),
        layout: Layout::Panes { width: secs(width), closed: Closed::End },
        states: vec![StateKind::Sum.into()],
    }
}

pub fn summaries_only() -> Settings {
    Settings { raw_data_retained: false, lateness: secs(60), ..Settings::default() }
}

pub struct Rig {
    engine: Option<Engine>,
    pub settings: Settings,
    pub clock: Arc<ManualClock>,
    pub directory: TempDir,
}

impl Rig {
    pub fn new(settings: Settings, views: &[View]) -> Self {
        let clock = Arc::new(ManualClock::new(at(10_000_000)));
        let mut rig = Self { engine: None, settings, clock, directory: TempDir::new().unwrap() };
        rig.restart().unwrap();
        rig.set_views(views).unwrap();
        rig
    }

    pub fn crash(&mut self) {
        self.engine = None;
    }

    pub fn restart(&mut self) -> Result<(), StorageError> {
        self.crash();
        self.engine = Some(Engine::open_with(
            self.directory.path(),
            self.settings,
            self.clock.clone(),
            Arc::new(crate::tables::Arithmetic),
        )?);
        Ok(())
    }

    pub fn put(&self, name: &str, time: i64, value: f64) -> Result<(), WriteError> {
        self.write(batch(&[(series(name), at(time), value)]))
    }

    /// One sample of 1 every ten seconds, in small batches.
    pub fn put_ones(&self, name: &str, after: i64, until: i64) {
        let samples: Vec<_> =
            (after + 10..=until).step_by(10).map(|time| (series(name), at(time), 1.0)).collect();
        samples.chunks(20).for_each(|samples| self.write(batch(samples)).unwrap());
    }

    pub fn sum(&self, window: i64, time: i64) -> Result<(Option<f64>, Route), ReadError> {
        let reading =
            self.read(&[Leaf { aggregation: &sum_over(window), steps: Steps::at(at(time)) }], &[])?;
        Ok((
            reading.answers[0].measures[0].first().copied().filter(|sum| !is_absent(*sum)),
            reading.route,
        ))
    }

    pub fn files(&self, extension: &str) -> Vec<std::path::PathBuf> {
        let paths =
            std::fs::read_dir(self.directory.path()).unwrap().map(|entry| entry.unwrap().path());
        let mut paths: Vec<_> =
            paths.filter(|path| path.extension().is_some_and(|found| found == extension)).collect();
        paths.sort();
        paths
    }
}

impl std::ops::Deref for Rig {
    type Target = Engine;

    fn deref(&self) -> &Engine {
        self.engine.as_ref().unwrap()
    }
}

pub fn cause(outcome: Result<(), WriteError>) -> Option<Cause> {
    match outcome {
        Ok(()) => None,
        Err(WriteError::Refused(refusals)) => refusals.cause(),
        Err(error) => panic!("{error}"),
    }
}
