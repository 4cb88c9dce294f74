//! The demo's dashboards, refreshed as Grafana would, so that the console has something to show.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use axum::http::Request;
use miette::{IntoDiagnostic, ensure};
use panewise_model::header::BYPASS;
use panewise_model::{Grid, Timestamp};

use crate::http::InProcess;
use crate::service::Service;
use crate::synthetic::{PANELS, SCRAPE_INTERVAL, dashboard_steps};

const REFRESH: Duration = Duration::from_secs(5);
const METRIC_TITLES: [&str; PANELS.len()] = [
    "Requests by service",
    "Error ratio",
    "Latency, 99th percentile",
    "Busiest routes",
    "Routes of svc-1",
    "Queue wait, 99th percentile",
    "Worst queue",
    "Memory by service",
];
/// The workload has neither. The first is learned, and no view can hold the second.
const UNDECLARED: [(&str, &str); 2] = [
    ("Requests by status", "sum by (code) (rate(http_requests_total[2m]))"),
    ("Series by metric", r#"count by (__name__) ({__name__=~"queue_.+|resident_.+"})"#),
];

struct Panel {
    dashboard: &'static str,
    title: &'static str,
    path: String,
    body: String,
}

/// Until the other end of `running` is dropped.
pub fn watch(service: &Arc<Service>, running: &Receiver<()>) -> miette::Result<()> {
    let server = InProcess::new(service)?;
    let send = |request: axum::http::request::Builder, body: &str| {
        let (status, reply) = server.answer(request.body(body.as_bytes()).into_diagnostic()?)?;
        ensure!(status.is_success(), "{}", String::from_utf8_lossy(&reply));
        Ok(())
    };
    #[cfg(feature = "sql")]
    send(Request::post("/panewise/v1/sql"), tables::MATERIALIZED)?;
    for round in 0_u64.. {
        for (id, Panel { dashboard, title, path, body }) in panels(service.engine.now()).enumerate()
        {
            if round == 0 {
                // Timed once without views, as the console's own comparison does it.
                let request = Request::post(&path).header("x-panewise-console", "1");
                send(request.header(BYPASS, "1"), &body)?;
            }
            let request = Request::post(path)
                .header("x-dashboard-uid", dashboard.to_lowercase().replace(' ', "-"))
                .header("x-dashboard-title", dashboard)
                .header("x-panel-id", id + 1)
                .header("x-panel-title", title);
            send(request, &body)?;
            if running.recv_timeout(Duration::ZERO) != Err(RecvTimeoutError::Timeout) {
                return Ok(());
            }
        }
        if running.recv_timeout(REFRESH) != Err(RecvTimeoutError::Timeout) {
            break;
        }
    }
    Ok(())
}

fn panels(now: Timestamp) -> impl Iterator<Item = Panel> {
    let steps = dashboard_steps(Grid::new(SCRAPE_INTERVAL, Default::default()).floor(now));
    let declared = METRIC_TITLES.into_iter().zip(PANELS.map(|panel| panel.promql));
    let metrics = declared.chain(UNDECLARED).map(move |(title, promql)| {
        let form = form_urlencoded::Serializer::new(String::new())
            .append_pair("query", promql)
            .append_pair("start", &steps.first.secs_f64().to_string())
            .append_pair("end", &steps.last().secs_f64().to_string())
            .append_pair("step", &steps.step.to_string())
            .finish();
        let path = format!("/api/v1/query_range?{form}");
        Panel { dashboard: "Fleet health", title, path, body: String::new() }
    });
    #[cfg(feature = "sql")]
    let metrics = metrics.chain(tables::panels(now));
    metrics
}

#[cfg(feature = "sql")]
mod tables {
    use panewise_model::{Duration, Timestamp};

    use super::Panel;
    use crate::synthetic::{EVENT_PANELS, SEARCH_PANELS, with_bounds};

    pub const MATERIALIZED: &str = "CREATE MATERIALIZED VIEW failures WITH (refresh = '30 seconds') \
        AS SELECT service, count(*) AS n FROM events WHERE status >= 500 GROUP BY service";
    const SQL_TITLES: [&str; EVENT_PANELS.len()] = [
        "Requests by region",
        "Latency by region",
        "Distinct users",
        "Failure rate",
        "Heaviest routes",
        "Latency in eu-west",
    ];
    const SEARCH_TITLES: [&str; SEARCH_PANELS.len()] = [
        "Requests over time",
        "Mean latency",
        "Latency percentiles",
        "Users by service",
        "Bytes by route",
        "Slowest failures",
    ];
    const LISTING: &str = "SELECT ts, service, route, latency FROM events \
        WHERE $time AND status >= 500 ORDER BY ts DESC LIMIT 20";

    pub fn panels(now: Timestamp) -> impl Iterator<Item = Panel> {
        let listing = with_bounds(LISTING, now - Duration::from_mins(60), now);
        let statements = SQL_TITLES.into_iter().zip(EVENT_PANELS.map(|panel| panel.until(now)));
        let statements = statements.chain([("Latest failures", listing)]).map(|(title, body)| {
            Panel { dashboard: "Traffic analytics", title, path: "/clickhouse/".into(), body }
        });
        let searches = SEARCH_TITLES.into_iter().zip(SEARCH_PANELS).map(move |(title, panel)| {
            let (path, body) = ("/elastic/events/_search".into(), panel.until(now).to_string());
            Panel { dashboard: "Request logs", title, path, body }
        });
        statements.chain(searches)
    }
}
