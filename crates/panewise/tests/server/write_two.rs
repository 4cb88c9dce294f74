//! Remote write 2.0, and the metadata that both versions carry.

use indexmap::IndexSet;
use prost::Message;
use serde_json::json;
use tempfile::tempdir;

use crate::harness::{Reply, Server, at, body, serve};

pub const VERSION_TWO: &str = "application/x-protobuf; Proto=\"io.prometheus.write.v2.Request\"";

#[derive(Clone, Message)]
pub struct Request {
    #[prost(string, repeated, tag = "4")]
    symbols: Vec<String>,
    #[prost(message, repeated, tag = "5")]
    series: Vec<Series>,
}

#[derive(Clone, Message)]
struct Series {
    #[prost(uint32, repeated, tag = "1")]
    labels: Vec<u32>,
    #[prost(message, repeated, tag = "2")]
    samples: Vec<Sample>,
    #[prost(message, repeated, tag = "3")]
    histograms: Vec<Histogram>,
    #[prost(message, optional, tag = "5")]
    metadata: Option<Metadata>,
}

#[derive(Clone, Message)]
struct Sample {
    #[prost(double, tag = "1")]
    value: f64,
    #[prost(int64, tag = "2")]
    millis: i64,
}

/// One whose observations are all zero.
#[derive(Clone, Message)]
struct Histogram {
    #[prost(uint64, tag = "1")]
    count: u64,
    #[prost(uint64, tag = "6")]
    zero_count: u64,
    #[prost(int64, tag = "15")]
    millis: i64,
}

#[derive(Clone, Message)]
struct Metadata {
    #[prost(int32, tag = "1")]
    kind: i32,
    #[prost(uint32, tag = "3")]
    help: u32,
    #[prost(uint32, tag = "4")]
    unit: u32,
}

/// Every series is described as a histogram's.
pub fn request(series: &[crate::harness::Series<'_>]) -> Request {
    let mut symbols = IndexSet::from(["", "How long.", "seconds"].map(str::to_owned));
    let series = series.iter().map(|(name, labels, samples)| {
        let pairs = [("__name__", *name)].into_iter().chain(labels.iter().copied());
        let texts = pairs.flat_map(|(name, value)| [name, value]);
        let sample = |&(secs, value): &(i64, f64)| Sample { value, millis: at(secs).millis() };
        Series {
            labels: texts.map(|text| symbols.insert_full(text.to_owned()).0 as u32).collect(),
            samples: samples.iter().map(sample).collect(),
            histograms: Vec::new(),
            metadata: Some(Metadata { kind: 3, help: 1, unit: 2 }),
        }
    });
    Request { series: series.collect(), symbols: symbols.into_iter().collect() }
}

fn compressed(message: &[u8]) -> Vec<u8> {
    snap::raw::Encoder::new().compress_vec(message).unwrap()
}

fn send(server: &Server, request: &Request) -> Reply {
    let body = compressed(&request.encode_to_vec());
    server.send("POST", "/api/v1/write", &[("content-type", VERSION_TWO)], &body).unwrap()
}

fn written(reply: &Reply) -> (u16, [&str; 3]) {
    let count = |kind| reply.header(&format!("x-prometheus-remote-write-{kind}-written"));
    (reply.status, ["samples", "histograms", "exemplars"].map(count))
}

#[test]
fn the_content_type_chooses_the_version() {
    let dir = tempdir().unwrap();
    let server = Server::start(&mut serve(dir.path(), None));
    let long = "é".repeat(200);
    let series: [crate::harness::Series<'_>; 2] = [
        ("m", &[("a", "1")], &[(0, 1.0), (1, 2.0)]),
        ("m", &[("b", &long), ("a", "2")], &[(1, 4.0)]),
    ];

    let as_one = server.try_write(&compressed(&request(&series).encode_to_vec())).unwrap();
    assert_eq!(as_one.status, 400, "it would parse, and be empty");
    assert!(as_one.text.contains("remote write 2.0"));
    let headers = [("content-type", VERSION_TWO)];
    let as_two = server.send("POST", "/api/v1/write", &headers, &body(&series)).unwrap();
    assert_eq!(as_two.status, 400);
    assert!(as_two.text.contains("remote write 1.0"));
    assert_eq!(server.instant("m", 1).values(), [0.0; 0]);

    assert_eq!(written(&send(&server, &request(&series))), (204, ["3", "0", "0"]));
    drop(server);
    let server = Server::start(&mut serve(dir.path(), None));
    server.write(&series);
    assert_eq!(server.instant("sum_over_time(m[1m])", 1).values(), [3.0, 4.0]);
}

#[test]
fn a_partial_write_says_how_much_was_stored() {
    let dir = tempdir().unwrap();
    let server = Server::start(&mut serve(dir.path(), None));
    let next_year = 365 * 86_400;
    let mut mixed =
        request(&[("m", &[], &[(0, 1.0), (1, 1.0), (next_year, 2.0)]), ("h", &[], &[])]);
    let histogram = |secs| Histogram { count: 7, zero_count: 7, millis: at(secs).millis() };
    mixed.series[1].histograms = [0, next_year, next_year + 1].map(histogram).into();
    assert_eq!(written(&send(&server, &mixed)), (400, ["2", "1", "0"]));
    assert_eq!(server.instant("histogram_count(h)", 0).values(), [7.0]);
}

#[test]
fn bad_references_store_nothing() {
    let dir = tempdir().unwrap();
    let server = Server::start(&mut serve(dir.path(), None));
    let faults: [(fn(&mut Request), _, _); 4] = [
        (|request| request.series[1].labels[1] = 99, 400, "outside the symbols"),
        (|request| request.series[1].labels.push(1), 400, "no value"),
        (|request| request.symbols[0].push('x'), 400, "empty string"),
        (
            |request| {
                request.symbols[1] = "x".repeat(1 << 20);
                request.series[1].labels.extend([1; 200]);
            },
            413,
            "smaller batches",
        ),
    ];
    for (fault, status, cause) in faults {
        let mut faulty = request(&[("m", &[], &[(0, 1.0)]), ("n", &[], &[(0, 1.0)])]);
        fault(&mut faulty);
        let reply = send(&server, &faulty);
        assert!(reply.status == status && reply.text.contains(cause), "{reply:?}");
    }
    assert_eq!(server.instant("m", 0).values(), [0.0; 0]);
}

#[test]
fn editors_get_the_metadata_of_both_versions() {
    let dir = tempdir().unwrap();
    let server = Server::start(&mut serve(dir.path(), None));
    send(&server, &request(&[("wait_bucket", &[("le", "1")], &[(0, 1.0)])]));
    let counter_up_with_help = b"\x1a\x0b\x08\x01\x12\x02up\x22\x03Up.";
    assert_eq!(server.try_write(&compressed(counter_up_with_help)).unwrap().status, 204);

    let data = |path: &str, params: &[(&str, &str)]| {
        let reply = server.get(&format!("/api/v1/{path}"), params);
        assert_eq!(reply.status, 200, "{}", reply.text);
        reply.json()["data"].take()
    };
    let up = json!([{"type": "counter", "help": "Up.", "unit": ""}]);
    let wait = json!([{"type": "histogram", "help": "How long.", "unit": "seconds"}]);
    assert_eq!(data("metadata", &[("limit", "-1")]), json!({"up": up, "wait": wait}));
    assert_eq!(data("metadata", &[("limit", "1")]), json!({"up": up}));
    assert_eq!(data("metadata", &[("metric", "wait")]), json!({"wait": wait}));
    assert_eq!(data("query_exemplars", &[("query", "test")]), json!([]));
    assert_eq!(data("rules", &[]), json!({"groups": []}));

    let format = |query| data("format_query", &[("query", query)]);
    assert_eq!(format("sum(rate(m{a='1'}[300s]))by(b)"), r#"sum by (b) (rate(m{a="1"}[5m]))"#);
    assert_eq!(format("m offset 0s "), "m offset 0s");
    assert_eq!(server.get("/api/v1/format_query", &[("query", "m[1e30]")]).status, 400);
}
