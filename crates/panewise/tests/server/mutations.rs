//! Seeded mutations of good requests: each is answered or refused, and none panics the server.
//!
//! `PANEWISE_SEEDS=50 cargo test --test server mutations` tries more.

use std::path::Path;
use std::sync::LazyLock;

use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use panewise_engine::WriteRequest;
use panewise_model::Labels;
use panewise_summary::HistogramParts;
use prost::Message;
use rand::prelude::*;
use regex::bytes::Regex;
use serde_json::json;
use tempfile::{TempDir, tempdir};

use crate::harness::{Server, at, body, seeds, serve, unix};

const NUMBERS: &str = "0 -1 1 0.5 127 256 65536 2147483648 4294967296 9223372036854775807 \
    -9223372036854775808 18446744073709551616 1e308 1e-320 9999 292277026596";
const PIECES: &str = "( ) [ ] { } \" ' \\ , : ; . * - % $ @ / null [] {} \"\" é \u{0} \u{10ffff}";

/// One or two edits. Most keep the syntax whole, so that they get past the parser.
pub fn mutate(good: &[u8], random: &mut StdRng) -> Vec<u8> {
    static WORDS: LazyLock<[Regex; 2]> =
        LazyLock::new(|| ["[0-9]+", "[A-Za-z_][A-Za-z_0-9]*"].map(|it| Regex::new(it).unwrap()));
    let is_text = str::from_utf8(good).is_ok_and(|text| !text.contains('\0'));
    let mut bytes = good.to_vec();
    for _ in 0..random.random_range(1..=2) {
        let start = random.random_range(0..=bytes.len());
        let near = start..(start + random.random_range(1..12)).min(bytes.len());
        let one = start..(start + 1).min(bytes.len());
        let [number, word] = WORDS.each_ref().map(|it| it.find_iter(&bytes).choose(random));
        let any = |list: &str, random: &mut StdRng| list.split(' ').choose(random).unwrap().into();
        let (range, new): (_, Vec<u8>) = match (random.random_range(0..10), number, word) {
            (0, ..) => (near, Vec::new()),
            (1, ..) => (start..start, bytes[near].to_vec()),
            (2, ..) if is_text => (start..start, any(PIECES, random)),
            (3..7, Some(number), _) if is_text => (number.range(), any(NUMBERS, random)),
            (7.., _, Some(word)) if is_text => {
                (word.range(), WORDS[1].find_iter(good).choose(random).unwrap().as_bytes().into())
            }
            // The longest varint, or the largest numbers of a fixed width.
            (2, ..) => (one, [&[0xff; 9][..], &[1]].concat()),
            (3, ..) => (near.clone(), vec![0xff; near.len()]),
            (4..7, ..) => (one, vec![*[0, 1, 0x7f, 0x80, 0xff].choose(random).unwrap()]),
            _ => (one, vec![random.random()]),
        };
        bytes.splice(range, new);
    }
    bytes
}

struct Trial {
    server: Server,
    dir: TempDir,
    faults: Vec<String>,
}

impl Trial {
    fn start(dir: &Path) -> Server {
        let log = std::fs::File::create(dir.join("log")).unwrap();
        let mut command = serve(dir, None);
        if cfg!(feature = "sql") {
            command.args(["--pg-listen", "127.0.0.1:0"]);
        }
        Server::start(command.args(["--query-timeout", "20s"]).stderr(log))
    }

    fn new() -> Self {
        let dir = tempdir().unwrap();
        Self { server: Self::start(dir.path()), dir, faults: Vec::new() }
    }

    /// `pack` makes a body of what is mutated. The good one must be taken.
    fn run(&mut self, request: [&str; 2], good: &[u8], rounds: usize, pack: fn(&[u8]) -> Vec<u8>) {
        let [path, content_type] = request;
        let headers = [("content-type", content_type)];
        let reply = self.server.send("POST", path, &headers, &pack(good)).unwrap();
        assert!(reply.status < 300, "{}: {}", good.escape_ascii(), reply.text);
        for mut random in seeds().map(StdRng::seed_from_u64) {
            for bad in (0..rounds).map(|_| mutate(good, &mut random)) {
                let reply = self.server.send("POST", path, &headers, &pack(&bad));
                let fault = || format!("{path} {}", bad.escape_ascii());
                if reply.unwrap_or_else(|error| panic!("{error}: {}", fault())).status >= 500 {
                    self.faults.push(fault());
                }
            }
        }
    }

    /// What was taken must also be replayed, and saved.
    fn finish(self) {
        let Self { server, dir, faults } = self;
        let assert_calm = || {
            let log = std::fs::read_to_string(dir.path().join("log")).unwrap();
            // One in a library's decoder becomes a refusal, or else shows among the faults.
            let has_panicked = log.contains("panicked at crates/");
            assert!(faults.is_empty() && !has_panicked, "{}\n{log}", faults.join("\n"));
        };
        drop(server);
        assert_calm();
        let status = Self::start(dir.path()).stop();
        assert_calm();
        assert!(status.success());
    }
}

fn snappy(plain: &[u8]) -> Vec<u8> {
    snap::raw::Encoder::new().compress_vec(plain).unwrap()
}

fn floats_and_histograms() -> Vec<u8> {
    let mut request = WriteRequest::default();
    for secs in [0, 30, 60] {
        let (positive, negative) = (vec![(-2, 1.0), (7, secs as f64)], vec![(1, 2.0)]);
        let count = secs as f64 + 3.0;
        let parts = HistogramParts { schema: 2, count, positive, negative, ..Default::default() };
        let labels = Labels::from_pairs([("__name__", "h"), ("a", "x")]);
        request.push_histograms(&labels, &[(at(secs), parts.build().unwrap().borrowed())]);
    }
    let floats = body(&[("m", &[("a", "x"), ("le", "1")], &[(0, 1.0), (30, 2.5), (60, 4.0)])]);
    [request.finish(), floats]
        .map(|it| snap::raw::Decoder::new().decompress_vec(&it).unwrap())
        .concat()
}

#[test]
fn of_metrics() {
    let mut trial = Trial::new();
    trial.run(["/api/v1/write", "application/x-protobuf"], &floats_and_histograms(), 200, snappy);
    let two = crate::write_two::request(&[("n", &[("a", "x")], &[(0, 1.0), (30, 2.0)])]);
    trial.run(["/api/v1/write", crate::write_two::VERSION_TWO], &two.encode_to_vec(), 100, snappy);

    let time = (at(0).micros() * 1000).to_string();
    let data = |point| json!({"aggregationTemporality": 2, "dataPoints": [point]});
    let metrics = json!([
        {"name": "a.b", "unit": "By/s", "sum": data(json!({"timeUnixNano": time, "asInt": "5"}))},
        {"name": "c", "histogram": data(json!({"timeUnixNano": time, "count": "3", "sum": 4.5,
            "explicitBounds": [0.5], "bucketCounts": ["1", "2"]}))},
        {"name": "d", "exponentialHistogram": data(json!({"timeUnixNano": time, "count": "4",
            "scale": 10, "zeroCount": "1", "positive": {"offset": 3, "bucketCounts": ["1", "2"]}}))},
    ]);
    let resource = json!({"attributes": [{"key": "service.name", "value": {"intValue": "7"}}]});
    let scopes = json!([{"metrics": metrics}]);
    let otlp = json!({"resourceMetrics": [{"resource": resource, "scopeMetrics": scopes}]});
    let path = "/api/v1/otlp/v1/metrics";
    trial.run([path, "application/json"], otlp.to_string().as_bytes(), 100, <[_]>::to_vec);
    let otlp: ExportMetricsServiceRequest = serde_json::from_value(otlp).unwrap();
    trial.run([path, "application/x-protobuf"], &otlp.encode_to_vec(), 100, <[_]>::to_vec);
    let read = trial.server.instant(r#"count(count_over_time({__name__=~".+"}[1d]) > 0)"#, 60);
    assert!(read.status < 500, "{read:?}");
    trial.finish();
}

#[test]
fn of_promql() {
    let mut trial = Trial::new();
    assert_eq!(trial.server.try_write(&snappy(&floats_and_histograms())).unwrap().status, 204);
    let path = format!("/api/v1/query_range?start={}&end={}&step=30", unix(0), unix(90));
    for query in [
        r#"topk(2, sum by (a) (rate(m{a=~"x|y{1,3}"}[1m30s] offset 1s))) * on (a) group_left (le) m"#,
        "histogram_quantile(0.9, sum(increase(h[2m]))) + histogram_fraction(0, 2, h * 2) > bool 1",
        r#"label_replace(clamp(round(m, 5), 0, 9), "b", "$1", "a", "(.*)") or day_of_month(m * 1)"#,
        "predict_linear(m[5m], 60) ^ 2 % quantile_over_time(0.5, (m @ 100)[2m:1m] offset -1m)",
    ] {
        let form = |query: &[u8]| {
            format!("query={}", String::from_iter(form_urlencoded::byte_serialize(query))).into()
        };
        trial.run([&path, "application/x-www-form-urlencoded"], query.as_bytes(), 60, form);
    }
    trial.finish();
}

#[test]
fn of_searches() {
    let mut trial = Trial::new();
    let bulk = r#"{"index":{"_id":"1"}}
{"@timestamp":"2025-01-01T00:00:00Z","n":1,"x":0.5,"k":["a\u00e9","b"],"o":{"p":true}}
{"create":{}}
{"@timestamp":"2025-01-02T10:00:00.5+02:00","n":7,"x":2e3,"k":"c"}
{"update":{"_id":"1"}}
{"doc":{"n":2}}
"#;
    trial.run(["/elastic/logs/_bulk", "application/x-ndjson"], bulk.as_bytes(), 0, <[_]>::to_vec);
    trial.run(["/elastic/other/_bulk", "application/x-ndjson"], bulk.as_bytes(), 80, <[_]>::to_vec);
    for search in [
        r#"{"size":1,"from":0,"sort":[{"n":"desc"}],"query":{"bool":{"filter":[
            {"range":{"@timestamp":{"gte":"2025-01-01||-1M+2d/d","lt":"now+1y","time_zone":"+01:00"}}},
            {"query_string":{"query":"n:[1 TO 9] AND (x:>=0.5 OR NOT k.keyword:a*)"}}]}}}"#,
        r#"{"size":0,"aggs":{"h":{"date_histogram":{"field":"@timestamp","fixed_interval":"12h",
            "offset":"+1h","min_doc_count":0,"format":"yyyy-MM-dd","extended_bounds":{"min":1735689600000}},
            "aggs":{"s":{"sum":{"field":"n"}},"m":{"moving_fn":{"buckets_path":"s","window":2,"shift":1,
            "script":"MovingFunctions.max(values)"}},"d":{"serial_diff":{"buckets_path":"s","lag":1}},
            "b":{"bucket_script":{"buckets_path":{"v":"s"},"script":"params.v * 2 / (1 + 3)"}}}}}}"#,
        r#"{"size":0,"aggs":{"t":{"terms":{"field":"k.keyword","size":3,"order":{"p.50":"asc"}},
            "aggs":{"p":{"percentiles":{"field":"x","percents":[50]}}}},
            "g":{"histogram":{"field":"n","interval":2,"offset":1}},
            "r":{"range":{"field":"n","ranges":[{"from":1,"to":5}]}},
            "c":{"cardinality":{"field":"n","precision_threshold":100,"missing":0}}}}"#,
    ] {
        let request = ["/elastic/logs/_search", "application/json"];
        trial.run(request, search.as_bytes(), 80, <[_]>::to_vec);
    }
    trial.finish();
}

#[cfg(feature = "sql")]
fn with_table() -> Trial {
    let mut trial = Trial::new();
    for sql in [
        "CREATE TABLE t (ts TIMESTAMPTZ, k TEXT, n BIGINT, d DECIMAL(12, 2))",
        "INSERT INTO t VALUES ('2025-01-01T00:00:00Z', 'a', 1, 1.5), ('2025-01-02', NULL, -2, 0)",
    ] {
        trial.run(["/panewise/v1/sql", "text/plain"], sql.as_bytes(), 0, <[_]>::to_vec);
    }
    trial
}

#[cfg(feature = "sql")]
#[test]
fn of_sql_and_workloads() {
    let mut trial = with_table();
    for sql in [
        "SELECT date_bin(INTERVAL '5 minutes', ts), approx_percentile_cont(n, 0.5), sum(d) / 3,
         to_char(max(ts), 'YYYY') FROM t WHERE ts > now() - INTERVAL '10 years' GROUP BY 1 LIMIT 5",
        "INSERT INTO t VALUES ('2025-03-01 10:00:00+02', 'b', 3 * 4, 99.99)",
        "CREATE TABLE IF NOT EXISTS u (ts DATE, v VARCHAR(3), d DECIMAL(9, 2))
         WITH (partition = '1 day', retention = '30 days', unique_key = 'ts, v')",
    ] {
        trial.run(["/panewise/v1/sql", "text/plain"], sql.as_bytes(), 30, <[_]>::to_vec);
    }
    let workload = "deployment: {retention: 15d, memory_budget: 2GiB}\nqueries:\n\
        - {name: a, promql: 'sum(m)', every: 10s, range: 1h, step: 1m, phase: 5s,\n   \
        accuracy: {rank_error: 0.01}}";
    trial.run(["/panewise/v1/batch", "text/plain"], workload.as_bytes(), 60, <[_]>::to_vec);
    trial.finish();
}

#[cfg(feature = "sql")]
#[test]
fn of_clickhouses_dialect_and_formats() {
    let mut trial = with_table();
    let sql =
        "SELECT toStartOfInterval(ts, INTERVAL 5 minute) AS b, quantile(0.9)(n), intDiv(sum(n), 2),
        toDecimal64(1, 2), toDateTime64(1700000000, 3), round(avg(n), 1) FROM t
        WHERE ts > toDateTime(100) AND k LIKE 'a%' GROUP BY b ORDER BY b LIMIT 1, 2 FORMAT JSON";
    trial.run(["/clickhouse/", "text/plain"], sql.as_bytes(), 30, <[_]>::to_vec);
    for format in ["CSV", "TSV", "JSONEachRow", "Native", "ArrowStream", "Parquet"] {
        let select = format!("SELECT * FROM t ORDER BY ts LIMIT 2 FORMAT {format}");
        let rows = trial.server.send("POST", "/clickhouse/", &[], select.as_bytes()).unwrap();
        assert_eq!(rows.status, 200, "{}", rows.text);
        let create =
            format!("CREATE TABLE {format}_ (ts TIMESTAMPTZ, k TEXT, n BIGINT, d DECIMAL(12, 2))");
        trial.run(["/panewise/v1/sql", "text/plain"], create.as_bytes(), 0, <[_]>::to_vec);
        let path =
            format!("/clickhouse/?query=INSERT+INTO+{}_+FORMAT+{format}", format.to_lowercase());
        trial.run([&path, "application/octet-stream"], &rows.bytes, 50, <[_]>::to_vec);
    }
    trial.finish();
}

#[cfg(feature = "sql")]
#[test]
fn of_postgresqls_messages() {
    use std::io::{Read, Write};

    let mut trial = with_table();
    let address = trial.server.postgres_address();
    // A timestamp, a numeric, an array of integers and an interval, all in binary.
    let parse =
        b"\0SELECT $1, $2, 1 = ANY($3), $4\0\0\x04\0\0\x04\xa0\0\0\x06\xa4\0\0\x03\xef\0\0\x04\xa2";
    let values: [&[u8]; 4] = [
        b"\0\x02\xcd\x98\x7e\xd4\x80\0",
        b"\0\x02\0\0\0\0\0\x02\0\x01\x13\x88",
        b"\0\0\0\x01\0\0\0\0\0\0\0\x17\0\0\0\x01\0\0\0\x01\0\0\0\x04\0\0\0\x01",
        b"\0\0\0\0\0\x0f\x42\x40\0\0\0\x01\0\0\0\x01",
    ];
    let heads: [&[u8]; 3] =
        [b"\0\x03\0\0user\0ann\0TimeZone\0UTC\0\0", parse, b"\0\0\0\x01\0\x01\0\x04"];
    let sized =
        |bytes: &[u8], own: usize| [&((bytes.len() + own) as u32).to_be_bytes(), bytes].concat();
    let converse = |parts: &[Vec<u8>]| {
        let values = Vec::from_iter(parts[3..].iter().flat_map(|value| sized(value, 0)));
        let bind = [&parts[2][..], &values, b"\0\x01\0\x01"].concat();
        let messages = [
            ("", &parts[0][..]),
            ("P", &parts[1]),
            ("B", &bind),
            ("E", &[0; 5]),
            ("S", b""),
            ("X", b""),
        ];
        let sent = messages.map(|(kind, body)| [kind.as_bytes(), &sized(body, 4)].concat());
        let (mut stream, mut replies) =
            (std::net::TcpStream::connect(&address).unwrap(), Vec::new());
        stream.write_all(&sent.concat()).unwrap();
        // A changed greeting may leave it waiting. Otherwise, to close would cancel the statement.
        if parts[0] != heads[0] {
            drop(stream.shutdown(std::net::Shutdown::Write));
        }
        drop(stream.read_to_end(&mut replies));
        replies.escape_ascii().to_string()
    };
    let good = Vec::from_iter(heads.into_iter().chain(values).map(<[_]>::to_vec));
    assert!(converse(&good).contains("SELECT 1"), "{}", converse(&good));
    for mut random in seeds().map(StdRng::seed_from_u64) {
        for part in (0..good.len()).cycle().take(140) {
            let mut bad = good.clone();
            bad[part] = mutate(&good[part], &mut random);
            let replies = converse(&bad);
            // A session ends with an error, or ready for more.
            let is_answered = replies.contains("FATAL") || replies.ends_with("x05I") || part == 0;
            if replies.contains("XX000") || !is_answered {
                trial.faults.push(format!("{part}: {} {replies}", bad[part].escape_ascii()));
            }
        }
    }
    trial.finish();
}
