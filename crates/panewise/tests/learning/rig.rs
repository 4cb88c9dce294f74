//! A service with 70 minutes of samples, whose background work runs when the test says so.

use std::sync::Arc;

use panewise::answer::{Answer, TOLERANCE};
use panewise::learn::{Asked, Sighting};
use panewise::service::{Options, Service, WorkloadText};
use panewise_engine::{Batch, Clock, Engine, ManualClock, Route, Settings, WriteRequest};
use panewise_model::{Duration, Grid, Labels, Steps, Timestamp};
use panewise_promql::Query;
use tempfile::{TempDir, tempdir};

/// A round hour.
pub const START: Timestamp = Timestamp::from_secs(1_800_000_000);
pub const SLOW: std::time::Duration = std::time::Duration::from_millis(20);
pub const PANEL: &str = r#"sum by (code) (rate(requests{namespace="n0"}[1m0s]))"#;
const PODS: i64 = 120;

pub fn length(text: &str) -> Duration {
    text.parse().unwrap()
}

pub struct Rig {
    pub service: Arc<Service>,
    pub clock: Arc<ManualClock>,
    /// The same samples, with no views.
    plain: Engine,
    pub dir: TempDir,
}

impl Rig {
    pub fn new(workload: &str) -> Self {
        Self::with(workload, |options| options)
    }

    pub fn with(workload: &str, adjust: impl FnOnce(Options) -> Options) -> Self {
        let (dir, clock) = (tempdir().unwrap(), Arc::new(ManualClock::new(START)));
        let given = WorkloadText { file_name: "workload.yaml".into(), text: workload.into() };
        let options = adjust(Options { clock: clock.clone(), ..Options::default() });
        let service = Service::open_with(&dir.path().join("data"), Some(given), options).unwrap();
        let plain = Engine::open(&dir.path().join("plain"), Settings::default(), clock.clone());
        let rig = Self { service, clock, plain: plain.unwrap(), dir };
        rig.scrape(Steps::between(START - length("70m"), START, length("15s")));
        rig
    }

    /// Each pod has a counter. They lie in four namespaces, with three codes.
    pub fn scrape(&self, times: Steps) {
        let mut request = WriteRequest::default();
        for pod in 0..PODS {
            let [name, namespace, code] =
                [("p", pod), ("n", pod % 4), ("c", pod % 3)].map(|(a, b)| format!("{a}{b}"));
            let labels = [
                ("__name__", "requests"),
                ("pod", &name),
                ("namespace", &namespace),
                ("code", &code),
            ];
            let count = |time: Timestamp| {
                (time, ((time - START).millis() / 1000 + 5000) as f64 * (pod + 1) as f64)
            };
            request.push(&Labels::from_pairs(labels), &Vec::from_iter(times.times().map(count)));
        }
        let body = request.finish();
        for engine in [&*self.service.engine, &self.plain] {
            engine.write(Batch::from_remote_write(body.clone()).unwrap()).unwrap();
        }
    }

    /// As after a crash.
    pub fn restart(self, adjust: impl FnOnce(Options) -> Options) -> Self {
        let Self { service, clock, plain, dir } = self;
        drop(service);
        let options = adjust(Options { clock: clock.clone(), ..Options::default() });
        let service = Service::open_with(&dir.path().join("data"), None, options).unwrap();
        Self { service, clock, plain, dir }
    }

    /// Lets time pass, with one round of background work at its end.
    pub fn wait(&self, time: &str) {
        self.clock.set(self.clock.now() + length(time));
        self.service.learn().unwrap();
        self.service.engine.maintain().unwrap();
    }

    /// The range that Grafana would ask for now.
    pub fn last(&self, range: &str, step: &str) -> Steps {
        let (grid, now) = (Grid::new(length(step), Duration::ZERO), self.clock.now());
        Steps::between(grid.floor(now - length(range)), grid.floor(now), grid.step())
    }

    /// Checks the answer against raw data, without the learner's knowledge.
    pub fn route(&self, promql: &str, steps: Steps) -> Route {
        let query = Query::parse(promql).unwrap();
        let [(route, found), (_, expected)] = [&*self.service.engine, &self.plain].map(|engine| {
            let (reply, mut json) = (query.range(engine, steps).unwrap(), Vec::new());
            reply.write_json(&mut json);
            (reply.route, Answer::from_data(&json).unwrap())
        });
        found.compare(&expected, TOLERANCE).unwrap();
        route
    }

    pub fn is_served(&self, promql: &str, steps: Steps) -> bool {
        self.route(promql, steps) != Route::Raw
    }

    /// As a request that is slow unless views answer it.
    pub fn ask(&self, promql: &str, steps: Steps) {
        let route = Query::parse(promql).unwrap().range(&self.service.engine, steps).unwrap().route;
        let took = if route == Route::Raw { SLOW } else { SLOW / 100 };
        self.service.observe(Sighting { query: Asked::Promql(promql), steps, took, route });
    }

    /// Shows the last hour, and refreshes every 30 s.
    pub fn view(&self, panels: &[&str], times: usize) {
        for _ in 0..times {
            panels.iter().for_each(|panel| self.ask(panel, self.last("1h", "15s")));
            self.wait("1s");
            self.wait("29s");
        }
    }

    pub fn views(&self) -> Vec<String> {
        let plan = self.service.replanner.plan();
        plan.views.iter().map(|planned| planned.view.to_string()).collect()
    }

    pub fn exported(&self) -> String {
        self.service.export().unwrap()
    }
}
