//! The Prometheus query API: its replies and its errors.

use serde_json::json;
use tempfile::{TempDir, tempdir};

use crate::harness::{Server, at, serve, unix};

fn loaded() -> (Server, TempDir) {
    let dir = tempdir().unwrap();
    let server = Server::start(&mut serve(dir.path(), None));
    server.write(&[
        ("m", &[("job", "a"), ("k8s.pod_name", "p")], &[(0, 1.0), (60, 2.0), (120, 3.0)]),
        ("m", &[("job", "b \"<é>\"\n")], &[(0, 10.0), (60, 20.0)]),
        ("other", &[("zone", "z")], &[(40_000, 5.0)]),
    ]);
    (server, dir)
}

#[test]
fn queries_are_answered_by_get_and_post() {
    let (server, _dir) = loaded();
    let secs = |offset| at(offset).millis() / 1_000;
    let (start, end) = (unix(7), at(130).to_string());
    for ask in [Server::get, Server::post] {
        let reply = ask(&server, "/api/v1/query", &[("query", "sum(m)"), ("time", &unix(60))]);
        let result = json!([{"metric": {}, "value": [secs(60), "22"]}]);
        let data = json!({"resultType": "vector", "result": result});
        assert_eq!(reply.json(), json!({"status": "success", "data": data}));
        assert!(["summary", "mixed", "raw"].contains(&reply.header("x-panewise-route")));

        let params = [("query", "m{job='a'}"), ("start", &start), ("end", &end), ("step", "1m")];
        let metric = json!({"__name__": "m", "job": "a", "k8s.pod_name": "p"});
        let values = json!([[secs(7), "1"], [secs(67), "2"], [secs(127), "3"]]);
        assert_eq!(
            ask(&server, "/api/v1/query_range", &params).json()["data"],
            json!({"resultType": "matrix", "result": [{"metric": metric, "values": values}]})
        );
    }
}

#[test]
fn warnings_and_infos_come_with_the_data() {
    let (server, _dir) = loaded();
    let params = [("query", "quantile(2, rate(m[5m]))"), ("time", &unix(60))];
    let reply = server.get("/api/v1/query", &params).json();
    let warning = "PromQL warning: quantile value should be between 0 and 1, got 2 (1:10)";
    assert_eq!(reply["warnings"], json!([warning]));
    assert!(reply["infos"][0].as_str().unwrap().ends_with(r#"_bucket: "m" (1:18)"#), "{reply}");
    assert_eq!(reply["data"]["result"][0]["value"][1], "+Inf");
}

#[test]
fn times_are_rounded_to_the_millisecond_and_default_to_now() {
    let (server, _dir) = loaded();
    let value_at = |fraction: &str| {
        let time = format!("{}{fraction}", unix(59));
        server.get("/api/v1/query", &[("query", "sum(m)"), ("time", &time)]).values()
    };
    assert_eq!((value_at(".9994"), value_at(".9996")), (vec![11.0], vec![22.0]));
    let now = server.get("/api/v1/query", &[("query", "1")]).answer();
    assert!(now.0.values().flatten().next().unwrap().0 >= at(48 * 3_600));
}

#[test]
fn series_and_labels_are_listed() {
    let (server, _dir) = loaded();
    for ask in [Server::get, Server::post] {
        let data = |path: &str, params: &[(&str, &str)]| {
            let reply = ask(&server, &format!("/api/v1/{path}"), params);
            assert_eq!(reply.header("x-panewise-route"), "raw", "{reply:?}");
            reply.json()["data"].take()
        };
        assert_eq!(data("labels", &[]), json!(["__name__", "job", "k8s.pod_name", "zone"]));
        assert_eq!(data("labels", &[("match[]", "other")]), json!(["__name__", "zone"]));
        assert_eq!(data("label/job/values", &[]), json!(["a", "b \"<é>\"\n"]));
        assert_eq!(data("label/absent/values", &[]), json!([]));
        assert_eq!(data("label/U__k8s_2e_pod__name/values", &[]), json!(["p"]));
        assert_eq!(data("label/__name__/values", &[("start", &unix(30_000))]), json!(["other"]));
        assert_eq!(data("label/__name__/values", &[("end", &unix(0))]), json!(["m"]));
        assert_eq!(
            data("series", &[("match[]", "{zone='z'}"), ("match[]", "other"), ("match[]", "none")]),
            json!([{"__name__": "other", "zone": "z"}])
        );
        assert_eq!(data("status/buildinfo", &[])["version"], "3.5.0");
    }
    let limited = server.get("/api/v1/label/job/values", &[("limit", "1")]).json();
    assert_eq!(limited["data"], json!(["a"]));
    assert_eq!(limited["warnings"], json!(["results truncated due to limit"]));
}

#[test]
fn mistakes_get_their_status_and_cause() {
    let (server, _dir) = loaded();
    for (request, status, error_type, cause) in [
        ("query", 400, "bad_data", "\"query\""),
        ("query?query=sum(", 400, "bad_data", ""),
        ("query?query=m&time=noon", 400, "bad_data", "\"time\""),
        ("query?query=m&time=1e30", 400, "bad_data", "too far"),
        ("query?query=m&lookback_delta=1m", 400, "bad_data", "only 5m"),
        ("query?query=m&limit=1", 400, "bad_data", "\"limit\""),
        ("query_range?query=m&start=0&end=1", 400, "bad_data", "\"step\""),
        ("query_range?query=m&start=2&end=1&step=1", 400, "bad_data", "before the start"),
        ("query_range?query=m&start=0&end=1&step=0.0001", 400, "bad_data", "millisecond"),
        ("query_range?query=m&start=0&end=11001&step=1", 400, "bad_data", "11,000"),
        ("query_range?query=m%5B1m%5D&start=0&end=1&step=1", 400, "bad_data", ""),
        ("series", 400, "bad_data", "match[]"),
        ("series?match%5B%5D=sum(m)", 400, "bad_data", "match[]"),
        ("series?match%5B%5D=%7B%7D", 400, "bad_data", "match[]"),
        ("labels?limit=-1", 400, "bad_data", "\"limit\""),
        ("label/%FF/values", 400, "bad_data", "UTF-8"),
        ("nothing", 404, "not_found", "/api/v1/nothing"),
    ] {
        let reply = server.send("GET", &format!("/api/v1/{request}"), &[], b"").unwrap();
        let json = reply.json();
        assert_eq!(reply.status, status, "{request}: {json}");
        assert_eq!((&json["status"], &json["errorType"]), (&json!("error"), &json!(error_type)));
        assert!(json["error"].as_str().unwrap().contains(cause), "{request}: {json}");
    }
    let ambiguous = server.instant("m + on () m", 60);
    assert_eq!((ambiguous.status, &ambiguous.json()["errorType"]), (422, &json!("execution")));
    assert_eq!(server.range("1", 0, 11_000, 1).values().len(), 11_001);
    assert_eq!(server.send("PUT", "/api/v1/query", &[], b"").unwrap().status, 405);
    let json = [("content-type", "application/json")];
    assert_eq!(server.send("POST", "/api/v1/query", &json, b"{}").unwrap().status, 415);
}

#[test]
fn a_deeply_nested_query_leaves_the_server_standing() {
    let (server, _dir) = loaded();
    for query in
        [format!("{}m{}", "(".repeat(50_000), ")".repeat(50_000)), "m+".repeat(50_000) + "m"]
    {
        assert_eq!(server.post("/api/v1/query", &[("query", &query)]).status, 400);
    }
    assert_eq!(server.instant("sum(m)", 0).values(), [11.0]);
}

#[test]
fn the_probes_are_plain_text() {
    let (server, _dir) = loaded();
    for path in ["/-/ready", "/-/healthy"] {
        let reply = server.get(path, &[]);
        assert_eq!(
            (reply.status, reply.header("content-type")),
            (200, "text/plain; charset=utf-8")
        );
        assert!(reply.text.starts_with("Panewise"));
    }
}
