//! The forms that dashboards and rules come in, and the command that reads them.

use std::process::Command;

use panewise::import::{Import, Options};
use panewise::workload::Planned;
use serde_json::{Value, json};

use crate::{dashboard, import, import_with, planned, variables};

const RULES: &str = "\
groups:
- name: api
  interval: 30s
  rules:
  - record: job:requests:rate5m
    expr: |
      sum by (job) (
        rate(requests_total[5m])  # all codes
      )
  - {alert: Down, expr: up == 0, for: 5m}
  - {alert: Down, expr: 1}
  - {alert: Logs, expr: 'rate({app=\"a\"} |= \"x\" [1m])'}
";

#[test]
fn every_layout_and_wrapping_gives_the_same_queries() {
    let target = json!({"refId": "A", "expr": "sum(m{a=\"$v\"})", "instant": true, "range": true});
    let variable = json!({"name": "v", "type": "query", "current": {"value": "x"}});
    let plain = dashboard(json!([variable]), target.clone());
    let laid_out = |fields: Value| {
        let mut json = plain.clone();
        json.as_object_mut().unwrap().remove("panels");
        json.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        json
    };
    let panel = &plain["panels"][0];
    let query = json!({"spec": {"refId": "A", "query": {"group": "prometheus", "spec": target}}});
    let forms = [
        laid_out(json!({"panels": [{"type": "row", "collapsed": true, "panels": [panel]}]})),
        laid_out(
            json!({"rows": [{"panels": [{"title": "Load (all)", "span": 6, "targets": [target]}]}]}),
        ),
        laid_out(
            json!({"panels": [{"libraryPanel": {"uid": "u"}}], "__elements": {"u": {"model": panel}}}),
        ),
        laid_out(
            json!({"panels": [{"libraryPanel": {"uid": "u"}}], "__elements": [{"uid": "u", "model": panel}]}),
        ),
        json!({"meta": {}, "dashboard": plain}),
        json!([{"kind": "Dashboard", "spec": plain}]),
        json!({"kind": "ConfigMap", "data": {"shop.json": plain.to_string()}}),
        json!({"kind": "GrafanaDashboard", "spec": {"json": plain.to_string()}}),
        json!({"kind": "Dashboard", "spec": {
            "title": "Shop", "timeSettings": {"from": "now-1h", "to": "now", "autoRefresh": "30s"},
            "variables": [{"kind": "QueryVariable", "spec": {"name": "v", "current": {"value": "x"}}}],
            "elements": {"p": {"spec": {"title": "Load (all)", "data": {"spec": {"queries": [query]}}}}},
            "layout": {"spec": {"items": [{"spec": {"width": 12, "element": {"name": "p"}}}]}},
        }}),
    ];
    let expected = import(&plain).entries;
    let shapes: Vec<_> =
        expected.iter().map(|entry| (&*entry.name, entry.range.is_some())).collect();
    assert_eq!(shapes, [("Shop.Load-all.A", true), ("Shop.Load-all.A-2", false)]);
    for form in forms {
        assert_eq!(import(&form).entries, expected, "{form}");
    }
}

#[test]
fn rules_are_found_in_files_and_resources() {
    let expected = import_with(Options::default(), RULES);
    let names: Vec<_> =
        expected.entries.iter().map(|entry| format!("{} {}", entry.name, entry.every)).collect();
    assert_eq!(names, ["api.job:requests:rate5m 30s", "api.Down 30s", "api.Down-2 30s"]);
    assert_eq!(expected.skipped[0].place, "file: api > Logs");
    assert_eq!(planned(&expected).plan.views.len(), 2);

    let resources = format!(
        "---\nkind: Service\nmetadata: {{name: s}}\n---\n---\nkind: PrometheusRule\nspec:\n  {}",
        RULES.replace('\n', "\n  ")
    );
    let utf16: Vec<_> =
        format!("\u{feff}{RULES}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for text in
        [resources.into_bytes(), format!("\u{feff}{RULES}").replace('\n', "\r\n").into(), utf16]
    {
        assert_eq!(import_with(Options::default(), text).entries, expected.entries);
    }
}

#[test]
fn yaml_is_read_as_people_write_it() {
    let rules = "  - {alert: Off, expr: up, labels: *shared}\n".repeat(101);
    let text = format!("labels: &shared {{a: 1, a: .inf}}\ngroups:\n- name: no\n  rules:\n{rules}");
    let entries = import_with(Options::default(), text).entries;
    assert_eq!((entries.len(), &*entries[0].name), (101, "no.Off"));
}

#[test]
fn a_file_of_another_kind_is_refused() {
    for (text, cause) in [
        ("", "no Grafana"),
        ("a: 1", "no Grafana"),
        ("{\"panels\": [", "line 1"),
        ("a: [\n", "line"),
    ] {
        let error = Import::new(Options::default()).add("file", text.as_bytes()).unwrap_err();
        assert!(error.chain().any(|error| error.to_string().contains(cause)), "{error:?}");
    }
}

#[test]
fn the_command_adds_to_a_workload() {
    let dir = tempfile::tempdir().unwrap();
    let target = json!({"expr": "sum by ($unsaved) (rate(m[$__rate_interval]))"});
    let base = "metrics: {scrape_interval: 30s, statistics: {m: {series: 7}}}\nqueries: [{name: own, promql: m}]";
    for (name, text) in [
        ("d.json", &*dashboard(variables(), target).to_string()),
        ("r.yml", RULES),
        ("w.yml", base),
    ] {
        std::fs::write(dir.path().join(name), text).unwrap();
    }
    let run = |variable| {
        let arguments = ["import", "d.json", "r.yml", "--workload", "w.yml", "--var", variable];
        Command::new(env!("CARGO_BIN_EXE_panewise"))
            .current_dir(&dir)
            .args(arguments)
            .output()
            .unwrap()
    };
    let output = run("unsaved=job");
    let workload = Planned::parse("out", str::from_utf8(&output.stdout).unwrap()).unwrap().workload;
    assert_eq!(
        (&*workload.queries[0].name, workload.metrics.statistics["m"].series),
        ("own", Some(7))
    );
    assert_eq!(workload.queries[1].promql.as_deref(), Some("sum by (job) (rate(m[2m0s]))"));
    let said = String::from_utf8(output.stderr).unwrap();
    assert!(
        said.contains("Skipped r.yml: api > Logs: ") && said.contains("imported: 4. Skipped: 1"),
        "{said}"
    );
    assert!(String::from_utf8(run("misspelt=job").stderr).unwrap().contains("--var misspelt"));
}
