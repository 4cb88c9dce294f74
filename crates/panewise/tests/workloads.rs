//! Workload files: their plans, and their mistakes at the right lines.

use panewise::plan::{Explanation, Graphviz, explain_query};
use panewise::workload::Planned;
use panewise_model::workload::Workload;
use panewise_model::{Duration, StateKind};
use serde_json::json;

const DASHBOARD: &str = include_str!("workloads/dashboard.yaml");
const INTERVALS: &str = include_str!("workloads/intervals.json");

fn planned(text: &str) -> Planned {
    Planned::parse("workload", text).unwrap()
}

#[test]
fn golden_plans() {
    insta::assert_snapshot!("dashboard", Explanation(&planned(DASHBOARD).plan));
    insta::assert_snapshot!("intervals", Explanation(&planned(INTERVALS).plan));
    insta::assert_snapshot!("stages", explain_query(&planned(INTERVALS), "ten").unwrap());
    insta::assert_snapshot!("graphviz", Graphviz(&planned(DASHBOARD).plan));
}

#[test]
fn the_published_schema_is_current() {
    let published = include_str!("../../../docs/workload.schema.json");
    let [published, current] = [published, &Workload::json_schema()]
        .map(|text| serde_json::from_str::<serde_json::Value>(text).unwrap());
    assert!(published == current, "run `panewise plan --schema > docs/workload.schema.json`");
}

#[test]
fn the_json_names_views_readers_and_reasons() {
    let plan = serde_json::to_value(planned(INTERVALS).plan).unwrap();
    let view = &plan["views"][0];
    let fields = ["id", "kind", "source", "keys", "width_ms"].map(|field| &view[field]);
    assert_eq!(json!(fields), json!(["v1", "steps", "m", ["job"], 10_000]));
    let query = &plan["queries"][0];
    assert_eq!(json!([query["name"], query["views"]]), json!(["ten", ["v1"]]));
    assert!(
        query["rejected"].as_array().unwrap().iter().any(|r| r["reason"] == "PanesOffInterval")
    );
    assert!(plan["cost_per_second"].as_f64() < plan["cost_per_second_without_views"].as_f64());
    assert_eq!(plan["optimality_gap"], 0.0);
}

#[test]
fn every_panel_gets_step_views_whatever_is_known() {
    let without_statistics = &DASHBOARD[DASHBOARD.find("queries:").unwrap()..];
    for text in [DASHBOARD, without_statistics] {
        for every in ["every: 15s", "every: 30s"] {
            let plan = planned(&text.replace("every: 15s", every)).plan;
            assert!(plan.queries.iter().flat_map(|q| &q.leaves).all(|leaf| leaf.view.is_some()));
            assert!(plan.views.iter().all(|view| view.shape.kind == "steps"));
            let queue = plan.views.iter().find(|view| view.readers == ["queue"]).unwrap();
            assert_eq!(queue.view.states, [StateKind::Quantile(0.99.into()).into()]);
        }
    }
}

#[test]
fn a_view_serves_every_value_of_a_varying_label() {
    let query = |matcher| format!("quantile by (job) (0.9, m{{{matcher}, image!=\"\"}})");
    let matchers = [r#"zone="a""#, r#"zone=~"b|c""#, r#"zone=~".*""#, r#"zone!="""#];
    for declared in matchers.map(query) {
        let text =
            format!("queries: [{{name: q, promql: '{declared}', varying: [zone], every: 1m}}]");
        let planned = planned(&text);
        let ([view], schedule) = (&planned.views()[..], planned.workload.queries[0].schedule())
        else {
            panic!("{declared} should have one view")
        };
        assert_eq!(view.filter.to_string(), r#"{image!=""}"#);
        for asked in matchers.map(query) {
            let (leaf, _) = &panewise_promql::Query::parse(&asked).unwrap().readers(schedule)[0];
            let read = panewise_model::serves(view, leaf, schedule, panewise_model::Edges::Refused);
            assert!(read.is_ok(), "{view} for {asked}: {read:?}");
        }
    }
}

#[test]
fn every_section_may_be_left_out_or_empty() {
    for text in ["", "# nothing yet\n", "{}", "deployment:\nmetrics:\ntables:\nqueries:\n"] {
        assert_eq!(planned(text).workload, Workload::default(), "{text:?}");
    }
}

#[test]
fn the_deployment_becomes_the_engines_settings() {
    let text = "deployment: {retention: 2d, memory_budget: 1.5 GiB}";
    let settings = panewise::workload::Declared::read("w.yaml", text).unwrap().settings();
    assert_eq!((settings.retention, settings.memory_budget), (Duration::from_mins(2880), 3 << 29));
}

/// `text` has `# here` on the line that the error must point at.
#[track_caller]
fn assert_mistake(text: &str, message: &str) {
    let report = Planned::parse("workload.yaml", text).err().expect("the workload is invalid");
    assert!(report.to_string().contains(message), "{report}");
    let label = report.labels().and_then(|mut labels| labels.next()).expect("it has a place");
    let place = report.source_code().unwrap().read_span(label.inner(), 0, 0).unwrap();
    assert_eq!(Some(place.line()), text.lines().position(|line| line.contains("# here")), "{text}");
}

#[test]
fn a_mistake_in_a_query_is_shown_at_its_line() {
    for (lines, message) in [
        ("promql: m\nevry: 1s # here\nphase: 0s", "evry"),
        ("promql: m\nevery: 15 # here\nphase: 0s", "not a duration"),
        ("promql: m\nevery: 0s # here", "`every` must be more than zero"),
        ("promql: m\nevery: 1500us # here", "whole milliseconds"),
        ("promql: m\nrange: 1h # here", "needs a `step`"),
        ("promql: m\nstep: 1m # here", "needs a `range`"),
        ("promql: m\nrange: 1d\nstep: 1s # here", "more than 11000 steps"),
        ("promql: m\ndialect: clickhouse # here", "only to `sql`"),
        ("promql: m\naccuracy: {rank_error: 5} # here\nphase: 0s", "between 0 and 1"),
        ("promql: m\naccuracy: {failure_probability: 0.1} # here\nphase: 0s", "exactly one of"),
        ("promql: m\nevery: 1s\nmax_latency: 1us # here", "cannot meet its `max_latency`"),
        ("every: 1s\npromql: sum(rate(m[1m]) # here", "query `second`"),
        ("sql: SELECT count(*) FROM absent # here", "declare it under `tables`"),
        ("elastic: {index: i, body: {sise: 0}} # here", "[sise]"),
    ] {
        let lines = lines.replace('\n', "\n  ");
        let text =
            format!("queries:\n- {{name: première, promql: m}}\n- name: second\n  {lines}\n");
        assert_mistake(&text, message);
        assert_mistake(&format!("\u{feff}{}", text.replace('\n', "\r\n")), message);
    }
}

#[test]
fn any_other_mistake_is_shown_at_its_line() {
    for (text, message) in [
        ("queries:\n- name:\u{a0}a # here", "a plain space after each colon"),
        ("metrics:\nquerys: [] # here", "querys"),
        (
            "deployment:\n  retention: 1d\n  memory_budget: lots # here\n  lateness: 1m",
            "not a size",
        ),
        ("deployment:\n  cost_model: free # here", "aws-fargate-us-east-1"),
        ("deployment:\n  prices: {vcpu: -1} # here", "from 0 to 1"),
        ("queries:\nmetrics:\n  scrape_interval: 0s # here", "more than zero"),
        ("tables:\n- name: t\n  columns: {ts: moment} # here", "the types are"),
        (
            "queries:\n- {name: a, promql: m}\n- {name: a, promql: m} # here",
            "two queries are named",
        ),
        ("queries:\n- {name: a, every: 1s} # here", "exactly one of `promql`"),
        ("queries:\n- {name: a, promql: m}\n- {promql: m} # here", "missing field `name`"),
        (
            "deployment: {raw_data_retained: false, memory_budget: 1KiB}\nqueries:\n\
             - {name: a, promql: 'rate(m[1h])', every: 1m} # here",
            "over the `memory_budget`",
        ),
    ] {
        assert_mistake(text, message);
    }
}
