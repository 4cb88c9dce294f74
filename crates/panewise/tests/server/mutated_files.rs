//! Seeded mutations of the files that commands read: each is taken or refused, and none panics.

use panewise::import::{Import, Options};
use rand::prelude::*;

use crate::harness::seeds;
use crate::mutations::mutate;

const DASHBOARD: &str = r#"{"title": "T", "refresh": "30s", "time": {"from": "now-6h/h", "to": "now-1m"},
  "timezone": "Asia/Kolkata", "templating": {"list": [
    {"name": "job", "type": "query", "multi": true, "includeAll": true, "allValue": ".*"},
    {"name": "q", "type": "custom", "query": "0.5, high : 0.99", "current": {"value": "0.5"}},
    {"name": "span", "type": "interval", "query": "1m,5m", "auto": true, "auto_count": 30}]},
  "panels": [{"type": "row", "panels": [
    {"title": "é", "gridPos": {"w": 12}, "maxDataPoints": 100, "timeFrom": "2h", "timeShift": "1d", "targets": [
      {"expr": "quantile($q, rate(m{job=~\"${job:regex}\"}[$__rate_interval] offset [[span]]))",
       "interval": "15s", "intervalFactor": 2},
      {"rawSql": "SELECT $__timeGroupAlias(ts, '5m', 0), count(*) FROM t WHERE $__timeFilter(ts) GROUP BY 1"},
      {"timeField": "ts", "query": "job:$job", "metrics": [{"id": "1", "type": "avg", "field": "x"}],
       "bucketAggs": [{"id": "2", "type": "date_histogram", "settings": {"interval": "auto"}}]}]}]}]}"#;
const RULES: &str = "kind: PrometheusRule\nspec:\n  groups:\n  - name: a\n    interval: 1m30s\n    \
    query_offset: 10s\n    rules:\n    - {record: 'a:b', expr: 'sum by (x) (rate(m[5m]))'}\n    \
    - {alert: High, expr: 'max_over_time(m[1h:1m]) > 1', for: 10m}\n---\ngroups: []\n";

#[test]
fn of_dashboards_and_rules() {
    for (name, good) in [("a.json", DASHBOARD), ("a.yaml", RULES)] {
        let import = |bytes: &[u8]| {
            let mut import = Import::new(Options::default());
            import.add(name, bytes).and_then(|()| import.workload())
        };
        assert!(import(good.as_bytes()).unwrap().contains("promql"));
        let mut taken = 0;
        for mut random in seeds().map(StdRng::seed_from_u64) {
            for bad in (0..400).map(|_| mutate(good.as_bytes(), &mut random)) {
                let outcome = std::panic::catch_unwind(|| import(&bad).is_ok());
                taken += usize::from(outcome.unwrap_or_else(|_| panic!("{}", bad.escape_ascii())));
            }
        }
        assert!(taken > 100, "only {taken} got past the parser");
    }
}

#[cfg(feature = "sql")]
#[test]
fn of_files_to_load() {
    let csv = "Report\n\nTime;Name;Amount;Day\n2025-01-02 10:00:00;\"a;\"\"b\";1.234,5;31.01.2025\n\
        2025-01-02T11:00:00.5;é;-7;01.02.2025\n";
    let lines = "{\"ts\": 1735689600000, \"n\": 1e3, \"o\": {\"a\": [1]}, \"t\": \"\\u00e9\"}\n\
        {\"ts\": 1735689601000, \"n\": null, \"b\": true}\n";
    let dir = tempfile::tempdir().unwrap();
    let server = crate::harness::Server::start(&mut crate::harness::serve(dir.path(), None));
    let mut tables = (0..).map(|number| format!("t{number}"));
    for (name, good) in [("a.csv", csv), ("a.jsonl", lines)] {
        let mut load = |bytes: &[u8]| {
            std::fs::write(dir.path().join(name), bytes).unwrap();
            let mut command = crate::harness::panewise("load");
            command.arg(tables.next().unwrap()).arg(dir.path().join(name));
            let output =
                command.args(["--url", &format!("http://{}", server.address)]).output().unwrap();
            (output.status.code(), String::from_utf8_lossy(&output.stderr).into_owned())
        };
        let (code, said) = load(good.as_bytes());
        assert_eq!(code, Some(0), "{said}");
        for mut random in seeds().map(StdRng::seed_from_u64) {
            for bad in (0..50).map(|_| mutate(good.as_bytes(), &mut random)) {
                let (code, said) = load(&bad);
                let is_calm = matches!(code, Some(0 | 1)) && !said.contains("has a bug");
                assert!(is_calm, "{}: {said}", bad.escape_ascii());
            }
        }
    }
}
