//! What the console and `/metrics` say about a running server. `http::console` serves it, and the
//! pages themselves lie in the crate's `console` folder.

mod baselines;
pub mod chart;
pub mod graph;
mod metrics;
mod overview;
mod queries;
mod reasons;
mod views;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use panewise_engine::{Clock, SystemClock, ViewReport};
use panewise_model::Timestamp;
use panewise_origin::Health;
use panewise_origin::tables::Report;
use parking_lot::Mutex;
use tokio::runtime::Handle;

use self::overview::Sample;
use self::views::{Journal, Kept};
use crate::activity::{Activity, Language};
use crate::front::Front;
use crate::service::Service;

const SAMPLE_INTERVAL: Duration = Duration::from_secs(5);
/// An hour's.
const MOST_SAMPLES: usize = 720;

pub enum Subject {
    Standalone(Arc<Service>),
    InFront(Arc<Front>),
    BeforeTables { origin: Arc<dyn Report>, language: Language, activity: Arc<Activity> },
}

pub struct Console {
    subject: Subject,
    started: Timestamp,
    samples: Mutex<VecDeque<Sample>>,
    journal: Mutex<Journal>,
    health: tokio::sync::Mutex<Option<(Instant, Health)>>,
}

impl Console {
    /// It samples the server for as long as the runtime runs.
    pub fn start(subject: Subject, runtime: &Handle) -> Arc<Self> {
        let (samples, journal, health) = Default::default();
        let console =
            Arc::new(Self { subject, started: SystemClock.now(), samples, journal, health });
        let sampled = Arc::clone(&console);
        runtime.spawn(async move {
            loop {
                let console = Arc::clone(&sampled);
                // A panic is logged by its hook, and costs one sample.
                let _ = tokio::task::spawn_blocking(move || console.sample()).await;
                tokio::time::sleep(SAMPLE_INTERVAL).await;
            }
        });
        console
    }

    fn sample(&self) {
        let (now, reports) = (SystemClock.now(), self.view_reports());
        let sample = self.vitals(&reports).sample(now);
        let mut samples = self.samples.lock();
        if samples.len() == MOST_SAMPLES {
            samples.pop_front();
        }
        samples.push_back(sample);
        drop(samples);
        self.journal.lock().follow(&reports, now);
        self.complete_baselines(now);
    }

    pub fn activity(&self) -> &Arc<Activity> {
        match &self.subject {
            Subject::Standalone(service) => &service.activity,
            Subject::InFront(front) => &front.activity,
            Subject::BeforeTables { activity, .. } => activity,
        }
    }

    /// In front of Prometheus `None` until the data directory is open; other origins have none.
    fn service(&self) -> Option<&Service> {
        match &self.subject {
            Subject::Standalone(service) => Some(service),
            Subject::InFront(front) => front.service.get().map(Arc::as_ref),
            Subject::BeforeTables { .. } => None,
        }
    }

    fn front(&self) -> Option<&Front> {
        if let Subject::InFront(front) = &self.subject { Some(front) } else { None }
    }

    fn view_reports(&self) -> Vec<ViewReport<Kept>> {
        let reports = match &self.subject {
            Subject::Standalone(service) => service.engine.view_reports(),
            Subject::InFront(front) => front.origin.view_reports(),
            Subject::BeforeTables { origin, .. } => {
                return origin.view_reports().into_iter().map(|it| it.map(Kept::Tiles)).collect();
            }
        };
        reports.into_iter().map(|report| report.map(Kept::View)).collect()
    }

    /// The origin is probed only when someone looks, and however many do, once in a while.
    pub async fn health(&self) -> Option<Health> {
        let mut known = self.health.lock().await;
        if known.as_ref().is_none_or(|(at, _)| at.elapsed() >= SAMPLE_INTERVAL) {
            let health = match &self.subject {
                Subject::Standalone(_) => return None,
                Subject::InFront(front) => front.origin.upstream.health().await,
                Subject::BeforeTables { origin, .. } => origin.health().await,
            };
            *known = Some((Instant::now(), health));
        }
        known.as_ref().map(|(_, health)| health.clone())
    }
}
