//! Targets for a query's result, and the sketches that they allow below it.

use std::sync::Arc;

use panewise_engine::Route;
use panewise_model::{Accuracy, Duration, Measure, StateKind};
use panewise_sql::{Database, Declared, Dialect, Limits, readers};

use crate::rig::{Rig, rows, text, view};

const MINUTE: Duration = Duration::from_mins(1);

fn relative(error: f64) -> Option<Accuracy> {
    Some(Accuracy::Relative { error: error.into(), failure_probability: None })
}

fn rank(error: f64) -> Option<Accuracy> {
    Some(Accuracy::Rank { error: error.into(), failure_probability: None })
}

fn table() -> Rig {
    let rig = Rig::new();
    rig.run("CREATE TABLE t (ts TIMESTAMPTZ, g TEXT, x BIGINT, y DOUBLE)");
    rig
}

/// The states of the query's quantiles, distinct counts and top-ks.
fn states(rig: &Rig, sql: &str, target: Option<Accuracy>) -> Vec<StateKind> {
    let measures = rig.readers(sql, target).into_iter().flat_map(|reader| reader.measures);
    let states = measures.map(|measure| Measure::state(&measure));
    states.filter(|state| *state != StateKind::Count).collect()
}

#[test]
fn an_estimate_goes_only_where_a_rule_keeps_the_target() {
    let rig = table();
    let grouped = "(SELECT g, F AS v, count(*) AS n FROM t GROUP BY g) AS s";
    // Whether a sketch serves a quantile within a relative error, one within a rank error, and a
    // distinct count.
    for (query, expected) in [
        ("SELECT g, v FROM S WHERE n > 1 ORDER BY v", [true, true, true]),
        ("SELECT g, v FROM S ORDER BY n LIMIT 3", [true, true, true]),
        ("SELECT CASE WHEN n > 1 THEN v END, v IS NULL FROM S", [true, true, true]),
        ("SELECT v FROM S UNION ALL SELECT 1", [true, true, true]),
        ("SELECT v FROM S JOIN (VALUES ('a')) AS names (g) USING (g)", [true, true, true]),
        ("SELECT v * 1000, -v, v / 2.0, abs(v) FROM S", [true, false, true]),
        ("SELECT max(v) FROM S", [true, false, true]),
        ("SELECT (SELECT min(v) FROM S) * 2", [true, false, true]),
        ("SELECT v + 1 FROM S", [false, false, true]),
        ("SELECT sum(v), avg(v) FROM S", [false, false, true]),
        ("SELECT v / 2 FROM S", [true, false, false]),
        ("SELECT v::BIGINT FROM S", [false, false, true]),
        ("SELECT v - 1 FROM S", [false; 3]),
        ("SELECT round(v, -1) FROM S", [false; 3]),
        ("SELECT v, v > 5 FROM S", [false; 3]),
        ("SELECT g FROM S WHERE v > 5", [false; 3]),
        ("SELECT g, F FROM t GROUP BY g HAVING F > 5", [false; 3]),
        ("SELECT g, v FROM S ORDER BY v DESC LIMIT 3", [false; 3]),
        ("SELECT CASE WHEN v > 5 THEN 1 ELSE 0 END FROM S", [false; 3]),
        ("SELECT DISTINCT v FROM S", [false; 3]),
        ("SELECT v, count(*) FROM S GROUP BY v", [false; 3]),
        ("SELECT g, rank() OVER (ORDER BY v) FROM S", [false; 3]),
        ("SELECT stddev(v) FROM S", [false; 3]),
        ("SELECT 1 WHERE 5 IN (SELECT v FROM S)", [false; 3]),
        ("SELECT v, (SELECT count(*) FROM t WHERE x = v) FROM S", [false; 3]),
        ("SELECT v FROM S JOIN (VALUES (1)) AS limits (most) ON v < most", [false; 3]),
    ] {
        let sketched = |function: &str, target| {
            let sql = query.replace("FROM S", &format!("FROM {grouped}"));
            let sql = sql.replace(" F ", &format!(" {function} "));
            let [state] = states(&rig, &sql, target)[..] else { panic!("{sql}") };
            state.is_sketch()
        };
        let found = [
            sketched("median(y)", relative(0.1)),
            sketched("median(y)", rank(0.1)),
            sketched("count(DISTINCT x)", relative(0.1)),
        ];
        assert_eq!(found, expected, "{query}");
        let undeclared = [sketched("approx_median(y)", None), sketched("median(y)", None)];
        assert_eq!(undeclared, [expected[0], false], "{query}");
    }
}

#[test]
fn clickhouse_functions_keep_their_sketches_through_the_translation() {
    let tables = table().database.engine().tables();
    for (value, rest, expected) in [
        ("quantile(0.99)(y) * 1000", "ORDER BY g", true),
        ("quantiles(0.5, 0.9)(y)", "", true),
        ("uniq(x) / count()", "ORDER BY v", true),
        ("uniqIf(x, y > 0) + uniqOrNull(y)", "", true),
        ("topK(5)(x)", "", true),
        ("uniq(x)", "ORDER BY v DESC LIMIT 3", false),
        ("round(quantile(0.99)(y), 2)", "", false),
    ] {
        let sql = format!("SELECT g, {value} AS v FROM t GROUP BY g {rest}");
        let reader = readers(&sql, Dialect::ClickHouse, &tables, None).unwrap().remove(0);
        let mut states = reader.measures.iter().skip(1).map(Measure::state);
        assert!(states.len() > 0 && states.all(|state| state.is_sketch() == expected), "{sql}");
    }
}

#[test]
fn a_quotient_splits_the_error_and_a_maximum_the_failure_probability() {
    let rig = table();
    let ratio = "SELECT approx_percentile_cont(y, 0.99) / approx_median(y) FROM t";
    let [StateKind::DdSketch { error }, other] = states(&rig, ratio, relative(0.05))[..] else {
        panic!()
    };
    let worst = (1.0 + error.get()) / (1.0 - error.get());
    assert!((1.049..=1.05).contains(&worst) && other == StateKind::DdSketch { error }, "{worst}");

    let each = "SELECT approx_distinct(x) AS users FROM t GROUP BY g";
    let most = format!("SELECT max(users) FROM ({each})");
    let registers = |precision| [StateKind::HyperLogLog { precision }];
    assert_eq!(states(&rig, each, relative(0.1)), registers(10));
    assert_eq!(states(&rig, &most, relative(0.1)), registers(13));

    // A thousand groups with 1,000 values each, which is past what either sketch lists.
    rig.keep(&[view(&rig.readers(&most, relative(0.1))[0], MINUTE)]);
    rig.run("INSERT INTO t (ts, g, x) SELECT now(), value / 1000, value FROM generate_series(0, 999999)");
    let declared = rig.database.execute_declared(&most, &rig.session, relative(0.1));
    let found = rows(rig.runtime.block_on(declared).unwrap());
    assert_eq!((found.route, found.error_bound), (Route::Summary, Some(0.1)));
    assert!((900..=1100).contains(&text(&found).parse::<u32>().unwrap()), "{}", text(&found));
}

#[test]
fn a_declared_target_holds_for_whoever_asks_that_query_and_no_other() {
    let mut rig = table();
    let sql = "SELECT median(x) FROM t WHERE ts >= now() - INTERVAL '5 minutes'";
    let clickhouse = "SELECT quantileExactInclusive(0.9)(x) FROM t";
    let declared = [(sql, Dialect::Postgres), (clickhouse, Dialect::ClickHouse)];
    let declared =
        declared.map(|(sql, dialect)| Declared { sql: sql.into(), dialect, accuracy: rank(0.02) });
    let database = Database::new(Arc::clone(rig.database.engine()), Limits::default());
    rig.database = database.unwrap();
    rig.database.declare(declared.into());
    rig.keep(&[view(&rig.readers(sql, rank(0.02))[0], MINUTE)]);
    rig.run("INSERT INTO t (ts, x) SELECT now(), value FROM generate_series(0, 20000)");

    let check = |rig: &Rig, sql: &str, exact: f64, bound: Option<f64>| {
        let rows = rig.query(sql);
        let route = if bound.is_some() { Route::Summary } else { Route::Raw };
        assert_eq!((rows.route, rows.error_bound), (route, bound), "{sql}");
        let off = (text(&rows).parse::<f64>().unwrap() - exact).abs();
        assert!(off <= bound.unwrap_or(0.0) * 20_000.0, "{sql}: {off}");
    };
    check(&rig, &sql.replace(" FROM ", "\n  from "), 10_000.0, Some(0.02));
    check(&rig, &sql.replace("5 minutes", "6 minutes"), 10_000.0, None);
    rig.session.dialect = Dialect::ClickHouse;
    check(&rig, &format!("{clickhouse} FORMAT JSON"), 18_000.0, Some(0.02));
    check(&rig, &clickhouse.replace("0.9", "0.5"), 10_000.0, None);
}

#[test]
fn a_small_top_k_is_read_from_the_view_of_a_large_one() {
    let rig = table();
    // Among 5,000 values that come once, `n` comes 600 - 100 n times.
    rig.run(
        "INSERT INTO t (ts, g, x) SELECT to_timestamp(1710115200 - value % 600), 'all', value + 100 \
         FROM generate_series(1, 5000) UNION ALL SELECT now(), 'all', n.value \
         FROM generate_series(1, 5) AS n, generate_series(1, 500) AS i WHERE i.value <= 600 - 100 * n.value",
    );
    rig.run("INSERT INTO t (ts, g) VALUES (now(), 'none')");
    let top = |k| format!("SELECT g, approx_top_k(x, {k}) FROM t GROUP BY g ORDER BY g");
    for route in [Route::Raw, Route::Summary] {
        let found = rig.query(&top(3));
        assert_eq!(text(&found), "all [1, 2, 3]; none NULL");
        assert_eq!((found.route, found.error_bound), (route, Some(0.001)));
        rig.keep_views_for(&[&top(50)], MINUTE);
    }
    assert_eq!(rig.query(&top(2_000)).route, Route::Raw);
    assert!(rig.try_run(&top(0)).unwrap_err().to_string().contains("from 1 to"));
}

#[test]
fn top_k_takes_weights_unless_one_is_negative() {
    let mut rig = table();
    rig.run("INSERT INTO t (ts, g, x) VALUES (now(), 'a', 1), (now(), 'a', 1), (now(), 'b', 5), (now(), 'c', NULL)");
    assert_eq!(
        rig.text("SELECT approx_top_k(g, 5), approx_top_k(g, 5, x) FROM t"),
        "[a, b, c] [b, a]"
    );
    rig.session.dialect = Dialect::ClickHouse;
    let all = "SELECT topK(g), topK(1)(x), topKWeighted(2, 3)(g, x), topKIf(2)(g, x > 9) FROM t";
    assert_eq!(rig.text(all), "[a, b, c] [1] [b, a] []");
    let refusal = rig.try_run("SELECT topKWeighted(2)(g, -x) FROM t").unwrap_err();
    assert!(refusal.to_string().contains("must not be negative"), "{refusal}");
}
