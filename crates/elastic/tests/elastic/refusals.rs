//! What is not understood is named, and never ignored.

use serde_json::{Value, json};

use crate::rig::Rig;

#[test]
fn an_error_names_its_cause() {
    let rig = Rig::new();
    rig.index(
        "logs",
        [
            json!({"@timestamp": "2020-01-01", "n": 1, "twice": [7, 7], "text": "a b"}),
            json!({"@timestamp": "2026-01-01", "n": 1_000_000}),
        ],
    );
    let agg = |agg: Value| json!({"aggs": {"a": agg}});
    let string = |text: &str| json!({"query": {"query_string": {"query": text}}});
    let simple = |text: &str| json!({"query": {"simple_query_string": {"query": text, "fields": ["text.keyword"]}}});
    let include = |text: &str| agg(json!({"terms": {"field": "text.keyword", "include": text}}));
    let script = |text: &str| agg(json!({"avg": {"field": "n", "script": text}}));
    let nested = (0..12).fold(json!({"max": {"field": "n"}}), |inner, _| {
        json!({"filters": {"filters": vec![json!({"match_none": {}}); 8]}, "aggs": {"a": inner}})
    });
    let half = json!({"bool": {"should": vec![json!({"term": {"n": 1}}); 2_049]}});
    let source = |options: Value| json!([{"s": {"terms": options}}]);
    let searches = [
        (agg(nested), "256 MiB"),
        (json!({"query": {"bool": {"filter": [half, half]}}}), "4096 clauses"),
        (json!({"sort": vec!["n"; 101]}), "at most 100"),
        (json!({"sort": {"nope": {"unmapped_type": "bogus"}}}), "[bogus]"),
        (json!({"sort": "n", "search_after": [1], "from": 1}), "[from] must be 0"),
        (json!({"search_after": []}), "[search_after]"),
        (json!({"docvalue_fields": ["text"]}), "[text.keyword]"),
        (json!({"fields": [{"field": "n", "format": "0.0"}]}), "takes no [format]"),
        (json!({"highlight": {"fields": {}, "pre_tags": ["["]}}), "[post_tags]"),
        (json!({"track_total_hits": -2}), "[track_total_hits]"),
        (json!({"query": {"range": {"_seq_no": {"gte": 0}}}}), "[_seq_no]"),
        (json!({"query": {"range": {"n": {"gte": 1, "include_lower": false}}}}), "[include_lower]"),
        (json!({"query": {"match": {"n": {"query": 1, "operator": "x"}}}}), "[operator]"),
        (agg(json!({"terms": {"field": "n", "order": []}})), "[order]"),
        (agg(json!({"terms": {"field": "n", "value_type": "string"}})), "[value_type]"),
        (agg(json!({"max": {"field": "n", "format": "0#"}})), "number format"),
        (agg(json!({"max": {"field": "n"}, "meta": 5})), "[meta]"),
        (
            agg(
                json!({"histogram": {"field": "n", "interval": 1, "hard_bounds": {"max": 1}, "extended_bounds": {"max": 2}}}),
            ),
            "inside hard bounds",
        ),
        (
            agg(
                json!({"composite": {"sources": source(json!({"field": "n", "missing_order": "first"}))}}),
            ),
            "[missing_bucket]",
        ),
        (
            agg(
                json!({"composite": {"sources": source(json!({"field": "n"})), "after": {"s": null}}}),
            ),
            "null is no value",
        ),
        (
            agg(
                json!({"terms": {"field": "text.keyword"}, "aggs": {"p": {"bucket_script": {"buckets_path": "_key", "script": "1"}}}}),
            ),
            "[_key]",
        ),
        (json!({"collapse": {}}), "[collapse]"),
        (json!({"size": 10_001}), "Result window is too large"),
        (json!({"sort": "nope"}), "No mapping found for [nope]"),
        (json!({"query": {"fuzzy": {"text": "a"}}}), "[fuzzy]"),
        (json!({"query": {"match": {"text": "a"}}}), "full-text search"),
        (json!({"query": {"range": {"n": {"gte": 1, "relation": "within"}}}}), "[relation]"),
        (
            json!({"query": {"range": {"@timestamp": {"gte": "now-999999999y"}}}}),
            "failed to parse date",
        ),
        (json!({"query": {"term": {"n": "one"}}}), "[one]"),
        (string("error"), "full-text search"),
        (string("text.keyword:a~2"), "fuzzy"),
        (string("n:(1"), "ends too soon"),
        (string(&"(".repeat(10_000)), "deep"),
        (agg(json!({"top_hits": {}})), "[top_hits]"),
        (agg(json!({"terms": {"field": "n", "sise": 1}})), "[sise]"),
        (agg(json!({"terms": {"field": "text"}})), "[text.keyword]"),
        (agg(json!({"terms": {"field": "n", "order": {"b": "asc"}}})), "no aggregation named [b]"),
        (agg(json!({"avg": {"field": "n", "script": "doc['n'].value"}})), "arithmetic"),
        (agg(json!({"histogram": {"field": "n", "interval": 1}})), "too many buckets"),
        (
            agg(json!({"date_histogram": {"field": "@timestamp", "fixed_interval": "1s"}})),
            "too many buckets",
        ),
        (
            agg(json!({"composite": {"sources": {"a": {"terms": {"field": "twice"}}}}})),
            "repeats a key of [twice]",
        ),
        (
            agg(json!({"terms": {"field": "n", "include": {"partition": 0, "num_partitions": 0}}})),
            "[partition]",
        ),
        (agg(json!({"percentiles": {"field": "no", "missing": -1, "hdr": {}}})), "negative"),
        (include("[^x]@"), "the pattern"),
        (include("a+?"), "the pattern"),
        (include("a)|(b"), "the pattern"),
        (include(r"\ba"), "the pattern"),
        (script("_value + 08"), "[08]"),
        (script("_value + 1."), "[1.]"),
        (script("--_value"), "[--_value]"),
        (script("_value > 1"), "booleans"),
        (script("(_value > 0) + 1"), "booleans"),
        (script("-(_value > 0)"), "booleans"),
        (script("Math.abs(_value > 0)"), "booleans"),
        (script("_value ? 1 : 2"), "booleans"),
        (script("_value && _value ? 1 : 2"), "booleans"),
        (script("(_value > 0) == 1 ? 1 : 2"), "booleans"),
        (script("1 < 2 < 3 ? 1 : 0"), "booleans"),
        (script("_value > 0 ? 2 : _value > 1"), "booleans"),
        (script("_value + 3000000000"), "32 bits"),
        (script("1 / (_value > 0 ? 0 : 1)"), "by zero"),
        (string(r"text.keyword:\u0061"), "Unicode escape"),
        (simple("a~1"), "fuzzy"),
        (simple(&"a|b+".repeat(1_000)), "changes of operator"),
        (agg(json!({"derivative": {"buckets_path": "_count"}})), "as parent"),
    ];
    let searches = searches.map(|(body, cause)| ("POST", "/logs/_search", body.to_string(), cause));
    let others = [
        ("GET", "/logs/_search?scroll=1m", "", "[scroll]"),
        ("GET", "/nope/_search", "", "no such index [nope]"),
        ("GET", "/logs,no*/_count?allow_no_indices=false", "", "no such index [no*]"),
        ("GET", "/no/_count?ignore_unavailable&allow_no_indices=false", "", "no such index [no]"),
        ("GET", "/l*/_count?expand_wildcards=closed", "", "[expand_wildcards]"),
        ("GET", "/logs/_count?df=n", "", "[q]"),
        ("GET", "/logs/_search?rest_total_hits_as_int&track_total_hits=2", "", "cannot be used"),
        ("POST", "/logs/_doc?refresh=x", "{}", "[refresh]"),
        ("PUT", "/logs/_create/1?op_type=index", "{}", "[op_type]"),
        ("GET", "/_cat/indices", "", "no handler found"),
        ("POST", "/logs/_search", &"[".repeat(10_000), "deep"),
        ("POST", "/logs/_search", r#"{"size": 1, "size": 2}"#, "Duplicate field"),
        ("POST", "/logs/_bulk", "{\"index\":{\"pipeline\":\"p\"}}\n{}\n", "[pipeline]"),
        ("POST", "/logs/_doc", r#"{"n": {"m": 1}}"#, "field [n] of type [long]"),
        ("POST", "/logs/_doc", r#"{"n.m": 1}"#, "both an object and a value"),
        ("POST", "/logs/_doc", r#"{"@timestamp": [1, 2]}"#, "takes one value"),
        ("POST", "/logs/_doc", &format!("{{\"{}a\": 1}}", "a.".repeat(20)), "mapping depth"),
        ("PUT", "/logs", "", "already exists"),
        ("PUT", "/Logs", "", "lowercase"),
        (
            "PUT",
            "/new",
            r#"{"mappings": {"properties": {"k": {"type": "keyword", "normalizer": "x"}}}}"#,
            "[normalizer]",
        ),
        (
            "PUT",
            "/logs/_mapping",
            r#"{"properties": {"n": {"type": "keyword"}}}"#,
            "[n] cannot be changed",
        ),
        ("DELETE", "/*", "", "Wildcard"),
    ];
    for (method, target, body, cause) in searches
        .into_iter()
        .chain(others.map(|(method, target, body, cause)| (method, target, body.to_owned(), cause)))
    {
        let reply = rig.send(method, target, &body);
        let json: Value = serde_json::from_str(&reply.body).unwrap();
        let reason = json["error"]["root_cause"][0]["reason"].as_str().unwrap_or_default();
        assert!(
            (400..500).contains(&reply.status)
                && json["status"] == reply.status
                && reason.contains(cause),
            "{body:.200}: {json}"
        );
    }
    assert_eq!(rig.count("logs", json!({"match_all": {}})), 2);
}
