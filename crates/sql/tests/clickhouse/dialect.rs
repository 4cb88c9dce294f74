use crate::server::Server;

fn check(cases: &[(&str, &str)]) {
    let server = Server::new();
    for (sql, expected) in cases {
        let found = server.text(sql).replace('\t', "|").replace('\n', ";");
        assert_eq!(found.trim_end_matches(';'), *expected, "{sql}");
    }
}

#[test]
fn columns_have_clickhouse_s_names_and_types() {
    check(&[(
        "SELECT count(), countIf(x >= 100) / count(), sum(x), max(n), min(x) - 2, max(x) > 1 \
         FROM t FORMAT TSVWithNamesAndTypes",
        "count()|divide(countIf(greaterOrEquals(x, 100)), count())|sum(x)|max(n)|minus(min(x), 2)|\
         greater(max(x), 1);UInt64|Float64|UInt64|Nullable(Int32)|Int16|UInt8;\
         3|0.3333333333333333|204|7|-1|1",
    )]);
}

#[test]
fn a_stored_nan_is_skipped_by_extremes_and_quantiles() {
    let server = Server::new();
    server.text("CREATE TABLE gauge (v Float64) ENGINE = MergeTree ORDER BY tuple()");
    server.text("INSERT INTO gauge VALUES (1), (nan), (3)");
    assert_eq!(server.text("SELECT min(v), max(v), quantile(0.5)(v) FROM gauge"), "1\t3\t2\n");
}

#[test]
fn numbers_divide_widen_and_wrap_as_in_clickhouse() {
    check(&[
        (
            "SELECT x / 2, intDiv(x, 3), x + x, toInt8(x), x / 0 FROM t WHERE n = 7",
            "100|66|400|-56|inf",
        ),
        ("SELECT d / 7, round(f), -7 % 2, (x - 1) / (x - 1) > 0 FROM t WHERE x = 1", "0.21|0|-1|0"),
        ("SELECT count() FROM t WHERE x - 1", "2"),
    ]);
}

#[test]
fn no_rows_give_defaults_unless_the_input_is_nullable() {
    check(&[
        (
            "SELECT sum(x), avg(x), min(k), max(ts), sum(n), uniq(k) FROM t WHERE 0",
            "0|nan||1970-01-01 00:00:00|\\N|0",
        ),
        (
            "SELECT sumIf(x, x > 200), avgIf(f, 0), groupArrayIf(x, 0) FROM t GROUP BY k LIMIT 1",
            "0|nan|[]",
        ),
        ("SELECT b.x, b.n FROM t a LEFT JOIN t b ON a.x = b.x + 9 LIMIT 1", "0|\\N"),
    ]);
}

#[test]
fn an_alias_is_visible_everywhere_and_hides_a_column() {
    check(&[("SELECT x + 1 AS x, x * 2 AS y FROM t WHERE y > 4 ORDER BY x", "4|8;201|402")]);
    Server::new().refuses("SELECT X FROM t", "no column or alias X");
}

#[test]
fn every_qualifier_of_a_column_must_fit_its_table() {
    check(&[
        ("SELECT default.t.x, t.x * 2 FROM t a WHERE `default`.t.n = 7", "200|400"),
        ("SELECT default.t.* EXCEPT (ts, k, f, d) FROM t WHERE n = 7", "200|7"),
        ("SELECT system.tables.name FROM system.tables WHERE database = 'default'", "t"),
        (
            "SELECT default.t.x, a.x FROM (SELECT 5 AS x) a, t WHERE n = 7 FORMAT TSVWithNames",
            "t.x|x;200|5",
        ),
    ]);
    let server = Server::new();
    for (sql, cause) in [
        ("SELECT nonsense.t.x FROM t", "no column or alias nonsense.t.x"),
        ("SELECT system.t.x FROM t", "no column or alias system.t.x"),
        ("SELECT default.a.x FROM t a", "no column or alias default.a.x"),
        ("SELECT default.t.x FROM (SELECT 1 AS x) t", "no column or alias default.t.x"),
        ("WITH t AS (SELECT 1 AS x) SELECT default.t.x FROM t", "no column or alias default.t.x"),
        ("SELECT `default.t`.x FROM t", "no column or alias default.t.x"),
        ("SELECT a.default.t.x FROM t", "a.default.t is no table"),
        ("SELECT nonsense.t.* FROM t", "stands for no column"),
    ] {
        server.refuses(sql, cause);
    }
}

#[test]
fn nan_and_null_sort_last_and_a_subquery_s_order_is_kept() {
    check(&[
        ("SELECT (n + 1) / (n + 1) AS r FROM t ORDER BY r DESC", "1;nan;\\N"),
        ("SELECT groupArray(x) FROM (SELECT x FROM t ORDER BY f DESC)", "[3,1,200]"),
        ("SELECT x FROM t ORDER BY x DESC LIMIT 1 BY k", "200;3"),
    ]);
}

#[test]
fn a_pattern_s_classes_are_ascii_as_in_re2() {
    check(&[
        (r"SELECT match('a3 ', '^\\w\\d\\s$'), match('é', '^\\W$'), match('éa', '\\ba')", "1|1|1"),
        (r"SELECT match('é', '\\w'), match('é', '[\\w]'), match('٣', '\\d')", "0|0|0"),
        ("SELECT match('\u{a0}', '\\\\s')", "0"),
    ]);
}

#[test]
fn times_follow_their_zone() {
    check(&[
        ("SELECT now(), today()", "2024-03-10 12:00:00|2024-03-10"),
        ("SELECT now64()", "2024-03-10 12:00:00.250"),
        ("SELECT count() FROM t WHERE ts >= now() - INTERVAL 1 MINUTE", "1"),
        ("SELECT toUInt32(toStartOfDay(max(ts), 'America/Chicago')) FROM t", "1710050400"),
        (
            "SELECT toDateTime('2024-03-09 12:00:00', 'America/Chicago') + INTERVAL 1 DAY",
            "2024-03-10 12:00:00",
        ),
        ("SELECT min(ts) FROM t SETTINGS session_timezone = 'Asia/Tokyo'", "2024-03-10 20:00:10"),
    ]);
}

#[test]
fn what_is_not_honoured_is_refused() {
    let server = Server::new();
    for (sql, cause) in [
        ("SELECT k FROM t GROUP BY k WITH TOTALS", "WITH TOTALS is not"),
        ("SELECT k FROM t SAMPLE 0.1", "SAMPLE is not"),
        ("SELECT k FROM t FINAL", "FINAL is not"),
        ("SELECT k FROM t ARRAY JOIN [1] AS a", "ARRAY JOIN is not"),
        ("SELECT x FROM t ORDER BY x WITH FILL", "WITH FILL is not"),
        ("SELECT 1 FROM t a ANY LEFT JOIN t b USING k", "ANY JOIN is not"),
        ("SELECT 1 SETTINGS transform_null_in = 1", "transform_null_in"),
        ("SELECT 1 SETTINGS unheard_of = 1", "unheard_of"),
        ("SELECT initcap(k) FROM t", "initcap(String) is not"),
        ("SELECT toStartOfWeek(ts, x) FROM t", "toStartOfWeek(DateTime, UInt8) is not"),
        ("SELECT toStartOfWeek(ts, 'Asia/Tokyo') FROM t", "toStartOfWeek(DateTime, String) is not"),
        ("SELECT sum(0.5)(x) FROM t", "parameters"),
        ("SELECT * FROM file('rows.csv')", "table function file"),
        ("SELECT 1 INTO OUTFILE 'rows.csv'", "INTO OUTFILE"),
        ("SELECT x, count() FROM t", "neither under an aggregate"),
        ("SELECT 1; SELECT 2", "end of the statement"),
        ("CREATE TABLE u (a Int8) ENGINE = ReplacingMergeTree ORDER BY a", "ReplacingMergeTree"),
        ("CREATE TABLE u (a Date) ENGINE = MergeTree ORDER BY a TTL a + 1", "TTL is not"),
        ("CREATE TABLE u (a Int8 DEFAULT 1)", "DEFAULT is not"),
        ("CREATE TABLE u (a DateTime64(9))", "0, 3 or 6"),
    ] {
        server.refuses(sql, cause);
    }
}

#[test]
fn a_query_past_a_limit_is_refused() {
    let server = Server::new();
    server.refuses(&format!("SELECT {}1", "(".repeat(10_000)), "deeper");
    server.refuses(&format!("SELECT 1{}", " + 1".repeat(10_000)), "deeper");
    server.refuses(&format!("SELECT [{}]", "1, ".repeat(100_000)), "longer");
    server.refuses(&format!("SELECT {}1", "1, ".repeat(2000)), "over 2000 items");
    let doubling: String = (1..60).map(|at| format!(", a{0} + a{0} AS a{at}", at - 1)).collect();
    server.refuses(&format!("SELECT x AS a0{doubling} FROM t"), "too large");
}

#[test]
fn nested_calls_are_parsed_once_each() {
    check(&[(&format!("SELECT max({}f{}) FROM t", "abs(".repeat(40), ")".repeat(40)), "1e21")]);
}

#[test]
fn tables_can_be_listed_changed_and_dropped() {
    check(&[
        ("ALTER TABLE t ADD COLUMN `a b` UInt16 COMMENT 'new'", ""),
        ("SELECT sum(`a b` + 1) FROM t", "3"),
        (
            "SELECT type FROM system.columns WHERE table = 't' AND position IN (2, 7)",
            "LowCardinality(String);UInt16",
        ),
        ("SHOW TABLES", "t"),
        ("SHOW DATABASES", "default;system"),
        ("DROP TABLE default.t", ""),
        ("DROP TABLE IF EXISTS t", ""),
        ("EXISTS t", "0"),
    ]);
}
