//! Finds the dashboards and rule groups in a file, whatever they are wrapped in.
//!
//! They are read as untyped values: Grafana has had forty schemas, in which one field may be a
//! string, a number, `false` or null.

use miette::{IntoDiagnostic, Result, WrapErr, bail};
use serde_json::Value;
use serde_saphyr::{DuplicateKeyPolicy, NonFiniteFloatPolicy};

pub enum Part {
    Dashboard(Value),
    RuleGroup(Value),
    Other { what: String, reason: String },
}

pub fn parts(bytes: &[u8]) -> Result<Vec<Part>> {
    let mut parts = Vec::new();
    let mut is_recognised = false;
    for document in documents(bytes).wrap_err("it is not valid JSON or YAML")? {
        is_recognised |= collect(document, &mut parts);
    }
    if !is_recognised {
        bail!("it holds no Grafana dashboard (with `panels` or `rows`) and no rules (in `groups`)");
    }
    Ok(parts)
}

/// The text of a scalar, or nothing for one that is empty.
pub fn text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) if !text.trim().is_empty() => Some(text.clone()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    }
}

/// Those of a list of scalars, or of one.
pub fn texts(value: &Value) -> Vec<String> {
    items(value).iter().chain([value]).filter_map(text).collect()
}

pub fn number(value: &Value) -> Option<f64> {
    text(value)?.trim().parse().ok().filter(|number| *number > 0.0)
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// For YAML whose types are not known while it is read: `no` and `007` may be names.
pub fn untyped_yaml() -> serde_saphyr::Options {
    serde_saphyr::options! {
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        // Helm's output often has a label twice.
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        // All rules may share one anchor. What aliases expand to stays limited.
        budget: serde_saphyr::budget! { enforce_alias_anchor_ratio: false },
    }
}

fn documents(bytes: &[u8]) -> Result<Vec<Value>> {
    let unmarked = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    let json: Result<_, _> = serde_json::Deserializer::from_slice(unmarked).into_iter().collect();
    json.or_else(|json_error| {
        // This reader also takes UTF-16, which is what PowerShell's `>` writes.
        let yaml: Result<_, _> =
            serde_saphyr::read_with_options(&mut &*bytes, untyped_yaml()).collect();
        match unmarked.trim_ascii_start().first() {
            Some(b'{' | b'[') => yaml.map_err(|_| json_error).into_diagnostic(),
            _ => yaml.into_diagnostic(),
        }
    })
}

/// Returns whether it found a dashboard or a list of groups, which may be empty.
fn collect(mut value: Value, parts: &mut Vec<Part>) -> bool {
    let has = |key| value.get(key).is_some();
    if ["panels", "rows", "elements"].into_iter().any(has) {
        parts.push(Part::Dashboard(value));
        return true;
    }
    if value["rules"].is_array() && has("name") {
        parts.push(Part::RuleGroup(value));
        return true;
    }
    if let Some(groups) = value.get_mut("groups").map(Value::take) {
        let is_list = groups.is_array() || groups.is_null();
        parts.extend(items(&groups).iter().cloned().map(Part::RuleGroup));
        return is_list;
    }
    let (kind, name) = (text(&value["kind"]), text(&value["metadata"]["name"]));
    let mut is_recognised = false;
    for inner in unwrap(&mut value, parts) {
        is_recognised |= collect(inner, parts);
    }
    if let Some((kind, name)) = kind.zip(name).filter(|_| !is_recognised) {
        let reason = "it holds no dashboard and no rules".to_owned();
        parts.push(Part::Other { what: format!("{kind} {name}"), reason });
    }
    is_recognised
}

/// What a list, a reply of an API or a Kubernetes resource holds.
fn unwrap(value: &mut Value, parts: &mut Vec<Part>) -> Vec<Value> {
    let mut embedded = |name: &str, file: &Value| {
        documents(file.as_str().unwrap_or_default().as_bytes()).unwrap_or_else(|error| {
            parts.push(Part::Other { what: name.to_owned(), reason: error.to_string() });
            Vec::new()
        })
    };
    match (value["kind"].as_str(), value["data"].as_object()) {
        (Some("ConfigMap"), Some(files)) => {
            let is_readable = |name: &str| {
                [".json", ".yaml", ".yml", ".rules"].iter().any(|end| name.ends_with(end))
            };
            let files = files.iter().filter(|(name, _)| is_readable(name));
            files.flat_map(|(name, file)| embedded(name, file)).collect()
        }
        (Some("GrafanaDashboard"), _) => embedded("spec.json", &value["spec"]["json"]),
        _ => match value {
            Value::Array(list) => std::mem::take(list),
            _ => (["dashboard", "spec", "items", "data"].into_iter())
                .filter_map(|key| value.get_mut(key).map(Value::take))
                .collect(),
        },
    }
}
