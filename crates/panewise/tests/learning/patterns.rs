//! What is inferred from sightings.

use std::collections::BTreeSet;
use std::sync::Arc;

use panewise::learn::{Asked, Sighting};
use panewise::replan::Site;
use panewise::service::Options;
use panewise::workload::Planned;
use panewise_engine::{Clock, Route, StorageError};
use panewise_model::workload::MetricStatistics;
use panewise_model::{Duration, Source, Steps, View};
use panewise_planner::{Plan, Statistics};
use parking_lot::Mutex;

use crate::rig::{PANEL, Rig, SLOW, START, length};

#[test]
fn the_third_sighting_serves_a_query_and_its_variables_other_values() {
    let rig = Rig::new("");
    rig.view(&[PANEL], 2);
    assert_eq!(rig.views(), [""; 0]);
    rig.ask(&PANEL.replace("sum by (code) (", "sum  by(code)("), rig.last("1h", "15s"));
    rig.wait("1s");
    rig.wait("5s");
    for matcher in [r#"="n0""#, r#"="n3""#, r#"=~"(n1|n2)""#, r#"=~".*""#] {
        let panel = PANEL.replace(r#"="n0""#, matcher);
        assert_eq!(rig.route(&panel, rig.last("1h", "15s")), Route::Summary, "{panel}");
    }
    assert_eq!(rig.views().len(), 1);
}

#[test]
fn all_is_a_variable_and_its_values_count_together() {
    let rig = Rig::new("");
    rig.view(&[&PANEL.replace(r#"="n0""#, r#"=~".*""#)], 3);
    assert!(rig.is_served(PANEL, rig.last("1h", "15s")));

    let but = |code| format!(r#"max(requests{{code!="c{code}"}})"#);
    (0..3).for_each(|code| rig.view(&[&but(code)], 1));
    assert!(rig.is_served(&but(7), rig.last("1h", "15s")));
}

#[test]
fn a_variable_with_too_many_values_is_not_lifted() {
    let rig = Rig::new("");
    let of = |pod| format!(r#"sum(rate(requests{{namespace="n1", pod="p{pod}"}}[1m]))"#);
    for _ in 0..3 {
        rig.ask(&of(1), rig.last("2m", "15s"));
        rig.wait("30s");
    }
    assert!(rig.is_served(&of(1), rig.last("2m", "15s")));
    assert!(!rig.is_served(&of(5), rig.last("2m", "15s")));
}

#[test]
fn without_room_for_all_values_the_one_in_use_gets_a_view() {
    let rig = Rig::new("deployment: {memory_budget: 200KiB}");
    let of = |pod| format!(r#"sum(rate(requests{{pod="p{pod}"}}[1m]))"#);
    rig.view(&[&of(1)], 4);
    assert!(rig.is_served(&of(1), rig.last("1h", "15s")));
    assert!(!rig.is_served(&of(2), rig.last("1h", "15s")));
}

#[test]
fn what_is_quick_unaligned_or_declared_is_left_alone() {
    let declared = "sum(rate(requests[5m]))";
    let rig = Rig::new(&format!(
        "queries: [{{name: a, promql: '{declared}', every: 1s, range: 1h, step: 15s}}]"
    ));
    rig.wait("1s");
    let before = rig.views();
    for _ in 0..5 {
        let (steps, now) = (rig.last("1h", "15s"), rig.clock.now());
        let observe = |text, steps, took, route| {
            rig.service.observe(Sighting { query: Asked::Promql(text), steps, took, route });
        };
        observe(PANEL, steps, SLOW / 20, Route::Raw);
        observe(declared, steps, SLOW, Route::Summary);
        observe(
            "max(requests)",
            Steps::between(now - length("1h"), now, length("15s")),
            SLOW,
            Route::Raw,
        );
        observe("min(requests)", Steps::at(now), SLOW, Route::Raw);
        rig.wait("30s17ms");
    }
    assert_eq!((rig.views(), before.len()), (before.clone(), 1));
}

#[test]
fn grids_are_found_with_their_phases_and_exported() {
    let rig = Rig::new("deployment: {retention: 3d} # Kept.");
    let (rule, shifted) = ("sum(rate(requests[5m])) > 0", "max by (code) (requests)");
    let at = |minute: i64| START - length("10m") + length("1m") * minute + length("7s250ms");
    // It misses an evaluation.
    for minute in [0, 2, 3] {
        rig.ask(rule, Steps::at(at(minute)));
        rig.ask(shifted, Steps::between(at(minute) - length("30m"), at(minute), length("20s")));
        rig.ask(PANEL, rig.last("1h", "15s"));
        rig.wait("1m");
    }
    assert!(rig.is_served(rule, Steps::at(at(7))));
    assert!(rig.is_served(shifted, Steps::between(at(-20), at(7), length("20s"))));

    let exported = Planned::parse("exported", &rig.exported()).unwrap();
    assert_eq!(exported.workload.deployment.retention, length("3d"));
    let described = exported.workload.queries.iter().map(|query| {
        let times = [query.every, Some(query.phase), query.range, query.step];
        let times = times.map(|time| time.unwrap_or(Duration::ZERO).to_string()).join(" ");
        (query.promql.as_deref().unwrap(), times, query.varying.join(" "))
    });
    let expected = [
        (shifted, "1m 7s250ms 30m 20s", ""),
        (PANEL, "1m 0s 1h 15s", "namespace"),
        (rule, "1m 7s250ms 0s 0s", ""),
    ];
    assert_eq!(
        Vec::from_iter(described),
        expected.map(|(a, b, c)| (a, b.to_owned(), c.to_owned()))
    );
}

#[test]
fn a_busy_panels_zooms_are_filled_before_they_are_asked() {
    let rig = Rig::new("");
    let fixed = "sum(rate(requests[5m]))";
    let zooms = [
        ("6h", "20s", "1m0s"),
        ("6h", "30s", "1m0s"),
        ("24h", "1m", "1m15s"),
        ("24h", "2m", "2m15s"),
        ("7d", "5m", "5m15s"),
        ("7d", "10m", "10m15s"),
        ("7d", "15m", "15m15s"),
        ("7d", "20m", "20m15s"),
    ];
    let other_value = |window| PANEL.replace("1m0s", window).replace("n0", "n2");
    rig.view(&[PANEL, fixed], 9);
    assert!(!rig.is_served(&other_value("2m15s"), rig.last("24h", "2m")));
    rig.view(&[PANEL, fixed], 1);
    for (range, step, window) in zooms {
        assert!(rig.is_served(&other_value(window), rig.last(range, step)), "{step}");
        assert!(rig.is_served(fixed, rig.last(range, step)), "{step}");
    }
}

#[test]
fn zooms_yield_to_the_budget() {
    let rig = Rig::new("deployment: {memory_budget: 600KiB}");
    rig.view(&[PANEL], 11);
    let plan = rig.service.replanner.plan();
    assert!(plan.memory_bytes <= 600 << 10);
    assert!(plan.queries.iter().any(|zoom| zoom.views.is_empty()));
    assert!(rig.is_served(&PANEL.replace("n0", "n1"), rig.last("1h", "15s")));
}

#[test]
fn a_flood_of_other_queries_does_not_displace_what_repeats() {
    let rig = Rig::new("");
    rig.view(&[PANEL], 3);
    let views = rig.views();
    for round in 0..5 {
        for number in 0..40 {
            let text = format!("sum(m{round}_{number}) # {}", "x".repeat(60_000));
            let steps = rig.last("1h", "15s");
            rig.service.observe(Sighting {
                query: Asked::Promql(&text),
                steps,
                took: SLOW,
                route: Route::Raw,
            });
        }
        rig.wait("1m");
    }
    let saved = std::fs::metadata(rig.dir.path().join("data/learned.bin")).unwrap().len();
    assert!((8 << 20..9 << 20).contains(&saved), "{saved}");
    assert_eq!(rig.views(), views);
}

/// Stands for an origin: it knows a metric of which the engine has no sample.
#[derive(Default)]
struct Elsewhere(Mutex<Vec<View>>);

impl Site for Elsewhere {
    fn measure(&self, sources: &BTreeSet<&Source>, statistics: &mut Statistics) {
        let distinct = [("team".to_owned(), 20), ("user".to_owned(), 50_000)].into();
        let known = MetricStatistics { series: Some(100_000), distinct, ..Default::default() };
        statistics
            .metrics
            .statistics
            .extend(sources.iter().map(|it| (it.to_string(), known.clone())));
    }

    fn install(&self, plan: &Plan, _: &[View]) -> Result<(), StorageError> {
        *self.0.lock() = plan.views.iter().map(|planned| planned.view.clone()).collect();
        Ok(())
    }
}

#[test]
fn the_data_may_lie_elsewhere() {
    let site = Arc::new(Elsewhere::default());
    let given: Arc<dyn Site> = site.clone();
    let rig = Rig::with("", |options| Options { site: Some(given), ..options });
    rig.view(&[r#"sum(rate(far{team="a"}[1m]))"#, r#"max(far{user="b"})"#], 3);
    let installed = site.0.lock();
    let installed =
        Vec::from_iter(installed.iter().map(|view| format!("{} {}", view.filter, view.keys)));
    assert_eq!(installed, [" by (team)", r#"{user="b"} by ()"#]);
}

#[test]
fn a_long_window_that_comes_at_any_time_gets_panes() {
    let rig = Rig::new("");
    let total = r#"sum(increase(requests{namespace="n0"}[3600s]))"#;
    for _ in 0..3 {
        rig.ask(total, Steps::at(rig.clock.now()));
        rig.wait("10s17ms");
    }
    assert!(rig.is_served(&total.replace("n0", "n1"), Steps::at(START - length("1234ms"))));
    assert!(rig.views().iter().all(|view| view.contains("1m panes")), "{:?}", rig.views());
}
