//! Dashboards and rule files become the queries that Grafana and Prometheus would send.

mod corpus;
mod files;
mod panels;

use panewise::import::{Import, Options};
use panewise::workload::Planned;
use serde_json::{Value, json};

fn import_with(options: Options, text: impl AsRef<[u8]>) -> Import {
    let mut import = Import::new(options);
    import.add("file", text.as_ref()).unwrap();
    import
}

fn import(dashboard: &Value) -> Import {
    import_with(Options::default(), dashboard.to_string())
}

/// A dashboard of the last hour, with one panel of half its width.
fn dashboard(variables: Value, target: Value) -> Value {
    json!({
        "title": "Shop", "refresh": "30s", "time": {"from": "now-1h", "to": "now"},
        "templating": {"list": variables},
        "panels": [{"title": "Load (all)", "gridPos": {"w": 12}, "targets": [target]}],
    })
}

fn variables() -> Value {
    json!([
        {"name": "one", "type": "query", "current": {"value": "a\\b"}},
        {"name": "many", "type": "query", "multi": true, "current": {"value": ["a.b", "c"]}},
        {"name": "all", "type": "query", "includeAll": true, "allValue": ".*"},
        {"name": "each", "type": "query", "includeAll": true, "current": {"value": "$__all"}},
        {"name": "unsaved", "type": "query", "current": {}},
        {"name": "by", "type": "custom", "query": "Pod : pod, node", "current": null},
        {"name": "fixed", "type": "constant", "query": "x"},
        {"name": "auto", "type": "interval", "query": "1m", "current": {"value": "$__auto_interval_auto"}},
        {"name": "search", "type": "textbox", "query": ""},
        {"name": "matcher", "type": "constant", "query": "job=\"a\""},
        {"name": "window", "type": "custom", "query": "$__rate_interval, 5m"},
        {"name": "named", "type": "query", "includeAll": true, "current": {"text": "Pod", "value": "pod"}},
        {"name": "logs", "type": "datasource", "query": "loki"},
    ])
}

/// The import's workload, which must read back as the queries that went into it.
fn planned(import: &Import) -> Planned {
    let planned = Planned::parse("imported", &import.workload().unwrap()).unwrap();
    for entry in &import.entries {
        let (read, _) = planned.query(&entry.name).unwrap();
        assert_eq!(
            (&read.promql, read.every, read.step),
            (&entry.promql, Some(entry.every), entry.step)
        );
    }
    planned
}
