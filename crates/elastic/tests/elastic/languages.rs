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
