//! Which queries on a table read a materialized view, and for which partitions.

use panewise_engine::Route::{self, Mixed, Raw, Summary};
use rand::prelude::*;

use crate::rig::{Rig, sorted};

fn orders(options: &str, view: &str) -> Rig {
    let rig = Rig::new();
    rig.run(&format!(
        "CREATE TABLE orders (id BIGINT, ts TIMESTAMPTZ, region TEXT, amount INT, note TEXT) WITH ({options})"
    ));
    rig.run(
        "INSERT INTO orders SELECT value, to_timestamp(1709251200 + value * 7200),
           CASE value % 4 WHEN 0 THEN 'eu' WHEN 1 THEN 'us' WHEN 2 THEN '' END, nullif(value % 7, 6), 'n'
         FROM generate_series(0, 59)",
    );
    rig.run(&format!("CREATE MATERIALIZED VIEW v WITH (refresh = 'manual') AS {view}"));
    rig
}

fn route(rig: &Rig, query: &str) -> Route {
    let rows = rig.query(query);
    assert_eq!(sorted(&rows), rig.sorted_raw(query), "{query}");
    rows.route
}

#[test]
fn a_changed_list_partition_leaves_the_others_to_the_view() {
    let views = [
        "SELECT count(*) AS n, sum(amount) AS s, max(amount) AS h FROM orders",
        "SELECT region, amount FROM orders",
    ];
    for view in views {
        let mut rig = orders("partition_by = 'region'", view);
        let routes = |rig: &Rig| {
            ["true", "region = 'eu'", "region <> 'us'", "region IS NULL"].map(|condition| {
                route(
                    rig,
                    &format!(
                        "SELECT count(*), sum(amount), max(amount) FROM orders WHERE {condition}"
                    ),
                )
            })
        };
        assert_eq!(routes(&rig), [Summary; 4]);
        rig.run("UPDATE orders SET amount = 9 WHERE region = 'us'");
        assert_eq!(routes(&rig), [Mixed, Summary, Summary, Summary]);
        rig.database.engine().checkpoint().unwrap();
        rig.run("DELETE FROM orders WHERE region IS NULL AND id < 30");
        rig = rig.crash();
        assert_eq!(routes(&rig)[..3], [Mixed, Summary, Summary]);
        rig.run("REFRESH MATERIALIZED VIEW v");
        rig.run("ALTER TABLE orders DROP PARTITION 'us'");
        assert_eq!(routes(&rig), [Summary; 4]);
    }
}

#[test]
fn a_view_of_rows_serves_the_queries_that_it_has_everything_for() {
    let view = "SELECT id, ts, amount, 60 / amount AS share FROM orders
        WHERE amount > 1 AND note = 'n' AND ts >= '2024-03-02' ORDER BY id";
    let rig = orders("partition = '1 day'", view);
    let ask = |columns: &str, condition: &str| {
        route(&rig, &format!("SELECT {columns} FROM orders WHERE note = 'n' AND {condition}"))
    };
    let usual = "amount > 1 AND ts >= '2024-03-02'";
    for (columns, condition, expected) in [
        ("id, 60 / amount + 1", usual, Summary),
        ("count(*)", usual, Summary),
        ("sum(60 / amount), count(DISTINCT id)", usual, Summary),
        ("ts", "amount IN (2, 4) AND ts BETWEEN '2024-03-03' AND '2024-03-04'", Summary),
        ("region", usual, Raw),
        ("id", "amount >= 1 AND ts >= '2024-03-02'", Raw),
        ("id", "amount > 1 AND ts >= '2024-03-01 23:00'", Raw),
        ("id", "amount > 1", Raw),
    ] {
        assert_eq!(ask(columns, condition), expected, "{columns}, {condition}");
    }
    let plan = rig.text(&format!("EXPLAIN SELECT id FROM orders WHERE note = 'n' AND {usual}"));
    assert!(plan.contains("from the materialized view v"), "{plan}");

    rig.run("UPDATE orders SET amount = 5 - amount WHERE ts >= '2024-03-05'");
    assert_eq!(ask("id, amount", usual), Mixed);
    assert_eq!(ask("id, amount", &format!("{usual} AND ts < '2024-03-05'")), Summary);
    assert_eq!(ask("id, amount", "amount > 1 AND ts >= '2024-03-05'"), Raw);
    rig.run("DROP MATERIALIZED VIEW v");
    assert_eq!(ask("id", usual), Raw);
}

#[test]
fn a_view_of_rows_keeps_to_its_time_zone() {
    let mut rig = orders("partition = '1 day'", "SELECT id, CAST(ts AS DATE) AS day FROM orders");
    let days = "SELECT id, CAST(ts AS DATE) FROM orders";
    assert_eq!(route(&rig, days), Summary);
    rig.session.time_zone = chrono_tz::Tz::Asia__Tokyo;
    assert_eq!(route(&rig, days), Raw);
    rig.run("CREATE MATERIALIZED VIEW w AS SELECT id, ts FROM orders");
    assert_eq!(route(&rig, days), Summary);
    assert_eq!(route(&rig, "SELECT ts FROM orders WHERE ts > '2024-03-03'"), Summary);
}

#[test]
fn a_narrower_condition_reads_the_view_and_no_other_does() {
    let mut random = StdRng::seed_from_u64(1);
    let mut condition = || {
        let [a, b] = [(); 2].map(|()| random.random_range(1..5));
        match ["=", "<>", "<", "<=", ">", ">=", "IN", "IS"][random.random_range(0..8)] {
            "IN" => format!("amount IN ({a}, {b}, {}, 0)", a + b),
            "IS" => "amount IS NOT NULL".to_owned(),
            sign => format!("amount {sign} {a}"),
        }
    };
    let (rig, mut served) = (orders("unique_key = 'id'", "SELECT note FROM orders"), 0);
    for _ in 0..16 {
        rig.run("DROP MATERIALIZED VIEW v");
        rig.run(&format!(
            "CREATE MATERIALIZED VIEW v AS SELECT amount FROM orders WHERE {}",
            condition()
        ));
        for _ in 0..8 {
            let query = format!("SELECT amount FROM orders WHERE {}", condition());
            served += usize::from(route(&rig, &query) == Summary);
        }
    }
    assert!(served > 16, "{served}");
}
