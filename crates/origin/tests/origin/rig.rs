//! The stand-in, and a front whose clock and upkeep the test moves.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::{any, get};
use bytes::Bytes;
use panewise_engine::{Batch, Clock, Engine, ManualClock, Route, Settings, WriteRequest};
use panewise_model::{Duration, Filter, Grid, Keys, Labels, Layout, Steps, Timestamp, View};
use panewise_origin::{Asked, Connection, Identity, Lane, Prometheus, Url};
use panewise_promql::{Query, Reply};
use tempfile::TempDir;

pub const STEP: Duration = Duration::from_secs(15);
pub const START: Timestamp = Timestamp::from_secs(1_800_000_000);

#[derive(Clone, Copy, PartialEq)]
pub enum Health {
    Well,
    Down,
    Partial,
}

pub type Cost = fn(&str, Steps) -> Duration;

pub struct StandIn {
    engine: Engine,
    pub health: Mutex<Health>,
    pub build: Mutex<&'static str>,
    /// How far a fetch moves this clock on.
    pub cost: Mutex<Option<(Cost, Arc<ManualClock>)>>,
    pub config: Mutex<String>,
    pub features: Mutex<&'static str>,
    pub asked: Mutex<Vec<(String, Steps)>>,
    _directory: TempDir,
}

pub async fn listen(routes: Router) -> Url {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap()).parse().unwrap();
    tokio::spawn(async { axum::serve(listener, routes).await });
    url
}

impl StandIn {
    pub async fn start() -> (Arc<Self>, Url) {
        let directory = TempDir::new().unwrap();
        let clock = Arc::new(ManualClock::new(START + Duration::from_mins(600)));
        let stand_in = Arc::new(Self {
            engine: Engine::open(directory.path(), Settings::default(), clock).unwrap(),
            health: Mutex::new(Health::Well),
            build: Mutex::new(r#"{"data":{"version":"3.5.0","revision":"a"}}"#),
            cost: Mutex::default(),
            config: Mutex::new("global: {}".to_owned()),
            features: Mutex::default(),
            asked: Mutex::default(),
            _directory: directory,
        });
        let routes = Router::new()
            .route("/api/v1/query_range", any(query_range))
            .route("/api/v1/query", get(async |State(this): State<Arc<Self>>| this.status()))
            .route("/api/v1/status/flags", get(async |State(this): State<Arc<Self>>| {
                let features = *this.features.lock().unwrap();
                format!(r#"{{"data":{{"query.lookback-delta":"5m","enable-feature":"{features}"}}}}"#)
            }))
            .route(
                "/api/v1/status/config",
                get(async |State(this): State<Arc<Self>>| {
                    format!(r#"{{"data":{{"yaml":"{}"}}}}"#, this.config.lock().unwrap())
                }),
            )
            .route(
                "/api/v1/status/buildinfo",
                get(async |State(this): State<Arc<Self>>| *this.build.lock().unwrap()),
            );
        (Arc::clone(&stand_in), listen(routes.with_state(stand_in)).await)
    }

    fn status(&self) -> StatusCode {
        let is_down = *self.health.lock().unwrap() == Health::Down;
        if is_down { StatusCode::SERVICE_UNAVAILABLE } else { StatusCode::OK }
    }

    /// Takes seconds from [`START`].
    pub fn write(&self, labels: &[(&str, &str)], points: impl Iterator<Item = (i64, f64)>) {
        let points: Vec<_> =
            points.map(|(secs, value)| (START + Duration::from_secs(secs), value)).collect();
        let mut request = WriteRequest::default();
        request.push(&Labels::from_pairs(labels.iter().copied()), &points);
        self.engine.write(Batch::from_remote_write(request.finish()).unwrap()).unwrap();
    }

    pub fn answer(&self, text: &str, steps: Steps) -> String {
        json(&Query::parse(text).unwrap().range(&self.engine, steps).unwrap())
    }

    pub fn instant(&self, text: &str, time: Timestamp) -> String {
        json(&Query::parse(text).unwrap().instant(&self.engine, time).unwrap())
    }

    pub fn ranges(&self) -> usize {
        self.asked.lock().unwrap().len()
    }
}

async fn query_range(State(this): State<Arc<StandIn>>, form: Bytes) -> (StatusCode, String) {
    let form: HashMap<_, _> = form_urlencoded::parse(&form).into_owned().collect();
    let time = |name: &str| {
        Timestamp::from_millis((form[name].parse::<f64>().unwrap() * 1e3).round() as i64)
    };
    let steps = Steps::between(time("start"), time("end"), form["step"].parse().unwrap());
    this.asked.lock().unwrap().push((form["query"].clone(), steps));
    if let Some((cost, clock)) = &*this.cost.lock().unwrap() {
        clock.set(clock.now() + cost(&form["query"], steps));
    }
    let body = match *this.health.lock().unwrap() {
        Health::Partial => r#"{"data":{"result":[]},"warnings":["a store is down"]}"#.to_owned(),
        _ => format!(r#"{{"data":{}}}"#, this.answer(&form["query"], steps)),
    };
    (this.status(), body)
}

pub fn json(reply: &Reply) -> String {
    let mut bytes = Vec::new();
    reply.write_json(&mut bytes);
    String::from_utf8(bytes).unwrap()
}

pub fn connect(replicas: Vec<Url>) -> (Prometheus, Arc<ManualClock>) {
    let clock = Arc::new(ManualClock::new(START));
    let connection = Connection { replicas, identity: Identity::default(), authorities: None };
    (Prometheus::new(connection, clock.clone()).unwrap(), clock)
}

pub struct Rig {
    pub front: Prometheus,
    pub origin: Arc<StandIn>,
    pub clock: Arc<ManualClock>,
    /// What a forwarded request is taken to cost the origin.
    pub origin_time: std::time::Duration,
}

impl Rig {
    pub async fn new() -> Self {
        let (origin, url) = StandIn::start().await;
        Self::before(origin, vec![url])
    }

    pub fn before(origin: Arc<StandIn>, replicas: Vec<Url>) -> Self {
        let (front, clock) = connect(replicas);
        Self { front, origin, clock, origin_time: std::time::Duration::from_secs(600) }
    }

    /// The last ten minutes, as a dashboard asks for them.
    pub fn steps(&self) -> Steps {
        let last = Grid::new(STEP, Duration::ZERO).floor(self.clock.now());
        Steps::between(last - Duration::from_mins(10), last, STEP)
    }

    /// A view for each leaf, with its filter turned into keys and `more` keys added.
    pub fn plan(&self, queries: &[&str], more: &[&str]) {
        let readers = queries
            .iter()
            .flat_map(|text| Query::parse(text).unwrap().readers(self.steps().into()));
        let views = readers.map(|(leaf, _)| {
            let keys =
                leaf.filter.tests().map(|(label, _)| label.as_str()).chain(more.iter().copied());
            let (grid, (window, _)) =
                (Grid::new(STEP, Duration::ZERO), leaf.window.length_and_offset().unwrap());
            View {
                keys: leaf.keys.union(&Keys::by(keys)),
                filter: Filter::default(),
                layout: Layout::Steps { grid, window, per_series: leaf.per_series },
                states: vec![leaf.measures[0].statistic.state().into()],
                source: leaf.source,
            }
        });
        self.front.set_views(views.collect(), 1 << 30);
    }

    /// `None` if it would be forwarded.
    pub async fn ask(&self, text: &str, may_wait: bool) -> Option<(String, Route)> {
        let query = Arc::new(Query::parse(text).unwrap());
        let asked = Asked { text, query: &query, steps: self.steps() };
        let Some(pinned) = self.front.answer(&asked, may_wait).await else {
            self.front.note_origin_time(&asked, self.origin_time);
            return None;
        };
        let bound = if text.contains("offset") { 60 } else { 10 };
        assert!(self.clock.now() - pinned.as_of <= Duration::from_secs(bound));
        pinned.evaluate().ok().map(|reply| (json(&reply), reply.route))
    }

    pub async fn served(&self, text: &str) -> Option<String> {
        self.ask(text, false).await.map(|(json, _)| json)
    }

    pub fn expected(&self, text: &str) -> Option<String> {
        Some(self.origin.answer(text, self.steps()))
    }

    pub fn set_cost(&self, cost: Cost) {
        *self.origin.cost.lock().unwrap() = Some((cost, Arc::clone(&self.clock)));
    }

    pub fn now(&self) -> Timestamp {
        self.clock.now()
    }

    pub fn skip(&self, secs: i64) {
        self.clock.set(self.clock.now() + Duration::from_secs(secs));
    }

    /// Lets time pass, with upkeep each second.
    pub async fn wait(&self, secs: i64) {
        for _ in 0..secs {
            self.skip(1);
            self.front.review().await;
            self.front.advance_head().await;
            for lane in [Lane::Tail, Lane::History] {
                while self.front.fetch_next(lane).await {}
            }
        }
    }

    /// Shows each query three times, and waits for its fill.
    pub async fn learn(&self, queries: &[&str]) {
        for text in queries.repeat(3) {
            self.served(text).await;
        }
        self.wait(2).await;
    }
}
