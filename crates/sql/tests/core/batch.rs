//! Queries that are read together give the answers that they give alone.

use panewise_model::Duration;
use panewise_sql::{Declared, Dialect};
use rand::prelude::*;

use crate::rig::{NOW, Rig, cells, rows};

fn events() -> Rig {
    let rig = Rig::new();
    rig.run("CREATE TABLE t (ts TIMESTAMPTZ, a TEXT, b BIGINT, c BIGINT, x DOUBLE)");
    rig.run(
        "INSERT INTO t SELECT to_timestamp(1710115200 - value * 3), nullif(value % 5, 0), value % 3, \
         value % 7, nullif(value * 37 % 101, 4) FROM generate_series(0, 1500)",
    );
    rig
}

fn declared(sql: &str) -> Declared {
    Declared { sql: sql.into(), dialect: Dialect::Postgres, accuracy: None }
}

/// The scans and the groupings that it took.
fn check(rig: &mut Rig, queries: &[Declared]) -> (usize, usize) {
    let batch = rig.database.batch(queries, NOW);
    for query in queries {
        rig.session.dialect = query.dialect;
        let together = rig.runtime.block_on(rig.database.execute_in(&batch, query));
        let [mut together, mut alone] =
            [rows(together.unwrap()), rig.query(&query.sql)].map(|it| cells(&it));
        together.sort();
        alone.sort();
        assert_eq!(together, alone, "{}", query.sql);
    }
    (batch.scans, batch.groupings)
}

#[test]
fn coarser_queries_are_rolled_up_from_a_finer_one_in_one_scan() {
    let clickhouse =
        "SELECT b, uniqExact(c) FROM t WHERE ts > now() - INTERVAL 10 MINUTE GROUP BY b";
    let queries = [
        declared("SELECT a, avg(x), stddev(x) FROM t GROUP BY a"),
        declared("SELECT a, b, sum(x) FROM t GROUP BY a, b"),
        declared("SELECT median(x) FROM t WHERE ts >= now() - INTERVAL '7 minutes'"),
        Declared { dialect: Dialect::ClickHouse, ..declared(clickhouse) },
        declared("SELECT c, count(*) FROM t WHERE b = 1 GROUP BY c"),
        declared("SELECT x FROM t WHERE x > (SELECT avg(x) + 49 FROM t)"),
    ];
    assert_eq!(check(&mut events(), &queries), (1, 2));
}

#[test]
fn a_grouping_that_fails_or_is_too_sparse_is_left_out_of_the_pass() {
    let (mut rig, failing) = (events(), declared("SELECT sum(1 / b) FROM t WHERE c > 0"));
    let queries = [
        declared("SELECT a, sum(x) FROM t GROUP BY a"),
        declared("SELECT x::text, date_trunc('second', ts), count(*) FROM t GROUP BY 1, 2"),
    ];
    assert_eq!(check(&mut rig, &queries), (1, 1));
    let batch = rig.database.batch(&[queries[0].clone(), failing.clone()], NOW);
    let outcome = rig.runtime.block_on(rig.database.execute_in(&batch, &failing));
    assert!(batch.groupings == 1 && outcome.unwrap_err().to_string().contains("zero"));
}

#[test]
fn a_batch_does_not_write() {
    let (rig, write) = (events(), [declared("DROP TABLE t")]);
    let batch = rig.database.batch(&write, NOW);
    assert!(rig.runtime.block_on(rig.database.execute_in(&batch, &write[0])).is_err());
    assert_eq!(rig.text("SELECT count(*) FROM t"), "1501");
}

#[test]
fn random_batches_agree_with_their_queries_alone() {
    let (mut rig, mut rng) = (events(), StdRng::seed_from_u64(4));
    rig.keep_views_for(&["SELECT a, sum(x) FROM t GROUP BY a"], Duration::from_mins(1));
    for _ in 0..6 {
        let mut query = || {
            let mut pick = |choices: &[&'static str]| *choices.choose(&mut rng).unwrap();
            let keys = pick(&[
                "a",
                "b",
                "a, b",
                "a, b, c",
                "date_trunc('hour', ts)",
                "a, time_bucket('7 minutes', ts)",
                "a, b, date_trunc('minute', ts)",
            ]);
            let measure =
                pick(&["sum(x)", "avg(x), max(c)", "count(DISTINCT c)", "median(x), var_pop(x)"]);
            let window = pick(&[
                "true",
                "ts > now() - INTERVAL '1000 seconds'",
                "ts > now()",
                "ts BETWEEN now() - INTERVAL '1 hour' AND now() - INTERVAL '601 seconds'",
            ]);
            let filter = pick(&["true", "true", "c > 2"]);
            declared(&format!(
                "SELECT {keys}, {measure} FROM t WHERE {window} AND {filter} GROUP BY {keys}"
            ))
        };
        let queries: Vec<_> = (0..12).map(|_| query()).collect();
        assert_eq!(check(&mut rig, &queries).0, 1);
    }
}
