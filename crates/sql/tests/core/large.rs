//! The ways that only large scans take, against plain evaluation.

use std::collections::BTreeMap;

use panewise_engine::Settings;
use panewise_sql::Limits;

use crate::rig::{Rig, cells};

const ROWS: i64 = 300_000;

/// The rows come in two inserts whose times follow each other, and in a third if some are `late`.
fn filled(query_memory: usize, late: i64) -> Rig {
    let rig = Rig::with(Settings::default(), Limits { query_memory, ..Limits::default() });
    rig.run("CREATE TABLE t (ts TIMESTAMP NOT NULL, n BIGINT) WITH (time_column = 'ts')");
    for test in [format!("value >= {}", ROWS / 2), format!("value < {}", ROWS / 2)] {
        insert(&rig, &format!("{test} AND value % 1000 >= {late}"));
    }
    insert(&rig, &format!("value % 1000 < {late}"));
    rig
}

fn insert(rig: &Rig, test: &str) {
    let rows = format!("SELECT to_timestamp(1700000000 + value), value FROM range({ROWS})");
    rig.run(&format!("INSERT INTO t {rows} WHERE {test}"));
}

#[test]
fn groups_of_an_integer_are_right_whether_its_values_are_close_far_apart_or_null() {
    type Key = (&'static str, fn(i64) -> Option<i64>);
    let keys: [Key; 3] = [
        ("n * 7919 % 40000 - 5", |n| Some(n * 7919 % 40_000 - 5)),
        ("nullif(n % 140000, 3) * -65000000000000", |n| {
            Some(n % 140_000).filter(|it| *it != 3).map(|it| it * -65_000_000_000_000)
        }),
        ("n / 5 * (n / 5)", |n| Some(n / 5 * (n / 5))),
    ];
    for (rig, keys) in [(filled(1 << 30, 0), &keys[..]), (filled(12 << 20, 0), &keys[..1])] {
        for (key, of) in keys {
            let mut groups = BTreeMap::<_, (i64, i64)>::new();
            for n in 0..ROWS {
                let (count, sum) = groups.entry(of(n)).or_default();
                (*count, *sum) = (*count + 1, *sum + n);
            }
            let weigh = |(key, (count, sum)): (&Option<i64>, &(i64, i64))| {
                (key.unwrap_or(1) % 97 + count) * (sum % 89)
            };
            let expected = format!("{} {}", groups.len(), groups.iter().map(weigh).sum::<i64>());
            let grouped =
                format!("SELECT {key} AS k, count(*) AS c, sum(n) AS s FROM t GROUP BY 1");
            let weighed = "sum(((coalesce(k, 1) % 97 + c) * (s % 89))::bigint)";
            assert_eq!(
                rig.text(&format!("SELECT count(*), {weighed} FROM ({grouped}) g")),
                expected
            );
        }
    }
}

#[test]
fn rows_are_listed_by_time_whether_or_not_their_inserts_overlap() {
    for late in [0, 3] {
        let rig = filled(1 << 30, late);
        let listed = cells(&rig.query("SELECT n FROM t WHERE n % 100 = 1 ORDER BY ts"));
        assert!(listed.concat().into_iter().eq((1..ROWS).step_by(100).map(|n| n.to_string())));
    }
}

#[test]
fn the_first_rows_by_a_number_are_right_among_ties_nulls_nans_and_deleted_rows() {
    let rig = Rig::with(Settings::default(), Limits::default());
    let columns = "n BIGINT, wide BIGINT, tied INT, holed FLOAT8, odd FLOAT8";
    rig.run(&format!(
        "CREATE TABLE t (ts TIMESTAMP NOT NULL, {columns}) WITH (time_column = 'ts')"
    ));
    let spread = "value * 7919 % 100003";
    for test in ["value % 3 > 0", "value % 3 = 0"] {
        rig.database.engine().checkpoint().unwrap();
        rig.run(&format!(
            "INSERT INTO t SELECT to_timestamp(1700000000 + value), value, 4611686018427387904 + {spread} * 300, \
             {spread} / 3, nullif({spread}, 77), CASE WHEN value = 5 THEN 'NaN'::float8 ELSE value END \
             FROM range({ROWS}) WHERE {test}"
        ));
    }
    rig.run("DELETE FROM t WHERE tied IN (0, 33333) OR n % 11 = 0");
    for column in ["n", "wide", "tied", "holed", "odd"] {
        for (order, test) in [
            ("DESC", "true"),
            ("ASC NULLS FIRST", "true"),
            ("DESC NULLS LAST", "ts > to_timestamp(1700001234) AND ts < to_timestamp(1700290001)"),
            ("ASC", "extract(second FROM ts) < 30"),
        ] {
            let by = |key: &str| {
                let order = format!("ORDER BY {key} {order}, n DESC LIMIT 7 OFFSET 4");
                cells(&rig.query(&format!("SELECT n, {column} FROM t WHERE {test} {order}")))
            };
            // An expression is sorted plainly.
            let plain = format!("CASE WHEN n >= 0 THEN {column} END");
            assert_eq!(by(column), by(&plain), "{column} {order}");
        }
    }
}
