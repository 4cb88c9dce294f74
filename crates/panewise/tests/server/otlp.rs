//! OTLP's encodings, names and replies. `panewise-bench senders` compares its series with a peer's.

use std::io::Write;

use flate2::write::GzEncoder;
use opentelemetry_proto::tonic::collector::metrics::v1::{
    ExportMetricsServiceRequest, ExportMetricsServiceResponse,
};
use panewise_model::Labels;
use prost::Message;
use serde_json::{Value, json};
use tempfile::tempdir;

use crate::harness::{Reply, Server, at, serve};

const JSON: (&str, &str) = ("content-type", "application/json; charset=utf-8");
const PROTOBUF: (&str, &str) = ("content-type", "application/x-protobuf");
const GZIP: (&str, &str) = ("content-encoding", "gzip");

fn nanos(secs: i64) -> String {
    (at(secs).micros() * 1000).to_string()
}

fn attributes(pairs: &[(&str, &str)]) -> Value {
    pairs.iter().map(|(key, value)| json!({"key": key, "value": {"stringValue": value}})).collect()
}

fn request(metrics: Value) -> Value {
    let resource = attributes(&[("service.name", "shop"), ("host.name", "h1")]);
    let group =
        json!({"resource": {"attributes": resource}, "scopeMetrics": [{"metrics": metrics}]});
    json!({"resourceMetrics": [group]})
}

fn send(server: &Server, headers: &[(&str, &str)], body: &[u8]) -> Reply {
    server.send("POST", "/api/v1/otlp/v1/metrics", headers, body).unwrap()
}

fn gzip(plain: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(plain).unwrap();
    encoder.finish().unwrap()
}

fn stored(server: &Server, selector: &str, secs: i64) -> Vec<String> {
    let series = server.instant(selector, secs).answer().0;
    series.iter().map(|(labels, points)| format!("{labels} {}", points[0].1)).collect()
}

#[test]
fn both_encodings_store_what_they_can_and_report_the_rest() {
    let labels = attributes(&[("http_code", "b"), ("http.code", "a"), ("job", "lost")]);
    let point = json!({"timeUnixNano": nanos(0), "asInt": "5", "attributes": labels});
    let sum = |temporality, points| json!({"aggregationTemporality": temporality, "isMonotonic": true, "dataPoints": points});
    let buckets = json!({"timeUnixNano": nanos(0), "count": "3", "sum": 4.5,
        "explicitBounds": [0.5], "bucketCounts": ["1", "2"]});
    let too_new = json!({"timeUnixNano": nanos(365 * 86_400), "asDouble": 1.0});
    let request = request(json!([
        {"name": "sent.total.data", "unit": "By", "sum": sum(2, json!([point, too_new]))},
        {"name": "delta", "sum": sum(1, json!([point, point]))},
        {"name": "wait", "unit": "s",
         "histogram": {"aggregationTemporality": 2, "dataPoints": [buckets]}},
    ]));
    for is_json in [true, false] {
        let dir = tempdir().unwrap();
        let server = Server::start(&mut serve(dir.path(), None));
        let (rejected, cause) = if is_json {
            let reply = send(&server, &[JSON], request.to_string().as_bytes());
            let partial = &reply.json()["partialSuccess"];
            let rejected = partial["rejectedDataPoints"].as_str().unwrap().parse().unwrap();
            (rejected, partial["errorMessage"].to_string())
        } else {
            let typed: ExportMetricsServiceRequest =
                serde_json::from_value(request.clone()).unwrap();
            let reply = send(&server, &[PROTOBUF, GZIP], &gzip(&typed.encode_to_vec()));
            assert_eq!((reply.status, reply.header(PROTOBUF.0)), (200, PROTOBUF.1));
            let reply = ExportMetricsServiceResponse::decode(&*reply.bytes).unwrap();
            let partial = reply.partial_success.unwrap();
            (partial.rejected_data_points, partial.error_message)
        };
        assert_eq!(rejected, 3);
        assert!(cause.contains("refused delta_total: only cumulative"), "{cause}");
        assert_eq!(
            stored(&server, "{job='shop'}", 0),
            [
                r#"{__name__="sent_data_bytes_total", http_code="a;b", job="shop"} 5"#,
                r#"{__name__="target_info", host_name="h1", job="shop"} 1"#,
                r#"{__name__="wait_seconds_bucket", job="shop", le="+Inf"} 3"#,
                r#"{__name__="wait_seconds_bucket", job="shop", le="0.5"} 1"#,
                r#"{__name__="wait_seconds_count", job="shop"} 3"#,
                r#"{__name__="wait_seconds_sum", job="shop"} 4.5"#,
            ]
        );
    }
}

#[test]
fn json_numbers_may_be_quoted_and_a_flag_ends_a_series() {
    let dir = tempdir().unwrap();
    let server = Server::start(&mut serve(dir.path(), None));
    let points = json!([
        {"timeUnixNano": nanos(0), "asDouble": "-Infinity"},
        {"timeUnixNano": at(1).micros() * 1000, "asInt": 7, "exemplars": [{"spanId": "00"}]},
        {"timeUnixNano": nanos(2), "asDouble": "NaN"},
        {"timeUnixNano": nanos(3), "flags": 1},
    ]);
    let request = request(json!([{"name": "g", "gauge": {"dataPoints": points}}]));
    assert_eq!(send(&server, &[JSON], request.to_string().as_bytes()).json(), json!({}));
    assert_eq!(format!("{:?}", server.range("g", 0, 4, 1).values()), "[-inf, 7.0, NaN]");
}

#[test]
fn a_fine_exponential_histogram_is_coarsened() {
    let dir = tempdir().unwrap();
    let server = Server::start(&mut serve(dir.path(), None));
    // At scale 9 the bucket 512 starts at 2.
    let point = json!({"timeUnixNano": nanos(0), "count": 10, "sum": 20, "scale": 9,
        "positive": {"offset": 509, "bucketCounts": [1, 0, 2, 3, 0, 4]}});
    let data = json!({"aggregationTemporality": 2, "dataPoints": [point]});
    let request = request(json!([{"name": "h", "exponentialHistogram": data}]));
    assert_eq!(send(&server, &[JSON], request.to_string().as_bytes()).json(), json!({}));
    assert_eq!(server.instant("histogram_fraction(0, 2, h)", 0).values(), [0.3]);
}

#[test]
fn bad_requests_are_refused_with_their_cause() {
    let dir = tempdir().unwrap();
    let server = Server::start(&mut serve(dir.path(), None));
    let bad_time = json!([{"name": "g", "gauge": {"dataPoints": [{"timeUnixNano": "soon"}]}}]);
    let bad_time = request(bad_time).to_string();
    let too_large = gzip(&[0; 1 << 20]).repeat(33);
    for (headers, body, status, cause) in [
        (&[JSON][..], bad_time.as_bytes(), 400, "soon does not fit"),
        (&[JSON], br#"{"resource_metrics": [{}]}"#, 400, "lowerCamelCase"),
        (&[PROTOBUF], b"\x0a\x7fcut short", 400, "not an OTLP metrics request"),
        (&[PROTOBUF, GZIP], b"plain", 400, "not gzip"),
        (&[PROTOBUF, GZIP], &too_large, 413, "smaller batches"),
        (&[PROTOBUF, ("content-encoding", "zstd")], b"", 415, "must be gzip"),
        (&[("content-type", "text/plain")], b"", 415, "must be application/x-protobuf"),
    ] {
        let reply = send(&server, headers, body);
        assert!(reply.status == status && reply.text.contains(cause), "{reply:?}");
    }
}

#[test]
fn names_are_those_of_prometheus() {
    let (mut metrics, mut expected) = (Vec::new(), Vec::new());
    let mut add = |name: &str,
                   unit: &str,
                   monotonic: Option<bool>,
                   key: &str,
                   [metric, label]: [&str; 2]| {
        let case = metrics.len().to_string();
        let point = json!({"timeUnixNano": nanos(0), "asInt": 1, "attributes": attributes(&[(key, &case)])});
        let data = json!({"aggregationTemporality": 2, "isMonotonic": monotonic == Some(true), "dataPoints": [point]});
        let kind = if monotonic.is_some() { "sum" } else { "gauge" };
        metrics.push(json!({"name": name, "unit": unit, kind: data}));
        expected.push(Labels::from_pairs([("__name__", metric), (label, &case), ("job", "shop")]));
    };
    for line in include_str!("otlp_names.txt").lines().filter(|line| !line.starts_with('#')) {
        match Vec::from_iter(line.split('|'))[..] {
            [key, label] => add("m", "", None, key, ["m", label]),
            [name, unit, ref spellings @ ..] => {
                for (monotonic, metric) in
                    [None, Some(true), Some(false)].into_iter().zip(spellings)
                {
                    add(name, unit, monotonic, "case", [metric, "case"]);
                }
            }
            _ => panic!("{line}"),
        }
    }
    let dir = tempdir().unwrap();
    let server = Server::start(&mut serve(dir.path(), None));
    assert_eq!(
        send(&server, &[JSON], request(metrics.into()).to_string().as_bytes()).json(),
        json!({})
    );
    let found = server.instant("{job='shop'}", 0).answer().0;
    expected.retain(|labels| !found.contains_key(labels));
    assert_eq!(expected, []);
}

#[test]
fn a_resource_becomes_job_instance_and_target_info() {
    let mut resource = attributes(&[
        ("service.namespace", "eu"),
        ("service.name", "shop"),
        ("service.instance.id", "7"),
    ]);
    let list =
        json!({"values": [{"stringValue": "<a>"}, {"doubleValue": 2e21}, {"boolValue": true}]});
    let others = [("list", json!({"arrayValue": list})), ("raw", json!({"bytesValue": "AAH/"}))];
    resource
        .as_array_mut()
        .unwrap()
        .extend(others.map(|(key, value)| json!({"key": key, "value": value})));
    let points = [0, 400].map(|secs| json!({"timeUnixNano": nanos(secs), "asInt": 1}));
    let mut request = request(json!([{"name": "g", "gauge": {"dataPoints": points}}]));
    request["resourceMetrics"][0]["resource"]["attributes"] = resource;

    let dir = tempdir().unwrap();
    let server = Server::start(&mut serve(dir.path(), None));
    assert_eq!(send(&server, &[JSON], request.to_string().as_bytes()).json(), json!({}));
    let identity = [("job", "eu/shop"), ("instance", "7")];
    let labels = |more: &[(&'static str, &'static str)]| {
        Labels::from_pairs(identity.iter().chain(more).copied())
    };
    let samples = |times: &[i64]| Vec::from_iter(times.iter().map(|secs| (at(*secs), 1.0)));
    let info =
        [("__name__", "target_info"), ("list", r#"["\u003ca\u003e",2e+21,true]"#), ("raw", "AAH/")];
    let expected = [
        (labels(&[("__name__", "g")]), samples(&[0, 400])),
        (labels(&info), samples(&[0, 150, 300, 400])),
    ];
    assert_eq!(server.instant("{job='eu/shop'}[1h]", 400).answer().0, expected.into());
}
