//! One text, asked again with other times, parameters and tables.

use datafusion::arrow::datatypes::{DataType, TimeUnit};
use panewise_engine::Route;
use panewise_model::Duration;
use panewise_sql::ScalarValue;

use crate::rig::{NOW, Rig, rows, text};

/// A row at each of the hundred minutes before now, numbered back from it.
fn minutes() -> Rig {
    let rig = Rig::new();
    rig.run("CREATE TABLE t (ts TIMESTAMPTZ, n BIGINT)");
    rig.run("INSERT INTO t SELECT to_timestamp(1710115200 - value * 60), value FROM generate_series(1, 100)");
    rig
}

#[test]
fn a_repeated_query_follows_its_bounds_and_the_clock() {
    let mut rig = minutes();
    let since = |time| format!("SELECT max(n) FROM t WHERE ts >= '{time}'");
    let clock = "SELECT max(n), extract(minute FROM now()), \
                 (SELECT count(*) FILTER (WHERE ts < now()) FROM t), \
                 (SELECT max(value) FROM generate_series(0, extract(minute FROM now())::bigint)) \
                 FROM t WHERE ts >= now() - INTERVAL '10 minutes'";
    for route in [Route::Raw, Route::Summary] {
        for back in [5, 40, 17] {
            rig.session.now = NOW - Duration::from_mins(back);
            let answer = rig.query(&since(rig.session.now));
            assert_eq!((text(&answer), answer.route), (back.to_string(), route));
            let (oldest, minute, older) = (back + 10, 60 - back, 100 - back);
            assert_eq!(rig.text(clock), format!("{oldest} {minute} {older} {minute}"));
            let reusable = clock.replace(
                "generate_series(0, extract(minute FROM now())::bigint)",
                "(SELECT 0 AS value) z",
            );
            assert_eq!(rig.text(&reusable), format!("{oldest} {minute} {older} 0"));
        }
        rig.keep_views_for(&[&since(NOW)], Duration::from_mins(1));
    }
}

#[test]
fn a_repeated_query_follows_its_parameters() {
    let rig = minutes();
    let sql =
        "SELECT n, $3 FROM t WHERE ts >= to_timestamp($1) AND n % $2 = 0 ORDER BY n DESC LIMIT $2";
    for (back, every, expected) in [(10, 2, "10 x; 8 x"), (20, 2, "20 x; 18 x"), (20, 1, "20 x")] {
        let parameters =
            [ScalarValue::from(1_710_115_200_i64 - back * 60), i64::from(every).into(), "x".into()];
        let outcome = rig.runtime.block_on(rig.database.execute(sql, &parameters, &rig.session));
        assert_eq!(text(&rows(outcome.unwrap())), expected);
    }
}

#[test]
fn a_repeated_query_follows_its_table() {
    let rig = minutes();
    assert_eq!(rig.text("SELECT max(n) FROM t"), "100");
    rig.run("DROP TABLE t");
    rig.run("CREATE TABLE t (n TEXT)");
    rig.run("INSERT INTO t VALUES ('new')");
    assert_eq!(rig.text("SELECT max(n) FROM t"), "new");
}

#[test]
fn a_statement_is_described_without_running() {
    let rig = minutes();
    let describe = |sql| rig.runtime.block_on(rig.database.describe(sql, &rig.session)).unwrap();
    let time = DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()));
    let query = describe("SELECT sum(n), sum(n), 1 + 1 FROM t WHERE ts >= $1 LIMIT $2");
    assert_eq!(query.parameters, [Some(time.clone()), Some(DataType::Int64)]);
    let schema = query.schema.unwrap();
    let names: Vec<_> = schema.fields().iter().map(|field| field.name()).collect();
    assert_eq!(names, ["sum", "sum", "?column?"]);
    let insert = describe("INSERT INTO t (n, ts) VALUES ($2, $1)");
    assert_eq!((insert.parameters, insert.schema), (vec![Some(time), Some(DataType::Int64)], None));
}

#[test]
fn explain_tells_views_from_raw_data() {
    let rig = minutes();
    let sql = "SELECT n % 2, count(*) FROM t GROUP BY 1";
    assert!(rig.text(&format!("EXPLAIN {sql}")).contains("no view: count by (n % 2) of t"));
    rig.keep_views_for(&[sql], Duration::from_mins(1));
    assert!(rig.text(&format!("EXPLAIN {sql}")).contains("leaf0, from a view"));
}

#[test]
fn rows_are_written_as_json() {
    let sql = r#"SELECT 1 AS "a""b", 1.50 AS d, 'NaN'::float AS f, 'x"' AS s, now() AS t,
                 TIMESTAMP '2024-01-02 03:04:05.678' AS u, NULL::int AS n, ARRAY[0.5e0] AS l"#;
    let mut json = Vec::new();
    Rig::new().query(sql).write_json(&mut json);
    let reply: serde_json::Value = serde_json::from_slice(&json).unwrap();
    assert_eq!(reply["columns"][0], serde_json::json!({"name": "a\"b", "type": "int64"}));
    let row =
        r#"[[1,1.50,"NaN","x\"","2024-03-11T00:00:00Z","2024-01-02T03:04:05.678",null,[0.5]]]}"#;
    assert!(json.ends_with(row.as_bytes()), "{reply}");
}
