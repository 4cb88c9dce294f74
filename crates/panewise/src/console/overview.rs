//! The server's figures at one moment, and their last hour.

use std::sync::atomic::{AtomicU64, Ordering};

use panewise_engine::{Clock, Ingested, Settings, SystemClock, Usage, ViewReport};
use panewise_model::{Duration, Timestamp};
use panewise_origin::Health;
use serde::Serialize;
use serde_json::{Value, json};

use super::views::Kept;
use super::{Console, Subject};
use crate::activity::{Language, Totals, Via};

pub struct Vitals {
    pub totals: Totals,
    pub ingested: Ingested,
    pub usage: Usage,
    pub memory_budget: u64,
    pub views: usize,
    pub view_bytes: usize,
    /// The longest of any view that is kept up.
    pub fill_lag: Duration,
    pub origin: Option<OriginCounts>,
}

#[derive(Clone, Copy, Serialize)]
pub struct OriginCounts {
    pub served: u64,
    pub forwarded: u64,
    pub fetches: u64,
    /// Only origins with tables have them.
    pub checks: u64,
    pub failed_fetches: u64,
    pub fetch_secs: f64,
    pub audits: u64,
    pub mismatches: u64,
    pub shadow_saved_secs: f64,
}

/// Counts are since the start.
#[derive(Clone, Copy, Serialize)]
pub struct Sample {
    time: i64,
    /// By route.
    answers: [u64; 4],
    saved_secs: f64,
    samples: u64,
    rows: u64,
    fetches: u64,
    memory_bytes: usize,
}

impl Vitals {
    pub fn sample(&self, now: Timestamp) -> Sample {
        let Totals { answers, saved_secs, .. } = self.totals;
        Sample {
            time: now.millis(),
            answers: Via::ALL.map(|(via, _)| answers.iter().map(|by| by[via as usize]).sum()),
            saved_secs: saved_secs.iter().sum(),
            samples: self.ingested.samples,
            rows: self.ingested.rows,
            fetches: self.origin.map_or(0, |origin| origin.fetches),
            memory_bytes: self.usage.memory_bytes,
        }
    }
}

impl Console {
    pub(super) fn vitals(&self, reports: &[ViewReport<Kept>]) -> Vitals {
        // In front of Prometheus, the engine holds what that writes here, and none of the views.
        let engine = self.service().map(|service| &service.engine);
        let ingested = engine.map(|engine| engine.ingested()).unwrap_or_default();
        let nothing = Usage { series: 0, memory_bytes: 0, disk_bytes: 0 };
        let mut usage = engine.map_or(nothing, |engine| engine.usage());
        let view_bytes = reports.iter().map(|report| report.memory_bytes).sum();
        if !matches!(self.subject, Subject::Standalone(_)) {
            usage.memory_bytes += view_bytes;
        }
        let kept_up = reports.iter().filter(|report| report.is_kept_up);
        Vitals {
            totals: self.activity().totals(),
            ingested,
            usage,
            memory_budget: match &self.subject {
                Subject::BeforeTables { origin, .. } => origin.budget().memory_bytes as u64,
                _ => self.settings().memory_budget,
            },
            views: reports.len(),
            view_bytes,
            fill_lag: kept_up.map(ViewReport::lag).max().unwrap_or_default(),
            origin: self.origin_counts(),
        }
    }

    fn settings(&self) -> Settings {
        self.service().map(|service| service.replanner.declared().settings()).unwrap_or_default()
    }

    fn origin_counts(&self) -> Option<OriginCounts> {
        let count = |counter: &AtomicU64| counter.load(Ordering::Relaxed);
        let (tally, would_save_micros) = match &self.subject {
            Subject::BeforeTables { origin, .. } => (origin.tally(), 0),
            _ => self.front().map(|it| (&it.origin.tally, count(&it.would_save_micros)))?,
        };
        Some(OriginCounts {
            served: count(&tally.served),
            forwarded: count(&tally.forwarded),
            fetches: count(&tally.fills),
            checks: count(&tally.checks),
            failed_fetches: count(&tally.failures),
            fetch_secs: count(&tally.upkeep_micros) as f64 / 1e6,
            audits: count(&tally.audits),
            mismatches: count(&tally.mismatches),
            shadow_saved_secs: would_save_micros as f64 / 1e6,
        })
    }

    /// What stays the same while the server runs.
    pub fn about(&self) -> Value {
        use Language::{ClickHouse, Elastic, Promql, Sql};
        // Those that a browser can ask in, which PostgreSQL's protocol is not.
        let (origin, languages): (_, &[_]) = match self.subject {
            Subject::InFront(_) => (Some("Prometheus"), &[Promql]),
            Subject::BeforeTables { language: ClickHouse, .. } => {
                (Some("ClickHouse"), &[ClickHouse])
            }
            Subject::BeforeTables { language: Elastic, .. } => (Some("Elasticsearch"), &[Elastic]),
            Subject::BeforeTables { .. } => (Some("PostgreSQL"), &[]),
            _ if cfg!(feature = "sql") => (None, &[Promql, Sql, ClickHouse, Elastic]),
            _ => (None, &[Promql, Elastic]),
        };
        json!({
            "version": env!("CARGO_PKG_VERSION"),
            "now": SystemClock.now().millis(),
            "languages": languages,
            "origin": origin,
            "has_planner": !matches!(self.subject, Subject::BeforeTables { .. }),
            "shadow": self.front().is_some_and(|front| front.is_shadow),
            "raw_data_retained": self.settings().raw_data_retained,
        })
    }

    pub fn overview(&self, health: Option<&Health>) -> Value {
        let vitals = self.vitals(&self.view_reports());
        let mut samples = Vec::from(self.samples.lock().clone());
        samples.push(vitals.sample(SystemClock.now()));
        let health = health.map(|Health { address, replicas, answer }| {
            json!({
                "address": address,
                "replicas": replicas,
                "secs": answer.as_ref().ok().map(std::time::Duration::as_secs_f64),
                "error": answer.as_ref().err(),
            })
        });
        json!({
            "started": self.started.millis(),
            "samples": samples,
            "estimated_saved_secs": vitals.totals.saved_secs[0],
            "series": vitals.usage.series,
            "disk_bytes": vitals.usage.disk_bytes,
            "memory_budget": vitals.memory_budget,
            "views": vitals.views,
            "fill_lag_secs": vitals.fill_lag.secs_f64(),
            "lacks_directory": self.front().is_some() && self.service().is_none(),
            "health": health,
            "origin_counts": vitals.origin,
        })
    }
}
