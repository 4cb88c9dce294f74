//! Workloads with accuracy targets, planned and executed, against a server that has no plan.

use std::collections::{BTreeMap, BTreeSet};

use panewise::answer::Answer;
use rand::prelude::*;
use serde_json::{Value, json};
use tempfile::tempdir;

use crate::harness::{Reply, Server, at, serve};

const SECONDS: i64 = 1_200;
const DATA: &str = "
metrics:
  scrape_interval: 1s
  statistics:
    long: {series: 4, distinct: {job: 2}}
    wide: {series: 100000, distinct: {job: 2}}
tables:
  - name: t
    columns: {ts: timestamptz, a: string, b: int64, x: int64, y: float64}
    statistics: {rows_per_second: 100000, distinct: {a: 2, b: 2, x: 1000000}}
";

/// A query, with `Q` in the place of its quantile.
#[derive(Clone, Debug)]
struct Query {
    text: String,
    q: f64,
    every: i64,
    target: Target,
}

#[derive(Clone, Copy, Debug)]
enum Target {
    Exact,
    Relative(f64),
    Rank(f64),
}

/// Each value of a result, by the labels or the other columns of its row.
type Values = BTreeMap<String, f64>;

impl Query {
    fn new(text: &str, q: f64, target: Target) -> Self {
        Self { text: text.into(), q, every: 300, target }
    }

    fn is_sql(&self) -> bool {
        self.text.starts_with("SELECT")
    }

    fn text_at(&self, q: f64) -> String {
        self.text.replace('Q', &q.clamp(0.0, 1.0).to_string())
    }

    fn declaration(&self, position: usize) -> Value {
        let language = if self.is_sql() { "sql" } else { "promql" };
        let (name, every) = (format!("q{position}"), format!("{}s", self.every));
        let mut declared = json!({"name": name, language: self.text_at(self.q), "every": every});
        match self.target {
            Target::Exact => {}
            Target::Relative(error) => {
                declared["accuracy"] =
                    json!({"relative_error": error, "failure_probability": 1e-4});
            }
            Target::Rank(error) => {
                declared["accuracy"] = json!({"rank_error": error, "failure_probability": 1e-4});
            }
        }
        declared
    }

    fn ask(&self, server: &Server, q: f64, secs: i64) -> (Values, Reply) {
        let reply = match self.is_sql() {
            true => sql(server, &self.text_at(q), secs),
            false => server.instant(&self.text_at(q), secs),
        };
        assert_eq!(reply.status, 200, "{self:?}: {}", reply.text);
        let mut json = reply.json();
        (values(&if self.is_sql() { json } else { json["data"].take() }), reply)
    }

    /// Takes an answer and the bound that came with it.
    fn check(&self, found: &Values, bound: Option<f64>, reference: &Server, secs: i64) {
        let exact = |q| self.ask(reference, q, secs).0;
        let (low, high, share) = match (self.target, bound) {
            (_, None) => (exact(self.q), exact(self.q), 0.0),
            (Target::Relative(error), Some(bound)) if bound == error => {
                (exact(self.q), exact(self.q), error)
            }
            (Target::Rank(error), Some(bound)) if bound == error => {
                (exact(self.q - error), exact(self.q + error), 0.0)
            }
            _ => panic!("{self:?} came with the bound {bound:?}"),
        };
        assert!(found.keys().eq(low.keys()), "{self:?}: {found:?}, not {low:?}");
        let slack = |value: f64| value.abs() * (share + 1e-9);
        for ((found, low), high) in found.values().zip(low.values()).zip(high.values()) {
            let allowed = low - slack(*low)..=high + slack(*high);
            assert!(allowed.contains(found), "{self:?} at {secs}: {found} is outside {allowed:?}");
        }
    }
}

fn sql(server: &Server, sql: &str, secs: i64) -> Reply {
    let now = [("x-panewise-time", &*at(secs).to_string())];
    server.send("POST", "/panewise/v1/sql", &now, sql.as_bytes()).unwrap()
}

fn values(data: &Value) -> Values {
    let Some(rows) = data["rows"].as_array() else {
        let series = Answer::from_data(data.to_string().as_bytes()).unwrap().0;
        return series.iter().map(|(labels, points)| (labels.to_string(), points[0].1)).collect();
    };
    let rows = rows.iter().filter_map(|row| row.as_array()?.split_last());
    rows.map(|(value, keys)| (format!("{keys:?}"), value.as_f64().unwrap())).collect()
}

fn bound(reply: &Reply) -> Option<f64> {
    reply.header("x-panewise-error").parse().ok()
}

fn workload(queries: &[Query], raw_data_retained: bool) -> String {
    let queries = queries.iter().enumerate().map(|(position, query)| query.declaration(position));
    let deployment = json!({"raw_data_retained": raw_data_retained, "memory_budget": "1TiB"});
    format!("deployment: {deployment}{DATA}queries: {}", Value::from_iter(queries))
}

/// Heavy-tailed values, a fifth of them negative, in the order of time.
fn fill(server: &Server) {
    let mut rng = StdRng::seed_from_u64(1);
    let mut value = || ((1.0 - rng.random::<f64>()).powi(-2) * 100.0).round() / 100.0 - 1.6;
    for start in (0..SECONDS).step_by(300) {
        let mut series = Vec::new();
        for (name, count, interval) in [("long", 4, 1), ("wide", 500, 100)] {
            for number in 0..count {
                let times = (start + 1..=start + 300).filter(|secs| secs % interval == 0);
                let samples: Vec<_> = times.map(|secs| (secs, value())).collect();
                series.push((name, ["a", "b"][number % 2], number.to_string(), samples));
            }
        }
        let labels: Vec<_> =
            series.iter().map(|(_, job, n, _)| [("job", *job), ("n", &**n)]).collect();
        let series = series.iter().zip(&labels);
        let series = series.map(|((name, .., samples), labels)| (*name, &labels[..], &samples[..]));
        server.write(&series.collect::<Vec<_>>());
    }
    let insert = format!(
        "INSERT INTO t SELECT to_timestamp({} + value / 8), value % 2, value / 3 % 2, value * 7919 % 5003, \
         power((value * 104729 % 9973 + 1) / 9973.0, -2) - 1.6 FROM generate_series(0, {})",
        at(0).millis() / 1_000,
        SECONDS * 8 - 1,
    );
    assert_eq!(sql(server, &insert, 0).status, 200);
}

fn filled(dir: &tempfile::TempDir, workload: &str) -> Server {
    let server = Server::start(&mut serve(dir.path(), Some(workload)));
    fill(&server);
    server
}

fn random_query(rng: &mut StdRng) -> Query {
    let mut pick = |choices: &[&'static str]| *choices.choose(rng).unwrap();
    let (minutes, keys) = (pick(&["5", "10", "15"]), pick(&["a", "b", "a, b"]));
    let quantile = format!("quantile_over_time(Q, long[{minutes}m])");
    let grouped = |value: &str| {
        let window = format!("ts >= now() - INTERVAL '{minutes} minutes' AND ts < now()");
        format!("SELECT {keys}, {value} AS v FROM t WHERE {window} GROUP BY {keys}")
    };
    let (percentile, distinct) = ("percentile_cont(y, Q)", "count(DISTINCT x)");
    let texts = [
        quantile.clone(),
        format!("{quantile} * -3"),
        format!("{quantile} / {}", quantile.replace('Q', "0.7")),
        format!("{quantile} - 1"),
        format!("{quantile} > 2.4"),
        format!("max by (job) ({quantile})"),
        format!("topk(2, {quantile})"),
        "quantile by (job) (Q, wide)".into(),
        "1 / quantile(Q, wide)".into(),
        r#"count by (job) (count_values by (job) ("v", wide))"#.into(),
        grouped(percentile),
        grouped(distinct),
        grouped(&format!("{percentile} / {distinct}")),
        grouped(percentile) + &format!(" HAVING {percentile} > 2.4"),
        grouped(distinct) + &format!(" ORDER BY v, {keys} LIMIT 1"),
        format!("SELECT max(v) FROM ({})", grouped(distinct)),
        format!("SELECT sum(v) FROM ({})", grouped(percentile)),
    ];
    let (relative, rank) = (Target::Relative, Target::Rank);
    let targets =
        [relative(0.05), relative(0.1), relative(0.2), rank(0.05), rank(0.1), Target::Exact];
    Query {
        text: texts.choose(rng).unwrap().clone(),
        q: *[0.1, 0.21, 0.5, 0.9, 0.99].choose(rng).unwrap(),
        every: *[60, 300].choose(rng).unwrap(),
        target: *targets.choose(rng).unwrap(),
    }
}

#[test]
fn random_workloads_are_answered_within_their_targets() {
    let dir = tempdir().unwrap();
    let reference = filled(&dir, DATA);
    let (mut plans, mut estimates) = (String::new(), BTreeSet::new());
    for seed in 0..4 {
        let mut rng = StdRng::seed_from_u64(seed);
        let mut queries: Vec<_> = (0..24).map(|_| random_query(&mut rng)).collect();
        // A query that is declared twice gets one of its targets.
        let mut texts = BTreeSet::new();
        queries.retain(|query| texts.insert(query.text_at(query.q)));
        let (dir, workload) = (tempdir().unwrap(), workload(&queries, seed % 2 == 0));
        let server = filled(&dir, &workload);
        plans += &server.get("/panewise/v1/plan", &[]).text;

        let now = [("x-panewise-time", &*at(SECONDS).to_string())];
        let batch = reference.send("POST", "/panewise/v1/batch", &now, workload.as_bytes());
        let batch = batch.unwrap().json();
        for (position, query) in queries.iter().enumerate() {
            let secs = SECONDS - query.every * rng.random_range(0..2);
            let (found, reply) = query.ask(&server, query.q, secs);
            query.check(&found, bound(&reply), &reference, secs);
            estimates.extend(bound(&reply).map(|_| query.is_sql()));

            let answer = &batch["queries"][position];
            assert!(answer["error"].is_null(), "{answer}");
            query.check(
                &values(&answer["data"]),
                answer["error_bound"].as_f64(),
                &reference,
                SECONDS,
            );
        }
    }
    assert_eq!(estimates.len(), 2, "each language gave some estimate");
    assert!(["DDSketch", "KLL", "HyperLogLog"].iter().all(|sketch| plans.contains(sketch)));
}

#[test]
fn a_window_as_long_as_its_interval_is_answered_without_raw_data() {
    let in_sql = |value| format!("SELECT {value} FROM t WHERE ts >= now() - INTERVAL '5 minutes'");
    let queries = [
        Query::new("quantile_over_time(Q, long[5m])", 0.99, Target::Rank(0.01)),
        Query::new(&in_sql("percentile_cont(y, Q)"), 0.99, Target::Rank(0.01)),
        Query::new(&in_sql("count(DISTINCT x)"), 0.0, Target::Relative(0.05)),
        Query::new(&in_sql("count(*)"), 0.0, Target::Exact),
    ];
    let dirs = [tempdir().unwrap(), tempdir().unwrap()];
    let (server, reference) =
        (filled(&dirs[0], &workload(&queries, false)), filled(&dirs[1], DATA));
    let plan = server.get("/panewise/v1/plan", &[]).json();
    let views = plan["views"].as_array().unwrap();
    assert!(views.iter().all(|view| view["width_ms"] == 300_000), "{plan}");
    for (query, secs) in queries.iter().flat_map(|query| [(query, 300), (query, SECONDS)]) {
        let (found, reply) = query.ask(&server, query.q, secs);
        assert_eq!(reply.header("x-panewise-route"), "summary");
        query.check(&found, bound(&reply), &reference, secs);
    }
    // Nobody allowed this one an error, and only the sketch is left.
    assert_eq!(sql(&server, &in_sql("median(y)"), 300).status, 422);
}
