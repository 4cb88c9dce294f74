//! Panewise's own metrics, in the OpenMetrics text format.

use std::fmt;

use panewise_origin::Health;
use prometheus_client::encoding::text::encode;
use prometheus_client::encoding::{EncodeCounterValue, EncodeMetric, MetricEncoder};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::{Metric, Registry};

use super::Console;
use super::overview::OriginCounts;
use crate::activity::{Language, Via};

/// Series of one type, each with its labels.
#[derive(Debug)]
struct Labelled<M>(Vec<(Vec<(&'static str, &'static str)>, M)>);

impl<M: EncodeMetric> EncodeMetric for Labelled<M> {
    fn encode(&self, mut encoder: MetricEncoder<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|(labels, series)| series.encode(encoder.encode_family(labels)?))
    }

    fn metric_type(&self) -> MetricType {
        self.0.first().map_or(MetricType::Unknown, |(_, series)| series.metric_type())
    }
}

fn counters<N: EncodeCounterValue>(
    label: &'static str,
    names: [&'static str; 2],
    values: [N; 2],
) -> Labelled<ConstCounter<N>> {
    let series = names.into_iter().zip(values);
    Labelled(series.map(|(name, value)| (vec![(label, name)], ConstCounter::new(value))).collect())
}

fn gauge(value: impl TryInto<i64>) -> impl Metric {
    ConstGauge::new(value.try_into().unwrap_or(i64::MAX))
}

impl Console {
    pub fn metrics(&self, health: Option<&Health>) -> Result<String, fmt::Error> {
        let vitals = self.vitals(&self.view_reports());
        let (totals, usage) = (vitals.totals, vitals.usage);
        let mut all = Registry::with_prefix("panewise");

        let version = vec![("version", env!("CARGO_PKG_VERSION"))];
        all.register("build_info", "The running release", Labelled(vec![(version, gauge(1))]));
        let started = gauge(self.started.millis() / 1_000);
        all.register("start_time_seconds", "When the server started, in Unix time", started);

        let answers = Language::ALL.into_iter().flat_map(|(language, language_name)| {
            Via::ALL.map(|(via, route)| {
                let count = ConstCounter::new(totals.answers[language as usize][via as usize]);
                (vec![("language", language_name), ("route", route)], count)
            })
        });
        all.register("queries", "Queries answered", Labelled(answers.collect()));
        let durations = self.activity().durations.clone();
        all.register("query_duration_seconds", "The time to answer a query", durations);
        let saved = counters("baseline", ["estimated", "measured"], totals.saved_secs);
        all.register("saved_seconds", "The time that views took off answers", saved);
        let failures = counters("status", ["4xx", "5xx"], totals.failures);
        all.register("failed_requests", "HTTP requests that failed", failures);

        let samples = ConstCounter::new(vitals.ingested.samples);
        all.register("ingested_samples", "Samples written", samples);
        all.register("ingested_rows", "Rows written", ConstCounter::new(vitals.ingested.rows));
        all.register("series", "Series stored", gauge(usage.series));
        all.register("disk_bytes", "The size of the stored data", gauge(usage.disk_bytes));
        all.register("memory_bytes", "What counts against the budget", gauge(usage.memory_bytes));
        all.register("memory_budget_bytes", "The memory budget", gauge(vitals.memory_budget));
        all.register("views", "Views kept", gauge(vitals.views));
        let lag = ConstGauge::new(vitals.fill_lag.secs_f64());
        all.register("fill_lag_seconds", "How far the slowest view trails the newest data", lag);
        let materialized = self.service().map(|it| it.engine.materialized()).unwrap_or_default();
        let failing = gauge(materialized.iter().filter(|it| it.last_error.is_some()).count());
        all.register("failing_refreshes", "Materialized views whose last refresh failed", failing);

        if let Some(counts) = vitals.origin {
            let origin = all.sub_registry_with_prefix("origin");
            let is_up = health.is_some_and(|health| health.answer.is_ok());
            origin.register(
                "up",
                "Whether the origin answers Panewise's own requests",
                gauge(is_up),
            );
            origin.register("view_bytes", "The memory that views take", gauge(vitals.view_bytes));
            register_counts(origin, counts);
        }
        let mut text = String::new();
        encode(&mut text, &all).map(|()| text)
    }
}

fn register_counts(origin: &mut Registry, counts: OriginCounts) {
    for (name, help, count) in [
        ("served", "Queries answered from views", counts.served),
        ("forwarded", "Requests passed to the origin", counts.forwarded),
        ("fetches", "Fills and rechecks sent to the origin", counts.fetches),
        (
            "failed_fetches",
            "Fills and rechecks that failed or may be partial",
            counts.failed_fetches,
        ),
        ("checks", "Requests for fingerprints of an origin's tables", counts.checks),
        ("audits", "Answers compared with the origin's", counts.audits),
        ("mismatches", "Answers that differed from the origin's", counts.mismatches),
    ] {
        origin.register(name, help, ConstCounter::new(count));
    }
    for (name, help, secs) in [
        ("fetch_seconds", "The time that fills and rechecks took", counts.fetch_secs),
        ("shadow_saved_seconds", "What views would have saved", counts.shadow_saved_secs),
    ] {
        origin.register(name, help, ConstCounter::new(secs));
    }
}
