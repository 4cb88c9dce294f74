//! A group of alerting and recording rules, from a file or from Prometheus's `/api/v1/rules`.

use panewise_model::Duration;
use serde_json::Value;

use super::document::{items, text};
use super::{Entry, Found, positive};

pub fn queries(group: &Value, default_interval: Duration) -> Vec<Found> {
    let group_name = text(&group["name"]).unwrap_or_else(|| "rules".to_owned());
    if !group.get("rules").is_some_and(|rules| rules.is_array() || rules.is_null()) {
        let entry = Err("the group has no list of `rules`".to_owned());
        return vec![Found { titles: vec![group_name], entry }];
    }
    let every = match text(&group["interval"]).as_deref() {
        None | Some("0" | "0s") => Ok(default_interval),
        Some(seconds) if group["interval"].is_number() => positive(&format!("{seconds}s")),
        Some(interval) => positive(interval),
    };
    let found = |rule: &Value| {
        let first = |keys: &[&str]| keys.iter().find_map(|key| text(&rule[key]));
        let name =
            first(&["record", "alert", "name", "title"]).unwrap_or_else(|| "rule".to_owned());
        let entry = every.clone().and_then(|every| {
            let promql = first(&["expr", "query"]).ok_or("it has no `expr`")?;
            Ok(Entry { promql: Some(promql.trim().to_owned()), every, ..Entry::default() })
        });
        Found { titles: vec![group_name.clone(), name], entry }
    };
    items(&group["rules"]).iter().map(found).collect()
}
