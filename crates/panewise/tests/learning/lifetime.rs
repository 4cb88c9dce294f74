//! How learned views come, stay and go.

use panewise::learn::{Asked, Sighting};
use panewise::service::Options;
use panewise_engine::{Clock, Route};
use panewise_model::Steps;

use crate::rig::{PANEL, Rig, SLOW, START, length};

fn first_hour() -> Steps {
    Steps::between(START - length("1h"), START, length("15s"))
}

#[test]
fn a_steady_dashboard_is_planned_once() {
    let rig = Rig::new("");
    rig.view(&[PANEL], 10);
    let plan = rig.service.replanner.plan();
    for round in 0..30 {
        rig.view(&[&PANEL.replace("n0", &format!("n{}", round % 4))], 1);
        rig.wait(["1s", "20s", "3m"][round % 3]);
    }
    assert!(std::sync::Arc::ptr_eq(&plan, &rig.service.replanner.plan()));
}

#[test]
fn an_idle_query_is_retired_and_stays_longer_when_it_returns() {
    let rig = Rig::new("");
    rig.view(&[PANEL], 3);
    rig.wait("58m");
    assert_eq!(rig.views().len(), 1);
    rig.wait("3m");
    assert_eq!(rig.views().len(), 0);
    assert!(rig.is_served(PANEL, first_hour()), "it lingers");
    rig.wait("6m");
    assert!(!rig.is_served(PANEL, first_hour()));
    let rig = rig.restart(|options| options);
    assert_eq!(rig.views().len(), 0, "a restart does not bring it back");

    rig.wait("23h");
    rig.view(&[PANEL], 1);
    assert!(rig.is_served(PANEL, first_hour()));
    rig.wait("3d");
    assert_eq!(rig.views().len(), 1, "a weekend is no reason");
    rig.wait("2d");
    assert_eq!(rig.views().len(), 0);
}

#[test]
fn a_query_keeps_alive_the_view_that_it_shares() {
    let rig = Rig::new("");
    rig.view(&[PANEL], 3);
    let total = "sum(rate(requests[1m]))";
    for _ in 0..8 {
        assert!(rig.is_served(total, first_hour()));
        rig.view(&[total], 1);
        rig.wait("10m");
    }
    assert!(!rig.exported().contains("namespace"));
}

#[test]
fn what_was_learned_survives_a_crash_and_a_long_stop() {
    let rig = Rig::new("");
    rig.view(&[PANEL], 3);
    let (views, exported) = (rig.views(), rig.exported());
    rig.clock.set(rig.clock.now() + length("2d"));
    let rig = rig.restart(|options| options);
    assert!(rig.is_served(&PANEL.replace("n0", "n1"), first_hour()));
    rig.wait("10m");
    assert_eq!((rig.views(), rig.exported()), (views.clone(), exported));

    let rig = rig.restart(|options| Options { learns: false, ..options });
    rig.view(&[PANEL], 4);
    assert!(!rig.is_served(PANEL, first_hour()));
    let rig = rig.restart(|options| options);
    assert_eq!(rig.views(), views);

    let file = rig.dir.path().join("data/learned.bin");
    std::fs::write(&file, &std::fs::read(&file).unwrap()[1..]).unwrap();
    let rig = rig.restart(|options| options);
    assert_eq!(rig.views().len(), 0);
    rig.view(&[PANEL], 3);
    assert_eq!(rig.views(), views);
}

#[test]
fn a_retired_view_stays_while_it_is_the_only_copy() {
    let rig = Rig::new("deployment: {raw_data_retained: false}");
    for _ in 0..3 {
        let (query, steps) = (Asked::Promql(PANEL), rig.last("1h", "15s"));
        rig.service.observe(Sighting { query, steps, took: SLOW, route: Route::Summary });
        rig.wait("30s");
    }
    assert_eq!(rig.views().len(), 1);
    let later = Steps::between(START + length("15s"), START + length("55m"), length("15s"));
    rig.wait("55m");
    rig.scrape(later);
    rig.wait("2h");
    rig.wait("10m");
    assert_eq!(rig.views().len(), 0);
    assert!(rig.restart(|options| options).is_served(PANEL, later));
}
