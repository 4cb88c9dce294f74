//! Grafana's second schema, with `elements` and a `layout`, rewritten as the first.

use std::collections::HashMap;

use serde_json::{Map, Value, json};

use crate::import::document::{items, texts};

pub fn to_panels(dashboard: &Value) -> Value {
    let mut places = HashMap::new();
    find_places(&dashboard["layout"], &[], &mut places);
    let elements = dashboard["elements"].as_object().into_iter().flatten();
    let panels = elements.map(|(name, element)| {
        panel(&element["spec"], places.get(name.as_str()).unwrap_or(&Value::Null))
    });
    let time = &dashboard["timeSettings"];
    json!({
        "title": dashboard["title"],
        "time": time,
        "refresh": time["autoRefresh"],
        "timezone": time["timezone"],
        "templating": {"list": items(&dashboard["variables"]).iter().map(variable).collect::<Value>()},
        "panels": panels.collect::<Value>(),
    })
}

/// Grids lie at any depth in rows and tabs, each of which may be repeated for a variable.
fn find_places<'a>(layout: &'a Value, outer: &[String], places: &mut HashMap<&'a str, Value>) {
    let repeated = [outer, &texts(&layout["repeat"]["value"])[..]].concat();
    if let Some(name) = layout["element"]["name"].as_str() {
        places.insert(name, json!({"w": layout["width"], "repeat": repeated}));
    }
    let fields = layout.as_object().into_iter().flat_map(Map::values);
    fields.chain(items(layout)).for_each(|inner| find_places(inner, &repeated, places));
}

fn panel(spec: &Value, place: &Value) -> Value {
    let data = &spec["data"]["spec"];
    let targets = data["queries"].as_array().map(|queries| queries.iter().map(target).collect());
    let mut panel = extended(
        &data["queryOptions"],
        [
            ("title", &spec["title"]),
            ("libraryPanel", &spec["libraryPanel"]),
            ("gridPos", place),
            ("repeat", &place["repeat"]),
        ],
    );
    panel.extend(targets.map(|targets| ("targets".to_owned(), targets)));
    panel.into()
}

fn target(query: &Value) -> Value {
    let (spec, inner) = (&query["spec"], &query["spec"]["query"]);
    let plugin = inner.get("group").unwrap_or(&inner["kind"]);
    let source = json!({"type": plugin, "uid": inner["datasource"]["name"]});
    let more = [("refId", &spec["refId"]), ("hide", &spec["hidden"]), ("datasource", &source)];
    extended(&inner["spec"], more).into()
}

fn variable(variable: &Value) -> Value {
    let kind = match variable["kind"].as_str().unwrap_or_default().trim_end_matches("Variable") {
        "Text" => "textbox".to_owned(),
        kind => kind.to_lowercase(),
    };
    let spec = &variable["spec"];
    let query = spec.get("pluginId").unwrap_or(&spec["query"]);
    extended(spec, [("type", &kind.into()), ("query", query)]).into()
}

fn extended<const N: usize>(object: &Value, more: [(&str, &Value); N]) -> Map<String, Value> {
    let mut fields = object.as_object().cloned().unwrap_or_default();
    fields.extend(more.map(|(key, value)| (key.to_owned(), value.clone())));
    fields
}
