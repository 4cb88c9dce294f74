//! The order of hits and what they show.

use serde_json::{Value, json};

use crate::rig::Rig;

/// One member of each hit.
fn members(rig: &Rig, index: &str, body: &Value, name: &str) -> Value {
    let reply = rig.search(index, body).0;
    reply["hits"]["hits"].as_array().unwrap().iter().map(|hit| hit[name].clone()).collect()
}

#[test]
fn a_cursor_may_be_any_value_of_its_field() {
    let rig = Rig::with_mixed();
    for (sort, after, ids) in [
        (json!({"l": "desc"}), json!(i64::MAX), json!(["0", "1", "2", "3"])),
        (json!({"l": "asc"}), json!(i64::MIN), json!(["1", "0", "2", "3"])),
        (json!({"d": "desc"}), json!("Infinity"), json!(["1", "2", "0", "3"])),
        (json!("at"), json!("2026-01-02"), json!(["1", "2", "3"])),
        (json!("i"), json!(2.5), json!(["1", "2", "3"])),
        (json!("k"), json!(1), json!(["0", "1", "2", "3"])),
    ] {
        let body = json!({"sort": [sort, "i"], "search_after": [after, 0]});
        assert_eq!(members(&rig, "mixed", &body, "_id"), ids, "{body}");
    }
}

#[test]
fn a_hit_shows_its_keys_and_its_score() {
    let rig = Rig::with_mixed();
    let unmapped = |kind: &str| json!({"no": {"order": "desc", "unmapped_type": kind}});
    for (sort, keys, best) in [
        (unmapped("long"), json!([i64::MIN]), json!(null)),
        (unmapped("double"), json!(["-Infinity"]), json!(null)),
        (unmapped("keyword"), json!([null]), json!(null)),
        (json!("f"), json!([0.1]), json!(null)),
        (json!("_score"), json!(null), json!(1.0)),
        (json!(["_score", "i"]), json!([1.0, 1]), json!(1.0)),
        (json!(["i", "_score"]), json!([1, 1.0]), json!(null)),
    ] {
        let hits = &rig.search("mixed", &json!({"size": 1, "sort": sort})).0["hits"];
        assert_eq!((&hits["hits"][0]["sort"], &hits["max_score"]), (&keys, &best), "{sort}");
    }
    assert_eq!(rig.search("mixed", &json!({"from": 9})).0["hits"]["max_score"], 1.0);
    let both = rig.ok("POST", "/mixed/_search?sort=i:desc", json!({"sort": "f"}));
    assert_eq!(both["hits"]["hits"][0]["sort"], json!([0.1, 5]));

    rig.ok("PUT", "/wide", json!({"mappings": {"properties": {"f": {"type": "double"}}}}));
    rig.index("wide", [json!({"f": 0.123456789012})]);
    let keys = members(&rig, "mixed,wide", &json!({"sort": "f"}), "sort");
    assert_eq!(keys[1], json!([0.123456789012]));
}

#[test]
fn fields_are_as_given_and_doc_values_as_stored() {
    let rig = Rig::with_mixed();
    let fields = |key: &str, wanted: Value| {
        members(&rig, "mixed", &json!({"sort": "i", key: wanted}), "fields")[0].take()
    };
    assert_eq!(
        fields("fields", json!(["k", "i", "f"])),
        json!({"k": ["b", "a", "b"], "i": [5, 1, 5], "f": [0.7, 0.1]})
    );
    let at = json!({"field": "at", "format": "use_field_mapping"});
    assert_eq!(
        fields("docvalue_fields", json!(["k", "i", "ip", at])),
        json!({"k": ["a", "b"], "i": [1, 5, 5], "ip": ["10.0.0.1", "10.0.0.2"], "at": ["2026-01-01T00:00:00.000Z"]})
    );
}

#[test]
fn a_highlight_marks_ranges_and_optional_clauses() {
    let rig = Rig::with_mixed();
    let optional = json!({"bool": {"filter": {"term": {"i": 12}}, "should": {"term": {"k": "c"}}}});
    for (query, marked) in [
        (json!({"prefix": {"k": "d"}}), vec!["d1", "d2", "d3", "d4", "d5"]),
        (json!({"range": {"k": {"gte": "b", "lte": "c"}}}), vec!["b", "b"]),
        (optional, vec!["c"]),
    ] {
        let body = json!({"query": query, "sort": "i", "highlight": {"fields": {"*": {}}}});
        let marked = Value::from_iter(marked.iter().map(|term| format!("<em>{term}</em>")));
        assert_eq!(members(&rig, "mixed", &body, "highlight")[0], json!({"k": marked}), "{query}");
    }
}

#[test]
fn filters_of_a_source_and_of_a_reply_drop_what_they_empty() {
    let rig = Rig::with_mixed();
    for (source, expected) in [
        (json!("h*t"), json!([{}, {"host.name": "n"}])),
        (json!("o.e"), json!([{"o": {"e": {}}}, {}])),
        (json!({"includes": "o", "excludes": "o.*"}), json!([{"o": {}}, {}])),
        (json!({"includes": "list", "excludes": "list.x"}), json!([{}, {"list": [{"y": 2}]}])),
    ] {
        let body = json!({"size": 2, "sort": "i", "_source": source});
        assert_eq!(members(&rig, "mixed", &body, "_source"), expected, "{source}");
    }
    let all = json!({"total": {"value": 4, "relation": "eq"}, "max_score": null, "hits": []});
    for (patterns, expected) in [
        ("-hits.total.*", json!({"max_score": null, "hits": []})),
        ("hits.total.value.**", json!(null)),
        ("hits.**", all.clone()),
        ("", all),
    ] {
        let reply =
            rig.ok("GET", &format!("/mixed/_search?size=0&sort=&filter_path={patterns}"), "");
        assert_eq!(reply["hits"], expected, "{patterns}");
    }
}
