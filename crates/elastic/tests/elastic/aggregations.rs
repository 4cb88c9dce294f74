//! Corners of metrics, formats, buckets and pipelines.

use serde_json::{Value, json};

use crate::rig::Rig;

fn result(rig: &Rig, aggregation: &Value) -> Value {
    rig.search("mixed", &json!({"size": 0, "aggs": {"a": aggregation}})).0["aggregations"]["a"]
        .take()
}

/// What lies at a pointer in each bucket.
fn each(rig: &Rig, aggregation: &Value, pointer: &str) -> Value {
    let result = result(rig, aggregation);
    let buckets = result["buckets"].as_array().unwrap().iter();
    buckets.map(|bucket| bucket.pointer(pointer).cloned().unwrap_or_default()).collect()
}

#[test]
fn a_metric_keeps_what_is_not_finite() {
    let rig = Rig::with_mixed();
    let root = |field: &str| json!({"field": field, "script": "Math.sqrt(_value - 10)"});
    for (metric, value) in [
        (json!({"sum": {"field": "d"}}), json!("Infinity")),
        (json!({"avg": {"field": "d"}}), json!("Infinity")),
        (json!({"avg": {"field": "no"}}), json!(null)),
        (json!({"min": {"field": "one", "script": "_value / 0"}}), json!(null)),
        (json!({"avg": root("one")}), json!("NaN")),
        (json!({"sum": root("l")}), json!("NaN")),
        (json!({"min": root("l")}), json!("NaN")),
        (json!({"max": root("i")}), json!("NaN")),
        (json!({"sum": {"field": "i", "script": "_value * 2", "missing": 100}}), json!(208.0)),
    ] {
        assert_eq!(result(&rig, &metric), json!({"value": value}), "{metric}");
    }
}

#[test]
fn numbers_are_formatted_as_java_does() {
    let rig = Rig::with_mixed();
    for (format, number, text) in [
        ("#.00", "0.5", ".50"),
        ("#.0#", "0.0", ".0"),
        ("#.00", "-0.004", "-.00"),
        (".##", "0.1", ".1"),
        ("##.#", "0.5", "0.5"),
        ("#", "2.5", "2"),
        ("0.0", "-0.0", "-0.0"),
        ("00.00000000000000000000", "0.1", "00.10000000000000000000"),
        ("a0.0b", "-_value / 0", "-a∞b"),
    ] {
        let stats = json!({"stats": {"field": "f", "script": number, "format": format}});
        assert_eq!(result(&rig, &stats)["max_as_string"], text, "{format}");
    }
    let longs = json!({"terms": {"field": "l", "format": "0"}});
    assert_eq!(each(&rig, &longs, "/key_as_string"), json!(["-3", "9007199254740993"]));
}

#[test]
fn buckets_are_chosen_and_ordered() {
    let rig = Rig::with_mixed();
    let only_c =
        json!({"f": {"filter": {"term": {"k": "c"}}, "aggs": {"m": {"min": {"field": "i"}}}}});
    let bounds = json!({"min": 10, "max": 30});
    let page = |source: Value, after: Value| json!({"composite": {"sources": [{"s": source}], "after": {"s": after}}});
    for (grouping, keys) in [
        (json!({"terms": {"field": "i", "include": [-1.5, 5.9]}}), json!([5])),
        (json!({"terms": {"field": "no", "missing": "x", "min_doc_count": 0}}), json!(["x"])),
        (
            json!({"terms": {"field": "i", "order": {"f>m": "desc"}}, "aggs": only_c}),
            json!([1, 5, 31, 12]),
        ),
        (
            json!({"histogram": {"field": "i", "interval": 10, "offset": -3, "hard_bounds": bounds}}),
            json!([7.0, 17.0, 27.0]),
        ),
        (page(json!({"terms": {"field": "i", "order": "desc"}}), json!(5.5)), json!([{"s": 1}])),
        (
            page(json!({"histogram": {"field": "i", "interval": 10}}), json!("10")),
            json!([{"s": 30.0}]),
        ),
    ] {
        assert_eq!(each(&rig, &grouping, "/key"), keys, "{grouping}");
    }
    let terms = json!({"a": {"terms": {"field": "no", "missing": "x", "min_doc_count": 0}}});
    let nothing = json!({"query": {"match_none": {}}, "aggs": terms});
    let buckets = &rig.search("mixed", &nothing).0["aggregations"]["a"]["buckets"];
    assert_eq!(buckets, &json!([{"key": "x", "doc_count": 0}]));
    assert_eq!(rig.search("none*", &nothing).0.get("aggregations"), None);
}

#[test]
fn a_pipeline_skips_the_gaps() {
    let rig = Rig::with_mixed();
    let under = |order: &str, pipeline: Value| {
        let inner = json!({"f": {"filter": {"term": {"k": "c"}}}, "m": {"max": {"field": "i"}}, "p": pipeline});
        let histogram = json!({"field": "i", "interval": 10, "order": {"_key": order}});
        each(&rig, &json!({"histogram": histogram, "aggs": inner}), "/p")
    };
    let script = |path: &str, gaps: &str| json!({"bucket_script": {"buckets_path": path, "script": "params._value + 1", "gap_policy": gaps}});
    assert_eq!(
        under("asc", script("f>_count", "skip")),
        json!([{"value": 1.0}, {"value": 2.0}, null, {"value": 1.0}])
    );
    assert_eq!(
        under("asc", script("m", "keep_values")),
        json!([{"value": 6.0}, {"value": 13.0}, null, {"value": 32.0}])
    );
    assert_eq!(
        under("desc", json!({"derivative": {"buckets_path": "_count", "unit": "1ms"}})),
        json!([null, {"value": -1.0}, {"value": 1.0}, {"value": 0.0}])
    );
}

#[test]
fn an_order_computes_only_its_own_path() {
    let rig = Rig::with_mixed();
    // Building all that lies under each criterion would take 10^20 steps.
    let order = vec![json!({"f": "asc"}); 9];
    let nested = (0..20).fold(json!({"max": {"field": "i"}}), |inner, _| {
        let filter = json!({"filter": {"match_all": {}}, "aggs": {"a": inner}});
        json!({"terms": {"field": "one", "order": order}, "aggs": {"f": filter}})
    });
    let body = json!({"size": 0, "aggs": {"a": nested}});
    let reply = rig.send("POST", "/mixed/_search", &body.to_string());
    assert!(reply.body.contains(r#""a":{"value":5.0}"#), "{}", reply.body);
}
