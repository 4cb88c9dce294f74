//! What Panewise itself asks of a server with Prometheus's API.

use std::borrow::Cow;
use std::collections::BTreeMap;

use foldhash::HashSet;
use panewise_model::workload::MetricStatistics;
use panewise_model::{Duration, Labels, Steps, Timestamp};
use panewise_summary::ABSENT;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::Prometheus;
use crate::upstream::Term;
use crate::{OriginError, Upstream};

pub const PROBE: &str = "/api/v1/query?query=1";
const PROBED_TIME: Duration = Duration::from_mins(10);
const MOST_PROBED_SERIES: &str = "50000";
const MOST_VALUES: usize = 50_000_000;

/// Which parts of a query mean to the origin what they mean to Panewise.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Prometheus3,
    /// Prometheus 2 and the systems that embed its engine: a subquery's window may hold its start.
    OlderEngine,
    /// Another engine, such as VictoriaMetrics's. No part is taken to be the same.
    Foreign,
}

#[derive(Deserialize)]
pub struct Envelope<T> {
    pub data: T,
    #[serde(default)]
    warnings: Vec<String>,
    /// How a cluster of VictoriaMetrics says that some of its nodes were left out.
    #[serde(default, rename = "isPartial")]
    is_partial: bool,
}

#[derive(Deserialize)]
struct Build {
    version: String,
    /// Prometheus, Thanos and Mimir give it, and VictoriaMetrics does not.
    revision: Option<String>,
    application: Option<String>,
}

#[derive(Deserialize)]
struct Matrix<'a> {
    #[serde(borrow)]
    result: Vec<Series<'a>>,
}

type LabelSet<'a> = BTreeMap<Cow<'a, str>, Cow<'a, str>>;

#[derive(Deserialize)]
struct Series<'a> {
    metric: LabelSet<'a>,
    #[serde(default, borrow)]
    values: Vec<(f64, &'a str)>,
    histograms: Option<IgnoredAny>,
}

/// Each series' value at each step.
pub struct Rows {
    pub series: Vec<Labels>,
    pub values: Vec<f64>,
}

impl Upstream {
    pub(super) async fn dialect(&self, term: Term) -> Result<Dialect, OriginError> {
        let body = match self.ask(term, "/api/v1/status/buildinfo", None).await {
            // An origin that is only busy has said nothing of what it is.
            Err(OriginError::Refused { status, .. })
                if status.is_client_error() && !matches!(status.as_u16(), 408 | 429) =>
            {
                Default::default()
            }
            outcome => outcome?,
        };
        Ok(match serde_json::from_slice::<Envelope<Build>>(&body).map(|reply| reply.data) {
            Ok(Build { revision: None, .. }) | Err(_) => Dialect::Foreign,
            Ok(Build { version, application: None, .. }) if version.starts_with("3.") => {
                Dialect::Prometheus3
            }
            Ok(_) => Dialect::OlderEngine,
        })
    }

    pub(super) async fn range(
        &self,
        term: Term,
        expression: &str,
        steps: Steps,
    ) -> Result<Rows, OriginError> {
        let secs = |time: Timestamp| format!("{:.3}", time.secs_f64());
        let (start, end, step) =
            (secs(steps.first), secs(steps.last()), format!("{}ms", steps.step.millis()));
        let form = [("query", expression), ("start", &start), ("end", &end), ("step", &step)];
        let body = self.ask(term, "/api/v1/query_range", Some(&form)).await?;
        tokio::task::block_in_place(|| read_rows(&body, steps)).map_err(OriginError::Unusable)
    }
}

impl Prometheus {
    /// Counts a metric's recent series and their labels' values, from the origin's index alone.
    pub async fn probe(&self, metric: &str) -> Result<MetricStatistics, OriginError> {
        let selector = format!("{{__name__={}}}", serde_json::Value::from(metric));
        let start = (self.clock.now() - PROBED_TIME).secs_f64().to_string();
        let form = [("match[]", &*selector), ("start", &start), ("limit", MOST_PROBED_SERIES)];
        let body = self.upstream.ask(self.upstream.term(), "/api/v1/series", Some(&form)).await?;
        let reply: Envelope<Vec<LabelSet<'_>>> = serde_json::from_slice(&body)
            .map_err(|error| OriginError::Unusable(error.to_string()))?;
        let mut distinct = BTreeMap::new();
        for (name, _) in reply.data.iter().flatten().collect::<HashSet<_>>() {
            *distinct.entry(name.to_string()).or_default() += 1;
        }
        Ok(MetricStatistics {
            series: Some(reply.data.len() as u64),
            distinct,
            ..Default::default()
        })
    }
}

fn read_rows(body: &[u8], steps: Steps) -> Result<Rows, String> {
    let reply: Envelope<Matrix<'_>> =
        serde_json::from_slice(body).map_err(|error| error.to_string())?;
    if reply.is_partial || !reply.warnings.is_empty() {
        return Err(format!("it may be partial: {}", reply.warnings.join("; ")));
    }
    let size = reply.data.result.len().saturating_mul(steps.count);
    if size > MOST_VALUES {
        return Err(format!("it has more than {MOST_VALUES} points"));
    }
    let mut rows = Rows { series: Vec::new(), values: vec![ABSENT; size] };
    for (series, row) in reply.data.result.iter().zip(rows.values.chunks_exact_mut(steps.count)) {
        if series.histograms.is_some() {
            return Err("it has native histograms".into());
        }
        rows.series.push(Labels::from_pairs(
            series.metric.iter().map(|(name, value)| (&**name, &**value)),
        ));
        for (secs, value) in &series.values {
            let time = Timestamp::from_millis((secs * 1e3).round() as i64);
            let position =
                usize::try_from((time - steps.first).micros() / steps.step.micros()).ok();
            let cell = position.filter(|at| steps.time(*at) == time).and_then(|at| row.get_mut(at));
            *cell.ok_or_else(|| format!("it has a point at {time}, which was not asked for"))? =
                value.parse().map_err(|_| format!("{value:?} is not a number"))?;
        }
    }
    Ok(rows)
}
