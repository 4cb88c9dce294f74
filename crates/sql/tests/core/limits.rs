//! What a statement may not reach, and how large it may be.

use panewise_engine::Settings;
use panewise_sql::{Error, Limits};

use crate::rig::Rig;

#[test]
fn sql_reads_and_writes_no_files() {
    let rig = Rig::new();
    rig.run("CREATE TABLE t (x INT)");
    let [present, absent] = ["in.csv", "out.csv"].map(|name| rig.directory.path().join(name));
    std::fs::write(&present, "x\n1\n").unwrap();
    let (input, output) = (present.display(), absent.display());
    for sql in [
        format!("SELECT * FROM '{input}'"),
        format!("SELECT * FROM \"{input}\""),
        format!("SELECT * FROM read_csv('{input}')"),
        format!("COPY t FROM '{input}'"),
        format!("COPY (SELECT 1) TO '{output}'"),
        format!("EXPLAIN COPY (SELECT 1) TO '{output}'"),
        format!("CREATE EXTERNAL TABLE e (x INT) STORED AS TEXTFILE LOCATION '{input}'"),
        format!("CREATE TABLE e (x INT) LOCATION '{input}'"),
        format!("INSERT OVERWRITE DIRECTORY '{output}' SELECT 1"),
        format!("SET datafusion.runtime.temp_directory = '{output}'"),
    ] {
        assert!(rig.try_run(&sql).is_err(), "{sql}");
    }
    assert!(!absent.exists());
    assert_eq!(rig.database.engine().tables().len(), 1);
}

#[test]
fn a_query_past_its_memory_spills_or_fails_alone() {
    let limits = Limits { query_memory: 24 << 20, result_bytes: 1 << 20, spill_directory: None };
    let rig = Rig::with(Settings::default(), limits);
    let wide = "(SELECT value, repeat(value::text, 60) AS padding FROM range(120000)) wide";
    let sorted = format!(
        "SELECT count(*), max(place) FROM (SELECT row_number() OVER (ORDER BY padding) AS place FROM {wide}) s"
    );
    assert_eq!(rig.text(&sorted), "120000 120000");
    for sql in [
        format!("SELECT cardinality(array_agg(padding)) FROM {wide}"),
        format!("SELECT * FROM {wide}"),
    ] {
        assert!(matches!(rig.try_run(&sql), Err(Error::Limit(_))), "{sql}");
    }
    assert_eq!(rig.text("SELECT 1"), "1");
}

#[test]
fn a_statement_that_is_too_deep_is_refused() {
    let rig = Rig::new();
    for sql in [
        format!("SELECT {}1{}", "(".repeat(1000), ")".repeat(1000)),
        format!("SELECT 1{}", " + 1".repeat(500)),
        format!("SELECT 1{}", " + (1)".repeat(100_000)),
        format!("SELECT 1, 1{}", " UNION SELECT 1, 1".repeat(10_000)),
        format!("SELECT 1 FROM t{}", ", t".repeat(1000)),
    ] {
        assert!(matches!(rig.try_run(&sql), Err(Error::Limit(_))), "{}", &sql[..40]);
    }
}

#[test]
fn a_large_table_is_written_and_scanned_in_parallel() {
    let rig = Rig::new();
    rig.run("CREATE TABLE t (ts TIMESTAMP, n INT)");
    let values: Vec<_> = (0..20_000).map(|n| format!("('2024-03-10', {n})")).collect();
    rig.run(&format!("INSERT INTO t VALUES {}", values.join(", ")));
    rig.run(
        "INSERT INTO t SELECT to_timestamp(1710000000 + value), value FROM range(20000, 120000)",
    );
    rig.database.engine().checkpoint().unwrap();
    let sql = "SELECT n % 2, count(*), median(n), round(approx_distinct(n) / 5000.0)::int FROM t GROUP BY 1 ORDER BY 1";
    assert_eq!(rig.text(sql), "0 60000 59999 12; 1 60000 60000 12");
}

#[test]
fn text_is_lengthened_only_within_a_limit() {
    let rig = Rig::new();
    let sql = "SELECT repeat('ab', value), lpad('7', value + 1, '0'), rpad('x', 2, '.'),
        repeat(NULL, 2) IS NULL FROM range(2, 3)";
    assert_eq!(rig.text(sql), "abab 007 x. true");
    for call in
        ["repeat('abcd', 500000000)", "repeat('a', 1000000 + value)", "rpad('a', 2000000 + value)"]
    {
        let refused = rig.try_run(&format!("SELECT sum(length({call})) FROM range(8000)"));
        assert!(matches!(refused, Err(Error::Limit(_))), "{call}");
    }
}

#[test]
fn no_function_or_operator_multiplies_text_past_the_limit() {
    let rig = Rig::new();
    let of = |text: &str| format!("(SELECT repeat('a', {text} + value) AS x FROM range(1)) t");
    let doubled =
        (0..12).fold(of("1000000"), |inner, _| format!("(SELECT x || x AS x FROM {inner}) t"));
    let many = vec!["x"; 400].join(", ");
    let calls = [
        "replace(x, 'a', x)",
        "regexp_replace(x, '', x, 'g')",
        "array_to_string(string_to_array(x, NULL), x)",
    ];
    let joins = [
        format!("concat({many})"),
        format!("concat_ws(x, {many})"),
        format!("ARRAY[{many}]::text"),
    ];
    let calls = calls.map(|call| format!("SELECT length({call}) FROM {}", of("100000")));
    let joins = joins.map(|call| format!("SELECT length({call}) FROM {}", of("1000000")));
    for sql in calls.iter().chain(&joins).chain([&format!("SELECT length(x) FROM {doubled}")]) {
        let outcome = rig.try_run(sql).map(drop);
        assert!(matches!(outcome, Err(Error::Limit(_))), "{sql:.80}: {outcome:?}");
    }
    // Only the worst case of this one is too large.
    let rare = "SELECT sum(length(replace(repeat('a', 1000) || value % 10, '7', repeat('b', 100)))) FROM range(8000)";
    assert_eq!(rig.text(rare), (8_000 * 1_001 + 800 * 99).to_string());
}
