//! SQL, whose text is new with every request.

use panewise::learn::{Asked, Sighting};
use panewise::workload::Planned;
use panewise_engine::{Clock, Route};
use panewise_model::Steps;
use panewise_sql::{Dialect, Outcome, Session};

use crate::rig::{Rig, SLOW, START, length};

/// The route and the rows.
pub fn execute(rig: &Rig, sql: &str) -> Option<(Route, String)> {
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let session = Session::new(Dialect::Postgres, rig.clock.now());
    let outcome = runtime.block_on(rig.service.database.execute(sql, &[], &session));
    let Outcome::Rows(rows) = outcome.unwrap() else { return None };
    let mut json = Vec::new();
    rows.write_json(&mut json);
    Some((rows.route, String::from_utf8(json).unwrap()))
}

#[test]
fn a_panel_with_moving_bounds_is_learned_with_its_variable() {
    let rig = Rig::new("");
    execute(&rig, "CREATE TABLE hits (ts TIMESTAMPTZ NOT NULL, region TEXT, bytes BIGINT)");
    let rows =
        format!("to_timestamp({} - value / 10), 'r' || (value % 4), value", START.secs_f64());
    execute(&rig, &format!("INSERT INTO hits SELECT {rows} FROM generate_series(1, 40000)"));
    let panel = |region: &str| {
        let now = rig.clock.now();
        format!(
            "SELECT date_trunc('minute', ts) AS minute, sum(bytes) FROM hits WHERE ts BETWEEN '{}' \
             AND '{now}' AND region = '{region}' GROUP BY 1 ORDER BY 1",
            now - length("1h")
        )
    };
    for _ in 0..3 {
        let (text, tables) = (panel("r0"), rig.service.engine.tables());
        let leaves = panewise_sql::readers(&text, Dialect::Postgres, &tables, None).unwrap();
        let (query, steps) =
            (Asked::OverTables { text: &text, leaves: &leaves }, Steps::at(rig.clock.now()));
        rig.service.observe(Sighting { query, steps, took: SLOW, route: Route::Raw });
        rig.wait("10s123ms");
    }
    let other = panel("r3");
    let (route, served) = execute(&rig, &other).unwrap();
    assert_ne!(route, Route::Raw);

    let exported = rig.exported();
    let declared = panewise::workload::Declared::read("exported", &exported).unwrap();
    let Planned { workload, .. } = declared.plan(rig.service.engine.tables()).unwrap();
    assert_eq!(workload.queries[0].varying, ["region"], "{exported}");

    let rig = rig.restart(|options| options);
    rig.wait("1s");
    assert_eq!(execute(&rig, &other).unwrap(), (route, served.clone()));
    let rig = rig.restart(|options| panewise::service::Options { learns: false, ..options });
    assert_eq!(execute(&rig, &other).unwrap(), (Route::Raw, served));
}
