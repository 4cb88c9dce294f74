//! Random changes, expiry, failures and crashes, against rows that the test keeps itself.

use std::collections::BTreeSet;

use panewise_engine::Route;
use panewise_model::Duration;
use rand::prelude::*;

use crate::rig::{Rig, sorted, view};

const AGGREGATES: usize = 3;
/// The last two fail while some amount is zero.
const QUERIES: [&str; 9] = [
    "SELECT dt, region, count(*) AS n, sum(amount) AS s, avg(amount * 0.5e0) AS a FROM orders GROUP BY 1, 2",
    "SELECT region, min(amount) AS l, max(amount) AS h, count(DISTINCT amount) AS d FROM orders GROUP BY 1",
    "SELECT count(*) AS n, sum(amount) AS s FROM orders WHERE region <> 'b'",
    "SELECT id, dt, region, amount + 1 AS more FROM orders WHERE amount > 2",
    "SELECT amount % 3 AS rest FROM orders",
    "SELECT dt, orders.region, sum(amount * rate) AS s FROM orders JOIN rates ON orders.region = rates.region GROUP BY 1, 2",
    "SELECT id, amount FROM orders ORDER BY amount DESC, id LIMIT 3",
    "SELECT dt, region, 60 / amount AS share FROM orders",
    "SELECT region, sum(60 / amount) AS shares FROM orders GROUP BY 1",
];
const ROLL_UP: &str = "SELECT region, sum(amount) FROM orders WHERE dt >= '2024-03-03' GROUP BY 1";
/// The views that do not aggregate have what these need.
const OF_ROWS: [&str; 6] = [
    "SELECT id, amount + 1 FROM orders WHERE amount > 2",
    "SELECT id, region FROM orders WHERE amount > 2 AND dt BETWEEN '2024-03-03' AND '2024-03-05'",
    "SELECT dt, (amount + 1) * 2 FROM orders WHERE region IN ('a', 'c') AND amount > 2",
    "SELECT id % 2, sum(amount + 1), count(*) FROM orders WHERE amount > 2 GROUP BY 1",
    "SELECT amount % 3 FROM orders WHERE amount % 3 <> 1",
    "SELECT a.dt, b.id FROM orders a JOIN orders b ON a.region = b.region WHERE b.amount > 2 AND b.id < 9",
];
/// Views over views, each with the one that it reads.
const STACKED: [(&str, &str); 3] = [
    ("SELECT region, sum(more) AS s, max(more) AS h FROM v3 GROUP BY 1", "v3"),
    ("SELECT dt, region, more * 2 AS twice FROM v3 WHERE more > 4", "v3"),
    ("SELECT dt, s FROM v0 WHERE n > 1", "v0"),
];

#[derive(Clone)]
struct Order {
    id: u32,
    day: u32,
    region: char,
    amount: u32,
}

impl Order {
    fn random(random: &mut StdRng) -> Self {
        let (id, day) = (random.random_range(0..30), random.random_range(1..9));
        let amount = if random.random_ratio(1, 25) { 0 } else { random.random_range(1..9) };
        Self { id, day, region: random.random_range('a'..='c'), amount }
    }

    fn values(orders: &[Self]) -> String {
        let row = |Self { id, day, region, amount }: &Self| {
            format!("({id}, DATE '2024-03-0{day}', '{region}', {amount})")
        };
        orders.iter().map(row).collect::<Vec<_>>().join(", ")
    }
}

struct World {
    rig: Rig,
    random: StdRng,
    options: &'static str,
    orders: Vec<Order>,
    /// With a retention, earlier days have expired.
    first_day: u32,
    /// What each view held after its last refresh. `None` for a continuous one.
    contents: Vec<Option<Vec<String>>>,
}

impl World {
    fn new(seed: u64, options: &'static str) -> Self {
        let (rig, mut random) = (Rig::new(), StdRng::seed_from_u64(seed));
        rig.run(&format!(
            "CREATE TABLE orders (id BIGINT, dt DATE, region TEXT, amount BIGINT) WITH ({options})"
        ));
        rig.run("CREATE TABLE rates (region TEXT, rate INT) WITH (unique_key = 'region')");
        rig.run("INSERT INTO rates VALUES ('a', 1), ('b', 2)");
        let create = |(number, query): (usize, &&str)| {
            let refresh =
                if number > 0 && random.random_ratio(1, 4) { "continuous" } else { "manual" };
            rig.run(&format!(
                "CREATE MATERIALIZED VIEW v{number} WITH (refresh = '{refresh}') AS {query}"
            ));
            (refresh == "manual").then(|| rig.sorted(query))
        };
        let contents = QUERIES.iter().enumerate().map(create).collect();
        for (number, (query, _)) in STACKED.iter().enumerate() {
            let refresh = if random.random() { "continuous" } else { "manual" };
            rig.run(&format!(
                "CREATE MATERIALIZED VIEW w{number} WITH (refresh = '{refresh}') AS {query}"
            ));
        }
        Self { rig, random, options, orders: Vec::new(), first_day: 0, contents }
    }

    /// Over the test's own rows.
    fn expected(&self, query: &str) -> Vec<String> {
        let absent = Order { id: 99, day: 1, region: 'z', amount: 1 };
        let rows = Order::values(&[&self.orders[..], &[absent]].concat());
        self.rig.sorted(&format!(
            "WITH orders AS (SELECT * FROM (VALUES {rows}) o (id, dt, region, amount) WHERE id < 99) {query}"
        ))
    }

    fn step(&mut self) {
        let Order { id, day, region, amount } = Order::random(&mut self.random);
        let (rig, orders) = (&mut self.rig, &mut self.orders);
        match self.random.random_range(0..14) {
            0..4 => {
                let new: Vec<_> = (0..=id % 5).map(|_| Order::random(&mut self.random)).collect();
                rig.run(&format!("INSERT INTO orders VALUES {}", Order::values(&new)));
                for order in new {
                    orders.retain(|old| old.id != order.id || !self.options.contains("unique_key"));
                    orders.push(order);
                }
            }
            4 | 5 => {
                rig.run(&format!(
                    "UPDATE orders SET amount = {amount} + amount % 2 WHERE id % 4 = {id} % 4"
                ));
                let chosen = orders.iter_mut().filter(|order| order.id % 4 == id % 4);
                chosen.for_each(|order| order.amount = amount + order.amount % 2);
            }
            6 => {
                let moved = format!("dt = '2024-03-0{day}', region = '{region}'");
                rig.run(&format!("UPDATE orders SET {moved} WHERE id % 5 = {id} % 5"));
                let chosen = orders.iter_mut().filter(|order| order.id % 5 == id % 5);
                chosen.for_each(|order| (order.day, order.region) = (day, region));
            }
            7 | 8 => {
                rig.run(&format!("DELETE FROM orders WHERE amount IN (0, {amount})"));
                orders.retain(|order| order.amount != 0 && order.amount != amount);
            }
            9 if self.options.contains("partition") => {
                let by_value = self.options.contains("partition_by");
                let name = if by_value { region.to_string() } else { format!("2024-03-0{day}") };
                rig.run(&format!("ALTER TABLE orders DROP PARTITION IF EXISTS '{name}'"));
                orders.retain(
                    |order| if by_value { order.region != region } else { order.day != day },
                );
                if id % 2 == 0 {
                    rig.run(&format!("ALTER TABLE orders ADD PARTITION '{name}'"));
                }
            }
            9 => drop(rig.run(&format!("INSERT INTO rates VALUES ('{region}', {amount})"))),
            // A view that divides by zero fails.
            10 => drop(rig.pass_hours(i64::from(id))),
            11 => rig.database.engine().checkpoint().unwrap(),
            12 => *rig = std::mem::replace(rig, Rig::new()).crash(),
            _ => {
                let readers =
                    QUERIES[..id as usize % 3].iter().flat_map(|query| rig.readers(query, None));
                let views: Vec<_> =
                    readers.map(|reader| view(&reader, Duration::from_mins(1440))).collect();
                rig.database.engine().set_views(&views).unwrap();
            }
        }
        if self.options.contains("retention") {
            let newest = orders.iter().map(|order| order.day).max().unwrap_or(0);
            self.first_day = self.first_day.max(newest.saturating_sub(5));
            orders.retain(|order| order.day >= self.first_day);
        }
    }

    /// Returns whether a view took part in the answer, and whether raw rows did.
    fn check_query(&self, query: &str) -> (bool, bool) {
        let rows = self.rig.query(query);
        assert_eq!(sorted(&rows), self.expected(query), "{query}");
        (rows.route != Route::Raw, rows.route != Route::Summary)
    }

    fn check_stacked(&mut self) {
        let number = self.random.random_range(0..STACKED.len());
        let (query, source) = STACKED[number];
        self.rig.run(&format!("REFRESH MATERIALIZED VIEW w{number}"));
        let raw = query.replace(source, &format!("(SELECT * FROM {source} LIMIT 1000) s"));
        assert_eq!(
            self.rig.sorted(&format!("SELECT * FROM w{number}")),
            self.rig.sorted(&raw),
            "{query}"
        );
    }

    fn check_view(&mut self, number: usize) {
        let (query, read) = (QUERIES[number], format!("SELECT * FROM v{number}"));
        let fails = query.contains("60 /") && self.orders.iter().any(|order| order.amount == 0);
        let Some(former) = &self.contents[number] else {
            assert_eq!(self.rig.try_run(&read).is_err(), fails, "{query}");
            return assert!(fails || self.rig.sorted(&read) == self.expected(query), "{query}");
        };
        assert_eq!(self.rig.sorted(&read), *former, "{query}");
        let mode = if self.random.random_ratio(1, 10) { "COMPLETE" } else { "INCREMENTAL" };
        let refreshed = self.rig.try_run(&format!("REFRESH MATERIALIZED VIEW v{number} {mode}"));
        assert_eq!(refreshed.is_err(), fails, "{query}: {refreshed:?}");
        let expected = if fails { former.clone() } else { self.expected(query) };
        assert_eq!(self.rig.sorted(&read), expected, "{query}");
        self.contents[number] = Some(expected);
    }
}

fn simulate(options: &'static str) {
    let seeds = std::env::var("PANEWISE_SEEDS").map_or(1, |seeds| seeds.parse().unwrap());
    let (mut of_panes, mut of_rows) = (BTreeSet::new(), BTreeSet::new());
    for seed in 0..seeds {
        println!("seed {seed}");
        let mut world = World::new(seed * 100 + options.len() as u64, options);
        for round in 0..60 {
            world.step();
            let aggregates = QUERIES[..AGGREGATES].iter().chain([&ROLL_UP]);
            of_panes.extend(aggregates.map(|query| world.check_query(query)));
            // Its rewrite is tested most where it is neither current nor wholly stale.
            if round % 3 == 0 {
                world.check_view(3);
                world.step();
            }
            of_rows
                .extend(OF_ROWS.iter().skip(round % 2).step_by(2).map(|it| world.check_query(it)));
            world.check_stacked();
            for _ in 0..2 {
                let number = world.random.random_range(0..QUERIES.len());
                world.check_view(number);
            }
        }
        let mismatches =
            "SELECT count(*) FROM panewise.refreshes WHERE fallback_reason LIKE '%not match%'";
        assert_eq!(world.rig.text(mismatches), "0");
    }
    for routes in [of_panes, of_rows] {
        assert!(routes.contains(&(true, false)), "no answer came from a view alone");
        assert!(routes.contains(&(true, true)) || !options.contains("partition"), "none was mixed");
    }
}

#[test]
fn keys_and_daily_partitions() {
    simulate("unique_key = 'id', partition = '1 day'");
}

#[test]
fn list_partitions_without_a_key() {
    simulate("partition_by = 'region'");
}

#[test]
fn keys_without_partitions() {
    simulate("unique_key = 'id', changelog_ttl = '10h'");
}

#[test]
fn partitions_with_a_retention() {
    simulate("partition = '1 day', retention = '5 days'");
}
