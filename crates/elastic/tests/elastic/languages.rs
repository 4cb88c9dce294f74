//! The small languages inside a request mean what they mean to Elasticsearch.

use serde_json::{Value, json};

use crate::rig::Rig;

#[test]
fn a_pattern_of_terms_is_read_as_lucene_reads_it() {
    let rig = Rig::new();
    rig.index("logs", ["7", "٧", "a@", "<", "&"].map(|k| json!({"k": k})));
    for (pattern, term) in
        [("[^x][@]", "a@"), (r"a\@", "a@"), (r"\d", "7"), (r"\<", "<"), ("[x&&y]", "&")]
    {
        let body = json!({"aggs": {"a": {"terms": {"field": "k.keyword", "include": pattern}}}});
        let buckets: Value = rig.search("logs", &body).0["aggregations"]["a"]["buckets"].take();
        assert_eq!(buckets, json!([{"key": term, "doc_count": 1}]), "{pattern}");
    }
}

#[test]
fn a_script_keeps_integers_and_doubles_apart() {
    let rig = Rig::new();
    rig.index("logs", [json!({"n": 1})]);
    for (source, expected) in [
        ("(params.a > 0 ? 1 : 3) / 2", 0.0),
        ("(params.a > 0 ? 1 : 3.0) / 2", 0.5),
        ("(params.a > 0 ? 1 : params.a) / 2", 0.0),
        ("(params.a > 0 ? params.a : 1) / 2", 0.5),
        ("(params.a > 0 ? 2147483647 : 0) + 1", -2_147_483_648.0),
        ("params.whole / 2 + params.double / 2", 2.5),
        ("Math.max(1, 0) / 2", 0.5),
        ("010 + 0.5", 8.5),
        ("params.a - -1", 2.0),
        ("(params.a > 0) == (params.a > 1) ? 1 : 2", 2.0),
        ("(params.a > 0 ? params.a > 1 : params.a < 2) || 1 < 2 ? 1 : 2", 1.0),
    ] {
        let script = json!({"source": source, "params": {"whole": 3, "double": 3.0}});
        let inner =
            json!({"s": {"bucket_script": {"buckets_path": {"a": "_count"}, "script": script}}});
        let body = json!({"aggs": {"a": {"terms": {"field": "n"}, "aggs": inner}}});
        let reply = rig.search("logs", &body).0;
        let value = reply["aggregations"]["a"]["buckets"][0]["s"]["value"].as_f64();
        assert_eq!(value, Some(expected), "{source}");
    }
}

#[test]
fn two_quotes_in_a_date_pattern_stand_for_one() {
    let rig = Rig::new();
    rig.index("logs", [json!({"at": "2026-01-01"})]);
    let body = json!({"fields": [{"field": "at", "format": "MMM ''yy 'o''clock'"}]});
    let reply = rig.search("logs", &body).0;
    assert_eq!(reply["hits"]["hits"][0]["fields"]["at"], json!(["Jan '26 o'clock"]));
}

#[test]
fn a_query_counts_what_elasticsearch_counts() {
    let rig = Rig::with_mixed();
    let least = |least: &str| json!({"bool": {"should": [{"term": {"k": "a"}}, {"term": {"k": "c"}}], "minimum_should_match": least}});
    for (query, count) in [
        (json!({"exists": {"field": "_u"}}), 1),
        (json!({"exists": {"field": "_u*"}}), 1),
        (json!({"exists": {"field": "_id"}}), 4),
        (json!({"ids": {}}), 0),
        (json!({"ids": {"values": "1"}}), 1),
        (least("-0"), 2),
        (least(" 2 "), 0),
    ] {
        assert_eq!(rig.count("mixed", query.clone()), count, "{query}");
    }
    assert_eq!(rig.ok("GET", "/mixed/_count?q=", "")["count"], 0);
    let batch = rig.ok("POST", "/mixed/_msearch", "\n{}\n{\"size\": 0}\n");
    assert_eq!(batch["responses"][0]["hits"]["total"]["value"], 4);
}
