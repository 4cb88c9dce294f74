//! Dashboards and rule files become the queries that Grafana and Prometheus would send.

use std::path::{Path, PathBuf};
use std::process::Command;

use panewise::import::{Entry, Import, Options};
use panewise::workload::Planned;
use serde_json::{Value, json};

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

fn import_with(options: Options, text: impl AsRef<[u8]>) -> Import {
    let mut import = Import::new(options);
    import.add("file", text.as_ref()).unwrap();
    import
}

fn import(dashboard: &Value) -> Import {
    import_with(Options::default(), dashboard.to_string())
}

/// A dashboard of the last hour, with one panel of half its width.
fn dashboard(variables: Value, target: Value) -> Value {
    json!({
        "title": "Shop", "refresh": "30s", "time": {"from": "now-1h", "to": "now"},
        "templating": {"list": variables},
        "panels": [{"title": "Load (all)", "gridPos": {"w": 12}, "targets": [target]}],
    })
}

#[track_caller]
fn only(import: Import) -> Entry {
    let [entry] = &import.entries[..] else { panic!("{:?} {:?}", import.entries, import.skipped) };
    entry.clone()
}

#[track_caller]
fn assert_skipped(dashboard: &Value, reason: &str) {
    let Import { entries, skipped, .. } = import(dashboard);
    assert!(entries.is_empty() && skipped[0].reason.contains(reason), "{entries:?} {skipped:?}");
}

/// The import's workload, which must read back as the queries that went into it.
fn planned(import: &Import) -> Planned {
    let planned = Planned::parse("imported", &import.workload().unwrap()).unwrap();
    for entry in &import.entries {
        let (read, _) = planned.query(&entry.name).unwrap();
        assert_eq!(
            (&read.promql, read.every, read.step),
            (&entry.promql, Some(entry.every), entry.step)
        );
    }
    planned
}

#[test]
fn steps_and_intervals_are_grafanas() {
    let expr = "rate(m[$__rate_interval]) + rate(m[${__interval}]) + $__range_s";
    for (from, panel, target, expected) in [
        ("now-1h", json!({}), json!({}), "1h 15s 1m0s 15s 3600"),
        ("now-6h", json!({}), json!({}), "6h 20s 1m0s 20s 21600"),
        ("now-24h", json!({}), json!({}), "1d 2m 2m15s 2m 86400"),
        ("now-7d", json!({"gridPos": {"w": 24}}), json!({}), "7d 5m 5m15s 5m 604800"),
        ("now/d", json!({"maxDataPoints": 100}), json!({}), "1d 15m 15m15s 15m 86400"),
        ("now-1h", json!({"interval": ">2m"}), json!({}), "1h 2m 2m15s 2m 3600"),
        ("now-1h", json!({"timeFrom": "5m"}), json!({}), "5m 15s 1m0s 15s 300"),
        ("now-1h", json!({}), json!({"interval": "$step"}), "1h 30s 2m0s 30s 3600"),
        ("now-1h", json!({}), json!({"interval": "90s"}), "1h 1m30s 6m0s 1m 3600"),
        ("now-1h", json!({}), json!({"intervalFactor": 2}), "1h 30s 1m0s 30s 3600"),
        ("now-1h", json!({}), json!({"interval": "$__rate_interval"}), "1h 1m 1m0s 1m 3600"),
    ] {
        let mut json =
            dashboard(json!([{"name": "step", "type": "custom", "query": "30s,1m"}]), target);
        json["time"]["from"] = from.into();
        json["panels"][0]["targets"][0]["expr"] = expr.into();
        json["panels"][0].as_object_mut().unwrap().extend(panel.as_object().unwrap().clone());
        let Entry { range, step, promql, .. } = only(import(&json));
        let promql = promql.unwrap().replace("rate(m[", "").replace("]) +", "");
        assert_eq!(format!("{} {} {promql}", range.unwrap(), step.unwrap()), expected);
    }
}

#[test]
fn steps_are_aligned_in_the_dashboards_zone() {
    let mut json = dashboard(json!([]), json!({"expr": "m", "interval": "1h"}));
    json["timezone"] = "Asia/Kolkata".into();
    assert_eq!(only(import(&json)).phase, Some("30m".parse().unwrap()));
}

fn variables() -> Value {
    json!([
        {"name": "one", "type": "query", "current": {"value": "a\\b"}},
        {"name": "many", "type": "query", "multi": true, "current": {"value": ["a.b", "c"]}},
        {"name": "all", "type": "query", "includeAll": true, "allValue": ".*"},
        {"name": "each", "type": "query", "includeAll": true, "current": {"value": "$__all"}},
        {"name": "unsaved", "type": "query", "current": {}},
        {"name": "by", "type": "custom", "query": "Pod : pod, node", "current": null},
        {"name": "fixed", "type": "constant", "query": "x"},
        {"name": "auto", "type": "interval", "query": "1m", "current": {"value": "$__auto_interval_auto"}},
        {"name": "search", "type": "textbox", "query": ""},
        {"name": "logs", "type": "datasource", "query": "loki"},
    ])
}

#[test]
fn variables_get_their_values_and_mark_their_labels() {
    for (template, promql, varying) in [
        (r#"m{a="$one", b="$fixed"}"#, r#"m{a="a\\b", b="x"}"#, "a"),
        (r#"m{a =~ '[[many]]', b!~"${many:pipe}"}"#, r#"m{a =~ '(a\\.b|c)', b!~"a.b|c"}"#, "a b"),
        (r#"m{a=~"${all}-x", "b.c"=~"$each"}"#, r#"m{a=~".*-x", "b.c"=~".+"}"#, "a b.c"),
        (r#"m{a=~"${unsaved}.*", $by="$search"}"#, r#"m{a=~"$unsaved.*", pod=""}"#, "a pod"),
        ("sum by ($by) (rate(m[[[auto]]])) # $unsaved", "sum by (pod) (rate(m[2m]))", ""),
        (
            r#"label_replace(m, "a", "${1}#", "b", "c='$by'")"#,
            r#"label_replace(m, "a", "${1}#", "b", "c='pod'")"#,
            "",
        ),
    ] {
        let entry = only(import(&dashboard(variables(), json!({"expr": template}))));
        assert_eq!(entry.promql.unwrap(), promql);
        assert_eq!(Vec::from_iter(entry.varying).join(" "), varying, "{template}");
    }
}

#[test]
fn a_variable_becomes_a_key_of_the_view() {
    let target = json!({"expr": r#"sum(m{a=~"$all", b="$unsaved", c!=""})"#});
    let views = planned(&import(&dashboard(variables(), target))).views();
    assert_eq!(format!("{} {}", views[0].filter, views[0].keys), r#"{c!=""} by (a, b)"#);
}

#[test]
fn an_elasticsearch_panel_becomes_grafanas_search() {
    let variables = json!([{"name": "host", "type": "custom", "multi": true, "current": {"value": ["a-1", "b"]}}]);
    let mut target = json!({
        "query": "host.keyword: $host", "timeField": "ts",
        "metrics": [{"id": "1", "type": "avg", "field": "load"}, {"id": "4", "type": "derivative", "field": "1"}],
        "bucketAggs": [
            {"id": "3", "type": "terms", "field": "zone", "settings": {"size": "0", "orderBy": "1", "order": "asc"}},
            {"id": "2", "type": "date_histogram", "settings": {"interval": "auto", "trimEdges": 0}},
        ],
    });
    let entry = only(import(&dashboard(variables.clone(), target.clone())));
    let average = json!({"avg": {"field": "load"}});
    let times = json!({
        "date_histogram": {"field": "ts", "fixed_interval": "10s", "format": "epoch_millis", "extended_bounds": {"min": "now-3600s", "max": "now"}},
        "aggs": {"1": average, "4": {"derivative": {"buckets_path": "1"}}},
    });
    let zones = json!({"terms": {"field": "zone", "size": 500, "order": {"1": "asc"}}, "aggs": {"1": average, "2": times}});
    let body = entry.elastic.unwrap().body;
    assert_eq!(body["aggs"], json!({"3": zones}));
    assert_eq!(
        body["query"]["bool"]["filter"][1]["query_string"]["query"],
        r#"host.keyword: ("a\-1" OR "b")"#
    );
    assert_eq!(Vec::from_iter(entry.varying), ["host"]);

    target["metrics"][0]["type"] = json!("logs");
    assert_skipped(&dashboard(variables, target), "lists documents");
}

#[test]
fn what_is_skipped_has_its_reason() {
    for (target, reason) in [
        (json!({"expr": "m", "hide": true}), "hidden"),
        (json!({"expr": "sum by ($unsaved) (m)"}), "--var unsaved=VALUE"),
        (json!({"expr": "{__name__=\"$unsaved\"}"}), "--var unsaved=VALUE"),
        (json!({"expr": "m @ ${__to:date:seconds}"}), "every refresh"),
        (json!({"expr": "m", "datasource": {"uid": "${logs}"}}), "`loki`"),
        (json!({"expr": "m", "interval": "soon"}), "not an interval"),
        (json!({"expr": "nonesuch(m)"}), "nonesuch"),
        (json!({"query": "*"}), "no PromQL or SQL"),
        (json!({"rawSql": "SELECT $__nonesuch(a)"}), "no macro"),
        (json!({"rawSql": "SELECT $__time(a"}), "closing bracket"),
    ] {
        assert_skipped(&dashboard(variables(), target), reason);
    }
    assert_skipped(&json!({"panels": [{"libraryPanel": {"uid": "u"}}]}), "library panel");
    assert_skipped(&json!({"panels": [], "time": {"from": "then"}}), "--range");
}

#[test]
fn sql_macros_follow_the_clock() {
    let entry = |plugin: &str, sql: &str| {
        only(import(&dashboard(
            variables(),
            json!({"rawSql": sql, "datasource": {"type": plugin}}),
        )))
    };
    let postgres = entry(
        "postgres",
        "SELECT $__timeGroup(ts, $__interval), count(*) FROM t \
         WHERE $__timeFilter(ts) AND Zone IN ($many) AND b = '$unsaved' GROUP BY 1 -- $__x",
    );
    assert_eq!(
        postgres.sql.unwrap(),
        "SELECT floor(extract(epoch from ts)/60)*60 AS \"time\", count(*) FROM t \
         WHERE ts BETWEEN (now() - INTERVAL '3600 seconds') AND now() \
         AND Zone IN ('a.b','c') AND b = '$unsaved' GROUP BY 1"
    );
    assert_eq!(Vec::from_iter(postgres.varying), ["b", "zone"]);
    let clickhouse = entry(
        "grafana-clickhouse-datasource",
        "SELECT $__timeInterval(ts) AS t, count() FROM t WHERE $__timeFilter(ts) \
         AND $__conditionalAll(Zone IN ($each), $each) \
         AND $__conditionalAll(position(b, '$search') > 0, $search) GROUP BY t",
    );
    assert_eq!(
        clickhouse.sql.unwrap(),
        "SELECT toStartOfInterval(toDateTime(ts), INTERVAL 5 second) AS t, count() FROM t \
         WHERE ts >= (now() - INTERVAL 3600 SECOND) AND ts <= now() \
         AND Zone IN ('$each') AND 1=1 GROUP BY t"
    );
    assert_eq!(
        (clickhouse.dialect, Vec::from_iter(clickhouse.varying)),
        (Some("clickhouse"), vec!["Zone".into()])
    );
}

#[cfg(feature = "sql")]
#[test]
fn sql_is_checked_against_a_workloads_tables_and_gets_views() {
    let base = "tables: [{name: t, columns: {ts: timestamptz, zone: string, bytes: int64}}]";
    for (plugin, bucket, filter) in [
        ("postgres", "$__timeGroupAlias(ts, 5m)", "zone IN ($each)"),
        (
            "grafana-clickhouse-datasource",
            "$__timeInterval(ts) AS time",
            "$__conditionalAll(zone = '$one', $one)",
        ),
    ] {
        let mut import = Import::onto("base", base, Options::default()).unwrap();
        for column in ["bytes", "absent"] {
            let sql = format!(
                "SELECT {bucket}, sum({column}) FROM t WHERE $__timeFilter(ts) AND {filter} GROUP BY time"
            );
            let json =
                dashboard(variables(), json!({"rawSql": sql, "datasource": {"type": plugin}}));
            import.add("file", json.to_string().as_bytes()).unwrap();
        }
        assert!(
            matches!(&import.skipped[..], [one] if one.reason.contains("absent")),
            "{:?}",
            import.skipped
        );
        let planned = planned(&import);
        assert!(planned.workload.tables[0].columns.keys().eq(["ts", "zone", "bytes"]));
        let view = &planned.views()[0];
        assert_eq!(format!("{}{}", view.filter, view.keys), "by (zone)", "{plugin}");
    }
}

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

fn files_under(path: &Path) -> Vec<PathBuf> {
    let Ok(entries) = path.read_dir() else { return vec![path.to_owned()] };
    entries.flat_map(|entry| files_under(&entry.unwrap().path())).collect()
}

/// Each file is imported and planned on its own. A query that could not be imported counts against the share.
#[test]
#[ignore = "needs CORPORA_DIR, a folder with `dashboards` and `rules`"]
fn corpus() {
    const NOT_SENT_AS_PROMQL: [&str; 3] = ["hidden", "data sources of type", "no PromQL or SQL"];
    let root = PathBuf::from(std::env::var("CORPORA_DIR").unwrap());
    let operator =
        r"(?i)\b(sum|avg|min|max|count|group|stddev|stdvar|quantile|topk|bottomk|count_values)";
    let aggregates = regex::Regex::new(&format!(r"{operator}\s*(\(|by|without)")).unwrap();
    for folder in ["dashboards", "rules"] {
        let (mut files, mut queries, mut aggregating, mut eligible) = (0, 0, 0, 0);
        for path in files_under(&root.join(folder)) {
            let mut import = Import::new(Options::default());
            import.add_file(&path).unwrap();
            import.entries.retain(|entry| entry.promql.is_some());
            if import.entries.is_empty() && folder == "dashboards" {
                continue;
            }
            (files, queries) = (files + 1, queries + import.entries.len());
            for skipped in &import.skipped {
                if !NOT_SENT_AS_PROMQL.iter().any(|reason| skipped.reason.contains(reason)) {
                    println!("skipped {}: {}", skipped.place, skipped.reason);
                    aggregating += 1;
                }
            }
            for (entry, query) in import.entries.iter().zip(planned(&import).plan.queries) {
                let promql = entry.promql.as_ref().unwrap();
                if aggregates.is_match(promql) {
                    aggregating += 1;
                    match !query.leaves.is_empty()
                        && query.leaves.iter().all(|leaf| leaf.view.is_some())
                    {
                        true => eligible += 1,
                        false => println!("not wholly on views: {promql}"),
                    }
                }
            }
        }
        let share = 100.0 * f64::from(eligible) / f64::from(aggregating);
        println!(
            "{folder}: {files} files, {queries} queries; {eligible} of {aggregating} that aggregate ({share:.1}%) read views for every leaf"
        );
        assert!(share >= 95.0);
    }
}
