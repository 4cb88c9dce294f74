//! Prometheus's own test scripts.

use std::path::PathBuf;

use crate::runner::run_folder;

#[test]
#[ignore = "needs PROMQLTEST_DIR, the folder promql/promqltest/testdata of Prometheus's source"]
fn corpus() {
    let folder = PathBuf::from(std::env::var_os("PROMQLTEST_DIR").expect("PROMQLTEST_DIR is set"));
    let report = run_folder(&folder, excuse);
    println!("{report}");
    assert!(report.wrong.is_empty() && report.passed > 0);
}

fn excuse(file: &str, query: &str) -> Option<&'static str> {
    // The scripts are written for `promql-delayed-name-removal`, which is off by default.
    let reads_dropped_name = match file {
        "name_label_dropping.test" => {
            query.starts_with("label_")
                || query.starts_with("sum(rate(")
                || query.contains(r#"metric_total{env="1"} or rate"#)
                || query.contains(r#"{env="2"}[5m]) or metric_total"#)
        }
        "type_and_unit.test" => query.contains("+ 1) and http") || query.contains("+ 1) or http"),
        _ => false,
    };
    if reads_dropped_name {
        Some("experimental: delayed removal of names")
    } else {
        query.contains(r"\xc5z").then_some("a string that is not UTF-8 is a parse error")
    }
}
