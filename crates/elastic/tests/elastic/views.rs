//! Answers from views, against plain evaluation of the documents.

use std::collections::{BTreeMap, BTreeSet};

use panewise_engine::Route;
use panewise_model::Duration;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::rig::{NOW, Rig};

const MINUTE: Duration = Duration::from_mins(1);

#[test]
fn a_window_comes_from_the_search_and_not_from_its_interval() {
    let rig = Rig::new();
    rig.ok("PUT", "/logs", json!({"mappings": {"properties": {"@timestamp": {"type": "date"}}}}));
    let last = |length: &str| json!({"size": 0, "query": {"range": {"@timestamp": {"gte": format!("now-{length}"), "lte": "now"}}}});
    rig.keep_views("logs", &[last("30s")], Duration::from_secs(30));
    rig.index("logs", [json!({"@timestamp": NOW.millis() - 5_000})]);
    assert_eq!(rig.search("logs", &last("1s")).0["hits"]["total"]["value"], 0);
    let (reply, route) = rig.search("logs", &last("30s"));
    assert_eq!((&reply["hits"]["total"]["value"], route), (&json!(1), Route::Summary));
}

#[test]
fn a_document_with_two_tags_counts_once_in_a_view_by_tag() {
    let rig = Rig::new();
    let at = "2026-01-01T11:00:00Z";
    rig.index("logs", [json!({"@timestamp": at, "tag": "c"})]);
    let by_tag = json!({"size": 0, "aggs": {"tags": {"terms": {"field": "tag.keyword"}}}});
    // A view from before the field had several values must not answer for them.
    rig.keep_views("logs", std::slice::from_ref(&by_tag), MINUTE);
    rig.index("logs", [json!({"@timestamp": at, "tag": ["a", "b"]})]);
    let buckets = json!(["a", "b", "c"].map(|key| json!({"key": key, "doc_count": 1})));
    assert_eq!(rig.search("logs", &by_tag).0["aggregations"]["tags"]["buckets"], buckets);

    rig.keep_views("logs", std::slice::from_ref(&by_tag), MINUTE);
    assert_eq!(rig.search("logs", &by_tag).0["aggregations"]["tags"]["buckets"], buckets);
    let both = json!({"bool": {"filter": [{"term": {"tag.keyword": "a"}}, {"term": {"tag.keyword": "b"}}]}});
    for (query, count) in [
        (json!({"match_all": {}}), 2),
        (both, 1),
        (json!({"terms": {"tag.keyword": ["a", "b"]}}), 1),
    ] {
        let (reply, route) = rig.search("logs", &json!({"size": 0, "query": query}));
        assert_eq!(
            (&reply["hits"]["total"]["value"], route),
            (&json!(count), Route::Summary),
            "{query}"
        );
    }
}

struct Document {
    time: Option<i64>,
    tags: BTreeSet<String>,
    sizes: Vec<i64>,
}

#[test]
fn nested_buckets_over_two_indices_equal_plain_evaluation() {
    let (rig, mut random) = (Rig::new(), Xoshiro256PlusPlus::seed_from_u64(8));
    let documents = Vec::from_iter((0..600).map(|_| {
        Document {
            time: random
                .random_bool(0.95)
                .then(|| NOW.millis() - random.random_range(0..3_600_000)),
            tags: (0..random.random_range(0..3))
                .map(|_| format!("t{}", random.random_range(0..4)))
                .collect(),
            sizes: (0..random.random_range(0..3)).map(|_| random.random_range(0..20)).collect(),
        }
    }));
    for (index, half) in ["logs-1", "logs-2"].into_iter().zip(documents.chunks(300)) {
        let properties =
            json!({"at": {"type": "date"}, "tag": {"type": "keyword"}, "size": {"type": "long"}});
        rig.ok("PUT", &format!("/{index}"), json!({"mappings": {"properties": properties}}));
        rig.index(
            index,
            half.iter().map(|it| json!({"at": it.time, "tag": it.tags, "size": it.sizes})),
        );
    }
    let (from, to) = (NOW.millis() - 3_000_123, NOW.millis() - 200_456);
    let metrics =
        json!({"sum": {"sum": {"field": "size"}}, "distinct": {"cardinality": {"field": "size"}}});
    let times = json!({"date_histogram": {"field": "at", "fixed_interval": "10m", "min_doc_count": 1}, "aggs": metrics});
    let body = json!({
        "size": 0,
        "query": {"bool": {"filter": {"range": {"at": {"gte": from, "lte": to}}}, "must_not": {"term": {"tag": "t0"}}}},
        "aggs": {"tags": {"terms": {"field": "tag", "order": {"_key": "asc"}}, "aggs": {"times": times}}},
    });

    let mut expected = BTreeMap::<(&str, i64), (u64, Vec<i64>)>::new();
    for document in documents.iter().filter(|document| !document.tags.contains("t0")) {
        let Some(time) = document.time.filter(|time| (from..=to).contains(time)) else { continue };
        for tag in &document.tags {
            let (count, sizes) = expected.entry((tag, time / 600_000 * 600_000)).or_default();
            *count += 1;
            sizes.extend(&document.sizes);
        }
    }
    let expected = Value::from_iter(expected.iter().map(|((tag, time), (count, sizes))| {
        json!([
            tag,
            time,
            count,
            sizes.iter().sum::<i64>() as f64,
            BTreeSet::from_iter(sizes).len()
        ])
    }));
    for route in [Route::Raw, Route::Mixed] {
        let (reply, taken) = rig.search("logs-*", &body);
        let found =
            reply["aggregations"]["tags"]["buckets"].as_array().unwrap().iter().flat_map(|tag| {
                let times = tag["times"]["buckets"].as_array().unwrap().iter();
                times.map(|it| {
                    json!([
                        tag["key"],
                        it["key"],
                        it["doc_count"],
                        it["sum"]["value"],
                        it["distinct"]["value"]
                    ])
                })
            });
        assert_eq!((Value::from_iter(found), taken), (expected.clone(), route));
        rig.keep_views("logs-*", std::slice::from_ref(&body), MINUTE);
    }
}

#[test]
fn estimates_of_two_indices_are_not_added_up() {
    let rig = Rig::new();
    rig.index("a", (0..4).map(|n| json!({"n": n})));
    rig.index("b", (2..6).map(|n| json!({"n": n})));
    let aggs = json!({"distinct": {"cardinality": {"field": "n"}}, "median": {"percentiles": {"field": "n", "percents": [50]}}});
    let (reply, _) = rig.search("a,b", &json!({"size": 0, "aggs": aggs}));
    assert_eq!(
        reply["aggregations"],
        json!({"distinct": {"value": 6}, "median": {"values": {"50.0": 2.5}}})
    );
}

#[test]
fn a_batch_keeps_its_order_and_each_error_in_its_place() {
    let rig = Rig::new();
    rig.index("logs", (0..5).map(|n| json!({"n": n})));
    let below = |n| json!({"size": 0, "query": {"range": {"n": {"lt": n}}}});
    let body = format!(
        "{{}}\n{}\n{{\"index\":\"gone\"}}\n{{}}\n\n{}\n{{}}\n{}\n",
        below(3),
        below(1),
        below(3)
    );
    let reply = rig.ok("POST", "/logs/_msearch?filter_path=responses.status,**.total.value", body);
    let found = |count| json!({"status": 200, "hits": {"total": {"value": count}}});
    assert_eq!(reply, json!({"responses": [found(3), {"status": 404}, found(1), found(3)]}));
}
