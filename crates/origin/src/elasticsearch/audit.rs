//! Compares a reply from tiles with the origin's own, made as exact as it can be asked to be.

use panewise_elastic::parse_json;
use panewise_model::{Span, Timestamp};
use serde_json::{Value as Json, json};

use super::Elasticsearch;
use super::plan::{Plan, whole};
use super::search::each_aggregation;
use crate::tables::{Result, Rows, Selection, is_near, unusable};

pub async fn compare(
    origin: &Elasticsearch,
    plan: &Plan,
    selection: &Selection,
    spans: &[Span],
    rows: &Rows,
) -> Result<Option<String>> {
    let (mut exact, mut tolerance) = (plan.template.clone(), 1e-9);
    each_aggregation(&mut exact, &mut |kind, body| {
        let (key, value, error) = match kind {
            "terms" => ("shard_size", json!(100_000), 0.0),
            // Beside Panewise's 1%, as much is left for the origin's estimate.
            "percentiles" => ("tdigest", json!({"compression": 2_000}), 0.02),
            "cardinality" => ("precision_threshold", json!(40_000), 0.02),
            _ => return Some(()),
        };
        tolerance = f64::max(tolerance, error);
        body.as_object_mut().map(|body| drop(body.insert(key.to_owned(), value)))
    });
    let aggs = exact.get("aggs").or(exact.get("aggregations")).filter(|aggs| **aggs != json!({}));
    let Some(aggs) = aggs else { return Ok(None) };
    let theirs = origin.search(selection, spans, aggs).await?;
    let ours = parse_json(&plan.reply(plan.template.clone(), Timestamp::EPOCH, rows)?)
        .map_err(unusable)?;
    Ok(difference(&ours["aggregations"], whole(&theirs)?, tolerance)
        .map(|path| format!("aggregations{path} differs")))
}

/// The path to the first one.
fn difference(ours: &Json, theirs: &Json, tolerance: f64) -> Option<String> {
    match (ours, theirs) {
        (Json::Object(own), Json::Object(other)) => {
            // OpenSearch gives an empty `meta` to some filters, and ours have no shards to err.
            let mut keys = own.keys().chain(other.keys());
            keys.find_map(|key| match key.as_str() {
                "doc_count_error_upper_bound" | "meta" => None,
                "key" | "doc_count" => {
                    difference(&ours[key], &theirs[key], 0.0).map(|_| format!(".{key}"))
                }
                _ => difference(&ours[key], &theirs[key], tolerance)
                    .map(|path| format!(".{key}{path}")),
            })
        }
        (Json::Array(own), Json::Array(other)) if own.len() == other.len() => {
            own.iter().zip(other).find_map(|(ours, theirs)| difference(ours, theirs, tolerance))
        }
        _ => {
            let numbers = ours.as_f64().zip(theirs.as_f64());
            (ours != theirs && !numbers.is_some_and(|(a, b)| is_near(a, b, tolerance)))
                .then(String::new)
        }
    }
}
