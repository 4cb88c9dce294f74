//! The bytes of each kind of reply.

use panewise_model::{Duration, Steps, Timestamp};

use crate::database::{Database, When};

#[test]
fn each_kind_of_result_is_written_as_prometheus_writes_it() {
    let database = Database::new();
    database.load(1, &[r#"m{a="\"\\\n\u0001é"} 1 stale 1e-7"#]);
    let labels = r#"{"__name__":"m","a":"\"\\\n\u0001é"}"#;
    let late = When::Instant(Timestamp::from_millis(2500));
    let step = Duration::from_millis(1250);
    let range = When::Range(Steps { first: Timestamp::EPOCH, step, count: 3 });
    for (query, when, kind, result) in [
        ("1e-7", late, "scalar", r#"[2.5,"0.0000001"]"#),
        (r#"'a"b'"#, late, "string", r#"[2.5,"a\"b"]"#),
        ("m", late, "vector", r#"[{"metric":LABELS,"value":[2.500,"1e-07"]}]"#),
        ("m > 5", late, "vector", "[]"),
        ("m[1m]", late, "matrix", r#"[{"metric":LABELS,"values":[[0,"1"],[2,"1e-07"]]}]"#),
        ("m", range, "matrix", r#"[{"metric":LABELS,"values":[[0,"1"],[2.500,"1e-07"]]}]"#),
        ("m > 5", range, "matrix", "[]"),
        (
            "-time()",
            range,
            "matrix",
            r#"[{"metric":{},"values":[[0,"-0"],[1.250,"-1.25"],[2.500,"-2.5"]]}]"#,
        ),
    ] {
        let result = result.replace("LABELS", labels);
        let expected = format!(r#"{{"resultType":"{kind}","result":{result}}}"#);
        assert_eq!(database.ask(query, when).unwrap().json, expected);
    }
}

#[test]
fn a_reply_that_is_written_in_shares_is_whole() {
    let database = Database::new();
    let lines: Vec<_> = (0..9).map(|n| format!(r#"m{{a="{n}"}} {n}.5"#)).collect();
    database.load(1, &lines.iter().map(String::as_str).collect::<Vec<_>>());
    let steps = Steps { first: Timestamp::EPOCH, step: Duration::from_millis(10), count: 10_000 };
    let result = |query: &str| {
        let json = database.ask(query, When::Range(steps)).unwrap().json;
        json[r#"{"resultType":"matrix","result":["#.len()..json.len() - 2].to_owned()
    };
    let one_by_one: Vec<_> = (0..9).map(|n| result(&format!(r#"m{{a="{n}"}}"#))).collect();
    assert!(result("m") == one_by_one.join(","));
}
