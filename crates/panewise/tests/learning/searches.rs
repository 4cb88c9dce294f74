//! Elasticsearch's searches, on the same planner and views as SQL.

use panewise::learn::{Asked, Sighting};
use panewise::workload::Declared;
use panewise_elastic::Request;
use panewise_engine::{Clock, Route};
use panewise_model::Steps;
use serde_json::{Value, json};

use crate::rig::{Rig, SLOW, START};

fn post(rig: &Rig, path: &str, body: &str) -> (Option<Route>, Value) {
    let request =
        Request { method: "POST", path, query: "", body: body.as_bytes(), now: rig.clock.now() };
    let reply = rig.service.elastic.handle(&request);
    assert_eq!(reply.status, 200, "{}", reply.body);
    (reply.route, serde_json::from_str::<Value>(&reply.body).unwrap()["aggregations"].take())
}

fn fill(rig: &Rig, documents: i64) {
    let document = |n: i64| {
        let time = chrono::DateTime::from_timestamp_millis(START.millis() - n * 100).unwrap();
        format!(
            "{{\"index\":{{}}}}\n{{\"ts\":\"{}\",\"region\":\"r{}\",\"status\":{},\"bytes\":{n}}}\n",
            time.to_rfc3339(),
            n % 4,
            200 + n % 3 * 150
        )
    };
    post(rig, "/hits/_bulk", &String::from_iter((1..=documents).map(document)));
}

#[test]
fn a_panel_with_moving_bounds_is_learned_with_its_variable() {
    let rig = Rig::new("");
    fill(&rig, 30_000);
    let panel = |region: &str| {
        let now = rig.clock.now().millis();
        let filter = json!([{"range": {"ts": {"gte": now - 3_600_000, "lte": now}}}, {"query_string": {"query": format!("region.keyword:{region}")}}]);
        let times = json!({"date_histogram": {"field": "ts", "fixed_interval": "1m"}, "aggs": {"bytes": {"sum": {"field": "bytes"}}}});
        json!({"size": 0, "query": {"bool": {"filter": filter}}, "aggs": {"times": times}})
    };
    for _ in 0..3 {
        let search = json!({"index": "hits", "body": panel("r0")});
        let declared = serde_json::from_value(search.clone()).unwrap();
        let leaves =
            panewise_elastic::readers(&declared, &rig.service.engine.tables(), None).unwrap();
        let query = Asked::OverTables { text: &search.to_string(), leaves: &leaves };
        rig.service.observe(Sighting {
            query,
            steps: Steps::at(rig.clock.now()),
            took: SLOW,
            route: Route::Raw,
        });
        rig.wait("10s123ms");
    }
    let other = panel("r3").to_string();
    let (route, served) = post(&rig, "/hits/_search", &other);
    assert_ne!(route, Some(Route::Raw));

    let exported = rig.exported();
    let planned =
        Declared::read("exported", &exported).unwrap().plan(rig.service.engine.tables()).unwrap();
    let query = &planned.workload.queries[0];
    assert!(query.elastic.is_some() && query.varying == ["region"], "{exported}");
    let rig = rig.restart(|options| panewise::service::Options { learns: false, ..options });
    assert_eq!(post(&rig, "/hits/_search", &other), (Some(Route::Raw), served));
}

#[cfg(feature = "sql")]
#[test]
fn a_search_reads_the_view_that_was_planned_for_sql() {
    let sql = "SELECT region, count(*), sum(bytes), max(bytes) FROM hits WHERE ts >= now() - INTERVAL '1 hour' \
               AND status >= 300 AND region IN ('r1', 'r2') GROUP BY region ORDER BY region";
    let rig = Rig::new(&format!(
        "tables:\n- name: hits\n  columns: {{ts: timestamp, region: string, status: int64, bytes: int64}}\n  \
         statistics: {{rows_per_second: 10000, distinct: {{region: 4}}}}\nqueries:\n- {{name: q, every: 1m, sql: \"{sql}\"}}"
    ));
    fill(&rig, 3_000);
    let views = rig.service.engine.views();
    // Its filter is kept as text, so a search must spell it alike.
    assert!(views.len() == 1 && views[0].filter.predicates().count() == 2, "{views:?}");

    let filter = json!([{"range": {"ts": {"gte": "now-1h"}}}, {"query_string": {"query": "status:>=300 AND region:(r1 OR r2)"}}]);
    let metrics = json!({"sum": {"sum": {"field": "bytes"}}, "max": {"max": {"field": "bytes"}}});
    let regions = json!({"terms": {"field": "region", "order": {"_key": "asc"}}, "aggs": metrics});
    let body =
        json!({"size": 0, "query": {"bool": {"filter": filter}}, "aggs": {"regions": regions}});
    let (route, found) = post(&rig, "/hits/_search", &body.to_string());
    let (sql_route, rows) = crate::sql::execute(&rig, sql).unwrap();
    assert_eq!((route, sql_route), (Some(Route::Summary), Route::Summary));
    let whole = |metric: &Value| metric["value"].as_f64().unwrap() as i64;
    let found = found["regions"]["buckets"].as_array().unwrap().iter();
    let found =
        found.map(|it| json!([it["key"], it["doc_count"], whole(&it["sum"]), whole(&it["max"])]));
    assert_eq!(Value::from_iter(found), serde_json::from_str::<Value>(&rows).unwrap()["rows"]);
}
