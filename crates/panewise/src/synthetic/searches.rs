//! Six typical panels over a day of the events, as Grafana asks Elasticsearch for them.

use panewise_model::Timestamp;
use serde_json::{Value, json};

use super::event_panels::EVENT_REFRESH;
use super::events::DAY;
use crate::answer::TOLERANCE;

pub struct SearchPanel {
    pub name: &'static str,
    lucene: &'static str,
    /// `$times` stands for a histogram of the range.
    aggs: &'static str,
    /// The relative error that its values may have.
    pub error: f64,
}

pub const SEARCH_PANELS: [SearchPanel; 6] = [
    SearchPanel {
        name: "es_requests",
        lucene: "*",
        aggs: r#"{"2": {"terms": {"field": "region", "order": {"_key": "desc"}}, "aggs": {"3": {$times}}}}"#,
        error: 0.0,
    },
    SearchPanel {
        name: "es_latency",
        lucene: "*",
        aggs: r#"{"2": {$times, "aggs": {"1": {"avg": {"field": "latency"}},
            "3": {"derivative": {"buckets_path": "1"}}}}}"#,
        error: 0.0,
    },
    SearchPanel {
        name: "es_p99",
        lucene: "*",
        aggs: r#"{"2": {"terms": {"field": "region", "order": {"_key": "desc"}},
            "aggs": {"1": {"percentiles": {"field": "latency", "percents": [99]}}}}}"#,
        error: 0.01,
    },
    SearchPanel {
        name: "es_users",
        lucene: "*",
        aggs: r#"{"2": {"terms": {"field": "service", "size": 20, "order": {"_key": "desc"}},
            "aggs": {"1": {"cardinality": {"field": "user_id"}}}}}"#,
        error: 0.02,
    },
    SearchPanel {
        name: "es_top_bytes",
        lucene: "*",
        aggs: r#"{"2": {"terms": {"field": "route", "shard_size": 200, "order": {"1": "desc"}},
            "aggs": {"1": {"sum": {"field": "bytes"}}}}}"#,
        error: 0.0,
    },
    SearchPanel {
        name: "es_failures",
        lucene: "region:eu-west AND status:>=500",
        aggs: r#"{"2": {"terms": {"field": "service", "size": 20, "order": {"_key": "desc"}},
            "aggs": {"1": {"max": {"field": "latency"}}}}}"#,
        error: 0.0,
    },
];

/// Extends a workload that has the events' table, and ends in its `queries`.
pub fn add_searches(workload: &str) -> String {
    let queries = SEARCH_PANELS.map(|panel| {
        let (name, search) = (panel.name, json!({"index": "events", "body": panel.until_now()}));
        format!("  - {{name: {name}, every: {EVENT_REFRESH}, elastic: {search}}}\n")
    });
    format!("{workload}{}", queries.concat())
}

impl SearchPanel {
    pub fn until_now(&self) -> Value {
        self.between(json!("now-24h"), json!("now"))
    }

    /// With literal bounds, both inclusive, as Grafana sends them.
    pub fn until(&self, last: Timestamp) -> Value {
        self.between(json!((last - DAY).millis()), json!(last.millis()))
    }

    fn between(&self, first: Value, last: Value) -> Value {
        let times = json!({
            "field": "ts", "fixed_interval": "5m", "min_doc_count": 0, "format": "epoch_millis",
            "extended_bounds": {"min": first, "max": last},
        });
        let aggs = self.aggs.replace("$times", &format!(r#""date_histogram": {times}"#));
        let filter = json!([
            {"range": {"ts": {"gte": first, "lte": last, "format": "epoch_millis"}}},
            {"query_string": {"analyze_wildcard": true, "query": self.lucene}},
        ]);
        let aggs: Value = serde_json::from_str(&aggs).expect("the panels are valid");
        json!({"size": 0, "query": {"bool": {"filter": filter}}, "aggs": aggs})
    }
}

/// Says where two replies' `aggregations` first differ. Only values may be off by `error`.
pub fn compare_searches(found: &Value, expected: &Value, error: f64) -> Result<(), String> {
    let is_close = |a: f64, b: f64| (a - b).abs() <= error.max(TOLERANCE) * b.abs().max(1.0);
    match (found, expected) {
        (Value::Object(found), Value::Object(expected)) if found.keys().eq(expected.keys()) => {
            // A shard of OpenSearch may not know that its counts are exact.
            let members = found.iter().zip(expected.values());
            members.filter(|((key, _), _)| *key != "doc_count_error_upper_bound").try_for_each(
                |((key, found), expected)| {
                    let error =
                        if matches!(key.as_str(), "key" | "doc_count") { 0.0 } else { error };
                    compare_searches(found, expected, error)
                        .map_err(|cause| format!("{key}: {cause}"))
                },
            )
        }
        (Value::Array(found), Value::Array(expected)) if found.len() == expected.len() => {
            found.iter().zip(expected).try_for_each(|(a, b)| compare_searches(a, b, error))
        }
        _ if found == expected => Ok(()),
        _ if error > 0.0 || found.is_f64() => match found.as_f64().zip(expected.as_f64()) {
            Some((a, b)) if is_close(a, b) => Ok(()),
            _ => {
                Err(format!("{:.200} is not near {:.200}", found.to_string(), expected.to_string()))
            }
        },
        _ => Err(format!("{:.200} is not {:.200}", found.to_string(), expected.to_string())),
    }
}
