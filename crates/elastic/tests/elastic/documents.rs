//! Writes, mappings and hits.

use panewise_model::Duration;
use serde_json::{Value, json};

use crate::rig::Rig;

fn each(list: &Value, pick: impl Fn(&Value) -> Value) -> Value {
    list.as_array().unwrap().iter().map(pick).collect()
}

#[test]
fn a_bulk_applies_its_items_in_order_and_views_follow() {
    let rig = Rig::new();
    rig.ok(
        "PUT",
        "/shop/_doc/a",
        json!({"at": "2026-01-01T10:00:00Z", "price": 9, "note": {"x": 1}}),
    );
    let stats = json!({"size": 0, "aggs": {"price": {"stats": {"field": "price"}}}});
    rig.keep_views("shop", std::slice::from_ref(&stats), Duration::from_mins(1));
    let body = r#"
        {"create": {"_id": "a"}}
        {"price": 100}
        {"index": {"_id": "b"}}
        {"at": "2026-01-01T10:30:00Z", "price": 50}
        {"update": {"_id": "a"}}
        {"doc": {"price": 2, "note": {"y": 2}}}
        {"update": {"_id": "a"}}
        {"doc": {"price": 2}}
        {"delete": {"_id": "b"}}
        {"update": {"_id": "b"}}
        {"doc": {}}
        {"index": {}}
        {"colour": "red", "price": "cheap"}
        {"index": {}}
        {"price": 1,}
        {"index": {}}
        {"price": "3"}
    "#;
    let reply = rig.ok("POST", "/shop/_bulk", body);
    let statuses = each(&reply["items"], |item| {
        item.as_object().unwrap().values().next().unwrap()["status"].clone()
    });
    assert_eq!(statuses, json!([409, 201, 200, 200, 200, 404, 400, 400, 201]));
    assert_eq!(reply["items"][3]["update"]["result"], "noop");

    let rig = rig.restart();
    let expected = json!({"count": 2, "min": 2.0, "max": 3.0, "avg": 2.5, "sum": 5.0});
    assert_eq!(rig.search("shop", &stats).0["aggregations"]["price"], expected);
    let document = rig.ok("GET", "/shop/_doc/a", "");
    assert_eq!(
        (&document["_version"], &document["_source"]["note"]),
        (&json!(2), &json!({"x": 1, "y": 2}))
    );
    assert_eq!(rig.send("GET", "/shop/_doc/b", "").status, 404);
    assert!(
        rig.ok("GET", "/shop/_mapping", "")["shop"]["mappings"]["properties"]
            .get("colour")
            .is_none()
    );
    assert_eq!(rig.count("shop", json!({"exists": {"field": "at"}})), 1);
    rig.ok(
        "DELETE",
        &format!("/shop/_doc/{}", reply["items"][8]["index"]["_id"].as_str().unwrap()),
        "",
    );
    assert_eq!(rig.count("shop", json!({"match_all": {}})), 1);
}

#[test]
fn fields_are_mapped_as_they_come() {
    let rig = Rig::new();
    rig.ok("PUT", "/logs", "");
    let long = "x".repeat(300);
    rig.index(
        "logs",
        [
            json!({"born": "2020-01-01", "host": {"name": long, "up": true}}),
            json!({"@timestamp": "2026-01-01T00:00:00+01:00", "host.name": "a", "load": 0.5}),
        ],
    );
    let text =
        json!({"type": "text", "fields": {"keyword": {"type": "keyword", "ignore_above": 256}}});
    let host = json!({"properties": {"name": text, "up": {"type": "boolean"}}});
    let expected = json!({"@timestamp": {"type": "date"}, "born": {"type": "date"}, "host": host, "load": {"type": "float"}});
    assert_eq!(rig.ok("GET", "/_mapping", "")["logs"]["mappings"]["properties"], expected);
    let table = rig.engine.table("logs").unwrap();
    assert_eq!(table.schema.field(table.time_column.unwrap()).name(), "@timestamp");
    for (field, count) in
        [("host", 2), ("host.name", 2), ("host.name.keyword", 1), ("@timestamp", 1)]
    {
        assert_eq!(rig.count("logs", json!({"exists": {"field": field}})), count, "{field}");
    }
    let capabilities =
        rig.ok("GET", "/logs/_field_caps?fields=host.n*&filter_path=**.aggregatable", "");
    assert_eq!(
        capabilities["fields"],
        json!({"host.name": {"text": {"aggregatable": false}}, "host.name.keyword": {"keyword": {"aggregatable": true}}})
    );
}

#[test]
fn hits_are_sorted_and_paged_across_files_and_memory() {
    let rig = Rig::new();
    let document = |n: i64| json!({"@timestamp": format!("2026-01-01T00:00:{:02}Z", n * 7 % 30), "n": n, "kind": format!("k{}", n % 2)});
    rig.index("logs", (0..20).map(document));
    rig.engine.checkpoint().unwrap();
    rig.index("logs", (20..30).map(document));
    let mut expected = Vec::from_iter((0..30).filter(|n| n % 2 == 1));
    expected.sort_by_key(|n| -(n * 7 % 30));
    let mut body = json!({"size": 4, "sort": {"@timestamp": "desc"}, "query": {"term": {"kind.keyword": "k1"}}, "_source": "n", "highlight": {"fields": {"*": {}}}});
    for page in expected.chunks(4) {
        let hits = &rig.search("logs", &body).0["hits"]["hits"];
        assert_eq!(
            each(hits, |hit| hit["_source"].clone()),
            Value::from_iter(page.iter().map(|n| json!({"n": n})))
        );
        assert_eq!(hits[0]["highlight"], json!({"kind.keyword": ["<em>k1</em>"]}));
        body["search_after"] = hits[page.len() - 1]["sort"].clone();
    }
}

#[test]
fn grafanas_logs_panel_gets_the_newest_lines() {
    let rig = Rig::new();
    rig.index("logs", (0..30).map(|n| json!({"ts": format!("2026-01-01T00:00:{n:02}Z"), "n": n})));
    let many = Vec::from_iter((0..20).map(|n| format!("n:[{n} TO {n}]"))).join(" OR ");
    let body = json!({
        "size": 1, "script_fields": {}, "query": {"query_string": {"query": many}},
        "sort": {"_doc": {"order": "desc"}, "ts": {"order": "desc", "unmapped_type": "boolean"}},
        "fields": [{"field": "ts", "format": "strict_date_optional_time_nanos"}],
    });
    let hits = &rig.search("logs", &body).0["hits"];
    assert_eq!(hits["total"]["value"], 20);
    assert_eq!(hits["hits"][0]["fields"], json!({"ts": ["2026-01-01T00:00:19.000Z"]}));
}

#[test]
fn writers_that_race_to_map_fields_lose_nothing() {
    let rig = Rig::new();
    std::thread::scope(|scope| {
        for writer in 0..4 {
            let rig = &rig;
            scope.spawn(move || {
                (0..5).for_each(|n| {
                    rig.index(
                        "logs",
                        [json!({"@timestamp": "2026-01-01", format!("f{writer}_{n}"): [1, 2]})],
                    )
                })
            });
        }
    });
    assert_eq!(rig.count("logs", json!({"exists": {"field": "f*"}})), 20);
}

#[test]
fn a_document_is_read_alike_whatever_came_before_it() {
    let documents = [
        r#"{"a":1,"o":{"a":2,"b":"a long \"text\" with é"},"p":{"a":3}}"#,
        r#"{"a":[4,5],"p":{"a":6},"o":{"b":"x"}}"#,
        r#"{"o.a":7, "a": null, "o":{"b":["y","z"]}}"#,
        r#"{"o":{"a":8},"a":9}"#,
        r#"{"a":{"b":1}}"#,
        r#"{"a":1"o":{}}"#,
        r#"{,"a":1}"#,
        r#"{"":{"a":1}}"#,
    ];
    let pairs =
        documents.iter().flat_map(|first| documents.iter().flat_map(move |next| [first, next]));
    let bodies = Vec::from_iter(pairs.map(|document| format!("{{\"index\":{{}}}}\n{document}\n")));
    let rig = Rig::new();
    rig.ok("POST", "/together/_bulk", bodies.concat());
    bodies.iter().for_each(|body| drop(rig.ok("POST", "/apart/_bulk", body)));
    let terms = |field| (field, json!({"terms": {"field": field}}));
    let search =
        json!({"size": 0, "aggs": Value::from_iter(["a", "o.a", "p.a", "o.b.keyword"].map(terms))});
    assert_eq!(rig.search("together", &search), rig.search("apart", &search));
    assert_eq!(rig.count("together", json!({"match_all": {}})), 64);
}

#[test]
fn a_field_of_ranges_takes_only_ranges() {
    let rig = Rig::new();
    rig.ok("PUT", "/stays", json!({"mappings": {"properties": {"r": {"type": "double_range"}}}}));
    for range in
        [json!(5), json!("1 2"), json!({"gt": 1, "lt": 1}), json!({"from": 1}), json!({"gte": "x"})]
    {
        assert_eq!(
            rig.send("POST", "/stays/_doc", &json!({"r": range}).to_string()).status,
            400,
            "{range}"
        );
    }
    rig.index("stays", [json!({"r": {"gt": 1}})]);
    assert_eq!([1, 2].map(|at| rig.count("stays", json!({"term": {"r": at}}))), [0, 1]);
    let endless = json!({"aggs": {"h": {"histogram": {"field": "r", "interval": 1}}}});
    assert!(
        rig.send("POST", "/stays/_search", &endless.to_string()).body.contains("too many buckets")
    );
}

#[test]
fn a_composite_counts_repeated_numbers_and_a_gap_lists_no_terms() {
    let rig = Rig::new();
    rig.index("logs", [json!({"k": ["a", "a"], "n": [7, 7, 9]})]);
    let buckets = |agg: Value| {
        rig.search("logs", &json!({"aggs": {"a": agg}})).0["aggregations"]["a"]["buckets"].take()
    };
    let terms = |field| json!({"terms": {"field": field}});
    let pairs =
        buckets(json!({"composite": {"sources": [{"k": terms("k.keyword")}, {"n": terms("n")}]}}));
    assert_eq!(each(&pairs, |bucket| bucket["doc_count"].clone()), json!([2, 1]));
    let all = json!({"all": {"terms": {"field": "k.keyword", "min_doc_count": 0}}});
    let steps = buckets(json!({"histogram": {"field": "n", "interval": 1}, "aggs": all}));
    assert_eq!(
        each(&steps, |step| step["all"]["buckets"][0]["doc_count"].clone()),
        json!([1, null, 1])
    );
}

#[test]
fn health_is_that_of_the_named_indices() {
    let rig = Rig::new();
    rig.ok("PUT", "/a", "");
    rig.ok("PUT", "/b", "");
    for (path, shards) in [("", 2), ("/a", 1), ("/nosuch*", 0)] {
        let health = rig.ok("GET", &format!("/_cluster/health{path}"), "");
        assert_eq!(health["active_shards"], shards, "{path}");
    }
    let reply = rig.send("GET", "/_cluster/health/nosuch?filter_path=status", "");
    assert_eq!((reply.status, reply.body.as_str()), (408, r#"{"status":"red"}"#));
}

#[test]
fn no_object_of_a_document_has_a_key_twice() {
    let documents = [
        (r#"{"a":1,"a":2}"#, 400),
        (r#"{"a":null,"a":2}"#, 400),
        (r#"{"a":1,"\u0061":2}"#, 400),
        (r#"{"n":[],"n":[]}"#, 400),
        (r#"{"o":{"x":1},"o":{"y":1}}"#, 400),
        (r#"{"o":[{"x":1,"x":2}]}"#, 400),
        (r#"{"o.x":1,"o":{"x":2},"o.x":3}"#, 400),
        (r#"{"o.x":1,"o":{"x":2}}"#, 201),
        (r#"{"o":[{"x":1},{"x":2}]}"#, 201),
        (r#"{"a":[1,2],"o":{"a":3}}"#, 201),
    ];
    let rig = Rig::new();
    // As new fields, as known ones, and as those that the document before had in the same places.
    for (at, (document, status)) in documents.into_iter().enumerate() {
        let item = |source: &str| format!("{{\"index\":{{}}}}\n{source}\n");
        let lines = [document, r#"{"o":{"x":1}}"#, document, r#"{"a":[1,2]}"#, document];
        let reply = rig.ok("POST", &format!("/logs{at}/_bulk"), lines.map(item).concat());
        let statuses = each(&reply["items"], |item| item["index"]["status"].clone());
        assert_eq!(statuses, json!([status, 201, status, 201, status]), "{document}");
    }
}
