//! A panel's steps, variables and macros, and why one is skipped.

#[cfg(feature = "sql")]
use panewise::import::Options;
use panewise::import::{Entry, Import};
use serde_json::{Value, json};

use crate::{dashboard, import, planned, variables};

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
        ("now-1h", json!({"timeFrom": "1h/h"}), json!({}), "2h 15s 1m0s 15s 7200"),
        ("now-1h", json!({}), json!({"interval": "0s"}), "1h 15s 15s 15s 3600"),
        ("now-1h", json!({}), json!({"interval": "${__rate_interval}"}), "1h 1m 1m0s 1m 3600"),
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

#[test]
fn variables_get_their_values_and_mark_their_labels() {
    for (template, promql, varying) in [
        (r#"m{a="$one", b="$fixed"}"#, r#"m{a="a\\b", b="x"}"#, "a"),
        (r#"m{a =~ '[[many]]', b!~"${many:pipe}"}"#, r#"m{a =~ '(a\\.b|c)', b!~"a.b|c"}"#, "a b"),
        (r#"m{a=~"${all}-x", "b.c"=~"$each"}"#, r#"m{a=~".*-x", "b.c"=~".+"}"#, "a b.c"),
        (r#"m{a=~"${unsaved}.*", $by="$search"}"#, r#"m{a=~"$unsaved.*", pod=""}"#, "a pod"),
        ("rate(m{$matcher}[$window])", r#"rate(m{job="a"}[1m0s])"#, ""),
        (r#"m{a="${all:text}", b="${named:text}"}"#, r#"m{a="All", b="Pod"}"#, "a b"),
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
fn a_repeated_panel_has_one_value_of_its_variable() {
    let variable = json!({"name": "by", "type": "custom", "query": "pod,node", "includeAll": true});
    let panel = json!({"targets": [{"expr": "sum by ($by) (m)"}]});
    let copy = json!({"repeatPanelId": 1, "targets": panel["targets"]});
    for panels in [
        json!([{"repeat": "by", "targets": panel["targets"]}, copy]),
        json!([{"type": "row", "repeat": "by", "panels": [panel]}]),
        json!([{"type": "row", "repeat": "by"}, panel, {"type": "row"}, panel]),
    ] {
        let json = json!({"templating": {"list": [variable]}, "panels": panels});
        assert_eq!(only(import(&json)).promql.unwrap(), "sum by (pod) (m)", "{panels}");
    }
    let query = json!({"spec": {"query": {"spec": panel["targets"][0]}}});
    let json = json!({
        "variables": [{"kind": "CustomVariable", "spec": variable}],
        "elements": {"p": {"spec": {"data": {"spec": {"queries": [query]}}}}},
        "layout": {"repeat": {"value": "by"}, "items": [{"element": {"name": "p"}}]},
    });
    assert_eq!(only(import(&json)).promql.unwrap(), "sum by (pod) (m)");
}

#[test]
fn a_panel_decides_where_its_targets_go() {
    let panel = |source: Value, targets: Value| json!({"panels": [{"datasource": source, "targets": targets}]});
    let of_loki = json!([{"expr": "m", "datasource": {"type": "loki"}}]);
    only(import(&panel(json!({"type": "prometheus"}), of_loki.clone())));
    assert_skipped(&panel(json!({"type": "datasource", "uid": "-- Mixed --"}), of_loki), "`loki`");
    assert_skipped(&panel(json!("-- Dashboard --"), json!([{"expr": "m"}])), "`dashboard`");
    let computed = json!([{"expr": "m", "hide": true}, {"datasource": {"type": "__expr__"}}]);
    only(import(&panel(json!({"type": "prometheus"}), computed)));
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
        "query": "host-name.keyword: $host", "timeField": "ts",
        "metrics": [{"id": "1", "type": "avg", "field": "load"}, {"id": "4", "type": "derivative", "field": "1"}],
        "bucketAggs": [
            {"id": "3", "type": "terms", "field": "zone", "settings": {"size": "0", "orderBy": "1", "order": "asc"}},
            {"id": "2", "type": "date_histogram", "settings": {"interval": "auto", "trimEdges": 0}},
        ],
    });
    let entry = only(import(&dashboard(variables.clone(), target.clone())));
    let average = json!({"avg": {"field": "load"}});
    let times = json!({
        "date_histogram": {"field": "ts", "fixed_interval": "10000ms", "format": "epoch_millis", "extended_bounds": {"min": "now-3600s", "max": "now"}},
        "aggs": {"1": average, "4": {"derivative": {"buckets_path": "1"}}},
    });
    let zones = json!({"terms": {"field": "zone", "size": 500, "order": {"1": "asc"}}, "aggs": {"1": average, "2": times}});
    let body = entry.elastic.unwrap().body;
    assert_eq!(body["aggs"], json!({"3": zones}));
    assert_eq!(
        body["query"]["bool"]["filter"][1]["query_string"]["query"],
        r#"host-name.keyword: ("a\-1" OR "b")"#
    );
    assert_eq!(Vec::from_iter(entry.varying), ["host-name"]);

    target["bucketAggs"] = vec![json!({"type": "date_histogram"}); 17].into();
    assert_skipped(&dashboard(variables.clone(), target.clone()), "16 levels");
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

#[test]
fn sql_keeps_its_names_and_strings() {
    let (postgres, clickhouse) = ("postgres", "grafana-clickhouse-datasource");
    for (plugin, template, sql) in [
        (postgres, r#"a AS "b--c", 1 AS "it's" -- $unsaved's"#, r#"a AS "b--c", 1 AS "it's""#),
        (postgres, r"'\', E'\'--', $named -- $unsaved", r"'\', E'\'--', 'pod'"),
        (clickhouse, r"'\'--', `a--b`, '$named', $many", r"'\'--', `a--b`, 'pod', 'a.b','c'"),
    ] {
        let target = json!({"rawSql": template, "datasource": {"type": plugin}});
        assert_eq!(only(import(&dashboard(variables(), target))).sql.unwrap(), sql);
    }
}

#[cfg(feature = "sql")]
#[test]
fn without_raw_data_a_query_that_no_view_serves_is_skipped() {
    let base = "deployment: {raw_data_retained: no}
tables: [{name: t, columns: {ts: timestamptz, 2024: int64}}]
queries: [{name: no, promql: m, varying: [y, 007]}]";
    let mut import = Import::onto("base", base, Options::default()).unwrap();
    let target = json!({"rawSql": "SELECT count(*) FROM t WHERE $__timeFilter(ts)"});
    import.add("file", dashboard(json!([]), target).to_string().as_bytes()).unwrap();
    assert!(import.skipped[0].reason.starts_with("it needs a view"), "{:?}", import.skipped);
    // What looks like a number or a truth value is still the name that it was.
    let workload = planned(&import).workload;
    assert!(!workload.deployment.raw_data_retained);
    assert!(workload.tables[0].columns.keys().eq(["ts", "2024"]));
    assert_eq!(workload.queries[0].name, "no");
    assert_eq!(workload.queries[0].varying, ["y", "007"]);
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
