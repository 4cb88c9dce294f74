//! Wrong answers that systems of this kind have given.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, StringArray};
use panewise_engine::{ReadError, Route};
use panewise_model::{Accuracy, Bound, Duration, Keys, Window};
use panewise_sql::Error;

use crate::rig::{NOW, Rig, rows, text, view};

const MINUTE: Duration = Duration::from_mins(1);

fn events(rig: Rig) -> Rig {
    rig.run("CREATE TABLE t (ts TIMESTAMPTZ, a TEXT, b TEXT, x BIGINT)");
    rig
}

#[track_caller]
fn assert_summary(rig: &Rig, sql: &str, expected: &str) {
    let rows = rig.query(sql);
    assert_eq!((text(&rows).as_str(), rows.route), (expected, Route::Summary), "{sql}");
}

#[test]
fn a_trailing_window_is_answered_without_raw_data() {
    let mut rig = events(Rig::without_raw_data());
    let sql = "SELECT count(*), count(DISTINCT a) FROM t WHERE ts >= now() - INTERVAL '5 minutes'";
    let window = Window { start: Bound::Relative(MINUTE * -5), end: Bound::Absent };
    assert_eq!(rig.readers(sql, None)[0].window, window);
    rig.keep_views_for(&[sql], MINUTE * 5);
    rig.run(
        "INSERT INTO t (ts, a) SELECT to_timestamp(1710115200 - value), value % 7 \
         FROM generate_series(1, 900)",
    );
    assert_summary(&rig, sql, "300 7");
    for refused in
        [&sql.replace("5 minutes", "7 minutes"), "SELECT sum(x) FROM t", "SELECT a FROM t"]
    {
        let error = rig.try_run(refused).unwrap_err();
        assert!(matches!(error, Error::Read(ReadError::Unanswerable { .. })), "{refused}: {error}");
    }
    rig.session.now = NOW - MINUTE;
    let refusal = rig.try_run(sql).unwrap_err().to_string();
    assert!(refusal.ends_with("2024-03-10T23:55:00Z, 2024-03-11T00:00:00Z"), "{refusal}");
}

#[test]
fn a_closed_end_on_a_pane_boundary_keeps_its_row() {
    let rig = events(Rig::new());
    rig.run(
        "INSERT INTO t (ts) SELECT to_timestamp(1710000000 + value) FROM generate_series(-20, 20)",
    );
    let between = |start| {
        format!(
            "SELECT count(*) FROM t WHERE ts BETWEEN to_timestamp({start}) AND to_timestamp(1710000010)"
        )
    };
    rig.keep_views_for(&[&between(0)], Duration::from_secs(10));
    assert_eq!(rig.text(&between(1_710_000_009)), "2");
    let longer = rig.query(&between(1_709_999_990));
    assert_eq!((text(&longer).as_str(), longer.route), ("21", Route::Mixed));
}

#[test]
fn the_day_that_chicago_turns_its_clocks_back_has_25_hours() {
    let rig = events(Rig::without_raw_data());
    let sql = "SELECT date_trunc('day', ts AT TIME ZONE 'America/Chicago')::date, count(*) FROM t \
               GROUP BY 1 ORDER BY 1";
    rig.keep_views_for(&[sql], MINUTE * 60);
    rig.run("INSERT INTO t (ts) SELECT to_timestamp(1667624400 + value * 60) FROM range(4380)");
    assert_summary(&rig, sql, "2022-11-05 1440; 2022-11-06 1500; 2022-11-07 1440");
}

#[test]
fn a_token_stores_an_insert_once_and_equal_inserts_are_stored_twice() {
    let rig = events(Rig::without_raw_data());
    rig.keep_views_for(&["SELECT sum(x) FROM t"], MINUTE);
    let column = |text| Arc::new(StringArray::from(vec![text])) as ArrayRef;
    let batch =
        RecordBatch::try_from_iter([("x", column("5")), ("ts", column("2024-03-10"))]).unwrap();
    let insert =
        |token| rig.runtime.block_on(rig.database.insert("t", vec![batch.clone()], token)).unwrap();
    assert_eq!([Some("one"), Some("one"), Some("two"), None, None].map(insert), [1, 0, 1, 1, 1]);
    assert_summary(&rig, "SELECT sum(x) FROM t", "20");
}

#[test]
fn a_roll_up_merges_states_and_not_finished_values() {
    let rig = events(Rig::without_raw_data());
    let sql = "SELECT count(*), avg(x), count(DISTINCT x), median(x) FROM t";
    let mut finer = view(&rig.readers(sql, None)[0], MINUTE);
    finer.keys = Keys::by(["a"]);
    rig.keep(&[finer]);
    rig.run(
        "INSERT INTO t (ts, a, x) VALUES ('2024-03-10 00:00', 'p', 1), ('2024-03-10 00:05', 'p', 1), \
         ('2024-03-10 00:05', 'p', 3), ('2024-03-10 00:05', 'q', 3), ('2024-03-10 00:09', 'q', 12)",
    );
    assert_summary(&rig, sql, "5 4 3 3");
}

#[test]
fn keys_are_told_apart_by_meaning_and_a_pair_by_both_its_values() {
    let rig = events(Rig::without_raw_data());
    let lower = "SELECT lower(a), count(*) FROM t GROUP BY 1 ORDER BY 1";
    let pairs = "SELECT count(DISTINCT (a, b)) FROM t";
    rig.keep_views_for(&[lower, pairs], MINUTE);
    rig.run(
        "INSERT INTO t (ts, a, b) VALUES (now(), 'xy', 'z'), (now(), 'x', 'yz'), (now(), 'x', NULL), \
         (now(), 'x', '-'), (now(), 'x', ''), (now(), 'x', '')",
    );
    assert_summary(
        &rig,
        "SELECT LOWER(u.\"a\") AS k, count(1) FROM t u GROUP BY k ORDER BY k",
        "x 5; xy 1",
    );
    assert_summary(&rig, pairs, "5");
    assert!(matches!(rig.try_run(&lower.replace("lower", "upper")), Err(Error::Read(_))));
}

#[test]
fn a_sketch_serves_only_queries_that_allow_its_error() {
    let rig = events(Rig::new());
    rig.run("INSERT INTO t (ts, x) SELECT now(), value FROM generate_series(0, 20000)");
    let exact = "SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY x) FROM t";
    let approximate = "SELECT approx_percentile_cont(x, 0.5) FROM t";
    let loose = Some(Accuracy::Relative { error: 0.05.into(), failure_probability: None });
    let check = |rows: panewise_sql::Rows, route, bound: Option<f64>| {
        assert_eq!((rows.route, rows.error_bound), (route, bound));
        let error = (text(&rows).parse::<f64>().unwrap() / 10_000.0 - 1.0).abs();
        assert!(error <= bound.unwrap_or(0.0), "{error}");
    };
    rig.keep(&[view(&rig.readers(exact, loose)[0], MINUTE)]);
    let declared = rig.runtime.block_on(rig.database.execute_declared(exact, &rig.session, loose));
    check(rows(declared.unwrap()), Route::Summary, Some(0.05));
    check(rig.query(exact), Route::Raw, None);
    check(rig.query(approximate), Route::Raw, Some(0.01));
    rig.keep_views_for(&[approximate], MINUTE);
    check(rig.query(approximate), Route::Summary, Some(0.01));
}
