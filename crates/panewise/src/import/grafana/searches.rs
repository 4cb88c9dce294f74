//! The searches that Grafana's Elasticsearch data source builds from a panel's settings.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use panewise_model::Duration;
use regex::Regex;
use serde_json::{Map, Value, json};

use super::scope::{REFERENCE, Scope};
use crate::import::document::{items, number, text};

/// What Grafana asks for when a panel sets no limit.
const MOST_TERMS: f64 = 500.0;
/// Each is nested in the one before it.
const MOST_BUCKETS: usize = 16;

static TESTS: LazyLock<Regex> = LazyLock::new(|| {
    let test = format!(r#"(?<key>[\w@][\w@.-]*)\s*[:=]\s*(?<test>"[^"]*"|\([^)]*\)|{REFERENCE})"#);
    Regex::new(&test).expect("it is valid")
});

pub struct Panel<'a> {
    pub target: &'a Value,
    /// For the Lucene query, and for everything else.
    pub lucene: Scope<'a>,
    pub plain: Scope<'a>,
    pub range: Duration,
    pub interval: Duration,
}

impl Panel<'_> {
    /// The body, and the columns that it tests against variables.
    pub fn search(&self) -> Result<(Value, BTreeSet<String>), String> {
        let buckets = items(&self.target["bucketAggs"]);
        let metrics = items(&self.target["metrics"]);
        let lists = |metric: &Value| {
            matches!(metric["type"].as_str(), Some("raw_data" | "raw_document" | "logs"))
        };
        if buckets.is_empty() || metrics.iter().any(lists) {
            return Err("it lists documents, which no view holds".to_owned());
        }
        if buckets.len() > MOST_BUCKETS {
            return Err(format!("it has more than {MOST_BUCKETS} levels of buckets"));
        }
        let mut aggs = Map::new();
        for metric in metrics.iter().filter(|metric| metric["type"] != "count") {
            aggs.extend(self.metric(metric)?);
        }
        for bucket in buckets.iter().rev() {
            let (kind, body) = self.bucket(bucket, &mut aggs)?;
            aggs = Map::from_iter([(id(bucket), json!({kind: body, "aggs": aggs}))]);
        }

        let template = text(&self.target["query"]).unwrap_or_default();
        let is_picked =
            |test: &str| self.lucene.named_in(test).iter().any(|variable| variable.is_picked());
        let varying = TESTS.captures_iter(&template).filter(|found| is_picked(&found["test"]));
        let varying = varying.map(|found| found["key"].trim_end_matches(".keyword").to_owned());
        let filter = json!([{"range": {self.time_field(): {"gte": self.start(), "lte": "now"}}}, self.query(&template)?]);
        Ok((
            json!({"size": 0, "query": {"bool": {"filter": filter}}, "aggs": aggs}),
            varying.collect(),
        ))
    }

    fn time_field(&self) -> String {
        text(&self.target["timeField"]).unwrap_or_else(|| "@timestamp".to_owned())
    }

    fn start(&self) -> String {
        format!("now-{}s", self.range.millis() / 1_000)
    }

    fn query(&self, template: &str) -> Result<Value, String> {
        let query =
            self.lucene.expand_tested(if template.trim().is_empty() { "*" } else { template })?;
        Ok(json!({"query_string": {"analyze_wildcard": true, "query": query}}))
    }

    /// Those of its settings that have a value, and its field.
    fn settings(&self, holder: &Value) -> Result<Value, String> {
        let given = holder["settings"]
            .as_object()
            .into_iter()
            .flatten()
            .map(|(key, value)| (key.as_str(), value));
        let mut settings = json!({});
        for (key, value) in given.chain([("field", &holder["field"])]) {
            match value {
                Value::Null => {}
                Value::String(text) if text.is_empty() => {}
                Value::String(text) => settings[key] = self.plain.expand(text)?.into(),
                _ => settings[key] = value.clone(),
            }
        }
        Ok(settings)
    }

    /// `None` for a pipeline that has no input yet.
    fn metric(&self, metric: &Value) -> Result<Option<(String, Value)>, String> {
        let (kind, mut body) = (text(&metric["type"]).unwrap_or_default(), self.settings(metric)?);
        let path = |wanted: &Value| {
            let read = items(&self.target["metrics"])
                .iter()
                .find(|metric| text(wanted) == Some(id(metric)))?;
            Some(if read["type"] == "count" { "_count".to_owned() } else { id(read) })
        };
        if let Some(inline) = body["script"].get("inline").cloned() {
            body["script"] = inline;
        }
        match kind.as_str() {
            "bucket_script" => {
                let variables = items(&metric["pipelineVariables"]).iter();
                body["buckets_path"] = variables
                    .filter_map(|it| text(&it["name"]).zip(path(&it["pipelineAgg"])))
                    .collect();
            }
            "derivative" | "cumulative_sum" | "serial_diff" | "moving_fn" => {
                let Some(path) = path(&metric["field"]).or(path(&metric["pipelineAgg"])) else {
                    return Ok(None);
                };
                body["buckets_path"] = path.into();
            }
            _ => return Ok(Some((id(metric), json!({kind: body})))),
        }
        body.as_object_mut().map(|body| body.remove("field"));
        Ok(Some((id(metric), json!({kind: body}))))
    }

    /// `inner` gains the metric that terms are ordered by.
    fn bucket(
        &self,
        bucket: &Value,
        inner: &mut Map<String, Value>,
    ) -> Result<(String, Value), String> {
        let (kind, settings) = (text(&bucket["type"]).unwrap_or_default(), self.settings(bucket)?);
        let mut body = json!({});
        for key in ["field", "min_doc_count", "missing", "offset"] {
            settings.get(key).into_iter().for_each(|value| body[key] = value.clone());
        }
        match kind.as_str() {
            "date_histogram" => {
                let interval = text(&settings["interval"]).filter(|interval| interval != "auto");
                let interval = interval.unwrap_or_else(|| format!("{}ms", self.interval.millis()));
                let is_calendar = matches!(interval.as_str(), "1w" | "1M" | "1q" | "1y");
                body[if is_calendar { "calendar_interval" } else { "fixed_interval" }] =
                    interval.into();
                body["field"] = text(&body["field"]).unwrap_or_else(|| self.time_field()).into();
                body["extended_bounds"] = json!({"min": self.start(), "max": "now"});
                body["format"] = "epoch_millis".into();
                if let Some(zone) = text(&settings["timeZone"]).filter(|zone| zone != "utc") {
                    body["time_zone"] = zone.into();
                }
            }
            "histogram" => {
                body["interval"] = number(&settings["interval"]).unwrap_or(1_000.0).into()
            }
            "filters" => {
                let filter = |filter: &Value| {
                    let template = text(&filter["query"]).unwrap_or_default();
                    Ok((text(&filter["label"]).unwrap_or(template.clone()), self.query(&template)?))
                };
                let filters = items(&settings["filters"]).iter().map(filter);
                body = json!({"filters": filters.collect::<Result<Value, String>>()?});
            }
            "terms" => {
                body["size"] = (number(&settings["size"]).unwrap_or(MOST_TERMS) as u64).into();
                let Some(order_by) = text(&settings["orderBy"]) else { return Ok((kind, body)) };
                let metric = items(&self.target["metrics"])
                    .iter()
                    .find(|metric| order_by.split('[').next() == Some(&id(metric)));
                let path = match metric {
                    Some(metric) if metric["type"] == "count" => "_count".to_owned(),
                    Some(metric) => {
                        inner.extend(self.metric(metric)?);
                        order_by
                    }
                    None => order_by.replace("_term", "_key"),
                };
                body["order"] =
                    json!({path: text(&settings["order"]).unwrap_or_else(|| "desc".to_owned())});
            }
            _ => return Err(format!("buckets of type `{kind}` are not supported")),
        }
        Ok((kind, body))
    }
}

fn id(holder: &Value) -> String {
    text(&holder["id"]).unwrap_or_default()
}
