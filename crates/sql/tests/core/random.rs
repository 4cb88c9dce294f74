//! Random queries get the same rows from views as DataFusion computes from every raw row.

use panewise_engine::Route;
use panewise_model::{Duration, Keys, Timestamp};
use rand::prelude::*;

use crate::rig::{NOW, Rig, cells, view};

const ZONES: [&str; 4] = ["UTC", "America/Chicago", "Asia/Kolkata", "America/Havana"];
const FILTERS: [&str; 9] = [
    "region = 'eu'",
    "region IS NULL OR region <> 'us'",
    "lower(region) IN ('eu', 'us', 'ap', 'it''s')",
    "region ~ '^[eE]'",
    "status >= 500",
    "NOT (status BETWEEN 300 AND 499)",
    "latency > 2.5",
    "price < 1.25",
    "coalesce(status, 0) % 2 = 0",
];
const KEYS: [&str; 6] =
    ["region", "upper(region)", "status / 100", "latency > 3", "price", "coalesce(region, '')"];
const BUCKETS: [&str; 11] = [
    "date_bin('90 minutes', ts, TIMESTAMP '2001-01-01 00:30')",
    "date_trunc('hour', ts)",
    "date_trunc('day', ts)",
    "date_trunc('week', ts + INTERVAL '1 day')",
    "date_trunc('day', ts, 'ZONE')",
    "time_bucket('6 hours', ts, 'ZONE')",
    "floor(extract(epoch FROM ts) / 1800) * 1800",
    "to_unixtime(ts) - to_unixtime(ts) % 7200",
    "ts::date",
    "extract(dow FROM ts)",
    "extract(hour FROM ts) / 6",
];
const MEASURES: [&str; 18] = [
    "count(*)",
    "count(latency)",
    "count(*) FILTER (WHERE status = 200)",
    "sum(bytes)",
    "sum(price * status)",
    "sum(latency) FILTER (WHERE region = 'eu')",
    "avg(status)",
    "avg(price)",
    "min(region)",
    "max(latency)",
    "stddev(latency)",
    "var_pop(price)",
    "first(status, ts)",
    "last(region, ts)",
    "last_value(latency ORDER BY ts) IGNORE NULLS",
    "count(DISTINCT status)",
    "count(DISTINCT (region, status))",
    "percentile_cont(0.9) WITHIN GROUP (ORDER BY latency)",
];

/// In the three days around a change of the clocks, and often on or next to a boundary.
fn time(random: &mut StdRng) -> Timestamp {
    let offset = *[0, 0, 1, -1, 500_000, 77_123_456].choose(random).unwrap();
    NOW - Duration::from_mins(30 * random.random_range(0..144)) + Duration::from_micros(offset)
}

fn insert(rig: &Rig, random: &mut StdRng, rows: usize, whole_seconds: bool) {
    let row = |_| {
        let micros = time(random).micros();
        let time =
            Timestamp::from_micros(micros - if whole_seconds { micros % 1_000_000 } else { 0 });
        let mut pick = |values: &[&'static str]| *values.choose(random).unwrap();
        let values = [
            pick(&["'eu'", "'EU'", "'us'", "''", "NULL"]),
            pick(&["200", "200", "301", "500", "503", "NULL"]),
            pick(&["9223372036854775807", "-7", "12", "NULL"]),
            pick(&["0.01", "1.25", "-99.99", "NULL"]),
            pick(&["0.25", "2.5", "3.75", "-1", "100", "NULL"]),
        ];
        format!("('{time}', {})", values.join(", "))
    };
    rig.run(&format!("INSERT INTO t VALUES {}", (0..rows).map(row).collect::<Vec<_>>().join(", ")));
}

fn bound(random: &mut StdRng, operators: [&str; 2], shift: Duration) -> String {
    let (time, op) = (time(random) + shift, operators.choose(random).unwrap());
    let seconds = format!("{}.{:06}", time.micros() / 1_000_000, time.micros() % 1_000_000);
    match random.random_range(0..7) {
        0 => format!("ts {op} '{time}'"),
        1 => format!("ts {op} now() - INTERVAL '{} microseconds'", (NOW - time).micros()),
        2 => format!("ts {op} to_timestamp({seconds})"),
        3 => format!("extract(epoch FROM ts) {op} {seconds}"),
        4 => format!("ts::date {op} TIMESTAMPTZ '{time}'::date"),
        5 => format!("date_trunc('hour', ts) {op} TIMESTAMPTZ '{time}'"),
        _ => "true".into(),
    }
}

fn some(random: &mut StdRng, all: &[&str], most: usize) -> Vec<String> {
    let count = random.random_range(0..=most);
    let zone = ZONES.choose(random).unwrap();
    all.sample(random, count).map(|text| text.replace("ZONE", zone)).collect()
}

fn query(random: &mut StdRng) -> String {
    let mut keys = some(random, &KEYS, 2);
    keys.extend(some(random, &BUCKETS, 1));
    let mut filters = some(random, &FILTERS, 2);
    filters.push(bound(random, [">", ">="], Duration::from_mins(-1440)));
    filters.push(bound(random, ["<", "<="], Duration::from_mins(1440)));
    let columns = [keys.clone(), some(random, &MEASURES, 3), vec!["count(*) AS n".into()]].concat();
    let groups = match (keys.len(), random.random_ratio(1, 6)) {
        (0, _) => String::new(),
        (_, true) => format!("GROUP BY ROLLUP ({})", keys.join(", ")),
        _ => format!("GROUP BY {}", keys.join(", ")),
    };
    format!("SELECT {} FROM t WHERE ({}) {groups}", columns.join(", "), filters.join(") AND ("))
}

fn compare(seed: u64, time_type: &str) {
    const QUERIES: usize = 40;
    let (mut rig, random) = (Rig::new(), &mut StdRng::seed_from_u64(seed));
    rig.run(&format!(
        "CREATE TABLE t (ts {time_type}, region TEXT, status INT, bytes BIGINT, \
         price DECIMAL(6, 2), latency FLOAT)"
    ));
    let whole_seconds = time_type.contains("(0)");
    insert(&rig, random, 300, whole_seconds);
    let mut served = 0;
    for _ in 0..QUERIES {
        let sql = query(random);
        let readers = rig.readers(&sql, None);
        assert!(!readers.is_empty(), "{sql}");
        let views = readers.iter().map(|reader| {
            let mut view = view(reader, Duration::from_mins(30));
            if random.random() {
                let tested = reader.filter.predicates().flat_map(|predicate| predicate.keys());
                let tested: Vec<_> = tested.map(|key| key.as_str()).collect();
                if !tested.contains(&"latency") {
                    (view.keys, view.filter) =
                        (view.keys.union(&Keys::by(tested)), Default::default());
                }
            }
            view
        });
        rig.keep(&views.collect::<Vec<_>>());
        insert(&rig, random, 3, whole_seconds);
        rig.session.time_zone = ZONES[..3].choose(random).unwrap().parse().unwrap();

        // Nothing is lowered, pushed or pruned through a limit.
        let plain =
            rig.query(&sql.replace("FROM t WHERE", "FROM (SELECT * FROM t LIMIT 9999) t WHERE"));
        let answer = rig.query(&sql);
        let [mut expected, mut found] = [&plain, &answer].map(cells);
        expected.sort();
        found.sort();
        assert_eq!(
            (found, answer.schema),
            (expected, plain.schema),
            "{sql} in {}",
            rig.session.time_zone
        );
        served += usize::from(answer.route != Route::Raw);
    }
    assert!(served > QUERIES / 2, "only {served} queries were answered from views");
}

#[test]
fn views_equal_raw_data_over_instants() {
    compare(1, "TIMESTAMPTZ");
}

#[test]
fn views_equal_raw_data_over_wall_clocks() {
    compare(2, "TIMESTAMP");
}

#[test]
fn views_equal_raw_data_over_whole_seconds() {
    compare(3, "TIMESTAMP(0) WITH TIME ZONE");
}

/// No shortcut can see through the limit.
const WHOLE_SCAN: &str = "(SELECT * FROM t LIMIT 1000000) t";

/// Enough for the engine to fold them with no view, in files and in memory, some of them deleted.
fn with_many_rows() -> Rig {
    let rig = Rig::new();
    rig.run("CREATE TABLE t (ts TIMESTAMPTZ, id BIGINT, kind TEXT, rare TEXT, amount INT)");
    let insert = |first: i64, end: i64| {
        rig.run(&format!(
            "INSERT INTO t SELECT to_timestamp(1710000000 + value / 3), value, 'k' || value % 5,
             CASE WHEN value % 9000 = 0 THEN 'r' || value END, value % 101 FROM range({first}, {end})"
        ))
    };
    insert(0, 150_000);
    rig.database.engine().checkpoint().unwrap();
    insert(130_000, 170_000);
    rig.run("DELETE FROM t WHERE id BETWEEN 70000 AND 70999");
    rig
}

#[test]
fn many_rows_without_a_view_give_what_a_scan_does() {
    let (rig, random) = (with_many_rows(), &mut StdRng::seed_from_u64(1));
    for (items, rest) in [
        ("count(*)", ""),
        ("kind, sum(amount), min(amount)", "AND amount > 7 GROUP BY 1"),
        ("date_bin('3 hours', ts), rare, count(*)", "GROUP BY 1, 2"),
        ("date_bin('10 minutes', ts), kind, max(ts)", "GROUP BY 1, 2"),
        (
            "nullif(kind, 'k1'), max(upper(kind)), sum(4 / substr(kind, 2)::int)",
            "AND kind <> 'k0' GROUP BY 1",
        ),
        ("id / 4, count(*)", "GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 5"),
    ] {
        let [from, to] =
            [0..3_000, 48_000..60_000].map(|secs| 1_710_000_000 + random.random_range(secs));
        let times = format!("ts >= to_timestamp({from}) AND ts < to_timestamp({to})");
        let query = |table: &str| format!("SELECT {items} FROM {table} WHERE {times} {rest}");
        let scanned = rig.sorted(&query(WHOLE_SCAN));
        assert_eq!(rig.sorted(&query("t")), scanned, "{}", query("t"));
    }
}

#[test]
fn the_newest_and_oldest_rows_are_those_of_a_whole_scan() {
    let rig = with_many_rows();
    for (items, rest) in [
        ("*", "ORDER BY ts DESC, id DESC, amount LIMIT 100"),
        ("id, ts AS time", "WHERE amount = 3 ORDER BY time, id LIMIT 20 OFFSET 30"),
        ("rare", "WHERE rare IS NOT NULL ORDER BY ts DESC, id LIMIT 7"),
        ("id", "WHERE id % 50000 = 1 ORDER BY ts DESC, id LIMIT 10"),
        ("id", "WHERE ts < to_timestamp(1710023700) ORDER BY ts DESC, id LIMIT 300"),
        ("-id AS ts", "ORDER BY ts DESC LIMIT 5"),
        ("count(*) OVER (), id", "ORDER BY ts DESC, id LIMIT 2"),
    ] {
        let query = |table: &str| format!("SELECT {items} FROM {table} {rest}");
        assert_eq!(rig.text(&query("t")), rig.text(&query(WHOLE_SCAN)), "{}", query("t"));
    }
}
