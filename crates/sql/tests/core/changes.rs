//! Materialized views over changelogs that expire, on a clock that the test moves.

use panewise_engine::Route;

use crate::rig::Rig;

const TOTALS: &str = "SELECT dt, count(*) AS n, sum(amount) AS total FROM orders GROUP BY dt";
const LARGE: &str = "SELECT id, dt, region, amount * 2 AS twice FROM orders WHERE amount > 0";

/// One view of each method: with the partition column, and without.
const QUERIES: [&str; 4] = [
    TOTALS,
    LARGE,
    "SELECT amount FROM orders",
    "SELECT dt, region, sum(DISTINCT amount) AS total FROM orders GROUP BY dt, region",
];

fn orders(options: &str) -> Rig {
    let rig = Rig::new();
    rig.run(&format!(
        "CREATE TABLE orders (id BIGINT NOT NULL, dt DATE NOT NULL, region TEXT, amount INT)
         WITH (changelog_ttl = '1 day', {options})"
    ));
    rig
}

fn create_views(rig: &Rig, options: &str) {
    for (number, query) in QUERIES.iter().enumerate() {
        rig.run(&format!("CREATE MATERIALIZED VIEW v{number} WITH ({options}) AS {query}"));
    }
}

fn refresh_views(rig: &Rig) {
    (0..QUERIES.len()).for_each(|at| drop(rig.run(&format!("REFRESH MATERIALIZED VIEW v{at}"))));
}

fn assert_current(rig: &Rig) {
    for (number, query) in QUERIES.iter().enumerate() {
        assert_eq!(
            rig.sorted(&format!("SELECT * FROM v{number}")),
            rig.sorted_raw(query),
            "{query}"
        );
    }
}

fn last_refresh(rig: &Rig, view: &str, columns: &str) -> String {
    let all = rig.query(&format!("SELECT {columns} FROM panewise.refreshes WHERE view = '{view}'"));
    crate::rig::cells(&all).pop().unwrap().join(" ")
}

#[test]
fn a_weekly_refresh_reads_seven_new_partitions_from_the_table() {
    let mut rig = orders("unique_key = 'id, dt', partition = '1 day'");
    create_views(&rig, "refresh = '7 days'");
    for day in 0..7 {
        assert_eq!(rig.text("SELECT count(*) FROM v0"), "0");
        rig.run(&format!(
            "INSERT INTO orders VALUES ({day}, current_date, 'eu', 1), (9, current_date, 'us', 2)"
        ));
        rig.pass_hours(24).unwrap();
    }
    assert_eq!(rig.text("SELECT count(*), sum(total) FROM v0"), "7 21");
    assert_current(&rig);
    for view in ["v0", "v1", "v2"] {
        let refresh = last_refresh(&rig, view, "mode, rebuilt_partitions, fallback_reason");
        assert!(refresh.starts_with("incremental 7 the partition is newer"), "{refresh}");
    }
}

#[test]
fn a_refresh_that_failed_three_nights_catches_up_on_four_days() {
    let mut rig = orders("unique_key = 'id', partition = '1 day'");
    rig.run("INSERT INTO orders VALUES (100, current_date, 'eu', 6)");
    let queries = [
        "SELECT dt, sum(60 / amount) AS x FROM orders GROUP BY dt",
        "SELECT dt, 60 / amount AS x FROM orders",
    ];
    for (view, query) in ["a", "b"].iter().zip(queries) {
        let options = "refresh = '1 day', starts = '2024-03-11 23:00'";
        rig.run(&format!("CREATE MATERIALIZED VIEW {view} WITH ({options}) AS {query}"));
    }
    rig.run("INSERT INTO orders VALUES (101, current_date, 'eu', 0)");
    rig.pass_hours(22).unwrap();
    for day in 0..4 {
        rig.run(&format!("INSERT INTO orders VALUES ({day}, current_date, 'eu', 60)"));
        if day == 3 {
            rig.run("DELETE FROM orders WHERE amount = 0");
        }
        assert_eq!(rig.pass_hours(1).is_ok(), day == 3);
        for view in ["a", "b"] {
            let expected = if day == 3 { "4 14" } else { "1 10" };
            assert_eq!(
                rig.text(&format!("SELECT count(DISTINCT dt), sum(x) FROM {view}")),
                expected
            );
        }
        rig.pass_hours(23).unwrap();
    }
    assert_eq!(rig.text("SELECT count(*), count(error) FROM panewise.refreshes"), "10 6");
}

#[test]
fn a_partition_that_was_empty_gets_rows_that_outlive_the_changelog() {
    for (options, partition) in
        [("partition = '1 day'", "'2024-03-11'"), ("partition_by = 'region'", "('eu')")]
    {
        let mut rig = orders(options);
        rig.run(&format!("ALTER TABLE orders ADD PARTITION {partition}"));
        rig.run("INSERT INTO orders VALUES (0, '2024-03-01', 'us', 5)");
        create_views(&rig, "refresh = 'manual'");
        rig.run(&format!(
            "CREATE MATERIALIZED VIEW p WITH (refresh = 'manual', partitioned = true) AS {LARGE}"
        ));
        rig.run("INSERT INTO orders VALUES (1, '2024-03-11', 'eu', 1)");
        rig.pass_hours(48).unwrap();
        rig.run("INSERT INTO orders VALUES (2, '2024-03-11', 'eu', 2)");
        refresh_views(&rig);
        rig.run("REFRESH MATERIALIZED VIEW p INCREMENTAL");
        assert_current(&rig);
        assert_eq!(rig.text("SELECT count(*), sum(twice) FROM p"), "3 16");
    }
}

#[test]
fn only_the_partition_whose_offset_has_expired_is_rebuilt() {
    for options in ["partition = '1 day'", "partition = '1 day', unique_key = 'id'"] {
        let mut rig = orders(options);
        rig.run("INSERT INTO orders VALUES (1, '2024-03-01', 'eu', 1), (2, '2024-03-02', 'eu', 2)");
        create_views(&rig, "refresh = 'manual'");
        rig.run("INSERT INTO orders VALUES (3, '2024-03-01', 'eu', 4)");
        rig.pass_hours(25).unwrap();
        rig.run(
            "INSERT INTO orders VALUES (4, '2024-03-01', 'eu', 8), (5, '2024-03-02', 'eu', 16)",
        );
        refresh_views(&rig);
        assert_current(&rig);
        let reason = "the changelog has expired past the view's offset (2024-03-01)";
        let refresh = |view| {
            last_refresh(&rig, view, "mode, partitions, rebuilt_partitions, fallback_reason")
        };
        assert_eq!(refresh("v0"), format!("incremental 2 1 {reason}"));
        assert_eq!(refresh("v1"), format!("incremental 2 1 {reason}"));
        assert_eq!(refresh("v2"), format!("complete 2 2 {reason}"));
    }
}

#[test]
fn a_replaced_row_counts_once_and_a_deleted_maximum_gives_way() {
    for refresh in ["continuous", "manual"] {
        let rig = orders("unique_key = 'id'");
        let query = "SELECT region, sum(amount), max(amount) FROM orders GROUP BY region";
        rig.run(&format!("CREATE MATERIALIZED VIEW v WITH (refresh = '{refresh}') AS {query}"));
        for (change, expected) in [
            ("INSERT INTO orders VALUES (1, current_date, 'eu', 1)", "eu 1 1"),
            ("INSERT INTO orders VALUES (1, current_date, 'eu', 2)", "eu 2 2"),
            ("INSERT INTO orders VALUES (2, current_date, 'eu', 9)", "eu 11 9"),
            ("DELETE FROM orders WHERE amount = 9", "eu 2 2"),
            ("UPDATE orders SET region = 'us'", "us 2 2"),
            ("DELETE FROM orders", ""),
        ] {
            rig.run(change);
            assert_eq!(rig.text(query), expected);
            if refresh == "manual" {
                rig.run("REFRESH MATERIALIZED VIEW v");
            }
            assert_eq!(rig.text("SELECT * FROM v"), expected);
        }
    }
}

#[test]
fn a_query_reads_a_stale_view_only_where_it_is_current() {
    let mut rig = orders("partition = '1 day'");
    rig.run("INSERT INTO orders VALUES (1, '2024-03-01', 'eu', 1), (2, '2024-03-02', 'eu', 2)");
    rig.run(&format!("CREATE MATERIALIZED VIEW v WITH (refresh = 'manual') AS {TOTALS}"));
    rig.run("UPDATE orders SET amount = 4 WHERE id = 2");
    rig.database.engine().checkpoint().unwrap();
    rig = rig.crash();
    rig.pass_hours(1).unwrap();
    let ask = |rig: &Rig, condition| {
        let rows = rig.query(&format!("SELECT sum(amount) FROM orders WHERE {condition}"));
        (crate::rig::text(&rows), rows.route)
    };
    assert_eq!(ask(&rig, "true"), ("5".into(), Route::Mixed));
    assert_eq!(ask(&rig, "dt < '2024-03-02'"), ("1".into(), Route::Summary));
    let staleness = "SELECT stale_partitions, staleness_seconds FROM panewise.views";
    assert_eq!([rig.text("SELECT sum(total) FROM v"), rig.text(staleness)], ["3", "1 3600"]);
    rig.run("REFRESH MATERIALIZED VIEW v");
    assert_eq!(last_refresh(&rig, "v", "rows_read, fallback_reason"), "2 NULL");
    assert_eq!(ask(&rig, "true"), ("5".into(), Route::Summary));
    assert_eq!(rig.text(staleness), "0 0");
}

#[test]
fn concurrent_updates_and_refreshes_lose_nothing() {
    let rig = orders("unique_key = 'id', partition = '1 day'");
    rig.run("INSERT INTO orders VALUES (1, current_date, 'eu', 0)");
    create_views(&rig, "refresh = 'manual'");
    std::thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| {
                (0..15).for_each(|_| drop(rig.run("UPDATE orders SET amount = amount + 1")))
            });
        }
        for _ in 0..5 {
            refresh_views(&rig);
            rig.database.engine().checkpoint().unwrap();
        }
    });
    refresh_views(&rig);
    assert_eq!(rig.text("SELECT total FROM v0"), "30");
    assert_current(&rig);
}

#[test]
fn partitions_follow_the_calendar() {
    for (period, names) in [
        ("1 month", "1969-12-01; 2024-02-01; 2024-03-01"),
        ("3 months", "1969-10-01; 2024-01-01"),
        ("1 year", "1969-01-01; 2024-01-01"),
    ] {
        let rig = orders(&format!("partition = '{period}'"));
        create_views(&rig, "refresh = 'manual'");
        rig.run(
            "INSERT INTO orders VALUES (1, '1969-12-31', 'eu', 1), (2, '2024-02-01', 'eu', 2),
             (3, '2024-02-29', 'eu', 4), (4, '2024-03-01', 'eu', 8)",
        );
        assert_eq!(
            rig.text("SELECT name FROM panewise.partitions WHERE table_name = 'orders'"),
            names
        );
        refresh_views(&rig);
        rig.run("ALTER TABLE orders DROP PARTITION '2024-02-15'");
        refresh_views(&rig);
        assert_eq!(
            rig.text("SELECT sum(total) FROM v0"),
            if period == "1 month" { "9" } else { "1" }
        );
        assert_current(&rig);
    }
}

#[test]
fn a_view_over_a_continuous_view_sees_its_changes_and_its_failures() {
    let rig = orders("unique_key = 'id'");
    rig.run("CREATE MATERIALIZED VIEW shares AS SELECT id, 60 / amount AS share FROM orders");
    rig.run("CREATE MATERIALIZED VIEW total AS SELECT sum(share) AS n FROM shares");
    rig.run(
        "CREATE MATERIALIZED VIEW half WITH (refresh = 'manual') AS SELECT n / 2 AS n FROM total",
    );
    rig.run("INSERT INTO orders VALUES (1, current_date, 'eu', 6), (2, current_date, 'eu', 2)");
    assert_eq!([rig.text("SELECT * FROM total"), rig.text("SELECT * FROM half")], ["40", "NULL"]);
    rig.run("UPDATE orders SET amount = 3 WHERE id = 2");
    rig.run("REFRESH MATERIALIZED VIEW half");
    assert_eq!(last_refresh(&rig, "total", "mode, fallback_reason"), "incremental NULL");
    rig.run("UPDATE orders SET amount = 0");
    assert!(rig.try_run("REFRESH MATERIALIZED VIEW half").is_err());
    assert_eq!(last_refresh(&rig, "half", "error IS NOT NULL"), "true");
    assert_eq!(rig.text("SELECT * FROM half"), "15");
}
