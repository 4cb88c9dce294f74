//! Eight typical panels over the fleet's metrics.

use panewise_model::{Duration, Steps, Timestamp};

use super::SCRAPE_INTERVAL;

pub const PANEL_RANGE: Duration = Duration::from_mins(60);
/// The longest window of any panel: the history needed before the first point.
pub const WARM_UP: Duration = Duration::from_mins(5);

pub struct Panel {
    pub name: &'static str,
    pub promql: &'static str,
}

pub const PANELS: [Panel; 8] = [
    Panel { name: "traffic", promql: "sum by (service) (rate(http_requests_total[1m]))" },
    Panel {
        name: "error_ratio",
        promql: "sum(rate(http_requests_total{code=~\"5..\"}[5m])) \
                 / sum(rate(http_requests_total[5m]))",
    },
    Panel {
        name: "latency_p99",
        promql: "histogram_quantile(0.99, \
                 sum by (le, service) (rate(http_duration_seconds_bucket[5m])))",
    },
    Panel { name: "top_routes", promql: "topk(5, sum by (route) (rate(http_requests_total[5m])))" },
    Panel {
        name: "one_service",
        promql: "sum by (route) (rate(http_requests_total{service=\"svc-1\"}[5m]))",
    },
    Panel { name: "queue_p99", promql: "quantile by (service) (0.99, queue_wait_ms)" },
    Panel {
        name: "worst_queue",
        promql: "max by (service) (quantile_over_time(0.99, queue_wait_ms[5m]))",
    },
    Panel { name: "memory", promql: "avg by (service) (resident_bytes)" },
];

/// The points of a panel that ends at `end`.
pub fn dashboard_steps(end: Timestamp) -> Steps {
    Steps::between(end - PANEL_RANGE, end, SCRAPE_INTERVAL)
}

/// The workload file that declares every panel.
pub fn dashboard_workload() -> String {
    let schedule =
        format!("every: {SCRAPE_INTERVAL}, range: {PANEL_RANGE}, step: {SCRAPE_INTERVAL}");
    let declare =
        |Panel { name, promql }| format!("  - {{name: {name}, promql: '{promql}', {schedule}}}\n");
    let queries = PANELS.map(declare).concat();
    format!("metrics:\n  scrape_interval: {SCRAPE_INTERVAL}\nqueries:\n{queries}")
}
