//! Runs Elasticsearch's REST tests of aggregations, from the folder in `ELASTIC_REST_YAML_DIR`.

use std::collections::BTreeMap;
use std::fs;

use regex::Regex;
use serde_json::{Value, json};

use crate::rig::Rig;

/// Parts of `file: test`, and why such a test is left out.
const SKIPS: [(&str, &str); 5] = [
    (
        "sig_t|(?i:geo_?tile)|geohash|geo_distance|median_absolute|auto_date|adjacency|weighted_avg|\
         variable_width|rare_terms|top_hits|(?i:IP range)|percentile_ranks",
        "its aggregation is not offered",
    ),
    ("Max pipeline|max_bucket pipeline|bucket_sort", "pipelines over siblings are not offered"),
    (
        "nested parent",
        "the nested aggregation, which needs Lucene's child documents, is not offered",
    ),
    (
        "terms lookup and ensure it's cached",
        "it tests how the request cache treats a lookup of terms",
    ),
    (
        "hdr_metric: Negative values",
        "it expects a partial answer from the shards that did not fail",
    ),
];

#[test]
#[ignore = "needs ELASTIC_REST_YAML_DIR"]
fn corpus() {
    let dir =
        std::env::var("ELASTIC_REST_YAML_DIR").expect("ELASTIC_REST_YAML_DIR names the folder");
    let mut paths = Vec::from_iter(fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path()));
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "yml"));
    paths.sort();
    let skips = SKIPS.map(|(pattern, reason)| (Regex::new(pattern).unwrap(), reason));
    let (mut passed, mut skipped, mut failed) = (0, BTreeMap::<_, Vec<_>>::new(), Vec::new());
    let mut in_part = Vec::new();
    for path in paths {
        let text = fs::read_to_string(&path).unwrap();
        let (mut setup, file) = (Vec::new(), path.file_stem().unwrap().display().to_string());
        for section in text.split("\n---") {
            // A field is named `n`.
            let options = serde_saphyr::options! { strict_booleans: true };
            let parsed: Result<Option<BTreeMap<String, Vec<Value>>>, _> =
                serde_saphyr::from_str_with_options(section, options);
            let Ok(parsed) = parsed else {
                let title =
                    format!("{file}: {}", section.trim().lines().next().unwrap_or_default());
                match skips.iter().find(|(pattern, _)| pattern.is_match(&title)) {
                    Some((_, reason)) => skipped.entry(*reason).or_default().push(title),
                    None => failed.push(format!("{title}: {parsed:?}")),
                }
                continue;
            };
            for (name, steps) in parsed.into_iter().flatten() {
                let title = format!("{file}: {name}");
                match (name.as_str(), skips.iter().find(|(pattern, _)| pattern.is_match(&title))) {
                    ("setup", _) => setup = steps,
                    ("teardown", _) => {}
                    (_, Some((_, reason))) => skipped.entry(*reason).or_default().push(title),
                    _ => {
                        let own = without_internals(&steps);
                        match run(setup.iter().chain(&own)) {
                            Ok(()) if own == steps => passed += 1,
                            Ok(()) => in_part.push(title),
                            Err(cause) => failed.push(format!("{title}: {cause:.600}")),
                        }
                    }
                }
            }
        }
    }
    skipped.iter().for_each(|(reason, titles)| {
        println!("Skipped, since {reason}:\n  {}", titles.join("\n  "))
    });
    println!(
        "Passed without their checks of Lucene's profile or caches:\n  {}",
        in_part.join("\n  ")
    );
    println!(
        "{passed} passed, {} in part, {} skipped, {} failed",
        in_part.len(),
        skipped.values().flatten().count(),
        failed.len()
    );
    assert!(passed > 0 && failed.is_empty(), "{}", failed.join("\n"));
}

/// Leaves out what asks for Lucene's profile or statistics, and what checks those.
fn without_internals(steps: &[Value]) -> Vec<Value> {
    let (mut own, mut is_of_statistics) = (Vec::new(), false);
    for mut step in steps.iter().cloned() {
        if let Some(call) = step.get("do") {
            is_of_statistics = call.get("indices.stats").is_some();
        }
        if let Some(Value::Object(body)) = step.pointer_mut("/do/search/body") {
            body.remove("profile");
        }
        if !is_of_statistics && !step.to_string().contains("\"profile.") {
            own.push(step);
        }
    }
    own
}

fn run<'a>(steps: impl Iterator<Item = &'a Value>) -> Result<(), String> {
    let (rig, mut reply) = (Rig::new(), Value::Null);
    for (verb, argument) in steps.flat_map(|step| step.as_object().unwrap()) {
        let pairs = || {
            argument.as_object().unwrap().iter().map(|(path, wanted)| (at(&reply, path), wanted))
        };
        let is_true = || {
            ![json!(null), json!(false), json!(0), json!(0.0), json!("")]
                .contains(at(&reply, argument.as_str().unwrap()))
        };
        let holds = match verb.as_str() {
            "skip" => true,
            "do" => {
                reply = call(&rig, argument)?;
                true
            }
            "is_true" => is_true(),
            "is_false" => !is_true(),
            "match" => pairs().all(|(found, wanted)| equal(found, wanted)),
            "length" => pairs().all(|(found, wanted)| {
                found
                    .as_array()
                    .map(Vec::len)
                    .or(found.as_object().map(|map| map.len()))
                    .is_some_and(|length| *wanted == length)
            }),
            other => return Err(format!("the runner lacks `{other}`")),
        };
        if !holds {
            return Err(format!(
                "{verb} {argument} does not hold for {}",
                reply.get("aggregations").unwrap_or(&reply)
            ));
        }
    }
    Ok(())
}

/// Deprecation warnings are not sent, so `warnings` is not checked.
fn call(rig: &Rig, step: &Value) -> Result<Value, String> {
    let is_call = |(key, _): &(&String, _)| {
        !["catch", "warnings", "allowed_warnings"].contains(&key.as_str())
    };
    let (api, arguments) = step.as_object().unwrap().iter().find(is_call).unwrap();
    let text = |json: &Value| json.as_str().map_or_else(|| json.to_string(), str::to_owned);
    let joined = |json: &Value, separator| {
        json.as_array().map_or_else(
            || text(json),
            |items| Vec::from_iter(items.iter().map(text)).join(separator),
        )
    };
    let [index, id, body] = [("index", ","), ("id", ""), ("body", "\n")].map(|(key, separator)| {
        arguments.get(key).map(|json| joined(json, separator)).unwrap_or_default()
    });
    let (method, path) = match api.as_str() {
        "indices.create" => ("PUT", index),
        "indices.refresh" => ("POST", format!("{index}/_refresh")),
        "indices.put_mapping" => ("PUT", format!("{index}/_mapping")),
        "cluster.health" => ("GET", "_cluster/health".to_owned()),
        "cluster.put_settings" => ("PUT", "_cluster/settings".to_owned()),
        "index" => ("POST", format!("{index}/_doc/{id}")),
        "bulk" | "search" => ("POST", format!("{index}/_{api}")),
        other => return Err(format!("the runner lacks `{other}`")),
    };
    let parameters = arguments
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(key, _)| !["index", "id", "body"].contains(&key.as_str()));
    let query =
        Vec::from_iter(parameters.map(|(key, value)| format!("{key}={}", text(value)))).join("&");
    let reply = rig.send(method, &format!("/{path}?{query}"), &body);
    let is_expected = match step["catch"].as_str() {
        None => reply.status < 300 && !reply.body.contains(r#""errors":true"#),
        Some("bad_request") => reply.status == 400,
        Some("request") => reply.status >= 400,
        Some(pattern) => {
            reply.status >= 400
                && Regex::new(pattern.trim_matches('/')).unwrap().is_match(&reply.body)
        }
    };
    if is_expected {
        Ok(serde_json::from_str(&reply.body).unwrap())
    } else {
        Err(format!("{api} {}: {}", step["catch"], reply.body))
    }
}

fn at<'a>(json: &'a Value, path: &str) -> &'a Value {
    path.replace("\\.", "\0").split('.').fold(json, |json, name| match name.parse::<usize>() {
        Ok(position) if json.is_array() => &json[position],
        _ => &json[name.replace('\0', ".")],
    })
}

fn equal(found: &Value, wanted: &Value) -> bool {
    match (found.as_f64(), wanted.as_f64()) {
        (Some(found), Some(wanted)) => (found - wanted).abs() <= 1e-12 * wanted.abs(),
        _ => found == wanted,
    }
}
