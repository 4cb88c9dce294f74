//! The server in front of Prometheus: what joins the origin to learning and to the requests.

mod audit;
mod options;
mod site;
mod tables;

use std::path::Path;
use std::sync::atomic::AtomicU64;
use std::sync::mpsc::Receiver;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use axum::http::request::Parts;
use bytes::Bytes;
use miette::{IntoDiagnostic, ensure};
use panewise_engine::{Route, SystemClock};
use panewise_model::Steps;
use panewise_origin::{Asked, Connection, Forwarded, OriginError, Payload, Prometheus, Zoom};
use panewise_promql::{Query, QueryCache};
use tokio::runtime::Handle;

pub use self::audit::Served;
pub use self::options::{Credentials, Options};
use self::site::OriginSite;
pub use self::site::TableSite;
pub use self::tables::{Database, TableOptions};
use crate::activity::{Activity, Answered, Language, Reads, Via};
use crate::ingest::Held;
use crate::learn::{self, Sighting};
use crate::service::{self, Service};
use crate::workload::WorkloadText;

const HEAD_DIR: &str = "head";
const LONGEST_ZOOM: panewise_model::Duration = panewise_model::Duration::from_mins(7 * 1440);

pub struct Front {
    pub origin: Arc<Prometheus>,
    pub is_shadow: bool,
    /// Set if the origin writes its samples here.
    pub held: Option<Arc<Held>>,
    pub promql: QueryCache,
    /// In shadow mode, the origin's time for the requests that views held, less the views' own.
    pub would_save_micros: AtomicU64,
    pub activity: Arc<Activity>,
    /// Set once the data directory is open, if it ever is. Until then everything is forwarded.
    pub service: OnceLock<Arc<Service>>,
}

/// A request that views may answer.
pub struct RangeQuery {
    pub text: String,
    pub query: Arc<Query>,
    pub steps: Steps,
}

impl RangeQuery {
    pub fn asked(&self) -> Asked<'_> {
        Asked { text: &self.text, query: &self.query, steps: self.steps }
    }
}

impl Front {
    pub fn new(connection: Connection, options: &Options) -> miette::Result<Self> {
        let (is_shadow, held) = (options.shadow, options.prometheus_writes.then(Arc::default));
        let origin =
            Arc::new(Prometheus::new(connection, Arc::new(SystemClock)).into_diagnostic()?);
        let (promql, would_save_micros, activity, service) = Default::default();
        Ok(Self { origin, is_shadow, held, promql, would_save_micros, activity, service })
    }

    /// The memory budget of a workload that suits an origin.
    pub fn check(workload: &WorkloadText) -> miette::Result<u64> {
        let declared = workload.declared()?;
        let is_promql = declared.queries().iter().all(|query| query.promql.is_some());
        ensure!(is_promql, "in front of Prometheus, a workload can have only PromQL queries");
        let settings = declared.settings();
        ensure!(
            settings.raw_data_retained,
            "in front of Prometheus, the raw data is retained there"
        );
        Ok(settings.memory_budget)
    }

    /// Opens the data directory, then learns until the other end of `running` is dropped.
    pub fn learn(
        &self,
        dir: &Path,
        workload: Option<WorkloadText>,
        options: service::Options,
        runtime: Handle,
        running: &Receiver<()>,
    ) {
        let open = || {
            let budget =
                Self::check(&workload.clone().map_or_else(|| WorkloadText::saved(dir), Ok)?)?;
            let site =
                Some(Arc::new(OriginSite::new(Arc::clone(&self.origin), runtime, budget)) as _);
            let activity = Arc::clone(&self.activity);
            Service::open_with(dir, workload, service::Options { site, activity, ..options })
        };
        match open() {
            Ok(service) => {
                if let Some(held) = self.held.clone() {
                    self.origin.keep_head(held, dir.join(HEAD_DIR));
                }
                self.service.get_or_init(|| service).keep_learning(running);
            }
            Err(error) => tracing::error!("every request is forwarded, since Panewise {error:#}"),
        }
    }

    pub fn observe(&self, range: &RangeQuery, took: Duration, route: Route) {
        self.activity.note(&Answered {
            language: Language::Promql,
            text: &range.text,
            reads: Reads::Promql(Arc::clone(&range.query)),
            steps: range.steps,
            via: if route == Route::Raw { Via::Origin } else { route.into() },
            took,
            error_bound: None,
            obstacle: None,
        });
        if let Some(service) = self.service.get() {
            let query = learn::Asked::Promql(&range.text);
            service.observe(Sighting { query, steps: range.steps, took, route });
        }
    }

    /// Forwards a range query, and notes what it cost.
    pub async fn forward_range(
        &self,
        head: &Parts,
        form: Bytes,
        range: &RangeQuery,
    ) -> Result<Forwarded, OriginError> {
        let forwarded = self.origin.upstream.forward(head, Payload::Repeatable(form)).await?;
        if let Some(took) = forwarded.time_of_success() {
            self.origin.note_origin_time(&range.asked(), took);
        }
        Ok(forwarded)
    }

    pub fn anticipate_zooms(&self, range: &RangeQuery) {
        let RangeQuery { text, steps, .. } = range;
        let zooms =
            learn::zooms(text, steps.grid(), steps.last() - steps.first, LONGEST_ZOOM).into_iter();
        let zooms = zooms.filter_map(|zoom| {
            let query = Arc::new(Query::parse(&zoom.text).ok()?);
            Some(Zoom { text: zoom.text, query, grid: zoom.grid, range: zoom.range })
        });
        self.origin.note_zooms(&range.asked(), zooms.collect());
    }
}
